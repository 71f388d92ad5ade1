//! Files, the command, and the page that lists its options.

#![cfg(feature = "command")]

mod files;
mod options_page;
mod solve;
