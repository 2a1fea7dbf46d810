//! Walks JSON without building it.
//!
//! serde_json cannot serve here: it refuses the bare `NaN` that Python writes, and rounds a time to a double.

use std::borrow::Cow;

use crate::formats::Error;
use crate::formats::limits::MAX_NESTING;
use crate::formats::scan::first_of;
use crate::network::Quoted;

/// A value, or the start of one that holds others.
pub enum Token<'a> {
    Null,
    Bool(bool),
    /// With its spelling.
    Number(f64, &'a str),
    Text(Cow<'a, str>),
    /// Not consumed: go on with [`Lexer::object`] or [`Lexer::skip`].
    Object,
    Array,
}

impl<'a> Token<'a> {
    /// As a table would have it.
    pub fn as_cell(&self) -> Cow<'a, str> {
        match self {
            Self::Number(_, text) => Cow::Borrowed(text),
            Self::Text(text) => text.clone(),
            Self::Null => Cow::Borrowed(""),
            other => other.shown().into(),
        }
    }

    /// For a message.
    pub fn shown(&self) -> String {
        match self {
            Self::Null => "null".into(),
            Self::Bool(value) => value.to_string(),
            Self::Number(value, _) => format!("{value:?}"),
            Self::Text(text) => Quoted(text).to_string(),
            Self::Object => "an object".into(),
            Self::Array => "an array".into(),
        }
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    pub position: usize,
    depth: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: text.len() - text.trim_start_matches('\u{feff}').len(), depth: 0 }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.position)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.position += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>, Error> {
        let first = self.peek();
        let rest = &self.text[self.position..];
        let (token, length) = match first {
            Some(b'"') => return self.string().map(Token::Text),
            Some(b'{') => (Token::Object, 0),
            Some(b'[') => (Token::Array, 0),
            Some(b'n') if rest.starts_with("null") => (Token::Null, 4),
            Some(b't') if rest.starts_with("true") => (Token::Bool(true), 4),
            Some(b'f') if rest.starts_with("false") => (Token::Bool(false), 5),
            _ => match fast_float2::parse_partial(rest) {
                Ok((value, length)) => (Token::Number(value, &rest[..length]), length),
                Err(_) => return Err(self.expected("a value")),
            },
        };
        self.position += length;
        Ok(token)
    }

    /// Passes over the next value, whatever it holds.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<Token<'a>, Error> {
        let token = self.token()?;
        if matches!(token, Token::Object | Token::Array) {
            self.skip_contents()?;
        }
        Ok(token)
    }

    #[cold]
    #[inline(never)]
    fn skip_contents(&mut self) -> Result<(), Error> {
        match self.peek() {
            Some(b'{') => self.object(|lexer, _| lexer.skip().map(drop)),
            _ => self.array(|lexer| lexer.skip().map(drop)),
        }
    }

    /// `member` is given each key, and must consume its value.
    #[inline(always)]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Result<(), Error>) -> Result<(), Error> {
        self.sequence(b'}', |lexer| {
            if lexer.peek() != Some(b'"') {
                return Err(lexer.expected("a key in double quotes"));
            }
            let key = lexer.string()?;
            if lexer.eat(b':') { member(lexer, &key) } else { Err(lexer.expected("`:`")) }
        })
    }

    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        self.sequence(b']', element)
    }

    #[inline(always)]
    fn sequence(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        if self.depth == MAX_NESTING {
            return Err(self.error(format!("JSON may nest only {MAX_NESTING} deep")));
        }
        self.position += 1;
        self.depth += 1;
        while !self.eat(close) {
            item(self)?;
            if !self.eat(b',') && self.peek() != Some(close) {
                return Err(self.expected(if close == b'}' { "`,` or `}`" } else { "`,` or `]`" }));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    /// The spelling of a number that starts with a digit, if that is what comes next. It is not checked.
    #[inline(always)]
    pub fn digits(&mut self) -> Option<&'a str> {
        self.peek().filter(u8::is_ascii_digit)?;
        let rest = &self.text[self.position..];
        let text = rest[..first_of(rest.as_bytes(), *b",}\n\"")].trim_ascii_end();
        self.position += text.len();
        Some(text)
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>, Error> {
        let rest = &self.text[self.position + 1..];
        let end = first_of(rest.as_bytes(), *b"\"\\\n");
        if rest.as_bytes().get(end) != Some(&b'"') {
            return self.escaped_string().map(Cow::Owned);
        }
        self.position += end + 2;
        Ok(Cow::Borrowed(&rest[..end]))
    }

    #[cold]
    fn escaped_string(&mut self) -> Result<String, Error> {
        let mut strings = serde_json::Deserializer::from_str(&self.text[self.position..]).into_iter();
        match strings.next() {
            Some(Ok(string)) => {
                self.position += strings.byte_offset();
                Ok(string)
            }
            Some(Err(error)) if !error.is_eof() => {
                Err(self.error("a string has a bad escape, a line break or no closing quote".into()))
            }
            _ => {
                self.position = self.text.len();
                Err(self.expected("a closing quote"))
            }
        }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        match self.text[self.position..].lines().next() {
            Some(found) => self.error(format!("invalid JSON: expected {what}, found {}", Quoted(found))),
            None => self.error(format!("invalid JSON: expected {what}, but the text ends")),
        }
    }

    #[cold]
    fn error(&self, cause: String) -> Error {
        let before = &self.text[..self.position.min(self.text.trim_end().len())];
        Error::Line { line: 1 + memchr::memchr_iter(b'\n', before.as_bytes()).count() as u64, cause }
    }
}
