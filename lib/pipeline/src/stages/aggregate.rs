//! `pagg`: sums samples by key.

use anyhow::{Result, ensure};
use perfpipe_analysis::{Aggregation, CommonClock, Histogram, keys};
use perfpipe_table::columns::{
    self, BRANCHES, CALLEE_COUNT, CALLEE_PERIOD, CALLER, LOOP, LOOP_PARENT, STACK, STACK_COLUMNS,
    STARTED, SYM, TIME, WAKER_STACK, is_result,
};
use perfpipe_table::{Projection, RecordBatch};

use super::stacks::read_stacks;
use crate::error::Usage;
use crate::input::Inputs;
use crate::input::Rows;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

/// Keys are as the user typed them.
pub struct Aggregate {
    /// `None` for those that suit the table.
    pub keys: Option<Vec<String>>,
    pub children: bool,
    /// Keeps a row for each distinct stack.
    pub stacks: bool,
    pub distinct: Vec<String>,
    pub weigh_by: Option<String>,
    /// In nanoseconds.
    pub time_quantum: i64,
}

impl Aggregate {
    fn named(&self) -> impl Iterator<Item = &str> {
        let named = self.keys.iter().flatten().chain(&self.distinct).chain(&self.weigh_by);
        named.map(String::as_str).chain(keys::DEFAULT.into_iter().filter(|_| self.keys.is_none()))
    }

    fn aggregation(&self, input: &Inputs, columns: &[String]) -> Result<Aggregation> {
        let resolve = |names: &[String]| keys::resolve(names.iter().map(String::as_str), columns);
        let has_time = self.named().any(|key| keys::proper_name(key) == TIME);
        let keys = match &self.keys {
            Some(typed) => resolve(typed)?,
            None => keys::resolve(keys::default_for(columns).iter().copied(), columns)?,
        };
        // They count a sample once in each function of its stack, so they do not add across functions.
        let callees = columns.iter().any(|it| it == CALLEE_PERIOD)
            && keys.iter().any(|it| it == SYM)
            && self.weigh_by.is_none();
        Ok(Aggregation {
            callees,
            keys: keys::with_companions(keys, columns),
            splits_waits: !is_result(columns.iter().map(String::as_str)),
            children: self.children,
            stacks: self.stacks,
            distinct: resolve(&self.distinct)?,
            time_quantum: Some(self.time_quantum),
            clock: if has_time { input.common_clock()? } else { CommonClock::default() },
            weigh_by: resolve(self.weigh_by.as_slice())?.pop(),
        })
    }
}

impl Stage for Aggregate {
    fn needs(&self, _: &Projection) -> Projection {
        let reads_stacks = self.children || self.stacks || self.named().any(keys::needs_stacks);
        let stack_columns = STACK_COLUMNS.into_iter().filter(|_| reads_stacks);
        let branches = [BRANCHES, WAKER_STACK].into_iter().filter(|_| self.stacks);
        let others = stack_columns.chain(branches).chain([CALLEE_COUNT, CALLEE_PERIOD]);
        let others = others.chain(self.named().any(|it| it == LOOP).then_some(LOOP_PARENT));
        // It tells a recording without stacks from the others in one table.
        let others = others.chain(reads_stacks.then_some(STARTED));
        let names = keys::columns_for(self.named().chain(others));
        let of_waits = keys::DEFAULT_OF_WAITS.into_iter().filter(|_| self.keys.is_none());
        let projection = match (self.stacks, &self.weigh_by) {
            (true, _) => Projection::columns(names),
            (false, Some(_)) => Projection::columns_and_fields(names),
            (false, None) => Projection::columns_and_fields(names).summed(),
        };
        projection.with_for_waits(keys::columns_for(of_waits))
    }

    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome> {
        output.table()?.fill(|output| {
            let rows = input.open()?;
            let aggregation = self.aggregation(&input, rows.columns())?;
            if self.children && rows.has(CALLEE_PERIOD) {
                let message = "calls add up only within a function; add sym to the keys";
                ensure!(aggregation.callees, Usage(message.to_owned()));
            } else if self.children {
                keys::require(rows.columns(), STACK, "--children")?;
                warn_of_added_key(&aggregation.keys);
            } else if self.stacks && !rows.has(BRANCHES) {
                keys::require(rows.columns(), STACK, "-g")?;
            }
            let all_keys = || aggregation.keys.iter().chain(&aggregation.distinct);
            let needs_names = all_keys().any(|key| keys::needs_psym(key));
            rows.check_weights()?;
            let mut histogram = Histogram::new(&aggregation)?;
            // The last stage to see the stacks says what is wrong with their callers.
            let ends_stacks = (self.children || all_keys().any(|key| key == CALLER))
                && !self.stacks
                && !aggregation.callees;
            let read = if ends_stacks { read_stacks } else { Rows::read };
            let outcome = read(rows, needs_names, |batch: &RecordBatch| histogram.add(batch))?;
            histogram.finish(|batch| output.write(&batch))?;
            Ok(outcome)
        })
    }
}

/// One that was computed from `sym` looks like a key of frames, but has only the leaf's value.
fn warn_of_added_key(keys: &[String]) {
    let added = keys.iter().find(|key| columns::find(key).is_none());
    if let Some(key) = added.filter(|_| keys.iter().all(|key| keys::is_of_samples(key))) {
        log::warn!(
            "`{key}` has one value for a whole sample, so Children equals Self; for all that ran \
             under some functions, use `pfilter --focus REGEX`"
        );
    }
}
