//! Writing dense columns, without ever leaving half a file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

/// Writes columns, stored one after another, as a Matrix Market array that reads back exactly.
pub fn write_columns(out: impl Write, (rows, columns): (usize, usize), values: &[f64]) -> io::Result<()> {
    if rows.checked_mul(columns) != Some(values.len()) {
        let cause = format!("{} values do not fill {rows} rows and {columns} columns", values.len());
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    let mut out = BufWriter::with_capacity(64 << 10, out);
    writeln!(out, "%%MatrixMarket matrix array real general\n{rows} {columns}")?;
    values.iter().try_for_each(|value| writeln!(out, "{value:e}"))?;
    out.flush()
}

/// A file to be written later. An existing one is replaced only by a complete new one.
pub struct Destination {
    /// With links followed, so that they stay links.
    path: PathBuf,
    is_gzip: bool,
}

impl Destination {
    /// Checks that the file could be written, and changes nothing. A name that ends in `.gz` is gzipped.
    pub fn new(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let is_gzip = path.extension().is_some_and(|extension| extension == "gz");
        let destination = Self { path: fs::canonicalize(path).unwrap_or_else(|_| path.into()), is_gzip };
        if !destination.is_stream() {
            if path.exists() {
                OpenOptions::new().append(true).open(path)?;
            }
            destination.draft()?;
        }
        Ok(destination)
    }

    /// Writes the file, as [`write_columns`] does.
    pub fn write_columns(&self, shape: (usize, usize), values: &[f64]) -> io::Result<()> {
        let write = |file: &File| {
            if !self.is_gzip {
                return write_columns(file, shape, values);
            }
            let mut encoder = GzEncoder::new(file, Compression::fast());
            write_columns(&mut encoder, shape, values)?;
            encoder.try_finish()
        };
        if self.is_stream() {
            return write(&OpenOptions::new().write(true).open(&self.path)?);
        }
        let draft = self.draft()?;
        if let Ok(old) = fs::metadata(&self.path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        write(draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }

    /// A pipe or a device must be written to, not replaced.
    fn is_stream(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let create = |path: &Path| File::create_new(path);
        tempfile::Builder::new().prefix(".conjugo").make_in(folder.unwrap_or(Path::new(".")), create)
    }
}
