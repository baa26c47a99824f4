//! How every command starts and ends: its flags, messages, signals and exit status.

pub mod manual;
pub mod memory;
pub mod messages;
mod progress;
mod reference;
pub mod signals;

use std::error::Error as _;
use std::ffi::{CString, OsString};
use std::io::Write;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::anyhow;
use clap::error::ErrorKind;
use clap::{ArgMatches, Command};
use perfpipe_formats::Input;
use perfpipe_pipeline::{Context, Error, Outcome, Pipeline, Progress};

use rayon::ThreadPoolBuilder;

use self::progress::Spinner;
use crate::flags::Common;

/// Reads a command line, and sets up messages as it says. Help and man pages end the process.
pub fn parse(command: Command, arguments: &[OsString]) -> Result<ArgMatches, Error> {
    let (command, name) = (manual::with_flag(command.clone()), command.get_name().to_owned());
    // A subcommand has its own help.
    let inner = arguments.get(1).and_then(|word| command.find_subcommand(word));
    let name = inner.map_or(name.clone(), |it| format!("{name} {}", it.get_name()));
    let matches =
        command.clone().try_get_matches_from(arguments).map_err(|it| wrong_usage(it, &name))?;
    if let Some(text) = manual::generate(command, &matches) {
        text.and_then(|text| std::io::stdout().write_all(&text)).map_err(anyhow::Error::from)?;
        std::process::exit(0);
    }
    messages::configure(&Common::of(matches.subcommand().map_or(&matches, |it| it.1)));
    Ok(matches)
}

/// What clap says of a command line, as one line. `name` is the command whose help to point at.
pub fn wrong_usage(error: clap::Error, name: &str) -> Error {
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        error.exit();
    }
    let text = error.to_string();
    let is_said = |line: &&str| !line.starts_with("Usage:") && !line.starts_with("For more");
    let lines = text.lines().take_while(is_said).map(str::trim);
    // An unknown flag is hardly ever the name of a file.
    let lines = Vec::from_iter(lines.filter(|line| !line.starts_with("tip: to pass")));
    let line = lines.join(" ").replace("  ", " ");
    let line = line.strip_prefix("error: ").unwrap_or(&line).trim_end();
    Error::Usage(anyhow!("{line} (see `{name} --help`)"))
}

/// Runs the stages, with progress on a terminal.
pub fn run(pipeline: Pipeline) -> Result<Outcome, Error> {
    start_pool()?;
    let (spinner, must_finish) = (Spinner::start(), pipeline.must_finish());
    let progress = spinner.clone().map(|it| it as Arc<dyn Progress>);
    let context = Context::new(progress, move || {
        // Ending at once closes the input, which tells the program before.
        if !must_finish {
            spinner.iter().for_each(|it| it.end());
            std::process::exit(0);
        }
    });
    // A stage that reads a pipe outlives the first Ctrl-C, because its source does not.
    if pipeline.is_live() || pipeline.reads_a_pipe() {
        signals::outlive_first(&context.stop.0)?;
    }
    pipeline.run(&context)
}

/// Starts rayon's threads, which would otherwise panic on first use if they cannot be had.
fn start_pool() -> anyhow::Result<()> {
    /// No stage gains from more, and each stage of a shell pipeline has its own.
    const MOST_THREADS: usize = 16;
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let built = ThreadPoolBuilder::new().num_threads(cores.min(MOST_THREADS)).build_global();
    // An error without a cause says that an earlier pipeline has started them.
    match built.as_ref().err().and_then(|error| error.source()) {
        Some(cause) => {
            Err(anyhow!("cannot start a thread ({cause}); raise `ulimit -u` or `ulimit -v`"))
        }
        None => Ok(()),
    }
}

/// Does the work of the program `name`, and turns how it went into a message and a status.
pub fn main(name: &'static str, work: impl FnOnce() -> Result<Outcome, Error>) -> ExitCode {
    name_process(name);
    memory::prepare(name);
    messages::start(name);
    // Decoders panic on some damage, and their callers say so in their own words.
    static PANIC: Mutex<String> = Mutex::new(String::new());
    set_hook(Box::new(|info| drop(PANIC.lock().map(|mut last| *last = info.to_string()))));
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let panic = PANIC.lock().map(|last| last.replace('\n', " ")).unwrap_or_default();
        Err(anyhow!("this is a fault in perfpipe, please report it: {panic}").into())
    });
    match outcome {
        Ok(Outcome::Complete) => ExitCode::SUCCESS,
        Ok(Outcome::Status(status)) => ExitCode::from(status),
        Ok(Outcome::Signal(signal)) => {
            drop(signal_hook::low_level::emulate_default_handler(signal));
            ExitCode::FAILURE
        }
        Ok(Outcome::Partial(inputs)) => {
            let names: Vec<String> = inputs.iter().map(Input::to_string).collect();
            let verb = if names.len() == 1 { "is" } else { "are" };
            log::error!("{} {verb} truncated, so this result is partial", names.join(", "));
            ExitCode::FAILURE
        }
        Err(error) => {
            if let Error::Usage(cause) | Error::Failure(cause) = &error {
                let mut causes = cause.chain().filter_map(|it| it.downcast_ref::<std::io::Error>());
                let lacks_files = causes.any(|it| it.raw_os_error() == Some(libc::EMFILE));
                log::error!("{cause:#}{}", if lacks_files { "; raise `ulimit -n`" } else { "" });
            }
            ExitCode::from(error.exit_status())
        }
    }
}

/// After a launcher, `ps` and `pkill` would see the name of the executable.
fn name_process(name: &str) {
    let name = CString::new(name).expect("a command's name has no NUL");
    // SAFETY: the kernel only reads the string, which outlives the call.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}
