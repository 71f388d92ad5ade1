//! Matrix Market files, plain or gzipped. Needs the feature `files`.
//!
//! ```
//! use conjugo::{Options, files::MatrixFile};
//!
//! let text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 2\n2 1 -1\n2 2 2\n";
//! let a = MatrixFile::read(text.as_bytes(), 0)?;
//! let mut x = [0.0; 2];
//! conjugo::solve(a.matrix(), &[1.0, 1.0], &mut x, &Options::default())?;
//! assert!((x[0] - 1.0).abs() < 1e-7);
//! # Ok::<(), conjugo::Error>(())
//! ```

mod body;
mod header;
mod line;
mod read;
mod write;

pub use read::MatrixFile;
pub use write::{Destination, write_columns};

use crate::Error;

/// An error in the line with this number.
fn at_line(number: usize, cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("line {number}: {cause}"))
}

/// Text from a file, made short and safe to show.
fn quoted(text: &[u8]) -> String {
    let more = if text.len() > 40 { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&text[..text.len().min(40)]))
}

/// A longer line is refused, so that a file without line feeds cannot fill memory.
const LONGEST_LINE: usize = 1 << 20;
