//! Checks a problem, and makes the descent that its options describe.

use super::descent::Descent;
use super::direction;
use super::domain::Domain;
use super::kernels::Share;
use super::region::{Bounds, Edges};
use crate::error::{Result, require, require_finite};
use crate::options::Options;
use crate::runtime::Buffer;
use crate::space::Host;

pub(super) fn set_up(
    x: &[f64],
    bounds: Bounds<'_>,
    options: &Options,
    is_preconditioned: bool,
) -> Result<Descent<Host>> {
    let share = Share::of(x.len());
    require!(share.total > 0, "there are no unknowns");
    require_finite("the starting x", x, x.len())?;
    let rule = direction::choose(options, share, is_preconditioned)?;
    let mut start = Buffer::copy_of(x);
    let edges = Edges::new(bounds, options, share, &mut start)?;
    let domain = Domain::new(Host::new(x.len()), edges.map(|edges| Box::new(edges) as _));
    Ok(Descent::new(domain, start, share.total, rule, options))
}

pub(super) fn require_len(name: &str, vector: &[f64], len: usize) -> Result<()> {
    require!(vector.len() == len, "{name} has {} entries, but {len} are needed", vector.len());
    Ok(())
}
