//! The figures at the head of a view, and the notes on what it leaves out.

use std::io::{self, Write};

use perfpipe_table::view::{Losses, Weight};

use super::markup::Escaped;
use super::periods::PeriodFormat;
use crate::diff::DiffTotals;
use crate::numbers::{grouped, unsampled, unsampled_share};

/// The percentage of samples from which a flaw is pointed out.
const WORRYING: f64 = 5.0;

/// The figures of one event, or of all.
#[derive(Default)]
pub(super) struct Facts {
    event: Option<String>,
    format: PeriodFormat,
    /// Each with its name, and whether it is shown as a warning.
    facts: Vec<(String, String, bool)>,
}

impl Facts {
    pub fn of_event(event: &str, format: PeriodFormat) -> Self {
        let mut facts = Self { event: Some(event.to_owned()), format, facts: Vec::new() };
        facts.add("Event", event.to_owned());
        facts
    }

    pub fn add(&mut self, name: &str, value: String) {
        self.facts.push((name.to_owned(), value, false));
    }

    fn add_period(&mut self, name: &str, period: i64) {
        self.add(name, self.format.format(period));
    }

    fn add_unsampled(&mut self, name: &str, period: i64, total: f64) {
        if period != 0 {
            let is_warning = unsampled_share(period, total) >= WORRYING;
            self.facts.push((
                name.to_owned(),
                unsampled(self.format.format(period), period, total),
                is_warning,
            ));
        }
    }

    /// `total` is the period that is 100%.
    pub fn add_weights(&mut self, Weight { count, period }: Weight, losses: Losses, total: f64) {
        let lost = losses.lost;
        self.add("Samples", grouped(count));
        self.add_period("Period", period);
        let share = 100.0 * lost as f64 / (lost as f64 + count as f64);
        let value = if lost == 0 { "0".into() } else { format!("{} ({share:.2}%)", grouped(lost)) };
        self.facts.push(("Lost".to_owned(), value, lost != 0));
        self.add_unsampled("Unsampled", losses.unsampled, total);
        if let share @ 0.001..99.995 = 100.0 * period as f64 / total {
            self.add("Of the profile", format!("{share:.2}%"));
        }
    }

    pub fn add_totals(&mut self, totals: &DiffTotals) {
        self.add_period("Before", totals.before);
        self.add_period("After", totals.after);
        self.add("Change", totals.change());
        self.add_unsampled("Unsampled before", totals.unsampled[0], totals.before as f64);
        self.add_unsampled("Unsampled after", totals.unsampled[1], totals.after as f64);
        if let Some(is_significant) = totals.is_significant {
            self.add("Significant", if is_significant { "yes" } else { "no" }.to_owned());
        }
    }

    /// The share of the samples that have a flaw.
    pub fn add_flaw(&mut self, name: &str, part: Weight, total: Weight) {
        let share = percent(part.period, total.period);
        self.facts.push((name.to_owned(), format!("{share:.2}%"), share >= WORRYING));
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.event {
            Some(event) => write!(out, r#"<dl class="facts" data-event="{}">"#, Escaped(event))?,
            None => write!(out, r#"<dl class="facts">"#)?,
        }
        for (name, value, is_warning) in &self.facts {
            let class = if *is_warning { r#" class="flaw""# } else { "" };
            write!(out, "<div{class}><dt>{}</dt><dd>{}</dd></div>", Escaped(name), Escaped(value))?;
        }
        writeln!(out, "</dl>")
    }
}

pub(super) fn write_note(out: &mut dyn Write, note: &str) -> io::Result<()> {
    writeln!(out, r#"<p class="note" role="note">{}</p>"#, Escaped(note))
}

pub(super) fn percent(part: i64, total: i64) -> f64 {
    if total == 0 { 0.0 } else { 100.0 * part as f64 / total as f64 }
}
