//! `psample`: writes a session's batches, and sees the command out.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use perfpipe_formats::{Ending, Format, Input};
use perfpipe_sample::{CommandStdio, Config, Launched, Next, Plan, Rotation, Session, Summary};
use perfpipe_table::metadata::{Metadata, with_metadata};
use perfpipe_table::{Projection, RecordBatch, Unit};

use crate::context::Context;
use crate::error::Usage;
use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink, TableOutput};
use crate::stage::Stage;
use crate::stdout::Stdout;

/// How long a command may take to end by itself after Ctrl-C, which reached it too.
const GRACE: Duration = Duration::from_secs(3);

/// How long an open wait is kept from a pipe, behind which there may be a live view. Only the last
/// part of a wait has its waker, so with wakers it is longer.
const OPEN_WAIT: Duration = Duration::from_millis(250);
const OPEN_WAIT_WITH_WAKERS: Duration = Duration::from_secs(10);

pub struct Sample {
    pub config: Config,
    pub plan: Plan,
    /// How often a file is finished, in the folder that the destination names.
    pub rotate: Option<Duration>,
}

/// Where samples go.
trait Recording: Sink {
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

impl Recording for Rotation {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Rotation::write(self, batch)
    }

    fn tick(&mut self) -> Result<Option<Instant>> {
        Rotation::tick(self).map(Some)
    }
}

impl Sink for Rotation {
    fn finish(self, ending: Ending) -> Result<()> {
        Rotation::finish(self, ending)
    }
}

fn copy(
    session: &mut Session,
    output: &mut impl Recording,
    metadata: &Metadata,
    progress: impl Fn(u64),
) -> Result<()> {
    let mut deadline = None;
    loop {
        match session.next_batch(deadline) {
            Next::Batch(batch) => output.write(&with_metadata(&batch, metadata))?,
            Next::Timeout => {}
            Next::End => return Ok(()),
        }
        deadline = output.tick()?;
        progress(session.totals().samples);
    }
}

fn tell(summary: &Summary, config: &Config) {
    let (totals, seconds) = (summary.totals, summary.duration.as_secs_f64());
    let (samples, lost, throttled) = (totals.samples, totals.lost, totals.throttled);
    if let Some(interval) = config.heap_interval.filter(|_| samples == 0) {
        log::warn!(
            "no allocation was sampled, at one in {interval} bytes; try a smaller --heap=BYTES"
        );
    } else if samples == 0 && seconds >= 0.5 {
        log::warn!(
            "nothing was sampled: the target was idle, is setuid or unreadable, or has none of \
                 these events in the modes that were sampled; try -c 1 or -e cpu-clock, or run as root"
        );
    }
    if lost > samples / 20 {
        log::warn!("many samples were lost; take fewer with -F or -c");
    }
    let samples = perfpipe_render::counted(samples as i64, "sample");
    let peak = match totals.heap_peak {
        (0, _) => String::new(),
        (bytes, time) => {
            let (bytes, time) =
                (Unit::Bytes.format(bytes as i64), (time as f64 / 1e3).ceil() / 1e6);
            format!("; the heap peaked at {bytes}, at time {time:.6}s")
        }
    };
    log::warn!("{samples}, {lost} lost, {throttled} throttled, {seconds:.2} s{peak}");
}

/// Samples until the end, and gives the command if there is one.
fn record(
    config: &Config,
    plan: Plan,
    context: &Context,
    output: impl Recording,
) -> Result<Option<Launched>> {
    let mut command = None;
    output.fill(|output| {
        let mut session;
        (session, command) = Session::start(config, plan, &context.stop)?;
        let metadata = session.metadata.clone();
        context.set_metadata(&metadata);
        // A command has the terminal to itself.
        let progress = |samples| {
            if command.is_none() {
                context.show_count(samples, "samples; Ctrl-C ends the sampling");
            }
        };
        let copied =
            copy(&mut session, output, &metadata, progress).inspect_err(|_| context.stop.request());
        tell(&copied.and(session.finish())?, config);
        Ok(Outcome::Complete)
    })?;
    Ok(command)
}

fn see_out(mut command: Launched, context: &Context) -> Result<Outcome> {
    // A command that was interrupted, or that outlasted the sampling, has not failed.
    let is_interrupted = context.stop.is_requested() && !context.is_cancelled();
    let status = command.end(if is_interrupted { GRACE } else { Duration::ZERO })?;
    let Some(status) = status.filter(|it| !it.success() && !context.stop.is_requested()) else {
        return Ok(Outcome::Complete);
    };
    Ok(failure(status))
}

pub(super) fn failure(status: ExitStatus) -> Outcome {
    log::warn!("the command failed, with {status}");
    Outcome::Status(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8)
}

/// The command, and what it reads.
pub(super) fn files_of(config: &Config) -> Vec<Input> {
    let program = config.command.first().map(PathBuf::from);
    let program = program.filter(|it| it.components().count() > 1).map(Input::Path);
    program.into_iter().chain([Input::Stdin]).collect()
}

impl Stage for Sample {
    fn needs(&self, _: &Projection) -> Projection {
        Projection::all()
    }

    fn other_files(&self) -> Vec<Input> {
        files_of(&self.config)
    }

    fn must_finish(&self) -> bool {
        true
    }

    fn is_live(&self) -> bool {
        true
    }

    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome> {
        let (Self { mut config, plan, rotate }, context) = (*self, &input.context);
        if output.destination.spares_stdout() {
            config.stdio = CommandStdio::Inherit;
        }
        config.longest_open_wait = match (rotate, config.waiting) {
            (Some(interval), _) => Some(interval / 10),
            _ if output.destination.is_stored() => None,
            (None, Some(waiting)) if waiting.wakers => Some(OPEN_WAIT_WITH_WAKERS),
            (None, _) => Some(OPEN_WAIT),
        };
        let is_last = output.queue.is_none();
        let command = if let Some(interval) = rotate {
            let no_folder = "--rotate writes a folder of files; name it with -o FOLDER";
            let folder = output.destination.file().context(Usage(no_folder.to_owned()))?;
            let format = output.destination.format.unwrap_or(Format::Arrow);
            record(&config, plan, context, Rotation::open(folder, format, interval, config.delay)?)?
        } else {
            record(&config, plan, context, output.table()?)?
        };
        if is_last {
            context.end_progress();
            Stdout::close()?;
        }
        let outcome = command.map_or(Ok(Outcome::Complete), |command| see_out(command, context));
        context.show_phase("finding names");
        outcome
    }
}
