//! CSV and TSV, as programs and people save them.

use std::io::{BufRead, Cursor, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use arrow_array::RecordBatch;
use csv::{ByteRecord, ReaderBuilder, StringRecord};

use super::source::{Bytes, Source, Step};
use super::totals::TotalsFinder;
use crate::cells::Cells;
use crate::format::TRUNCATION_LINE;
use crate::formula::unguard;
use crate::text::{NOT_UTF8, without_joined_bom};
use perfpipe_table::columns::find_loosely;
use perfpipe_table::limits::{check_columns, check_line};

const SEPARATORS: [u8; 4] = *b",\t;|";

/// How far down the header may be, under titles and empty rows.
const HEADER_LINES: usize = 20;
const HEADER_BYTES: u64 = 1 << 20;

pub(super) struct Delimited {
    /// For warnings.
    name: String,
    reader: csv::Reader<LimitedInput>,
    names: Vec<String>,
    /// The lines above the header, so that messages count lines as an editor does.
    skipped: u64,
    /// Whether a space follows each separator, as in the header.
    is_spaced: bool,
    totals: TotalsFinder,
    end: Option<Step>,
}

impl Delimited {
    /// Takes for the header the line that names the most known columns.
    pub fn open(name: String, mut bytes: Bytes) -> Result<Self> {
        let mut lines: Vec<Vec<u8>> = Vec::new();
        let mut best = (0, 0, b',');
        while best.0 < 2 && lines.len() < HEADER_LINES {
            let mut line = Vec::new();
            if (&mut bytes).take(HEADER_BYTES).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            for separator in SEPARATORS {
                let known = known_columns(&line, separator);
                if known > best.0 {
                    best = (known, lines.len(), separator);
                }
            }
            lines.push(line);
        }
        let (known, header, separator) = best;
        if known == 0 {
            bail!(why_no_table(&lines));
        }
        let rest = Box::new(Cursor::new(lines[header..].concat()).chain(bytes));
        let rest = LimitedInput { bytes: rest, separator, last: b'\n', row_size: 0 };
        let (mut reader, mut record) = (builder(separator).from_reader(rest), ByteRecord::new());
        reader.read_byte_record(&mut record).context("the header")?;
        let record = StringRecord::from_byte_record(record).map_err(|_| anyhow!(NOT_UTF8))?;
        let named = record.as_byte_record().iter().rev().skip_while(|it| is_blank(it));
        let width = named.count();
        check_columns(width)?;
        let names: Vec<String> =
            record.iter().take(width).map(|it| unguard(it.trim()).into()).collect();
        let is_spaced = names.len() > 1
            && record.iter().take(names.len()).skip(1).all(|it| it.starts_with(' '));
        let totals = TotalsFinder::new(&names);
        Ok(Self { name, reader, names, skipped: header as u64, is_spaced, totals, end: None })
    }

    fn batch(&mut self) -> Result<RecordBatch> {
        let mut cells = Cells::with_columns(&self.names);
        let mut record = ByteRecord::new();
        while !cells.is_full() && self.end.is_none() {
            self.reader.get_mut().row_size = 0;
            let line = self.reader.position().line() + self.skipped;
            if !self.reader.read_byte_record(&mut record).with_context(|| format!("line {line}"))? {
                self.totals.check_first_row()?;
                self.end = Some(Step::End);
                break;
            }
            let line = record.position().map_or(0, csv::Position::line) + self.skipped;
            if self.is_filler(&record) {
                continue;
            }
            if let Err(error) = self.check(&record) {
                let last = !self.reader.read_byte_record(&mut record).unwrap_or(true);
                if !last || self.reader.get_ref().last == b'\n' {
                    return Err(error.context(format!("line {line}")));
                }
                self.end = Some(Step::Truncated);
            } else if self.totals.is_totals(&record, line)? {
                log::warn!("{}: line {line} is a row of totals, and is skipped", self.name);
            } else {
                let texts = record.iter().flat_map(str::from_utf8);
                let texts =
                    texts.map(|it| it.strip_prefix(' ').filter(|_| self.is_spaced).unwrap_or(it));
                cells.push_row(texts.map(unguard));
            }
        }
        cells.finish()
    }

    /// Whether the row is empty, or the header again, as in files that `cat` joined.
    fn is_filler(&self, record: &ByteRecord) -> bool {
        let cells = record.iter().map(|it| without_joined_bom(it).trim_ascii());
        record.iter().all(is_blank) || cells.eq(self.names.iter().map(String::as_bytes))
    }

    /// Fails for what is either a mistake or the last row of a truncated file.
    fn check(&self, record: &ByteRecord) -> Result<()> {
        let width = self.names.len();
        let marked = record.as_slice() == &TRUNCATION_LINE.as_bytes()[1..];
        if marked || record.len() < width || !record.iter().skip(width).all(is_blank) {
            bail!(
                "expected a cell for each of the header's {width}, found {}; quote cells that hold \
                 the separator, and remove notes and totals",
                record.len()
            );
        }
        ensure!(record.iter().all(|cell| str::from_utf8(cell).is_ok()), NOT_UTF8);
        Ok(())
    }
}

impl Source for Delimited {
    fn next(&mut self) -> Result<Step> {
        self.end.clone().map_or_else(|| self.batch().map(Step::Batch), Ok)
    }
}

/// What to say about text whose first lines have no header.
fn why_no_table(lines: &[Vec<u8>]) -> &'static str {
    let count = |line: &Vec<u8>, wanted| line.iter().filter(|&&byte| byte == wanted).count();
    let has_cells = |separator| lines.iter().all(|line| count(line, separator) >= 3);
    if has_cells(b'\t') || has_cells(b',') && !lines.iter().any(|line| count(line, b';') > 0) {
        "not a table: no line is a header with columns such as `sym` and `period`; for grep or \
         another tool that drops lines, write with --to jsonl"
    } else {
        "not a table: expected Arrow, Parquet, JSONL, or CSV or TSV whose header has columns such \
         as `sym` and `period`; read folded stacks and other profilers' files with `pimport`"
    }
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}

fn builder(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder
}

/// Whether the line could be the header of CSV or TSV: one of its cells names a known column.
pub fn is_header(line: &[u8]) -> bool {
    SEPARATORS.into_iter().any(|separator| known_columns(line, separator) > 0)
}

fn known_columns(line: &[u8], separator: u8) -> usize {
    let record = builder(separator).from_reader(line).into_byte_records().flatten().next();
    let cells = record.iter().flatten().flat_map(str::from_utf8);
    cells.filter_map(find_loosely).count()
}

/// Limits the size of a row on its way to the parser, which has no limits of its own.
struct LimitedInput {
    bytes: Bytes,
    separator: u8,
    /// A bad last row without a line end means that the input is truncated.
    last: u8,
    /// About the memory that the row being read has taken.
    row_size: usize,
}

impl Read for LimitedInput {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.last = buffer[..length].last().copied().unwrap_or(self.last);
        self.row_size += length;
        if self.row_size > HEADER_BYTES as usize {
            let cells = buffer[..length].iter().filter(|&&byte| byte == self.separator).count();
            self.row_size += cells * size_of::<usize>();
            check_line(self.row_size).map_err(std::io::Error::other)?;
        }
        Ok(length)
    }
}
