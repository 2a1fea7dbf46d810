//! JSON and line protocol of any length, a piece at a time.

use std::collections::BTreeSet;
use std::io::Read;

use super::{Chunk, Options};
use crate::formats::influx::{self, Precision};
use crate::formats::json::lexer::Lexer;
use crate::formats::source::Source;
use crate::formats::table::parse_time;
use crate::formats::text::{BLOCK_BYTES, Text};
use crate::formats::{Error, json};
use crate::network::Quoted;

/// An observation of a million sensors fits.
const MAX_ITEM_BYTES: usize = 64 << 20;

/// Text that has been read and not yet used.
pub struct Stream {
    text: Text,
    buffer: Vec<u8>,
    block: Vec<u8>,
    /// The line on which the buffer starts.
    line: u64,
    is_at_end: bool,
    /// Those that have been reported.
    foreign_keys: BTreeSet<String>,
}

impl Stream {
    pub fn new(text: Text) -> Self {
        Self {
            text,
            buffer: Vec::new(),
            block: vec![0; BLOCK_BYTES],
            line: 1,
            is_at_end: false,
            foreign_keys: BTreeSet::new(),
        }
    }

    /// The next observations, if any text is left.
    pub fn json(&mut self, source: &Source, options: &Options) -> Result<Option<Chunk>, Error> {
        let read_time = |text: &str| parse_time(text, options);
        let (mut parser, mut lines) = (json::Parser::new(usize::MAX, &read_time), Vec::new());
        parser.foreign_keys = Some(self.foreign_keys.clone());
        let found = self.json_objects(|lexer, line| {
            parser.observation(lexer).inspect_err(|_| parser.builder.batch.abandon())?;
            lines.push(line);
            Ok(())
        })?;
        for key in parser.foreign_keys.into_iter().flatten() {
            if self.foreign_keys.insert(key.clone()) {
                source.note(format!("skipped the key {}; sensors go inside \"readings\"", Quoted(&key)));
            }
        }
        Ok(found.then(|| Chunk::new(parser.builder.batch, lines)))
    }

    /// Gives `read` each object that has arrived whole, with its line. It may also be given the start of one that has
    /// not, and must then fail and keep nothing. Objects may stand alone or in arrays. False at the end.
    pub fn json_objects(&mut self, mut read: impl FnMut(&mut Lexer, u64) -> Result<(), Error>) -> Result<bool, Error> {
        self.piece(b'}', |text, first_line, is_last| {
            let (mut lexer, mut line) = (Lexer::new(text), first_line);
            let mut breaks = memchr::memchr_iter(b'\n', text.as_bytes()).peekable();
            while let Some(byte) = lexer.peek() {
                let start = lexer.position;
                while breaks.next_if(|&at| at < start).is_some() {
                    line += 1;
                }
                let outcome = match byte {
                    b'{' => read(&mut lexer, line),
                    // The last starts each text of a JSON sequence.
                    b'[' | b']' | b',' | 0x1e => {
                        lexer.position += 1;
                        continue;
                    }
                    b'#' | b'/' | b'`' => {
                        let Some(length) = text[start..].find('\n') else {
                            return Ok(if is_last { text.len() } else { start });
                        };
                        lexer.position += length;
                        continue;
                    }
                    _ => Err(lexer.expected("an object, which starts with `{`")),
                };
                match outcome {
                    Err(_) if lexer.position == text.len() && !is_last => return Ok(start),
                    Err(Error::Line { line, cause }) => return Err(Error::Line { line: first_line + line - 1, cause }),
                    other => other?,
                }
            }
            Ok(text.len())
        })
    }

    /// The next lines, if any text is left.
    pub fn line_protocol(&mut self) -> Result<Option<Chunk>, Error> {
        let mut chunk = None;
        self.piece(b'\n', |text, first_line, is_last| {
            let (mut parser, mut lines, mut used) =
                (influx::Parser::new(text, Precision::BY_SIZE), Vec::new(), text.len());
            while parser.find_point() {
                let start = parser.position;
                match parser.point()? {
                    // The line break that ended the text was inside a string.
                    Err(_) if parser.is_in_string && !is_last && text.len() - start < BLOCK_BYTES => {
                        parser.batch.abandon();
                        used = start;
                        break;
                    }
                    Err(cause) => parser.batch.refuse(cause),
                    Ok(()) => {}
                }
                lines.push(first_line + parser.line - 1);
            }
            chunk = Some(Chunk::new(parser.batch, lines));
            Ok(used)
        })?;
        Ok(chunk)
    }

    /// Reads until another `end` byte has come, and gives `parse` the text up to the last such, its first line, and
    /// whether it is the last. `parse` says how much it used. False if there was nothing left.
    fn piece(&mut self, end: u8, parse: impl FnOnce(&str, u64, bool) -> Result<usize, Error>) -> Result<bool, Error> {
        // Text left over is parsed again, so a long item waits until it has doubled.
        let wanted = if self.buffer.len() > BLOCK_BYTES { (2 * self.buffer.len()).min(MAX_ITEM_BYTES) } else { 0 };
        let mut length = None;
        while !self.is_at_end && (length.is_none() || self.buffer.len() < wanted) {
            if self.buffer.len() > MAX_ITEM_BYTES {
                let cause = format!("an observation is longer than {} MiB", MAX_ITEM_BYTES >> 20);
                return Err(Error::Line { line: self.line, cause });
            }
            let read = self.text.read(&mut self.block)?;
            length = memchr::memrchr(end, &self.block[..read]).map(|at| self.buffer.len() + at + 1).or(length);
            self.buffer.extend(&self.block[..read]);
            self.is_at_end = read == 0;
        }
        let length = length.filter(|_| !self.is_at_end).unwrap_or(self.buffer.len());
        if length == 0 {
            return Ok(false);
        }
        let used = parse(json::utf8(&self.buffer[..length])?, self.line, self.is_at_end)?;
        self.line += memchr::memchr_iter(b'\n', self.buffer.drain(..used).as_slice()).count() as u64;
        Ok(true)
    }
}
