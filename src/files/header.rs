//! The banner and the size line.

use std::io::{BufRead, Read};

use super::{LONGEST_LINE, at_line, quoted};
use crate::error::Result;
use crate::{MAX_DIMENSION, MAX_ENTRIES};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Real,
    /// Read only if every imaginary part is zero.
    Complex,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
}

pub(super) struct Header {
    pub shape: (usize, usize),
    /// Lines of data that must follow.
    pub entries: usize,
    /// Indices on each line: none in an array, one in a sparse vector, or two.
    pub indices: usize,
    pub field: Field,
    pub symmetry: Symmetry,
    /// The number of the size line, which is the header's last.
    pub lines: usize,
}

impl Header {
    pub(super) fn read(source: &mut impl BufRead) -> Result<Self> {
        let mut lines = 0;
        let banner = next_line(source, &mut lines, "the banner", |_| true)?;
        let mut header = Self::from_banner(&banner).map_err(|cause| at_line(lines, cause))?;
        let sizes = next_line(source, &mut lines, "the size line", |line| !line.starts_with(b"%"))?;
        header.0.set_sizes(&sizes, header.1).map_err(|cause| at_line(lines, cause))?;
        Ok(Self { lines, ..header.0 })
    }

    /// Also gives the number of dimensions: one for a vector, two for a matrix.
    fn from_banner(banner: &[u8]) -> Result<(Self, usize), String> {
        let mut words = words(banner);
        let is_tag = |word: &[u8]| {
            ["%%MatrixMarket", "%MatrixMarket"].iter().any(|tag| word.eq_ignore_ascii_case(tag.as_bytes()))
        };
        if !words.next().is_some_and(is_tag) {
            return Err(format!(
                "a Matrix Market file is ASCII or UTF-8 text that begins with %%MatrixMarket, not {}",
                quoted(banner)
            ));
        }
        let dimensions = keyword("object", words.next(), &[("matrix", 2), ("vector", 1)])?;
        let indices = keyword("format", words.next(), &[("coordinate", dimensions), ("array", 0)])?;
        let fields = [
            ("real", Field::Real),
            ("double", Field::Real),
            ("integer", Field::Real),
            ("unsigned-integer", Field::Real),
            ("complex", Field::Complex),
            ("pattern", Field::Pattern),
        ];
        let field = keyword("field", words.next(), &fields)?;
        let symmetries = [
            ("general", Symmetry::General),
            ("symmetric", Symmetry::Symmetric),
            ("hermitian", Symmetry::Symmetric),
            ("skew-symmetric", Symmetry::Skew),
        ];
        let symmetry = keyword("symmetry", words.next(), &symmetries)?;
        if field == Field::Pattern && indices == 0 {
            return Err("an array cannot have the field pattern".into());
        }
        Ok((Self { shape: (0, 0), entries: 0, indices, field, symmetry, lines: 0 }, dimensions))
    }

    fn set_sizes(&mut self, line: &[u8], dimensions: usize) -> Result<(), String> {
        let is_array = self.indices == 0;
        let number = |word| str::from_utf8(word).ok()?.parse::<u128>().ok();
        let numbers = words(line).take_while(|word| !word.starts_with(b"%")).map(number);
        let numbers = numbers.collect::<Option<Vec<_>>>().unwrap_or_default();
        if numbers.len() != dimensions + usize::from(!is_array) {
            let shape = if dimensions == 1 { "the length" } else { "rows, columns" };
            let entries = if is_array { "" } else { ", entries" };
            return Err(format!(
                "expected whole numbers ({shape}{entries}) with spaces between, not {}",
                quoted(line)
            ));
        }
        let (rows, columns) = (numbers[0], if dimensions == 1 { 1 } else { numbers[1] });
        if rows.max(columns) > MAX_DIMENSION as u128 {
            return Err(format!(
                "a matrix may have at most {MAX_DIMENSION} rows and columns, not {rows} by {columns}"
            ));
        }
        if self.symmetry != Symmetry::General && rows != columns {
            return Err(format!("a symmetric matrix must be square, not {rows} by {columns}"));
        }
        let entries = match self.symmetry {
            _ if !is_array => numbers[dimensions],
            Symmetry::General => rows * columns,
            Symmetry::Symmetric => rows * (rows + 1) / 2,
            Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
        };
        if entries > MAX_ENTRIES as u128 {
            return Err(format!("a matrix may have at most {MAX_ENTRIES} entries, not {entries}"));
        }
        (self.shape, self.entries) = ((rows as usize, columns as usize), entries as usize);
        Ok(())
    }
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

fn keyword<T: Copy>(name: &str, word: Option<&[u8]>, choices: &[(&str, T)]) -> Result<T, String> {
    let word = word.unwrap_or_default();
    let found = choices.iter().find(|choice| word.eq_ignore_ascii_case(choice.0.as_bytes()));
    found.map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        format!("the banner's {name} must be one of {}, not {}", names.join(", "), quoted(word))
    })
}

/// The next line that is `wanted` and not blank, trimmed.
fn next_line(
    source: &mut impl BufRead,
    lines: &mut usize,
    name: &str,
    wanted: impl Fn(&[u8]) -> bool,
) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    loop {
        line.clear();
        *lines += 1;
        let read = source.take(LONGEST_LINE as u64).read_until(b'\n', &mut line);
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        match read.map_err(|cause| at_line(*lines, cause))? {
            0 => return Err(at_line(*lines, format!("the file ends before {name}"))),
            _ if text.starts_with(b"%") && text.contains(&b'\r') => {
                return Err(at_line(*lines, "lines must end in LF or CR LF, not in CR alone"));
            }
            LONGEST_LINE => return Err(at_line(*lines, format!("it is longer than {LONGEST_LINE} bytes"))),
            _ if !text.is_empty() && wanted(text) => return Ok(text.to_vec()),
            _ => {}
        }
    }
}
