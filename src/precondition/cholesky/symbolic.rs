//! The structure of the factor: a tree of supernodes, and its division among threads.

use std::ops::Range;

use super::ordering::Ordering;
use crate::runtime::{Buffer, List};
use crate::sparse::NONE;

/// Consecutive columns that are stored with the same rows.
pub(super) struct Supernode {
    first_column: u32,
    width: u32,
    /// Where its rows below the diagonal block are in `Symbolic::rows`.
    below: Range<usize>,
    /// Where its panel is among the factor's values.
    pub offset: usize,
    first_child: u32,
    next_sibling: u32,
}

impl Supernode {
    pub(super) fn columns(&self) -> Range<usize> {
        self.first_column as usize..(self.first_column + self.width) as usize
    }

    pub(super) fn height(&self) -> usize {
        self.width as usize + self.below.len()
    }

    /// Entries of its panel.
    pub(super) fn len(&self) -> usize {
        self.height() * self.width as usize
    }

    /// Roughly the time that its front takes, in multiplications.
    fn work(&self) -> f64 {
        (self.height() * self.height()) as f64 * f64::from(self.width + 16) + 4000.0
    }
}

/// Rows and columns are numbered in the order of elimination.
pub(crate) struct Symbolic {
    /// The matrix's rows in the order of elimination, and the inverse of that.
    pub(super) order: Buffer<u32>,
    pub(super) position: Buffer<u32>,
    /// Children come before their parents.
    pub(super) supernodes: List<Supernode>,
    rows: List<u32>,
    /// Lists of supernodes. All but the last are independent; the last is the trunk above them.
    pub(super) tasks: List<List<u32>>,
    pub(super) entries: usize,
    pub(super) tallest: usize,
}

impl Symbolic {
    pub(crate) fn new(ordering: &Ordering) -> Self {
        let n = ordering.first_rows.last().map_or(0, |&n| n as usize);
        let (mut order, mut position) = (Buffer::scratch(n), Buffer::scratch(n));
        for (k, i) in (0..ordering.order.len()).flat_map(|k| ordering.rows(k)).enumerate() {
            (order[k], position[i as usize]) = (i, k as u32);
        }
        let mut tree = Self {
            order,
            position,
            supernodes: List::new(),
            rows: List::new(),
            tasks: List::new(),
            entries: 0,
            tallest: 0,
        };
        tree.find_supernodes(ordering);
        tree.divide();
        tree
    }

    pub(super) fn rows_below(&self, node: &Supernode) -> &[u32] {
        &self.rows[node.below.clone()]
    }

    pub(super) fn children(&self, node: &Supernode) -> impl Iterator<Item = usize> {
        self.siblings(node.first_child)
    }

    fn siblings(&self, first: u32) -> impl Iterator<Item = usize> {
        let linked = |s: u32| (s != NONE).then_some(s as usize);
        std::iter::successors(linked(first), move |&s| linked(self.supernodes[s].next_sibling))
    }

    /// A node's pattern is its later neighbours together with its children's patterns. Each
    /// supernode takes in the following nodes for as long as that stores few extra zeros.
    fn find_supernodes(&mut self, ordering: &Ordering) {
        let (graph, nodes) = (ordering.graph.view(), ordering.order.len());
        let sizes: List<usize> = (0..nodes).map(|k| ordering.rows(k).len()).collect();
        let first_column = |tree: &Self, k: usize| tree.position[ordering.rows(k).start as usize];
        // Patterns in nodes, for each finished supernode; and the supernodes waiting at each node.
        let (mut patterns, mut pattern_starts) = (List::<u32>::new(), List::filled(1, 0));
        let (mut waiting, mut seen_by) = (List::filled(nodes, NONE), List::filled(nodes, NONE));
        let (mut pattern, mut k) = (List::<u32>::new(), 0);
        while k < nodes {
            let (s, first) = (self.supernodes.len() as u32, k);
            let (mut width, mut height, mut zeros, mut first_child) = (0, sizes[k], 0, NONE);
            pattern.clear();
            seen_by[k] = s;
            while k < nodes && seen_by[k] == s {
                let known = pattern.len();
                let mut include = |node: u32| {
                    if node as usize > k && std::mem::replace(&mut seen_by[node as usize], s) != s {
                        pattern.push(node);
                    }
                };
                graph
                    .columns_of(ordering.order[k] as usize)
                    .iter()
                    .for_each(|&j| include(ordering.position[j as usize]));
                for child in self.siblings(waiting[k]) {
                    patterns[pattern_starts[child]..pattern_starts[child + 1]]
                        .iter()
                        .for_each(|&node| include(node));
                }
                let added: usize = pattern[known..].iter().map(|&node| sizes[node as usize]).sum();
                if !is_worth_padding(zeros + added * width, (height + added) * (width + sizes[k])) {
                    pattern.truncate(known);
                    break;
                }
                (zeros, height, width) = (zeros + added * width, height + added, width + sizes[k]);
                while waiting[k] != NONE {
                    let child = &mut self.supernodes[waiting[k] as usize];
                    (first_child, child.next_sibling, waiting[k]) =
                        (waiting[k], first_child, child.next_sibling);
                }
                k += 1;
            }

            pattern.retain(|&node| node as usize >= k);
            pattern.sort_unstable();
            patterns.extend(pattern.iter().copied());
            pattern_starts.push(patterns.len());
            let start = self.rows.len();
            for &node in &pattern {
                let first = first_column(self, node as usize);
                self.rows.extend(first..first + sizes[node as usize] as u32);
            }
            let next_sibling =
                pattern.first().map_or(NONE, |&parent| std::mem::replace(&mut waiting[parent as usize], s));
            let (first_column, below) = (first_column(self, first), start..self.rows.len());
            self.supernodes.push(Supernode {
                first_column,
                width: width as u32,
                below,
                offset: 0,
                first_child,
                next_sibling,
            });
            self.tallest = self.tallest.max(height);
        }
    }

    /// Groups whole subtrees into tasks of similar work, and lays the panels out task by task.
    fn divide(&mut self) {
        let (mut subtree_work, mut total) = (List::<f64>::new(), 0.0);
        for node in &self.supernodes {
            let below: f64 = self.children(node).map(|child| subtree_work[child]).sum();
            subtree_work.push(node.work() + below);
            total += node.work();
        }
        let share = (total / 12.0).max(2e6);
        let (mut task_of, mut filled) = (List::filled(self.supernodes.len(), NONE), f64::INFINITY);
        let mut trunk = List::new();
        for (s, node) in self.supernodes.iter().enumerate().rev() {
            if subtree_work[s] > share {
                trunk.push(s as u32);
                continue;
            }
            if task_of[s] == NONE {
                if filled + subtree_work[s] > share / 2.0 {
                    self.tasks.push(List::new());
                    filled = 0.0;
                }
                filled += subtree_work[s];
                task_of[s] = self.tasks.len() as u32 - 1;
            }
            self.children(node).for_each(|child| task_of[child] = task_of[s]);
            self.tasks[task_of[s] as usize].push(s as u32);
        }
        self.tasks.push(trunk);
        for task in self.tasks.iter_mut() {
            task.reverse();
            for &s in &*task {
                let node = &mut self.supernodes[s as usize];
                node.offset = self.entries;
                self.entries += node.len();
            }
        }
    }
}

/// Whether a panel of `entries` may hold this many zeros: a front's overhead outweighs a few.
fn is_worth_padding(zeros: usize, entries: usize) -> bool {
    zeros <= 24 + entries / if entries < 2000 { 4 } else { 10 }
}
