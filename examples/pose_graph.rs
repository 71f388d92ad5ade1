//! Optimises a pose graph in g2o format, in the plane or in space.
//!
//!     cargo run --release --example pose_graph -- graph.g2o --output solved.g2o

#[path = "support/poses.rs"]
mod poses;
mod support;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Instant;

use conjugo::least_squares::Blocks;
use poses::{Motion, Planar, Spatial};
use support::{Job, Outcome, Result, number};

struct Edge<const N: usize> {
    line: usize,
    ends: [usize; 2],
    measured: [f64; N],
    information: Vec<f64>,
}

/// Poses are numbered as the file first names them.
#[derive(Default)]
struct Graph<const N: usize> {
    numbers: BTreeMap<u64, usize>,
    poses: Vec<Option<[f64; N]>>,
    edges: Vec<Edge<N>>,
    fixed: Vec<usize>,
}

impl<const N: usize> Graph<N> {
    fn number(&mut self, word: &str) -> Result<usize> {
        let id = word.parse().map_err(|_| format!("{word:?} is not a pose's id"))?;
        let number = *self.numbers.entry(id).or_insert(self.poses.len());
        self.poses.resize(self.numbers.len(), None);
        Ok(number)
    }

    fn read<M: Motion<N>>(&mut self, line: usize, words: &[&str]) -> Result<()> {
        let rows = M::new(M::IDENTITY).residuals();
        let pose = |words: &[&str], more: usize| -> Result<([f64; N], Vec<f64>)> {
            let mut values = words.iter().map(|word| number(word)).collect::<Result<Vec<_>>>()?;
            if values.len() != N + more {
                return Err(format!("there are {} values, but {} are needed", values.len(), N + more).into());
            }
            let (rest, pose) = (values.split_off(N), M::normalized(values[..].try_into()?));
            if pose.iter().all(|x| x.is_finite()) {
                Ok((pose, rest))
            } else {
                Err("the quaternion is zero".into())
            }
        };
        match words {
            [] => {}
            [comment, ..] if comment.starts_with('#') => {}
            ["FIX", ids @ ..] => ids.iter().try_for_each(|id| self.number(id).map(|k| self.fixed.push(k)))?,
            [tag, id, values @ ..] if *tag == M::TAGS[0] => {
                let k = self.number(id)?;
                if self.poses[k].replace(pose(values, 0)?.0).is_some() {
                    return Err(format!("pose {id} is given twice").into());
                }
            }
            [tag, a, b, values @ ..] if *tag == M::TAGS[1] => {
                let (ends, (measured, upper)) =
                    ([self.number(a)?, self.number(b)?], pose(values, rows * (rows + 1) / 2)?);
                let entry = |i: usize, j: usize| upper[i * rows - i * (i + 1) / 2 + j];
                let information =
                    (0..rows * rows).map(|k| entry((k / rows).min(k % rows), (k / rows).max(k % rows)));
                self.edges.push(Edge { line, ends, measured, information: information.collect() });
            }
            [tag, ..] => {
                return Err(format!("{tag:?} is not a whole {} or {}", M::TAGS[0], M::TAGS[1]).into());
            }
        }
        Ok(())
    }

    /// Poses chained outwards from each component's anchor by the fewest edges, and those anchors.
    fn chained<M: Motion<N>>(&self) -> (Vec<[f64; N]>, Vec<usize>) {
        let (mut first, mut next) = (vec![None; self.poses.len()], Vec::with_capacity(2 * self.edges.len()));
        for (half, &end) in self.edges.iter().flat_map(|edge| &edge.ends).enumerate() {
            next.push(first[end].replace(half));
        }
        let (mut poses, mut anchors, mut queue) =
            (vec![None; first.len()], self.fixed.clone(), std::collections::VecDeque::new());
        for &root in self.fixed.iter().chain(self.numbers.values()) {
            if poses[root].is_none() {
                anchors.push(root);
                queue.push_back((root, *poses[root].insert(self.poses[root].unwrap_or(M::IDENTITY))));
            }
            while let Some((k, pose)) = queue.pop_front() {
                for half in std::iter::successors(first[k], |&half| next[half]) {
                    let Edge { ends, measured, .. } = self.edges[half / 2];
                    let other = ends[1 - half % 2];
                    if poses[other].is_none() {
                        let motion = if half % 2 == 0 { measured } else { M::inverse(measured) };
                        queue.push_back((other, *poses[other].insert(M::compose(pose, motion))));
                    }
                }
            }
        }
        self.fixed.iter().for_each(|&k| poses[k] = self.poses[k].or(poses[k]));
        (poses.into_iter().flatten().collect(), anchors)
    }

    /// The cost with diagonal weights, which is enough to tell the better of two starts.
    fn rough_cost<M: Motion<N>>(&self, poses: &[[f64; N]]) -> f64 {
        let cost = |edge: &Edge<N>| -> f64 {
            let motion = M::new(edge.measured);
            let weights = edge.information.iter().step_by(motion.residuals() + 1);
            motion
                .error(&poses[edge.ends[0]], &poses[edge.ends[1]])
                .iter()
                .zip(weights)
                .map(|(e, w)| w * e * e)
                .sum()
        };
        self.edges.iter().map(cost).sum()
    }
}

fn optimize<M: Motion<N>, const N: usize>(job: &Job) -> Result<Outcome> {
    let mut graph = Graph::<N>::default();
    for (line, text) in (1..).zip(job.text.lines()) {
        let words: Vec<_> = text.split_ascii_whitespace().collect();
        graph.read::<M>(line, &words).map_err(|cause| format!("line {line}: {cause}"))?;
    }
    if graph.edges.is_empty() {
        return Err("the file has no edges".into());
    }

    let (started, mut problem) = (Instant::now(), Blocks::new());
    let (chained, anchors) = graph.chained::<M>();
    let given = graph.poses.iter().copied().collect::<Option<Vec<_>>>();
    let start = given
        .filter(|given| graph.rough_cost::<M>(given) <= graph.rough_cost::<M>(&chained))
        .unwrap_or(chained);
    let ids = start.iter().map(|pose| problem.add_parameters(pose)).collect::<conjugo::Result<Vec<_>>>()?;
    problem.set_manifold(&ids, M::manifold())?;
    anchors.iter().try_for_each(|&k| problem.set_fixed(ids[k], true))?;
    for Edge { line, ends, measured, information } in &graph.edges {
        let id = problem.add_residuals(M::new(*measured), &ends.map(|k| ids[k]));
        id.and_then(|id| problem.set_information(id, information))
            .map_err(|cause| format!("line {line}: {cause}"))?;
    }
    let (fit, seconds) = job.solve(&mut problem, started)?;

    let mut solved = String::new();
    for (id, &k) in &graph.numbers {
        let values: Vec<_> = problem.values(ids[k])?.iter().map(f64::to_string).collect();
        writeln!(solved, "{} {id} {}", M::TAGS[0], values.join(" "))?;
    }
    let mut others = job.text.lines().filter(|line| !line.trim_start().starts_with(M::TAGS[0]));
    others.try_for_each(|line| writeln!(solved, "{line}"))?;
    Ok((fit, seconds, solved))
}

fn main() -> std::process::ExitCode {
    support::main("pose_graph", |job| {
        let is_spatial = job.text.lines().any(|line| line.trim_start().starts_with(Spatial::TAGS[1]));
        if is_spatial { optimize::<Spatial, 7>(job) } else { optimize::<Planar, 3>(job) }
    })
}
