//! Splits a filter's expression into words, literals and signs.

use std::fmt;

/// Longest first, so that `<=` is not taken for `<`.
const SIGNS: [&str; 20] = [
    "==", "!=", "<=", ">=", "!~", "&&", "||", "=", "<", ">", "~", "!", "(", ")", "[", "]", ",",
    "+", "*", "/",
];

/// Each unit of time, in nanoseconds.
const UNITS: [(&str, u64); 7] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("min", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// A fault in an expression, with its place.
#[derive(Debug, thiserror::Error)]
pub struct ExpressionError {
    expression: String,
    at: usize,
    problem: String,
}

impl ExpressionError {
    pub(crate) fn new(expression: &str, at: usize, problem: impl Into<String>) -> Self {
        Self { expression: expression.to_owned(), at, problem: problem.into() }
    }
}

impl fmt::Display for ExpressionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, after) = self.expression.split_at(self.at);
        let column = before.chars().count() + 1;
        write!(f, "at column {column} of `{before}^^^{after}`: {}", self.problem)
    }
}

/// A number, whole where it can be so that addresses stay exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Whole(i128),
    Fraction(f64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// A keyword, or the name of a key.
    Word(&'a str),
    /// The name of a key, from between backticks.
    Name(String),
    Text(String),
    /// With the way it was spelled.
    Number(Number, &'a str),
    Sign(&'static str),
    End,
}

/// The tokens, each with where it starts. The last is [`Token::End`].
pub(crate) fn split(expression: &str) -> Result<Vec<(usize, Token<'_>)>, ExpressionError> {
    let (mut tokens, mut rest) = (Vec::new(), expression.trim_start());
    while let Some(first) = rest.chars().next() {
        let at = expression.len() - rest.len();
        let fault = |problem: &str| ExpressionError::new(expression, at, problem);
        let is_inside = |c: char| c.is_alphanumeric() || "_.-".contains(c);
        let word = &rest[..rest.find(|c| !is_inside(c)).unwrap_or(rest.len())];
        let (token, length) = match first {
            '"' | '\'' | '`' => {
                let (text, length) =
                    quoted(rest).ok_or_else(|| fault("this quote is never closed"))?;
                (if first == '`' { Token::Name(text) } else { Token::Text(text) }, length)
            }
            // Without a space after it, a hyphen is a part of a number or a name.
            '-' if word == "-" => (Token::Sign("-"), 1),
            '0'..='9' | '-' | '.' => {
                let problem =
                    "expected a number such as 12 or 0x1f, or a time such as 1.5s or 100ms";
                (Token::Number(number(word).ok_or_else(|| fault(problem))?, word), word.len())
            }
            _ if !word.is_empty() => (Token::Word(word), word.len()),
            _ => {
                let sign = SIGNS.into_iter().find(|sign| rest.starts_with(sign));
                let sign =
                    sign.ok_or_else(|| fault("this sign means nothing here; put text in quotes"))?;
                (Token::Sign(sign), sign.len())
            }
        };
        tokens.push((at, token));
        rest = rest[length..].trim_start();
    }
    tokens.push((expression.len(), Token::End));
    Ok(tokens)
}

/// The text between quotes, and the length with them. A backslash escapes the quote or another
/// backslash, and otherwise stays, so that `\d` needs no doubling.
fn quoted(source: &str) -> Option<(String, usize)> {
    let (mut chars, mut text) = (source.char_indices().peekable(), String::new());
    let (_, quote) = chars.next()?;
    loop {
        match chars.next()? {
            (at, c) if c == quote => return Some((text, at + 1)),
            (_, '\\') => {
                text.push(chars.next_if(|(_, c)| [quote, '\\'].contains(c)).map_or('\\', |it| it.1))
            }
            (_, c) => text.push(c),
        }
    }
}

/// A decimal or hexadecimal number, or a time in nanoseconds.
pub(crate) fn number(word: &str) -> Option<Number> {
    let word = word.replace('_', "").to_lowercase();
    if let Some(digits) = word.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().map(|value| Number::Whole(value.into()));
    }
    let digits = word.trim_end_matches(char::is_alphabetic);
    let unit = match &word[digits.len()..] {
        "" => None,
        unit => Some(UNITS.iter().find(|(name, _)| *name == unit)?.1),
    };
    match (digits.parse::<i128>(), unit) {
        (Ok(whole), _) => whole.checked_mul(unit.unwrap_or(1).into()).map(Number::Whole),
        (_, None) => digits.parse().ok().map(Number::Fraction),
        (_, Some(unit)) => {
            Some(Number::Whole((digits.parse::<f64>().ok()? * unit as f64).round() as i128))
        }
    }
}
