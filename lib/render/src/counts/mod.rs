//! Counts as `perf stat` lays them out: means over runs, or a block for each interval.

mod metrics;

use std::io::Write;

use anyhow::Result;
use perfpipe_analysis::UNKNOWN;
use perfpipe_table::columns::*;
use perfpipe_table::counts::{DURATION_TIME, MAX_RSS, MEASURED_BY_PSTAT, SYSTEM_TIME, USER_TIME};
use perfpipe_table::metadata::{self, Metadata};
use perfpipe_table::view::{Floats, Int64s, Text};
use perfpipe_table::{RecordBatch, Unit, printable};

use self::metrics::{Series, mean, metric};
use crate::look::columns_of;
use crate::numbers::grouped;

impl Series {
    /// The standard error of the mean, which is what perf shows.
    fn error(&self) -> Option<f64> {
        let (mean, runs) = (mean(&self.values)?, self.values.len() as f64);
        let squares: f64 = self.values.iter().map(|it| (it - mean).powi(2)).sum();
        (runs > 1.0).then(|| (squares / (runs - 1.0) / runs).sqrt())
    }

    fn variation(&self) -> String {
        let relative = self.error().zip(mean(&self.values).filter(|&it| it > 0.0));
        relative.map_or(String::new(), |(error, mean)| {
            format!("  ( +- {:5.2}% )", 100.0 * error / mean)
        })
    }

    fn name(&self) -> String {
        printable(
            &[Some(&*self.event), self.cgroup.as_deref()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" "),
        )
        .into_owned()
    }

    fn line(&self, all: &[Series], width: usize) -> String {
        let (value, unit) = match (mean(&self.values), self.unit) {
            (None, _) if self.shares.is_empty() => ("<not supported>".to_owned(), ""),
            (None, _) => ("<not counted>".to_owned(), ""),
            (Some(mean), Some(Unit::Nanoseconds)) => {
                let hundredths = (mean / 1e4).round() as i64;
                (format!("{}.{:02}", grouped(hundredths / 100), hundredths % 100), "msec")
            }
            (Some(mean), _) => (grouped(mean.round() as i64), ""),
        };
        let (name, metric) =
            (self.name(), metric(self, all).map_or(String::new(), |it| format!("# {it}")));
        let share = mean(&self.shares).filter(|&it| it < 0.9995 && !self.values.is_empty());
        let share = share.map_or(String::new(), |it| format!("  ({:.2}%)", 100.0 * it));
        let padding = " ".repeat(width.saturating_sub(columns_of(&name)));
        let line =
            format!("{value:>18} {unit:4} {name}{padding} {metric:42}{}{share}", self.variation());
        line.trim_end().to_owned()
    }
}

/// Takes the rows of `pstat`. It writes each interval as soon as that is complete.
#[derive(Default)]
pub struct CountsWriter {
    series: Vec<Series>,
    /// The end of the interval at hand.
    time: Option<i64>,
    has_titles: bool,
}

impl CountsWriter {
    /// With `wanted`, it shows only that event.
    pub fn add(
        &mut self,
        out: &mut dyn Write,
        batch: &RecordBatch,
        wanted: Option<&str>,
    ) -> Result<()> {
        let [events, cgroups, units] = [EVENT, CGROUP, UNIT].map(|it| Text::new(batch, it));
        let [periods, times] = [PERIOD, TIME].map(|it| Int64s::new(batch, it));
        let shares = Floats::new(batch, COUNTED_SHARE);
        for row in 0..batch.num_rows() {
            let (event, cgroup) = (events.get(row).unwrap_or(UNKNOWN), cgroups.get(row));
            if times.get(row) != self.time {
                self.write_interval(out)?;
                self.time = times.get(row);
            }
            if wanted.is_none_or(|it| it == event) {
                let known = self
                    .series
                    .iter()
                    .position(|it| it.event == event && it.cgroup.as_deref() == cgroup);
                let index = known.unwrap_or_else(|| {
                    let unit = units.get(row).and_then(Unit::from_name).or(Unit::of_event(event));
                    self.series.push(Series {
                        event: event.to_owned(),
                        cgroup: cgroup.map(str::to_owned),
                        unit,
                        ..Series::default()
                    });
                    self.series.len() - 1
                });
                self.series[index].values.extend(periods.get(row).map(|it| it as f64));
                self.series[index].shares.extend(shares.get(row));
            }
            // It is the last row of an interval.
            if event == DURATION_TIME {
                self.write_interval(out)?;
            }
        }
        Ok(out.flush()?)
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let counted = || self.series.iter().filter(|it| !MEASURED_BY_PSTAT.contains(&&*it.event));
        let width = counted().map(|it| columns_of(&it.name())).max().unwrap_or(0).max(24);
        counted().map(move |it| it.line(&self.series, width))
    }

    fn write_interval(&mut self, out: &mut dyn Write) -> Result<()> {
        let Some(time) = self.time.filter(|_| !self.series.is_empty()) else { return Ok(()) };
        if !std::mem::replace(&mut self.has_titles, true) {
            writeln!(out, "#           time             counts unit events")?;
        }
        self.lines().try_for_each(|line| writeln!(out, "{:16.9} {line}", time as f64 / 1e9))?;
        self.series.clear();
        Ok(())
    }

    pub fn finish(mut self, out: &mut dyn Write, metadata: &Metadata) -> Result<()> {
        if self.time.is_some() {
            return self.write_interval(out);
        }
        let program = metadata.get(metadata::PROGRAM).map(|it| format!(" for '{it}'"));
        let subject = program.or_else(|| Some(format!(" for {}", metadata.get(metadata::TARGET)?)));
        let runs = self.series.iter().map(|it| it.values.len()).max().unwrap_or(0);
        let runs = if runs > 1 { format!(" ({runs} runs)") } else { String::new() };
        writeln!(
            out,
            "\n Performance counter stats{}{runs}:\n",
            printable(&subject.unwrap_or_default())
        )?;
        self.lines().try_for_each(|line| writeln!(out, "{line}"))?;
        writeln!(out)?;
        for (event, title) in [
            (DURATION_TIME, "time elapsed"),
            (USER_TIME, "user"),
            (SYSTEM_TIME, "sys"),
            (MAX_RSS, "peak memory"),
        ] {
            let Some(series) = self.series.iter().find(|it| it.event == event) else { continue };
            let Some(mean) = mean(&series.values) else { continue };
            let amount = match event {
                MAX_RSS => format!("{:>18} bytes", grouped(mean.round() as i64)),
                _ => format!("{:18.9} seconds", mean / 1e9),
            };
            writeln!(
                out,
                "{}",
                format!("{:39}{}", format!("{amount} {title}"), series.variation()).trim_end()
            )?;
        }
        Ok(writeln!(out)?)
    }
}
