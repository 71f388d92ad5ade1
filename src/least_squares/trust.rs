//! How far the linear model is believed, and so how exactly its minimum is worth finding.

/// Damping that only guards against a singular Jacobian.
pub(super) const LEAST_DAMPING: f64 = 1e-13;

/// A solver for which each λ is cheap keeps ‖Dp‖ within the radius (Moré, 1978). The others take λ
/// as given (Nielsen, 1999).
#[derive(Clone, Copy)]
pub(super) struct Trust {
    pub radius: f64,
    pub damping: f64,
    /// The share of the model's decrease that an inner iteration may leave behind.
    pub slack: f64,
    growth: f64,
}

impl Trust {
    pub(super) const FULL: Self =
        Self { radius: f64::INFINITY, damping: LEAST_DAMPING, slack: 1e-2, growth: 2.0 };

    /// With no radius, and at most this damping.
    pub(super) fn lifted(self, damping: f64) -> Self {
        let damping = self.damping.min(damping).max(LEAST_DAMPING);
        Self { damping, slack: self.slack.min(Self::FULL.slack), ..Self::FULL }
    }

    /// After a step of this length gained `ratio` of what was predicted, and multiplied the cost by
    /// `change`.
    pub(super) fn update(&mut self, ratio: f64, length: f64, change: f64) {
        if ratio > 0.75 {
            self.radius = self.radius.max(3.0 * length);
        } else if ratio <= 0.25 {
            // Far beyond the model's reach, the longest step that succeeds is a reckless one.
            self.radius = length * if change < 10.0 { 0.5 } else { 0.25 };
        }
        if ratio > 0.0 {
            let factor = (1.0 - (2.0 * ratio - 1.0).powi(3)).max(1.0 / 3.0);
            (self.damping, self.growth) = ((self.damping * factor).max(LEAST_DAMPING), 2.0);
        } else {
            self.growth *= 2.0;
            self.damping = (self.damping * self.growth).max(1e-9 * self.growth);
        }
        self.slack = if (ratio - 1.0).abs() < 1e-3 { 1e-2 } else { 0.1 };
    }

    /// Restarting CG wastes what it has learnt, so a model that is off by a share `error` of its
    /// decrease is solved to that share (Eisenstat and Walker, 1996), and damped ever less.
    /// Leaving a share `enough` behind would already end the fit.
    pub(super) fn hasten(&mut self, error: f64, enough: f64) {
        self.slack = self.slack.min(error.max(enough.min(Self::FULL.slack)).max(1e-18));
        self.damping = (self.damping * (100.0 * error).min(1.0)).max(LEAST_DAMPING);
    }
}
