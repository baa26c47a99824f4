//! The columns that perfpipe knows: their names, their types, and the stage that makes each.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};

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
    /// The Arrow type that holds this kind in memory and on a pipe. A stack's type also depends
    /// on the fields of its frames: this one has none.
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

pub fn stack_type(frame: Fields) -> DataType {
    let entry = DataType::Dictionary(DataType::Int32.into(), DataType::Struct(frame).into());
    DataType::List(Arc::new(Field::new_list_field(entry, true)))
}

/// A known column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    /// The command that adds it, for the message that says it is missing.
    pub made_by: &'static str,
}

macro_rules! columns {
    ($($(#[$doc:meta])* $group:ident { $($id:ident $name:literal $kind:ident $by:expr;)* })*) => {
        $(
            $(#[doc = concat!("The column `", $name, "`.")] pub const $id: &str = $name;)*
            $(#[$doc])*
            pub const $group: &[Column] =
                &[$(Column { name: $name, kind: Kind::$kind, made_by: $by }),*];
        )*
        const GROUPS: &[&[Column]] = &[$($group),*];
    };
}

const SOURCE: &str = "psample or pimport";
const STACKS: &str = "psample -g, or pimport of a recording with call chains";
const DATA: &str = "psample -d, or pimport of a recording with data addresses";
const TRACED: &str = "pannotate, of a recording with branch records";
const LOADS: &str = "psample -d with a hardware event that samples loads or stores";

columns! {
    /// What a sample has besides its leaf frame.
    SAMPLE_COLUMNS {
        EVENT "event" Text SOURCE;
        COUNT "count" Int64 SOURCE;
        PERIOD "period" Int64 SOURCE;
        LOST "lost" Int64 SOURCE;
        TIME "time" Int64 SOURCE;
        STARTED "started" Timestamp SOURCE;
        PID "pid" Int32 SOURCE;
        TID "tid" Int32 SOURCE;
        CPU "cpu" Int32 SOURCE;
        COMM "comm" Text SOURCE;
        IP "ip" Address SOURCE;
        STACK "stack" Stack STACKS;
        STACK_TRUNCATED "stack_truncated" Bool STACKS;
        STACK_FAULT "stack_fault" Text STACKS;
        UNSAMPLED "unsampled" Int64 "psample";
    }
    /// The fields of a frame. The leaf's are also columns of the sample.
    FRAME_COLUMNS {
        MODE "mode" Text SOURCE;
        DSO "dso" Text SOURCE;
        DSO_PATH "dso_path" Text SOURCE;
        BUILD_ID "build_id" Text SOURCE;
        FILE_ID "file_id" Text SOURCE;
        DSO_SIZE "dso_size" Int64 SOURCE;
        DSO_OFFSET "dso_offset" Address SOURCE;
        ADDRESS "address" Address "psym";
        SYM "sym" Text "psym";
        SYM_OFFSET "sym_offset" Address "psym";
        SYM_SIZE "sym_size" Int64 "psym";
        FUNC "func" Text "psym";
        INLINED "inlined" Bool "psym";
        FILE "file" Text "psym";
        LINE "line" Int32 "psym";
    }
    /// What a sample has only with some events and flags.
    OPTIONAL_COLUMNS {
        DATA_ADDR "data_addr" Address DATA;
        DATA_DSO "data_dso" Text DATA;
        DATA_DSO_PATH "data_dso_path" Text DATA;
        DATA_BUILD_ID "data_build_id" Text DATA;
        DATA_FILE_ID "data_file_id" Text DATA;
        DATA_OFFSET "data_offset" Address DATA;
        DATA_SYM "data_sym" Text "psym, after psample -d";
        DATA_SYM_OFFSET "data_sym_offset" Address "psym, after psample -d";
        WEIGHT "weight" Int64 LOADS;
        MEM_OP "mem_op" Text LOADS;
        MEM_LEVEL "mem_level" Text LOADS;
        SNOOP "snoop" Text LOADS;
        TLB "tlb" Text LOADS;
        BRANCHES "branches" Branches "psample -b, or pimport of a recording with branch records";
        STATE "state" Text "psample or pimport, with --off-cpu or --wall";
        SYSCALL "syscall" Text "a recording of raw_syscalls:sys_enter or raw_syscalls:sys_exit";
        PMU "pmu" Text "a recording on a hybrid CPU";
        CGROUP "cgroup" Text "psample -a or -G, or pimport of `perf record --all-cgroups`";
    }
    /// Keys that `pagg` derives from other columns.
    DERIVED_COLUMNS {
        SYMOFF "symoff" Text "pagg -k symoff";
        SRCLINE "srcline" Text "pagg -k srcline";
        SRCFILE "srcfile" Text "pagg -k srcfile";
        CALLER "caller" Text "pagg -k caller";
        USER_SYM "user_sym" Text "pagg -k user_sym";
        USER_DSO "user_dso" Text "pagg -k user_dso";
        CODE_PAGE "code_page" Address "pagg -k code_page";
        DATA_PAGE "data_page" Address "pagg -k data_page";
        CACHELINE "cacheline" Address "pagg -k cacheline";
        SYMBOL_FROM "symbol_from" Text "pagg -k symbol_from";
        SYMBOL_TO "symbol_to" Text "pagg -k symbol_to";
        DSO_FROM "dso_from" Text "pagg -k dso_from";
        DSO_TO "dso_to" Text "pagg -k dso_to";
        ADDR_FROM "addr_from" Text "pagg -k addr_from";
        ADDR_TO "addr_to" Text "pagg -k addr_to";
        SRCLINE_FROM "srcline_from" Text "pagg -k srcline_from";
        SRCLINE_TO "srcline_to" Text "pagg -k srcline_to";
        MISPREDICT "mispredict" Bool "pagg -k mispredict";
    }
    /// What an instruction has besides the fields of its frame and its weights.
    ANNOTATION_COLUMNS {
        SOURCE_TEXT "source" Text "pannotate";
        RAW "raw" Text "pannotate";
        TEXT "text" Text "pannotate";
        LABEL "label" Text "pannotate";
        FLOW "flow" Text "pannotate";
        TARGET "target" Address "pannotate";
        TARGET_SYM "target_sym" Text "pannotate";
        BLOCK "block" Address "pannotate";
        LOOP "loop" Address "pannotate";
        LOOP_PARENT "loop_parent" Address "pannotate";
        LOOP_DEPTH "loop_depth" Int32 "pannotate";
        LOOP_LINES "loop_lines" Text "pannotate";
        LEGEND "legend" Text "pannotate";
        CODE_FAULT "code_fault" Text "pannotate";
        EVENT_PERIOD "event_period" Int64 "pannotate";
        EXECUTED "executed" Int64 TRACED;
        TAKEN "taken" Int64 TRACED;
        LOOP_TRIPS "loop_trips" Float TRACED;
        SAMPLES_ID "samples_id" Text "pannotate";
    }
    /// The measures of a diff.
    DIFF_COLUMNS {
        BEFORE_COUNT "before_count" Int64 "pdiff";
        BEFORE_PERIOD "before_period" Int64 "pdiff";
        AFTER_COUNT "after_count" Int64 "pdiff";
        AFTER_PERIOD "after_period" Int64 "pdiff";
        DELTA "delta" Float "pdiff";
        SIGNIFICANT "significant" Bool "pdiff";
        BEFORE_TOTAL "before_total" Int64 "pdiff";
        AFTER_TOTAL "after_total" Int64 "pdiff";
        TOTAL_SIGNIFICANT "total_significant" Bool "pdiff";
        CHILDREN_ROW "children_row" Bool "pdiff";
        BEFORE_UNSAMPLED "before_unsampled" Int64 "pdiff";
        AFTER_UNSAMPLED "after_unsampled" Int64 "pdiff";
    }
    /// The measures that a report adds to the weights.
    REPORT_COLUMNS {
        OVERHEAD "overhead" Float "pagg";
        CHILDREN_COUNT "children_count" Int64 "pagg --children";
        CHILDREN_PERIOD "children_period" Int64 "pagg --children";
        CHILDREN_OVERHEAD "children_overhead" Float "pagg --children";
    }
}

/// The columns that add up. [`crate::view::Weights`] tells what stands for a missing one.
pub const WEIGHTS: [&str; 4] = [COUNT, PERIOD, LOST, UNSAMPLED];

/// The measures of a diff that are about an event as a whole, and so the same in all of its rows.
pub const EVENT_MEASURES: [&str; 5] =
    [BEFORE_TOTAL, AFTER_TOTAL, TOTAL_SIGNIFICANT, BEFORE_UNSAMPLED, AFTER_UNSAMPLED];

/// A stack, and the columns that say how it ends.
pub const STACK_COLUMNS: [&str; 3] = [STACK, STACK_TRUNCATED, STACK_FAULT];

/// Every known column.
pub fn all() -> impl Iterator<Item = &'static Column> {
    GROUPS.iter().copied().flatten()
}

/// The known column of that name.
pub fn find(name: &str) -> Option<&'static Column> {
    all().find(|column| column.name == name)
}

/// Users' tables may have had columns of these names before perfpipe did. Every name that is added
/// goes here, so that such a column stays the user's, in whatever type it has.
const UNRESERVED: [&str; 4] = [SYSCALL, USER_SYM, USER_DSO, SAMPLES_ID];

/// The known column of that name, unless the name may also be a user's.
pub fn find_reserved(name: &str) -> Option<&'static Column> {
    find(name).filter(|column| !UNRESERVED.contains(&column.name))
}

/// The reserved column that a header cell means, whatever its letter case and padding.
pub fn find_loosely(cell: &str) -> Option<&'static Column> {
    find_reserved(all().find(|column| column.name.eq_ignore_ascii_case(cell.trim()))?.name)
}

/// The weight whose sum SQL, pyarrow or a pivot table calls this, such as `sum(period)`.
pub fn summed_weight(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let words = name.split(|it: char| !it.is_ascii_alphanumeric());
    match words.filter(|it| !["", "of"].contains(it)).collect::<Vec<_>>()[..] {
        ["sum", weight] | [weight, "sum"] => WEIGHTS.into_iter().find(|it| *it == weight),
        ["count"] | ["count", "star" | "1" | "all"] => Some(COUNT),
        _ => None,
    }
}

/// Whether the known column may hold a length of time, which is then in nanoseconds.
pub fn is_amount(name: &str) -> bool {
    [TIME, UNSAMPLED, WEIGHT, BEFORE_TOTAL, AFTER_TOTAL].contains(&name) || name.ends_with(PERIOD)
}

/// Whether frames have a field of that name.
pub fn is_frame_field(name: &str) -> bool {
    FRAME_COLUMNS.iter().any(|column| column.name == name)
}

/// What the columns of a tracepoint's fields start with.
pub const TRACE_PREFIX: &str = "trace_";

/// Whether text formats write the column in hexadecimal, if it is a uint64.
pub fn is_address(name: &str) -> bool {
    name.starts_with(TRACE_PREFIX) || find(name).is_some_and(|column| column.kind == Kind::Address)
}

/// Whether a table with these columns is a report, a diff or a listing, and holds no samples.
pub fn is_result<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    names.any(|name| [OVERHEAD, DELTA, FLOW].contains(&name))
}

/// Whether the column measures rows. Every other column of a report tells rows apart.
pub fn is_measure(name: &str) -> bool {
    const PREFIXES: [&str; 4] = ["children_", "distinct_", "before_", "after_"];
    WEIGHTS.contains(&name)
        || [OVERHEAD, DELTA, SIGNIFICANT, TOTAL_SIGNIFICANT].contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
