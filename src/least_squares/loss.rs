//! Robust losses.

use crate::error::{Result, require};

/// A function ρ(s) that replaces the squared residual s. Each holds the size c of residual at which
/// it leaves the square.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Loss {
    /// s.
    #[default]
    Squared,
    /// s up to c², then 2c√s − c².
    Huber(f64),
    /// 2c²(√(1 + s/c²) − 1).
    SoftL1(f64),
    /// c² ln(1 + s/c²).
    Cauchy(f64),
}

impl Loss {
    pub(super) fn check(self) -> Result<()> {
        if let Self::Huber(c) | Self::SoftL1(c) | Self::Cauchy(c) = self {
            require!(c > 0.0 && (c * c).is_normal(), "a loss's scale must be positive and finite, not {c}");
        }
        Ok(())
    }

    /// ρ(s) and ρ′(s).
    #[inline]
    pub(super) fn at(self, s: f64) -> (f64, f64) {
        match self {
            Self::Huber(c) if s > c * c => (2.0 * c * s.sqrt() - c * c, c / s.sqrt()),
            Self::Squared | Self::Huber(_) => (s, 1.0),
            Self::SoftL1(c) => {
                let root = (1.0 + s / (c * c)).sqrt();
                (2.0 * s / (root + 1.0), root.recip())
            }
            Self::Cauchy(c) => (c * c * (s / (c * c)).ln_1p(), (1.0 + s / (c * c)).recip()),
        }
    }

    /// The residual whose square is ρ(r²), and its derivative by r.
    pub(super) fn root(self, r: f64) -> (f64, f64) {
        let (rho, slope) = self.at(r * r);
        if slope == 1.0 { (r, 1.0) } else { (rho.sqrt().copysign(r), slope * r.abs() / rho.sqrt()) }
    }
}
