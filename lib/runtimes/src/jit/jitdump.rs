//! Jitdump files: timed records of code being loaded and moved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use gimli::{EndianSlice, Reader, RunTimeEndian};
use perfpipe_binary::intervals::{Intervals, Span};

use super::symbols::{SymbolEntry, SymbolList};

const MAGIC: u32 = 0x4a69_5444;
const FILE_HEADER: usize = 40;
const RECORD_HEADER: usize = 16;

const LOAD_FIELDS: usize = 40;
const MOVE_FIELDS: usize = 48;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// Times are in cycles of the CPU's own counter.
const ARCH_TIMESTAMP: u64 = 1;
const MAX_NAME_LENGTH: u64 = 1 << 16;
const MAX_CODE_SIZE: u64 = 64 << 20;

#[derive(Default)]
pub struct Jitdumps {
    files: Vec<DumpFile>,
    index: Intervals<Load>,
    /// For each symbol whose code was moved, the time of the move.
    moved_at: HashMap<u32, u64>,
}

#[derive(Clone, Copy)]
struct Load {
    time: u64,
    symbol: u32,
}

struct DumpFile {
    file: File,
    /// The end of the last complete record that was read.
    position: u64,
    file_header: Option<FileHeader>,
    /// The current symbol for each of the runtime's own numbers, by which it moves code.
    by_code_index: HashMap<u64, u32>,
    /// Where the file has the bytes of each symbol that was loaded, in the order of the symbols.
    /// Code that was moved has none, because the runtime then rewrote its calls.
    code: Vec<(u32, u64)>,
}

#[derive(Clone, Copy)]
struct FileHeader {
    endian: RunTimeEndian,
    has_clock_times: bool,
    elf_machine: u16,
}

/// The tables that one refresh adds to.
struct Update<'a> {
    symbols: &'a mut SymbolList,
    moved_at: &'a mut HashMap<u32, u64>,
    spans: Vec<Span<Load>>,
}

impl Jitdumps {
    pub fn add(&mut self, file: File) {
        self.files.push(DumpFile {
            file,
            position: 0,
            file_header: None,
            by_code_index: HashMap::default(),
            code: Vec::new(),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn find(&self, address: u64, time: u64) -> Option<u32> {
        let loads = self.index.covering(address).map(|span| span.value);
        let latest =
            loads.filter(|load| load.time <= time).max_by_key(|load| (load.time, load.symbol))?;
        self.moved_at.get(&latest.symbol).is_none_or(|&moved| time < moved).then_some(latest.symbol)
    }

    pub fn have_clock_times(&self) -> bool {
        self.files.iter().all(|file| file.file_header.is_none_or(|it| it.has_clock_times))
    }

    pub fn all_at(&self, address: u64) -> impl Iterator<Item = u32> {
        self.index.covering(address).map(|span| span.value.symbol)
    }

    pub fn elf_machine(&self) -> Option<u16> {
        self.files.iter().find_map(|file| Some(file.file_header?.elf_machine))
    }

    pub fn code(&self, symbol: u32, offset: u64, size: u64) -> Option<Vec<u8>> {
        self.files.iter().find_map(|file| {
            let index = file.code.binary_search_by_key(&symbol, |&(symbol, _)| symbol).ok()?;
            let mut bytes = vec![0; size as usize];
            file.file.read_exact_at(&mut bytes, file.code[index].1 + offset).ok()?;
            Some(bytes)
        })
    }

    pub fn refresh(&mut self, symbols: &mut SymbolList) -> bool {
        let mut update = Update { symbols, moved_at: &mut self.moved_at, spans: Vec::new() };
        for file in &mut self.files {
            // An error is a record that is not complete yet, or damage. Either way, the earlier
            // records are kept, and the next refresh tries again from there.
            let _ = file.read(&mut update);
        }
        let changed = !update.spans.is_empty();
        self.index.add(update.spans);
        changed
    }
}

impl Update<'_> {
    fn add_symbol(&mut self, entry: SymbolEntry, time: u64) -> u32 {
        let (start, end) = (entry.start, entry.start.saturating_add(entry.size));
        let symbol = self.symbols.push(entry);
        self.spans.push(Span { start, end, value: Load { time, symbol } });
        symbol
    }
}

type ReadResult<T> = Result<T, Box<dyn std::error::Error>>;

impl DumpFile {
    fn read_header(&mut self) -> ReadResult<FileHeader> {
        let header: [u8; FILE_HEADER] = {
            self.file.rewind()?;
            read_array(&mut self.file)?
        };
        let endian = match header.first_chunk() {
            Some(&magic) if magic == MAGIC.to_le_bytes() => RunTimeEndian::Little,
            Some(&magic) if magic == MAGIC.to_be_bytes() => RunTimeEndian::Big,
            _ => return Err("not a jitdump file".into()),
        };
        let size = EndianSlice::new(&header[8..], endian).read_u32()?;
        let elf_machine = EndianSlice::new(&header[12..], endian).read_u32()? as u16;
        let flags = EndianSlice::new(&header[32..], endian).read_u64()?;
        self.position = u64::from(size).max(FILE_HEADER as u64);
        let has_clock_times = flags & ARCH_TIMESTAMP == 0;
        Ok(*self.file_header.insert(FileHeader { endian, has_clock_times, elf_machine }))
    }

    fn read(&mut self, update: &mut Update) -> ReadResult<()> {
        let file_header = match self.file_header {
            Some(file_header) => file_header,
            None => self.read_header()?,
        };
        let len = self.file.metadata()?.len();
        if len <= self.position {
            return Ok(());
        }
        self.file.seek(SeekFrom::Start(self.position))?;
        let mut input = BufReader::with_capacity(64 << 10, &self.file);
        let mut name = Vec::new();
        loop {
            let header: [u8; RECORD_HEADER] = read_array(&mut input)?;
            let mut header = EndianSlice::new(&header, file_header.endian);
            let (kind, size, time) =
                (header.read_u32()?, u64::from(header.read_u32()?), header.read_u64()?);
            let end = self.position + size;
            if size < RECORD_HEADER as u64 || end > len {
                return Ok(());
            }
            // If the times cannot be compared with a sample's, only the order of the records
            // counts.
            let time = if file_header.has_clock_times { time } else { 0 };
            let mut body = (&mut input).take(size - RECORD_HEADER as u64);
            // Both kinds begin with the pid, the tid and the address in the process.
            const ORIGIN: usize = 16;
            if kind == CODE_LOAD {
                let fields: [u8; LOAD_FIELDS] = read_array(&mut body)?;
                let mut fields = EndianSlice::new(&fields[ORIGIN..], file_header.endian);
                let (start, size, code_index) =
                    (fields.read_u64()?, fields.read_u64()?, fields.read_u64()?);
                name.clear();
                (&mut body).take(MAX_NAME_LENGTH).read_until(0, &mut name)?;
                let text = &mut update.symbols.text;
                let name_start = text.len();
                text.push_str(String::from_utf8_lossy(&name).trim_end_matches('\0'));
                let name = name_start..text.len();
                let symbol = update.add_symbol(SymbolEntry { name, start, size }, time);
                self.by_code_index.insert(code_index, symbol);
                if size <= body.limit().min(MAX_CODE_SIZE) {
                    self.code.push((symbol, end - body.limit()));
                }
            } else if kind == CODE_MOVE {
                let fields: [u8; MOVE_FIELDS] = read_array(&mut body)?;
                let mut fields = EndianSlice::new(&fields[ORIGIN..], file_header.endian);
                let _old_start = fields.read_u64()?;
                let (start, size, code_index) =
                    (fields.read_u64()?, fields.read_u64()?, fields.read_u64()?);
                if let Some(symbol) = self.by_code_index.get_mut(&code_index) {
                    if file_header.has_clock_times {
                        update.moved_at.insert(*symbol, time);
                    }
                    let name = update.symbols.entries[*symbol as usize].name.clone();
                    *symbol = update.add_symbol(SymbolEntry { name, start, size }, time);
                }
            }
            let rest = body.limit();
            input.seek_relative(rest as i64)?;
            self.position = end;
        }
    }
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}
