//! Tells the rows of totals that a spreadsheet adds from rows of data.
//!
//! Neither the label nor the figure is proof alone. A function may be called `sum`, and it may weigh
//! as much as the rows above it.

use anyhow::{Result, bail};
use csv::ByteRecord;

use perfpipe_table::columns::{COUNT, EVENT, OVERHEAD, PERIOD, find_loosely, summed_weight};
use perfpipe_table::convert::numbers::{float, whole_number};

/// What spreadsheets and pandas call such a row, in some languages.
const LABELS: &str = "total totals subtotal sum all overall result gesamt gesamtergebnis summe \
                      ergebnis somme totale totaal suma soma summa razem итого всего 合計 合计 总计";

/// The sums of `count` and `period` over some rows.
#[derive(Clone, Copy, Default)]
struct Sums {
    weights: [i128; 2],
    rows: usize,
}

impl Sums {
    fn add(&mut self, weights: [Option<i128>; 2]) {
        for (sum, weight) in self.weights.iter_mut().zip(weights) {
            *sum = sum.saturating_add(weight.unwrap_or(0));
        }
        self.rows += 1;
    }

    /// Whether there is a weight, and `holds` for each and its sum.
    fn compare(&self, weights: [Option<i128>; 2], holds: fn(i128, i128) -> bool) -> bool {
        let mut pairs = weights.into_iter().zip(self.weights).filter_map(|it| Some((it.0?, it.1)));
        pairs.clone().any(|(_, sum)| sum != 0) && pairs.all(|(weight, sum)| holds(weight, sum))
    }

    fn equals(&self, weights: [Option<i128>; 2]) -> bool {
        self.compare(weights, |weight, sum| weight == sum)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    None,
    /// One that a function could have: `sum`.
    LowerCase,
    /// `Total`, `Grand Total`, or the `app Total` of a group.
    Heading,
}

impl Label {
    fn of(cell: &str) -> Self {
        let cell = cell.trim_end_matches(':');
        let is_label = |word: &str| LABELS.split(' ').any(|it| it == word.to_lowercase());
        let words: Vec<&str> = cell.split_whitespace().take(4).collect();
        match words[..] {
            [word] if is_label(word) && word.starts_with(char::is_lowercase) => Label::LowerCase,
            [word, ..] | [.., word] if words.len() < 4 && is_label(word) => Label::Heading,
            _ => Label::None,
        }
    }
}

pub(super) struct TotalsFinder {
    /// The indices of `count` and `period`, of `overhead`, and of `event`.
    weights: [Option<usize>; 2],
    overhead: Option<usize>,
    event: Option<usize>,
    /// All rows of data so far, and those since the last row of totals.
    all: Sums,
    group: Sums,
    /// The sum of `overhead`.
    percent: f64,
    /// For each column, whether every row so far has text there.
    is_filled: Vec<bool>,
    /// The line and the weights of a first row that is labelled like totals.
    first: Option<(u64, [Option<i128>; 2])>,
}

impl TotalsFinder {
    pub fn new(names: &[String]) -> Self {
        let index = |wanted: &str| {
            let named = |it: &String| find_loosely(it).is_some_and(|it| it.name == wanted);
            let summed = |it: &String| summed_weight(it) == Some(wanted);
            names.iter().position(named).or_else(|| names.iter().position(summed))
        };
        Self {
            weights: [COUNT, PERIOD].map(index),
            overhead: index(OVERHEAD),
            event: index(EVENT),
            all: Sums::default(),
            group: Sums::default(),
            percent: 0.0,
            is_filled: vec![true; names.len()],
            first: None,
        }
    }

    /// Takes the next row. It is an error if that could be either.
    pub fn is_totals(&mut self, record: &ByteRecord, line: u64) -> Result<bool> {
        if self.weights == [None; 2] {
            return Ok(false);
        }
        let weights = self.weights.map(|index| whole_number(cell(record, index?)).ok());
        let percent = self.overhead.and_then(|index| float(cell(record, index)).ok());
        let is_heavy = |sums: &Sums| sums.compare(weights, |it, sum| it >= sum - sum / 10);
        if self.all.rows == 0 {
            self.first = self.is_lone_label(record).then_some((line, weights));
        } else if weights == [None; 2] || is_heavy(&self.group) || is_heavy(&self.all) {
            let Some(is_totals) = self.judge(record, weights, percent) else {
                bail!(ambiguous(line, "above"))
            };
            if is_totals {
                self.group = Sums::default();
                return Ok(true);
            }
        }
        self.all.add(weights);
        self.group.add(weights);
        self.percent += percent.unwrap_or(0.0);
        self.is_filled.iter_mut().zip(record).for_each(|(all, cell)| *all &= !cell.is_empty());
        Ok(false)
    }

    /// Totals at the top show only once all the rows are in.
    pub fn check_first_row(&self) -> Result<()> {
        match self.first {
            Some((line, weights))
                if self.all.rows > 2 && self.all.equals(weights.map(|it| it?.checked_mul(2))) =>
            {
                bail!(ambiguous(line, "below"))
            }
            _ => Ok(()),
        }
    }

    /// For a row with no weight, or about as much as those above. `None` if it could be either.
    fn judge(
        &self,
        record: &ByteRecord,
        weights: [Option<i128>; 2],
        percent: Option<f64>,
    ) -> Option<bool> {
        let (label, texts) = (label(record), texts(record).count());
        let lacks = |index: usize| self.is_filled[index] && cell(record, index).is_empty();
        let has_gaps = (0..self.is_filled.len()).any(lacks);
        let Some(above) = [self.all, self.group].into_iter().find(|it| it.equals(weights)) else {
            // A formula has no figure, and that of a filtered or rounded sheet is a little off.
            return match (label, weights) {
                (Label::LowerCase | Label::Heading, [None, None]) if texts <= 3 => Some(true),
                (Label::Heading, _) if texts == 1 && self.group.rows > 1 => None,
                _ => Some(false),
            };
        };
        let is_hundred = |percent: f64| (percent - 100.0).abs() < 0.5;
        let fits = |percent: f64| self.percent + percent < 100.5;
        let is_several = above.rows > 1;
        match label {
            Label::None if !is_several => Some(false),
            Label::None if texts > 1 || !self.event.map_or(texts == 0 || has_gaps, lacks) => {
                Some(false)
            }
            // A line of a report has every key, and a share that the lines above have left over.
            _ if texts > 1 && !has_gaps && percent.is_some_and(fits) => Some(false),
            Label::LowerCase if texts > 1 => Some(false),
            _ if is_hundred(self.percent) && percent.is_none_or(is_hundred) => Some(true),
            Label::Heading if has_gaps || is_several => Some(true),
            Label::LowerCase if has_gaps && texts == 1 => Some(true),
            _ if texts > 1 || percent.is_some() => Some(false),
            Label::LowerCase if !is_several => Some(false),
            _ => None,
        }
    }

    fn is_lone_label(&self, record: &ByteRecord) -> bool {
        let has_event = self.event.is_some_and(|it| Label::of(cell(record, it)) == Label::None);
        label(record) == Label::Heading && (!has_event || texts(record).count() == 1)
    }
}

fn ambiguous(line: u64, side: &str) -> String {
    format!(
        "line {line} may be a row of totals, since it weighs as much as the rows {side} it; remove \
         it, or if it is data, swap it with another row"
    )
}

fn cell(record: &ByteRecord, index: usize) -> &str {
    record.get(index).and_then(|cell| str::from_utf8(cell).ok()).unwrap_or_default().trim()
}

/// The cells that are neither empty nor numbers.
fn texts(record: &ByteRecord) -> impl Iterator<Item = &str> {
    let cells = (0..record.len()).map(|index| cell(record, index));
    cells.filter(|it| !it.is_empty() && whole_number(it).is_err() && float(it).is_err())
}

fn label(record: &ByteRecord) -> Label {
    texts(record).map(Label::of).max().unwrap_or(Label::None)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines that are totals, in a table whose lines are separated by `|`. `None` if one could be either.
    fn totals(table: &str) -> Option<Vec<u64>> {
        let mut lines = table.split('|').map(|line| line.split(',').collect::<Vec<_>>());
        let names: Vec<String> = lines.next()?.into_iter().map(Into::into).collect();
        let (mut finder, mut found) = (TotalsFinder::new(&names), Vec::new());
        for (line, cells) in (2..).zip(lines) {
            found.extend(finder.is_totals(&cells.into(), line).ok()?.then_some(line));
        }
        finder.check_first_row().ok().map(|()| found)
    }

    #[test]
    fn rows_of_totals_are_found() {
        for (table, lines) in [
            ("sym,period|a,2|b,3|Total,5", &[4][..]),
            ("sym,Sum of period|a,2|b,3|Grand Total,5", &[4]),
            ("sym,event,period|a,c,2|sum,,2", &[3]),
            ("event,sym,period|c,a,2|c,b,3|,Gesamt:,5", &[4]),
            ("sym,period|a,2|b,3|Total,=SUM(B2:B3)", &[4]),
            ("sym,event,period,overhead|a,c,2,40|b,c,3,60|Yhteensä,,5,100", &[4]),
            ("sym,period,overhead|a,2,40|b,3,60|,5,100", &[4]),
            ("dso,sym,count|x,a,2|x Total,,2|y,b,3|y Total,,3|Grand Total,,5", &[3, 5, 6]),
        ] {
            assert_eq!(totals(table).as_deref(), Some(lines), "{table}");
        }
    }

    #[test]
    fn functions_are_data_whatever_they_are_called_and_weigh() {
        for table in [
            "sym,period|a,10|sum,10",
            "sym,period|a,1|b,1|c,2",
            "sym,period|total,2|b,1|c,1",
            "sym,period|a,1|b,1|sum,7",
            "sym,period,overhead|a,1,25|b,1,25|sum,2,50",
            "sym,event,period|a,c,1|b,c,1|total,c,2",
            "sym,event,period|a,c,1|Sum,c,1",
            "sym,event,period,overhead|a,c,1,25|b,c,1,25|Sum,c,2,50",
            "sym,event,period,overhead|Sum,c,2,50|a,c,1,25|b,c,1,25",
            "sym,event,period,overhead|a,c,1,100|sum,d,1,100",
            "dso,sym,event,period|x,a,c,1|x,b,c,1|,,c,2",
        ] {
            assert_eq!(totals(table), Some(Vec::new()), "{table}");
        }
    }

    #[test]
    fn a_row_that_could_be_either_is_an_error() {
        for table in [
            "sym,period|a,1|b,1|sum,2",
            "sym,period|a,1|b,1|,2",
            "dso,sym,period|x,a,1|x,b,3|x,,4",
            "sym,period|a,50|b,50|Total,99",
            "sym,period|Total,5|a,2|b,3",
        ] {
            assert_eq!(totals(table), None, "{table}");
        }
    }
}
