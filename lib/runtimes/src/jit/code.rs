//! Combines one process's perf maps and jitdump files.

use std::fs::File;

use perfpipe_binary::{Function, JitObject, JitSymbol, Miss, SampledSymbol};

use super::jitdump::Jitdumps;
use super::perf_map::PerfMaps;
use super::symbols::SymbolList;

/// One process's JIT symbols.
#[derive(Default)]
pub struct JitCode {
    symbols: SymbolList,
    maps: PerfMaps,
    dumps: Jitdumps,
    has_other_clock: bool,
}

impl JitCode {
    /// Remembers a perf map. [`refresh`](Self::refresh) reads it.
    pub fn add_perf_map(&mut self, file: File) {
        self.maps.add(file);
    }

    /// Remembers a jitdump file. [`refresh`](Self::refresh) reads it.
    pub fn add_jitdump(&mut self, file: File) {
        self.dumps.add(file);
    }

    /// Says that samples are not timed by `CLOCK_MONOTONIC`, as a jitdump is.
    pub fn ignore_times(&mut self) {
        self.has_other_clock = true;
    }

    /// Reads the complete lines and records that were appended since the last call, and tells
    /// whether any answer may have changed.
    pub fn refresh(&mut self) -> bool {
        self.maps.refresh(&mut self.symbols) | self.dumps.refresh(&mut self.symbols)
    }

    /// Whether answers depend on time.
    pub fn has_jitdump(&self) -> bool {
        !self.dumps.is_empty()
    }

    /// The index of the symbol that held `address` at `time`, in `CLOCK_MONOTONIC` nanoseconds.
    ///
    /// A perf map has no times, so there the last line that covers the address wins. An index
    /// stays valid, and keeps its meaning, across refreshes.
    pub fn find(&self, address: u64, time: u64) -> Option<u32> {
        if self.has_other_clock || !self.dumps.have_clock_times() {
            return self.find_untimed(address);
        }
        self.dumps.find(address, time).or_else(|| self.maps.find(address))
    }

    /// Like [`find`](Self::find), for a process that was forked when there were this many symbols.
    /// Later lines of a perf map are about the parent alone, unless they were merely written late.
    pub fn find_inherited(&self, address: u64, time: u64, symbols: u32) -> Option<u32> {
        let earlier = || self.maps.all_at(address).filter(|&index| index < symbols).max();
        (!self.has_jitdump()).then(earlier).flatten().or_else(|| self.find(address, time))
    }

    pub fn symbol_count(&self) -> u32 {
        self.symbols.entries.len() as u32
    }

    /// Some of the instructions of a symbol, if a jitdump has them.
    pub fn instructions(&self, index: u32, offset: u64, length: u64) -> Option<Vec<u8>> {
        self.dumps.code(index, offset, length)
    }

    /// Like [`find`](Self::find) without a time: a jitdump answers only if it has one name there.
    fn find_untimed(&self, address: u64) -> Option<u32> {
        let mut listed = self.dumps.all_at(address);
        let Some(last) = listed.next() else { return self.maps.find(address) };
        let key = |index| (self.symbol(index).name, self.symbol(index).start);
        listed.all(|other| key(other) == key(last)).then_some(last)
    }

    /// The symbol with an index that [`find`](Self::find) returned.
    pub fn symbol(&self, index: u32) -> JitSymbol<'_> {
        self.symbols.get(index)
    }
}

impl JitObject for JitCode {
    fn symbol_at(&self, address: u64) -> Option<JitSymbol<'_>> {
        self.find_untimed(address).map(|index| self.symbol(index))
    }

    fn function_at(&self, address: u64, sampled: SampledSymbol<'_>) -> Result<Function, Miss> {
        let candidates = self.dumps.all_at(address).map(|index| (index, self.symbol(index)));
        let matching = candidates.filter(|(_, symbol)| {
            sampled.name.is_none_or(|name| name == symbol.name)
                && sampled.offset.is_none_or(|offset| offset == address - symbol.start)
                && sampled.size.is_none_or(|size| size == symbol.size)
        });
        let mut functions = matching.map(|(index, symbol)| {
            Function::jit(symbol.name, symbol.start, self.dumps.code(index, 0, symbol.size)?.into())
        });
        let first = functions.next().flatten().ok_or(Miss::NotInJitDump)?;
        match functions.all(|other| other.as_ref() == Some(&first)) {
            true => Ok(first),
            false => Err(Miss::ReusedAddress),
        }
    }

    fn elf_machine(&self) -> Option<u16> {
        self.dumps.elf_machine()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    /// A big-endian jitdump for x86-64 that loads each piece of code at 0x1000, ten ns apart.
    fn dump(flags: u32, loads: &[(&str, &[u8])]) -> JitCode {
        let mut bytes =
            [0x4a69_5444, 1, 40, 62, 0, 1, 0, 0, 0, flags].map(u32::to_be_bytes).concat();
        for (index, (name, code)) in (1..).zip(loads) {
            let size = (56 + name.len() + 1 + code.len()) as u64;
            let fields = [size, 10 * index, 0, 0x1000, 0x1000, code.len() as u64, index];
            bytes.extend(
                [&fields.map(u64::to_be_bytes).concat(), name.as_bytes(), b"\0", code].concat(),
            );
        }
        let (mut file, mut code) = (tempfile::tempfile().unwrap(), JitCode::default());
        file.write_all(&bytes).unwrap();
        code.add_jitdump(file);
        assert!(code.refresh());
        code
    }

    fn name(code: &JitCode, address: u64, time: u64) -> Option<&str> {
        code.find(address, time).map(|index| code.symbol(index).name)
    }

    #[test]
    fn the_time_decides_between_functions_at_one_address() {
        let code = dump(0, &[("old", b"abcd"), ("new", b"ef")]);
        assert_eq!(
            [9, 10, 20].map(|time| name(&code, 0x1000, time)),
            [None, Some("old"), Some("new")]
        );
        assert_eq!(code.elf_machine(), Some(62));
    }

    #[test]
    fn on_another_clock_only_an_address_that_was_never_reused_has_a_name() {
        let mut ignoring = dump(0, &[("old", b"abcd"), ("new", b"ef")]);
        ignoring.ignore_times();
        for code in [ignoring, dump(1, &[("old", b"abcd"), ("new", b"ef")])] {
            assert_eq!([0x1000, 0x1003].map(|at| name(&code, at, 15)), [None, Some("old")]);
        }
    }

    #[test]
    fn a_frame_must_match_exactly_one_function() {
        let code = dump(0, &[("f", b"abcd"), ("f", b"ef"), ("f", b"ef")]);
        let function =
            |name, size| code.function_at(0x1001, SampledSymbol { name, offset: None, size });
        let short = Function::jit("f", 0x1000, b"ef"[..].into()).unwrap();
        assert_eq!(function(Some("f"), Some(2)), Ok(short));
        assert_eq!(function(Some("f"), None), Err(Miss::ReusedAddress));
        assert_eq!(function(Some("g"), None), Err(Miss::NotInJitDump));
    }
}
