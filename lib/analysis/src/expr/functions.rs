//! The operators and functions of expressions. Each makes a column from columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array};
use arrow_schema::DataType;
use foldhash::HashMap;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::Text;
use perfpipe_table::{Value, Values};
use regex::Regex;

use super::tokens::Number;

pub(crate) enum Function {
    Text(String),
    Number(Number),
    /// `+`, `-`, `*` or `/`.
    Arithmetic(char),
    /// The first group that has matched, or else the whole match.
    Extract(Regex),
    Replace(Regex, String),
    Lower,
    Concat,
    Coalesce,
    If,
}

pub(crate) const NAMES: &str = "extract, replace, lower, concat, coalesce and if";

/// A column, and its cells.
pub(crate) type Argument<'a> = (&'a ArrayRef, &'a Values);

fn is_number((array, _): &Argument) -> bool {
    let kind = array.data_type();
    kind.is_numeric() || kind.is_temporal() || *kind == DataType::Null
}

fn is_float((array, _): &Argument) -> bool {
    array.data_type().is_floating()
}

fn whole(value: Value) -> Option<i64> {
    match value {
        Value::Int(number) => number.try_into().ok(),
        Value::Address(address) => Some(address as i64),
        _ => None,
    }
}

fn float(value: Value) -> Option<f64> {
    if let Value::Float(number) = value { Some(number) } else { whole(value).map(|it| it as f64) }
}

fn texts<T: AsRef<str>>(rows: usize, mut text: impl FnMut(usize) -> Option<T>) -> ArrayRef {
    let mut strings = Strings::default();
    let ids = Vec::from_iter(
        (0..rows).map(|row| text(row).map_or(NONE, |it| strings.intern(it.as_ref()))),
    );
    strings.column(ids)
}

/// It calls `change` once for each text of a dictionary.
fn map_text(
    rows: usize,
    (array, values): Argument,
    change: impl Fn(&str) -> Option<String>,
) -> ArrayRef {
    let (text, mut strings, mut known) = (Text::of(array), Strings::default(), HashMap::default());
    let id = |row| {
        let mut new = || match values.get(row) {
            Value::Null => NONE,
            value => strings.intern_optional(change(&value.to_string()).as_deref()),
        };
        match text.key(row) {
            Some(key) => *known.entry(key).or_insert_with(new),
            None => new(),
        }
    };
    let ids = Vec::from_iter((0..rows).map(id));
    strings.column(ids)
}

/// The cell that `choose` picks in each row, as a number if all the `choices` are numbers.
fn chosen<'a>(rows: usize, choices: &[Argument], choose: impl Fn(usize) -> Value<'a>) -> ArrayRef {
    let cells = (0..rows).map(&choose);
    match (choices.iter().all(is_number), choices.iter().any(is_float)) {
        (true, true) => Arc::new(Float64Array::from_iter(cells.map(float))),
        (true, false) => Arc::new(Int64Array::from_iter(cells.map(whole))),
        (false, _) => texts(rows, |row| {
            Some(choose(row)).filter(|it| *it != Value::Null).map(|it| it.to_string())
        }),
    }
}

impl Function {
    /// The parser has checked the number of arguments. A null, an overflow and a division by 0 give null.
    pub fn apply(&self, rows: usize, arguments: &[Argument]) -> Result<ArrayRef, &'static str> {
        let cell = |argument: usize, row| arguments[argument].1.get(row);
        Ok(match self {
            Self::Text(text) => texts(rows, |_| Some(text)),
            &Self::Number(Number::Fraction(number)) => {
                Arc::new(Float64Array::from_value(number, rows))
            }
            &Self::Number(Number::Whole(number)) => Arc::new(Int64Array::from_value(
                number.try_into().map_err(|_| "this number is too large")?,
                rows,
            )),
            Self::Arithmetic(_) if !arguments.iter().all(is_number) => {
                return Err("this needs numbers on both sides; concat(A, B) joins text");
            }
            &Self::Arithmetic(sign) if sign == '/' || arguments.iter().any(is_float) => {
                let result = |row| match (float(cell(0, row))?, sign, float(cell(1, row))?) {
                    (a, '+', b) => Some(a + b),
                    (a, '-', b) => Some(a - b),
                    (a, '*', b) => Some(a * b),
                    (a, _, b) => Some(a / b).filter(|it| it.is_finite()),
                };
                Arc::new(Float64Array::from_iter((0..rows).map(result)))
            }
            &Self::Arithmetic(sign) => {
                let result = |row| match (whole(cell(0, row))?, sign, whole(cell(1, row))?) {
                    (a, '+', b) => a.checked_add(b),
                    (a, '-', b) => a.checked_sub(b),
                    (a, _, b) => a.checked_mul(b),
                };
                Arc::new(Int64Array::from_iter((0..rows).map(result)))
            }
            Self::Extract(regex) => map_text(rows, arguments[0], |text| {
                let groups = regex.captures(text)?;
                Some(groups.iter().skip(1).flatten().next().or(groups.get(0))?.as_str().to_owned())
            }),
            Self::Replace(regex, with) => {
                map_text(rows, arguments[0], |it| Some(regex.replace_all(it, with).into()))
            }
            Self::Lower => map_text(rows, arguments[0], |text| Some(text.to_lowercase())),
            Self::Concat => texts(rows, |row| {
                Some(String::from_iter(arguments.iter().map(|it| it.1.get(row).to_string())))
            }),
            Self::Coalesce => chosen(rows, arguments, |row| {
                arguments
                    .iter()
                    .map(|it| it.1.get(row))
                    .find(|it| *it != Value::Null)
                    .unwrap_or(Value::Null)
            }),
            Self::If if *arguments[0].0.data_type() != DataType::Boolean => {
                return Err("`if` needs a test first, as in if(size > 4096, \"large\", \"small\")");
            }
            Self::If => chosen(rows, &arguments[1..], |row| {
                cell(if cell(0, row) == Value::Bool(true) { 1 } else { 2 }, row)
            }),
        })
    }
}
