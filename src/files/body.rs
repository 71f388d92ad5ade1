//! The lines after the header, parsed in parallel while the next ones are read.
//!
//! Memory follows the lines that are really there, never the count that the header claims.

use std::io::{self, Read};

use super::header::Header;
use super::line::{Cursor, Entry};
use super::{LONGEST_LINE, at_line};
use crate::error::{Error, Result};
use crate::runtime::threads::{self, Scratch};
use crate::runtime::{Buffer, List};

/// Bytes read at a time, and bytes that one task parses.
const BATCH: usize = 2 << 20;
const PIECE: usize = 64 << 10;

/// Text from the file. Its first `whole` bytes are whole lines.
struct Batch {
    text: List<u8>,
    whole: usize,
    is_last: bool,
    failure: Option<io::Error>,
}

impl Batch {
    fn new() -> Self {
        let mut text = List::new();
        text.reserve(BATCH + LONGEST_LINE);
        Self { text, whole: 0, is_last: false, failure: None }
    }

    /// Becomes the batch that follows `previous`.
    fn refill(&mut self, previous: &Self, source: &mut impl Read) {
        self.text.clear();
        self.text.extend_from_slice(&previous.text[previous.whole..]);
        let read = source.take(BATCH as u64).read_to_end(&mut self.text);
        self.whole = memchr::memrchr(b'\n', &self.text).map_or(0, |end| end + 1);
        match read {
            Err(cause) => self.failure = Some(cause),
            Ok(len) if len < BATCH => (self.whole, self.is_last) = (self.text.len(), true),
            Ok(_) if self.text.len() - self.whole > LONGEST_LINE => {
                self.failure = Some(io::Error::other(format!("it is longer than {LONGEST_LINE} bytes")));
            }
            Ok(_) => {}
        }
    }

    fn pieces(&self) -> Vec<&[u8]> {
        let (mut rest, mut pieces) = (&self.text[..self.whole], Vec::new());
        while !rest.is_empty() {
            let end = rest.get(PIECE..).and_then(|tail| memchr::memchr(b'\n', tail));
            pieces.extend(rest.split_off(..end.map_or(rest.len(), |end| PIECE + end + 1)));
        }
        pieces
    }
}

/// The entries of a piece, up to its first bad line.
struct Parsed {
    entries: Buffer<Entry>,
    lines: usize,
    flaw: Option<String>,
}

/// Reads at most `room` entries; a further one is a flaw.
fn parse(text: &[u8], header: &Header, room: usize, entries: &mut List<Entry>) -> Parsed {
    let (mut cursor, mut flaw) = (Cursor::new(text), None);
    entries.clear();
    while flaw.is_none() && cursor.find_data() {
        match cursor.entry(header) {
            Ok(entry) if entries.len() < room => entries.push(entry),
            Ok(_) => {
                flaw = Some(format!("there are more entries than the {} of the size line", header.entries))
            }
            Err(cause) => flaw = Some(cause),
        }
    }
    Parsed { entries: Buffer::copy_of(entries), lines: cursor.lines, flaw }
}

enum Task<'a, R> {
    Refill(&'a mut Batch, &'a mut R),
    Parse(&'a [u8]),
}

/// Exactly the entries that the header declares, in order, in pieces.
pub(super) fn read_entries(mut source: impl Read + Send, header: &Header) -> Result<Vec<Buffer<Entry>>> {
    let (mut batch, mut next, scratch) = (Batch::new(), Batch::new(), Scratch::new(List::new));
    let (mut all, mut room, mut line) = (Vec::new(), header.entries, header.lines + 1);
    loop {
        let (pieces, goes_on) = (batch.pieces(), !batch.is_last && batch.failure.is_none());
        let refill = goes_on.then_some(Task::Refill(&mut next, &mut source));
        let tasks: Vec<_> = refill.into_iter().chain(pieces.iter().map(|text| Task::Parse(text))).collect();
        let results = threads::map(tasks.into_iter(), |task| match task {
            Task::Refill(next, source) => {
                next.refill(&batch, source);
                None
            }
            Task::Parse(text) => Some(scratch.with(|entries| parse(text, header, usize::MAX, entries))),
        });
        for (mut parsed, text) in results.into_iter().flatten().zip(pieces) {
            if parsed.entries.len() > room {
                parsed = parse(text, header, room, &mut List::new());
            }
            line += parsed.lines;
            parsed.flaw.map_or(Ok(()), |cause| Err(at_line(line, cause)))?;
            room -= parsed.entries.len();
            all.extend((!parsed.entries.is_empty()).then_some(parsed.entries));
        }
        if !goes_on {
            break;
        }
        std::mem::swap(&mut batch, &mut next);
    }
    match batch.failure {
        Some(cause) => Err(at_line(line, cause)),
        None if room > 0 => Err(Error::Invalid(format!(
            "line {} declares {} entries, but the file ends after {}",
            header.lines,
            header.entries,
            header.entries - room
        ))),
        None => Ok(all),
    }
}
