//! The `branches` column. It has, for each row, a list of indexes into the
//! batch's dictionary, whose entries here are distinct branches.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StructArray};

use crate::batch::{batch_of, fields_of, named_columns, numbers_of, with_columns};
use crate::columns::BRANCHES;
use crate::intern::{Distinct, Renumbering};
use crate::lists::{Lists, ListsBuilder};

/// The fields of a branch.
pub const FROM: &str = "from";
pub const TO: &str = "to";
pub const MISPREDICTED: &str = "mispredicted";
pub const CYCLES: &str = "cycles";

/// Joins the name of an end and of its field in a flat table. No column has it.
const JOINT: char = '\0';

/// A view of a branches column.
pub struct Branches<'a> {
    lists: Lists<'a>,
    ends: [RecordBatch; 2],
}

impl<'a> Branches<'a> {
    /// The batch's branches, if it has the column.
    pub fn new(batch: &'a RecordBatch) -> Option<Self> {
        let lists = Lists::of(batch.column_by_name(BRANCHES)?)?;
        let end = |name| Some(fields_of(lists.table().column_by_name(name)?.as_struct_opt()?));
        Some(Self { ends: [end(FROM)?, end(TO)?], lists })
    }

    /// The dictionary, as a table with a row per branch.
    pub fn table(&self) -> &RecordBatch {
        self.lists.table()
    }

    /// The frames `from` and `to`, each as a table with a row per branch.
    pub fn ends(&self) -> &[RecordBatch; 2] {
        &self.ends
    }

    /// The row's branches, newest first.
    #[inline]
    pub fn get(&self, row: usize) -> &'a [i32] {
        self.lists.get(row)
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.lists.is_null(row)
    }

    /// The same column with other frames, whose rows correspond to those of [`Self::ends`].
    pub fn with_ends(&self, ends: [RecordBatch; 2]) -> ArrayRef {
        let ends = [FROM, TO].into_iter().zip(ends.map(structures));
        self.lists.with_table(with_columns(self.table(), ends))
    }
}

/// One taken branch. Its ends are frame ids of the caller's choosing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub from: u32,
    pub to: u32,
    /// `None` if the hardware does not say.
    pub mispredicted: Option<bool>,
    /// Since the branch before it.
    pub cycles: Option<u32>,
}

/// Collects the branches of one batch.
#[derive(Default)]
pub struct BranchesBuilder {
    lists: ListsBuilder,
    distinct: Distinct<Branch>,
}

impl BranchesBuilder {
    /// Adds a branch to the next [`Self::end_row`], after its newer ones.
    #[inline]
    pub fn push(&mut self, branch: Branch) {
        self.lists.entries().push(self.distinct.intern(branch));
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.lists.end_list();
    }

    pub fn push_null(&mut self) {
        self.lists.push_null();
    }

    pub fn is_full(&self) -> bool {
        self.lists.is_full()
    }

    /// The column. Frame ids are below `limit`, and `frames` makes the table of distinct ones.
    pub fn finish(self, limit: usize, mut frames: impl FnMut(&[u32]) -> RecordBatch) -> ArrayRef {
        let branches: &[Branch] = &self.distinct;
        let mut end = |pick: fn(&Branch) -> u32| {
            let mut used = Renumbering::new(limit);
            let rows = branches.iter().map(|branch| used.number(pick(branch)));
            let rows = arrow_array::UInt32Array::from_iter_values(rows);
            arrow_select::take::take(&structures(frames(used.ids())), &rows, None)
                .expect("there is a frame for each id")
        };
        let mispredicted = BooleanArray::from_iter(branches.iter().map(|it| it.mispredicted));
        let columns = [
            (FROM, end(|it| it.from)),
            (TO, end(|it| it.to)),
            (MISPREDICTED, Arc::new(mispredicted)),
            (CYCLES, numbers_of::<Int64Type, _>(branches, |it| it.cycles.map(i64::from))),
        ];
        self.lists.finish(batch_of(branches.len(), columns))
    }
}

pub fn structures(table: RecordBatch) -> ArrayRef {
    Arc::new(StructArray::from(table))
}

/// A table of branches with a column for each field of their ends, which [`crate::RowSet`] takes.
pub fn flatten(table: &RecordBatch) -> RecordBatch {
    let mut columns = Vec::new();
    for (name, array) in named_columns(table) {
        match array.as_struct_opt().filter(|_| [FROM, TO].contains(&name)) {
            Some(end) => columns.extend(
                named_columns(&fields_of(end)).map(|(field, it)| (flat_name(name, field), it)),
            ),
            None => columns.push((name.to_owned(), array)),
        }
    }
    batch_of(table.num_rows(), columns)
}

/// What [`flatten`] calls a field of an end.
pub fn flat_name(end: &str, field: &str) -> String {
    format!("{end}{JOINT}{field}")
}

/// Undoes [`flatten`].
pub fn nest(flat: &RecordBatch) -> RecordBatch {
    let ends = [FROM, TO].into_iter().filter_map(|end| {
        let fields = named_columns(flat).filter_map(|(name, array)| {
            Some((name.strip_prefix(end)?.strip_prefix(JOINT)?, array))
        });
        let frames = batch_of(flat.num_rows(), fields);
        (frames.num_columns() > 0).then(|| (end, structures(frames)))
    });
    let others = named_columns(flat).filter(|(name, _)| !name.contains(JOINT));
    batch_of(flat.num_rows(), ends.chain(others))
}
