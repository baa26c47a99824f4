//! The shape of a row in the table of other tools' flags.

use std::ffi::OsStr;

use clap::Arg;

/// A set of other tools' commands.
pub type Tools = u16;

pub const RECORD: Tools = 1;
pub const TOP: Tools = 1 << 1;
pub const STAT: Tools = 1 << 2;
pub const REPORT: Tools = 1 << 3;
pub const ANNOTATE: Tools = 1 << 4;
pub const DIFF: Tools = 1 << 5;
/// `perf script | stackcollapse-perf.pl`.
pub const COLLAPSE: Tools = 1 << 6;
/// `flamegraph.pl`.
pub const FLAME: Tools = 1 << 7;
/// Any of perf's commands, when it takes the whole terminal.
pub const SCREEN: Tools = 1 << 8;
/// Any of perf's commands that reads a file.
pub const READER: Tools = 1 << 9;

/// Those that one of our filters or subcommands stands in for.
pub fn tools_of(name: &str) -> Tools {
    match name {
        "psample" | "perfpipe record" => RECORD,
        "pstat" | "perfpipe stat" => STAT,
        "perfpipe top" => TOP | SCREEN,
        "pview" | "perfpipe view" => READER | REPORT | SCREEN,
        "prender" | "perfpipe report" => READER | REPORT | FLAME,
        "pannotate" | "perfpipe annotate" => READER | ANNOTATE,
        "pdiff" => DIFF,
        "pfold" => READER | COLLAPSE,
        _ => READER | REPORT,
    }
}

pub fn records(name: &str) -> bool {
    tools_of(name) & (RECORD | TOP | STAT) != 0
}

/// In the texts, `{}` is the flag's value, and `{list}` its comma-separated parts in quotes.
#[derive(Clone, Copy)]
pub enum Response {
    /// It asks for what happens anyway, or only tunes how the other tool works inside.
    Harmless,
    /// Our flag with the same meaning.
    Same(&'static str),
    /// Its value is an input.
    File,
    /// It keeps the samples for which this expression of `pfilter` holds.
    Keeps(&'static str),
    /// What to do in its place.
    Advice(&'static str),
    /// We have nothing like it.
    Lacking,
}

pub struct Habit {
    pub tools: Tools,
    /// Flags, and then what value they take, if any: `NAME` is any value, `[NAME]` one that may be
    /// attached, `=a|b` one of those, and `~part` one that contains the part.
    pub spelling: &'static str,
    pub response: Response,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Nothing,
    /// The next word is not known to be the value.
    Optional,
    Value,
}

impl Takes {
    pub fn of(arg: &Arg) -> Self {
        match arg.get_num_args().map(|range| (range.min_values(), range.max_values())) {
            None | Some((_, 0)) => Self::Nothing,
            Some((0, _)) => Self::Optional,
            Some(_) => Self::Value,
        }
    }
}

pub fn is_spelled(arg: &Arg, flag: &str) -> bool {
    match flag.strip_prefix("--") {
        Some(long) => arg.get_long_and_visible_aliases().is_some_and(|it| it.contains(&long)),
        None => arg
            .get_short_and_visible_aliases()
            .into_iter()
            .flatten()
            .any(|it| flag[1..].starts_with(it)),
    }
}

impl Habit {
    pub fn value(&self) -> Option<&'static str> {
        self.spelling.rsplit(' ').next().filter(|word| !word.starts_with('-'))
    }

    pub fn takes(&self) -> Takes {
        match self.value() {
            None => Takes::Nothing,
            Some(value) if value.starts_with('[') => Takes::Optional,
            Some(_) => Takes::Value,
        }
    }

    /// Whether it is about this value. `None` if it is about any.
    pub fn is_about(&self, value: Option<&OsStr>) -> Option<bool> {
        let value = value.unwrap_or_default().to_string_lossy();
        match self.value()?.split_at(1) {
            ("=", values) => Some(values.split('|').any(|it| it.eq_ignore_ascii_case(&value))),
            ("~", part) => Some(value.contains(part)),
            _ => None,
        }
    }
}
