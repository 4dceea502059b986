//! The dialect, its tokens, and syntax errors that do not quote the query.

use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use super::too_deep;
use crate::model::{Error, Result};
use crate::sql::place::Place;

/// Hive's spelling, with `* EXCEPT` and `* REPLACE`, and names in any script.
#[derive(Debug)]
pub struct Logs;

impl Dialect for Logs {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_select_wildcard_except(&self) -> bool {
        true
    }

    fn supports_select_wildcard_exclude(&self) -> bool {
        true
    }

    fn supports_select_wildcard_replace(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_bang_not_operator(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn require_interval_qualifier(&self) -> bool {
        true
    }

    /// Logs have fields called `interval` and `exists`.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        false
    }

    /// As in Hive, `||` binds looser than `+` (30), and DIV like `*`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(25)),
            Token::CustomBinaryOperator(_) => Some(Ok(40)),
            _ => None,
        }
    }
}

/// Strings keep their escapes: see [`unescape`].
pub fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let mut sql = sql.to_owned();
    let mut tokens = loop {
        let tokens = Tokenizer::new(&Logs, &sql).with_unescape(false).tokenize_with_location();
        let tokens = tokens.map_err(|error| {
            Place::from(error.location)
                .error("a string, name or comment is not closed, or is malformed")
        })?;
        // The tokenizer ends a `--` comment only at a line feed.
        let Some(comment) = tokens.iter().find_map(comment_past_a_return) else { break tokens };
        sql = sql.replacen(&comment, &comment.replacen('\r', "\n", 1), 1);
    };
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut starts_query = true;
    for (index, token) in tokens.iter_mut().enumerate() {
        let place = Place::from(token.span.start);
        match (&token.token, keyword(&token.token)) {
            (Token::Char('‘' | '’' | '“' | '”'), _) => {
                return Err(place.error("a typographic quote").hint("write strings as 'text'"));
            }
            (_, Keyword::WITH) if index == 0 => return Err(place.refuse("WITH (a subquery) is")),
            (_, Keyword::SELECT) if !starts_query => return Err(place.refuse("subqueries are")),
            (_, Keyword::DIV) => token.token = Token::CustomBinaryOperator("div".into()),
            _ => {}
        }
        starts_query = token.token == Token::SemiColon
            || set_operation(&token.token).is_some()
            || matches!(keyword(&token.token), Keyword::ALL | Keyword::DISTINCT);
    }
    Ok(tokens)
}

fn comment_past_a_return(token: &TokenWithSpan) -> Option<String> {
    let Token::Whitespace(Whitespace::SingleLineComment { prefix, comment }) = &token.token else {
        return None;
    };
    comment.trim_end().contains('\r').then(|| format!("{prefix}{comment}"))
}

pub fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

pub fn set_operation(token: &Token) -> Option<&'static str> {
    match keyword(token) {
        Keyword::UNION => Some("UNION is"),
        Keyword::INTERSECT => Some("INTERSECT is"),
        Keyword::EXCEPT | Keyword::MINUS => Some("EXCEPT between queries is"),
        _ => None,
    }
}

/// Hive's escapes, except that an unknown one keeps its backslash: `'\d'` and `'\\d'` are one regex.
pub fn unescape(written: &str, quote: char) -> String {
    let mut text = String::with_capacity(written.len());
    let mut rest = written.chars();
    while let Some(c) = rest.next() {
        if c == quote {
            text.extend(rest.next());
        } else if c != '\\' {
            text.push(c);
        } else if let Some(coded) = rest.as_str().strip_prefix('u').and_then(code_point) {
            text.push(coded);
            rest.nth(4);
        } else {
            match rest.next() {
                Some('n') => text.push('\n'),
                Some('r') => text.push('\r'),
                Some('t') => text.push('\t'),
                Some(plain @ ('\\' | '\'' | '"')) => text.push(plain),
                other => text.extend([c].into_iter().chain(other)),
            }
        }
    }
    text
}

fn code_point(digits: &str) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits.get(..4)?, 16).ok()?)
}

/// Keeps what the parser expected and where, but not what it found.
pub fn syntax_error(error: &ParserError, parser: &Parser, end: Place) -> Error {
    let next = parser.peek_token_ref();
    let here = if next.token == Token::EOF { end } else { next.span.start.into() };
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return too_deep(here);
    };
    let stated = message.rsplit_once(" at Line: ").and_then(|(_, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some(Place { line: line.parse().ok()?, column: column.parse().ok()? })
    });
    let place = stated.unwrap_or(if message.ends_with("EOF") { end } else { here });
    let expected = message.split_once(", found").and_then(|(it, _)| it.strip_prefix("Expected"));
    match expected.filter(|expected| !expected.contains(['\'', '"', '$'])) {
        Some(expected) => {
            place.error(format_args!("expected {}", expected.trim_start_matches([':', ' '])))
        }
        None => place.error("syntax error"),
    }
}
