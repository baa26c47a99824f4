//! Numbers as a reader sees them.

use perfpipe_table::Unit;
use perfpipe_table::view::Losses;

/// The number with its noun, which is given in the singular: `1 sample`, `2 samples`.
pub fn counted(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", ending(count))
}

/// Like [`counted`], with the thousands set apart.
pub(crate) fn counted_in_groups(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as i64), ending(count as i64))
}

fn ending(count: i64) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// With commas between the thousands.
pub(crate) fn grouped(number: i64) -> String {
    let mut text = number.to_string();
    let sign = usize::from(number < 0);
    (sign + 1..text.len().saturating_sub(2)).rev().step_by(3).for_each(|at| text.insert(at, ','));
    text
}

/// A period in its unit, such as `1.29 s`, or else as the number that it is.
pub(crate) fn amount(period: i64, unit: Option<Unit>) -> String {
    unit.map_or_else(|| period.to_string(), |unit| unit.format(period))
}

/// What follows the name of an event: ` (1.29 s)`, or without a unit nothing.
pub(crate) fn in_parentheses(period: i64, unit: Option<Unit>) -> String {
    unit.map_or_else(String::new, |unit| format!(" ({})", unit.format(period)))
}

/// The percentage of all that the kernel counted, beside samples with this period.
pub fn unsampled_share(unsampled: i64, sampled: f64) -> f64 {
    100.0 * unsampled as f64 / (unsampled as f64 + sampled).max(1.0)
}

/// The figure for an unsampled period, with its share.
pub(crate) fn unsampled(figure: String, period: i64, sampled: f64) -> String {
    if period == 0 {
        "0".into()
    } else {
        format!("{figure} ({:.2}%)", unsampled_share(period, sampled))
    }
}

/// What ends a heading of one line, such as `, 3 lost, 2.50% unsampled`.
pub(crate) fn losses(Losses { lost, unsampled }: Losses, sampled: f64) -> String {
    let share = unsampled_share(unsampled, sampled);
    let parts = [(lost, format!(", {lost} lost")), (unsampled, format!(", {share:.2}% unsampled"))];
    parts.into_iter().filter(|part| part.0 != 0).map(|part| part.1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_set_apart() {
        let numbers = [0, 999, 1000, -999, -123_456, 12_345_678].map(grouped);
        assert_eq!(numbers, ["0", "999", "1,000", "-999", "-123,456", "12,345,678"]);
    }
}
