//! The one preconditioned conjugate gradient iteration (Hestenes and Stiefel, 1952).

use std::array::from_fn;

use crate::error::Result;
use crate::operator::Operator;
use crate::space::Space;

/// A step this many times longer than an earlier one follows a direction that is null to rounding.
const FLAT: f64 = 1e14;
/// With negative curvature there is no step to lose, so less evidence will do.
const FLAT_IF_NEGATIVE: f64 = 1e9;

/// The scalars of one column's latest step.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    /// rᵀz before the step.
    pub rho: f64,
    /// The share of the previous direction in this one.
    pub beta: f64,
    /// The step length. The quadratic model fell by `alpha * rho / 2`.
    pub alpha: f64,
    /// rᵀr after the step, from the recurrence.
    pub residual_squared: f64,
    /// The whole of what [`Rule::extra_sum`] gave.
    pub extra: f64,
}

/// Why a column stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The rule said so.
    Satisfied,
    /// pᵀAp < 0. No step was taken along p.
    NegativeCurvature,
    /// pᵀAp vanishes to rounding. No step was taken along p.
    NoCurvature,
    /// rᵀz ≤ 0.
    IndefinitePreconditioner,
    NotFinite,
}

/// When to stop: on the residual, on the model's decrease, at a limit, or on request.
pub(crate) trait Rule<S: Space<K>, const K: usize = 1> {
    /// Which columns are finished after `steps`. A column that had stopped has no step.
    fn finished(&mut self, space: &S, steps: [Option<Step>; K], x: &S::Vector, r: &S::Vector) -> [bool; K];

    /// This process's part of one more sum over the new residual, to travel with rᵀr.
    fn extra_sum(&mut self, _space: &S, _r: &S::Vector) -> [f64; K] {
        [0.0; K]
    }
}

/// CG's work vectors.
pub(crate) struct Cg<S: Space<K>, const K: usize = 1> {
    /// The residual b − Ax. The caller sets it before [`Cg::iterate`].
    pub r: S::Owned,
    /// The latest search direction.
    pub p: S::Owned,
    /// A p; and in turn the preconditioned residual z, if the preconditioner is fixed.
    pub q: S::Owned,
    /// A place for z when it is needed beside A p.
    z: Option<S::Owned>,
}

impl<S: Space<K>, const K: usize> Cg<S, K> {
    pub(crate) fn new(space: &S) -> Self {
        Self::from_vectors(from_fn(|_| space.zeros()))
    }

    /// The vectors may hold anything.
    pub(crate) fn from_vectors([r, p, q]: [S::Owned; 3]) -> Self {
        Self { r, p, q, z: None }
    }

    /// Improves the `active` columns of `x`, with the preconditioner `m`, until each has stopped.
    /// Their residuals must not be zero.
    ///
    /// Across ranks a step makes two reductions, because rᵀr waits to travel with the next rᵀz. The
    /// price is one needless use of the preconditioner at the end.
    pub(crate) fn iterate(
        &mut self,
        space: &S,
        a: &mut (impl Operator<S, K> + ?Sized),
        m: &mut (impl Operator<S, K> + ?Sized),
        x: &mut S::Vector,
        active: [bool; K],
        rule: &mut impl Rule<S, K>,
    ) -> Result<[Ending; K]> {
        let Self { r, p, q, z } = self;
        let mut own_z = (!m.is_fixed()).then(|| z.get_or_insert_with(|| space.zeros()));
        let mut columns = active.map(Column::new);
        let stopped = |columns: &[Column; K]| columns.iter().all(|column| column.ending.is_some());
        let (mut first, mut waiting) = (true, None);
        while !stopped(&columns) {
            let rho = m.apply_dot(space, r, own_z.as_deref_mut().unwrap_or(q))?;
            let z = own_z.as_deref().unwrap_or(q);
            let drift = (own_z.is_some() && !first).then(|| space.dot(z, q));
            let [squares, extra] = waiting.unwrap_or([[0.0; K]; 2]);
            let [rho, zq, squares, extra] = space.reduce([rho, drift.unwrap_or([0.0; K]), squares, extra]);
            if waiting.is_some() {
                consult(rule, space, &mut columns, [squares, extra], (x, r));
            }
            let beta = from_fn(|k| columns[k].turn(rho[k], drift.map(|_| zq[k])));
            if stopped(&columns) {
                break;
            }
            if first {
                space.copy(z, p)
            } else {
                space.axpby([1.0; K], z, beta, p)
            }
            first = false;

            let [curvature] = space.reduce([a.apply_dot(space, p, q)?]);
            let alpha = from_fn(|k| columns[k].step_length(curvature[k]));
            if stopped(&columns) {
                break;
            }
            let sums = [space.advance(alpha, (p, x), (q, r)), rule.extra_sum(space, r)];
            if space.is_distributed() {
                waiting = Some(sums);
            } else {
                consult(rule, space, &mut columns, sums, (x, r));
            }
        }
        Ok(columns.map(|column| column.ending.unwrap_or(Ending::Satisfied)))
    }
}

/// Shows the rule the latest steps, and stops the columns that it finds finished.
fn consult<S: Space<K>, const K: usize>(
    rule: &mut impl Rule<S, K>,
    space: &S,
    columns: &mut [Column; K],
    [squares, extra]: [[f64; K]; 2],
    (x, r): (&S::Vector, &S::Vector),
) {
    let finished = rule.finished(space, from_fn(|k| columns[k].step(squares[k], extra[k])), x, r);
    for (column, _) in columns.iter_mut().zip(finished).filter(|(_, finished)| *finished) {
        column.stop(Ending::Satisfied);
    }
}

/// One column's scalar recurrences. Once it has stopped, its α and β are zero.
struct Column {
    latest: Step,
    shortest_step: f64,
    ending: Option<Ending>,
}

impl Column {
    fn new(active: bool) -> Self {
        let ending = (!active).then_some(Ending::Satisfied);
        Self { latest: Step::default(), shortest_step: f64::INFINITY, ending }
    }

    fn stop(&mut self, ending: Ending) -> f64 {
        self.ending.get_or_insert(ending);
        0.0
    }

    /// β. Given zᵀq, it is the flexible form, which keeps p conjugate to its predecessor even when
    /// the preconditioner has changed (Notay, 2000).
    fn turn(&mut self, rho: f64, zq: Option<f64>) -> f64 {
        if self.ending.is_some() || !rho.is_finite() {
            return self.stop(Ending::NotFinite);
        }
        if rho <= 0.0 {
            return self.stop(Ending::IndefinitePreconditioner);
        }
        let Step { rho: previous, alpha, .. } = self.latest;
        let beta = if previous == 0.0 { 0.0 } else { zq.map_or(rho, |zq| -alpha * zq) / previous };
        self.latest = Step { rho, beta, ..self.latest };
        beta
    }

    /// α.
    fn step_length(&mut self, curvature: f64) -> f64 {
        if self.ending.is_some() || !curvature.is_finite() {
            return self.stop(Ending::NotFinite);
        }
        let alpha = self.latest.rho / curvature;
        if alpha.abs() >= self.shortest_step * if curvature < 0.0 { FLAT_IF_NEGATIVE } else { FLAT } {
            return self.stop(Ending::NoCurvature);
        }
        if curvature < 0.0 {
            return self.stop(Ending::NegativeCurvature);
        }
        self.shortest_step = self.shortest_step.min(alpha);
        self.latest.alpha = alpha;
        alpha
    }

    fn step(&self, residual_squared: f64, extra: f64) -> Option<Step> {
        self.ending.is_none().then_some(Step { residual_squared, extra, ..self.latest })
    }
}
