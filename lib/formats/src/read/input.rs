//! Where tables are read from.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, RecordBatch};
use walkdir::{DirEntry, WalkDir};

use crate::cells::Cells;
use crate::format::Format;
use perfpipe_table::{named_columns, take};

/// An input as the command line names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Stdin,
    Path(PathBuf),
}

impl Input {
    /// The inputs that these arguments name: `-`, or none at all, is standard input.
    pub fn from_args(paths: &[PathBuf]) -> Vec<Self> {
        let input = |path: &PathBuf| match path.to_str() {
            Some("-") => Input::Stdin,
            _ => Input::Path(path.clone()),
        };
        if paths.is_empty() { vec![Input::Stdin] } else { paths.iter().map(input).collect() }
    }

    /// Opens it and reads up to `length` bytes, which tell its format. Having none is an error.
    pub fn open(&self, length: u64) -> Result<(Vec<u8>, File)> {
        let (mut file, empty) = match self {
            Input::Stdin => (
                io::stdin().as_fd().try_clone_to_owned()?.into(),
                "empty, because the stage before this one wrote nothing",
            ),
            Input::Path(path) => (File::open(path).context("cannot open it")?, "the file is empty"),
        };
        let mut head = Vec::new();
        file.by_ref().take(length).read_to_end(&mut head).context("cannot read it")?;
        ensure!(!head.is_empty(), empty);
        Ok((head, file))
    }

    /// `None` for standard input.
    pub fn path(&self) -> Option<&Path> {
        if let Input::Path(path) = self { Some(path) } else { None }
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        match self {
            Input::Stdin => File::from(io::stdin().as_fd().try_clone_to_owned()?).metadata(),
            Input::Path(path) => path.metadata(),
        }
    }

    /// Whether it can be opened again from its start.
    pub fn is_regular_file(&self) -> bool {
        matches!(self, Input::Path(path) if path.is_file())
    }

    /// Whether it is a folder that would give a table at this path, once that exists.
    pub fn would_list(&self, path: &Path) -> bool {
        let Input::Path(folder) = self else { return false };
        let below = || {
            let parent = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
            let absolute =
                path.canonicalize().ok().or_else(|| Some(parent.join(path.file_name()?)))?;
            Some(absolute.strip_prefix(folder.canonicalize().ok()?).ok()?.to_owned())
        };
        folder.is_dir() && below().is_some_and(|below| !below.iter().any(is_hidden))
    }

    /// The files of a folder, or else the input itself.
    pub fn expand(&self) -> Result<Vec<Input>> {
        Ok(self.parts()?.into_iter().map(|(input, _)| input).collect())
    }

    /// Like [`Self::expand`], with the columns that the names of folders give each file.
    pub(super) fn parts(&self) -> Result<Vec<(Input, Partition)>> {
        match self {
            Input::Path(path) if path.is_dir() => tables_in(path).with_context(|| self.to_string()),
            _ => Ok(vec![(self.clone(), Partition::default())]),
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Input::Stdin => f.write_str("standard input"),
            Input::Path(path) => path.display().fmt(f),
        }
    }
}

/// The columns that Spark, DuckDB and pyarrow move out of a file and into the names of the folders
/// above it, as in `host=web1/part-0.parquet`.
#[derive(Clone, Default)]
pub(super) struct Partition(Option<RecordBatch>);

impl Partition {
    /// Of the files at these paths below the folder that was named. A column has the type that
    /// all of its values fit, as in CSV.
    fn of_each<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<Vec<Self>> {
        let mut cells = Cells::default();
        for path in paths {
            let folders = path.parent().into_iter().flatten();
            let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
            cells.push_pairs(pairs.filter(|(name, _)| !name.is_empty()).map(|(name, value)| {
                (unescape(name), (value != "__HIVE_DEFAULT_PARTITION__").then(|| unescape(value)))
            }));
        }
        let table = cells.finish()?;
        Ok((0..table.num_rows()).map(|row| Self(Some(table.slice(row, 1)))).collect())
    }

    pub fn columns(&self, rows: usize) -> impl Iterator<Item = (&str, ArrayRef)> {
        let columns = self.0.iter().flat_map(named_columns);
        columns.map(move |(name, value)| (name, take(&value, &vec![0; rows])))
    }
}

/// The text with each `%3A` as the byte that it stands for.
fn unescape(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            None => bytes.extend("%".bytes().chain(part.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// JSONL has no header, so a table without rows is no bytes.
fn is_jsonl_without_rows(path: &Path) -> bool {
    Format::of_path(path) == Some(Format::Jsonl) && path.metadata().is_ok_and(|it| it.len() == 0)
}

/// Spark keeps `_SUCCESS` and `.crc` files beside its tables.
fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}

fn tables_in(folder: &Path) -> Result<Vec<(Input, Partition)>> {
    let listed = |entry: &DirEntry| entry.depth() == 0 || !is_hidden(entry.file_name());
    let mut paths = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(listed) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "partial") {
            log::warn!("{} is unfinished and left out; name it to read it", path.display());
        } else if path.is_file() && !is_jsonl_without_rows(&path) {
            paths.push(path);
        }
    }
    ensure!(!paths.is_empty(), "the folder holds no tables");
    let partitions = Partition::of_each(paths.iter().flat_map(|it| it.strip_prefix(folder)))?;
    Ok(paths.into_iter().map(Input::Path).zip(partitions).collect())
}

/// What [`Input::open`] gave, as a file that can be read anywhere. A pipe is copied to a
/// temporary one.
pub fn seekable(head: &[u8], mut rest: File) -> Result<File> {
    if rest.metadata()?.is_file() && rest.stream_position()? == head.len() as u64 {
        return Ok(rest);
    }
    let mut copy = || -> io::Result<File> {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut head.chain(&mut rest), &mut copy)?;
        Ok(copy)
    };
    copy().context("cannot copy it to a temporary file; set TMPDIR, or name the file instead")
}
