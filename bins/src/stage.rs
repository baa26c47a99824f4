//! How a stage starts and how it ends.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use clap::Parser;
use clap::error::ErrorKind;
use perfpipe_analysis::ExpressionError;
use perfpipe_analysis::keys::KeyError;
use perfpipe_formats::Input;
use perfpipe_render::FieldError;

use crate::flags::Common;
use crate::{manual, memory, messages, output};

/// A command line that cannot be right. It ends the stage with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// How a stage's work went, if it gave a result.
#[derive(Debug)]
pub enum Outcome {
    Complete,
    /// These inputs were cut, so the result is only that of what arrived.
    Partial(Vec<Input>),
    /// The result is whole, and the stage ends with this status of the command that it ran.
    Status(u8),
}

/// The command line. A wrong one gets one line, and status 2.
pub fn parse<T: Parser>() -> T {
    let command = || T::command().arg(manual::flag());
    let flags = command().try_get_matches().and_then(|matches| {
        if let Some(&artifact) = matches.get_one(manual::GENERATE) {
            let text = manual::generate(artifact, command())?;
            std::io::stdout().write_all(&text)?;
            std::process::exit(0);
        }
        T::from_arg_matches(&matches)
    });
    flags.unwrap_or_else(|error| {
        if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
            error.exit();
        }
        let (name, text) = (T::command().get_name().to_owned(), error.to_string());
        let is_said = |line: &&str| !line.starts_with("Usage:") && !line.starts_with("For more");
        let lines: Vec<&str> = text.lines().take_while(is_said).map(str::trim).collect();
        let line = lines.join(" ").replace("  ", " ");
        let line = line.strip_prefix("error: ").unwrap_or(&line).trim_end();
        messages::say(&format!("{name}: {line} (see `{name} --help`)"));
        std::process::exit(2)
    })
}

/// Runs the work of the stage `name`, and turns how it went into a message and a status.
pub fn run(
    name: &'static str,
    common: &Common,
    work: impl FnOnce() -> Result<Outcome>,
) -> ExitCode {
    memory::prepare(name);
    messages::start(name, common);
    // Decoders panic on some damage, and their callers say so in their own words.
    static PANIC: Mutex<String> = Mutex::new(String::new());
    set_hook(Box::new(|info| drop(PANIC.lock().map(|mut last| *last = info.to_string()))));
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let panic = PANIC.lock().map(|last| last.replace('\n', " ")).unwrap_or_default();
        Err(anyhow!("this is a fault in perfpipe, please report it: {panic}"))
    });
    match outcome {
        Ok(Outcome::Complete) => ExitCode::SUCCESS,
        Ok(Outcome::Status(status)) => ExitCode::from(status),
        Ok(Outcome::Partial(inputs)) => {
            let names: Vec<String> = inputs.iter().map(Input::to_string).collect();
            log::error!("{} was cut before its end, so this result is partial", names.join(", "));
            ExitCode::FAILURE
        }
        Err(_) if output::reader_has_gone() => ExitCode::SUCCESS,
        Err(error) => {
            let mut causes = error.chain().filter_map(|it| it.downcast_ref::<std::io::Error>());
            let lacks_files = causes.any(|it| it.raw_os_error() == Some(libc::EMFILE));
            log::error!("{error:#}{}", if lacks_files { "; raise `ulimit -n`" } else { "" });
            let is_key =
                error.downcast_ref().is_some_and(|it| !matches!(it, KeyError::Missing { .. }));
            let is_usage = is_key
                || error.is::<Usage>()
                || error.is::<FieldError>()
                || error.is::<ExpressionError>();
            ExitCode::from(if is_usage { 2 } else { 1 })
        }
    }
}
