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

/// Appends what `{percent:.2}%` gives, several times faster.
pub(crate) fn push_percent(out: &mut String, percent: f64) {
    let scaled = percent * 100.0;
    let hundredths = (scaled + 0.5) as u32;
    // The product is rounded, so near a tie only the exact algorithm knows which way to go.
    let is_clear = (scaled - f64::from(hundredths)).abs() < 0.499;
    if !is_clear || percent.is_sign_negative() || hundredths >= 100_000 {
        return out.push_str(&format!("{percent:.2}%"));
    }
    let digit = |power: u32| char::from(b'0' + (hundredths / power % 10) as u8);
    out.extend([10_000, 1000].into_iter().filter(|&power| hundredths >= power).map(digit));
    out.extend([digit(100), '.', digit(10), digit(1), '%']);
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
    fn percentages_read_as_the_standard_library_writes_them() {
        let odd = [-0.0, -1.5, 0.125, 1.005, 999.996, 1e12, f64::NAN, f64::INFINITY];
        for percent in (0..30_000)
            .map(|it| f64::from(it) / 200.0)
            .chain((0..999).map(|it| f64::from(it) / 7.0))
            .chain(odd)
        {
            let mut text = String::new();
            push_percent(&mut text, percent);
            assert_eq!(text, format!("{percent:.2}%"));
        }
    }

    #[test]
    fn thousands_are_set_apart() {
        let numbers = [0, 999, 1000, -999, -123_456, 12_345_678].map(grouped);
        assert_eq!(numbers, ["0", "999", "1,000", "-999", "-123,456", "12,345,678"]);
    }
}
