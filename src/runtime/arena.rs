//! Large blocks of memory, on huge pages and recycled within one call.
//!
//! The first touch of a 4 kB page costs ten times as much as streaming through it. Carving buffers
//! from huge-page regions, and handing one step's temporaries to the next, removes most of that.
//! What is free when the call ends goes back to the system, except for one small region per thread.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use super::lock;

const HUGE_PAGE: usize = 2 << 20;
/// A multiple of every platform's ordinary page size.
const PAGE: usize = 64 << 10;
/// Large enough that the system allocator maps it afresh; untouched pages cost nothing.
const LEAST_REGION: usize = 64 << 20;
/// A call that begins with a small block takes this much on ordinary pages. It would gain little from
/// huge ones, and on a virtual machine that returns free memory to its host, each can cost 4 ms.
const SMALL_CALL: usize = 24 << 20;
const CACHE_LINE: usize = 64;

/// The payload that unwinds from a refused allocation to [`super::run`].
pub(super) struct Refused(pub(super) usize);

/// Abandons the current call, which then returns `Error::OutOfMemory`. Nothing is printed.
pub(crate) fn out_of_memory(bytes: usize) -> ! {
    std::panic::resume_unwind(Box::new(Refused(bytes)))
}

thread_local! {
/// The region of this thread's last small call, which spares the next one its page faults.
static SPARE: Cell<Option<Arc<Region>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct Arena(Mutex<Vec<Arc<Region>>>);

impl Arena {
    pub(super) fn take(&self, bytes: usize) -> Block {
        // The extra lines keep equal vectors from competing for the same cache sets.
        let padded = bytes.checked_add(6 * CACHE_LINE).unwrap_or_else(|| out_of_memory(bytes));
        let bytes = padded / CACHE_LINE * CACHE_LINE;
        let mut regions = lock(&self.0);
        if let Some(block) = regions.iter().find_map(|region| region.take(bytes)) {
            return block;
        }
        let is_small = regions.is_empty() && bytes < HUGE_PAGE;
        regions.retain(|region| Arc::strong_count(region) > 1);
        // Room to spare is free, and lets neighbouring holes merge for later blocks.
        let roomy =
            || Region::new(bytes.saturating_mul(16).max(LEAST_REGION), if is_small { SMALL_CALL } else { 0 });
        let spare = if is_small { SPARE.try_with(Cell::take).ok().flatten() } else { None };
        let region = spare.or_else(|| roomy().or_else(|| Region::new(bytes, 0)).map(Arc::new));
        let region = region.unwrap_or_else(|| out_of_memory(bytes));
        regions.push(region.clone());
        region.take(bytes).expect("the region was made for this block")
    }

    pub(super) fn close(&self) {
        for region in lock(&self.0).drain(..) {
            let mut free = lock(&region.free);
            if Arc::strong_count(&region) > 1 {
                free.closed = true;
                free.holes.iter().for_each(|hole| region.release(hole));
            } else if free.touched <= region.small {
                let _ = SPARE.try_with(|spare| spare.set(Some(region.clone())));
            }
        }
    }
}

/// Initialised bytes that nothing else refers to, aligned to a cache line.
pub(super) struct Block {
    region: Arc<Region>,
    range: Range<usize>,
}

impl Block {
    pub(super) fn start(&self) -> *mut u8 {
        self.region.at(self.range.start)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut free = lock(&self.region.free);
        let mut hole = self.range.clone();
        let mut k = free.holes.partition_point(|other| other.start < hole.start);
        if free.holes.get(k).is_some_and(|next| next.start == hole.end) {
            hole.end = free.holes.remove(k).end;
        }
        if k > 0 && free.holes[k - 1].end == hole.start {
            k -= 1;
            hole.start = free.holes.remove(k).start;
        }
        if free.closed {
            self.region.release(&hole);
        }
        free.holes.insert(k, hole);
    }
}

struct Region {
    allocation: NonNull<u8>,
    layout: Layout,
    /// Bytes at the start that are on ordinary pages.
    small: usize,
    free: Mutex<Free>,
}

struct Free {
    /// Sorted, and never touching each other.
    holes: Vec<Range<usize>>,
    /// Whether the call that made the region has ended, so that holes will not be used again.
    closed: bool,
    /// The end of the furthest block so far.
    touched: usize,
}

// SAFETY: a region only lends disjoint blocks of plain bytes, under its lock.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// All but the first `small` bytes are on huge pages.
    fn new(bytes: usize, small: usize) -> Option<Self> {
        let bytes = bytes.checked_next_multiple_of(HUGE_PAGE)?;
        // Aligning by hand keeps this a `calloc`, which does not touch the pages.
        let layout = Layout::from_size_align(bytes.checked_add(HUGE_PAGE)?, 1).ok()?;
        // SAFETY: the size is not zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        let free = Free { holes: std::iter::once(0..bytes).collect(), closed: false, touched: 0 };
        let region = Self { allocation, layout, small, free: Mutex::new(free) };
        #[cfg(target_os = "linux")]
        // SAFETY: the range is ours, and this advice leaves its contents alone.
        unsafe {
            libc::madvise(region.at(small).cast(), bytes - small, libc::MADV_HUGEPAGE);
        }
        Some(region)
    }

    fn at(&self, offset: usize) -> *mut u8 {
        let start = self.allocation.as_ptr();
        start.map_addr(|address| address.next_multiple_of(HUGE_PAGE) + offset)
    }

    fn take(self: &Arc<Self>, bytes: usize) -> Option<Block> {
        let mut free = lock(&self.free);
        let k = free.holes.iter().position(|hole| hole.len() >= bytes)?;
        let start = free.holes[k].start;
        free.holes[k].start += bytes;
        if free.holes[k].is_empty() {
            free.holes.remove(k);
        }
        free.touched = free.touched.max(start + bytes);
        Some(Block { region: self.clone(), range: start..start + bytes })
    }

    /// Gives the whole pages of a hole back to the system.
    fn release(&self, hole: &Range<usize>) {
        let pages = hole.start.next_multiple_of(PAGE)..hole.end / PAGE * PAGE;
        if !pages.is_empty() {
            #[cfg(target_os = "linux")]
            // SAFETY: no block lies in a hole, and the pages stay mapped.
            unsafe {
                libc::madvise(self.at(pages.start).cast(), pages.len(), libc::MADV_NOHUGEPAGE);
                libc::madvise(self.at(pages.start).cast(), pages.len(), libc::MADV_DONTNEED);
            }
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: allocated in `new` with this layout; every block holds the region alive.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}

/// The memory that this process could still take, where the system says.
pub(crate) fn available_bytes() -> Option<usize> {
    let number_after = |path: &str, label: &str| -> Option<usize> {
        let text = std::fs::read_to_string(path).ok()?;
        text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
    };
    let in_use = number_after("/proc/self/status", "VmRSS:").map_or(0, |kb| kb * 1024);
    let container_limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .map(|path| number_after(path, "").map(|limit| limit.saturating_sub(in_use)));
    let free = number_after("/proc/meminfo", "MemAvailable:").map(|kb| kb * 1024);
    container_limits.into_iter().chain([free]).flatten().min()
}
