//! Keeps some rows, frames and columns of a table: the work of `pfilter`.

mod frame_test;
mod frames;
mod hide;
mod key_totals;
mod losses;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use perfpipe_calltree::{Stacks, take_rows};
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::view::Flags;
use perfpipe_table::{RecordBatch, batch_of, named_columns, with_columns};

use self::frames::FrameFilter;
pub use self::frames::FramePatterns;
use self::key_totals::KeyTotals;
use self::losses::keep_losses;
use crate::CommonClock;
use crate::aggregate::group::leaf_callers;
use crate::calls::health::StackCoverage;
use crate::derive::Deriver;
use crate::expr::predicate::Predicate;
use crate::expr::syntax::Expression;
use crate::keys;
use crate::reshape::with_fields;
use crate::waits::Parts;

/// What to keep.
pub struct Filtering {
    pub expression: Expression,
    /// The columns to add, each with its value. Later ones and the expression can name them.
    pub added: Vec<(String, Expression)>,
    pub patterns: FramePatterns,
    /// Keys and fields such as `stack.func`, as typed. All columns are kept if there are none.
    pub columns: Option<Vec<String>>,
}

impl Filtering {
    /// Every column that it may need, or `None` if it needs all.
    pub fn needed_columns(&self) -> Option<Vec<String>> {
        // The figure of a report's line depends on all of its keys.
        if self.expression.keys().any(|key| is_measure(keys::proper_name(key))) {
            return None;
        }
        let chosen =
            self.columns.as_ref()?.iter().map(|it| frame_field(it).map_or(&**it, |_| STACK));
        let of_frames = [FUNC, SYM, FILE, INLINED, STACK, CHILDREN_ROW]
            .into_iter()
            .filter(|_| !self.patterns.is_empty())
            .chain(self.patterns.frames.iter().flat_map(Expression::keys));
        let of_added = self.added.iter().flat_map(|it| it.1.keys());
        Some(keys::columns_for(
            chosen.chain(self.expression.keys()).chain(of_added).chain(of_frames).chain([STARTED]),
        ))
    }
}

fn frame_field(name: &str) -> Option<&str> {
    name.strip_prefix("stack.").map(keys::proper_name)
}

/// Whether the measure cannot be worked out from some of a line's stacks.
fn needs_all_stacks(name: &str) -> bool {
    name.starts_with("children_") || name.starts_with("distinct_")
}

/// Filters the batches of one table. What was lost always stays.
pub struct Filter {
    predicate: Predicate,
    added: Vec<(String, Predicate)>,
    /// The times at which waits are split, since the expression may hold for only one side.
    bounds: Vec<i64>,
    frames: Option<FrameFilter>,
    /// Whether the derived keys of a report no longer hold.
    changes_stacks: bool,
    /// Whether some stacks of a report's line may go while others stay.
    splits_lines: bool,
    totals: Option<KeyTotals>,
    /// If samples are chosen by their callers.
    coverage: Option<StackCoverage>,
    chosen: Option<Vec<String>>,
    /// The chosen fields of frames. None are chosen if all are.
    fields: Vec<String>,
    deriver: Deriver,
    has_callers: bool,
    /// If `time` is chosen and `started` is not, so that later stages could not align recordings.
    clock: Option<CommonClock>,
}

impl Filter {
    /// For a table with these columns.
    pub fn new(filtering: Filtering, columns: &[String]) -> Result<Self> {
        let Filtering { expression, added: values, patterns, columns: typed } = filtering;
        let (mut columns, mut added) = (columns.to_vec(), Vec::new());
        for (name, value) in values {
            added.push((name.clone(), Predicate::new(value, &columns)?));
            columns.extend(Some(name).filter(|it| !columns.contains(it)));
        }
        let columns = &columns;
        if let Some(key) = added
            .iter()
            .flat_map(|it| &it.1.keys)
            .find(|it| keys::sources(it).contains(&BRANCHES) && !columns.contains(it))
        {
            bail!("a sample has several values of `{key}`; sum by it with `pagg -k` first");
        }
        let predicate = Predicate::new(expression, columns)?;
        let (mut chosen, mut fields) = (Vec::new(), Vec::new());
        let has = |name: &str| columns.iter().any(|column| column == name);
        let always = [EVENT].into_iter().chain(WEIGHTS).chain([UNIT]).filter(|it| has(it));
        for name in typed.iter().flatten().map(String::as_str).chain(always) {
            let field = frame_field(name).map(str::to_owned);
            let column = keys::resolve_column(if field.is_some() { STACK } else { name }, columns)?;
            fields.extend(field.filter(|field| !fields.contains(field)));
            chosen.extend(Some(column.to_owned()).filter(|column| !chosen.contains(column)));
        }
        if typed.iter().flatten().any(|name| name == STACK) {
            fields.clear();
        }
        if !patterns.is_empty()
            && patterns.frames.is_none()
            && !columns.iter().any(|it| [SYM, STACK, FILE].contains(&it.as_str()))
        {
            keys::require(columns, FUNC, "matching frames")?;
        }
        let is_of_stacks = |key: &String| match has(key) {
            true => has(STACK) && STACK_COLUMNS.contains(&key.as_str()),
            false => {
                keys::sources(key).iter().any(|it| [STACK, WAKER_STACK, BRANCHES].contains(it))
            }
        };
        let splits_lines = !patterns.is_empty() || predicate.keys.iter().any(is_of_stacks);
        if has(CHILDREN_ROW) && !has(STACK) && !patterns.is_empty() {
            bail!("the rows of `pdiff --children` have no stacks to match; filter before `pdiff`");
        }
        if let Some(name) = columns.iter().find(|it| splits_lines && needs_all_stacks(it)) {
            let prefix = name.split('_').next().unwrap_or_default();
            log::warn!(
                "the {prefix}_* columns would no longer hold, and are dropped; filter before `pagg`"
            );
        }
        let mut keys = [&predicate.keys[..], &chosen].concat();
        keys.extend(added.iter().flat_map(|it| it.1.keys.clone()));
        let follows_callers = patterns.focus.is_some() || patterns.ignore.is_some();
        let is_chosen = |name: &str| chosen.iter().any(|it| it == name);
        Ok(Self {
            splits_lines,
            totals: KeyTotals::new(columns, &predicate.keys)?,
            coverage: follows_callers.then(StackCoverage::default),
            bounds: if is_result(columns.iter().map(String::as_str)) {
                Vec::new()
            } else {
                let all = added.iter().map(|it| &it.1).chain([&predicate]);
                Vec::from_iter(BTreeSet::from_iter(all.flat_map(|it| it.thresholds(TIME))))
            },
            predicate,
            added,
            changes_stacks: patterns.changes_stacks(),
            frames: (!patterns.is_empty()).then(|| FrameFilter::new(patterns)).transpose()?,
            clock: (is_chosen(TIME) && !is_chosen(STARTED)).then(CommonClock::default),
            chosen: typed.map(|_| chosen),
            fields,
            deriver: Deriver::new(&keys, None)?,
            has_callers: keys.iter().any(|key| key == CALLER),
        })
    }

    /// Those that any of its expressions names.
    fn keys(&self) -> impl Iterator<Item = &String> {
        self.added.iter().map(|it| &it.1).chain([&self.predicate]).flat_map(|it| &it.keys)
    }

    /// Whether it looks into stacks, which must then be a call tree.
    pub fn walks_stacks(&self) -> bool {
        let mut named = self.keys().chain(self.chosen.iter().flatten());
        self.frames.is_some() || !self.fields.is_empty() || named.any(|key| keys::needs_stacks(key))
    }

    /// Whether it asks about anything that only `psym` fills in.
    pub fn needs_psym(&self) -> bool {
        self.frames.is_some() || self.keys().any(|key| keys::needs_psym(key))
    }

    /// The clock that the kept times count on, if they must be brought onto one.
    pub fn clock(&mut self) -> Option<&mut CommonClock> {
        self.clock.as_mut()
    }

    /// The samples that were dropped because all of their frames were hidden.
    pub fn emptied(&self) -> i64 {
        self.frames.as_ref().map_or(0, |frames| frames.emptied)
    }

    fn with_keys(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (derived, mut names) = (self.deriver.apply(batch)?, Strings::default());
        let callers = self.has_callers.then(|| leaf_callers(batch, &mut names));
        Ok(with_columns(&derived, callers.map(|ids| (CALLER, names.column(ids)))))
    }

    fn with_added(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut batch = batch.clone();
        for index in 0..self.added.len() {
            let keyed = self.with_keys(&batch)?;
            let (name, value) = &mut self.added[index];
            batch = with_columns(&batch, [(name.as_str(), value.column(&keyed)?)]);
        }
        Ok(batch)
    }

    /// What is left of the batch, unless that depends on later ones.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        self.coverage.iter_mut().for_each(|coverage| coverage.add(batch));
        if let Some(parts) =
            (!self.bounds.is_empty()).then(|| Parts::at(batch, &self.bounds)).flatten()
        {
            // A test of `period` is about the whole wait.
            let tested = self.with_added(&parts.with_times(batch))?;
            return self.apply(&parts.weigh(&tested), Some(&tested)).map(Some);
        }
        let batch = &self.with_added(batch)?;
        match &mut self.totals {
            Some(totals) => totals.add(batch).map(|()| None),
            None => self.apply(batch, None).map(Some),
        }
    }

    /// Gives `emit` what is left of the batches that were held back.
    pub fn finish(&mut self, mut emit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.coverage.iter().try_for_each(StackCoverage::check)?;
        let mut batches = self.totals.take().into_iter().flat_map(KeyTotals::finish);
        batches.try_for_each(|(batch, tested)| emit(self.apply(&batch, Some(&tested))?))
    }

    /// The expression sees `tested` in place of the batch, if there is one.
    fn apply(&mut self, batch: &RecordBatch, tested: Option<&RecordBatch>) -> Result<RecordBatch> {
        let batch = &self.deriver.expand_branches(batch)?;
        let tested = tested.map(|it| self.deriver.expand_branches(it)).transpose()?;
        let keyed = self.with_keys(tested.as_ref().unwrap_or(batch))?;
        let (mut keeps, mut shown) = (self.predicate.holds(&keyed)?, batch.clone());
        if let Some(frames) = &mut self.frames {
            shown = frames.apply(batch, &mut keeps)?;
        }
        if self.splits_lines {
            let is_line = Flags::new(batch, CHILDREN_ROW);
            keeps.iter_mut().enumerate().for_each(|(row, keep)| *keep &= !is_line.get(row));
            let is_derived = |name: &str| self.changes_stacks && !keys::sources(name).is_empty();
            let holds = |name: &str| !needs_all_stacks(name) && !is_derived(name);
            shown = batch_of(batch.num_rows(), named_columns(&shown).filter(|it| holds(it.0)));
        }
        if self.chosen.is_some() {
            let is_same = !self.splits_lines && tested.is_none();
            let keyed = if is_same { keyed } else { self.with_keys(&shown)? };
            let keyed = self.clock.as_mut().map(|clock| clock.align(&keyed)).unwrap_or(keyed);
            self.deriver.fix_names();
            shown = self.deriver.shorten(&self.project(&keyed)?);
        }
        let shown = keep_losses(shown, &mut keeps, &self.predicate.keys);
        let rows: Vec<u32> =
            (0..).zip(keeps).filter_map(|(row, keep)| keep.then_some(row)).collect();
        let keeps_all = rows.len() == batch.num_rows() && !self.changes_stacks;
        if keeps_all { Ok(shown) } else { Ok(take_rows(&shown, &rows)) }
    }

    fn project(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let chosen = self.chosen.iter().flatten();
        let columns = chosen.filter_map(|name| Some((name, batch.column_by_name(name)?.clone())));
        let projected = batch_of(batch.num_rows(), columns);
        let Some(stacks) = Stacks::new(&projected).filter(|_| !self.fields.is_empty()) else {
            return Ok(projected);
        };
        let (frames, fields) =
            (stacks.frames(), Vec::from_iter(self.fields.iter().map(String::as_str)));
        let is_missing =
            |field: &&&str| frames.num_rows() > 0 && frames.column_by_name(field).is_none();
        if let Some(missing) = fields.iter().find(is_missing) {
            let known: Vec<&str> = named_columns(frames).map(|(name, _)| name).collect();
            let hint = if keys::needs_psym(missing) { "; it comes from psym" } else { "" };
            bail!("the frames have no field `{missing}`, only {}{hint}", known.join(", "));
        }
        Ok(with_columns(&projected, [(STACK, with_fields(&stacks, &fields)?)]))
    }
}
