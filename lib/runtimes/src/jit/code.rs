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
            Function::jit(symbol.name, symbol.start, self.dumps.code(index, symbol.size)?)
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
