//! table.py's rows for Rust. Every `unsafe` rests on a task being as task.h describes it.

use std::ptr::null_mut;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use conjugo::least_squares::{Blocks, Cost, Jacobians, Parameters};
use conjugo::{Matrix, Options, Result};

#[repr(C)]
struct Task {
    n: i32,
    threads: i32,
    tolerance: f64,
    row_start: *const i32,
    column: *const i32,
    value: *const f64,
    data: *const f64,
    x: *mut f64,
}

unsafe extern "C" {
    fn springs(t: &Task, x: *const f64, g: *mut f64) -> f64;
    fn leg(measured: &[f64; 5], ends: &[*const f64; 2], r: *mut f64, jacobians: &[*mut f64; 2]) -> bool;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solve(t: &Task) {
    let n = t.n as usize;
    let row_start = unsafe { from_raw_parts(t.row_start, n + 1) };
    let entries = row_start[n] as usize;
    let (column, value) = unsafe { (from_raw_parts(t.column, entries), from_raw_parts(t.value, entries)) };
    let (b, x) = unsafe { (from_raw_parts(t.data, n), from_raw_parts_mut(t.x, n)) };
    conjugo::solve(Matrix::csr((n, n), row_start, column, value), b, x, &Options::default()).unwrap();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn minimize(t: &Task) {
    let x = unsafe { from_raw_parts_mut(t.x, t.n as usize) };
    let mut f = |x: &[f64], g: &mut [f64]| unsafe { springs(t, x.as_ptr(), g.as_mut_ptr()) };
    conjugo::minimize::minimize(&mut f, x, &Options { gtol: Some(t.tolerance), ..Options::default() })
        .unwrap();
}

struct Leg([f64; 5]);

impl Cost for Leg {
    fn residuals(&self) -> usize {
        5
    }

    fn sizes(&self) -> &[usize] {
        &[2, 2]
    }

    fn evaluate(&self, x: &Parameters<'_>, r: &mut [f64], jacobians: &mut Jacobians<'_>) -> Result<()> {
        let wanted = [0, 1].map(|end| jacobians.get(end).map_or(null_mut(), <[f64]>::as_mut_ptr));
        unsafe { leg(&self.0, &[x[0].as_ptr(), x[1].as_ptr()], r.as_mut_ptr(), &wanted) };
        Ok(())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fit(t: &Task) {
    let x = unsafe { from_raw_parts_mut(t.x, t.n as usize) };
    let legs = unsafe { from_raw_parts(t.data.cast::<[f64; 5]>(), x.len() / 2 - 1) };
    let mut blocks = Blocks::new();
    let points: Vec<_> = x.chunks(2).map(|point| blocks.add_parameters(point).unwrap()).collect();
    for (&measured, ends) in legs.iter().zip(points.windows(2)) {
        blocks.add_residuals(Leg(measured), ends).unwrap();
    }
    blocks.solve(&Options { ftol: Some(t.tolerance), ..Options::default() }).unwrap();
    for (point, &id) in x.chunks_mut(2).zip(&points) {
        point.copy_from_slice(blocks.values(id).unwrap());
    }
}
