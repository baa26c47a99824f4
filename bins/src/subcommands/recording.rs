//! `perfpipe record`, `top` and `stat`: the subcommands that watch a target.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, value_parser};

use super::arguments::{Arguments, OPERANDS, Subcommand, flag};
use super::files::RECORDING;
use super::plan::{Call, Plan, output_words};

pub const RECORD: Subcommand = Subcommand {
    name: "record",
    about: "Sample a command, running tasks or the whole system into a file: psample -g | psym",
    examples: "Examples:\n  perfpipe record -- ./app\n  perfpipe record -p 1234 --duration 10 -o server.arrow",
    filters: &[("psample", &["output", "to"]), ("psym", &[])],
    long_only: &[],
    own_flags: || {
        let help =
            "Write to this file, and keep an earlier one as FILE.old [default: perfpipe.arrow]";
        let mut flags = sampling();
        flags.push(flag("output", Some("FILE")).short('o').long("output").help(help));
        flags
    },
    plan: record,
};

pub const TOP: Subcommand = Subcommand {
    name: "top",
    about: "Watch a command, running tasks or the whole system live: psample -g | psym | pview",
    examples: "Examples:\n  perfpipe top\n  perfpipe top -p 1234 --window 10",
    filters: &[
        ("psample", &["output", "to", "rotate", "list", "dry-run", "delay"]),
        ("psym", &["output", "to"]),
        ("pview", &["event", "call-graph"]),
    ],
    long_only: &["data"],
    own_flags: || {
        let graph = "How to record stacks (fp, lbr, dwarf[,SIZE]), then any words of `pview -g`";
        let mut flags = sampling();
        flags.extend([
            flag("call-graph", Some("METHOD,WORD,...")).long("call-graph").help(graph),
            flag("D", Some("MS")).short('D').help("Wait this many milliseconds before sampling"),
        ]);
        flags
    },
    plan: top,
};

pub const STAT: Subcommand = Subcommand {
    name: "stat",
    about: "Count the events of a command, running tasks or the whole system: pstat | prender",
    examples: "Examples:\n  perfpipe stat -r 5 -- ./app\n  perfpipe stat -I 1000 -p 1234",
    filters: &[("pstat", &["output", "to"])],
    long_only: &[],
    own_flags: || {
        let help = "Write the text to this file. To keep the counts as a table, use `pstat -o`";
        vec![command(), flag("output", Some("FILE")).short('o').long("output").help(help)]
    },
    plan: |mut arguments| {
        let output = output_words(arguments.take("output").pop(), None);
        let calls = vec![
            with_command(arguments.call("pstat"), &mut arguments),
            Call::new("prender", output),
        ];
        Ok(Plan { calls, ..Plan::default() })
    },
};

fn command() -> Arg {
    let help = "The command to run. Without it or another target, the whole system is watched until Ctrl-C";
    let command = Arg::new(OPERANDS).value_name("COMMAND").num_args(0..).trailing_var_arg(true);
    command.value_parser(value_parser!(OsString)).help(help)
}

fn with_command(call: Call, arguments: &mut Arguments) -> Call {
    let command = std::mem::take(&mut arguments.operands);
    call.with((!command.is_empty()).then_some("--")).with(command)
}

fn sampling() -> Vec<Arg> {
    vec![command(), flag("no-call-graph", None).long("no-call-graph").help("Record no stacks")]
}

/// `more` are flags besides those that were given.
fn psample(arguments: &mut Arguments, more: Vec<OsString>) -> Call {
    let is_flat = !arguments.take("no-call-graph").is_empty();
    let has_stacks = ["g", "call-graph", "list"].iter().any(|id| arguments.has(id));
    let mut call = arguments.call("psample").with(more);
    call.words.splice(..0, (!is_flat && !has_stacks).then(|| "-g".into()));
    with_command(call, arguments)
}

fn record(mut arguments: Arguments) -> Result<Plan> {
    // These make psample write by itself.
    let alone = ["rotate", "dry-run", "list"].into_iter().find(|id| arguments.has(id));
    if let Some(alone) = alone {
        let output = output_words(arguments.take("output").pop(), arguments.take("to").pop());
        let calls = vec![psample(&mut arguments, output)];
        let why = |_: &str| format!("which does not run with --{alone}");
        return arguments.finish(Plan { calls, ..Plan::default() }, why);
    }
    let output = arguments.take("output").pop().unwrap_or(RECORDING.into());
    arguments.add("output", &output);
    let calls = vec![psample(&mut arguments, Vec::new()), arguments.call("psym")];
    let recording = (output != "-").then(|| PathBuf::from(output));
    Ok(Plan { calls, recording, ..Plan::default() })
}

fn top(mut arguments: Arguments) -> Result<Plan> {
    // As in `perf top`, the method of recording comes before the words that say how to show stacks.
    let graph = arguments.take("call-graph").pop().unwrap_or_default();
    let words: Vec<&str> = graph.to_str().unwrap_or_default().split(',').collect();
    let (method, shown) = words.split_at(match words[..] {
        ["dwarf", size, ..] if size.parse::<u32>().is_ok() => 2,
        ["auto" | "fp" | "dwarf" | "lbr", ..] => 1,
        _ => 0,
    });
    if !method.is_empty() {
        arguments.add("call-graph", method.join(","));
    }
    let delay = arguments.take("D").into_iter().flat_map(|value| ["-D".into(), value]).collect();
    let shown = Some(shown.join(",")).filter(|words| !words.is_empty());
    let calls = vec![
        psample(&mut arguments, delay),
        arguments.call("psym"),
        arguments.call("pview").with(shown.into_iter().flat_map(|words| ["-g".to_owned(), words])),
    ];
    Ok(Plan { calls, ..Plan::default() })
}
