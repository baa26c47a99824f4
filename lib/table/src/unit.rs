//! The column `unit`, and amounts as people read them.

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, RecordBatch};

use crate::columns::{EVENT, UNIT};
use crate::intern::{NONE, Strings};
use crate::view::Text;

/// What a period measures. A plain number has no unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    Bytes,
}

impl Unit {
    /// Its value in the column `unit`.
    pub fn name(self) -> &'static str {
        match self {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Bytes => "bytes",
        }
    }

    /// Any other text is no unit: a table may have had a column `unit` of its own.
    pub fn from_name(name: &str) -> Option<Self> {
        [Unit::Nanoseconds, Unit::Bytes].into_iter().find(|it| it.name().eq_ignore_ascii_case(name))
    }

    /// The unit that an event of this name has, for inputs that do not say.
    pub fn of_event(event: &str) -> Option<Self> {
        match event.split([':', '/']).next().unwrap_or(event) {
            "cpu" if event.contains('/') => None,
            "cpu-clock" | "task-clock" | "off-cpu" | "wall" | "cpu" | "delay" => {
                Some(Unit::Nanoseconds)
            }
            "duration_time" | "user_time" | "system_time" => Some(Unit::Nanoseconds),
            "space" | "alloc_space" | "inuse_space" | "max_rss" => Some(Unit::Bytes),
            _ => None,
        }
    }

    /// The amount in three digits and the largest multiple that it reaches: `1.29 s`, `14.6 MB`.
    /// Multiples are decimal, and time stays in seconds however long it is.
    pub fn format(self, amount: i64) -> String {
        let symbols: &[&str] = match self {
            Unit::Nanoseconds => &["ns", "µs", "ms", "s"],
            Unit::Bytes => &["B", "kB", "MB", "GB", "TB", "PB", "EB"],
        };
        let (mut scaled, mut multiple) = (amount as f64, 0);
        while scaled.abs() >= 999.5 && multiple + 1 < symbols.len() {
            (scaled, multiple) = (scaled / 1000.0, multiple + 1);
        }
        let decimals = match scaled.abs() {
            _ if multiple == 0 => 0,
            ..9.995 => 2,
            ..99.95 => 1,
            _ => 0,
        };
        format!("{scaled:.decimals$} {}", symbols[multiple])
    }

    /// A column of these units.
    pub fn column(units: impl IntoIterator<Item = Option<Unit>>) -> ArrayRef {
        let mut names = Strings::default();
        let ids = [Unit::Nanoseconds, Unit::Bytes].map(|unit| names.intern(unit.name()));
        names.column(units.into_iter().map(|unit| unit.map_or(NONE, |it| ids[it as usize])))
    }
}

/// The unit of each event of a table.
///
/// `unit` is no key. Rows of an older file, which lack it, are summed with those of a newer one.
#[derive(Clone, Debug, Default)]
pub struct EventUnits {
    has_column: bool,
    units: Vec<(Option<String>, Unit)>,
}

impl EventUnits {
    /// Fails if an event has two units, since its periods then do not add.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.has_column |= batch.column_by_name(UNIT).is_some();
        let (events, names) = (Text::new(batch, EVENT), Text::new(batch, UNIT));
        let units: Vec<Option<Unit>> = names.dictionary().map(Unit::from_name).collect();
        if units.iter().all(Option::is_none) {
            return Ok(());
        }
        let mut seen = vec![None; events.dictionary().count() + 1];
        for row in 0..batch.num_rows() {
            let Some(unit) = names.key(row).and_then(|key| units[key]) else { continue };
            if seen[events.key(row).map_or(0, |key| key + 1)].replace(unit) != Some(unit) {
                self.insert(events.get(row), unit)?;
            }
        }
        Ok(())
    }

    fn insert(&mut self, event: Option<&str>, unit: Unit) -> Result<()> {
        let known = self.get(event);
        ensure!(
            known.is_none_or(|known| known == unit),
            "some periods of {} are in nanoseconds and some in bytes; give the two different \
             names in the column `event`",
            event.unwrap_or("the input")
        );
        self.units.extend(known.is_none().then(|| (event.map(str::to_owned), unit)));
        Ok(())
    }

    /// The unit that the table gives the event.
    pub fn get(&self, event: Option<&str>) -> Option<Unit> {
        self.units.iter().find(|it| it.0.as_deref() == event).map(|it| it.1)
    }

    /// Whether some batch had the column.
    pub fn has_column(&self) -> bool {
        self.has_column
    }

    /// `unit` for a table of sums by event. `None` if the input lacked it, or the table has it as a key.
    pub fn column(&self, table: &RecordBatch) -> Option<(&'static str, ArrayRef)> {
        let events = Text::new(table, EVENT);
        let units: Vec<_> = events.dictionary().map(|event| self.get(Some(event))).collect();
        let unit = |row| events.key(row).map_or_else(|| self.get(None), |key| units[key]);
        (self.has_column && table.column_by_name(UNIT).is_none())
            .then(|| (UNIT, Unit::column((0..table.num_rows()).map(unit))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::batch_of;

    #[test]
    fn amounts_have_three_digits() {
        let times = [0, 999, 1000, 999_499, 999_500, 1_294_000_000, -12_340_000, 7_200_000_000_000];
        let expected =
            ["0 ns", "999 ns", "1.00 µs", "999 µs", "1.00 ms", "1.29 s", "-12.3 ms", "7200 s"];
        assert_eq!(times.map(|it| Unit::Nanoseconds.format(it)), expected);
        let sizes = [512, 9_996, 14_640_000, i64::MAX].map(|it| Unit::Bytes.format(it));
        assert_eq!(sizes, ["512 B", "10.0 kB", "14.6 MB", "9.22 EB"]);
    }

    fn table(rows: &[(&str, Option<&str>)]) -> RecordBatch {
        let mut strings = Strings::default();
        let events: Vec<u32> = rows.iter().map(|it| strings.intern(it.0)).collect();
        let units: Vec<u32> = rows.iter().map(|it| strings.intern_optional(it.1)).collect();
        batch_of(rows.len(), [(EVENT, strings.column(events)), (UNIT, strings.column(units))])
    }

    #[test]
    fn an_event_has_one_unit_whatever_else_the_column_holds() {
        let mut units = EventUnits::default();
        units
            .add(&table(&[("a", None), ("a", Some("bytes")), ("b", Some("cron.service"))]))
            .unwrap();
        assert_eq!([units.get(Some("a")), units.get(Some("b"))], [Some(Unit::Bytes), None]);
        let error = units.add(&table(&[("a", Some("nanoseconds"))])).unwrap_err();
        assert!(error.to_string().contains("of a are in nanoseconds and some in bytes"));
    }
}
