//! `perfpipe report`, `annotate` and `view`: the subcommands that read a recording.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail};
use clap::Arg;
use clap::builder::PossibleValuesParser;
use perfpipe_analysis::keys;
use perfpipe_formats::Format;
use perfpipe_pipeline::Usage;
use perfpipe_pipeline::stages::Medium;
use perfpipe_render::{GraphSpec, Shape};
use perfpipe_table::columns::{CHILDREN_PERIOD, LATENCY, TableKind};

use super::arguments::{Arguments, Subcommand, flag};
use super::files::{self, Files};
use super::plan::{Call, Plan, output_words, quoted_path};

const OUTPUT: &[&str] = &["output", "to"];

pub const REPORT: Subcommand = Subcommand {
    name: "report",
    about: "Sum a recording by key, and draw it: pimport | psym | pagg | prender",
    examples: "Examples:\n  perfpipe report -k dso,sym\n  perfpipe report perf.data --children -g\n  \
               perfpipe report -o flame.svg",
    filters: &[
        ("pimport", OUTPUT),
        ("psym", OUTPUT),
        ("pagg", &["output", "to", "keys"]),
        ("prender", &["output", "to", "sort"]),
    ],
    long_only: &["data"],
    own_flags: || {
        let keys = "The keys to sum by: any columns, or derived ones such as srcline [default: comm,dso,sym, and for waits app_sym,state]";
        let sort = "The keys, as in perf; beside -k or -s, the columns to order the rows by";
        let graph = "Keep the stacks, and print them as `prender -g SPEC` does";
        let mut flags = reading_and_writing();
        flags.extend([
            flag("keys", Some("KEY,..."))
                .short('k')
                .visible_short_alias('s')
                .long("keys")
                .help(keys),
            flag("sort", Some("KEY,...")).long("sort").help(sort),
            flag("call-graph", Some("SPEC"))
                .short('g')
                .long("call-graph")
                .help(graph)
                .num_args(0..=1)
                .default_missing_value(""),
        ]);
        flags
    },
    plan: report,
};

pub const ANNOTATE: Subcommand = Subcommand {
    name: "annotate",
    about: "List the sampled code, with its source and its loops: pimport | pannotate | prender",
    examples: "Examples:\n  perfpipe annotate --top 3\n  perfpipe annotate perf.data -s main",
    filters: &[("pimport", OUTPUT), ("pannotate", OUTPUT), ("prender", OUTPUT)],
    long_only: &["data", "sort"],
    own_flags: reading_and_writing,
    plan: annotate,
};

pub const VIEW: Subcommand = Subcommand {
    name: "view",
    about: "Browse a recording in the terminal: pimport | psym | pview",
    examples: "Examples:\n  perfpipe view\n  perfpipe view perf.data --children",
    filters: &[("pimport", OUTPUT), ("psym", OUTPUT), ("pview", &[])],
    long_only: &["data"],
    own_flags: files::flags,
    plan: view,
};

const FOLDED: &str = "folded";

fn reading_and_writing() -> Vec<Arg> {
    let names =
        Medium::all().map(Medium::name).chain([FOLDED]).chain(Format::ALL.map(Format::name));
    let output = "Write to this file, in the format of its extension: .svg, .html, .csv, .parquet, \
                  .folded and so on";
    let mut flags = files::flags();
    flags.extend([
        flag("output", Some("FILE")).short('o').long("output").help(output),
        flag("to", Some("FORMAT"))
            .long("to")
            .help("The format to write [default: text]")
            .value_parser(PossibleValuesParser::new(names))
            .ignore_case(true),
    ]);
    flags
}

/// What `-o` and `--to` ask for.
enum Written {
    Drawing(Medium),
    Table,
    Folded,
}

/// Also gives those flags, for the last filter.
fn written(arguments: &mut Arguments) -> (Written, Vec<OsString>) {
    let (path, to) = (arguments.take("output").pop(), arguments.take("to").pop());
    let extension = path.as_ref().and_then(|it| Path::new(it).extension());
    let name = to.as_deref().or(extension).unwrap_or_default().to_string_lossy();
    let by_path = || Medium::of_path(Path::new(path.as_ref().filter(|_| to.is_none())?));
    let written = match by_path().or(Medium::from_name(&name).filter(|_| to.is_some())) {
        Some(medium) => Written::Drawing(medium),
        None if name.eq_ignore_ascii_case(FOLDED) => Written::Folded,
        None if Format::from_name(&name).is_some() => Written::Table,
        None => Written::Drawing(Medium::Text),
    };
    let to = to.filter(|_| !matches!(written, Written::Folded));
    (written, output_words(path, to))
}

fn why_left_out(filter: &str) -> String {
    match filter {
        "pimport" => "which a table does not need",
        "prender" => "which this format does not need",
        _ => "which has nothing to do here",
    }
    .to_owned()
}

fn with_each(call: Call, flag: &str, values: Vec<OsString>) -> Call {
    call.with(values.into_iter().flat_map(|value| [flag.into(), value]))
}

fn report(mut arguments: Arguments) -> Result<Plan> {
    let (graph, (written, output)) = (arguments.take("call-graph").pop(), written(&mut arguments));
    let files = Files::of(&mut arguments)?;
    if arguments.has("latency") && !arguments.has("weigh-by") && !matches!(written, Written::Folded)
    {
        // As in perf, it asks for shares of elapsed time. A table has that column already.
        arguments.add("weigh-by", LATENCY);
        if !files.is_foreign {
            arguments.take("latency");
        }
    }
    let (mut keys, mut order) = (arguments.take("keys"), arguments.take("sort"));
    if keys.is_empty() {
        keys = std::mem::take(&mut order);
    }
    let (kind, mut calls) = (files.kind(), files.named(&mut arguments));

    // A report that has inclusive figures needs no second sum for them.
    let done: &[&str] = if files.has(CHILDREN_PERIOD) { &["children"] } else { &[] };
    let is_asked = !keys.is_empty() || arguments.has_flags_of("pagg", done);
    let draws_stacks = !matches!(written, Written::Drawing(Medium::Text) | Written::Table);
    let is_summed = match written {
        Written::Folded => false,
        Written::Table => true,
        Written::Drawing(_) => is_asked || kind == TableKind::Samples && !draws_stacks,
    };
    if is_summed {
        if let Some(columns) =
            files.columns.as_ref().filter(|_| keys.is_empty() && kind != TableKind::Samples)
        {
            keys.push(keys::of_lines(columns)?.join(",").into());
        }
        let spec = graph.as_ref().and_then(|it| it.to_str()?.parse::<GraphSpec>().ok());
        let has_trees = spec.is_some_and(|it| it.shape != Shape::None);
        let keeps_stacks = has_trees || draws_stacks && files.has_stacks;
        let pagg = with_each(arguments.call("pagg"), "-k", std::mem::take(&mut keys));
        calls.push(pagg.with(keeps_stacks.then_some("-g")));
    } else if !done.is_empty() {
        arguments.take("children");
    }

    match written {
        Written::Drawing(_) => {
            graph.into_iter().for_each(|words| arguments.add("call-graph", words));
            calls.push(with_each(arguments.call("prender"), "--sort", order));
        }
        _ if !order.is_empty() => {
            bail!(Usage("--sort orders the rows of a drawing; drop it".into()))
        }
        Written::Table => {}
        Written::Folded => {
            let pfold = Call::new("pfold", Vec::new()).with(arguments.common.words());
            calls.push(with_each(with_each(pfold, "-k", keys), "-e", arguments.take("event")));
        }
    }
    calls.last_mut().expect("some filter writes").words.extend(output);
    arguments.finish(files.read_by(calls), why_left_out)
}

fn annotate(mut arguments: Arguments) -> Result<Plan> {
    let (written, output) = written(&mut arguments);
    // perf's operand is a function.
    let is_name = |it: &&OsString| {
        !Path::new(it).exists() && !it.as_bytes().iter().any(|it| b"./-".contains(it))
    };
    if let Some(name) = arguments.operands.iter().find(is_name) {
        let name = quoted_path(Path::new(name));
        bail!(
            "there is no file {name}; pass `-s {name}` for a function, or make the file with `perfpipe record -o {name} -- COMMAND`"
        );
    }
    // With --binary no recording is read.
    let files = (!arguments.has("binary")).then(|| Files::of(&mut arguments)).transpose()?;
    let mut calls = files.as_ref().map_or(Vec::new(), |files| files.imported(&mut arguments));
    let is_listing = files.as_ref().is_some_and(|files| files.kind() == TableKind::Listing);
    match written {
        Written::Drawing(_) if is_listing => calls.push(arguments.call("prender")),
        Written::Drawing(_) => calls.extend(["pannotate", "prender"].map(|it| arguments.call(it))),
        Written::Table => calls.push(arguments.call("pannotate")),
        Written::Folded => {
            bail!(Usage("a listing has no stacks to fold; use `perfpipe report`".into()))
        }
    }
    calls.last_mut().expect("some filter writes").words.extend(output);
    let plan = match files {
        Some(files) => files.read_by(calls),
        None => {
            calls[0]
                .words
                .extend(arguments.take("input").into_iter().chain(arguments.operands.clone()));
            Plan { calls, ..Plan::default() }
        }
    };
    arguments.finish(plan, why_left_out)
}

fn view(mut arguments: Arguments) -> Result<Plan> {
    let files = Files::of(&mut arguments)?;
    let mut calls = files.named(&mut arguments);
    calls.push(arguments.call("pview"));
    arguments.finish(files.read_by(calls), why_left_out)
}
