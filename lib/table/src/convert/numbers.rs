//! Numbers as programs and spreadsheets write them.

use anyhow::{Context, Result, anyhow, bail, ensure};

pub(super) const ROUNDED: &str = "was rounded to a float; have the tool that wrote it keep 64-bit \
                                  integers (in a spreadsheet, format the cells as numbers; in \
                                  pandas, read with dtype_backend=\"pyarrow\")";

/// What separates thousands. A dot does too, but it may also start a fraction.
const SEPARATORS: [char; 6] = [',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The number in `1,200,000`, or in India's `12,00,000`.
fn ungrouped(text: &str, separator: char) -> Option<i128> {
    let groups: Vec<&str> = text.strip_prefix('-').unwrap_or(text).split(separator).collect();
    let [first, middle @ .., last] = &groups[..] else { return None };
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && middle.iter().all(|it| it.len() == 3 || it.len() == 2 && separator == ',')
        && last.len() == 3;
    is_grouped.then(|| text.replace(separator, "").parse().ok())?
}

/// Whether the cell is like `1.200.000`, which shows what the dot in its neighbour `4.800` means.
pub(super) fn has_dotted_thousands(text: &str) -> bool {
    text.matches('.').nth(1).is_some() && ungrouped(text.trim(), '.').is_some()
}

pub fn whole_number(text: &str) -> Result<i128> {
    if let Ok(number) = text.parse() {
        return Ok(number);
    }
    if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        let number = u64::from_str_radix(digits, 16).map(i128::from);
        return number.with_context(|| format!("`{text}` is not a hexadecimal number"));
    }
    let separators = SEPARATORS.into_iter().chain(has_dotted_thousands(text).then_some('.'));
    if let Some(number) = separators.filter_map(|it| ungrouped(text, it)).next() {
        return Ok(number);
    }
    ensure!(
        ungrouped(text, '.').is_none(),
        "`{text}` is ambiguous; write whole numbers without separators"
    );
    if let Some((digits, fraction)) = text.rsplit_once(['.', ','])
        && !fraction.is_empty()
        && fraction.bytes().all(|digit| digit == b'0')
        && let Some(number) = digits
            .parse()
            .ok()
            .or_else(|| [',', '.', ' '].iter().find_map(|&it| ungrouped(digits, it)))
    {
        ensure!(number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS, "{text} {ROUNDED}");
        return Ok(number);
    }
    match float(text) {
        Ok(_) if text.contains(['e', 'E']) => bail!("{text} {ROUNDED}"),
        _ => bail!("`{text}` is not a whole number; write digits alone, or 0x and hex digits"),
    }
}

pub(super) fn integer(text: &str) -> Result<i64> {
    i64::try_from(whole_number(text)?).map_err(|_| anyhow!("{text} does not fit in 64 bits"))
}

pub(super) fn address(text: &str) -> Result<u64> {
    u64::try_from(whole_number(text)?).map_err(|_| anyhow!("{text} is not a 64-bit address"))
}

/// Nearly every float is a percentage, so a comma in one starts its fraction.
pub fn float(text: &str) -> Result<f64> {
    let number = text.strip_suffix('%').unwrap_or(text).trim_end();
    let parsed = number.parse().or_else(|_| number.replacen(',', ".", 1).parse());
    parsed.map_err(|_| anyhow!("`{text}` is not a number; write it like 12.5"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_may_be_grouped() {
        let texts = "1,200,000|1.200.000|1 200 000|1\u{202f}200\u{202f}000|1'200'000|12,00,000|\
                     1200000.0|1200000,00|1,200,000.00|1.200.000,00";
        texts.split('|').for_each(|it| assert_eq!(whole_number(it).unwrap(), 1_200_000, "{it}"));
        assert_eq!(whole_number("-4,800").unwrap(), -4800);
    }

    #[test]
    fn fractions_and_rounded_numbers_are_not_whole() {
        for text in ["4.800", "1.000", "1,5", "0,500", "12,34,5", "1.2E+09", "1,2E+09", "1,,000"] {
            assert!(whole_number(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_percentage_may_have_its_sign_and_a_decimal_comma() {
        assert_eq!(["12.5", "12.50%", "12,5", "12,50 %"].map(|it| float(it).unwrap()), [12.5; 4]);
    }
}
