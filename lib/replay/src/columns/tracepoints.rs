//! The `trace_` columns and `syscall`: the fields of tracepoints, decoded a column at a time.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, PrimitiveBuilder};
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use foldhash::HashMap;
use perfpipe_perf::Cursor;
use perfpipe_perf::tracepoint::{Content, Field, Format, Notation};
use perfpipe_table::columns::{SYSCALL, TRACE_PREFIX};
use perfpipe_table::intern::{NONE, Strings};

use super::syscalls::SyscallAbi;
use crate::plan::EventPlan;

/// Each column's name and content. Fields of one name share a column.
#[derive(Clone, Debug, Default)]
pub(crate) struct TracepointColumns {
    list: Vec<TracepointColumn>,
    has_syscalls: bool,
}

#[derive(Clone, Debug)]
struct TracepointColumn {
    name: String,
    /// What its fields hold, without repeats.
    contents: Vec<Content>,
}

/// A row's event, its raw data and its numbering of system calls, if it is a tracepoint's.
pub(crate) type RawData<'a> = Option<(usize, Cursor<'a>, Option<SyscallAbi>)>;

impl TracepointColumns {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn add_format(&mut self, format: &Format) {
        self.has_syscalls |= format.syscall_number().is_some();
        for field in &format.fields {
            self.add(&format!("{TRACE_PREFIX}{}", field.name), field.content);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.has_syscalls |= other.has_syscalls;
        for TracepointColumn { name, contents } in &other.list {
            contents.iter().for_each(|&content| self.add(name, content));
        }
    }

    fn add(&mut self, name: &str, content: Content) {
        match self.list.iter_mut().find(|column| column.name == name) {
            Some(column) if column.contents.contains(&content) => {}
            Some(column) => column.contents.push(content),
            None => {
                self.list.push(TracepointColumn { name: name.to_owned(), contents: vec![content] })
            }
        }
    }

    pub fn decode(&self, plans: &[EventPlan], rows: &[RawData]) -> Vec<(&str, ArrayRef)> {
        let arrays = self.list.iter().map(|column| {
            let name = &column.name[TRACE_PREFIX.len()..];
            let fields: Vec<_> = plans.iter().map(|it| it.format.as_ref()?.field(name)).collect();
            let cells =
                rows.iter().map(|row| row.and_then(|(event, raw, _)| Some((fields[event]?, raw))));
            let (signed, unsigned) = (|number| number, |number| number as u64);
            let array = match column.content() {
                Content::Number(Notation::Decimal) => numbers::<Int64Type>(cells, signed),
                Content::Number(_) => numbers::<UInt64Type>(cells, unsigned),
                Content::Numbers(Notation::Decimal) => lists::<Int64Type>(cells, signed),
                Content::Numbers(_) => lists::<UInt64Type>(cells, unsigned),
                Content::Text => texts(cells),
            };
            (column.name.as_str(), array)
        });
        arrays.chain(self.has_syscalls.then(|| (SYSCALL, syscall_names(plans, rows)))).collect()
    }
}

impl TracepointColumn {
    /// What holds the values of all its fields. Text can hold any.
    fn content(&self) -> Content {
        let notations = |of: fn(&Content) -> Option<Notation>| {
            let all: Vec<Notation> = self.contents.iter().map(of).collect::<Option<_>>()?;
            let is_mixed = all.contains(&Notation::Decimal) && all.contains(&Notation::Pointer);
            all.into_iter().min().filter(|_| !is_mixed)
        };
        let number = notations(|it| if let Content::Number(it) = it { Some(*it) } else { None });
        let numbers = notations(|it| if let Content::Numbers(it) = it { Some(*it) } else { None });
        number.map(Content::Number).or(numbers.map(Content::Numbers)).unwrap_or(Content::Text)
    }
}

type Cell<'a> = Option<(&'a Field, Cursor<'a>)>;

fn numbers<'a, T: ArrowPrimitiveType>(
    cells: impl Iterator<Item = Cell<'a>>,
    convert: impl Fn(i64) -> T::Native,
) -> ArrayRef {
    let number = |cell: Cell| cell.and_then(|(field, raw)| field.number(raw)).map(&convert);
    Arc::new(cells.map(number).collect::<PrimitiveArray<T>>())
}

fn lists<'a, T: ArrowPrimitiveType>(
    cells: impl Iterator<Item = Cell<'a>>,
    convert: impl Fn(i64) -> T::Native,
) -> ArrayRef {
    let mut lists = ListBuilder::new(PrimitiveBuilder::<T>::new());
    for cell in cells {
        let numbers = cell.and_then(|(field, raw)| field.numbers(raw));
        lists.append_option(numbers.map(|numbers| numbers.map(|it| Some(convert(it)))));
    }
    Arc::new(lists.finish())
}

fn texts<'a>(cells: impl Iterator<Item = Cell<'a>>) -> ArrayRef {
    let (mut strings, mut text) = (Strings::default(), String::new());
    let mut intern = |(field, raw): (&Field, Cursor)| {
        let (Content::Number(notation) | Content::Numbers(notation)) = field.content else {
            return Some(strings.intern(&field.text(raw)?));
        };
        text.clear();
        for number in field.numbers(raw)? {
            let written = match notation {
                Notation::Decimal => write!(text, " {number}"),
                _ => write!(text, " {number:#x}"),
            };
            written.ok()?;
        }
        Some(strings.intern(text.trim_start()))
    };
    let ids: Vec<u32> = cells.map(|cell| cell.and_then(&mut intern).unwrap_or(NONE)).collect();
    strings.column(ids)
}

fn syscall_names(plans: &[EventPlan], rows: &[RawData]) -> ArrayRef {
    let fields: Vec<_> = plans.iter().map(|it| it.format.as_ref()?.syscall_number()).collect();
    let (mut names, mut known) = (Strings::default(), HashMap::default());
    let mut name = |row: &RawData| {
        let (event, raw, abi) = (*row)?;
        let (abi, number) = (abi?, fields[event]?.number(raw)?);
        Some(*known.entry((abi, number)).or_insert_with(|| names.intern_optional(abi.name(number))))
    };
    let ids: Vec<u32> = rows.iter().map(|row| name(row).unwrap_or(NONE)).collect();
    names.column(ids)
}
