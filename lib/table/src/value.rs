//! One cell of any column, for sorting and for printing.

use std::cmp::Ordering;
use std::fmt;

/// One cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Text(&'a str),
    Int(i128),
    Address(u64),
    Float(f64),
    Bool(bool),
}

impl<'a> Value<'a> {
    pub fn text(self) -> Option<&'a str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    pub fn address(self) -> Option<u64> {
        if let Value::Address(address) = self { Some(address) } else { None }
    }

    /// Ascending order within a column. A null comes last.
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::Int(a), Value::Int(b)) => a.cmp(b),
            (Value::Address(a), Value::Address(b)) => a.cmp(b),
            (Value::Float(a), Value::Float(b)) => a.total_cmp(b),
            (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
            _ => (*self == Value::Null).cmp(&(*other == Value::Null)),
        }
    }
}

/// As in CSV: a null is empty.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => Ok(()),
            Value::Text(text) => f.write_str(text),
            Value::Int(number) => write!(f, "{number}"),
            Value::Address(address) => write!(f, "{address:#x}"),
            Value::Float(number) => write!(f, "{number:?}"),
            Value::Bool(flag) => write!(f, "{flag}"),
        }
    }
}
