//! Numbers as a reader sees them.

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

pub(crate) fn duration(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        1e9.. => format!("{:.2} s", nanoseconds / 1e9),
        1e6.. => format!("{:.1} ms", nanoseconds / 1e6),
        1e3.. => format!("{:.1} µs", nanoseconds / 1e3),
        _ => format!("{nanoseconds} ns"),
    }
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
