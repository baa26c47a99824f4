//! One piece of HotSpot's generated code: the interpreter, a compiled method, or stubs.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::methods::Methods;
use super::stream::Stream;
use super::tables::Tables;
use crate::frame::{Function, SourceFrame};
use crate::memory::{Fields, Memory};

/// The most that is read of any part of a compiled method.
const MAX_PART: u64 = 16 << 20;
const MAX_INLINING: usize = 256;

/// What tells a blob from an earlier one at its address: its name, its end and its compilation.
pub type Identity = (u64, u64, u64);

pub struct Blob {
    pub range: Range<u64>,
    pub identity: Identity,
    /// When it was read, and when the process was last seen to have it.
    pub read_at: u64,
    pub checked_at: Cell<u64>,
    /// In bytes, with the return address. It is 0 for stubs that do not say.
    pub frame_size: u64,
    /// From this address on, the frame has that size.
    pub frame_complete: Option<u64>,
    /// What it is called where no method is known.
    pub stub: Rc<Function>,
    pub kind: Kind,
}

pub enum Kind {
    Interpreter,
    Compiled(Box<Compiled>),
    Stubs,
}

pub struct Compiled {
    /// Where its instructions begin, and a copy of them. Its own stubs follow.
    pub start: u64,
    pub code: Vec<u8>,
    /// Where it begins to build its frame.
    pub verified_entry: u64,
    /// What a return address into it is replaced by when it is deoptimized.
    pub deopt_handlers: [u64; 2],
    /// Where the frame then has the real one.
    pub original_pc: u64,
    method: u64,
    /// The addresses of its calls and safepoints, in order, each with its scope's offset in `scopes`.
    sites: Vec<(u64, u32)>,
    scopes: Vec<u8>,
    /// The addresses of the methods that scopes refer to.
    metadata: Fields,
    decoded: RefCell<HashMap<u32, Rc<[SourceFrame]>>>,
}

/// The header of a blob, whose fields have changed from version to version.
pub struct Header<'a> {
    tables: &'a Tables,
    address: u64,
    fields: Fields,
}

impl<'a> Header<'a> {
    pub fn read(memory: &Memory, tables: &'a Tables, address: u64) -> Option<Self> {
        Some(Self { tables, address, fields: memory.bytes(address, tables.get("nmethod")?)? })
    }

    fn number(&self, name: &str, size: usize) -> Option<u64> {
        self.fields.number(self.tables.get(name)?, size)
    }

    fn word(&self, name: &str) -> Option<u64> {
        self.number(name, 8)
    }

    /// The address that an offset from the header stands for.
    fn place(&self, name: &str) -> Option<u64> {
        self.number(name, 4).map(|offset| self.address + offset)
    }

    /// `is_compiled` says whether it is expected to be a compiled method.
    pub fn identity(&self, is_compiled: bool) -> Option<Identity> {
        let id = if is_compiled { self.number("nmethod::_compile_id", 4)? } else { 0 };
        Some((self.word("CodeBlob::_name")?, self.place("CodeBlob::_size")?, id))
    }

    pub fn blob(&self, memory: &Memory, major: u32, now: u64) -> Option<Blob> {
        let name = memory.c_string(self.word("CodeBlob::_name")?)?;
        let start =
            self.word("CodeBlob::_code_begin").or_else(|| self.place("CodeBlob::_code_offset"))?;
        let kind = match &*name {
            "Interpreter" => Kind::Interpreter,
            "nmethod" | "native nmethod" => {
                Kind::Compiled(Box::new(self.compiled(memory, major, start)?))
            }
            _ => Kind::Stubs,
        };
        let identity = self.identity(matches!(kind, Kind::Compiled(_)))?;
        // It is small, and -1 if the frame is never complete.
        let complete = self.number("CodeBlob::_frame_complete_offset", 2)? as i16;
        let frame_words = self.number("CodeBlob::_frame_size", 4)? as i32;
        Some(Blob {
            range: self.address..identity.1,
            identity,
            read_at: now,
            checked_at: Cell::new(now),
            frame_size: 8 * u64::try_from(frame_words).unwrap_or(0),
            frame_complete: u64::try_from(complete).ok().and_then(|it| start.checked_add(it)),
            stub: Rc::new(Function {
                language: None,
                name: Some(name),
                file: None,
                is_generated: true,
            }),
            kind,
        })
    }

    fn compiled(&self, memory: &Memory, major: u32, start: u64) -> Option<Compiled> {
        let read = |part: Range<u64>| {
            memory.bytes(part.start, part.end.checked_sub(part.start).filter(|&it| it <= MAX_PART)?)
        };
        let [sites, scopes] = if major < 23 { self.inner_parts()? } else { self.outer_parts()? };
        let metadata = match major {
            ..23 => self.place("nmethod::_metadata_offset")?..scopes.start,
            23 | 24 => {
                let data = self.place("CodeBlob::_data_offset")?;
                data + self.number("nmethod::_metadata_offset", 2)?
                    ..self.place("CodeBlob::_size")?
            }
            _ => {
                let within =
                    |name| self.word("CodeBlob::_mutable_data")?.checked_add(self.number(name, 4)?);
                within("CodeBlob::_relocation_size")?..within("CodeBlob::_mutable_data_size")?
            }
        };
        let (sites, size) = (read(sites)?, self.tables.get("PcDesc").filter(|&it| it > 0)?);
        let [pc, scope] =
            ["PcDesc::_pc_offset", "PcDesc::_scope_decode_offset"].map(|it| self.tables.get(it));
        let site = |index: u64| {
            let offset = u64::try_from(sites.number(index * size + pc?, 4)? as i32).ok()?;
            Some((start.checked_add(offset)?, sites.number(index * size + scope?, 4)? as u32))
        };
        let handler = |name: &str| {
            let pointer = self.word(&format!("CompiledMethod::_{name}_handler_begin"));
            pointer.or_else(|| self.place(&format!("nmethod::_{name}_handler_offset"))).unwrap_or(0)
        };
        let entry = || start.checked_add(self.number("nmethod::_verified_entry_offset", 2)?);
        // A wrapper of a native method has no stubs.
        let ends = ["nmethod::_stub_offset", "CodeBlob::_data_offset"].map(|it| self.place(it));
        Some(Compiled {
            start,
            code: read(start..ends.into_iter().flatten().find(|&end| end > start)?)?.0,
            verified_entry: self.word("nmethod::_verified_entry_point").or_else(entry)?,
            deopt_handlers: ["deopt", "deopt_mh"].map(handler),
            original_pc: self.number("nmethod::_orig_pc_offset", 4)?,
            method: self
                .word("CompiledMethod::_method")
                .or_else(|| self.word("nmethod::_method"))?,
            sites: (0..sites.0.len() as u64 / size).filter_map(site).collect(),
            scopes: read(scopes)?.0,
            metadata: read(metadata)?,
            decoded: RefCell::default(),
        })
    }

    /// The sites and the scopes, where they follow the code.
    fn inner_parts(&self) -> Option<[Range<u64>; 2]> {
        let sites = self.place("nmethod::_scopes_pcs_offset")?;
        let scopes = self.word("CompiledMethod::_scopes_data_begin")?;
        Some([sites..self.place("nmethod::_dependencies_offset")?, scopes..sites])
    }

    /// The same, where they are outside the code cache. Either can come first.
    fn outer_parts(&self) -> Option<[Range<u64>; 2]> {
        let at = |name| self.word("nmethod::_immutable_data")?.checked_add(self.number(name, 4)?);
        let (sites, scopes) =
            (at("nmethod::_scopes_pcs_offset")?, at("nmethod::_scopes_data_offset")?);
        let end = at("nmethod::_immutable_data_size")?;
        Some(if sites <= scopes {
            [sites..scopes, scopes..end]
        } else {
            [sites..end, scopes..sites]
        })
    }
}

impl Compiled {
    /// Whether a call of it returns to this address.
    pub fn has_site(&self, address: u64) -> bool {
        self.sites.binary_search_by_key(&address, |it| it.0).is_ok()
            || self.deopt_handlers.contains(&address)
    }

    /// Whether an x86 call ends at this address. Those of stubs that never stop the thread have no
    /// site.
    pub fn calls_before(&self, address: u64) -> bool {
        let before = address.checked_sub(self.start).and_then(|end| self.code.get(..end as usize));
        matches!(before, Some([.., 0xe8, _, _, _, _] | [.., 0xff, 0xd0..=0xd7]))
    }

    /// The methods that the code at an address is from, innermost first. Only calls and safepoints
    /// are listed, so other code counts towards the next of those.
    pub fn frames(
        &self,
        address: u64,
        (memory, methods, major): (&Memory, &mut Methods, u32),
        now: u64,
    ) -> Rc<[SourceFrame]> {
        let mut later = self.sites[self.sites.partition_point(|it| it.0 <= address)..].iter();
        let scope = later.find(|it| it.1 != 0).map_or(0, |it| it.1);
        let mut method = |address| methods.at(memory, address, now);
        let decode = || {
            let inlined = self
                .decode(scope, major, |address, index| Some(method(address)?.frame(Some(index))));
            inlined
                .unwrap_or_else(|| method(self.method).iter().map(|it| it.frame(None)).collect())
                .into()
        };
        Rc::clone(self.decoded.borrow_mut().entry(scope).or_insert_with(decode))
    }

    /// A scope is the offset of its caller's, and then its method and bytecode, each counted from 1.
    fn decode(
        &self,
        mut scope: u32,
        major: u32,
        mut frame: impl FnMut(u64, u32) -> Option<SourceFrame>,
    ) -> Option<Vec<SourceFrame>> {
        let mut frames = Vec::new();
        while scope != 0 && frames.len() < MAX_INLINING {
            let mut stream = Stream::new(self.scopes.get(scope as usize..)?, major);
            scope = stream.unsigned()?;
            let method = self.metadata.word(8 * u64::from(stream.unsigned()?.checked_sub(1)?))?;
            frames.push(frame(method, stream.unsigned()?.saturating_sub(1))?);
            if scope == 0 {
                return (method == self.method).then_some(frames);
            }
        }
        None
    }
}
