//! A subcommand takes the flags of its filters. This joins them, and divides a command line again.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, bail};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use perfpipe_pipeline::Usage;

use super::plan::{Call, Plan};
use crate::commands;
use crate::flags::Common;

pub const EXPLAIN: &str = "explain";

/// The id of the words that are no flags: files, or a command.
pub const OPERANDS: &str = "operands";

pub struct Subcommand {
    pub name: &'static str,
    pub about: &'static str,
    pub examples: &'static str,
    /// Each filter, with the long names of the flags that the subcommand does not take from it.
    /// Flags of one name go to every filter that has them.
    pub filters: &'static [(&'static str, &'static [&'static str])],
    /// The flags whose letter means something else here, or in perf's command of this name.
    pub long_only: &'static [&'static str],
    /// Those that no filter has in this form.
    pub own_flags: fn() -> Vec<Arg>,
    pub plan: fn(Arguments) -> Result<Plan>,
}

/// A flag that may be given any number of times, and whose places on the line are kept. Its value
/// is checked by the filter that gets it.
pub fn flag(id: &str, value_name: Option<&str>) -> Arg {
    let flag =
        Arg::new(id.to_owned()).action(ArgAction::Append).value_parser(value_parser!(OsString));
    match value_name {
        Some(name) => flag.value_name(name.to_owned()),
        None => flag.num_args(0).default_missing_value(""),
    }
}

/// Its long name, or else its letter.
fn id_of(flag: &Arg) -> String {
    flag.get_long().map(str::to_owned).or(flag.get_short().map(String::from)).unwrap_or_default()
}

impl Subcommand {
    /// The flags that it takes from one filter.
    fn taken_from(&self, filter: &str) -> Vec<Arg> {
        let left_out = self.filters.iter().find(|it| it.0 == filter).expect("it is listed").1;
        let mut command = (commands::find(filter).expect("it is a filter").flags)();
        command.build();
        let is_taken = |flag: &&Arg| {
            let id = id_of(flag);
            !["", "help", "version", "quiet", "color"].iter().chain(left_out).any(|it| *it == id)
        };
        command.get_arguments().filter(is_taken).cloned().collect()
    }

    fn copy(&self, filter: &str, from: &Arg) -> Arg {
        let (id, takes_value) = (id_of(from), from.get_action().takes_values());
        let value_name = from.get_value_names().and_then(<[_]>::first).filter(|_| takes_value);
        let defaults =
            Vec::from_iter(from.get_default_values().iter().map(|it| it.to_string_lossy()));
        let default =
            defaults.first().filter(|_| takes_value).map(|it| format!(" [default: {it}]"));
        let help = from.get_help().map(ToString::to_string).unwrap_or_default();
        let mut copy = flag(&id, value_name.map(|it| it.as_str()))
            .short(from.get_short().filter(|_| !self.long_only.contains(&id.as_str())))
            .help(help + &default.unwrap_or_default())
            .help_heading(from.get_help_heading().map_or(format!("As in {filter}"), str::to_owned));
        if let Some(long) = from.get_long() {
            copy = copy.long(long.to_owned());
        }
        for alias in from.get_visible_aliases().into_iter().flatten() {
            copy = copy.visible_alias(alias.to_owned());
        }
        copy = copy.visible_short_aliases(from.get_visible_short_aliases().into_iter().flatten());
        if from.get_num_args().is_some_and(|range| range.min_values() == 0) && takes_value {
            copy = copy.num_args(0..=1).default_missing_value("");
            copy = copy.require_equals(from.is_require_equals_set());
        }
        match from.get_possible_values() {
            values if values.is_empty() || !takes_value => copy,
            values => copy.value_parser(PossibleValuesParser::new(values)).ignore_case(true),
        }
    }

    pub fn flags(&self) -> Command {
        let explain = Arg::new(EXPLAIN).long(EXPLAIN).action(ArgAction::SetTrue);
        let explain = explain.help("Print the pipeline that this stands for, and run nothing");
        let mut flags = (self.own_flags)();
        flags.push(explain);
        for &(filter, _) in self.filters {
            for flag in self.taken_from(filter) {
                if flags.iter().all(|known| known.get_id() != &id_of(&flag)) {
                    flags.push(self.copy(filter, &flag));
                }
            }
        }
        let command = Command::new(self.name).about(self.about).after_help(self.examples);
        <Common as clap::Args>::augment_args(command.args(flags)).about(self.about)
    }
}

/// A flag as it was given.
struct Given {
    id: String,
    value: OsString,
    is_used: bool,
}

/// A subcommand's command line, from which its plan takes what each filter gets.
pub struct Arguments {
    subcommand: &'static Subcommand,
    /// In their order on the line.
    flags: Vec<Given>,
    pub operands: Vec<OsString>,
    pub common: Common,
    pub is_explained: bool,
}

impl Arguments {
    pub fn new(subcommand: &'static Subcommand, matches: &ArgMatches) -> Self {
        let values = |id: &str| matches.get_raw(id).into_iter().flatten().map(OsStr::to_owned);
        let ids = matches.ids().map(|id| id.as_str());
        let ids = ids.filter(|id| ![OPERANDS, EXPLAIN, "quiet", "color", "Common"].contains(id));
        let mut flags = Vec::new();
        for id in ids {
            let given = |value| Given { id: id.to_owned(), value, is_used: false };
            flags.extend(matches.indices_of(id).into_iter().flatten().zip(values(id).map(given)));
        }
        flags.sort_by_key(|(place, _)| *place);
        Self {
            subcommand,
            flags: flags.into_iter().map(|(_, given)| given).collect(),
            operands: values(OPERANDS).collect(),
            common: Common::of(matches),
            is_explained: matches.get_flag(EXPLAIN),
        }
    }

    pub fn has(&self, id: &str) -> bool {
        self.flags.iter().any(|it| it.id == id)
    }

    /// The values of a flag, which no filter then gets by itself.
    pub fn take(&mut self, id: &str) -> Vec<OsString> {
        self.flags.extract_if(.., |it| it.id == id).map(|it| it.value).collect()
    }

    /// Adds a flag, as if it had been given last.
    pub fn add(&mut self, id: &str, value: impl Into<OsString>) {
        self.flags.push(Given { id: id.to_owned(), value: value.into(), is_used: false });
    }

    /// Whether the filter would get any of the flags, apart from these.
    pub fn has_flags_of(&self, filter: &str, but: &[&str]) -> bool {
        let ids = self.subcommand.taken_from(filter).into_iter().map(|flag| id_of(&flag));
        ids.filter(|id| !but.contains(&id.as_str())).any(|id| self.has(&id))
    }

    /// The filter with the flags that are its own.
    pub fn call(&mut self, filter: &str) -> Call {
        let (known, mut words) = (self.subcommand.taken_from(filter), Vec::new());
        for given in &mut self.flags {
            if let Some(flag) = known.iter().find(|flag| id_of(flag) == given.id) {
                words.extend(written(flag, &given.value));
                given.is_used = true;
            }
        }
        words.extend(self.common.words().into_iter().map(OsString::from));
        Call::new(filter, words)
    }

    /// Refuses a flag whose filter the plan has left out.
    pub fn finish(self, plan: Plan, why: impl Fn(&str) -> String) -> Result<Plan> {
        let Some(Given { id, .. }) = self.flags.iter().find(|it| !it.is_used) else {
            return Ok(plan);
        };
        let has_it =
            |filter: &&str| self.subcommand.taken_from(filter).iter().any(|it| id_of(it) == *id);
        let filter = self.subcommand.filters.iter().map(|it| it.0).find(has_it).unwrap_or_default();
        bail!(Usage(format!("--{id} is a flag of {filter}, {}; drop the flag", why(filter))))
    }
}

/// The words that give a filter the flag: by its letter, unless the value would then be misread.
fn written(flag: &Arg, value: &OsStr) -> Vec<OsString> {
    let long = flag.get_long().map(|name| format!("--{name}"));
    let name =
        flag.get_short().map(|letter| format!("-{letter}")).or(long.clone()).unwrap_or_default();
    let is_optional = flag.get_num_args().is_some_and(|range| range.min_values() == 0);
    if is_optional && value.is_empty() {
        vec![name.into()]
    } else if flag.is_require_equals_set()
        || value.as_encoded_bytes().starts_with(b"-") && value != "-"
    {
        let mut word = OsString::from(long.unwrap_or(name) + "=");
        word.push(value);
        vec![word]
    } else {
        vec![name.into(), value.to_owned()]
    }
}
