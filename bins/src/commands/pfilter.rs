//! Keeps some rows, frames and columns.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_analysis::{Expression, Filtering, FramePatterns, Regex, regex};
use perfpipe_formats::Input;
use perfpipe_pipeline::stages::FilterRows;
use perfpipe_pipeline::{Pipeline, Usage};

use crate::flags::{Common, TableDestination, words};

/// Keep the rows for which an expression holds, and some of their frames and columns
#[derive(Parser)]
#[command(name = "pfilter", version)]
#[command(
    after_help = r#"Example: pfilter 'comm == "cc1" and sym ~ "^_int_" and time > 2s' run.arrow"#
)]
pub struct Flags {
    /// Tests of keys with == != < <= > >= ~ !~, in (...) and is null, joined by and, or and not;
    /// '' keeps all rows, and can be left out beside a flag about frames
    #[arg(default_value = "", hide_default_value = true)]
    expression: String,
    /// Tables in Arrow, Parquet, JSONL, CSV or TSV, or folders of them [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Keep the samples that have a frame whose function or file matches
    #[arg(long, value_name = "RE", value_parser = regex)]
    focus: Option<Regex>,
    /// Drop the samples that have such a frame
    #[arg(long, value_name = "RE", value_parser = regex)]
    ignore: Option<Regex>,
    /// Take such frames out of the stacks; a leaf's time goes to its caller
    #[arg(long, value_name = "RE", value_parser = regex)]
    hide: Option<Regex>,
    /// Take all other frames out of the stacks
    #[arg(long, value_name = "RE", value_parser = regex)]
    show: Option<Regex>,
    /// Keep only the frames for which this holds, such as 'language == "python"'
    #[arg(long, value_name = "EXPRESSION")]
    frames: Option<String>,
    /// Keep just these keys, and fields such as stack.func, with the event and the weights
    #[arg(long, value_name = "NAME,...")]
    columns: Vec<String>,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let Flags { mut expression, focus, ignore, hide, show, frames, columns, mut files, .. } = flags;
    let has_flags =
        [&focus, &ignore, &hide, &show].iter().any(|it| it.is_some()) || frames.is_some();
    let may_be_file = expression.contains(['.', '/']) || has_flags && files.is_empty();
    let is_file = may_be_file && Path::new(&expression).exists();
    if is_file && has_flags {
        files.insert(0, std::mem::take(&mut expression).into());
    }
    ensure!(
        !is_file || has_flags,
        Usage(format!("the expression comes before the files; to keep all rows: '' {expression}"))
    );
    let filtering = Filtering {
        expression: Expression::parse(&expression)?,
        patterns: FramePatterns {
            focus,
            ignore,
            hide,
            show,
            frames: frames.as_deref().map(Expression::parse).transpose()?,
        },
        columns: (!columns.is_empty()).then(|| words(&columns)),
    };
    let keeps_everything =
        expression.trim().is_empty() && filtering.patterns.is_empty() && columns.is_empty();
    let stage = FilterRows { filtering, keeps_everything };
    Ok(Pipeline::new(Input::from_args(&files), stage, flags.destination.into()))
}
