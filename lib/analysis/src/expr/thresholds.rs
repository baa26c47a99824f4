//! Finds the values of a key at which the comparisons of an expression change their answers.

use std::cmp::Ordering;

use super::functions::Function;
use super::syntax::{Computed, Expression, Node, Operand, Test};
use super::tokens::{Number, number};

/// A value that is `slope` times the key, plus `constant`.
#[derive(Clone, Copy)]
struct Linear {
    slope: f64,
    constant: f64,
}

impl Linear {
    fn of(number: Number) -> Self {
        let constant = match number {
            Number::Whole(whole) => whole as f64,
            Number::Fraction(fraction) => fraction,
        };
        Self { slope: 0.0, constant }
    }

    fn times(self, factor: f64) -> Self {
        Self { slope: self.slope * factor, constant: self.constant * factor }
    }

    fn apply(self, sign: char, other: Self) -> Option<Self> {
        match sign {
            '+' => Some(Self {
                slope: self.slope + other.slope,
                constant: self.constant + other.constant,
            }),
            '-' => self.apply('+', other.times(-1.0)),
            '*' if self.slope == 0.0 => Some(other.times(self.constant)),
            '*' if other.slope == 0.0 => Some(self.times(other.constant)),
            '/' if other.slope == 0.0 => Some(self.times(other.constant.recip())),
            _ => None,
        }
    }

    /// The first whole key at which its comparison with 0 has another answer. `None` for equality.
    fn threshold(self, orderings: &[Ordering]) -> Option<i64> {
        let root = Some(-self.constant / self.slope).filter(|it| it.is_finite())?;
        let root = if (root - root.round()).abs() < 1e-3 { root.round() } else { root };
        let changes_at_zero = match orderings {
            [Ordering::Equal] => return None,
            [Ordering::Less] | [Ordering::Greater, Ordering::Equal] => self.slope > 0.0,
            _ => self.slope < 0.0,
        };
        Some(if changes_at_zero { root.ceil() } else { root.floor() + 1.0 } as i64)
    }
}

/// `is_key` takes a place in the expression's keys.
pub(super) fn thresholds(expression: &Expression, is_key: impl Fn(usize) -> bool) -> Vec<i64> {
    let (mut values, mut nodes) = (Vec::<Option<Linear>>::new(), vec![&expression.root]);
    for (place, computed) in expression.computed.iter().enumerate() {
        values.push(match computed {
            None => is_key(place).then_some(Linear { slope: 1.0, constant: 0.0 }),
            Some(Computed::Call(Function::Number(it), _)) => Some(Linear::of(*it)),
            Some(Computed::Call(Function::Arithmetic(sign), arguments)) => {
                let both = values[arguments[0]].zip(values[arguments[1]]);
                both.and_then(|(left, right)| left.apply(*sign, right))
            }
            Some(Computed::Call(..)) => None,
            Some(Computed::Test(node)) => {
                nodes.push(node);
                None
            }
        });
    }
    let value = |operand: &Operand| match operand {
        Operand::Key(place) => values[*place],
        Operand::Number(it, _) => Some(Linear::of(*it)),
        Operand::Text(text, _) => number(text).map(Linear::of),
        Operand::Bool(_) | Operand::Null => None,
    };
    let mut found = Vec::new();
    while let Some(node) = nodes.pop() {
        match node {
            Node::Any(inner) | Node::All(inner) => nodes.extend(inner),
            Node::Not(inner) => nodes.push(inner),
            Node::Test(tested, Test::Compares(orderings, operands)) => {
                let differences =
                    operands.iter().filter_map(|it| values[*tested]?.apply('-', value(&it.1)?));
                found.extend(differences.filter_map(|it| it.threshold(orderings)));
            }
            Node::Test(..) => {}
        }
    }
    found
}
