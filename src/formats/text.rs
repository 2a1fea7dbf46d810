//! Bytes to text. A byte that is not of the encoding is an error, and is never replaced.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::Error;

pub(super) const BLOCK_BYTES: usize = 256 << 10;

/// Valid UTF-8.
pub type Text = Box<dyn Read + Send>;

/// A byte-order mark outranks `encoding`. `advice` ends the error for a bad byte.
pub fn decode(bytes: impl BufRead + Send + 'static, encoding: &'static Encoding, advice: &'static str) -> Text {
    let (decoder, text) = (encoding.new_decoder(), Default::default());
    Box::new(Decoding { bytes, decoder, advice, text, line_ends: [0; 2], last: None })
}

struct Decoding<R> {
    bytes: R,
    decoder: Decoder,
    advice: &'static str,
    /// Decoded, and read up to its position.
    text: io::Cursor<Vec<u8>>,
    /// How many `\n` and `\r` there have been. Either may end the lines.
    line_ends: [u64; 2],
    /// What follows the text, once decoding has stopped.
    last: Option<DecoderResult>,
}

impl<R: BufRead> Read for Decoding<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64 {
            match self.last {
                None => self.refill()?,
                Some(DecoderResult::Malformed(..)) => {
                    let cause = format!("the text is not {}{}", self.decoder.encoding().name(), self.advice);
                    return Err(io::Error::other(Error::Line {
                        line: 1 + self.line_ends[0].max(self.line_ends[1]),
                        cause,
                    }));
                }
                Some(_) => break,
            }
        }
        self.text.read(buffer)
    }
}

impl<R: BufRead> Decoding<R> {
    fn refill(&mut self) -> io::Result<()> {
        let (bytes, text) = (self.bytes.fill_buf()?, self.text.get_mut());
        let is_end = bytes.is_empty();
        // What does not fit is left for the next time.
        text.resize(bytes.len() + 16, 0);
        let (outcome, read, written) = self.decoder.decode_to_utf8_without_replacement(bytes, text, is_end);
        text.truncate(written);
        for (count, end) in self.line_ends.iter_mut().zip(*b"\n\r") {
            *count += memchr::memchr_iter(end, text).count() as u64;
        }
        self.text.set_position(0);
        self.bytes.consume(read);
        self.last = (is_end || matches!(outcome, DecoderResult::Malformed(..))).then_some(outcome);
        Ok(())
    }
}
