//! Samples a command, running tasks or the whole system.

mod events;
mod flags;
mod recording;
mod rotation;

use std::process::ExitCode;

use perfpipe_counters::Catalog;

use self::flags::Flags;
use self::recording::sample;

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("psample", &flags.common, || {
        let catalog = Catalog::default();
        if let Some(pattern) = &flags.list {
            return events::list(&catalog, pattern);
        }
        let config = flags.config(&catalog)?;
        let plan = perfpipe_sample::Plan::new(&config, &catalog).map_err(events::as_usage)?;
        if flags.dry_run { events::dry_run(&config, &plan) } else { sample(&flags, &config, plan) }
    })
}
