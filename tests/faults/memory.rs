//! Each large allocation is refused in turn. One that the library cannot survive aborts this program.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use conjugo::Error;

use crate::jobs::{self, Job};

/// Less than a byte for each unknown of most jobs.
const LARGE: usize = 3500;
/// The standard library's reader, whose size does not depend on the file.
const FILE_BUFFER: usize = 64 << 10;

thread_local! {
    /// The large allocations that this thread is granted before one is refused.
    static GRANTED: Cell<Option<usize>> = const { Cell::new(None) };
}

struct Refusing;

#[global_allocator]
static ALLOCATOR: Refusing = Refusing;

fn is_refused(layout: Layout) -> bool {
    layout.size() >= LARGE
        && layout.size() != FILE_BUFFER
        && GRANTED.replace(GRANTED.get().and_then(|left| left.checked_sub(1))) == Some(0)
}

// SAFETY: it is the system's allocator, but for returning null, which any allocator may.
unsafe impl GlobalAlloc for Refusing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_refused(layout) { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if is_refused(layout) { std::ptr::null_mut() } else { unsafe { System.alloc_zeroed(layout) } }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}

fn refuse_each_allocation(Job { name, unknowns, options, run }: Job, keeps_x: bool) {
    // This also lets faer make its buffers of fixed size, which each thread keeps.
    let mut expected = vec![0.0; unknowns];
    run(&mut expected, &options).unwrap_or_else(|error| panic!("{name}: {error}"));
    for granted in 0.. {
        let mut x = vec![0.0; unknowns];
        GRANTED.set(Some(granted));
        let outcome = run(&mut x, &options);
        if GRANTED.take().is_some() {
            return assert!(granted > 0 && outcome.is_ok() && x == expected, "{name}");
        }
        match outcome {
            Err(Error::OutOfMemory { .. }) => {
                assert!(!keeps_x || x.iter().all(|&x| x == 0.0), "{name}: {granted}")
            }
            // It took a smaller region, or a cheaper method.
            Ok(()) => assert!(x.iter().all(|x| x.is_finite()), "{name}: {granted}"),
            Err(error) => panic!("{name}: {error}"),
        }
    }
}

#[test]
fn linear_solves_survive_and_leave_x_alone() {
    jobs::linear().into_iter().for_each(|job| refuse_each_allocation(job, true));
}

#[test]
fn minimizers_survive_and_leave_x_alone() {
    jobs::minimizers().into_iter().for_each(|job| refuse_each_allocation(job, true));
}

/// A fit leaves the best point so far in x, whatever ends it.
#[test]
fn fits_survive() {
    jobs::fits().into_iter().for_each(|job| refuse_each_allocation(job, false));
}

#[cfg(feature = "files")]
#[test]
fn reading_a_file_survives() {
    let lines: String =
        (2..=2001).map(|k| if k % 2 == 0 { format!("{k} 1 1\n") } else { format!("1 {k} 1\n") }).collect();
    let text = format!("%%MatrixMarket matrix coordinate real skew-symmetric\n2001 2001 2000\n{lines}");
    let run = move |x: &mut [f64], _: &conjugo::Options| {
        let file = conjugo::files::MatrixFile::read(text.as_bytes(), 1)?;
        file.entries().for_each(|(i, _, value)| x[i] += value);
        Ok(())
    };
    let job = Job { name: "reading".into(), unknowns: 2001, options: Default::default(), run: Box::new(run) };
    refuse_each_allocation(job, true);
}
