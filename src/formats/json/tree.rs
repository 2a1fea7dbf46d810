//! JSON as a tree, for payloads whose shape has to be seen before they can be read.

use super::lexer::{Lexer, Token};
use crate::formats::Error;

pub enum Json<'a> {
    Scalar(Token<'a>),
    Array(Vec<Self>),
    Object(Vec<(String, Self)>),
}

impl<'a> Json<'a> {
    pub fn read(lexer: &mut Lexer<'a>) -> Result<Self, Error> {
        Ok(match lexer.token()? {
            Token::Array => {
                let mut items = Vec::new();
                lexer.array(|lexer| Self::read(lexer).map(|item| items.push(item)))?;
                Self::Array(items)
            }
            Token::Object => {
                let mut members = Vec::new();
                lexer.object(|lexer, key| Self::read(lexer).map(|value| members.push((key.to_owned(), value))))?;
                Self::Object(members)
            }
            scalar => Self::Scalar(scalar),
        })
    }
}
