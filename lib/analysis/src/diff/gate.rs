//! The outcome of `pdiff --fail-above`.

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_table::counts::{
    DURATION_TIME, MAX_RSS, MEASURED_BY_PSTAT, SYSTEM_TIME, USER_TIME, stem,
};
use perfpipe_table::{Value, Values, named_columns};

use super::variance::has_grown;
use super::{Diff, SideSums, means};
use crate::UNKNOWN;

/// What grew.
#[derive(Clone, Copy)]
enum Subject {
    Total,
    Unsampled,
    /// The total with the unsampled period.
    Both,
    Group(u32),
}

impl Diff {
    /// Why the second side cannot pass as within `limit` points of the first, if it cannot.
    pub fn failure(&self, limit: f64) -> Result<Option<String>> {
        let mut failures = Vec::new();
        for (event, sides) in (0..).zip(&self.events.sides) {
            let name = self.event_names.get(event);
            let runs = sides.map(|sums| sums.variance.runs());
            // A command starts as a copy of `pstat`, whose own few megabytes count towards its peak.
            let is_tiny = name == MAX_RSS && means(sides, self.runs)[1] < 10e6;
            // A heap profile without these rows has freed everything.
            let may_be_zero = name.starts_with("inuse_");
            if runs == [0, 0] || is_tiny || self.is_incidental(name) {
                continue;
            } else if runs != self.runs && !may_be_zero {
                return Ok(Some(format!(
                    "{name} has samples in {} of {} runs before and in {} of {} after, so its growth \
                     is unknown; record all runs alike, or drop the event with pfilter",
                    runs[0], self.runs[0], runs[1], self.runs[1]
                )));
            }
            let (subject, points) = self.growth(event).unwrap_or((Subject::Total, 0.0));
            let unknown = 100.0 * self.worst_losses[event as usize];
            if points > limit + 1e-9 {
                let what = self.describe(subject, name)?;
                let hint = match subject {
                    Subject::Both | Subject::Unsampled => {
                        "; to compare samples alone, use `pfilter 'unsampled == 0'`"
                    }
                    _ if name == DURATION_TIME => {
                        "; a busier machine does that too, so let the two sides' runs take turns"
                    }
                    _ => "",
                };
                let is_whole = self.comparison.is_of_counts && self.comparison.keys.is_empty();
                let unit = if is_whole { "%" } else { " points" };
                let growth = if points.is_finite() {
                    format!("by {points:.2}{unit}")
                } else {
                    "from 0".to_owned()
                };
                let text =
                    format!("{what} grew {growth}, which is above the limit of {limit}{hint}");
                failures.push((points, text));
            } else if points + unknown > limit + 1e-9 {
                let share = 100.0 * unknown / (100.0 + unknown);
                let text = format!(
                    "a run lost {share:.1}% of its samples of {name}, which could hide growth above \
                     the limit of {limit}; record it again at a lower rate"
                );
                failures.push((points, text));
            }
        }
        Ok(failures.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1))
    }

    /// Whether a count tells more about the machine than about the program. It decides only if it was
    /// counted on purpose, with no other event.
    fn is_incidental(&self, event: &str) -> bool {
        let is_of_scheduler = |it: &str| {
            ["context-switches", "cs", "cpu-migrations", "migrations"].contains(&stem(it))
        };
        let mut all = (0..self.event_names.len() as u32).map(|it| self.event_names.get(it));
        let has_others = all.any(|it| !is_of_scheduler(it) && !MEASURED_BY_PSTAT.contains(&it));
        // The kernel divides CPU time between user and system by timer ticks.
        let is_split = [USER_TIME, SYSTEM_TIME].contains(&event) && self.event_names.len() > 2;
        self.comparison.is_of_counts && (is_split || is_of_scheduler(event) && has_others)
    }

    /// What grew most in an event, and beyond the noise, in percent of the total before.
    fn growth(&self, event: u32) -> Option<(Subject, f64)> {
        let totals = &self.events.sides[event as usize];
        let [before, after] = self.compared_totals(totals, self.runs);
        let points = |(subject, sides): (Subject, &[SideSums; 2])| {
            let ([from, to], variances) =
                (means(sides, self.runs), sides.map(|sums| sums.variance));
            let is_real =
                to > from && has_grown(variances, self.runs, (before + after).abs() / 2.0);
            is_real.then(|| (subject, 100.0 * (to - from) / before.abs()))
        };
        let groups = (0..).zip(&self.groups.sides);
        let groups = groups.filter(|it| self.group_events[it.0 as usize] == event);
        let of_event =
            [(Subject::Total, totals), (Subject::Both, &self.counted.sides[event as usize])];
        let subjects = of_event.into_iter().filter(|_| !self.comparison.normalize).rev();
        let subjects = subjects.chain(groups.map(|(group, it)| (Subject::Group(group), it)));
        let unsampled = (Subject::Unsampled, &self.unsampled.sides[event as usize]);
        let subjects = subjects.chain(self.comparison.normalize.then_some(unsampled));
        subjects.filter_map(points).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn describe(&self, subject: Subject, event: &str) -> Result<String> {
        let group = match subject {
            _ if self.comparison.is_of_counts && self.comparison.keys.is_empty() => {
                return Ok(event.to_owned());
            }
            Subject::Total => return Ok(format!("the total of {event}")),
            Subject::Both => return Ok(format!("the total of {event}, with what is unsampled,")),
            Subject::Unsampled => return Ok(format!("the unsampled share of {event}")),
            Subject::Group(group) => self.grouper.table(&[group]),
        };
        let cell = |(name, array): (&str, ArrayRef)| match Values::new(name, &array)?.get(0) {
            Value::Null => Ok(UNKNOWN.to_owned()),
            value => Ok(value.to_string()),
        };
        let cells = named_columns(&group).map(cell).collect::<Result<Vec<_>>>()?;
        Ok(format!("the row `{}`", cells.join(" ")))
    }
}
