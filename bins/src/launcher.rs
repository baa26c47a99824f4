// Starts the executable `perfpipe` under a command's name. Packages install links in place of
// these programs, but `cargo build` and `cargo install` cannot make links.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let name = env!("CARGO_BIN_NAME");
    let path = env::current_exe().map_or("perfpipe".into(), |own| own.with_file_name("perfpipe"));
    let error = Command::new(&path).arg0(name).args(env::args_os().skip(1)).exec();
    eprintln!("{name}: cannot run {} ({error}); install it beside {name}", path.display());
    ExitCode::FAILURE
}
