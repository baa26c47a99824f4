//! `pimport`: reads recordings that other tools made.

use anyhow::{Context, Result, bail, ensure};
use perfpipe_binary::Search;
use perfpipe_calltree::from_lists;
use perfpipe_formats::{Input, seekable};
use perfpipe_interop::{Foreign, Layout, Reading};
use perfpipe_perf::PerfData;
use perfpipe_render::counted;
use perfpipe_replay::{OptionalColumns, Totals, WaitMode, optional_columns};
use perfpipe_table::columns::STACK_COLUMNS;
use perfpipe_table::metadata::{CPU, EVENTS, HOST, KERNEL, Metadata, RECORDER};
use perfpipe_table::view::Weights;
use perfpipe_table::{Projection, RecordBatch, batch_of, named_columns, with_columns};

use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

pub struct Import {
    pub reading: Reading,
    pub waiting: Option<WaitMode>,
    pub latency: bool,
    /// Keeps the data addresses that perf takes along with DWARF stacks, whatever the event.
    pub all_data: bool,
    /// Where the unwind tables are.
    pub search: Search,
}

enum Source {
    PerfData(Box<PerfData>),
    Foreign(Foreign),
}

fn open(input: &Input, reading: Reading) -> Result<Source> {
    let open = || {
        if let Input::Path(path) = input
            && path.is_dir()
        {
            return Ok(Source::PerfData(PerfData::open_folder(path)?.into()));
        }
        let (head, rest) = input.open(PerfData::HEAD)?;
        anyhow::Ok(match PerfData::is_head(&head) {
            true => Source::PerfData(PerfData::open(input.path(), head, rest, seekable)?.into()),
            false => Source::Foreign(Foreign::open(input.to_string(), head, rest, reading)?),
        })
    };
    open().with_context(|| input.to_string())
}

/// The batch in the columns that all inputs have together.
fn fit(
    batch: &RecordBatch,
    layout: &Layout,
    columns: &OptionalColumns,
    is_perf_data: bool,
) -> Result<RecordBatch> {
    let (batch, rows) = (&from_lists(batch), batch.num_rows());
    let nulls = columns.nulls(rows);
    let (optional, common): (Vec<_>, Vec<_>) = named_columns(batch)
        .partition(|(name, _)| is_perf_data && nulls.column_by_name(name).is_some());
    let common = layout.fit(&batch_of(rows, common))?;
    let missing = named_columns(&nulls).filter(|(name, _)| common.column_by_name(name).is_none());
    Ok(Layout::with_unit_last(&with_columns(&common, missing.chain(optional))))
}

impl Source {
    /// What the recording says about itself.
    fn metadata(&self) -> Metadata {
        let own = match self {
            Self::PerfData(data) => data.metadata(),
            Self::Foreign(foreign) => return foreign.metadata(),
        };
        let events: Vec<&str> = own.events.list.iter().map(|it| it.name.as_str()).collect();
        let entries = [
            (EVENTS, Some(events.join(", "))),
            (HOST, own.host.clone()),
            (KERNEL, own.release.clone()),
            (CPU, own.cpu.clone()),
            (RECORDER, own.version.as_ref().map(|it| format!("perf {it}"))),
        ];
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

fn warn_of_waits_without_stack(input: &Input, Totals { waits, waits_without_stack, .. }: Totals) {
    // A few are always those that began before the recording.
    if waits_without_stack > waits / 2 {
        log::warn!(
            "{input}: no stack for {waits_without_stack} of {}; for stacks, record as root with \
             `-e context-switches/period=1/ -g` too",
            counted(waits as i64, "wait")
        );
    }
}

impl Import {
    fn import(
        self,
        input: &Inputs,
        projection: Projection,
        write: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<Outcome> {
        let (Self { mut reading, waiting, latency, all_data, search }, inputs) =
            (self, &input.files);
        // All are opened first, because each gives the table its columns. A file is opened again in
        // its turn: there can be more than a process may keep open.
        let (mut stacks, mut layout, mut opened) = (false, Layout::default(), Vec::new());
        let (mut columns, mut has_foreign) = (OptionalColumns::default(), false);
        for file in inputs {
            let source = open(file, reading)?;
            match &source {
                Source::PerfData(data) => {
                    stacks |= data.has_stacks();
                    let own = optional_columns(data, (waiting, latency), all_data);
                    columns.merge(&own.with_context(|| file.to_string())?);
                }
                Source::Foreign(_) if waiting.is_some() || latency => {
                    let what = if waiting.is_some() { "waits" } else { "latency" };
                    bail!(
                        "{file}: only a perf.data from `perf record --switch-events` shows {what}"
                    )
                }
                Source::Foreign(foreign) => {
                    (stacks, has_foreign) = (true, true);
                    layout.add(&foreign.columns());
                    reading.decimal_places = reading.decimal_places.max(foreign.decimal_places());
                }
            }
            if inputs.len() == 1 {
                input.context.set_metadata(&source.metadata());
            }
            opened.push((!input.context.is_head || opened.is_empty()).then_some(source));
        }
        // The leaves of waits and of other tools' samples come from their stacks.
        let needs_stacks = STACK_COLUMNS.iter().any(|it| projection.has_column(it));
        let stacks = stacks && reading.stacks && (needs_stacks || waiting.is_some() || has_foreign);
        let import =
            perfpipe_replay::Import { stacks, search, waiting, latency, columns, projection };
        let (mut rows, mut truncated) = (0, Vec::new());
        for (file, source) in inputs.iter().zip(opened) {
            let source = source.map_or_else(|| open(file, reading), Ok)?;
            let (before, is_perf_data) = (rows, matches!(source, Source::PerfData(_)));
            let emit = |batch: RecordBatch| {
                let weights = Weights::new(&batch);
                let samples = (0..batch.num_rows()).map(|row| weights.get(row).count as u64);
                rows += if is_perf_data { samples.sum() } else { batch.num_rows() as u64 };
                input.context.show_count(rows, "samples imported");
                match inputs.len() {
                    1 => write(batch),
                    _ => write(fit(&batch, &layout, &import.columns, is_perf_data)?),
                }
            };
            let is_truncated = match source {
                Source::PerfData(data) => {
                    let imported = import.run(*data, emit).with_context(|| file.to_string())?;
                    let Totals { samples, unreadable, .. } = imported.totals;
                    ensure!(
                        unreadable == 0,
                        "{file}: it has {}, so the result is partial, with {}; record it again",
                        counted(unreadable as i64, "damaged record"),
                        counted(samples as i64, "sample")
                    );
                    warn_of_waits_without_stack(file, imported.totals);
                    rows = before + samples;
                    imported.is_truncated
                }
                Source::Foreign(foreign) => {
                    foreign.import(reading, emit).with_context(|| file.to_string())?;
                    false
                }
            };
            if is_truncated {
                truncated.push(file.clone());
            } else if rows == before {
                log::warn!("{file} holds no samples");
            }
        }
        Ok(Outcome::of_truncated(truncated))
    }
}

impl Stage for Import {
    fn needs(&self, _: &Projection) -> Projection {
        Projection::all()
    }

    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome> {
        let projection = output.projection.clone();
        output.table()?.fill(|output| output.write_ahead(|it| self.import(&input, projection, it)))
    }
}
