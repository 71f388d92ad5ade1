//! Turns C's pointers into references, refusing those that are visibly wrong.
//!
//! Each function is safe to call if its pointer is null, or valid for the length given.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::{ptr, slice};

use crate::error::{Error, Result, require};
use crate::runtime::{self, Buffer};

fn require_usable<T>(name: &str, start: *const T, len: usize) -> Result<()> {
    require!(len <= isize::MAX as usize / size_of::<T>(), "{name} cannot have {} entries", len.cast_signed());
    require!(!start.is_null(), "{name} is null");
    require!(start.is_aligned(), "{name} is not aligned");
    Ok(())
}

pub(super) unsafe fn object<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    require_usable(name, pointer, 1)?;
    Ok(&*pointer)
}

pub(super) unsafe fn input<'a, T>(name: &str, start: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    require_usable(name, start, len)?;
    Ok(slice::from_raw_parts(start, len))
}

pub(super) unsafe fn output<'a, T>(name: &str, start: *mut T, len: usize) -> Result<&'a mut [T]> {
    if len == 0 {
        return Ok(&mut []);
    }
    require_usable(name, start, len)?;
    Ok(slice::from_raw_parts_mut(start, len))
}

/// Lends `work` an input and an output of `len` numbers each. C may pass one array as both.
pub(super) unsafe fn with_pair<T>(
    (from_name, from): (&str, *const f64),
    (to_name, to): (&str, *mut f64),
    len: usize,
    work: impl FnOnce(&[f64], &mut [f64]) -> Result<T>,
) -> Result<T> {
    let given = input(from_name, from, len)?;
    let overlaps = from.addr().abs_diff(to.addr()) < size_of_val(given);
    let copy = overlaps.then(|| runtime::run(1, || Ok(Buffer::copy_of(given)))).transpose()?;
    work(copy.as_deref().unwrap_or(given), output(to_name, to, len)?)
}

pub(super) unsafe fn text<'a>(name: &str, start: *const c_char) -> Result<Cow<'a, str>> {
    require_usable(name, start, 1)?;
    Ok(CStr::from_ptr(start).to_string_lossy())
}

/// The one of `choices` whose code is `code`. C's enums arrive as integers, since they may hold any.
pub(super) fn choice<T: Copy>(name: &str, code: i32, choices: &[(i32, T)]) -> Result<T> {
    let found = choices.iter().find(|choice| choice.0 == code).map(|choice| choice.1);
    found.ok_or_else(|| Error::Invalid(format!("{name} cannot be {code}")))
}

/// `text` for a fixed field of a report, cut between characters if it is too long.
pub(super) fn fixed_text<const N: usize>(text: &str) -> [c_char; N] {
    let len = (0..=text.len().min(N - 1)).rfind(|&len| text.is_char_boundary(len)).unwrap_or(0);
    let mut field = [0; N];
    field.iter_mut().zip(&text.as_bytes()[..len]).for_each(|(to, &byte)| *to = byte as c_char);
    field
}

/// The caller's array of `T`, a struct that begins with its size. The caller's header may be older
/// or newer than ours, so only the fields that both know are written.
pub(super) struct Reports<T> {
    start: *mut T,
    size: usize,
}

impl<T> Reports<T> {
    /// Call this before the work, so that a refusal changes nothing. Null takes no reports.
    pub(super) unsafe fn new(start: *mut T) -> Result<Self> {
        if start.is_null() {
            return Ok(Self { start, size: 0 });
        }
        let size = *object("the report", start.cast::<usize>())?;
        require!(
            (2 * size_of::<usize>()..=4096).contains(&size) && size.is_multiple_of(align_of::<T>()),
            "the report's field `size` is {size}; set it to the report's sizeof"
        );
        Ok(Self { start, size })
    }

    /// Writes element `k`, with the caller's own size in its first field.
    pub(super) unsafe fn write(&self, k: usize, report: T) {
        if !self.start.is_null() {
            let place = self.start.byte_add(k * self.size);
            ptr::copy_nonoverlapping(
                (&raw const report).cast::<u8>(),
                place.cast(),
                self.size.min(size_of::<T>()),
            );
            place.cast::<usize>().write(self.size);
        }
    }
}
