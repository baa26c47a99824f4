//! The names and lines of Java methods.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use perfpipe_table::Language;

use super::stream::Stream;
use super::tables::Tables;
use crate::frame::{Function, SourceFrame};
use crate::memory::Memory;

/// The nanoseconds after which a method is read again, since its class may have been unloaded.
const MAX_AGE: u64 = 5_000_000_000;

const MAX_LINE_TABLE: u64 = 256 << 10;

#[derive(PartialEq)]
pub struct Method {
    function: Rc<Function>,
    pub bytecode: Range<u64>,
    lines: Vec<(u32, u32)>,
}

impl Method {
    /// `index` is that of a bytecode.
    pub fn frame(&self, index: Option<u32>) -> SourceFrame {
        let before = index
            .and_then(|index| self.lines[..self.lines.partition_point(|it| it.0 <= index)].last());
        SourceFrame::new(Rc::clone(&self.function), before.map(|it| it.1))
    }
}

/// Offsets in `Method`, `ConstMethod`, `ConstantPool`, `Klass` and `Symbol`, and two sizes.
struct Layout {
    const_method: u64,
    pool: u64,
    words: u64,
    flags: u64,
    code_size: u64,
    name_index: u64,
    const_method_size: u64,
    tags: u64,
    holder: u64,
    file_index: u64,
    pool_size: u64,
    class_name: u64,
    symbol_length: u64,
    symbol_body: u64,
}

pub struct Methods {
    layout: Layout,
    major: u32,
    /// By address, with the time at which each was read.
    known: HashMap<u64, (u64, Option<Rc<Method>>)>,
}

impl Methods {
    pub fn new(tables: &Tables, major: u32) -> Option<Self> {
        let get = |name| tables.get(name);
        let layout = Layout {
            const_method: get("Method::_constMethod")?,
            pool: get("ConstMethod::_constants")?,
            words: get("ConstMethod::_constMethod_size")?,
            flags: get("ConstMethod::_flags").or(get("ConstMethod::_flags._flags"))?,
            code_size: get("ConstMethod::_code_size")?,
            name_index: get("ConstMethod::_name_index")?,
            const_method_size: get("ConstMethod")?,
            tags: get("ConstantPool::_tags")?,
            holder: get("ConstantPool::_pool_holder")?,
            file_index: get("ConstantPool::_source_file_name_index")?,
            pool_size: get("ConstantPool")?,
            class_name: get("Klass::_name")?,
            symbol_length: get("Symbol::_length")?,
            symbol_body: get("Symbol::_body")?,
        };
        Some(Self { layout, major, known: HashMap::default() })
    }

    /// `None` if no method is at that address.
    pub fn at(&mut self, memory: &Memory, address: u64, now: u64) -> Option<Rc<Method>> {
        let known = self.known.get(&address);
        if let Some((_, method)) = known.filter(|it| now.saturating_sub(it.0) < MAX_AGE) {
            return method.clone();
        }
        // What cannot be read any more is as it was: the process has exited.
        let before = known.and_then(|it| it.1.clone());
        let changed = self.read(memory, address).filter(|it| before.as_deref() != Some(it));
        let method = changed.map(Rc::new).or(before);
        self.known.insert(address, (now, method.clone()));
        method
    }

    pub fn forget_before(&mut self, time: u64) {
        self.known.retain(|_, known| known.0 >= time);
    }

    fn read(&self, memory: &Memory, address: u64) -> Option<Method> {
        const HAS_LINES: u64 = 1;
        let layout = &self.layout;
        let start = memory.u64(address, layout.const_method)?;
        let head = memory.bytes(start, layout.const_method_size)?;
        let pool = head.word(layout.pool)?;
        let name = self.constant(memory, pool, head.number(layout.name_index, 2)?)?;
        let class =
            self.symbol(memory, memory.u64(memory.u64(pool, layout.holder)?, layout.class_name)?)?;
        let file = memory
            .u16(pool, layout.file_index)
            .and_then(|it| self.constant(memory, pool, it.into()));
        let package = &class[..class.rfind('/').map_or(0, |slash| slash + 1)];
        let function = Function {
            language: Some(Language::Java),
            name: Some(format!("{}.{name}", class_name(&class))),
            file: file.map(|file| format!("{package}{file}")),
            is_generated: true,
        };
        // The bytecode follows the header, and the table of lines follows that.
        let first = start + layout.const_method_size;
        let bytecode = first..first + head.number(layout.code_size, 2)?;
        let rest = (start + 8 * head.number(layout.words, 4)?).checked_sub(bytecode.end)?;
        let lines = match head.number(layout.flags, 2)? & HAS_LINES {
            0 => Vec::new(),
            _ => Stream::new(&memory.bytes(bytecode.end, rest.min(MAX_LINE_TABLE))?.0, self.major)
                .lines(),
        };
        Some(Method { function: Rc::new(function), bytecode, lines })
    }

    /// The text at an index of a constant pool.
    fn constant(&self, memory: &Memory, pool: u64, index: u64) -> Option<String> {
        const UTF8: u8 = 1;
        // The tags are an array of bytes, after its length.
        let tags = memory.u64(pool, self.layout.tags)?;
        let is_text = index < memory.u32(tags, 0)?.into() && memory.u8(tags, 4 + index)? == UTF8;
        self.symbol(memory, is_text.then(|| memory.u64(pool, self.layout.pool_size + 8 * index))??)
    }

    fn symbol(&self, memory: &Memory, address: u64) -> Option<String> {
        let length = memory.u16(address, self.layout.symbol_length).filter(|&it| it > 0)?;
        let bytes = memory.bytes(address + self.layout.symbol_body, length.into())?;
        // Java's form of UTF-8 has no NUL, so this is no symbol.
        (!bytes.0.contains(&0)).then(|| String::from_utf8_lossy(&bytes.0).into_owned())
    }
}

/// As a stack trace has it, but a hidden class loses its address, which differs from run to run.
fn class_name(symbol: &str) -> String {
    symbol.split_once("+0x").map_or(symbol, |it| it.0).replace('/', ".")
}
