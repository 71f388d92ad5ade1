//! The C entry points, with arbitrary arguments whose arrays have the lengths that they claim.

#![no_main]

use conjugo as _;

unsafe extern "C" {
    fn make_calls(bytes: *const u8, len: usize);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // SAFETY: it reads only these bytes.
    unsafe { make_calls(bytes.as_ptr(), bytes.len()) }
});
