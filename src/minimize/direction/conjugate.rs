//! Nonlinear conjugate gradients, in the preconditioned forms of Hager and Zhang's survey (2006).

use super::{Aim, Direction, Past, Place};
use crate::error::Result;
use crate::minimize::kernels::Kernels;
use crate::minimize::objective::Objective;
use crate::options::{CgFormula, Options};

/// Powell's restart (1977): successive gradients overlap by this share.
const JAMMED: f64 = 0.2;
/// The most of the gradient's own descent that the last direction may cancel.
const MOST_CANCELLED: f64 = 0.9;

pub(super) struct Conjugate<S: Kernels> {
    formula: CgFormula,
    period: Option<usize>,
    steps_since_restart: usize,
    /// gᵀz at the previous iterate.
    gz: f64,
    /// The preconditioned gradient z, here and at the previous iterate.
    z: [Option<S::Owned>; 2],
}

impl<S: Kernels> Conjugate<S> {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            formula: options.cg_formula,
            period: options.cg_restart,
            steps_since_restart: 0,
            gz: 0.0,
            z: [None, None],
        }
    }

    /// β, from gᵀz, yᵀz and yᵀM⁻¹y; zero for a restart.
    fn beta(&self, [gz, yz, yy]: [f64; 3], past: &Past<'_, S>) -> f64 {
        let (dy, dg) = (past.slope_change(), past.slopes[1]);
        // Only two formulas need the test. The others shrink by themselves when gradients repeat.
        let has_jammed = (gz - yz).abs() >= JAMMED * gz;
        let beta = match self.formula {
            _ if self.period.is_some_and(|period| self.steps_since_restart >= period) || dy <= 0.0 => 0.0,
            CgFormula::FletcherReeves | CgFormula::DaiYuan if has_jammed => 0.0,
            CgFormula::FletcherReeves => gz / self.gz,
            CgFormula::DaiYuan => gz / dy,
            CgFormula::PolakRibiere => yz / self.gz,
            CgFormula::HestenesStiefel => yz / dy,
            CgFormula::HagerZhang => (yz - yy * (dg / dy)) / dy,
        };
        let descends = beta * dg < MOST_CANCELLED * gz;
        if beta > 0.0 && descends { beta } else { 0.0 }
    }
}

impl<S: Kernels> Direction<S> for Conjugate<S> {
    fn aim(
        &mut self,
        here: &Place<'_, S>,
        past: Option<&Past<'_, S>>,
        objective: &mut dyn Objective<S>,
        d: &mut S::Vector,
    ) -> Result<Aim> {
        let Some(past) = past else {
            let heading = here.downhill(objective, &mut self.z[0], d)?;
            (self.gz, self.steps_since_restart) = (-heading.slope, 1);
            return Ok(Aim::new(heading, None));
        };
        if objective.has_preconditioner() {
            self.z.swap(0, 1);
            here.precondition(objective, here.v, self.z[0].get_or_insert_with(|| here.space.scratch()))?;
        }
        let z = [self.z[0].as_deref().unwrap_or(here.v), self.z[1].as_deref().unwrap_or(past.v)];
        let products = here.space.changes([here.v, past.v], z);
        let beta = self.beta(products, past);
        let heading = here.space.turn(-1.0, z[0], beta, d, here.v);
        self.gz = products[0];
        self.steps_since_restart = if beta == 0.0 { 1 } else { self.steps_since_restart + 1 };
        Ok(Aim::new(heading, Some(past.step_for(heading))))
    }

    fn flatness(&self) -> f64 {
        0.4
    }
}
