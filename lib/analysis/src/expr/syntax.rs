//! The grammar of a filter's expression.

use std::cmp::Ordering;

use perfpipe_table::convert::instant;
use regex::Regex;

use super::functions::{Function, NAMES};
use super::tokens::{ExpressionError, Number, Token, split};

/// Far more nesting than anyone types, and far less than overflows the stack.
const DEEPEST: usize = 200;

type Parsed<T> = Result<T, ExpressionError>;

/// A parsed expression.
pub struct Expression {
    pub(crate) source: String,
    pub(crate) root: Node,
    /// Every key that it names and every value that it computes, as typed, with where.
    pub(crate) keys: Vec<(String, usize)>,
    /// For each of those that is computed, how. It depends only on those before it.
    pub(crate) computed: Vec<Option<Computed>>,
}

pub(crate) enum Computed {
    /// With the places of its arguments in [`Expression::keys`].
    Call(Function, Vec<usize>),
    Test(Node),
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
        Self::read(source, |parser| match parser.peek() {
            Token::End => Ok(Node::All(Vec::new())),
            _ => parser.any(),
        })
    }

    /// An expression for a column, which is the last of its keys.
    pub fn parse_value(source: &str) -> Parsed<Self> {
        Self::read(source, |parser| parser.value().map(|_| Node::All(Vec::new())))
    }

    fn read(source: &str, root: fn(&mut Parser) -> Parsed<Node>) -> Parsed<Self> {
        let mut tokens = split(source)?;
        tokens.reverse();
        let mut parser =
            Parser { source, tokens, keys: Vec::new(), computed: Vec::new(), depth: 0, values: 0 };
        let root = root(&mut parser)?;
        match parser.peek() {
            Token::End => Ok(Self {
                source: source.to_owned(),
                root,
                keys: parser.keys,
                computed: parser.computed,
            }),
            _ => Err(parser.fault("expected `and`, `or` or the end")),
        }
    }

    /// The keys that it names, as typed.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().zip(&self.computed).filter(|it| it.1.is_none()).map(|it| it.0.0.as_str())
    }
}

const ARITHMETIC: [&str; 4] = ["+", "-", "*", "/"];

struct Parser<'a> {
    source: &'a str,
    /// The next is the last.
    tokens: Vec<(usize, Token<'a>)>,
    keys: Vec<(String, usize)>,
    computed: Vec<Option<Computed>>,
    depth: usize,
    /// How many values are being read. Outside them, a test must begin with a key.
    values: usize,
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
        let node =
            if self.take(&["not", "!"]) { Node::Not(self.unary()?.into()) } else { self.test()? };
        self.depth -= 1;
        Ok(node)
    }

    fn key(&mut self) -> Option<usize> {
        let name = match self.peek() {
            Token::Word(word) if !is_keyword(word) => (*word).to_owned(),
            Token::Name(name) => name.clone(),
            _ => return None,
        };
        self.keys.push((name, self.at()));
        self.computed.push(None);
        self.tokens.pop();
        Some(self.keys.len() - 1)
    }

    /// Adds what has been read from `start` on as a key.
    fn compute(&mut self, start: usize, computed: Computed) -> usize {
        self.keys.push((self.source[start..self.at()].trim_end().to_owned(), start));
        self.computed.push(Some(computed));
        self.keys.len() - 1
    }

    /// A value, or a test as true or false.
    fn value(&mut self) -> Parsed<usize> {
        fn simplified(node: Node) -> Node {
            match node {
                Node::Any(mut one) | Node::All(mut one) if one.len() == 1 => {
                    simplified(one.remove(0))
                }
                node => node,
            }
        }
        let start = self.at();
        self.values += 1;
        let node = simplified(self.any()?);
        self.values -= 1;
        Ok(if let Node::Test(key, Test::Holds) = node {
            key
        } else {
            self.compute(start, Computed::Test(node))
        })
    }

    fn sum(&mut self) -> Parsed<usize> {
        self.chain(&ARITHMETIC[..2], |parser| parser.chain(&ARITHMETIC[2..], Self::factor))
    }

    fn chain(&mut self, signs: &[&str], part: fn(&mut Self) -> Parsed<usize>) -> Parsed<usize> {
        let (start, mut left) = (self.at(), part(self)?);
        while let Some(sign) = signs.iter().find(|&&sign| self.take(&[sign])) {
            let (function, right) = (Function::Arithmetic(sign.as_bytes()[0].into()), part(self)?);
            left = self.compute(start, Computed::Call(function, vec![left, right]));
        }
        Ok(left)
    }

    fn second(&self) -> &Token<'a> {
        &self.tokens[self.tokens.len().saturating_sub(2)].1
    }

    fn factor(&mut self) -> Parsed<usize> {
        let start = self.at();
        let (function, arguments) = match (self.peek().clone(), self.second()) {
            (Token::Text(text), _) => (Function::Text(text), Vec::new()),
            (Token::Number(number, _), _) => (Function::Number(number), Vec::new()),
            (Token::Word(name), Token::Sign("(")) => self.call(&name.to_lowercase())?,
            (Token::Sign("("), _) => {
                self.tokens.pop();
                let inner = self.value()?;
                return self.expect(&[")"], "expected `)`").map(|()| inner);
            }
            _ => {
                return self
                    .key()
                    .ok_or_else(|| self.fault("expected a key, such as `sym` or `time`"));
            }
        };
        self.tokens.pop();
        Ok(self.compute(start, Computed::Call(function, arguments)))
    }

    /// Reads up to the closing parenthesis.
    fn call(&mut self, name: &str) -> Parsed<(Function, Vec<usize>)> {
        let start = self.at();
        self.tokens.truncate(self.tokens.len() - 2);
        let arguments = self.list(&[","], Self::value)?;
        if self.peek() != &Token::Sign(")") {
            return Err(self.fault("expected `,` or `)`"));
        }
        let fault = |at, problem: String| ExpressionError::new(self.source, at, problem);
        let text = |key: usize| match &self.computed[key] {
            Some(Computed::Call(Function::Text(text), _)) => Ok(text.clone()),
            _ => Err(fault(self.keys[key].1, "expected text in quotes".to_owned())),
        };
        let regex = |key| {
            super::pattern::regex(&text(key)?).map_err(|it| fault(self.keys[key].1, it.to_string()))
        };
        let usage = |form: &str| Err(fault(start, format!("expected {name}({form})")));
        let function = match (name, &arguments[..]) {
            ("extract", &[_, pattern]) => Function::Extract(regex(pattern)?),
            ("extract", _) => return usage("TEXT, \"REGEX\""),
            ("replace", &[_, pattern, with]) => Function::Replace(regex(pattern)?, text(with)?),
            ("replace", _) => return usage("TEXT, \"REGEX\", \"NEW\""),
            ("lower", [_]) => Function::Lower,
            ("lower", _) => return usage("TEXT"),
            ("if", [_, _, _]) => Function::If,
            ("if", _) => return usage("TEST, THEN, ELSE"),
            ("concat", _) => Function::Concat,
            ("coalesce", _) => Function::Coalesce,
            _ => return Err(fault(start, format!("there is no function `{name}`, only {NAMES}"))),
        };
        Ok((function, arguments))
    }

    /// Whether the parenthesis at hand holds a whole test, and is no part of a value.
    fn is_group(&self) -> bool {
        let mut depth = 0;
        let mut after = self.tokens.iter().rev().map(|it| &it.1).skip_while(|token| {
            depth += match token {
                Token::Sign("(" | "[") => 1,
                Token::Sign(")" | "]") => -1,
                _ => 0,
            };
            depth > 0
        });
        self.peek() == &Token::Sign("(")
            && match after.nth(1) {
                Some(Token::Sign(sign)) => ["&&", "||", ")", ","].contains(sign),
                Some(Token::Word(word)) => !["is", "in", "not"].contains(&&*word.to_lowercase()),
                _ => true,
            }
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
        if self.is_group() {
            self.tokens.pop();
            let inner = self.any()?;
            return self.expect(&[")"], "expected `)`").map(|()| inner);
        } else if self.values == 0 && self.is_lone_literal() {
            return Err(self.fault("expected a key, such as `sym` or `time`"));
        }
        let key = self.sum()?;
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

    fn is_lone_literal(&self) -> bool {
        matches!(self.peek(), Token::Text(_) | Token::Number(..))
            && !matches!(self.second(), Token::Sign(sign) if ARITHMETIC.contains(sign))
    }

    fn operand(&mut self) -> Parsed<(usize, Operand)> {
        let at = self.at();
        let operand = match self.peek() {
            Token::Text(_) | Token::Number(..) if !self.is_lone_literal() => {
                return Ok((at, Operand::Key(self.sum()?)));
            }
            Token::Text(text) => Operand::Text(text.clone(), instant(text)),
            Token::Number(number, spelled) => Operand::Number(*number, (*spelled).to_owned()),
            Token::Word(word) if word.eq_ignore_ascii_case("null") => Operand::Null,
            Token::Word(word) if word.eq_ignore_ascii_case("true") => Operand::Bool(true),
            Token::Word(word) if word.eq_ignore_ascii_case("false") => Operand::Bool(false),
            Token::Word(word) if !is_keyword(word) => return Ok((at, Operand::Key(self.sum()?))),
            Token::Name(_) | Token::Sign("(") => return Ok((at, Operand::Key(self.sum()?))),
            _ => return Err(self.fault("expected a number, a time, a key, or text in quotes")),
        };
        self.tokens.pop();
        Ok((at, operand))
    }
}

fn is_keyword(word: &str) -> bool {
    ["and", "or", "not", "in", "is"].contains(&&*word.to_lowercase())
}
