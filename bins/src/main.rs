//! The one executable. It is the filter whose name it is called under, and otherwise `perfpipe`.

mod commands;
mod flags;
mod harness;
mod subcommands;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let name = arguments.first().and_then(|path| Path::new(path).file_name()?.to_str());
    match name.and_then(commands::find) {
        Some(command) => harness::main(command.name, || command.run(&arguments)),
        None => harness::main("perfpipe", || subcommands::run(&arguments)),
    }
}
