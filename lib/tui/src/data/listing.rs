//! The listing of one function, from the samples or from an annotation table.

use anyhow::{Context, Result, ensure};
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use foldhash::HashMap;
use perfpipe_analysis::shorten;
use perfpipe_annotate::{Annotator, Samples, Selection};
use perfpipe_calltree::Stacks;
use perfpipe_render::listing::ListingLayout;
use perfpipe_render::{Listing, ListingBuilder, ListingOptions};
use perfpipe_table::columns::*;
use perfpipe_table::view::{Text, Weights};
use perfpipe_table::{RecordBatch, numbers_of, with_columns};

use super::scope::{Lookup, Scope};
use super::zoom::{Zoom, apply_zooms, keep_rows};

/// A function to list.
pub enum ListingTarget {
    /// By its `sym`, and its `dso` if a second value follows.
    Line(Lookup),
    /// By its `func`.
    Inlined(Lookup),
    /// By the name of a frame, which may be inlined.
    Frame(String),
    /// By a jump or a call. It leads out of this object if only others have samples of the name.
    Link { sym: String, dso: Option<String>, address: Option<u64> },
}

/// A function's listing.
pub struct ListedFunction {
    pub sym: String,
    pub dso: Option<String>,
    pub listing: Listing,
    /// The function's index in a layout of the listing, which may have its namesakes too.
    pub index: usize,
    /// The position of the instruction that the target led to.
    pub entry: Option<usize>,
    pub notices: Vec<String>,
    /// What it was made from.
    pub scope: Scope,
}

impl ListingTarget {
    pub fn list(
        &self,
        scope: Scope,
        kind: TableKind,
        annotator: &mut Annotator,
    ) -> Result<ListedFunction> {
        let batches = scope.batches().map(|it| with_leaves(it?)).collect::<Result<Vec<_>>>()?;
        let (sym, dso, address) = match self {
            Self::Line(lookup) => {
                let mut values = lookup.values(&scope)?.into_iter();
                let sym = values.next().flatten();
                (
                    sym.context("these samples are in no known function")?,
                    values.next().flatten(),
                    None,
                )
            }
            Self::Inlined(lookup) => {
                let name = lookup.values(&scope)?.into_iter().next().flatten().unwrap_or_default();
                return Self::Frame(name).list(scope, kind, annotator);
            }
            Self::Frame(name) => {
                let (sym, dso) = real_functions_of(name, &batches)
                    .pop()
                    .context("this frame is no known function")?;
                (sym, dso, None)
            }
            Self::Link { sym, dso, address } => {
                let mut sampled = real_functions_of(sym, &batches);
                sampled.retain(|it| it.0 == *sym);
                match sampled.iter().all(|it| it.1 != *dso).then(|| sampled.pop()).flatten() {
                    Some((sym, dso)) => (sym, dso, None),
                    None => (sym.clone(), dso.clone(), *address),
                }
            }
        };
        let total = batches.iter().flat_map(|batch| {
            let weights = Weights::new(batch);
            (0..batch.num_rows()).map(move |row| weights.get(row).period)
        });
        let (total, mut builder) = (total.fold(0, i64::saturating_add), ListingBuilder::default());
        let mut notices = Vec::new();
        if kind == TableKind::Listing {
            let function = [Zoom::new(SYM, Some(&sym))];
            for batch in &batches {
                let rows = apply_zooms(batch, &function)?;
                let is_known = rows.column_by_name(EVENT_PERIOD).is_some();
                let period = (!is_known).then(|| (EVENT_PERIOD, constant(&rows, total)));
                builder.add(&with_columns(&rows, period))?;
            }
        } else {
            let samples = samples_in(&batches, &sym, dso.as_deref())?;
            let selection = Selection { symbols: vec![sym.clone()], top: None };
            let said = annotator.annotate(&samples, &selection, |batch| {
                builder.add(&with_columns(batch, [(EVENT_PERIOD, constant(batch, total))]))
            })?;
            notices.extend(said.iter().map(ToString::to_string));
        }
        let (listing, options) = (builder.finish()?, ListingOptions::default());
        let functions = ListingLayout::new(&listing, &options)?.functions;
        let entries =
            functions.iter().map(|it| address.and_then(|address| it.position_of(address)));
        let best = entries.enumerate().min_by_key(|&(index, entry)| {
            let function = &functions[index];
            (function.dso != dso.as_deref(), entry.is_none(), function.sym != Some(&sym))
        });
        let (index, entry) =
            best.with_context(|| format!("the table has no code of `{}`", shorten(&sym)))?;
        Ok(ListedFunction { sym, dso, listing, index, entry, notices, scope })
    }
}

fn constant(batch: &RecordBatch, value: i64) -> ArrayRef {
    numbers_of::<Int64Type, _>(&vec![(); batch.num_rows()], |()| Some(value))
}

/// A report that kept its stacks knows where each leaf was, although it has no such columns.
fn with_leaves(batch: RecordBatch) -> Result<RecordBatch> {
    if batch.column_by_name(DSO_PATH).is_some() {
        return Ok(batch);
    }
    let Some(stacks) = Stacks::new(&batch) else { return Ok(batch) };
    let leaves = (0..batch.num_rows()).map(|row| stacks.get(row).next());
    let leaves = UInt32Array::from_iter(leaves);
    let fields = FRAME_COLUMNS.iter().filter(|it| batch.column_by_name(it.name).is_none());
    let fields = fields.filter_map(|it| Some((it.name, stacks.frames().column_by_name(it.name)?)));
    let columns = fields.map(|(name, array)| Ok((name, take(array, &leaves, None)?)));
    Ok(with_columns(&batch, columns.collect::<Result<Vec<_>>>()?))
}

/// The symbols and objects in which a function of this name was seen. The last has most samples.
fn real_functions_of(name: &str, batches: &[RecordBatch]) -> Vec<(String, Option<String>)> {
    let mut candidates: HashMap<(String, Option<String>), i64> = HashMap::default();
    for batch in batches {
        let (stacks, weights) = (Stacks::new(batch), Weights::new(batch));
        let mut visit = |table: &RecordBatch, weight: &dyn Fn(usize) -> i64| {
            let [sym, func, dso] = [SYM, FUNC, DSO].map(|column| Text::new(table, column));
            let mut sums: HashMap<_, (usize, i64)> = HashMap::default();
            for row in 0..table.num_rows() {
                if sym.get(row) == Some(name) || func.get(row) == Some(name) {
                    let sum = &mut sums.entry((sym.key(row), dso.key(row))).or_insert((row, 0)).1;
                    *sum = sum.saturating_add(weight(row));
                }
            }
            for (row, sum) in sums.into_values() {
                let Some(sym) = sym.get(row) else { continue };
                let total = candidates
                    .entry((sym.to_owned(), dso.get(row).map(str::to_owned)))
                    .or_default();
                *total = total.saturating_add(sum);
            }
        };
        visit(batch, &|row| weights.get(row).period);
        stacks.inspect(|stacks| visit(stacks.frames(), &|_| 0));
    }
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
    candidates.into_iter().map(|(function, _)| function).collect()
}

/// The samples that are in one object, or that the function has called. No other object is opened.
fn samples_in(batches: &[RecordBatch], sym: &str, dso: Option<&str>) -> Result<Samples> {
    let mut samples = Samples::default();
    samples.only_object = dso.map(str::to_owned);
    for batch in batches {
        ensure!(
            batch.column_by_name(DSO_PATH).is_some(),
            "this table does not say where the code of `{}` is; give pview the samples",
            shorten(sym)
        );
        // A branch into the function may be recorded with a sample anywhere.
        if dso.is_none() || batch.column_by_name(BRANCHES).is_some() {
            samples.add(batch)?;
            continue;
        }
        let (is_within, stacks) = (Zoom::new(DSO, dso).mask(batch)?, Stacks::new(batch));
        let has_function = stacks.as_ref().map(|stacks| {
            let names = Text::new(stacks.frames(), SYM);
            let key = names.dictionary().position(|name| name == sym);
            stacks
                .tree()
                .map(false, |has, frame| has || key.is_some() && names.key(frame as usize) == key)
        });
        let is_called = |row| {
            has_function
                .as_ref()
                .zip(stacks.as_ref())
                .is_some_and(|(has, it)| has[it.node(row) as usize])
        };
        samples.add(&keep_rows(batch, |row| is_within[row] || is_called(row))?)?;
    }
    Ok(samples)
}
