//! Merges the stacks of one event by name, for folded text and flame graphs.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use perfpipe_calltree::{PrunedTree, ROOT, RowStacks};
use perfpipe_table::Language;
use perfpipe_table::columns::{BEFORE_TOTAL, DELTA, EVENT, OVERHEAD, STACK_COLUMNS, WAKER_STACK};
use perfpipe_table::intern::Distinct;
use perfpipe_table::stack::Quality;
use perfpipe_table::view::{Floats, Int64s, Losses, Text, Weight, Weights};
use perfpipe_table::{EventUnits, RecordBatch, Unit, Value, Values, printable};

use super::diff_weights::{INCLUSIVE, diff_as_weights};
use super::wakers::with_waker_stacks;
use super::weighted::WeightedStacks;
use crate::aggregate::group::Grouper;
use crate::calls::labels::{CodeKind, FrameKey, Label, Labeller, NAMING};
use crate::events::{GrandTotal, ImpliedTotal, choose_event, is_event, list, refuse_negative};
use crate::keys::columns_for;
use crate::{Order, UNKNOWN, shorten, with_branch_history};

/// The sorts of code whose frames get FlameGraph's marks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    /// `_[k]`
    pub kernel: bool,
    /// `_[j]`
    pub jit: bool,
    /// `_[i]`
    pub inlined: bool,
}

/// How to fold.
#[derive(Clone, Debug, Default)]
pub struct Folding {
    /// The keys whose values become the outermost frames.
    pub keys: Vec<String>,
    /// A key that is null gives no frame, so stacks that came without one stay as they were.
    pub skips_nulls: bool,
    /// The event to take. Without it, a second event is an error.
    pub event: Option<String>,
    /// Without `event`, takes every one, for [`StackCollapser::finish_each`].
    pub takes_all: bool,
    pub frame_key: FrameKey,
    /// Puts the last branches between the leaf and its callers.
    pub branch_history: bool,
    /// Puts the leaf first.
    pub reverse: bool,
    /// Writes labels as folded text needs, with these marks. Frames that then look alike merge.
    pub as_text: Option<Marks>,
    /// Drops template arguments and parameters.
    pub short_names: bool,
}

/// Every column that folding by function under these keys may need.
pub fn folded_columns<'a>(keys: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    columns_for(keys.into_iter().chain(NAMING).chain(STACK_COLUMNS).chain([WAKER_STACK]))
}

/// Takes the rows of a table. A sample without a stack is a stack of one frame.
pub struct StackCollapser {
    folding: Folding,
    grouper: Grouper,
    grand_total: GrandTotal,
    units: EventUnits,
    /// For each group, its place in `events` and the labels of its keys.
    roots: Vec<(usize, Vec<u32>)>,
    events: Vec<Event>,
    labeller: Labeller,
    labels: Distinct<Label>,
}

#[derive(Default)]
struct Event {
    name: String,
    is_wanted: bool,
    is_sampled: bool,
    losses: Losses,
    implied: ImpliedTotal,
    /// That of a diff.
    before_total: Option<i64>,
    rows: usize,
    stacks: WeightedStacks,
}

impl Event {
    fn given_total(&self) -> Option<i64> {
        self.before_total.or(self.implied.of_filtered())
    }

    /// A diff without `children_row` does not say that it is inclusive, but adds up to too much.
    fn is_inclusive_diff(&self) -> bool {
        self.before_total.is_some_and(|total| {
            let Weight { count: change, period: both } = self.stacks.sum();
            // Each row's mean has been rounded.
            (both as f64 - change as f64) / 2.0 > 1.001 * total as f64 + self.rows as f64
        })
    }
}

/// The merged stacks of one event.
pub struct Folded {
    pub event: String,
    pub unit: Option<Unit>,
    pub losses: Losses,
    /// The period that is 100%, if the table says: a diff's total before, or that of a report which
    /// has been filtered.
    pub given_total: Option<i64>,
    labels: Arc<Distinct<Label>>,
    stacks: WeightedStacks,
}

impl Folding {
    fn format(&self, mut label: Label) -> Label {
        if self.short_names && label.code != CodeKind::None {
            label.name = shorten(&label.name).into_owned();
        }
        let Some(marks) = self.as_text else { return label };
        let mark = match label.code {
            CodeKind::Kernel if marks.kernel => "_[k]",
            CodeKind::Runtime(Language::Python) => "",
            CodeKind::Jit | CodeKind::Runtime(_) if marks.jit => "_[j]",
            CodeKind::Inlined if marks.inlined => "_[i]",
            _ => "",
        };
        let mut text = printable(&(label.name + &label.place + mark)).replace(';', ":");
        // Readers take a last word that is a number for a second value, and `# ` for a comment.
        let is_number = |word: &str| word.bytes().all(|it| it.is_ascii_digit() || it == b'.');
        if let Some(space) = text.rfind(' ').filter(|&space| is_number(&text[space + 1..])) {
            text.replace_range(space..=space, "_");
        }
        Label::plain(if text.starts_with("# ") { text.replacen(' ', "_", 1) } else { text })
    }
}

impl StackCollapser {
    pub fn new(folding: Folding) -> Result<Self> {
        Ok(Self {
            grouper: Grouper::new(&folding.keys, None)?,
            grand_total: GrandTotal::default(),
            units: EventUnits::default(),
            roots: Vec::new(),
            events: Vec::new(),
            labeller: Labeller::new(folding.frame_key),
            labels: Distinct::default(),
            folding,
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let is_diff = batch.column_by_name(DELTA).is_some();
        let weighed = is_diff.then(|| diff_as_weights(batch)).transpose()?;
        let mut batch = self.grouper.expand_branches(weighed.as_ref().unwrap_or(batch))?;
        if self.folding.branch_history {
            batch = with_branch_history(&batch, self.folding.frame_key)?;
        }
        let batch = &batch;
        self.grand_total.add(batch)?;
        self.units.add(batch)?;
        let groups = self.grouper.rows(batch)?;
        self.label_new_groups()?;
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let order = if self.folding.reverse { Order::Callee } else { Order::Caller };
        let joined = with_waker_stacks(batch, order)?;
        let mut stacks =
            RowStacks::new(joined.as_ref().unwrap_or(batch), |frames| self.label(frames))?;
        let truncated = self.labels.intern(Label::truncated());

        let (overheads, totals) = (Floats::new(batch, OVERHEAD), Int64s::new(batch, BEFORE_TOTAL));
        for (row, &group) in groups.iter().enumerate() {
            let (event, roots) = &self.roots[group as usize];
            let (event, weight) = (&mut self.events[*event], weights.get(row));
            event.losses += weights.losses(row);
            event.is_sampled |= !weight.is_zero();
            if weight.is_zero() || !event.is_wanted {
                continue;
            }
            if self.folding.as_text.is_none() {
                refuse_negative(weight)?;
                event.implied.add(weight.period, overheads.get(row));
                (event.before_total, event.rows) = (totals.get(row), event.rows + 1);
            }
            let is_truncated = quality(row).truncated;
            let outer = roots.iter().copied().chain(is_truncated.then_some(truncated));
            let builder = &mut event.stacks.builder;
            let leaf = if self.folding.reverse {
                builder.descend(ROOT, stacks.frames(row).chain(outer.rev()))
            } else {
                let base = builder.descend(ROOT, outer);
                stacks.add(row, builder, 2 * group + u32::from(is_truncated), base)
            };
            event.stacks.add(leaf, weight);
        }
        if self.folding.event.is_none() && !self.folding.takes_all && self.sampled().len() > 1 {
            bail!("the input has several events; choose one with -e: {}", list(&self.sampled()));
        }
        Ok(())
    }

    fn label(&mut self, frames: &RecordBatch) -> Result<Vec<u32>> {
        self.labeller.label(frames, |label| self.labels.intern(self.folding.format(label)))
    }

    fn label_new_groups(&mut self) -> Result<()> {
        let new: Vec<u32> = (self.roots.len() as u32..self.grouper.len() as u32).collect();
        let table = self.grouper.table(&new);
        let keys = self.folding.keys.iter().zip(table.columns());
        let keys = keys.map(|(key, array)| Values::new(key, array)).collect::<Result<Vec<_>>>()?;
        for row in 0..new.len() {
            let name = Text::new(&table, EVENT).get(row).unwrap_or(UNKNOWN);
            let event = self.events.iter().position(|it| it.name == name).unwrap_or_else(|| {
                let is_wanted = self.folding.event.as_ref().is_none_or(|it| is_event(name, it));
                self.events.push(Event { name: name.to_owned(), is_wanted, ..Event::default() });
                self.events.len() - 1
            });
            let values = keys.iter().map(|key| key.get(row));
            let labels =
                values.filter(|it| *it != Value::Null || !self.folding.skips_nulls).map(|value| {
                    let text = match value {
                        Value::Null | Value::Text("") => UNKNOWN.to_owned(),
                        value => value.to_string(),
                    };
                    self.labels.intern(self.folding.format(Label::plain(text)))
                });
            self.roots.push((event, labels.collect()));
        }
        Ok(())
    }

    fn sampled(&self) -> Vec<&str> {
        self.events.iter().filter(|it| it.is_sampled).map(|it| it.name.as_str()).collect()
    }

    fn drawn(&self) -> Option<&Event> {
        self.events.iter().find(|it| it.is_wanted && it.is_sampled)
    }

    /// Like [`Folded::tree`] for the rows so far, with the labels that its nodes point at, and
    /// [`Folded::given_total`].
    pub fn tree_so_far(&self, least: f64) -> Option<(PrunedTree, &[Label], Option<i64>)> {
        let event = self.drawn()?;
        Some((event.stacks.pruned(&self.labels, least), &self.labels, event.given_total()))
    }

    /// The labels of the frames so far.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The period so far of the stacks that have a matching frame, however thin.
    pub fn period_with(&self, matches: impl Fn(&Label) -> bool) -> i64 {
        let is_match: Vec<bool> = self.labels.iter().map(matches).collect();
        self.drawn().map_or(0, |event| event.stacks.weight_with(&is_match).period)
    }

    /// Whether the rows are those of an inclusive diff, and so cannot be laid side by side.
    pub fn has_overlapping_rows(&self) -> bool {
        self.events.iter().any(Event::is_inclusive_diff)
    }

    pub fn finish(self) -> Result<Folded> {
        let mut each = self.finish_each()?;
        Ok(each.swap_remove(0))
    }

    /// The stacks of each event that was taken, in the order of their names. There is at least one.
    pub fn finish_each(mut self) -> Result<Vec<Folded>> {
        let sampled = self.sampled();
        let chosen = self.folding.event.as_ref().filter(|_| !sampled.is_empty());
        let chosen = chosen.map(|it| choose_event(&sampled, it)).transpose()?;
        let chosen = chosen.map(|place| sampled[place].to_owned());
        if sampled.is_empty() {
            let losses = self.events.last().map_or(Losses::default(), |it| it.losses);
            self.events = vec![Event { name: UNKNOWN.to_owned(), losses, ..Event::default() }];
        } else {
            self.events.retain(|it| chosen.as_ref().map_or(it.is_sampled, |name| it.name == *name));
        }
        ensure!(!self.has_overlapping_rows(), INCLUSIVE);
        self.events.sort_by(|a, b| a.name.cmp(&b.name));
        let labels = Arc::new(self.labels);
        let folded = |it: Event| {
            let (given_total, labels) = (it.given_total(), Arc::clone(&labels));
            let unit = self.units.get(Some(&it.name)).or(self.units.get(None));
            Folded {
                event: it.name,
                unit,
                losses: it.losses,
                given_total,
                labels,
                stacks: it.stacks,
            }
        };
        Ok(self.events.into_iter().map(folded).collect())
    }
}

impl Folded {
    /// What the nodes of [`Self::tree`] point at.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    pub fn total(&self) -> Weight {
        self.stacks.sum()
    }

    /// The tree of the frames that have at least this percentage of the period.
    pub fn tree(&self, least: f64) -> PrunedTree {
        self.stacks.pruned(&self.labels, least)
    }

    /// Each frame, callers first, as its depth from 1, its label, and the period of the
    /// stacks that end there. A frame that is also among its own callers is left out, since a search
    /// finds nothing new in it.
    pub fn outline(&self) -> Vec<(u32, u32, i64)> {
        self.stacks.without_recursion(self.labels.len())
    }

    /// Writes a line for each stack whose value is not 0, sorted by the bytes of the stack.
    pub fn write(&self, out: &mut dyn Write, value: fn(Weight) -> i64) -> io::Result<()> {
        self.stacks.write(&self.labels, out, value)
    }
}
