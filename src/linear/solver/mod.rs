//! The public face of the linear solver.

mod groups;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use super::assembled::Assembled;
use super::choice::Choice;
use super::fixed::Fixed;
use super::problem::{Given, Problem};
use super::run::{Run, Work};
use super::system::{Map, Masked, System};
use crate::error::{Error, Result, require};
use crate::options::{Options, Preconditioner};
use crate::precondition::Modes;
use crate::report::{Monitor, Progress, Report};
use crate::runtime::{Buffer, Communicator, ranks};
use crate::sparse::{MAX_DIMENSION, Matrix, scrambled};

/// Right-hand sides that share each pass over the matrix.
const BATCH: usize = 8;

/// Solves A x = b once. `x` is read only for a warm start.
///
/// A solve that falls short returns [`Error::NotConverged`], with the best answer so far in `x`.
/// Any other error leaves `x` as it was.
pub fn solve<'a>(
    a: impl Into<Problem<'a, 'a>>,
    b: &[f64],
    x: &mut [f64],
    options: &Options,
) -> Result<Report> {
    Solver::once(a.into(), options, |solver| solver.solve(b, x))
}

/// A system that has been set up, for any number of solves.
///
/// ```
/// use conjugo::{Matrix, Options, Solver};
///
/// let (row_start, column) = ([0, 2, 4], [0, 1, 0, 1]);
/// let mut value = [2.0, -1.0, -1.0, 2.0];
/// let options = Options { warm_start: true, ..Options::default() };
/// let mut solver = Solver::new(Matrix::csr((2, 2), &row_start, &column, &value), &options)?;
///
/// let mut u = [1.0, 0.0];
/// for _ in 0..10 {
///     let previous = u;
///     solver.solve(&previous, &mut u)?;
///     value[0] += 0.01;
///     solver.update(Matrix::csr((2, 2), &row_start, &column, &value))?;
/// }
/// # Ok::<(), conjugo::Error>(())
/// ```
pub struct Solver<'a> {
    options: Options,
    /// That of the set-up. It is gone once the ranks may no longer hold the same preconditioner.
    communicator: Option<Option<Arc<dyn Communicator>>>,
    system: System<'a>,
    choice: Choice<'a>,
    single: Option<Work<1>>,
    batch: Option<Work<BATCH>>,
    /// Set-up time that no report has shown yet.
    setup_seconds: f64,
}

/// What set-up found out about a system. In a distributed run, sizes are those of this rank's rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// Unknowns, fixed ones included.
    pub unknowns: usize,
    /// Entries in both triangles, repeats summed; zero for an operator.
    pub entries: usize,
    /// Bytes of the matrix that one product reads; zero for an operator.
    pub product_bytes: usize,
    /// The dimension of the known null space.
    pub null_dimension: usize,
    /// For a Laplacian, the edges that were given both ways with different weights.
    pub unequal_edges: usize,
    /// The built-in preconditioner now in use, or `None` for the caller's own.
    pub preconditioner: Option<Preconditioner>,
    /// Why it is in use.
    pub reason: &'static str,
}

impl<'a> Solver<'a> {
    /// Checks the problem and builds a preconditioner. The solver keeps its own copy of the data.
    pub fn new<'d>(problem: impl Into<Problem<'d, 'a>>, options: &Options) -> Result<Self> {
        options.run(|| Self::set_up(problem.into(), options, |a| a.into_owned()))
    }

    /// Sets up, lends the solver to `work`, and drops it. That is a little faster than
    /// [`Solver::new`], and tidy 32-bit CSR arrays are not copied.
    pub fn once<T>(
        problem: Problem<'a, 'a>,
        options: &Options,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        options.run(|| work(&mut Self::set_up(problem, options, |a| a)?))
    }

    fn set_up<'d>(
        problem: Problem<'d, 'a>,
        options: &Options,
        keep: impl Fn(Assembled<'d>) -> Assembled<'a>,
    ) -> Result<Self> {
        let clock = Instant::now();
        let (n, base) = match &problem.given {
            Given::Matrix(a) | Given::Laplacian(a) => (a.shape().0, a.naming().base),
            Given::Operator(n, _) => (*n, 0),
        };
        require!(n <= MAX_DIMENSION, "a system may have at most {MAX_DIMENSION} unknowns, not {n}");
        let kind = match problem.given {
            Given::Matrix(_) => 0,
            Given::Laplacian(_) => 1,
            Given::Operator(..) => 2,
        };
        let kind = 2 * kind + usize::from(problem.preconditioner.is_some());
        ranks::require_same(
            "whether there is a matrix, a graph, an operator or a preconditioner",
            Some(kind),
        )?;
        let fixed = Fixed::new(n, problem.fixed.0, problem.fixed.1, base)?;
        let masked = |callback| Masked { callback, fixed: Buffer::copy_of(&fixed.unknowns) };
        let own = problem.preconditioner.map(masked);
        let map = match problem.given {
            Given::Matrix(a) => Map::Matrix(Box::new(keep(Assembled::new(a, false, &fixed, None)?))),
            Given::Laplacian(w) => Map::Matrix(Box::new(keep(Assembled::new(w, true, &fixed, None)?))),
            Given::Operator(_, callback) => Map::Callback(masked(callback)),
        };
        let mut system = System::new(n, map, fixed, problem.diagonal, problem.null_space)?;
        let is_hinted = ranks::any(!problem.near_null_space.is_empty());
        let modes = if !is_hinted && ranks::any(problem.coordinates.is_some()) {
            Modes::rigid(n, problem.coordinates)?
        } else {
            Modes::new(
                n,
                if is_hinted { problem.near_null_space } else { problem.null_space },
                options.block_size,
            )?
        };
        let choice = Choice::new(&system, own, options.preconditioner, modes)?;
        // The work vectors reuse this memory. It is kept only if a change of method is likely.
        if !choice.is_on_trial() || system.matrix().is_some_and(|a| a.profile.looks_well_conditioned()) {
            system.trim();
        }
        let setup_seconds = clock.elapsed().as_secs_f64();
        let (options, communicator) = (options.clone(), Some(options.communicator.clone()));
        Ok(Self { options, communicator, system, choice, single: None, batch: None, setup_seconds })
    }

    /// Runs `work` on the options' threads, and on the ranks that the solver was set up for.
    fn run<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Some(communicator) = self.communicator.clone() else {
            return Err(Error::Invalid("a rank has run out of memory; set up a new solver".into()));
        };
        let options = Options { communicator, ..self.options.clone() };
        let outcome = options.run(|| work(self));
        if options.is_distributed() && matches!(outcome, Err(Error::OutOfMemory { .. })) {
            self.communicator = None;
        }
        outcome
    }

    /// The options, which may be changed between solves. `preconditioner`, `block_size` and
    /// `communicator` are read only during set-up.
    pub fn options_mut(&mut self) -> &mut Options {
        &mut self.options
    }

    /// What set-up found out.
    pub fn describe(&self) -> Description {
        let a = self.system.matrix();
        Description {
            unknowns: self.system.n,
            entries: a.map_or(0, |a| {
                a.csr.view().entries() + a.coupling.as_ref().map_or(0, |c| c.view().entries())
            }),
            product_bytes: a.map_or(0, |a| a.fast.bytes()),
            null_dimension: self.system.null_space.dimension(),
            unequal_edges: a.map_or(0, |a| a.unequal_edges),
            preconditioner: self.choice.method.kind(),
            reason: self.choice.reason,
        }
    }

    /// Solves A x = b, as [`solve`] does. After the first call it allocates nothing that grows with
    /// the problem, unless it changes the preconditioner.
    pub fn solve(&mut self, b: &[f64], x: &mut [f64]) -> Result<Report> {
        self.solve_one(b, x, None)
    }

    /// Solves A x = b, showing each iteration to `monitor`.
    pub fn solve_watched(&mut self, b: &[f64], x: &mut [f64], monitor: &mut dyn Monitor) -> Result<Report> {
        self.solve_one(b, x, Some(monitor))
    }

    fn solve_one(&mut self, b: &[f64], x: &mut [f64], monitor: Option<&mut dyn Monitor>) -> Result<Report> {
        let report = self.run(|solver| {
            solver.require_sizes(("b", b), ("x", x), 1)?;
            solver.run_single(b, x, monitor)
        })?;
        if report.converged() { Ok(report) } else { Err(Error::NotConverged(Box::new(report))) }
    }

    /// Solves for `count` right-hand sides, stored one after another, each to its own tolerance.
    /// They share each pass over the matrix. If any falls short, the error is
    /// [`Error::NotAllConverged`]. The times of a group solved together are split evenly.
    pub fn solve_many(&mut self, count: usize, b: &[f64], x: &mut [f64]) -> Result<Vec<Report>> {
        self.solve_many_watched(count, b, x, &mut |_: &Progress<'_>| ControlFlow::Continue(()))
    }

    /// The same, showing `monitor` each iteration of each group: the right-hand side that has taken the
    /// most. If it stops the run, those not yet begun take one step each.
    pub fn solve_many_watched(
        &mut self,
        count: usize,
        b: &[f64],
        x: &mut [f64],
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<Report>> {
        let reports = self.run(|solver| solver.run_many(count, b, x, monitor))?;
        if reports.iter().all(Report::converged) { Ok(reports) } else { Err(Error::NotAllConverged(reports)) }
    }

    /// Takes a new matrix of the same size; new weights, if the problem is a Laplacian.
    ///
    /// With the same pattern the analysis is reused, and the preconditioner is kept until building
    /// a new one has become cheaper. If the matrix is refused, the solver keeps the old one.
    pub fn update<'d>(&mut self, a: impl Into<Matrix<'d>>) -> Result<()> {
        let (clock, a) = (Instant::now(), a.into());
        self.run(|Self { system, choice, .. }| {
            let ((rows, columns), System { n, total, .. }) = (a.shape(), &*system);
            require!(
                (rows, columns) == (*n, *total),
                "the new matrix is {rows} by {columns}, not {n} by {total}"
            );
            let old = system
                .matrix()
                .ok_or_else(|| Error::Invalid("an operator has no matrix to update".into()))?;
            let new = Assembled::new(a, old.is_laplacian, &system.fixed, Some(old))?.into_owned();
            system.replace(new)?;
            choice.update(system)?;
            system.trim();
            Ok(())
        })?;
        self.setup_seconds += clock.elapsed().as_secs_f64();
        Ok(())
    }

    /// Gives the fixed unknowns new values, in their original order. The set-up is kept.
    pub fn set_fixed_values(&mut self, values: &[f64]) -> Result<()> {
        self.run(|Self { system, .. }| {
            let base = system.matrix().map_or(0, |a| a.naming.base);
            system.fixed = Fixed::new(system.n, &system.fixed.unknowns, values, base)?;
            Ok(())
        })
    }

    /// y ← A x, in the fast layout.
    pub fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        self.run(|solver| {
            solver.require_sizes(("x", x), ("y", y), 1)?;
            solver.system.stop_rounding();
            solver.system.multiply(x, y)
        })
    }

    /// z ← M⁻¹r: the preconditioner alone, for use in another Krylov method.
    ///
    /// From the first call until the next [`Solver::update`], a built-in preconditioner is one
    /// fixed symmetric operator (multigrid, to single precision).
    pub fn precondition(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        self.run(|solver| {
            solver.require_sizes(("r", r), ("z", z), 1)?;
            if let Some(flaw) = &solver.system.flaw {
                return Err(Error::Invalid(format!("the matrix is not positive definite: {flaw}")));
            }
            if solver.choice.is_on_trial() {
                solver.rehearse()?;
            }
            let Self { system, choice, single, .. } = solver;
            choice.freeze(system);
            let (m, null_space) = (choice.method.operator::<1>(), &mut system.null_space);
            if null_space.dimension() == 0 {
                return m.apply(r, z);
            }
            let projected = &mut single.get_or_insert_with(|| Work::new(r.len())).cg.r;
            projected.copy_from_slice(r);
            null_space.remove::<1>(projected);
            m.apply(projected, z)?;
            null_space.remove::<1>(z);
            Ok(())
        })
    }

    /// Solves for a scrambled right-hand side, so that the automatic choice sees how it does.
    fn rehearse(&mut self) -> Result<()> {
        let Self { system, choice, single, .. } = self;
        let (b, mut x) = (Buffer::from_fn(system.n, |i| scrambled(i)[0]), Buffer::scratch(system.n));
        let options = &Options { project_rhs: true, max_iterations: Some(500), ..Options::default() };
        let work = single.get_or_insert_with(|| Work::new(system.n));
        Run { system, choice, options, work, monitor: None }.solve(1, &b, &mut x).map(drop)
    }

    fn require_sizes(&self, input: (&str, &[f64]), output: (&str, &[f64]), count: usize) -> Result<()> {
        let needed = self.system.n.saturating_mul(count);
        for (name, vector) in [input, output] {
            require!(vector.len() == needed, "{name} has {} entries, but {needed} are needed", vector.len());
        }
        Ok(())
    }
}
