//! Lines of data.

use super::header::{Field, Header};
use super::quoted;

/// One line's entry, counted from one. An array's lines have no indices, and leave them at one.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub row: u32,
    pub column: u32,
    pub value: f64,
}

/// A place in a run of whole lines.
pub(super) struct Cursor<'a> {
    rest: &'a [u8],
    /// Line feeds passed so far.
    pub lines: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self { rest: text, lines: 0 }
    }

    /// Moves past blank lines and comments. Returns whether data follows.
    #[inline(always)]
    pub(super) fn find_data(&mut self) -> bool {
        loop {
            match self.rest {
                [] => return false,
                [b'\n', rest @ ..] => (self.rest, self.lines) = (rest, self.lines + 1),
                [b' ' | b'\t' | b'\r', rest @ ..] => self.rest = rest,
                [b'%', rest @ ..] => self.rest = &rest[memchr::memchr(b'\n', rest).unwrap_or(rest.len())..],
                _ => return true,
            }
        }
    }

    /// Reads the entry that `find_data` found.
    #[inline(always)]
    pub(super) fn entry(&mut self, header: &Header) -> Result<Entry, String> {
        let row = if header.indices > 0 { self.index("row", header.shape.0)? } else { 1 };
        let column = if header.indices > 1 { self.index("column", header.shape.1)? } else { 1 };
        let value = if header.field == Field::Pattern { 1.0 } else { self.number()? };
        if header.field == Field::Complex && self.number()? != 0.0 {
            return Err("the entry has an imaginary part, but only real matrices are read".into());
        }
        match self.rest.first() {
            None | Some(b'\n' | b'%') => Ok(Entry { row, column, value }),
            _ => Err(self.expected("the end of the line, as the banner's format and field say")),
        }
    }

    #[inline(always)]
    fn index(&mut self, name: &str, count: usize) -> Result<u32, String> {
        let (mut index, mut len) = (0, 0);
        while let Some(digit) =
            self.rest.get(len).filter(|byte| byte.is_ascii_digit() && index <= count as u64)
        {
            (index, len) = (10 * index + u64::from(digit - b'0'), len + 1);
        }
        if !(1..=count as u64).contains(&index) || !self.ends_word(len) {
            return Err(self.expected(&format!("a {name} from 1 to {count}")));
        }
        self.pass(len);
        Ok(index as u32)
    }

    #[inline(always)]
    fn number(&mut self) -> Result<f64, String> {
        match fast_float2::parse_partial::<f64, _>(self.rest) {
            Ok((value, len)) if value.is_finite() && self.ends_word(len) => {
                self.pass(len);
                Ok(value)
            }
            _ => self.fortran_number(),
        }
    }

    /// Fortran writes 1.5D+03.
    #[cold]
    fn fortran_number(&mut self) -> Result<f64, String> {
        let word: Vec<u8> =
            self.word().iter().map(|&c| if matches!(c, b'd' | b'D') { b'e' } else { c }).collect();
        let value = fast_float2::parse::<f64, _>(&word).ok().filter(|value| value.is_finite());
        let value = value.ok_or_else(|| self.expected("a finite number such as -1.5e3"))?;
        self.pass(word.len());
        Ok(value)
    }

    #[inline(always)]
    fn ends_word(&self, len: usize) -> bool {
        self.rest.get(len).is_none_or(u8::is_ascii_whitespace)
    }

    /// Moves past a word of `len` bytes, and the spaces after it.
    #[inline(always)]
    fn pass(&mut self, len: usize) {
        self.rest = &self.rest[len..];
        while let [b' ' | b'\t' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
    }

    fn word(&self) -> &'a [u8] {
        self.rest.split(u8::is_ascii_whitespace).next().unwrap_or_default()
    }

    #[cold]
    fn expected(&self, what: &str) -> String {
        let found = if self.word().is_empty() { "nothing".into() } else { quoted(self.word()) };
        format!("expected {what}, but found {found}")
    }
}
