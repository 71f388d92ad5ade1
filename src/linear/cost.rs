//! What each preconditioner is expected to cost.
//!
//! Costs are counts of operations, weighted so that a unit is roughly a nanosecond on two cores.
//! Only their ratios matter. No choice reads a clock, so every run makes the same choices.

use crate::precondition::{Modes, Ordering};
use crate::sparse::Profile;

/// What a step of CG costs whatever its size. It decides only for a few dozen unknowns, solved often.
pub(super) const STEP_OVERHEAD: f64 = 200.0;

#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub setup: f64,
    /// Of one solve to eight digits.
    pub solve: f64,
}

pub(super) struct Costs {
    pub rows: f64,
    pub entries: f64,
    pub profile: Profile,
}

impl Costs {
    /// One step of CG, with a preconditioner that reads `entries` entries.
    pub(super) fn step(&self, entries: usize) -> f64 {
        0.15 * (self.entries + entries as f64) + 1.2 * self.rows + (0.1 * self.entries).min(4000.0)
    }

    pub(super) fn multigrid(&self, modes: &Modes, careful: bool) -> Cost {
        let steps = match modes.shape(&self.profile) {
            (1, 1) => 60.0 * (1.0 + 15.0 * self.profile.positive_share.powi(2)),
            _ if modes.are_given() => 150.0,
            _ => 700.0,
        };
        let setup = 15.0 * self.entries + 60.0 * self.rows + 4e5;
        Cost { setup: if careful { 2.0 * setup } else { setup }, solve: steps * (self.step(0) + 1e4) }
    }

    /// Until the ordering is known, the guess is that for a mesh in two dimensions.
    pub(super) fn cholesky(&self, ordering: Option<&Ordering>) -> Cost {
        let size = self.profile.block_size as f64;
        let (nodes, edges) = (self.rows / size, self.entries / (size * size));
        let (analysis, entries, multiplications) = match ordering {
            Some(known) => (0.0, known.entries, known.multiplications),
            None => (150.0 * nodes + 15.0 * edges, 2.0 * self.entries, 0.5 * self.entries.powf(1.5)),
        };
        let setup = analysis + 100.0 * nodes + 3.0 * entries + 0.025 * multiplications;
        Cost { setup, solve: self.step((6.0 * entries) as usize) + 20.0 * nodes }
    }

    pub(super) fn incomplete_cholesky(&self) -> f64 {
        5.0 * self.entries
    }
}

/// How long to bear with slow convergence.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    /// The cost of changing and then solving, in steps of the present method.
    pub steps: f64,
    /// Whether the present rate is likely to last. Jacobi on an ill-conditioned matrix starts well.
    pub is_steady: bool,
}

impl Patience {
    /// The steps that seem to remain before `history` reaches `goal`, if they are too many.
    pub(super) fn exhausted(self, history: &[f64], goal: f64) -> Option<f64> {
        let taken = history.len() - 1;
        // The residual is erratic, above all at first, so it is extrapolated only so far.
        let (horizon, slowing) = if self.is_steady { (8.0, 1.0) } else { (16.0, 4.0) };
        if taken < 4 || horizon * (taken as f64) < self.steps {
            return None;
        }
        let best_at =
            |step: usize| history[step.saturating_sub(3)..=step].iter().copied().fold(f64::MAX, f64::min);
        let (then, now) = (best_at(taken / 2), best_at(taken));
        let rate = (then / now).ln() / (taken - taken / 2) as f64;
        let forecast = if rate > 0.0 { slowing * (now / goal).ln() / rate } else { f64::MAX };
        // A run that keeps promising to end soon, and does not, loses its credit too.
        let remaining = forecast.clamp(taken as f64 / 2.0, horizon * taken as f64);
        (remaining > self.steps).then_some(remaining)
    }
}
