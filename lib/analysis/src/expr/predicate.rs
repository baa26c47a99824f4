//! Works out for which rows an expression holds.
//!
//! A test of a null fails, and so its negation holds: an expression and its `not` part the rows.

use std::cmp::Ordering;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::DataType;
use perfpipe_calltree::lists_column;
use perfpipe_table::columns::{FILE, STACK};
use perfpipe_table::convert::{instant, nanoseconds};
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, Value, Values, with_columns};

use super::pattern::MatchCache;
use super::syntax::{Computed, Expression, Node, Operand, Test};
use super::thresholds::thresholds;
use super::tokens::{ExpressionError, Number, number};
use crate::derive::{base_name, suffixes};
use crate::keys::{self, KeyError};

/// An expression whose keys are those of one table.
pub(crate) struct Predicate {
    expression: Expression,
    /// The proper name of each of the expression's keys, with those that it computes.
    names: Vec<String>,
    /// The same without those.
    pub keys: Vec<String>,
    /// What each key's test said of the texts so far.
    caches: Vec<MatchCache>,
}

/// One batch under test.
struct Evaluation<'a> {
    expression: &'a Expression,
    rows: usize,
    columns: Vec<Column>,
}

struct Column {
    array: ArrayRef,
    /// What patterns and messages see.
    shown: Values,
    /// What is compared: durations and timestamps are nanoseconds here.
    values: Values,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    Instant,
    /// Text that starts with a path. A test sees its base name, unless it mentions a folder.
    Source,
}

impl Predicate {
    pub fn new(expression: Expression, columns: &[String]) -> Result<Self> {
        let resolve = |(key, at): &(String, usize)| match keys::resolve_column(key, columns) {
            Err(error @ KeyError::Missing { .. }) => Err(anyhow::Error::from(error)),
            Err(error) => {
                let is_operand =
                    expression.source[..*at].trim_end().ends_with(['=', '<', '>', ',']);
                let hint = if is_operand { "text needs quotes, and this is an " } else { "" };
                Err(ExpressionError::new(&expression.source, *at, format!("{hint}{error}")).into())
            }
            Ok(key) => Ok(key.to_owned()),
        };
        let (mut names, mut keys) = (Vec::new(), Vec::new());
        for (key, computed) in expression.keys.iter().zip(&expression.computed) {
            names.push(if computed.is_some() { key.0.clone() } else { resolve(key)? });
            keys.extend(names.last().filter(|_| computed.is_none()).cloned());
        }
        Ok(Self {
            caches: names.iter().map(|_| MatchCache::default()).collect(),
            names,
            keys,
            expression,
        })
    }

    /// The values of a key of whole numbers from which on its tests give another answer.
    pub fn thresholds(&self, key: &str) -> Vec<i64> {
        thresholds(&self.expression, |place| self.names[place] == key)
    }

    /// For a batch that has every key as a column.
    pub fn holds(&mut self, batch: &RecordBatch) -> Result<Vec<bool>> {
        Ok(self.evaluate(batch)?.0)
    }

    /// The column of an expression for a value.
    pub fn column(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        Ok(self.evaluate(batch)?.1.expect("a value has a key"))
    }

    /// Where the expression holds, and its last key.
    fn evaluate(&mut self, batch: &RecordBatch) -> Result<(Vec<bool>, Option<ArrayRef>)> {
        // A stack is tested as the JSON of its list.
        let stack =
            batch.column_by_name(STACK).filter(|_| self.keys.iter().any(|key| key == STACK));
        let batch = &with_columns(batch, stack.and_then(lists_column).map(|lists| (STACK, lists)));
        let (expression, rows) = (&self.expression, batch.num_rows());
        let mut evaluation = Evaluation { expression, rows, columns: Vec::new() };
        for ((key, computed), (_, at)) in
            self.names.iter().zip(&expression.computed).zip(&expression.keys)
        {
            let array: ArrayRef = match computed {
                None => {
                    batch.column_by_name(key).expect("the keys were resolved and derived").clone()
                }
                Some(Computed::Test(node)) => {
                    Arc::new(BooleanArray::from(evaluation.node(node, &mut self.caches)?))
                }
                Some(Computed::Call(function, arguments)) => {
                    let columns = arguments.iter().map(|&it| &evaluation.columns[it]);
                    let result = function
                        .apply(rows, &Vec::from_iter(columns.map(|it| (&it.array, &it.values))));
                    result
                        .map_err(|problem| ExpressionError::new(&expression.source, *at, problem))?
                }
            };
            let kind = match array.data_type() {
                DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => Kind::Instant,
                _ if keys::names_files(key) && key != FILE => Kind::Source,
                _ => Kind::Plain,
            };
            let (shown, values) =
                (Values::new(key, &array)?, Values::new(key, &nanoseconds(&array)?)?);
            evaluation.columns.push(Column { array, shown, values, kind });
        }
        let holds = evaluation.node(&expression.root, &mut self.caches)?;
        Ok((holds, evaluation.columns.pop().map(|it| it.array)))
    }
}

impl Evaluation<'_> {
    fn node(&self, node: &Node, caches: &mut [MatchCache]) -> Result<Vec<bool>, ExpressionError> {
        let (nodes, start) = match node {
            Node::Test(key, test) => return self.test(*key, test, &mut caches[*key]),
            Node::Not(inner) => {
                return Ok(self.node(inner, caches)?.into_iter().map(|it| !it).collect());
            }
            Node::All(nodes) => (nodes, true),
            Node::Any(nodes) => (nodes, false),
        };
        let mut holds = vec![start; self.rows];
        for node in nodes {
            let pairs = holds.iter_mut().zip(self.node(node, caches)?);
            pairs.for_each(|(all, one)| *all = if start { *all & one } else { *all | one });
        }
        Ok(holds)
    }

    fn test(
        &self,
        key: usize,
        test: &Test,
        cache: &mut MatchCache,
    ) -> Result<Vec<bool>, ExpressionError> {
        let Column { array, shown, values, kind } = &self.columns[key];
        let (kind, values) = (*kind, if let Test::Matches(_) = test { shown } else { values });
        let (name, at) = &self.expression.keys[key];
        let operands = if let Test::Compares(_, operands) = test { &operands[..] } else { &[] };
        // A column of nulls may have any type.
        if let Some(row) = (0..self.rows).find(|&row| values.get(row) != Value::Null) {
            let (sample, example) = (values.get(row), shown.get(row));
            let fault =
                |at, problem| Err(ExpressionError::new(&self.expression.source, at, problem));
            if matches!(test, Test::Holds) && !matches!(sample, Value::Bool(_)) {
                return fault(
                    *at,
                    format!(
                        "`{name}` is neither true nor false; compare it with ==, <, ~, in or is null"
                    ),
                );
            }
            if let Some((at, _)) =
                operands.iter().find(|(_, operand)| !self.suits(sample, kind, test, operand))
            {
                return fault(
                    *at,
                    format!(
                        "this cannot be compared with `{name}`, which has values such as `{example}`"
                    ),
                );
            }
        }
        let judge = |value: Value, row: usize| match (test, value) {
            (Test::IsNull, _) => value == Value::Null,
            (Test::Holds, _) => value == Value::Bool(true),
            (Test::Matches(_), Value::Null) => false,
            (Test::Matches(regex), Value::Text(text)) => regex.is_match(text),
            (Test::Matches(regex), other) => regex.is_match(&other.to_string()),
            (Test::Compares(orderings, _), _) => operands.iter().any(|(_, operand)| {
                self.compare(value, kind, operand, row).is_some_and(|it| orderings.contains(&it))
            }),
        };
        let has_keys = operands.iter().any(|it| matches!(it.1, Operand::Key(_)));
        let names_folder = match test {
            Test::Matches(regex) => regex.as_str().contains('/'),
            _ => operands
                .iter()
                .any(|it| matches!(&it.1, Operand::Text(text, _) if text.contains('/'))),
        };
        let judge = |value: Value, row: usize| match (kind, value) {
            (Kind::Source, Value::Text(text)) if names_folder => {
                suffixes(text).any(|end| judge(Value::Text(end), row))
            }
            (Kind::Source, Value::Text(text)) if !has_keys => {
                judge(Value::Text(base_name(text)), row)
            }
            _ => judge(value, row),
        };
        let text = Text::of(array);
        if text.dictionary().next().is_none() || has_keys {
            return Ok((0..self.rows).map(|row| judge(values.get(row), row)).collect());
        }
        let (verdicts, of_null) =
            (cache.matches(text, |it| judge(Value::Text(it), 0)), judge(Value::Null, 0));
        Ok((0..self.rows).map(|row| text.key(row).map_or(of_null, |key| verdicts[key])).collect())
    }

    fn suits(&self, sample: Value, kind: Kind, test: &Test, operand: &Operand) -> bool {
        match (sample, operand) {
            (_, Operand::Null) => true,
            // Tags are text even when they are digits, and as text 10 would be less than 9.
            (Value::Text(_), Operand::Number(..)) => {
                matches!(test, Test::Compares([Ordering::Equal], _))
            }
            (_, Operand::Key(other))
                if (kind == Kind::Instant) != (self.columns[*other].kind == Kind::Instant) =>
            {
                false
            }
            (_, Operand::Key(other)) => (0..self.rows)
                .find(|&row| self.columns[*other].values.get(row) != Value::Null)
                .is_none_or(|row| self.compare(sample, kind, operand, row).is_some()),
            _ => self.compare(sample, kind, operand, 0).is_some(),
        }
    }

    fn compare(&self, value: Value, kind: Kind, operand: &Operand, row: usize) -> Option<Ordering> {
        let of_number = |number| match number {
            Number::Whole(whole) => Value::Int(whole),
            Number::Fraction(fraction) => Value::Float(fraction),
        };
        let other = match (value, operand) {
            (_, Operand::Null) => return (value == Value::Null).then_some(Ordering::Equal),
            (_, Operand::Key(key)) => self.columns[*key].values.get(row),
            (_, &Operand::Text(_, instant)) if kind == Kind::Instant => Value::Int(instant?.into()),
            _ if kind == Kind::Instant => return None,
            (Value::Text(_), Operand::Text(text, _) | Operand::Number(_, text)) => {
                Value::Text(text)
            }
            (_, Operand::Text(text, _)) => of_number(number(text)?),
            (_, Operand::Number(number, _)) => of_number(*number),
            (_, Operand::Bool(flag)) => Value::Bool(*flag),
        };
        let plain = |value| {
            if let Value::Address(address) = value { Value::Int(address.into()) } else { value }
        };
        match (plain(value), plain(other)) {
            // A text format has no type for a user's timestamps.
            (Value::Text(a), Value::Text(b)) => {
                match instant(b).and_then(|b| Some((instant(a)?, b))) {
                    Some((a, b)) => Some(a.cmp(&b)),
                    None => Some(a.cmp(b)),
                }
            }
            (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(&b)),
            (Value::Int(a), Value::Int(b)) => Some(a.cmp(&b)),
            (Value::Int(a), Value::Float(b)) => (a as f64).partial_cmp(&b),
            (Value::Float(a), Value::Int(b)) => a.partial_cmp(&(b as f64)),
            (Value::Float(a), Value::Float(b)) => a.partial_cmp(&b),
            _ => None,
        }
    }
}
