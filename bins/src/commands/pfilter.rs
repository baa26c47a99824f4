//! Keeps some rows, frames and columns.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_analysis::{Expression, Filtering, FramePatterns, Regex, regex};
use perfpipe_formats::Input;
use perfpipe_pipeline::stages::FilterRows;
use perfpipe_pipeline::{Pipeline, Usage};

use crate::flags::{self, Common, TableDestination, words};

/// Keep the rows for which an expression holds, and some of their frames and columns
#[derive(Parser)]
#[command(name = "pfilter", version)]
#[command(
    after_help = r#"Example: pfilter 'comm == "cc1" and sym ~ "^_int_" and time > 2s' run.arrow"#
)]
pub struct Flags {
    /// Tests of keys with == != < <= > >= ~ !~, in (...) and is null, joined by and, or and not;
    /// '' keeps all rows, and can be left out beside another flag
    #[arg(default_value = "", hide_default_value = true)]
    expression: String,
    /// Tables in Arrow, Parquet, JSONL, CSV or TSV, or folders of them [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Keep the samples that have a frame whose function or file matches. Each of these four can be
    /// repeated, and then any of its patterns may match
    #[arg(long, value_name = "RE", value_parser = regex)]
    focus: Vec<Regex>,
    /// Drop the samples that have such a frame
    #[arg(long, value_name = "RE", value_parser = regex)]
    ignore: Vec<Regex>,
    /// Take such frames out of the stacks; a leaf's time goes to its caller
    #[arg(long, value_name = "RE", value_parser = regex)]
    hide: Vec<Regex>,
    /// Take all other frames out of the stacks
    #[arg(long, value_name = "RE", value_parser = regex)]
    show: Vec<Regex>,
    /// Keep only the frames for which this holds, such as 'language == "python"'
    #[arg(long, value_name = "EXPRESSION")]
    frames: Option<String>,
    /// Add a column, such as `crate='extract(sym, "^(\w+)::")'`, with extract, replace, lower, concat,
    /// coalesce, if and `+ - * /`; can be repeated
    #[arg(long, value_name = "NAME=EXPRESSION")]
    set: Vec<String>,
    /// Keep just these keys, and fields such as stack.func, with the event and the weights
    #[arg(long, value_name = "NAME,...")]
    columns: Vec<String>,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn any_of(patterns: Vec<Regex>) -> Result<Option<Regex>> {
    let all = Vec::from_iter(patterns.iter().map(|it| format!("(?:{it})")));
    Ok(if all.len() > 1 { Some(regex(&all.join("|"))?) } else { patterns.into_iter().next() })
}

fn added_column(text: &str) -> Result<(String, Expression)> {
    let form =
        || Usage("expected --set NAME=EXPRESSION, such as --set kb='size / 1000'".to_owned());
    let (name, value) = text.split_once('=').with_context(form)?;
    flags::check_new_key(name.trim()).map_err(|error| Usage(error.to_string()))?;
    Ok((name.trim().to_owned(), Expression::parse_value(value)?))
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let Flags {
        mut expression, focus, ignore, hide, show, frames, set, columns, mut files, ..
    } = flags;
    let has_flags = [&focus, &ignore, &hide, &show].iter().any(|it| !it.is_empty())
        || frames.is_some()
        || !set.is_empty()
        || !columns.is_empty();
    let may_be_file = expression.contains(['.', '/']) || has_flags && files.is_empty();
    // Such a word is no test, so it is a file even if there is none of that name.
    let is_path = has_flags
        && expression.contains(['.', '/'])
        && expression.chars().all(|it| it.is_alphanumeric() || "._-/".contains(it));
    let is_file = is_path || may_be_file && Path::new(&expression).exists();
    if is_file && has_flags {
        files.insert(0, std::mem::take(&mut expression).into());
    }
    ensure!(
        !is_file || has_flags,
        Usage(format!("the expression comes before the files; to keep all rows: '' {expression}"))
    );
    let filtering = Filtering {
        expression: Expression::parse(&expression)?,
        added: set.iter().map(|it| added_column(it)).collect::<Result<_>>()?,
        patterns: FramePatterns {
            focus: any_of(focus)?,
            ignore: any_of(ignore)?,
            hide: any_of(hide)?,
            show: any_of(show)?,
            frames: frames.as_deref().map(Expression::parse).transpose()?,
        },
        columns: (!columns.is_empty()).then(|| words(&columns)),
    };
    let keeps_everything = expression.trim().is_empty() && !has_flags;
    let stage = FilterRows { filtering, keeps_everything };
    Ok(Pipeline::new(Input::from_args(&files), stage, flags.destination.into()))
}
