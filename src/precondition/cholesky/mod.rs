//! Sparse Cholesky, by the multifrontal method (Duff and Reid, 1983).
//!
//! The ordering and the dense kernels are faer's. Its own sparse driver is not used: it works on
//! one subtree at a time and on single unknowns rather than nodes, which takes up to twice as long.

mod front;
mod ordering;
mod symbolic;

use std::sync::{Arc, Mutex};

pub(crate) use ordering::Ordering;
pub(crate) use symbolic::Symbolic;

use self::front::Front;
use crate::error::Result;
use crate::operator::Operator;
use crate::runtime::simd::{self, lanes, vectorized};
use crate::runtime::threads::{self, Scratch};
use crate::runtime::{Buffer, List, lock};
use crate::space::Host;
use crate::sparse::CsrRef;

/// How a semidefinite matrix is made definite. Tying one unknown per null vector to the ground,
/// with a spring of any stiffness, leaves the solutions of a consistent system unchanged.
pub(crate) struct Grounding<'a> {
    /// Each unknown's stiffness, such as its diagonal entry. Rounding error is relative to this.
    pub stiffness: &'a [f64],
    /// Unknowns that are known to need a spring.
    pub unknowns: &'a [u32],
    /// Any other unknown gets one if its pivot falls to this share of its stiffness.
    pub least_pivot: f64,
}

/// L Lᵀ = P A Pᵀ.
pub(crate) struct Cholesky {
    symbolic: Arc<Symbolic>,
    /// Each supernode's columns as a dense panel, with the reciprocals of the diagonal.
    values: Buffer<f64>,
    permuted: Buffer<f64>,
    gathered: Buffer<f64>,
}

impl Cholesky {
    /// Factorises `a`, whose pattern `symbolic` describes.
    pub(crate) fn new(a: CsrRef<'_>, symbolic: Arc<Symbolic>, grounding: &Grounding<'_>) -> Self {
        let tree = &*symbolic;
        let mut springs = Buffer::<f64>::zeros(a.rows());
        grounding.unknowns.iter().for_each(|&i| springs[tree.position[i as usize] as usize] = 1.0);
        let stiffness = Buffer::map_of(&tree.order, |&i| grounding.stiffness[i as usize]);
        let updates: List<Mutex<Option<Buffer<f64>>>> =
            tree.supernodes.iter().map(|_| Mutex::default()).collect();
        let places = Scratch::new(|| (Buffer::<u32>::scratch(a.rows()), List::new()));

        let eliminate = |(task, mut values): (&List<u32>, &mut [f64])| {
            places.with(|(place, relative)| {
                for &s in task {
                    let node = &tree.supernodes[s as usize];
                    let (columns, below) = (node.columns(), tree.rows_below(node));
                    let all_rows = columns.clone().chain(below.iter().map(|&i| i as usize));
                    all_rows.enumerate().for_each(|(k, i)| place[i] = k as u32);

                    let mut front =
                        Front::new(values.split_off_mut(..node.len()).unwrap_or_default(), columns.len());
                    for (k, j) in columns.clone().enumerate() {
                        let column = front.column(k);
                        column[k] = springs[j] * stiffness[j];
                        for (i, value) in a.row(tree.order[j] as usize) {
                            let i = tree.position[i] as usize;
                            if i >= j {
                                column[place[i] as usize] += value;
                            }
                        }
                    }
                    for child in tree.children(node) {
                        relative.clear();
                        relative.extend(
                            tree.rows_below(&tree.supernodes[child]).iter().map(|&i| place[i as usize]),
                        );
                        front.extend_add(relative, &lock(&updates[child]).take().unwrap_or_default());
                    }
                    *lock(&updates[s as usize]) =
                        Some(front.eliminate(&stiffness[columns], grounding.least_pivot));
                }
            });
        };
        let mut values = Buffer::scratch(tree.entries);
        let len = |task: &List<u32>| task.iter().map(|&s| tree.supernodes[s as usize].len()).sum();
        let mut tasks: Vec<_> =
            tree.tasks.iter().zip(threads::split(&mut values, tree.tasks.iter().map(len))).collect();
        let trunk = tasks.pop();
        threads::for_each(tasks.into_iter(), eliminate);
        trunk.into_iter().for_each(eliminate);
        drop(places);
        Self { symbolic, values, permuted: Buffer::default(), gathered: Buffer::default() }
    }

    /// Entries of the factor.
    pub(crate) fn entries(&self) -> usize {
        self.values.len()
    }

    /// Solves for `K` columns, whose row `i` comes from `load(i)` and goes to `store`.
    pub(crate) fn solve<const K: usize>(
        &mut self,
        load: impl Fn(usize) -> [f64; K],
        mut store: impl FnMut(usize, [f64; K]),
    ) {
        let tree = &*self.symbolic;
        let x = self.permuted.at_least(tree.order.len() * K).as_chunks_mut::<K>().0;
        let work = self.gathered.at_least(tree.tallest * K).as_chunks_mut::<K>().0;
        x.iter_mut().zip(tree.order.iter()).for_each(|(x, &i)| *x = load(i as usize));
        substitute(tree, &self.values, x, work);
        x.iter().zip(tree.order.iter()).for_each(|(&x, &i)| store(i as usize, x));
    }
}

/// x ← L⁻ᵀ L⁻¹ x. Each supernode's rows are gathered into `work`, so the inner loops are dense.
/// A single column uses each row once, so it works in place.
fn substitute<const K: usize>(tree: &Symbolic, values: &[f64], x: &mut [[f64; K]], work: &mut [[f64; K]]) {
    vectorized(
        #[inline(always)]
        || {
            for node in &tree.supernodes {
                let (columns, below, work) =
                    (node.columns(), tree.rows_below(node), &mut work[..node.height()]);
                if columns.len() == 1 {
                    let (j, column) = (columns.start, &values[node.offset..][..work.len()]);
                    let solved = lanes(|k| x[j][k] * column[0]);
                    x[j] = solved;
                    for (&i, l) in below.iter().zip(&column[1..]) {
                        x[i as usize] = lanes(|k| x[i as usize][k] - l * solved[k]);
                    }
                    continue;
                }
                gather(x, columns.clone(), below, work);
                for (j, column) in values[node.offset..][..node.len()].chunks_exact(work.len()).enumerate() {
                    let solved = lanes(|k| work[j][k] * column[j]);
                    work[j] = solved;
                    for (w, l) in work[j + 1..].iter_mut().zip(&column[j + 1..]) {
                        *w = lanes(|k| w[k] - l * solved[k]);
                    }
                }
                columns.chain(below.iter().map(|&i| i as usize)).zip(&*work).for_each(|(i, w)| x[i] = *w);
            }
            for node in tree.supernodes.iter().rev() {
                let (columns, below, work) =
                    (node.columns(), tree.rows_below(node), &mut work[..node.height()]);
                if columns.len() == 1 {
                    let (j, column) = (columns.start, &values[node.offset..][..work.len()]);
                    let mut rest = x[j];
                    for (&i, l) in below.iter().zip(&column[1..]) {
                        rest = lanes(|k| rest[k] - l * x[i as usize][k]);
                    }
                    x[j] = lanes(|k| rest[k] * column[0]);
                    continue;
                }
                gather(x, columns.clone(), below, work);
                for (j, column) in
                    values[node.offset..][..node.len()].chunks_exact(work.len()).enumerate().rev()
                {
                    let known = simd::weighted_sum(&column[j + 1..], &work[j + 1..]);
                    work[j] = lanes(|k| (work[j][k] - known[k]) * column[j]);
                    x[columns.start + j] = work[j];
                }
            }
        },
    );
}

#[inline(always)]
fn gather<T: Copy>(x: &[T], columns: std::ops::Range<usize>, below: &[u32], work: &mut [T]) {
    let (own, rest) = work.split_at_mut(columns.len());
    own.iter_mut().zip(&x[columns]).for_each(|(w, &x)| *w = x);
    rest.iter_mut().zip(below).for_each(|(w, &i)| *w = x[i as usize]);
}

impl<const K: usize> Operator<Host<K>, K> for Cholesky {
    fn apply(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        let (r, z) = (r.as_chunks::<K>().0, z.as_chunks_mut::<K>().0);
        self.solve(|i| r[i], |i, solved| z[i] = solved);
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
