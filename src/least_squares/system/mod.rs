//! The normal equations of a block-sparse Jacobian.
//!
//! The points are eliminated, and CG solves for the rest with the Schur complement as an operator.
//! Its preconditioner is the block diagonal until that has cost as much as a factorisation would,
//! and then a Cholesky factor, which serves later steps for as long as that is cheaper than a new one.
//! Differences over a graph have a Laplacian for their normal matrix, and get multigrid instead.

mod coupling;
mod formed;
mod kernels;
mod layout;
mod small;

pub(super) use layout::{Layout, Part, TALLEST_TERM, Term, WIDEST_POINT};

use self::formed::Formed;
use self::kernels::with_sizes;
use self::small::invert;
use super::inner::{Decrease, Normal, descend};
use crate::cg::Cg;
use crate::error::Result;
use crate::operator::Operator;
use crate::precondition::Diagonal;
use crate::runtime::{Buffer, available_bytes, threads};
use crate::space::{Host, Space};

/// Up to this many unknowns, a factor is cheaper than multigrid.
const SMALL_GRAPH: usize = 2000;
/// The CG steps that cost about as much as setting up multigrid.
const MULTIGRID_PATIENCE: usize = 40;

pub(super) struct System {
    pub layout: Layout,
    pub values: Buffer<f64>,
    /// EᵀE, and its damped inverse, for each point.
    gram: Buffer<f64>,
    inverses: Buffer<f64>,
    cg: Cg<Host>,
    formed: Option<Formed>,
    /// Cholesky or multigrid.
    factor: Option<Box<dyn Operator>>,
    /// The diagonal of FᵀF.
    squares: Buffer<f64>,
    /// Whether every row is a multiple of one unknown, or of the difference of two.
    is_graph: bool,
    /// Whether the last solve found the present preconditioner too weak.
    wants_factor: bool,
    /// The multiplications that forming the Schur complement takes.
    forming: f64,
}

/// Runs `pass` on each part with zeroed sums of its own, and adds them up into `total`, in order.
fn accumulate<I: Send>(
    parts: impl ExactSizeIterator<Item = I>,
    total: &mut [f64],
    pass: impl Fn(I, &mut [f64]) + Sync,
) {
    let len = total.len();
    let sums = threads::map(parts, |part| {
        let mut sums = Buffer::zeros(len);
        pass(part, &mut sums);
        sums
    });
    threads::for_chunks(total, |range, total| {
        total.fill(0.0);
        for sums in &sums {
            total.iter_mut().zip(&sums[range.clone()]).for_each(|(total, sum)| *total += sum);
        }
    });
}

/// Each part's share of an array with `each` entries per point.
fn by_part<'a>(
    parts: &[Part],
    values: &'a mut [f64],
    each: usize,
) -> impl ExactSizeIterator<Item = &'a mut [f64]> {
    threads::split(values, parts.iter().map(move |part| part.points.len() * each))
}

impl System {
    pub(super) fn new(layout: Layout) -> Self {
        let [gram, inverses] =
            [(); 2].map(|()| Buffer::scratch(layout.point_count() * layout.point_size.pow(2)));
        let (terms, end, nodes) = (&layout.terms, layout.end(), layout.nodes.len() - 1);
        let cells = |from: u32, to: u32| f64::from(terms[to as usize].cell - terms[from as usize].cell);
        let paired: f64 = layout.points.windows(2).map(|t| 0.75 * cells(t[0], t[1]).powi(2)).sum();
        let alone: f64 = (layout.points[layout.point_count()]..terms.len() as u32 - 1)
            .map(|t| cells(t, t + 1).powi(2))
            .sum();
        let (rows, size) =
            (f64::from(end.row) / terms.len() as f64, layout.kept() as f64 / nodes.max(1) as f64);
        let forming = (paired + alone) * (rows * size * size + 20.0);
        // Small blocks in few neighbours make chains and meshes, which the block diagonal cannot solve.
        let wants_factor =
            layout.point_size == 0 && layout.uniform != (1, 1) && forming < 40.0 * f64::from(end.at);
        let (values, cg) = (Buffer::scratch(end.at as usize), Cg::new(&Host::new(layout.kept())));
        let (formed, factor, squares, is_graph) = Default::default();
        Self { layout, values, gram, inverses, cg, formed, factor, squares, is_graph, wants_factor, forming }
    }

    /// Takes in new values, and writes Jᵀr and the squared norm of each column.
    pub(super) fn linearize(&mut self, r: &[f64], gradient: &mut [f64], squares: &mut [f64]) {
        let (layout, values, e, kept) =
            (&self.layout, &*self.values, self.layout.point_size, self.layout.kept());
        let (parts, mut sums) = (layout.parts(kept), Buffer::scratch(2 * kept));
        let shares = by_part(&parts, &mut gradient[kept..], e).zip(by_part(&parts, &mut self.gram, e * e));
        let tasks = parts.iter().zip(shares).zip(by_part(&parts, &mut squares[kept..], e));
        accumulate(tasks, &mut sums, |((part, (g, gram)), squares), sums| {
            with_sizes!(layout, values, |j| j.gradient(part, r, sums, [g, &mut *gram]));
            for p in 0..part.points.len() {
                (0..e).for_each(|k| squares[p * e + k] = gram[(p * e + k) * e + k]);
            }
        });
        gradient[..kept].copy_from_slice(&sums[..kept]);
        squares[..kept].copy_from_slice(&sums[kept..]);
        if layout.is_scalar() {
            self.squares = Buffer::copy_of(squares);
            let is_edge = |ends: &[Term]| match values[ends[0].at as usize..ends[1].at as usize] {
                [a, b] => (a + b).abs() <= 1e-9 * a.abs(),
                ref row => row.len() < 2,
            };
            self.is_graph = kept > SMALL_GRAPH && layout.terms.windows(2).all(is_edge);
        }
    }

    /// Makes later solves resolve the null directions too, which multigrid leaves out.
    pub(super) fn forgo_multigrid(&mut self) {
        if std::mem::take(&mut self.is_graph) {
            self.factor = None;
        }
    }

    /// The CG steps that cost as much as a new factor, with or without an old one to precondition.
    fn patience(&self) -> f64 {
        let (n, product) = (
            self.layout.kept() as f64,
            2.0 * self.values.len() as f64
                + if self.layout.is_scalar() { 3.0 } else { 8.0 } * self.layout.cells.len() as f64,
        );
        let Some(ordering) = self.formed.as_ref().map(Formed::ordering) else {
            // The ordering is not known yet; assume what a mesh or a small full matrix would take.
            return (2.0 * self.forming + (n.powi(3) / 40.0).min(300.0 * self.forming))
                / (product + 10.0 * n);
        };
        if ordering.bytes() > 1 << 28
            && self.factor.is_none()
            && available_bytes().is_some_and(|free| ordering.bytes() > free)
        {
            return f64::INFINITY;
        }
        let factorizing = self.forming + 0.15 * ordering.multiplications + 25.0 * ordering.entries;
        factorizing / (product + 10.0 * n + if self.factor.is_some() { 16.0 * ordering.entries } else { 0.0 })
    }

    /// The inverse of each node's diagonal block, and where each starts.
    fn block_jacobi(&self, damping: &[f64]) -> (Buffer<f64>, Buffer<usize>) {
        let (layout, values, nodes) = (&self.layout, &*self.values, self.layout.nodes.len() - 1);
        let mut starts = Buffer::zeros(nodes + 1);
        (0..nodes).for_each(|i| starts[i + 1] = starts[i] + layout.columns(i).len().pow(2));
        let (mut blocks, inverses) = (Buffer::scratch(starts[nodes]), &*self.inverses);
        accumulate(layout.parts(starts[nodes]).iter(), &mut blocks, |part, sums| {
            with_sizes!(layout, values, |j| j.diagonal(part, inverses, &starts, sums));
        });
        let mut spare = Vec::new();
        for (i, columns) in (0..nodes).map(|i| (i, layout.columns(i))) {
            let (block, size) = (&mut blocks[starts[i]..starts[i + 1]], columns.len());
            block.iter_mut().step_by(size + 1).zip(&damping[columns]).for_each(|(a, d)| *a += d);
            spare.resize(2 * size, 0.0);
            invert(block, size, &mut spare);
        }
        (blocks, starts)
    }

    /// Runs CG on the Schur complement, from the residual in `cg.r`.
    fn iterate(&mut self, damping: &[f64], x: &mut [f64], slack: f64, limit: usize) -> Result<Decrease> {
        let jacobi = (self.factor.is_none() && !self.layout.is_scalar()).then(|| self.block_jacobi(damping));
        let (layout, values, inverses) = (&self.layout, &*self.values, &*self.inverses);
        let parts = layout.parts(layout.kept());
        let mut schur = |x: &[f64], y: &mut [f64]| {
            accumulate(parts.iter(), y, |part, y| {
                with_sizes!(layout, values, |j| j.sweep(part, inverses, Some(x), None, Some(y)));
            });
            threads::for_chunks(y, |range, y| {
                y.iter_mut().zip(&x[range.clone()]).zip(&damping[range]).for_each(|((y, x), d)| *y += d * x);
            });
        };
        if let Some(factor) = &mut self.factor {
            return descend(&mut self.cg, (&mut schur, &mut **factor), x, slack, limit);
        }
        let Some((blocks, starts)) = jacobi else {
            let mut jacobi =
                Diagonal::inverse_of(&Buffer::from_fn(x.len(), |j| self.squares[j] + damping[j]));
            return descend(&mut self.cg, (&mut schur, &mut jacobi), x, slack, limit);
        };
        let mut precondition = |r: &[f64], z: &mut [f64]| {
            for (columns, &start) in (0..starts.len() - 1).map(|i| layout.columns(i)).zip(starts.iter()) {
                let (r, rows) = (&r[columns.clone()], blocks[start..].chunks(columns.len()));
                z[columns]
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(z, row)| *z = row.iter().zip(r).map(|(a, r)| a * r).sum());
            }
        };
        descend(&mut self.cg, (&mut schur, &mut precondition), x, slack, limit)
    }

    /// Tries the present preconditioner, and then new multigrid.
    fn solve_graph(&mut self, damping: &[f64], x: &mut [f64], slack: f64) -> Result<Decrease> {
        let first = self.iterate(damping, x, slack, MULTIGRID_PATIENCE)?;
        if first.is_satisfied || first.iterations < MULTIGRID_PATIENCE {
            return Ok(first);
        }
        self.factor = None;
        let formed = self.formed.get_or_insert_with(|| Formed::new(&self.layout));
        formed.fill(&self.layout, &self.values, &self.inverses, damping);
        self.factor = Some(Box::new(formed.multigrid()?));
        let mut rest = self.iterate(damping, x, slack, 1000 + 2 * x.len())?;
        (rest.total, rest.iterations) = (first.total + rest.total, first.iterations + rest.iterations);
        Ok(rest)
    }

    /// Solves for the nodes' unknowns, changing the preconditioner when it has run out of patience.
    fn solve_reduced(&mut self, damping: &[f64], x: &mut [f64], slack: f64) -> Result<Decrease> {
        let (mut total, mut iterations, most) = (0.0, 0, 1000 + 2 * x.len());
        x.fill(0.0);
        if self.is_graph {
            return self.solve_graph(damping, x, slack);
        }
        loop {
            let mut is_fresh = false;
            if std::mem::take(&mut self.wants_factor) {
                let is_new = self.formed.is_none();
                self.formed.get_or_insert_with(|| Formed::new(&self.layout));
                is_fresh = !is_new || self.patience() <= 2.0 * iterations as f64 + 150.0;
                if let Some(formed) = self.formed.as_mut().filter(|_| is_fresh) {
                    self.factor = None;
                    formed.fill(&self.layout, &self.values, &self.inverses, damping);
                    self.factor = Some(Box::new(formed.factorize()));
                }
            }
            // A new factor solves the system in one step; more only refine it.
            let patience = self.patience().max(2.0);
            let limit =
                if is_fresh { if slack < 1e-3 { 50 } else { 1 } } else { (patience as usize).min(most) };
            let slack = if self.factor.is_some() { slack.min(1e-2) } else { slack };
            let decrease = self.iterate(damping, x, slack, limit)?;
            (total, iterations) = (total + decrease.total, iterations + decrease.iterations);
            // An old factor can make a direction look flat that a new one would follow.
            let is_dead_end =
                decrease.iterations < limit && (self.factor.is_none() || decrease.total.is_nan());
            let is_done = is_fresh || decrease.is_satisfied || iterations >= most || is_dead_end;
            self.wants_factor = if is_fresh {
                patience < 3.0
            } else {
                !is_done || decrease.iterations as f64 > 0.75 * patience
            };
            if is_done {
                let mut decrease = decrease;
                (decrease.total, decrease.iterations) = (total, iterations);
                return Ok(decrease);
            }
        }
    }
}

impl Normal for System {
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        let (layout, values, (y, w)) = (&self.layout, &*self.values, y.split_at_mut(self.layout.kept()));
        let parts = layout.parts(y.len());
        accumulate(parts.iter().zip(by_part(&parts, w, layout.point_size)), y, |(part, w), y| {
            with_sizes!(layout, values, |j| j.multiply(part, x, y, w));
        });
        Ok(())
    }

    fn solve(&mut self, damping: &[f64], b: &[f64], slack: f64, p: &mut [f64]) -> Result<Decrease> {
        let (kept, e) = (self.layout.kept(), self.layout.point_size);
        let (parts, (x, w)) = (self.layout.parts(kept), p.split_at_mut(kept));
        if e == 0 {
            self.cg.r.copy_from_slice(b);
            return self.solve_reduced(damping, x, slack);
        }
        let of_points = |part: &Part| kept + part.points.start * e..kept + part.points.end * e;

        let (layout, values, gram) = (&self.layout, &*self.values, &*self.gram);
        threads::for_each(
            parts.iter().zip(by_part(&parts, &mut self.inverses, e * e)),
            |(part, inverses)| {
                let (gram, damping) = (&gram[part.points.start * e * e..], &damping[of_points(part)]);
                with_sizes!(layout, values, |j| j.invert_points(gram, damping, inverses));
            },
        );
        let inverses = &*self.inverses;
        accumulate(parts.iter().zip(by_part(&parts, w, e)), &mut self.cg.r, |(part, w), y| {
            w.copy_from_slice(&b[of_points(part)]);
            with_sizes!(layout, values, |j| j.sweep(part, inverses, None, Some(w), Some(y)));
        });
        self.cg.r.iter_mut().zip(b).for_each(|(r, b)| *r = b - *r);
        let [eliminated] = Host::<1>::new(w.len()).dot(w, &b[kept..]);

        let mut decrease = self.solve_reduced(&damping[..kept], x, slack)?;
        decrease.total += 0.5 * eliminated;

        let (layout, values, inverses) = (&self.layout, &*self.values, &*self.inverses);
        threads::for_each(parts.iter().zip(by_part(&parts, w, e)), |(part, w)| {
            w.copy_from_slice(&b[of_points(part)]);
            with_sizes!(layout, values, |j| j.sweep(part, inverses, Some(x), Some(w), None));
        });
        Ok(decrease)
    }
}
