//! Reads any number of inputs, in any of the formats, as one table.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::Fields;

use super::folder_kinds::FolderKinds;
use super::input::{Input, Partition};
use super::selection::{is_row_number, proper_name, wanted_fields};
use super::source::{Source, Step};
use super::{open, summary};
use crate::cast::{normalize, with_leaves};
use crate::coalesce::Coalescer;
use crate::schema::{OnConflict, conform, joined};
use perfpipe_calltree::from_lists;
use perfpipe_table::Projection;
use perfpipe_table::columns::{FUNC, STACK, SYM, is_raw, lacks_leaves};
use perfpipe_table::limits::{DEEPEST_STACK, check_columns, check_depth};
use perfpipe_table::lists::Lists;
use perfpipe_table::metadata::{Metadata, metadata_of};
use perfpipe_table::{batch_of, named_columns};

/// The batches of one table.
///
/// Every batch has the columns of all inputs, null where its own input lacks one. Only a later
/// part of a single input, such as a second Arrow stream, can add more. The first batch may have
/// no rows: it is there for its columns. Small batches of a file are joined; those of a pipe are
/// not, since the next may be long in coming.
pub struct Reader {
    wanted: Projection,
    queue: VecDeque<QueuedInput>,
    fields: Fields,
    names: Vec<String>,
    truncated: Vec<Input>,
    awaits_psym: bool,
    metadata: Metadata,
    /// An input that has no weights, and a column of it that may hold them under another name.
    unnamed_weights: Option<(Input, String)>,
    small: Coalescer,
    ready: VecDeque<Result<RecordBatch>>,
}

struct QueuedInput {
    input: Input,
    is_file: bool,
    partition: Partition,
    /// Those of its first batch, wanted or not.
    names: Vec<String>,
    source: Option<Box<dyn Source>>,
    /// A batch that was read ahead, to learn the columns.
    first: Option<RecordBatch>,
}

impl Reader {
    /// Opens the inputs, and waits until each has given its columns.
    pub fn open(inputs: &[Input], wanted: Projection) -> Result<Self> {
        let inputs = inputs.iter().map(Input::parts).collect::<Result<Vec<_>>>()?;
        let mut reader = Self {
            wanted,
            queue: VecDeque::new(),
            fields: Fields::empty(),
            names: Vec::new(),
            truncated: Vec::new(),
            awaits_psym: false,
            metadata: Metadata::default(),
            unnamed_weights: None,
            small: Coalescer::default(),
            ready: VecDeque::new(),
        };
        for parts in inputs {
            let mut kinds = FolderKinds::default();
            parts
                .into_iter()
                .try_for_each(|(input, partition)| reader.add(input, partition, &mut kinds))?;
        }
        ensure!(!reader.queue.is_empty(), "the input is truncated before its first row");
        Ok(reader)
    }

    fn add(&mut self, input: Input, partition: Partition, kinds: &mut FolderKinds) -> Result<()> {
        let is_file = input.metadata().is_ok_and(|it| it.is_file());
        let mut queued =
            QueuedInput { input, is_file, partition, names: Vec::new(), source: None, first: None };
        queued.first = self.read(&mut queued)?;
        let Some(first) = &queued.first else { return Ok(()) };
        kinds.add(&queued.input, &queued.names)?;
        self.fields = joined(&self.fields, first.schema_ref().fields(), OnConflict::Widen);
        // A folder can hold more files than a process may keep open.
        if !self.queue.is_empty() && queued.input.is_regular_file() {
            (queued.source, queued.first) = (None, None);
        }
        self.queue.push_back(queued);
        Ok(())
    }

    /// The names of all columns met so far, wanted or not.
    pub fn column_names(&self) -> &[String] {
        &self.names
    }

    /// What the source of the first input said about it.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The inputs that ended before their tables did, so far.
    pub fn truncated_inputs(&self) -> &[Input] {
        &self.truncated
    }

    /// Whether one of the inputs that are still to be read has addresses that never met `psym`.
    pub fn has_raw_input(&self) -> bool {
        self.queue.iter().any(|input| is_raw(|column| input.names.iter().any(|it| it == column)))
    }

    /// Whether some frames so far lack names because they never met `psym`.
    pub fn awaits_psym(&self) -> bool {
        self.awaits_psym
    }

    /// An input without `count` and `period`, and its column that looks like a sum and was not asked
    /// for by name.
    pub fn unnamed_weights(&self) -> Option<&(Input, String)> {
        self.unnamed_weights.as_ref()
    }

    /// The next batch, or `None` at the end of the last input.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        Ok(self.next_with_lists()?.map(|batch| from_lists(&batch)))
    }

    /// Like [`Self::next_batch`], with stacks as they are stored.
    pub fn next_with_lists(&mut self) -> Result<Option<RecordBatch>> {
        while self.ready.is_empty() {
            match self.next_stored() {
                Ok(Some(batch)) if self.queue.front().is_some_and(|it| it.is_file) => {
                    self.ready.extend(self.small.push(batch)?.into_iter().map(Ok));
                }
                // The rows before an error are good.
                other => {
                    self.ready
                        .extend(self.small.take()?.map(Ok).into_iter().chain(other.transpose()));
                    break;
                }
            }
        }
        self.ready.pop_front().transpose()
    }

    fn next_stored(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(mut queued) = self.queue.pop_front() {
            let batch = match queued.first.take() {
                None => self.read(&mut queued)?,
                first => first,
            };
            let Some(batch) = batch else { continue };
            self.fields = joined(&self.fields, batch.schema_ref().fields(), OnConflict::KeepFirst);
            let batch = conform(&batch, &self.fields).with_context(|| queued.input.to_string())?;
            self.queue.push_front(queued);
            return Ok(Some(batch));
        }
        Ok(None)
    }

    fn read(&mut self, queued: &mut QueuedInput) -> Result<Option<RecordBatch>> {
        let mut step = || {
            let source = match &mut queued.source {
                Some(source) => source,
                closed => closed.insert(open::open(&queued.input, &self.wanted)?),
            };
            match source.next()? {
                Step::Batch(batch) => return self.select(&batch, queued).map(Some),
                Step::Truncated => self.truncated.push(queued.input.clone()),
                Step::End => {}
            }
            Ok(None)
        };
        // The Arrow and Parquet decoders assert on some kinds of damage.
        catch_unwind(AssertUnwindSafe(&mut step))
            .unwrap_or_else(|_| Err(anyhow!("the data is damaged; write it again")))
            .with_context(|| queued.input.to_string())
    }

    /// The wanted columns, under their proper names and in their proper types.
    fn select(&mut self, batch: &RecordBatch, queued: &mut QueuedInput) -> Result<RecordBatch> {
        let mut columns: Vec<_> =
            named_columns(batch).map(|(name, array)| (proper_name(name), array)).collect();
        // pandas stores the numbers that the rows had before a filter, which are no key.
        columns.retain(|(name, _)| !is_row_number(name));
        summary::name_weights(&mut columns);
        if self.names.is_empty() {
            self.metadata = metadata_of(batch);
        }
        if queued.names.is_empty() {
            queued.names.extend(columns.iter().map(|column| column.0.to_owned()));
        }
        let is_asked_for = |name: &str| self.wanted.is_asked_for(name);
        if let Some(name) =
            summary::weight_candidates(&columns).into_iter().find(|it| !is_asked_for(it))
        {
            self.unnamed_weights.get_or_insert_with(|| (queued.input.clone(), name.to_owned()));
        }
        for (name, array) in queued.partition.columns(batch.num_rows()) {
            if !columns.iter().any(|(own, _)| *own == proper_name(name)) {
                columns.push((proper_name(name), array));
            }
        }
        for (index, (name, _)) in columns.iter().enumerate() {
            let repeated = columns[..index].iter().any(|(other, _)| other == name);
            ensure!(!repeated, "two columns are named `{name}`; rename or drop one");
            if !self.names.iter().any(|known| known == name) {
                self.names.push(name.to_string());
                check_columns(self.names.len())?;
            }
        }
        let column =
            |wanted: &str| columns.iter().find(|(name, _)| *name == wanted).map(|it| &it.1);
        self.awaits_psym |= is_raw(|name| column(name).is_some())
            && column(SYM).map_or(batch.num_rows(), |sym| sym.logical_null_count()) > 0;
        let wanted = self.wanted.for_table(&queued.names);
        columns.retain(|(name, _)| wanted.has_column(name));
        for (_, stacks) in columns.iter_mut().filter(|column| column.0 == STACK) {
            *stacks = wanted_fields(stacks, &wanted);
        }
        let batch = normalize(&batch_of(batch.num_rows(), columns))?;
        check_depths(&batch)?;
        if !lacks_leaves(queued.names.iter().map(String::as_str)) {
            return Ok(batch);
        }
        let batch = with_leaves(&batch)?;
        for name in [SYM, FUNC].into_iter().filter(|it| batch.column_by_name(it).is_some()) {
            self.names.extend((!self.names.iter().any(|it| it == name)).then(|| name.to_owned()));
        }
        Ok(batch)
    }
}

fn check_depths(batch: &RecordBatch) -> Result<()> {
    let lists = batch.columns().iter().filter(|column| Lists::of(column).is_some());
    let lists = lists.map(|it| it.as_list::<i32>()).filter(|it| it.values().len() > DEEPEST_STACK);
    check_depth(lists.flat_map(|list| list.offsets().lengths()).max().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use perfpipe_calltree::Stacks;
    use perfpipe_table::view::Text;
    use tempfile::NamedTempFile;

    use super::*;
    use crate::{Ending, Format, Writer};

    fn open(file: &NamedTempFile, wanted: Projection) -> Reader {
        Reader::open(&[Input::Path(file.path().into())], wanted).unwrap()
    }

    fn last_batch(reader: &mut Reader) -> RecordBatch {
        std::iter::from_fn(|| reader.next_batch().unwrap()).last().unwrap()
    }

    fn stored(jsonl: &str, format: Format) -> NamedTempFile {
        let [text, file] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        std::fs::write(&text, jsonl).unwrap();
        let mut writer = Writer::new(file.reopen().unwrap(), format);
        writer.write(&last_batch(&mut open(&text, Projection::all()))).unwrap();
        writer.finish(Ending::Complete).unwrap();
        file
    }

    #[test]
    fn only_the_wanted_columns_and_fields_of_frames_are_read() {
        let row = r#"{"count":1,"dso":"a","stack":[{"file":"a.c","func":"f"},{"func":"main"}]}"#;
        let names = ["stack", "func"];
        for file in [Format::Arrow, Format::Parquet].map(|format| stored(row, format)) {
            for (wanted, fields) in
                [(Projection::columns(names), 2), (Projection::columns_and_fields(names), 1)]
            {
                let mut reader = open(&file, wanted);
                let batch = last_batch(&mut reader);
                let stacks = Stacks::new(&batch).unwrap();
                assert_eq!((batch.num_columns(), stacks.frames().num_columns()), (1, fields));
                let root = stacks.get(0).nth(1).unwrap() as usize;
                assert_eq!(Text::new(stacks.frames(), "func").get(root), Some("main"));
                assert_eq!(reader.column_names(), ["count", "dso", "stack"]);
            }
        }
    }

    #[test]
    fn the_checks_see_arrow_columns_that_are_not_wanted() {
        let read = |row: &str| {
            let file = stored(row, Format::Arrow);
            let mut reader = open(&file, Projection::columns(["dso"]));
            last_batch(&mut reader);
            (reader.awaits_psym(), reader.unnamed_weights().map(|it| it.1.clone()))
        };
        let frame = r#""count":1,"dso_path":"/a","dso_offset":"0x1""#;
        assert_eq!(read(&format!(r#"{{{frame},"sym":null}}"#)), (true, None));
        assert_eq!(read(&format!(r#"{{{frame},"sym":"f"}}"#)), (false, None));
        assert_eq!(read(r#"{"dso":"a","seconds":3}"#), (false, Some("seconds".to_owned())));
    }
}
