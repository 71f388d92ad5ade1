//! Least squares in blocks.

use std::ffi::c_void;
use std::sync::Mutex;

use super::foreign::{Foreign, ForeignManifold, conjugo_cost, conjugo_plus_fn};
use super::{conjugo_fit_report, conjugo_statistics, deliver, loss_of, write_statistics};
use crate::capi::callback::{conjugo_monitor, watcher};
use crate::capi::guard::{Failure, claim, guard};
use crate::capi::options::{conjugo_options, options_or_default};
use crate::capi::pointer::{Reports, input, object, output};
use crate::capi::status::conjugo_status;
use crate::error::require;
use crate::least_squares::{Angle, Blocks, ParameterId, Pose2, Pose3, Quaternion, ResidualId};
use crate::{Error, Result};

/// Residual blocks over parameter blocks. It holds its own copy of the parameters' values.
pub struct conjugo_blocks(Mutex<Contents>);

struct Contents {
    blocks: Blocks,
    /// The length of a monitor's iterate.
    values: usize,
}

/// The built-in manifolds. A quaternion is x, y, z, w; a pose is a position and then a rotation.
#[repr(C)]
pub enum conjugo_manifold {
    CONJUGO_MANIFOLD_ANGLE = 0,
    CONJUGO_MANIFOLD_QUATERNION = 1,
    CONJUGO_MANIFOLD_POSE2 = 2,
    CONJUGO_MANIFOLD_POSE3 = 3,
}

unsafe fn with<E: Into<Failure>>(
    blocks: *mut conjugo_blocks,
    work: impl FnOnce(&mut Contents) -> Result<(), E>,
) -> conjugo_status {
    guard(|| work(&mut *claim(&object("blocks", blocks)?.0)?).map_err(E::into))
}

unsafe fn parameter_ids<'a>(ids: *const usize, count: usize) -> Result<&'a [ParameterId]> {
    input("the array of ids", ids.cast(), count)
}

/// An empty problem. If `thread_safe`, several threads may call its costs and manifolds at once.
#[unsafe(no_mangle)]
pub extern "C" fn conjugo_blocks_new(thread_safe: bool) -> *mut conjugo_blocks {
    let mut blocks = Blocks::new();
    blocks.set_serial_callbacks(!thread_safe);
    Box::into_raw(Box::new(conjugo_blocks(Mutex::new(Contents { blocks, values: 0 }))))
}

/// Frees the problem. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_free(blocks: *mut conjugo_blocks) {
    if !blocks.is_null() {
        drop(Box::from_raw(blocks));
    }
}

/// Adds a parameter block. Ids count from zero and are never reused; `id` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_add_parameters(
    blocks: *mut conjugo_blocks,
    values: *const f64,
    size: usize,
    id: *mut usize,
) -> conjugo_status {
    with(blocks, |contents| -> Result<()> {
        let ParameterId(new) = contents.blocks.add_parameters(input("values", values, size)?)?;
        contents.values += size;
        id.as_mut().into_iter().for_each(|id| *id = new);
        Ok(())
    })
}

/// Adds `count` residual blocks of one kind. Block k is called with `user + k * user_stride` bytes,
/// and its parameter blocks are the next `cost->block_count` of `parameters`. Ids count from zero and
/// are never reused; `first_id` may be NULL. After an error none has been added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_add_residuals(
    blocks: *mut conjugo_blocks,
    cost: *const conjugo_cost,
    count: usize,
    parameters: *const usize,
    user: *mut c_void,
    user_stride: usize,
    first_id: *mut usize,
) -> conjugo_status {
    with(blocks, |Contents { blocks, .. }| {
        let cost = object("cost", cost)?;
        let (kind, block_count) = (cost.copied()?, cost.block_count);
        let mut first = None;
        for (k, ids) in
            parameter_ids(parameters, count.saturating_mul(block_count))?.chunks(block_count).enumerate()
        {
            match blocks.add_residuals(Foreign(kind.clone(), user.wrapping_byte_add(k * user_stride)), ids) {
                Ok(ResidualId(id)) => first = first.or(Some(id)),
                Err(error) => {
                    first
                        .into_iter()
                        .flat_map(|id| id..id + k)
                        .try_for_each(|id| blocks.remove_residuals(ResidualId(id)))?;
                    return Err(error);
                }
            }
        }
        first_id.as_mut().zip(first).into_iter().for_each(|(id, first)| *id = first);
        Ok(())
    })
}

/// Copies out a parameter block's values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_values(
    blocks: *mut conjugo_blocks,
    id: usize,
    values: *mut f64,
) -> conjugo_status {
    with(blocks, |contents| {
        let held = contents.blocks.values(ParameterId(id))?;
        output("values", values, held.len()).map(|values| values.copy_from_slice(held))
    })
}

/// Gives a parameter block new values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_set_values(
    blocks: *mut conjugo_blocks,
    id: usize,
    values: *const f64,
) -> conjugo_status {
    with(blocks, |Contents { blocks, .. }| {
        blocks.set_values(ParameterId(id), input("values", values, blocks.values(ParameterId(id))?.len())?)
    })
}

/// Holds a parameter block at its values, or lets it go.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_set_fixed(
    blocks: *mut conjugo_blocks,
    id: usize,
    fixed: bool,
) -> conjugo_status {
    with(blocks, |contents| contents.blocks.set_fixed(ParameterId(id), fixed))
}

/// Bounds a parameter block that has no manifold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_set_bounds(
    blocks: *mut conjugo_blocks,
    id: usize,
    lower: *const f64,
    upper: *const f64,
) -> conjugo_status {
    with(blocks, |Contents { blocks, .. }| {
        let size = blocks.values(ParameterId(id))?.len();
        blocks.set_bounds(ParameterId(id), input("lower", lower, size)?, input("upper", upper, size)?)
    })
}

/// Makes a parameter block move on a conjugo_manifold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_set_manifold(
    blocks: *mut conjugo_blocks,
    id: usize,
    manifold: i32,
) -> conjugo_status {
    let (ids, is) = (&[ParameterId(id)], |kind: conjugo_manifold| manifold == kind as i32);
    with(blocks, |Contents { blocks, .. }| match () {
        () if is(conjugo_manifold::CONJUGO_MANIFOLD_ANGLE) => blocks.set_manifold(ids, Angle),
        () if is(conjugo_manifold::CONJUGO_MANIFOLD_QUATERNION) => blocks.set_manifold(ids, Quaternion),
        () if is(conjugo_manifold::CONJUGO_MANIFOLD_POSE2) => blocks.set_manifold(ids, Pose2),
        () if is(conjugo_manifold::CONJUGO_MANIFOLD_POSE3) => blocks.set_manifold(ids, Pose3),
        () => Err(Error::Invalid(format!("the manifold cannot be {manifold}"))),
    })
}

/// Makes a parameter block move on the caller's own manifold, whose steps have `dimension` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_set_own_manifold(
    blocks: *mut conjugo_blocks,
    id: usize,
    dimension: usize,
    plus: conjugo_plus_fn,
    user: *mut c_void,
) -> conjugo_status {
    with(blocks, |Contents { blocks, .. }| {
        let size = blocks.values(ParameterId(id))?.len();
        require!(plus.is_some(), "plus is null");
        blocks.set_manifold(&[ParameterId(id)], ForeignManifold((size, dimension), plus, user))
    })
}

/// Applies a conjugo_loss to a residual block's squared norm.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_set_loss(
    blocks: *mut conjugo_blocks,
    id: usize,
    loss: i32,
    scale: f64,
) -> conjugo_status {
    with(blocks, |contents| contents.blocks.set_loss(ResidualId(id), loss_of(loss, scale)?))
}

/// Weighs a residual block by a symmetric positive semidefinite matrix of `entries` numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_set_information(
    blocks: *mut conjugo_blocks,
    id: usize,
    information: *const f64,
    entries: usize,
) -> conjugo_status {
    with(blocks, |contents| {
        contents.blocks.set_information(ResidualId(id), input("information", information, entries)?)
    })
}

/// Removes a residual block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_remove_residuals(
    blocks: *mut conjugo_blocks,
    id: usize,
) -> conjugo_status {
    with(blocks, |contents| contents.blocks.remove_residuals(ResidualId(id)))
}

/// Removes a parameter block that no residual block uses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_remove_parameters(
    blocks: *mut conjugo_blocks,
    id: usize,
) -> conjugo_status {
    with(blocks, |contents| contents.blocks.remove_parameters(ParameterId(id)))
}

/// Moves the parameters to the minimum; whatever the status, to the best point found. The last three
/// may be NULL. A monitor's iterate is the values of every block ever added, in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_solve(
    blocks: *mut conjugo_blocks,
    options: *const conjugo_options,
    monitor: *const conjugo_monitor,
    report: *mut conjugo_fit_report,
) -> conjugo_status {
    with(blocks, |Contents { blocks, values }| {
        let report = Reports::new(report)?;
        deliver(blocks.solve_watched(&options_or_default(options), &mut watcher(monitor, *values)), &report)
            .map(drop)
    })
}

/// The joint statistics of `count` parameter blocks, in the coordinates of their steps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_blocks_statistics(
    blocks: *mut conjugo_blocks,
    ids: *const usize,
    count: usize,
    options: *const conjugo_options,
    statistics: *mut conjugo_statistics,
) -> conjugo_status {
    with(blocks, |Contents { blocks, .. }| {
        write_statistics(
            &blocks.statistics(parameter_ids(ids, count)?, &options_or_default(options))?,
            statistics,
        )
    })
}
