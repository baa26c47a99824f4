//! The one executable. It is the filter whose name it is called under, and otherwise `perfpipe`.

mod commands;
mod flags;
mod habits;
mod harness;
mod subcommands;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let name = arguments.first().and_then(|path| Path::new(path).file_name()?.to_str());
    match name.and_then(commands::find) {
        Some(filter) => harness::main(filter.name, || {
            let words = habits::translate(filter.name, (filter.flags)(), &arguments[1..])?;
            filter.run(&[&arguments[..1], &words].concat())
        }),
        None => harness::main("perfpipe", || subcommands::run(&arguments)),
    }
}
