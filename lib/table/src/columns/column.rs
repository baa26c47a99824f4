//! What is known about a column: one row of the table of columns.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};

use crate::value::Value;

/// The type of a known column, apart from its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Int32,
    Int64,
    /// A uint64 that text formats write in hexadecimal.
    Address,
    Float,
    Bool,
    /// Microseconds since 1970, in UTC.
    Timestamp,
    /// A list of frames, leaf first.
    Stack,
    /// A list of taken branches, newest first.
    Branches,
}

impl Kind {
    /// The Arrow type that holds this kind on a pipe. A stack's type also depends on the fields of
    /// its frames: this one has none.
    pub fn data_type(self) -> DataType {
        match self {
            Kind::Text => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
            Kind::Int32 => DataType::Int32,
            Kind::Int64 => DataType::Int64,
            Kind::Address => DataType::UInt64,
            Kind::Float => DataType::Float64,
            Kind::Bool => DataType::Boolean,
            Kind::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Kind::Stack | Kind::Branches => stack_type(Fields::empty()),
        }
    }

    /// The name that `schemas/` and the manual use.
    pub fn type_name(self) -> &'static str {
        match self {
            Kind::Text => "string",
            Kind::Int32 => "int32",
            Kind::Int64 => "int64",
            Kind::Address => "uint64",
            Kind::Float => "float64",
            Kind::Bool => "bool",
            Kind::Timestamp => "timestamp[us, UTC]",
            Kind::Stack => "list<frame>",
            Kind::Branches => "list<branch>",
        }
    }
}

/// The type of lists whose entries have these fields.
pub fn stack_type(frame: Fields) -> DataType {
    let entry = DataType::Dictionary(DataType::Int32.into(), DataType::Struct(frame).into());
    DataType::List(Arc::new(Field::new_list_field(entry, true)))
}

/// What becomes of a column when rows are summed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It tells rows apart.
    Key,
    /// It is summed, separately for each event.
    Weight,
    /// A figure that does not add, and is worked out again or dropped.
    Measure,
    /// A measure of an event as a whole, which is the same in all rows of the event.
    EventMeasure,
}

/// What the numbers of a column measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Plain,
    Nanoseconds,
    Bytes,
    /// Whatever the column `unit` says.
    Period,
    Percent,
}

/// What a table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Samples,
    Report,
    Listing,
    Diff,
}

/// From the values of a key's sources in one row, in their order, to the key's text.
pub type Formatter = fn(&[Value]) -> Option<String>;

/// How a derived key comes from its sources.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// By a function, which is called once for each distinct value of the sources.
    Text(Formatter),
    /// Like `Text`, for a path or `PATH:LINE`. The path is shortened once all files are known.
    SourceFile(Formatter),
    /// One address for each page of code, wherever processes have mapped it.
    CodePage,
    /// An address, rounded down to a multiple of this.
    RoundedDown(u64),
    /// The first of these fields that the innermost frame in user mode has.
    UserFrame(&'static [&'static str]),
    /// The program's own innermost function in the source, which is a column of stacks.
    AppFrame,
    /// The real function that called the frame's own. Each frame of a stack has a value.
    Caller,
    /// This key of the frame that a branch left.
    BranchFrom(&'static str),
    /// This key of the frame that a branch reached.
    BranchTo(&'static str),
    /// Whether a branch was mispredicted.
    Mispredicted,
}

/// A known column.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    pub role: Role,
    pub quantity: Quantity,
    /// What heads it in a report.
    pub title: &'static str,
    /// The command that adds it, for the message that says it is missing.
    pub made_by: &'static str,
    /// The tables that have it besides that of its group.
    pub also_in: &'static [TableKind],
    /// The columns that a table must have to derive it. A stored column has none.
    pub sources: &'static [&'static str],
    pub rule: Option<Rule>,
    /// For `schemas/` and the manual.
    pub meaning: &'static str,
}

impl Column {
    pub(super) const fn new(
        name: &'static str,
        kind: Kind,
        made_by: &'static str,
        meaning: &'static str,
    ) -> Self {
        let (role, quantity, title) = (Role::Key, Quantity::Plain, name);
        let (also_in, sources, meaning) = (&[], &[], meaning.trim_ascii());
        Self { name, kind, role, quantity, title, made_by, also_in, sources, rule: None, meaning }
    }

    pub(super) const fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub(super) const fn of(self, quantity: Quantity) -> Self {
        Self { quantity, ..self }
    }

    pub(super) const fn title(self, title: &'static str) -> Self {
        Self { title, ..self }
    }

    pub(super) const fn by(self, made_by: &'static str) -> Self {
        Self { made_by, ..self }
    }

    pub(super) const fn also_in(self, also_in: &'static [TableKind]) -> Self {
        Self { also_in, ..self }
    }

    pub(super) const fn from(self, sources: &'static [&'static str], rule: Rule) -> Self {
        Self { sources, rule: Some(rule), ..self }
    }
}

/// Declares groups of columns. A column is its meaning as a doc comment, the constant for its name,
/// its name, its [`Kind`], and calls of the methods of [`Column`] for whatever else is particular.
macro_rules! columns {
    ($($(#[$doc:meta])* $group:ident by $by:literal {
        $($(#[doc = $meaning:literal])+ $id:ident $name:literal $kind:ident $(.$set:ident($($value:expr),*))*;)*
    })*) => {$(
        $($(#[doc = $meaning])+ pub const $id: &str = $name;)*
        $(#[$doc])*
        pub const $group: &[Column] = &[
            $(Column::new($name, Kind::$kind, $by, concat!($($meaning),+))$(.$set($($value),*))*),*
        ];
    )*};
}
pub(super) use columns;
