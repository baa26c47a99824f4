//! What people type because perf or FlameGraph's scripts taught them to.
//!
//! A command line passes through here before clap reads it. A flag of theirs becomes ours, is
//! dropped if it would change nothing, or is refused with our way to get its result.

mod advice;
mod flags;
mod habit;
mod subcommands;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail};
use clap::{Arg, Command};
use perfpipe_pipeline::Usage;
use perfpipe_render::GraphSpec;

use self::habit::{Response, Takes};
pub use self::subcommands::check_subcommand;

/// The arguments of the filter or subcommand `name`, in its own spelling.
pub fn translate(name: &str, mut command: Command, words: &[OsString]) -> Result<Vec<OsString>> {
    command.build();
    let runs_a_command = command.get_positionals().any(Arg::is_trailing_var_arg_set);
    let mut line =
        Line { name, command, all: words, rest: words, words: Vec::new(), files: Vec::new() };
    while let Some((word, rest)) = line.rest.split_first() {
        match word.as_bytes() {
            b"--" => break,
            [b'-', b'-', ..] => {
                line.rest = rest;
                line.long(word)?;
            }
            [b'-', letter, ..] if letter.is_ascii_alphabetic() => {
                line.rest = rest;
                line.letters(&word.as_bytes()[1..])?;
            }
            _ if runs_a_command => break,
            _ => {
                line.rest = rest;
                line.words.push(word.clone());
            }
        }
    }
    let Line { mut words, rest, files, .. } = line;
    words.extend((rest.is_empty() && !files.is_empty()).then(|| "--".into()));
    Ok([&words, rest, &files].concat())
}

/// A command line, part of which has been translated.
struct Line<'a> {
    name: &'a str,
    command: Command,
    all: &'a [OsString],
    rest: &'a [OsString],
    words: Vec<OsString>,
    /// Those that were given as the value of a flag.
    files: Vec<OsString>,
}

impl<'a> Line<'a> {
    fn long(&mut self, word: &'a OsStr) -> Result<()> {
        let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
        let flag = String::from_utf8_lossy(parts.next().unwrap_or_default());
        if !self.flag(&flag, parts.next().map(OsStr::from_bytes), word)? {
            self.words.push(word.to_owned());
        }
        Ok(())
    }

    /// As in `-agF99`, whose last flag takes the rest of the word.
    fn letters(&mut self, letters: &'a [u8]) -> Result<()> {
        for (place, &letter) in letters.iter().enumerate() {
            let (flag, tail) = (format!("-{}", char::from(letter)), &letters[place + 1..]);
            let takes = self.own(&flag).map(Takes::of);
            let takes =
                takes.or_else(|| flags::spelled(self.name, &flag).next().map(|it| it.takes()));
            if takes == Some(Takes::Nothing) {
                self.flag(&flag, None, flag.as_ref())?;
                continue;
            }
            let word = OsStr::from_bytes(&[b"-", &letters[place..]].concat()).to_owned();
            let value = (!tail.is_empty()).then(|| tail.strip_prefix(b"=").unwrap_or(tail));
            if !self.flag(&flag, value.map(OsStr::from_bytes), &word)? {
                self.words.push(word);
            }
            break;
        }
        Ok(())
    }

    fn own(&self, flag: &str) -> Option<&Arg> {
        self.command.get_arguments().find(|arg| habit::is_spelled(arg, flag))
    }

    /// Translates one flag, which came in `word`. False leaves it to clap to say what is wrong.
    fn flag(&mut self, flag: &str, attached: Option<&'a OsStr>, word: &OsStr) -> Result<bool> {
        let next = self.rest.first().map(OsString::as_os_str).filter(|_| attached.is_none());
        let own = self.own(flag).map(|arg| (Takes::of(arg), arg.get_long() == Some("call-graph")));
        let habit = flags::spelled(self.name, flag).find(|habit| {
            // Our own flag wins, unless its value shows that the other was meant.
            habit.is_about(attached.or(next)).unwrap_or(own.is_none())
        });
        let Some(habit) = habit else {
            let Some((takes, is_graph)) = own else {
                advice::check_owners(self.name, flag, flag)?;
                return Ok(false);
            };
            if !(is_graph && self.graph(flag, takes, attached, next)?) {
                // clap finds the value of a flag among the operands that follow it.
                self.words.push(word.to_owned());
                let is_value = |it: &&OsStr| takes == Takes::Value && *it != "--";
                if let Some(value) = next.filter(is_value) {
                    self.words.push(value.to_owned());
                    self.rest = &self.rest[1..];
                }
            }
            return Ok(true);
        };

        let value = match (habit.takes(), attached, next) {
            (Takes::Value, None, Some(next)) => {
                self.rest = &self.rest[1..];
                Some(next)
            }
            _ => attached,
        };
        match (habit.response, habit.takes(), value) {
            (Response::Harmless | Response::Same(_) | Response::File, Takes::Value, None) => {
                bail!(Usage(format!("`{flag}` needs a value")))
            }
            (Response::Harmless | Response::Same(_), Takes::Nothing, Some(_)) => {
                bail!(Usage(format!("`{flag}` takes no value")))
            }
            (Response::Harmless, ..) => {}
            (Response::File, ..) => self.files.extend(value.map(OsStr::to_owned)),
            (Response::Same(ours), ..) => self.respell(flag, ours, value.unwrap_or_default())?,
            _ => bail!(advice::refusal(self.name, flag, habit, value, self.all)),
        }
        Ok(true)
    }

    fn respell(&mut self, flag: &str, ours: &str, value: &OsStr) -> Result<()> {
        let our_flag = ours.split('=').next().unwrap_or(ours);
        if self.own(our_flag).is_none() {
            advice::check_owners(self.name, flag, our_flag)?;
            bail!(Usage(format!("`{flag}` does not apply to {}; drop it", self.name)));
        }
        let parts = ours.split_once("{}").map(|(head, tail)| [head.as_ref(), value, tail.as_ref()]);
        self.words.push(parts.map_or(ours.into(), |parts| parts.join(OsStr::new(""))));
        Ok(())
    }

    /// Tells a file from the words of `-g`, when either follows it. True if it was a file.
    fn graph(
        &mut self,
        flag: &str,
        takes: Takes,
        attached: Option<&OsStr>,
        next: Option<&OsStr>,
    ) -> Result<bool> {
        let Some(word) = attached.or(next).filter(|_| !habit::records(self.name)) else {
            return Ok(false);
        };
        let (text, exists) = (word.to_string_lossy(), Path::new(word).exists());
        let is_spec = !text.is_empty() && text.parse::<GraphSpec>().is_ok();
        if takes == Takes::Nothing && is_spec && !exists {
            bail!(Usage(format!("`{flag}` takes no words here; give them to `prender -g {text}`")));
        }
        let is_path = text.contains(['.', '/']) && !text.contains(',') && !text.starts_with('-');
        let is_file = next.is_some() && !is_spec && (exists || is_path || text == "-");
        if takes == Takes::Nothing || !is_file {
            return Ok(false);
        }
        self.words.push("--call-graph=".into());
        Ok(true)
    }
}
