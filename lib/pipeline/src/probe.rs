//! Tells what an input holds without using it up, so that a caller can choose the stages for it.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use perfpipe_formats::{Input, Reader, seekable};
use perfpipe_interop::{HEAD_BYTES, foreign_format};
use perfpipe_perf::PerfData;
use perfpipe_symbolize::has_placeholders;
use perfpipe_table::Projection;
use perfpipe_table::columns::{DSO_OFFSET, SYM};
use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, tee};

use crate::stages::NOTABLE;

/// The first batch may have no rows.
const PROBED_BATCHES: usize = 2;

pub enum Contents {
    /// A recording of another tool, which `pimport` reads. One on a pipe is taken to have stacks.
    Foreign { has_stacks: bool },
    /// A table with these columns. It is raw if a part of it has not met `psym`, or if it
    /// starts with stripped code, whose symbols may have been installed since.
    Table { columns: Vec<String>, is_raw: bool },
    /// A table on a pipe, whose columns are not known.
    PipedTable,
}

pub struct Probe {
    pub contents: Contents,
    /// A FIFO loses what is in it when its last reader closes it.
    _open: Option<File>,
}

impl Probe {
    pub fn of(input: &Input) -> Result<Self> {
        let file = match input {
            Input::Path(path) if path.is_dir() => {
                let contents = match PerfData::open_folder(path) {
                    Ok(data) => Contents::Foreign { has_stacks: data.has_stacks() },
                    Err(_) => table(input)?,
                };
                return Ok(Self { contents, _open: None });
            }
            Input::Path(path) => File::open(path),
            Input::Stdin => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        };
        let file = file.with_context(|| format!("{input}: cannot open it"))?;
        let head = peek(&file).with_context(|| format!("{input}: cannot read it"))?;
        let contents = match (PerfData::is_head(&head), input.is_regular_file()) {
            (true, true) => {
                let (head, rest) = input.open(PerfData::HEAD)?;
                // Damage is for `pimport` to describe.
                let data = PerfData::open(input.path(), head, rest, seekable);
                Contents::Foreign { has_stacks: data.map_or(true, |it| it.has_stacks()) }
            }
            (is_perf, _) if is_perf || foreign_format(&head).is_some() => {
                Contents::Foreign { has_stacks: true }
            }
            (_, true) => table(input)?,
            (_, false) => Contents::PipedTable,
        };
        Ok(Self { contents, _open: Some(file) })
    }
}

fn table(input: &Input) -> Result<Contents> {
    let mut reader = Reader::open(std::slice::from_ref(input), Projection::columns([SYM]))?;
    let columns = reader.column_names().to_vec();
    let is_raw = reader.has_raw_input();
    let mut first = std::iter::from_fn(|| reader.next_batch().ok()?).take(PROBED_BATCHES);
    let is_raw = is_raw
        || columns.iter().any(|it| it == DSO_OFFSET)
            && first.any(|it| has_placeholders(&it, NOTABLE));
    Ok(Contents::Table { columns, is_raw })
}

/// The next bytes of a file or a pipe, which stay there to be read.
fn peek(mut file: &File) -> io::Result<Vec<u8>> {
    let mut head = vec![0; HEAD_BYTES];
    let length = if file.metadata()?.is_file() {
        let position = file.stream_position()?;
        file.read_at(&mut head, position)?
    } else {
        let (copy, into_copy) = pipe_with(PipeFlags::CLOEXEC)?;
        let length = tee(file, into_copy, HEAD_BYTES, SpliceFlags::empty())?;
        File::from(copy).read(&mut head[..length])?
    };
    head.truncate(length);
    Ok(head)
}
