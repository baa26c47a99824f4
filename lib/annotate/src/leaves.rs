//! Reads the distinct leaves of a profile: where each is, or else what it is called.

use std::sync::Arc;

use foldhash::HashMap;
use perfpipe_analysis::shorten;
use perfpipe_binary::{FOLDED, Function, Location, ObjectId, ObjectKind, SampledSymbol};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Addresses, Int32s, Int64s, Text};

use crate::code_fault::CodeFault;
use crate::objects::DecodableCode;
use crate::sampled_function::{FunctionBody, Hit, SourceFunction, SourcePosition};

pub(crate) struct Leaves<'a> {
    pub event: Text<'a>,
    /// `dso_path`, `build_id` and `file_id`.
    identity: [Text<'a>; 3],
    dso_offset: Addresses<'a>,
    ip: Addresses<'a>,
    address: Addresses<'a>,
    sym: Text<'a>,
    sym_offset: Addresses<'a>,
    sym_size: Int64s<'a>,
    func: Text<'a>,
    file: Text<'a>,
    line: Int32s<'a>,
    language: Text<'a>,
}

impl<'a> Leaves<'a> {
    pub fn new(table: &'a RecordBatch) -> Self {
        let [event, sym, func, file] = [EVENT, SYM, FUNC, FILE].map(|it| Text::new(table, it));
        let [dso_offset, ip, address, sym_offset] =
            [DSO_OFFSET, IP, ADDRESS, SYM_OFFSET].map(|it| Addresses::new(table, it));
        let (sym_size, line) = (Int64s::new(table, SYM_SIZE), Int32s::new(table, LINE));
        let identity = [DSO_PATH, BUILD_ID, FILE_ID].map(|it| Text::new(table, it));
        Self {
            event,
            identity,
            dso_offset,
            ip,
            address,
            sym,
            sym_offset,
            sym_size,
            func,
            file,
            line,
            language: Text::new(table, LANGUAGE),
        }
    }

    /// The function and the line of a runtime's frame.
    pub fn source(&self, row: usize) -> Option<(SourceFunction, i32)> {
        let [sym, file, language] = [self.sym, self.file, self.language].map(|it| it.get(row));
        let function =
            SourceFunction { language: language?.into(), sym: sym?.into(), file: file?.into() };
        Some((function, self.line.get(row).unwrap_or(0)))
    }

    pub fn address_in(&self, row: usize, decodable: &DecodableCode) -> Option<u64> {
        match self.dso_offset.get(row) {
            Some(offset) => decodable.code.address(offset),
            None => self.address.get(row),
        }
    }

    /// The function that holds a leaf, all of whose bytes can be read, and the leaf's address.
    pub fn function(
        &self,
        row: usize,
        decodable: &DecodableCode,
    ) -> Result<(Function, u64), CodeFault> {
        let code = &decodable.code;
        let address = self.address_in(row, decodable).ok_or(CodeFault::NoAddress)?;
        let sampled = SampledSymbol {
            // A runtime has changed the name that its jitdump has.
            name: self.sym.get(row).filter(|_| self.language.key(row).is_none()),
            offset: self.sym_offset.get(row),
            size: self.sym_size.get(row).and_then(|size| size.try_into().ok()),
        };
        let function = code.sampled_function(address, sampled).map_err(CodeFault::Miss);
        let matches_frame = |function: &Function| {
            let start = self.sym_offset.get(row).map(|offset| address.wrapping_sub(offset));
            let is_named = |name: &str| {
                let name = name.trim_end_matches(FOLDED);
                shorten(function.name.trim_end_matches(FOLDED))
                    == shorten(
                        name.split(" [clone").next().unwrap_or(name).trim_end_matches(".cold"),
                    )
            };
            self.sym.get(row).is_some_and(is_named)
                && start.is_none_or(|start| function.parts.iter().any(|it| it.start == start))
        };
        if self.is_unverified(row)
            && self.sym.key(row).is_some()
            && !function.as_ref().is_ok_and(matches_frame)
        {
            return Err(CodeFault::Unverified);
        }
        let mut function = function?;
        if let Some(name) = self.language.key(row).and(self.sym.get(row)) {
            function.name = name.into();
        }
        let mut parts = function.parts.iter();
        match parts.all(|it| code.bytes(&function, it.start).len() as u64 >= it.end - it.start) {
            true => Ok((function, address)),
            false => Err(CodeFault::Truncated),
        }
    }

    /// Whether nothing proves that the file at the leaf's path is the one that ran, as in text.
    fn is_unverified(&self, row: usize) -> bool {
        let [path, build_id, file_id] = self.identity.map(|text| text.get(row));
        let id = |path: &str| ObjectId { path: path.to_owned(), build_id: None, file_id: None };
        build_id.or(file_id).is_none() && path.is_some_and(|it| id(it).kind() == ObjectKind::File)
    }

    /// Groups one object's leaves that have no code by their symbols. `look_up` names the offsets
    /// of those that `psym` has not named.
    pub fn without_code(
        &self,
        hits: Vec<(CodeFault, Hit<()>)>,
        look_up: impl FnOnce(&[u64]) -> Option<Vec<Location>>,
    ) -> impl Iterator<Item = FunctionBody> {
        let unnamed = |row: usize| {
            let is_named = self.sym.key(row).is_some() || self.address.get(row).is_some();
            self.dso_offset.get(row).filter(|_| !is_named)
        };
        let offsets: Vec<u64> = hits.iter().filter_map(|(_, hit)| unnamed(hit.leaf)).collect();
        let found = if offsets.is_empty() { None } else { look_up(&offsets) };
        let mut found = found.into_iter().flatten();
        let mut groups = HashMap::<_, Vec<_>>::default();
        for (fault, hit) in hits {
            let row = hit.leaf;
            let (sym, position) = match unnamed(row).and_then(|_| found.next()) {
                Some(location) => position_of(location),
                None => self.position(row),
            };
            // The start keeps static functions of one name apart.
            let start =
                position.address.zip(position.sym_offset).map(|(at, by)| at.wrapping_sub(by));
            groups.entry((sym, start, fault)).or_default().push(hit.at(position));
        }
        groups.into_iter().map(|((sym, _, fault), mut hits)| {
            hits.sort_by(|a, b| a.position.cmp(&b.position));
            FunctionBody::NoCode { sym, fault, hits }
        })
    }

    fn position(&self, row: usize) -> (Option<Arc<str>>, SourcePosition) {
        let [sym, func, file] =
            [self.sym, self.func, self.file].map(|it| it.get(row).map(Arc::from));
        let (sym_offset, line) = (self.sym_offset.get(row), self.line.get(row));
        let address = self.address.get(row).or(self.ip.get(row));
        (sym, SourcePosition { sym_offset, address, func, file, line })
    }
}

fn position_of(
    Location { address, symbol, frames }: Location,
) -> (Option<Arc<str>>, SourcePosition) {
    let (sym, sym_offset) = symbol.map(|symbol| (symbol.name, symbol.offset)).unzip();
    let frame = frames.first();
    let func = frame.and_then(|it| it.function.clone()).or_else(|| sym.clone());
    let file = frame.and_then(|it| it.file.clone());
    let line = frame.and_then(|it| it.line?.try_into().ok());
    (sym, SourcePosition { sym_offset, address, func, file, line })
}
