//! Files, the command, and the page that lists its options.

mod files;
mod options_page;
mod solve;
