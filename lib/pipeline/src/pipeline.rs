//! Runs stages in one process, each on its own thread, so that they end as in a shell pipeline.

use std::io::{self, IsTerminal};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use anyhow::{Result, ensure};
use perfpipe_formats::Input;
use perfpipe_table::Projection;

use crate::context::Context;
use crate::error::{Error, Usage};
use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Destination, Output};
use crate::overwrite::check_destination;
use crate::queue::{Disconnected, queue};
use crate::stage::Stage;

/// That of a program's main thread.
const STACK_SIZE: usize = 8 << 20;

/// Stages in a row, with what the first reads and where the last writes.
pub struct Pipeline {
    inputs: Vec<Input>,
    stages: Vec<Box<dyn Stage>>,
    pub destination: Destination,
}

/// A stage on another thread.
struct Running {
    must_finish: bool,
    result: Receiver<thread::Result<Result<Outcome>>>,
}

impl Pipeline {
    pub fn new(inputs: Vec<Input>, stage: impl Stage + 'static, destination: Destination) -> Self {
        Self { inputs, stages: vec![Box::new(stage)], destination }
    }

    /// What a shell writes as `self | next`.
    pub fn then(mut self, next: Self) -> Self {
        self.stages.extend(next.stages);
        Self { destination: next.destination, ..self }
    }

    /// Whether it reads from another program.
    pub fn reads_a_pipe(&self) -> bool {
        let mut found = self.inputs.iter().filter_map(|input| input.metadata().ok());
        found.any(|metadata| !metadata.is_file() && !metadata.is_dir())
    }

    /// Whether it samples until it is told to stop.
    pub fn is_live(&self) -> bool {
        self.stages.iter().any(|stage| stage.is_live())
    }

    /// Whether it has something to do even if the reader of its output leaves.
    pub fn must_finish(&self) -> bool {
        self.stages.iter().any(|stage| stage.must_finish())
    }

    /// Refuses inputs and outputs that cannot work.
    fn check(&self) -> Result<()> {
        let stdins = self.inputs.iter().filter(|input| **input == Input::Stdin).count();
        let wrong = |text: &str| Usage(text.to_owned());
        ensure!(stdins < 2, wrong("standard input can be named once"));
        ensure!(
            stdins == 0 || !io::stdin().is_terminal(),
            wrong("no input; name a file, or pipe one in")
        );
        let keeps_everything = self.stages.iter().all(|stage| stage.keeps_everything());
        check_destination(&self.inputs, self.destination.file(), keeps_everything)?;
        let others: Vec<Input> = self.stages.iter().flat_map(|stage| stage.other_files()).collect();
        check_destination(&others, self.destination.file(), false)
    }

    /// A stage that ends early stops those before it. One that fails lets the later ones give the
    /// result of what has arrived, and its error is the pipeline's.
    pub fn run(self, context: &Context) -> Result<Outcome, Error> {
        self.check()?;
        let mut context = context.clone();
        context.is_head = !self.reads_a_pipe();
        context.is_reproducible = context.is_head && !self.is_live();
        if context.is_reproducible {
            context.show_phase("starting");
        }
        let results = self.run_stages(&context);
        context.end_progress();
        // A stage that lost its neighbour has nothing to add to what the neighbour says.
        let is_consequence =
            |error: &anyhow::Error| error.chain().any(|it| it.is::<Disconnected>());
        let mut outcome = Outcome::Complete;
        for result in results? {
            match result {
                Ok(next) => outcome = outcome.and(next),
                Err(error) if is_consequence(&error) => {}
                Err(_) if context.has_reader_left() => return Err(Error::ReaderLeft),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(outcome)
    }

    /// The results of the stages, but for those that were stopped and that nobody has to wait for.
    fn run_stages(self, context: &Context) -> Result<Vec<Result<Outcome>>> {
        let Self { inputs: files, mut stages, destination } = self;
        let mut projections = vec![Projection::all()];
        for stage in stages.iter().rev() {
            projections.insert(0, stage.needs(&projections[0]));
        }
        let input = |files, queue, place: usize| Inputs {
            files,
            queue,
            projection: projections[place].clone(),
            context: context.clone(),
            next_phase: None,
        };
        let output = |queue, place: usize| {
            let (destination, projection) = (destination.clone(), projections[place + 1].clone());
            Output { queue, destination, projection, context: context.clone() }
        };

        let last = stages.pop().expect("a pipeline has a stage");
        let (mut next_input, mut guard, mut running) = (input(files, None, 0), None, Vec::new());
        for (place, stage) in stages.into_iter().enumerate() {
            let (writer, reader, next_guard) = queue(context);
            let input =
                std::mem::replace(&mut next_input, input(Vec::new(), Some(reader), place + 1));
            let (guard, output) = (guard.replace(next_guard), output(Some(writer.clone()), place));
            let (must_finish, (report, result)) = (stage.must_finish(), channel());
            thread::Builder::new().stack_size(STACK_SIZE).spawn(move || {
                drop(report.send(catch_unwind(AssertUnwindSafe(|| stage.run(input, output)))));
                // The next stage learns of a failure only once that can be reported.
                drop((guard, writer));
            })?;
            running.push(Running { must_finish, result });
        }
        let result = last.run(next_input, output(None, running.len()));
        drop(guard);

        let mut results = Vec::new();
        for Running { must_finish, result } in running {
            let ended = if must_finish { result.recv().ok() } else { result.try_recv().ok() };
            results.extend(ended.map(|it| it.unwrap_or_else(|panic| resume_unwind(panic))));
        }
        results.push(result);
        Ok(results)
    }
}
