// Starts the executable `perfpipe` under a command's name. Packages install links in place of
// these programs, but `cargo build` and `cargo install` cannot make links.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let name = env!("CARGO_BIN_NAME");
    // A launcher that was copied elsewhere takes the one in `PATH`.
    let beside = env::current_exe().map(|own| own.with_file_name("perfpipe"));
    let path = beside.ok().filter(|path| path.exists()).unwrap_or("perfpipe".into());
    let error = Command::new(&path).arg0(name).args(env::args_os().skip(1)).exec();
    eprintln!("{name}: cannot run {} ({error}); install it beside {name}", path.display());
    ExitCode::FAILURE
}
