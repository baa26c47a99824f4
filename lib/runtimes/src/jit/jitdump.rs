//! Jitdump files: timed records of code being loaded and moved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use gimli::{EndianSlice, Reader, RunTimeEndian};
use perfpipe_binary::Bytes;
use perfpipe_binary::intervals::{Intervals, Span};

use super::symbols::{Entry, Symbols};

const MAGIC: u32 = 0x4a69_5444;
const FILE_HEADER: usize = 40;
const RECORD_HEADER: usize = 16;

const LOAD_FIELDS: usize = 40;
const MOVE_FIELDS: usize = 48;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// Times are in cycles of the CPU's own counter.
const ARCH_TIMESTAMP: u64 = 1;
const LONGEST_NAME: u64 = 1 << 16;
const LONGEST_CODE: u64 = 64 << 20;

#[derive(Default)]
pub struct Dumps {
    files: Vec<DumpFile>,
    index: Intervals<Placement>,
    /// When each symbol that was moved left its address.
    left: HashMap<u32, u64>,
}

#[derive(Clone, Copy)]
struct Placement {
    time: u64,
    symbol: u32,
}

struct DumpFile {
    file: File,
    /// The end of the last whole record that was read.
    position: u64,
    format: Option<Format>,
    /// The current symbol for each of the runtime's own numbers, by which it moves code.
    by_code_index: HashMap<u64, u32>,
    /// Where the file has the bytes of each symbol that was loaded, in the order of the symbols.
    /// Code that was moved has none, because the runtime then rewrote its calls.
    code: Vec<(u32, u64)>,
}

#[derive(Clone, Copy)]
struct Format {
    endian: RunTimeEndian,
    has_clock_times: bool,
    elf_machine: u16,
}

/// What one refresh adds to.
struct Changes<'a> {
    symbols: &'a mut Symbols,
    left: &'a mut HashMap<u32, u64>,
    spans: Vec<Span<Placement>>,
}

impl Dumps {
    pub fn add(&mut self, file: File) {
        self.files.push(DumpFile {
            file,
            position: 0,
            format: None,
            by_code_index: HashMap::default(),
            code: Vec::new(),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn find(&self, address: u64, time: u64) -> Option<u32> {
        let placements = self.index.covering(address).map(|span| span.value);
        let latest = placements
            .filter(|placed| placed.time <= time)
            .max_by_key(|placed| (placed.time, placed.symbol))?;
        self.left.get(&latest.symbol).is_none_or(|&left| time < left).then_some(latest.symbol)
    }

    pub fn have_clock_times(&self) -> bool {
        self.files.iter().all(|file| file.format.is_none_or(|it| it.has_clock_times))
    }

    pub fn ever_at(&self, address: u64) -> impl Iterator<Item = u32> {
        self.index.covering(address).map(|span| span.value.symbol)
    }

    pub fn elf_machine(&self) -> Option<u16> {
        self.files.iter().find_map(|file| Some(file.format?.elf_machine))
    }

    pub fn code(&self, symbol: u32, size: u64) -> Option<Bytes> {
        self.files.iter().find_map(|file| {
            let index = file.code.binary_search_by_key(&symbol, |&(symbol, _)| symbol).ok()?;
            let mut bytes = vec![0; size as usize];
            file.file.read_exact_at(&mut bytes, file.code[index].1).ok()?;
            Some(bytes.into())
        })
    }

    pub fn refresh(&mut self, symbols: &mut Symbols) -> bool {
        let mut changes = Changes { symbols, left: &mut self.left, spans: Vec::new() };
        for file in &mut self.files {
            // An error is a record that is not whole yet, or damage. Either way, what came before
            // it stands, and the next refresh tries again from there.
            let _ = file.read(&mut changes);
        }
        let changed = !changes.spans.is_empty();
        self.index.add(changes.spans);
        changed
    }
}

impl Changes<'_> {
    fn place(&mut self, entry: Entry, time: u64) -> u32 {
        let (start, end) = (entry.start, entry.start.saturating_add(entry.size));
        let symbol = self.symbols.push(entry);
        self.spans.push(Span { start, end, value: Placement { time, symbol } });
        symbol
    }
}

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

impl DumpFile {
    fn read_header(&mut self) -> Outcome<Format> {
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
        Ok(*self.format.insert(Format { endian, has_clock_times, elf_machine }))
    }

    fn read(&mut self, changes: &mut Changes) -> Outcome<()> {
        let format = match self.format {
            Some(format) => format,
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
            let mut header = EndianSlice::new(&header, format.endian);
            let (kind, size, time) =
                (header.read_u32()?, u64::from(header.read_u32()?), header.read_u64()?);
            let end = self.position + size;
            if size < RECORD_HEADER as u64 || end > len {
                return Ok(());
            }
            // Times that cannot be compared with a sample's leave only the order of the records.
            let time = if format.has_clock_times { time } else { 0 };
            let mut body = (&mut input).take(size - RECORD_HEADER as u64);
            // Both kinds begin with the pid, the tid and the address in the process.
            const ORIGIN: usize = 16;
            if kind == CODE_LOAD {
                let fields: [u8; LOAD_FIELDS] = read_array(&mut body)?;
                let mut fields = EndianSlice::new(&fields[ORIGIN..], format.endian);
                let (start, size, code_index) =
                    (fields.read_u64()?, fields.read_u64()?, fields.read_u64()?);
                name.clear();
                (&mut body).take(LONGEST_NAME).read_until(0, &mut name)?;
                let text = &mut changes.symbols.text;
                let name_start = text.len();
                text.push_str(String::from_utf8_lossy(&name).trim_end_matches('\0'));
                let name = name_start..text.len();
                let symbol = changes.place(Entry { name, start, size }, time);
                self.by_code_index.insert(code_index, symbol);
                if size <= body.limit().min(LONGEST_CODE) {
                    self.code.push((symbol, end - body.limit()));
                }
            } else if kind == CODE_MOVE {
                let fields: [u8; MOVE_FIELDS] = read_array(&mut body)?;
                let mut fields = EndianSlice::new(&fields[ORIGIN..], format.endian);
                let _old_start = fields.read_u64()?;
                let (start, size, code_index) =
                    (fields.read_u64()?, fields.read_u64()?, fields.read_u64()?);
                if let Some(symbol) = self.by_code_index.get_mut(&code_index) {
                    if format.has_clock_times {
                        changes.left.insert(*symbol, time);
                    }
                    let name = changes.symbols.entries[*symbol as usize].name.clone();
                    *symbol = changes.place(Entry { name, start, size }, time);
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
