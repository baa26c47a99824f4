//! What a stage reads: files and pipes, or the batches of the stage before it.

use anyhow::{Result, bail, ensure};
use crossbeam_channel::Receiver;
use perfpipe_analysis::CommonClock;
use perfpipe_formats::{Input, Reader};
use perfpipe_table::columns::{COUNTED_SHARE, DELTA, OVERHEAD, PERIOD, STARTED};
use perfpipe_table::metadata::Metadata;
use perfpipe_table::{Projection, RecordBatch, batch_of, named_columns};

use crate::context::Context;
use crate::outcome::Outcome;
use crate::queue::{Disconnected, Header, Message, QueueReader};

/// A stage's input, before it is opened.
pub struct Inputs {
    /// Empty if the stage before is in this process.
    pub(crate) files: Vec<Input>,
    pub(crate) queue: Option<QueueReader>,
    /// What the stage said that it needs.
    pub(crate) projection: Projection,
    pub(crate) context: Context,
    /// What the line of progress says once the rows have been read.
    pub(crate) next_phase: Option<&'static str>,
}

impl Inputs {
    /// Waits until all inputs have given their columns.
    pub(crate) fn open(&self) -> Result<Rows> {
        let Some(queue) = self.queue.as_ref().map(QueueReader::open) else {
            return self.open_files(&self.files);
        };
        let mut header = Header::default();
        let first = loop {
            match queue.recv().map_err(|_| Disconnected)? {
                Message::Header(given) => header = given,
                Message::Batch(batch) => break batch,
                Message::End => bail!("the input has no columns"),
            }
        };
        let carried = named_columns(&first).map(|(name, _)| name.to_owned());
        let skipped = header.columns.iter().filter(|it| first.column_by_name(it).is_none());
        header.columns = carried.chain(skipped.cloned()).collect();
        let projection = self.projection.for_table(&header.columns);
        let source =
            Source::Queue { queue, header, projection, first: Some(first), is_complete: false };
        Ok(Rows {
            source,
            context: self.context.clone(),
            next_phase: self.next_phase,
            keeps_lists: false,
        })
    }

    /// Like [`Self::open`], for some of its files.
    pub(crate) fn open_files(&self, files: &[Input]) -> Result<Rows> {
        let reader = Reader::open(files, self.projection.clone())?;
        self.context.set_metadata(reader.metadata());
        Ok(Rows {
            source: Source::Files(reader.into()),
            context: self.context.clone(),
            next_phase: self.next_phase,
            keeps_lists: false,
        })
    }

    /// A clock that counts from the earliest start of the recordings in its files, in whatever
    /// order they come.
    pub(crate) fn common_clock(&self) -> Result<CommonClock> {
        let mut clock = CommonClock::default();
        let files = self.files.iter().map(Input::expand).collect::<Result<Vec<_>>>()?.concat();
        for file in files.iter().filter(|it| files.len() > 1 && it.is_regular_file()) {
            let mut reader =
                Reader::open(std::slice::from_ref(file), Projection::columns([STARTED]))?;
            while let Some(batch) = reader.next_batch()? {
                clock.observe(&batch);
                if batch.num_rows() > 0 {
                    break;
                }
            }
        }
        Ok(clock)
    }
}

/// The rows that a stage reads.
pub(crate) struct Rows {
    source: Source,
    context: Context,
    next_phase: Option<&'static str>,
    keeps_lists: bool,
}

enum Source {
    Files(Box<Reader>),
    Queue {
        queue: Receiver<Message>,
        header: Header,
        projection: Projection,
        /// It was read ahead, to learn the columns.
        first: Option<RecordBatch>,
        is_complete: bool,
    },
}

impl Rows {
    /// The names of all columns, needed or not.
    pub fn columns(&self) -> &[String] {
        match &self.source {
            Source::Files(reader) => reader.column_names(),
            Source::Queue { header, .. } => &header.columns,
        }
    }

    pub fn metadata(&self) -> Metadata {
        self.context.metadata()
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns().iter().any(|name| name == column)
    }

    /// Whether they are `pstat`'s own, and no report that `pagg` has made of them.
    pub fn are_counts(&self) -> bool {
        self.has(COUNTED_SHARE) && !self.has(OVERHEAD)
    }

    /// For a stage that hands stacks on without walking them. Those that are stored as lists then
    /// stay lists, which spares it two conversions.
    pub fn keeping_lists(self) -> Self {
        Self { keeps_lists: true, ..self }
    }

    /// For a stage that hands the rows on.
    pub fn header(&self) -> Header {
        match &self.source {
            Source::Files(reader) => Header {
                columns: reader.column_names().to_vec(),
                unnamed_weights: reader
                    .unnamed_weights()
                    .map(|it| (it.0.to_string(), it.1.clone())),
            },
            Source::Queue { header, .. } => header.clone(),
        }
    }

    /// For stages that weigh by period, which is the count in a table that lacks it.
    pub fn check_weights(&self) -> Result<()> {
        ensure!(
            self.has(PERIOD) || !self.has(DELTA),
            "a diff has two sides, and no one weight; draw it as text or with `prender --to svg`"
        );
        if let Some((input, column)) = self.header().unnamed_weights {
            bail!(
                "{input} has neither `count` nor `period`, so its rows would all weigh the same; if \
                 `{column}` is their weight, give it as whole numbers in `period`, or else add `count`"
            );
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        match &mut self.source {
            Source::Files(reader) if self.keeps_lists => reader.next_with_lists(),
            Source::Files(reader) => reader.next_batch(),
            Source::Queue { queue, projection, first, is_complete, .. } => {
                let batch = first.take().or_else(|| match queue.recv().ok()? {
                    Message::Batch(batch) => Some(batch),
                    Message::Header(_) | Message::End => {
                        *is_complete = true;
                        None
                    }
                });
                // The stage sees just what a reader would give it.
                let project = |batch: RecordBatch| {
                    let needed =
                        named_columns(&batch).filter(|(name, _)| projection.has_column(name));
                    batch_of(batch.num_rows(), needed)
                };
                Ok(batch.map(project))
            }
        }
    }

    /// Gives `take` every batch. With `needs_names`, frames that never met `psym` get a warning.
    pub fn read(
        mut self,
        needs_names: bool,
        mut take: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<Outcome> {
        let mut rows = 0;
        while let Some(batch) = self.next_batch()? {
            take(&batch)?;
            rows += batch.num_rows() as u64;
            // Only the head of a pipeline counts, since all stages share one line.
            if let Source::Files(_) = self.source {
                self.context.show_count(rows, "rows read");
            }
        }
        if let Some(phase) = self.next_phase {
            self.context.show_phase(phase);
        }
        Ok(match self.source {
            Source::Files(reader) => {
                if needs_names && reader.awaits_psym() {
                    self.context.warn_of_missing_names();
                }
                Outcome::of_truncated(reader.truncated_inputs().to_vec())
            }
            Source::Queue { is_complete: true, .. } => Outcome::Complete,
            Source::Queue { .. } => Outcome::Partial(Vec::new()),
        })
    }
}
