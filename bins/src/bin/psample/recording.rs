//! Writes a session's batches, and sees the command out.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use perfpipe::{
    Outcome, Progress, Sink, TableOutput, check_destination, close_stdout, reader_has_gone, signals,
};
use perfpipe_formats::Input;
use perfpipe_sample::{Config, Launched, Next, Plan, Session, Stop, Summary};
use perfpipe_table::RecordBatch;

use crate::flags::Flags;
use crate::rotation::Rotation;

/// How long a command may take to end by itself after Ctrl-C, which reached it too.
const GRACE: Duration = Duration::from_secs(3);

/// Where samples go.
pub trait Recording: Sink {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Does what is due by now, and tells when to call again even if no sample comes.
    fn tick(&mut self) -> Result<Option<Instant>> {
        Ok(None)
    }
}

impl Recording for TableOutput {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        TableOutput::write(self, batch)
    }
}

fn copy(session: &mut Session, output: &mut impl Recording, progress: Progress) -> Result<()> {
    let mut deadline = None;
    loop {
        match session.next_batch(deadline) {
            Next::Batch(batch) => output.write(&batch)?,
            Next::Timeout => {}
            Next::End => return Ok(()),
        }
        deadline = output.tick()?;
        progress.set(session.totals().samples);
    }
}

fn tell(summary: &Summary) {
    let (totals, seconds) = (summary.totals, summary.duration.as_secs_f64());
    let (samples, lost, throttled) = (totals.samples, totals.lost, totals.throttled);
    if samples == 0 && seconds >= 0.5 {
        log::warn!(
            "nothing was sampled: the target was idle, is setuid or unreadable, or has none of \
                 these events in the modes that were sampled; try -c 1, or run as root"
        );
    }
    if lost > samples / 20 {
        log::warn!("many samples were lost; take fewer with -F or -c, or smaller stacks with -g");
    }
    let samples = perfpipe_render::counted(samples as i64, "sample");
    log::warn!("{samples}, {lost} lost, {throttled} throttled, {seconds:.2} s");
}

/// Samples until the end, and gives the command if there is one.
fn record(
    config: &Config,
    plan: Plan,
    stop: &Stop,
    output: impl Recording,
) -> Result<Option<Launched>> {
    let mut command = None;
    output.fill(|output| {
        let mut session;
        (session, command) = Session::start(config, plan, stop)?;
        // A command has the terminal to itself.
        let progress = Progress::new("samples; Ctrl-C ends the sampling", command.is_none());
        let copied = copy(&mut session, output, progress).inspect_err(|_| stop.request());
        tell(&copied.and(session.finish())?);
        Ok(Outcome::Complete)
    })?;
    Ok(command)
}

pub fn sample(flags: &Flags, config: &Config, plan: Plan) -> Result<Outcome> {
    let (stop, destination) = (Stop::default(), &flags.destination);
    let program =
        config.command.first().map(PathBuf::from).filter(|it| it.components().count() > 1);
    check_destination(
        &Vec::from_iter(program.map(Input::Path).into_iter().chain([Input::Stdin])),
        destination.output.as_deref().into(),
    )?;
    signals::outlive_first(&stop.0)?;
    let command = if let Some(interval) = flags.rotate {
        record(config, plan, &stop, Rotation::open(destination, interval, config.delay)?)?
    } else {
        let on_gone = stop.clone();
        let output = TableOutput::open_with(destination, move || on_gone.request())?;
        record(config, plan, &stop, output)?
    };
    close_stdout()?;
    command.map_or(Ok(Outcome::Complete), |command| see_out(command, &stop))
}

fn see_out(mut command: Launched, stop: &Stop) -> Result<Outcome> {
    // A command that was interrupted, or that outlasted the sampling, has not failed.
    let is_interrupted = stop.is_requested() && !reader_has_gone();
    let status = command.end(if is_interrupted { GRACE } else { Duration::ZERO })?;
    let Some(status) = status.filter(|it| !it.success() && !stop.is_requested()) else {
        return Ok(Outcome::Complete);
    };
    log::warn!("the command failed, with {status}");
    Ok(Outcome::Status(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8))
}
