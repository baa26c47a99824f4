//! The keys that come from other columns of the same row. Those of branches are apart.

mod code_pages;
mod deriver;
mod source_files;
mod user_frame;

use perfpipe_table::RecordBatch;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Addresses, Int32s, Text};

pub(crate) use self::deriver::Deriver;
pub(crate) use self::source_files::{base_name, suffixes};

/// All that the stages know about a derived key.
pub(crate) struct Derived {
    pub name: &'static str,
    /// What heads its column in a report.
    pub title: &'static str,
    /// The columns that a table must have for it.
    pub sources: &'static [&'static str],
    rule: Rule,
}

const DERIVED: &[Derived] = &[
    Derived {
        name: SYMOFF,
        title: "Symbol Offset",
        sources: &[SYM, SYM_OFFSET],
        rule: Rule::Text(|table, row| {
            let offset = Addresses::new(table, SYM_OFFSET).get(row);
            Some(symoff(Text::new(table, SYM).get(row)?, offset))
        }),
    },
    Derived {
        name: SRCLINE,
        title: "Source:Line",
        sources: &[FILE, LINE],
        rule: Rule::Source(|table, row| {
            Some(line_of(Text::new(table, FILE).get(row)?, Int32s::new(table, LINE).get(row)))
        }),
    },
    Derived {
        name: SRCFILE,
        title: "Source File",
        sources: &[FILE],
        rule: Rule::Source(|table, row| Some(Text::new(table, FILE).get(row)?.to_owned())),
    },
    Derived { name: CALLER, title: "Caller", sources: &[STACK], rule: Rule::Caller },
    Derived {
        name: USER_SYM,
        title: "User Symbol",
        sources: &[STACK],
        rule: Rule::UserFrame(&[SYM, FUNC]),
    },
    Derived {
        name: USER_DSO,
        title: "User Object",
        sources: &[STACK],
        rule: Rule::UserFrame(&[DSO]),
    },
    Derived { name: CODE_PAGE, title: CODE_PAGE, sources: &[IP], rule: Rule::CodePage },
    Derived {
        name: DATA_PAGE,
        title: DATA_PAGE,
        sources: &[DATA_ADDR],
        rule: Rule::RoundedDown(4096),
    },
    Derived {
        name: CACHELINE,
        title: "Data Cacheline",
        sources: &[DATA_ADDR],
        rule: Rule::RoundedDown(64),
    },
];

type Spell = fn(&RecordBatch, usize) -> Option<String>;

/// How a key comes from its columns.
#[derive(Clone, Copy)]
enum Rule {
    /// By a function of a row, which is called once for each distinct value of the columns.
    Text(Spell),
    /// Like `Text`, for a path or `PATH:LINE`. The path is shortened once all files are known.
    Source(Spell),
    /// One address for each page of code, wherever processes have mapped it.
    CodePage,
    /// An address, to a multiple of this.
    RoundedDown(u64),
    /// The first of these fields that the innermost frame in user mode has.
    UserFrame(&'static [&'static str]),
    /// While stacks are grouped, since each frame has a value of its own.
    Caller,
}

impl Derived {
    pub fn find(key: &str) -> Option<&'static Self> {
        DERIVED.iter().find(|it| it.name == key)
    }

    /// The columns, or the fields of a frame in the stack, that its value is made of.
    pub fn made_of(&self) -> &'static [&'static str] {
        match self.rule {
            Rule::Text(_) | Rule::Source(_) | Rule::CodePage | Rule::RoundedDown(_) => self.sources,
            Rule::UserFrame(fields) => fields,
            Rule::Caller => &[SYM, FUNC],
        }
    }

    /// Every column and every field of frames that it may read.
    pub fn reads(&self) -> impl Iterator<Item = &'static str> + use<> {
        let more: &[&str] = match self.rule {
            Rule::Text(_) | Rule::Source(_) => &[],
            Rule::CodePage => &[DSO_PATH, BUILD_ID, DSO_OFFSET],
            Rule::RoundedDown(_) => &[PID],
            Rule::UserFrame(_) => &[MODE, INLINED],
            Rule::Caller => &[INLINED],
        };
        [self.sources, self.made_of(), more].into_iter().flatten().copied()
    }
}

pub(crate) fn symoff(sym: &str, offset: Option<u64>) -> String {
    offset.map_or_else(|| sym.to_owned(), |offset| format!("{sym}+{offset:#x}"))
}

/// Line 0 is DWARF's mark for code that belongs to no line.
fn line_of(file: &str, line: Option<i32>) -> String {
    format!("{file}:{}", line.unwrap_or(0))
}

pub(crate) fn srcline(file: &str, line: Option<i32>) -> String {
    line_of(base_name(file), line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_crate_knows_exactly_the_keys_that_are_derived() {
        let known = DERIVED_COLUMNS.iter().map(|column| column.name);
        let known: Vec<_> = known.filter(|name| !crate::branches::is_key(name)).collect();
        assert_eq!(known, DERIVED.iter().map(|key| key.name).collect::<Vec<_>>());
    }
}
