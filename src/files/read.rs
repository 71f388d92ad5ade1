//! A matrix read from a file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use super::at_line;
use super::body::read_entries;
use super::header::{Header, Symmetry};
use super::line::Entry;
use crate::error::{Error, Result, require};
use crate::runtime::{self, Buffer, available_bytes, threads};
use crate::{Matrix, Stored};

/// The contents of a Matrix Market file: a matrix or a vector, sparse or dense.
///
/// Complex files are read if every imaginary part is zero. Errors name the line.
pub struct MatrixFile {
    shape: (usize, usize),
    stored: Stored,
    /// Counted from one, so that messages name entries as the file does.
    row: Buffer<u32>,
    column: Buffer<u32>,
    value: Buffer<f64>,
}

impl MatrixFile {
    /// Reads a file on `threads` threads; zero for the default.
    pub fn open(path: impl AsRef<Path>, threads: usize) -> Result<Self> {
        let named = |cause| Error::Invalid(format!("{}: {cause}", path.as_ref().display()));
        let file = File::open(&path).map_err(|cause| named(cause.to_string()))?;
        Self::read(file, threads).map_err(|error| match error {
            Error::Invalid(cause) => named(cause),
            other => other,
        })
    }

    /// Reads a file's bytes from anywhere.
    pub fn read(source: impl Read + Send, threads: usize) -> Result<Self> {
        require!(threads <= runtime::MAX_THREADS, "threads must be at most {}", runtime::MAX_THREADS);
        let mut source = BufReader::with_capacity(64 << 10, source);
        let is_gzip = source.fill_buf().map_err(|cause| at_line(1, cause))?.starts_with(&[0x1f, 0x8b]);
        runtime::run(threads, || {
            if is_gzip {
                Self::parse(BufReader::new(MultiGzDecoder::new(source)))
            } else {
                Self::parse(source)
            }
        })
    }

    fn parse(mut text: impl BufRead + Send) -> Result<Self> {
        let header = Header::read(&mut text)?;
        let mut file = Self::gathered(header.shape, &read_entries(text, &header)?);
        if header.indices == 0 {
            file.place_array(header.symmetry);
        }
        if header.symmetry != Symmetry::General {
            file.keep_lower(if header.symmetry == Symmetry::Skew { -1.0 } else { 1.0 })?;
        }
        Ok(if header.symmetry == Symmetry::Skew { file.skew_mirrored() } else { file })
    }

    fn gathered(shape: (usize, usize), pieces: &[Buffer<Entry>]) -> Self {
        let lengths = || pieces.iter().map(|piece| piece.len());
        let len = lengths().sum();
        let (mut row, mut column, mut value) =
            (Buffer::scratch(len), Buffer::scratch(len), Buffer::scratch(len));
        let indices = threads::split(&mut row, lengths()).zip(threads::split(&mut column, lengths()));
        let places = indices.zip(threads::split(&mut value, lengths()));
        threads::for_each(pieces.iter().zip(places), |(piece, ((row, column), value))| {
            for (k, entry) in piece.iter().enumerate() {
                (row[k], column[k], value[k]) = (entry.row, entry.column, entry.value);
            }
        });
        Self { shape, stored: Stored::Full, row, column, value }
    }

    /// An array lists its values column by column, and a symmetric one only its lower triangle.
    fn place_array(&mut self, symmetry: Symmetry) {
        let (rows, columns) = (self.shape.0 as u32, self.shape.1 as u32);
        let first_row = |j| match symmetry {
            Symmetry::General => 1,
            Symmetry::Symmetric => j,
            Symmetry::Skew => j + 1,
        };
        let places = (1..=columns).flat_map(|j| (first_row(j)..=rows).map(move |i| (i, j)));
        for ((row, column), place) in self.row.iter_mut().zip(self.column.iter_mut()).zip(places) {
            (*row, *column) = place;
        }
    }

    /// Moves the entries above the diagonal to their mirror places, times `sign`.
    fn keep_lower(&mut self, sign: f64) -> Result<()> {
        self.stored = Stored::Lower;
        let places = || self.row.iter().copied().zip(self.column.iter().copied());
        let above = places().filter(|(i, j)| i < j).count();
        if above == 0 {
            return Ok(());
        }
        if places().any(|(i, j)| i > j) {
            let mut mirrors = Buffer::scratch(above);
            mirrors
                .iter_mut()
                .zip(places().filter(|(i, j)| i < j))
                .for_each(|(mirror, (i, j))| *mirror = [j, i]);
            mirrors.sort_unstable();
            // Mirroring both would silently double the entry.
            if let Some((i, j)) = places().find(|&(i, j)| mirrors.binary_search(&[i, j]).is_ok()) {
                return Err(Error::Invalid(format!(
                    "the file gives both ({i}, {j}) and ({j}, {i}), but its banner says that each entry \
                     stands for both; if it holds both triangles, change the banner's last word to general"
                )));
            }
        }
        for k in 0..self.value.len() {
            if self.row[k] < self.column[k] {
                std::mem::swap(&mut self.row[k], &mut self.column[k]);
                self.value[k] *= sign;
            }
        }
        Ok(())
    }

    /// Both triangles, since [`Stored`] describes only symmetric matrices.
    fn skew_mirrored(&self) -> Self {
        let entry = |k: usize| Entry { row: self.row[k], column: self.column[k], value: self.value[k] };
        let mirror = |Entry { row, column, value }| Entry {
            row: column,
            column: row,
            value: if row == column { 0.0 } else { -value },
        };
        let len = self.value.len();
        Self::gathered(self.shape, &[Buffer::from_fn(len, entry), Buffer::from_fn(len, |k| mirror(entry(k)))])
    }

    /// Rows and columns. A vector has one column.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// A view for the solver. Its messages count from one, as the file does.
    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::triplets(self.shape, &self.row, &self.column, &self.value).one_based().stored(self.stored)
    }

    /// Each entry's row and column, counted from zero, and its value. The mirror images that a
    /// symmetric file implies are included; repeats are not summed.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        (0..self.value.len()).flat_map(|k| {
            let (i, j, value) = (self.row[k] as usize - 1, self.column[k] as usize - 1, self.value[k]);
            let mirror = (self.stored != Stored::Full && i != j).then_some((j, i, value));
            std::iter::once((i, j, value)).chain(mirror)
        })
    }

    /// The dense columns, one after another.
    pub fn to_columns(&self) -> Result<Vec<f64>> {
        let (rows, columns) = self.shape;
        let len = rows.saturating_mul(columns);
        let bytes = len.saturating_mul(size_of::<f64>());
        let fits = available_bytes().is_none_or(|available| bytes <= available);
        let zeros = fits.then(|| bytemuck::try_zeroed_vec::<f64>(len).ok()).flatten();
        let mut dense = zeros.ok_or(Error::OutOfMemory { bytes })?;
        self.entries().for_each(|(i, j, value)| dense[j * rows + i] += value);
        Ok(dense)
    }
}
