//! The filters that a subcommand has chosen, each with its command line.

use std::ffi::OsString;
use std::io::stdin;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use perfpipe_pipeline::stages::Print;
use perfpipe_pipeline::{Destination, Error, Outcome, Pipeline, Probe};
use rustix::fs::{FileType, fstat};
use rustix::io::ioctl_fionread;

use crate::commands::{self, Filter, psym};
use crate::harness;

/// A filter and its arguments.
pub struct Call {
    filter: &'static Filter,
    pub words: Vec<OsString>,
}

impl Call {
    pub fn new(name: &str, words: Vec<OsString>) -> Self {
        Self { filter: commands::find(name).expect("it is a filter"), words }
    }

    /// With more arguments at the end.
    pub fn with(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.words.extend(words.into_iter().map(Into::into));
        self
    }

    fn line(&self) -> impl Iterator<Item = OsString> {
        [self.filter.name.into()].into_iter().chain(self.words.clone())
    }

    fn matches(&self, subcommand: &str) -> Result<ArgMatches, Error> {
        let matches = (self.filter.flags)().try_get_matches_from(self.line());
        matches.map_err(|error| harness::wrong_usage(error, &format!("perfpipe {subcommand}")))
    }
}

#[derive(Default)]
pub struct Plan {
    pub calls: Vec<Call>,
    /// The file that the last call, a `psym`, makes of a new recording.
    pub recording: Option<PathBuf>,
    /// The file that is read because none was named.
    pub unnamed: Option<PathBuf>,
    /// They keep pipes open until those are read.
    pub _probes: Vec<Probe>,
}

/// The word as a shell must be given it.
fn quoted(word: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=.,:/@%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        word.to_vec()
    } else if str::from_utf8(word).is_ok_and(|it| perfpipe_table::printable(it) == it) {
        let parts: Vec<&[u8]> = word.split(|&byte| byte == b'\'').collect();
        [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
    } else {
        // The line stays one line, and does nothing to a terminal.
        format!("$'{}'", word.escape_ascii()).into_bytes()
    }
}

/// The path, for a command that a message suggests.
pub fn quoted_path(path: &Path) -> String {
    String::from_utf8_lossy(&quoted(path.as_os_str().as_bytes())).into_owned()
}

/// The words that pass on these values of `-o` and `--to`.
pub fn output_words(path: Option<OsString>, to: Option<OsString>) -> Vec<OsString> {
    let flags = [("-o", path), ("--to", to)].into_iter();
    flags.filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect()
}

pub fn is_stdin_piped() -> bool {
    fstat(stdin()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo())
}

/// A script may leave any pipe on standard input, so a subcommand cannot wait for what comes there.
fn check_stdin_unused(file: &Path) {
    if is_stdin_piped() && ioctl_fionread(stdin()).is_ok_and(|waiting| waiting > 0) {
        log::warn!("this is from {}; pass - to read standard input instead", file.display());
    }
}

impl Plan {
    /// Prints the pipeline as one line of shell.
    pub fn explain(self, subcommand: &str) -> Result<Outcome, Error> {
        self.calls.iter().try_for_each(|call| call.matches(subcommand).map(drop))?;
        let words = |call: &Call| Vec::from_iter(call.line().map(|word| quoted(word.as_bytes())));
        let calls: Vec<Vec<u8>> = self.calls.iter().map(|call| words(call).join(&b' ')).collect();
        let print = Print(vec![calls.join(&b" | "[..])]);
        harness::run(Pipeline::new(Vec::new(), print, Destination::default()))
    }

    /// Runs the pipeline in this process.
    pub fn run(self, subcommand: &str) -> Result<Outcome, Error> {
        let matches = self.calls.iter().map(|call| call.matches(subcommand));
        let matches = matches.collect::<Result<Vec<_>, _>>()?;
        let mut stages =
            self.calls.iter().zip(&matches).map(|(call, it)| (call.filter.pipeline)(it));
        let first = stages.next().expect("a plan has a call")?;
        let (Some(file), [_, psym], [_, flags]) = (self.recording, &self.calls[..], &matches[..])
        else {
            let pipeline = stages.try_fold(first, |all, next| next.map(|it| all.then(it)))?;
            let outcome = harness::run(pipeline)?;
            self.unnamed.as_deref().inspect(|file| check_stdin_unused(file));
            return Ok(outcome);
        };

        let (naming, late_names) = psym::with_late_names(flags)?;
        let mut pipeline = first.then(naming);
        pipeline.destination.keeps_old = true;
        let outcome = harness::run(pipeline)?;
        if late_names.exist() && file.is_file() {
            let again = Call::new("psym", psym.words.clone()).with(["--".into(), file.clone()]);
            harness::run(psym::pipeline(&again.matches(subcommand)?)?)?;
        }
        let name = quoted_path(&file);
        log::info!("wrote {name}; see it with `perfpipe report {name}`");
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_quoted_only_as_far_as_it_needs() {
        let words: [&[u8]; 5] = [b"dso,sym", b"", b"it's $x", b"a\nb'", b"\xff"];
        let expected = ["dso,sym", "''", r"'it'\''s $x'", r"$'a\nb\''", r"$'\xff'"];
        assert_eq!(words.map(|it| String::from_utf8(quoted(it)).unwrap()), expected);
    }
}
