//! The symbols that Android's simpleperf stores in its recordings, for the code that was sampled.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use perfpipe_binary::{NameStyle, escape_path};
use prost::Message;

use crate::cursor::Cursor;

/// simpleperf's types of files.
mod kind {
    pub const MODULE: u32 = 1;
    pub const ELF: u32 = 2;
    pub const DEX: u32 = 3;
}

/// The files of a recording, by their paths.
#[derive(Debug, Default)]
pub struct EmbeddedFiles(HashMap<String, EmbeddedFile>);

#[derive(Debug)]
pub struct EmbeddedFile {
    kind: u32,
    /// The lowest address of its code.
    first_address: u64,
    /// Where that lies in the file, or in a module's mapping. Old recordings lack it.
    first_offset: Option<u64>,
    /// Sorted.
    symbols: Vec<(Range<u64>, Arc<str>)>,
}

/// A function around an address.
pub struct EmbeddedSymbol<'a> {
    pub name: &'a str,
    /// Of the address, from the function's start.
    pub offset: u64,
    pub size: u64,
}

/// An entry of the feature `FILE2`.
#[derive(Message)]
struct FileMessage {
    #[prost(bytes = "vec", tag = "1")]
    path: Vec<u8>,
    #[prost(uint32, tag = "2")]
    kind: u32,
    #[prost(uint64, tag = "3")]
    first_address: u64,
    #[prost(message, repeated, tag = "4")]
    symbols: Vec<SymbolMessage>,
    #[prost(message, optional, tag = "6")]
    elf: Option<OffsetMessage>,
    #[prost(message, optional, tag = "7")]
    module: Option<OffsetMessage>,
}

#[derive(Message)]
struct SymbolMessage {
    #[prost(uint64, tag = "1")]
    address: u64,
    #[prost(uint32, tag = "2")]
    size: u32,
    #[prost(bytes = "vec", tag = "3")]
    name: Vec<u8>,
}

#[derive(Message)]
struct OffsetMessage {
    #[prost(uint64, tag = "1")]
    offset: u64,
}

fn take_text<'a>(body: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let length = body.bytes.iter().position(|&byte| byte == 0)?;
    Some(&body.take(length as u64 + 1)?[..length])
}

/// An entry of the older feature `FILE`.
fn parse_entry(mut body: Cursor) -> Option<FileMessage> {
    let (path, kind, first_address) = (take_text(&mut body)?.to_vec(), body.u32()?, body.u64()?);
    let count = body.u32()?;
    let symbol = |_| {
        let (address, size) = (body.u64()?, body.u32()?);
        Some(SymbolMessage { address, size, name: take_text(&mut body)?.to_vec() })
    };
    let symbols = (0..count).map(symbol).collect::<Option<_>>()?;
    let elf = body.u64().map(|offset| OffsetMessage { offset });
    Some(FileMessage { path, kind, first_address, symbols, elf, module: None })
}

/// The events of the feature `META_INFO`: each one's name, type and config.
pub(super) fn event_names(mut body: Cursor) -> Vec<(String, u32, u64)> {
    let mut entries = std::iter::from_fn(|| take_text(&mut body).zip(take_text(&mut body)));
    let events = entries.find(|it| it.0 == b"event_type_info").map_or(&b""[..], |it| it.1);
    let event = |line: &str| {
        let (rest, config) = line.rsplit_once(',')?;
        let (name, kind) = rest.rsplit_once(',')?;
        Some((name.to_owned(), kind.parse().ok()?, config.parse().ok()?))
    };
    String::from_utf8_lossy(events).lines().filter_map(event).collect()
}

impl EmbeddedFiles {
    /// Reads the feature `FILE`, or `FILE2` if `is_protobuf`. Each entry follows its size.
    pub(super) fn parse(mut body: Cursor, is_protobuf: bool) -> Option<Self> {
        let mut files = HashMap::default();
        while let Some(size) = body.u32() {
            let entry = Cursor::new(body.take(size.into())?, body.endian);
            let FileMessage { path, kind, first_address, symbols, elf, module } = match is_protobuf
            {
                true => FileMessage::decode(entry.bytes).ok()?,
                false => parse_entry(entry)?,
            };
            let symbol = |SymbolMessage { address, size, name }| {
                (address..address.saturating_add(size.into()), NameStyle::Demangled.format(&name))
            };
            let mut symbols: Vec<_> = symbols.into_iter().map(symbol).collect();
            symbols.sort_by_key(|it| it.0.start);
            let first_offset = elf.or(module).map(|it| it.offset).filter(|&it| it != u64::MAX);
            let file = EmbeddedFile { kind, first_address, first_offset, symbols };
            files.insert(escape_path(&path).into_owned(), file);
        }
        Some(Self(files))
    }

    pub fn get(&self, path: &str) -> Option<&EmbeddedFile> {
        // The kernel's mapping names a symbol after the path.
        self.0.get(path.strip_suffix("_stext").filter(|it| it.ends_with(']')).unwrap_or(path))
    }
}

impl EmbeddedFile {
    /// The function at an address, given its distance from the start of its mapping and of the file.
    pub fn find(&self, address: u64, in_mapping: u64, in_file: u64) -> Option<EmbeddedSymbol<'_>> {
        let from = |offset: u64| {
            offset.wrapping_sub(self.first_offset.unwrap_or(0)).wrapping_add(self.first_address)
        };
        match self.kind {
            kind::DEX => self.at(in_file),
            kind::MODULE => self.at(from(in_mapping)),
            // The files that simpleperf writes for JIT code have the addresses of the process.
            kind::ELF => self.at(address).or_else(|| {
                self.at(from(if self.first_offset.is_some() { in_file } else { in_mapping }))
            }),
            _ => self.at(address),
        }
    }

    fn at(&self, address: u64) -> Option<EmbeddedSymbol<'_>> {
        let after = self.symbols.partition_point(|it| it.0.start <= address);
        let (range, name) = self.symbols[..after].last().filter(|it| it.0.contains(&address))?;
        Some(EmbeddedSymbol { name, offset: address - range.start, size: range.end - range.start })
    }
}
