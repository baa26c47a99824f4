//! `pdiff`: compares two profiles, or two sets of runs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use perfpipe_analysis::{Comparison, Diff, Side, diff_columns, keys};
use perfpipe_calltree::take_rows;
use perfpipe_formats::FolderKinds;
use perfpipe_render::counted;
use perfpipe_table::columns::*;
use perfpipe_table::view::Int32s;
use perfpipe_table::{Projection, RecordBatch};

use crate::error::Usage;
use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

/// Addresses and offsets, by which the rows of two builds cannot be matched.
const MOVING_KEYS: [&str; 8] =
    [IP, ADDRESS, DSO_OFFSET, CODE_PAGE, TARGET, BLOCK, LOOP, LOOP_PARENT];

const USUAL_KEYS: [&str; 2] = [DSO, SYM];

/// Its two inputs are the sides: each a table, or a folder with a table for each run.
pub struct Compare {
    /// With the keys as the user typed them, if any.
    pub comparison: Comparison,
    /// The points of growth above which the exit status is 1.
    pub fail_above: Option<f64>,
}

impl Compare {
    fn resolved(&self, columns: &[String]) -> Result<Comparison> {
        let Comparison { keys, children, stacks, .. } = &self.comparison;
        let is_of_counts = columns.iter().any(|it| it == COUNTED_SHARE);
        ensure!(
            !(is_of_counts && self.comparison.normalize && keys.is_empty()),
            Usage(
                "each count is all of its event, so it has no share; drop --normalize".to_owned()
            )
        );
        let is_of_waits = keys::default_for(columns) == keys::DEFAULT_OF_WAITS && !children;
        let usual = if is_of_waits { keys::DEFAULT_OF_WAITS } else { USUAL_KEYS };
        let usual = usual.into_iter().filter(|_| keys.is_empty() && !is_of_counts);
        let keys = keys::resolve(keys.iter().map(String::as_str).chain(usual), columns)?;
        if let Some(key) = keys.iter().find(|key| MOVING_KEYS.contains(&key.as_str())) {
            bail!(Usage(format!(
                "`{key}` moves between builds and runs; use sym, srcline or loop_lines"
            )));
        }
        if *children || *stacks {
            keys::require(columns, STACK, if *children { "--children" } else { "-g" })?;
        }
        Ok(Comparison { keys, is_of_counts, ..self.comparison.clone() })
    }

    fn read(&self, input: &Inputs) -> Result<(Diff, Outcome)> {
        let (mut diff, mut outcome) = (None, Outcome::Complete);
        for (side, runs) in [Side::Before, Side::After].into_iter().zip(&input.files) {
            let mut kinds = FolderKinds::default();
            for run in runs.expand()? {
                let rows = input.open_files(std::slice::from_ref(&run))?;
                kinds.add(&run, rows.columns())?;
                let comparison = self.resolved(rows.columns()).with_context(|| run.to_string())?;
                rows.check_weights()?;
                let needs_names =
                    comparison.stacks || comparison.keys.iter().any(|it| keys::needs_psym(it));
                let is_of_counts = comparison.is_of_counts;
                let diff = match &mut diff {
                    Some(diff) => diff,
                    none => none.insert(Diff::new(comparison)?),
                };
                let mut counts = BTreeMap::<_, Vec<_>>::new();
                outcome = outcome.and(rows.read(needs_names, |batch| {
                    if !is_of_counts {
                        return diff.add(batch);
                    }
                    split_by_run(batch)
                        .for_each(|(run, rows)| counts.entry(run).or_default().push(rows));
                    Ok(())
                })?);
                if counts.is_empty() {
                    diff.end_run(side).with_context(|| run.to_string())?;
                }
                for batches in counts.into_values() {
                    batches.iter().try_for_each(|batch| diff.add(batch))?;
                    diff.end_run(side).with_context(|| run.to_string())?;
                }
            }
        }
        Ok((diff.context("a comparison needs two files or folders")?, outcome))
    }
}

/// One table of `pstat` holds all of its runs.
fn split_by_run(batch: &RecordBatch) -> impl Iterator<Item = (Option<i32>, RecordBatch)> {
    let (runs, mut rows) = (Int32s::new(batch, RUN), BTreeMap::<_, Vec<u32>>::new());
    (0..batch.num_rows()).for_each(|row| rows.entry(runs.get(row)).or_default().push(row as u32));
    rows.into_iter().map(|(run, rows)| (run, take_rows(batch, &rows)))
}

impl Stage for Compare {
    fn needs(&self, _: &Projection) -> Projection {
        let Comparison { keys, children, stacks, .. } = &self.comparison;
        let usual = USUAL_KEYS.into_iter().filter(|_| keys.is_empty());
        let named = keys.iter().chain(&self.comparison.per).map(String::as_str).chain(usual);
        let of_waits = keys::DEFAULT_OF_WAITS.into_iter().filter(|_| keys.is_empty());
        Projection::columns(diff_columns(named.chain([RUN, COUNTED_SHARE]), *children || *stacks))
            .with_for_waits(keys::columns_for(of_waits))
    }

    fn must_finish(&self) -> bool {
        self.fail_above.is_some()
    }

    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome> {
        let mut failure = None;
        let outcome = output.table()?.fill(|output| {
            let (diff, outcome) = self.read(&input)?;
            if diff.lost() > 0 {
                let lost = counted(diff.lost(), "sample");
                log::warn!("the runs lost {lost}, which the comparison lacks");
            }
            failure = self.fail_above.map(|limit| diff.failure(limit)).transpose()?.flatten();
            diff.finish(|batch| output.write(&batch))?;
            Ok(outcome)
        });
        let Some(failure) = failure else { return outcome };
        log::error!("{failure}");
        match outcome {
            Ok(Outcome::Complete) => Ok(Outcome::Status(1)),
            Err(_) if input.context.has_reader_left() => Ok(Outcome::Status(1)),
            other => other,
        }
    }
}
