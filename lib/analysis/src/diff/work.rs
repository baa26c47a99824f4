//! How much work a run did, for `pdiff --per`.

use anyhow::{Context, Result, bail, ensure};
use perfpipe_calltree::take_rows;
use perfpipe_table::columns::EVENT;
use perfpipe_table::view::{Text, Weights};
use perfpipe_table::{RecordBatch, Value, Values};

use crate::events::is_event;

/// The count of the event with a name, or else the one value of the column with that name.
pub(super) struct Work {
    name: String,
    of_event: Option<f64>,
    /// The first two that differ.
    of_column: Vec<String>,
}

impl Work {
    pub fn new(name: String) -> Self {
        Self { name, of_event: None, of_column: Vec::new() }
    }

    /// The rows of the other events.
    pub fn take_from(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (events, weights, mut others) =
            (Text::new(batch, EVENT), Weights::new(batch), Vec::new());
        let is_work = Vec::from_iter(events.dictionary().map(|it| is_event(it, &self.name)));
        for row in 0..batch.num_rows() {
            if events.key(row).is_some_and(|key| is_work[key]) {
                let period = weights.get(row).period.saturating_add(weights.losses(row).unsampled);
                *self.of_event.get_or_insert(0.0) += period as f64;
            } else {
                others.push(row as u32);
            }
        }
        if let Some(column) = batch.column_by_name(&self.name) {
            let (values, mut last) = (Values::new(&self.name, column)?, Value::Null);
            for value in
                (0..batch.num_rows()).map(|row| values.get(row)).filter(|it| *it != Value::Null)
            {
                if std::mem::replace(&mut last, value) != value && self.of_column.len() < 2 {
                    self.of_column
                        .extend(Some(value.to_string()).filter(|it| !self.of_column.contains(it)));
                }
            }
        }
        Ok(if others.len() == batch.num_rows() { batch.clone() } else { take_rows(batch, &others) })
    }

    pub fn end_run(&mut self) -> Result<f64> {
        let (name, values) = (&self.name, std::mem::take(&mut self.of_column));
        let amount = match (self.of_event.take(), &values[..]) {
            (Some(count), _) => count,
            (None, [one]) => one
                .trim()
                .parse()
                .ok()
                .with_context(|| format!("`{name}` is `{one}`, and --per needs a number"))?,
            (None, []) => bail!(
                "it has no event and no column `{name}`; record one with -e, or add `--tag {name}=NUMBER`"
            ),
            (None, _) => bail!(
                "`{name}` is both {}; --per needs one value for each run",
                values.join(" and ")
            ),
        };
        ensure!(
            amount > 0.0 && amount.is_finite(),
            "`{name}` is {amount}, and --per needs some work in every run"
        );
        Ok(amount)
    }
}
