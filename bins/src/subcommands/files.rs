//! The files that a subcommand reads, and the filters that turn them into named samples.

use std::ffi::OsString;
use std::io::{IsTerminal, stdin};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Arg, value_parser};
use perfpipe_formats::{Format, Input};
use perfpipe_pipeline::{Contents, Probe, Usage};
use perfpipe_table::columns::{STACK, TableKind, table_kind};

use super::arguments::{Arguments, OPERANDS, flag};
use super::plan::{Call, Plan, is_stdin_piped, quoted_path};

/// What `perfpipe record` writes, unless told.
pub const RECORDING: &str = "perfpipe.arrow";
const PERF_RECORDING: &str = "perf.data";

pub fn flags() -> Vec<Arg> {
    let help = "What to read: a table, or anything that pimport reads, such as perf.data; - is \
                standard input [default: perfpipe.arrow, or else perf.data]";
    let files = Arg::new(OPERANDS).value_name("FILE").num_args(0..).help(help);
    let input = flag("input", Some("FILE")).short('i').long("input").help("The same, as in perf");
    vec![files.value_parser(value_parser!(OsString)), input]
}

/// What the files are, taken together.
pub struct Files {
    paths: Vec<PathBuf>,
    probes: Vec<Probe>,
    is_default: bool,
    pub is_foreign: bool,
    /// Some table has not met `psym`, or may not have.
    is_raw: bool,
    pub has_stacks: bool,
    /// Those of tables that could be looked at.
    pub columns: Option<Vec<String>>,
}

/// The advice for a file that is not there.
fn missing(path: &Path, is_default: bool) -> String {
    let name = quoted_path(path);
    let partial = path.with_added_extension("partial");
    let make = match path.extension().is_some_and(|it| it == "data") {
        true => format!("perf record -g -o {name} -- COMMAND"),
        false if path == Path::new(RECORDING) => "perfpipe record -- COMMAND".to_owned(),
        false => format!("perfpipe record -o {name} -- COMMAND"),
    };
    match () {
        () if partial.is_file() => {
            format!(
                "there is no {name}, but an unfinished {name}.partial; name that, or run `{make}`"
            )
        }
        () if is_default => {
            let pipe = if is_stdin_piped() { ", or pass - to read standard input" } else { "" };
            format!("there is no {name} or {PERF_RECORDING} here; make one with `{make}`{pipe}")
        }
        () => format!("there is no {name}; check its name, or make it with `{make}`"),
    }
}

fn default_path() -> PathBuf {
    let age = |name: &str| Path::new(name).metadata().and_then(|it| it.modified()).ok();
    match (age(RECORDING), age(PERF_RECORDING)) {
        (None, Some(_)) => return PERF_RECORDING.into(),
        (Some(ours), Some(perfs)) if perfs > ours => {
            log::info!("reading {RECORDING}, although {PERF_RECORDING} is newer");
        }
        _ => {}
    }
    RECORDING.into()
}

impl Files {
    pub fn of(arguments: &mut Arguments) -> Result<Self> {
        let named = arguments.take("input").into_iter().chain(arguments.operands.drain(..));
        let mut paths: Vec<PathBuf> = named.map(PathBuf::from).collect();
        let is_default = paths.is_empty();
        paths.extend(is_default.then(default_path));
        let mut files = Self {
            paths,
            probes: Vec::new(),
            is_default,
            is_foreign: false,
            is_raw: false,
            has_stacks: false,
            columns: None,
        };
        for (place, input) in Input::from_args(&files.paths).iter().enumerate() {
            let is_foreign = match input.path().filter(|path| !path.exists()) {
                Some(path) if !arguments.is_explained => bail!(missing(path, is_default)),
                // Its name is all that there is to go by.
                Some(path) => {
                    log::warn!("{}", missing(path, is_default));
                    files.has_stacks = true;
                    Format::of_path(path).is_none()
                }
                None => files.probe(input)?,
            };
            ensure!(
                place == 0 || is_foreign == files.is_foreign,
                Usage("some of these files are tables and some are not; make tables of the others with `pimport`".into())
            );
            files.is_foreign = is_foreign;
        }
        Ok(files)
    }

    /// Tells whether the input is for `pimport`.
    fn probe(&mut self, input: &Input) -> Result<bool> {
        let is_keyboard = *input == Input::Stdin && stdin().is_terminal();
        ensure!(!is_keyboard, Usage("no input; name a file, or pipe one in".to_owned()));
        // The stage that reads the file gives its warnings.
        let level = log::max_level();
        log::set_max_level(log::LevelFilter::Error);
        let probe = Probe::of(input);
        log::set_max_level(level);
        let probe = probe?;
        match &probe.contents {
            Contents::Foreign { has_stacks } => self.has_stacks |= has_stacks,
            Contents::PipedTable => (self.has_stacks, self.is_raw) = (true, true),
            Contents::Table { columns, is_raw } => {
                self.is_raw |= is_raw;
                let known = self.columns.get_or_insert_default();
                let new = Vec::from_iter(columns.iter().filter(|it| !known.contains(it)).cloned());
                known.extend(new);
                self.has_stacks |= known.iter().any(|it| it == STACK);
            }
        }
        let is_foreign = matches!(probe.contents, Contents::Foreign { .. });
        self.probes.extend((!input.is_regular_file()).then_some(probe));
        Ok(is_foreign)
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().flatten().any(|it| it == column)
    }

    pub fn kind(&self) -> TableKind {
        self.columns.as_deref().map_or(TableKind::Samples, table_kind)
    }

    /// The filter that makes a table of the files, unless they are tables.
    pub fn imported(&self, arguments: &mut Arguments) -> Vec<Call> {
        Vec::from_iter(self.is_foreign.then(|| arguments.call("pimport")))
    }

    /// Like [`Self::imported`], with `psym` unless the files have met it.
    pub fn named(&self, arguments: &mut Arguments) -> Vec<Call> {
        let is_needed =
            self.columns.is_none() || self.is_raw || arguments.has_flags_of("psym", &[]);
        let mut calls = self.imported(arguments);
        calls.extend(is_needed.then(|| arguments.call("psym")));
        calls
    }

    /// The plan in which the first of these calls reads the files.
    pub fn read_by(self, mut calls: Vec<Call>) -> Plan {
        let is_piped = self.paths == [Path::new("-")];
        let unnamed = self.paths.first().filter(|_| self.is_default).cloned();
        let is_flag_like =
            |path: &PathBuf| path.as_os_str().as_bytes().starts_with(b"-") && path != "-";
        let paths = self.paths.into_iter().filter(|_| !is_piped);
        let paths = paths.map(|it| if is_flag_like(&it) { Path::new(".").join(it) } else { it });
        // Before the flags, since `-g` would take a file for its value.
        calls[0].words.splice(..0, paths.map(OsString::from));
        Plan { calls, _probes: self.probes, recording: None, unnamed }
    }
}
