//! The grammar of a filter's expression.

use std::cmp::Ordering;

use perfpipe_table::convert::instant;
use regex::Regex;

use super::tokens::{ExpressionError, Number, Token, split};

/// Far more nesting than anyone types, and far less than overflows the stack.
const DEEPEST: usize = 200;

type Parsed<T> = Result<T, ExpressionError>;

/// A parsed expression.
pub struct Expression {
    pub(crate) source: String,
    pub(crate) root: Node,
    /// Every key that it names, as typed, with where.
    pub(crate) keys: Vec<(String, usize)>,
}

pub(crate) enum Node {
    Any(Vec<Node>),
    All(Vec<Node>),
    Not(Box<Node>),
    /// A place in [`Expression::keys`], and what is asked of that key.
    Test(usize, Test),
}

pub(crate) enum Test {
    /// The key is a bool that holds.
    Holds,
    IsNull,
    Matches(Regex),
    /// It has one of these orderings to one of these operands.
    Compares(&'static [Ordering], Vec<(usize, Operand)>),
}

pub(crate) enum Operand {
    Key(usize),
    /// With its nanoseconds since 1970, if it is a date or a time.
    Text(String, Option<i64>),
    Number(Number, String),
    Bool(bool),
    Null,
}

impl Expression {
    /// An expression of nothing holds for every row.
    pub fn parse(source: &str) -> Parsed<Self> {
        let mut tokens = split(source)?;
        tokens.reverse();
        let mut parser = Parser { source, tokens, keys: Vec::new(), depth: 0 };
        let root =
            if parser.peek() == &Token::End { Node::All(Vec::new()) } else { parser.any()? };
        match parser.peek() {
            Token::End => Ok(Self { source: source.to_owned(), root, keys: parser.keys }),
            _ => Err(parser.fault("expected `and`, `or` or the end")),
        }
    }

    /// The keys that it names, as typed.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|(key, _)| key.as_str())
    }
}

struct Parser<'a> {
    source: &'a str,
    /// The next is the last.
    tokens: Vec<(usize, Token<'a>)>,
    keys: Vec<(String, usize)>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.tokens.len() - 1].1
    }

    fn at(&self) -> usize {
        self.tokens[self.tokens.len() - 1].0
    }

    fn fault(&self, problem: impl Into<String>) -> ExpressionError {
        ExpressionError::new(self.source, self.at(), problem)
    }

    /// Takes the next token if it is one of these words or signs.
    fn take(&mut self, spellings: &[&str]) -> bool {
        let (&Token::Word(found) | &Token::Sign(found)) = self.peek() else { return false };
        let is_one = spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(found));
        is_one && self.tokens.pop().is_some()
    }

    fn expect(&mut self, spellings: &[&str], problem: &str) -> Parsed<()> {
        if self.take(spellings) { Ok(()) } else { Err(self.fault(problem)) }
    }

    fn list<T>(&mut self, separators: &[&str], item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(separators) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn any(&mut self) -> Parsed<Node> {
        let all = |parser: &mut Self| parser.list(&["and", "&&"], Self::unary).map(Node::All);
        self.list(&["or", "||"], all).map(Node::Any)
    }

    fn unary(&mut self) -> Parsed<Node> {
        if self.depth == DEEPEST {
            return Err(self.fault("this is nested too deeply"));
        }
        self.depth += 1;
        let node = if self.take(&["not", "!"]) {
            Node::Not(self.unary()?.into())
        } else if self.take(&["("]) {
            let inner = self.any()?;
            self.expect(&[")"], "expected `)`")?;
            inner
        } else {
            self.test()?
        };
        self.depth -= 1;
        Ok(node)
    }

    fn key(&mut self) -> Option<usize> {
        let is_keyword =
            |word: &str| ["and", "or", "not", "in", "is"].contains(&&*word.to_lowercase());
        let name = match self.peek() {
            Token::Word(word) if !is_keyword(word) => (*word).to_owned(),
            Token::Name(name) => name.clone(),
            _ => return None,
        };
        self.keys.push((name, self.at()));
        self.tokens.pop();
        Some(self.keys.len() - 1)
    }

    fn test(&mut self) -> Parsed<Node> {
        use Ordering::{Equal, Greater, Less};
        const COMPARISONS: [(&[&str], &[Ordering], bool); 6] = [
            (&["==", "="], &[Equal], false),
            (&["!="], &[Equal], true),
            (&["<"], &[Less], false),
            (&["<="], &[Less, Equal], false),
            (&[">"], &[Greater], false),
            (&[">="], &[Greater, Equal], false),
        ];
        let key =
            self.key().ok_or_else(|| self.fault("expected a key, such as `sym` or `time`"))?;
        let comparison = COMPARISONS.into_iter().find(|(spellings, ..)| self.take(spellings));
        let (test, is_negated) = if let Some((_, orderings, is_negated)) = comparison {
            (Test::Compares(orderings, vec![self.operand()?]), is_negated)
        } else if self.take(&["~"]) {
            (self.pattern()?, false)
        } else if self.take(&["!~"]) {
            (self.pattern()?, true)
        } else if self.take(&["is"]) {
            let is_negated = self.take(&["not"]);
            self.expect(&["null"], "expected `null` or `not null`")?;
            (Test::IsNull, is_negated)
        } else if self.take(&["not"]) {
            self.expect(&["in"], "expected `in`")?;
            (self.members()?, true)
        } else if self.take(&["in"]) {
            (self.members()?, false)
        } else {
            (Test::Holds, false)
        };
        let node = Node::Test(key, test);
        Ok(if is_negated { Node::Not(node.into()) } else { node })
    }

    fn members(&mut self) -> Parsed<Test> {
        self.expect(&["(", "["], "expected a list, such as (1, 2)")?;
        let members = self.list(&[","], Self::operand)?;
        self.expect(&[")", "]"], "expected `,` or the end of the list")?;
        Ok(Test::Compares(&[Ordering::Equal], members))
    }

    fn pattern(&mut self) -> Parsed<Test> {
        let Token::Text(pattern) = self.peek() else {
            return Err(self.fault("expected a regular expression in quotes"));
        };
        let regex =
            super::pattern::regex(pattern).map_err(|error| self.fault(error.to_string()))?;
        self.tokens.pop();
        Ok(Test::Matches(regex))
    }

    fn operand(&mut self) -> Parsed<(usize, Operand)> {
        let at = self.at();
        let operand = match self.peek() {
            Token::Text(text) => Operand::Text(text.clone(), instant(text)),
            Token::Number(number, spelled) => Operand::Number(*number, (*spelled).to_owned()),
            Token::Word(word) if word.eq_ignore_ascii_case("null") => Operand::Null,
            Token::Word(word) if word.eq_ignore_ascii_case("true") => Operand::Bool(true),
            Token::Word(word) if word.eq_ignore_ascii_case("false") => Operand::Bool(false),
            _ => {
                let key = self.key().map(|key| (at, Operand::Key(key)));
                return key.ok_or_else(|| {
                    self.fault("expected a number, a time, a key, or text in quotes")
                });
            }
        };
        self.tokens.pop();
        Ok((at, operand))
    }
}
