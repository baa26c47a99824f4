//! The names of one process's generated code.

use perfpipe_runtimes::jit::{JitCode, JitSymbol};
use perfpipe_table::intern::{NONE, Strings};

use crate::host::Host;

/// A function that was generated at run time, which only the source can name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct GeneratedSymbol {
    pub name: u32,
    /// As a `dso_offset`.
    pub start: u64,
    pub size: u64,
}

/// Files are opened when the first JIT frame is met, so most processes never look for any.
#[derive(Default)]
pub(crate) struct JitNames {
    code: JitCode,
    has_map: bool,
    /// The jitdump files that the process has mapped, with whether each has been opened.
    dumps: Vec<(String, bool)>,
    /// The round in which the files were last read.
    read_in: Option<u64>,
    /// For each symbol that was found, the id of its name.
    names: Vec<u32>,
}

impl JitNames {
    pub fn add_dump(&mut self, path: &str) {
        if !self.dumps.iter().any(|(known, _)| known == path) {
            self.dumps.push((path.to_owned(), false));
            self.read_in = None;
        }
    }

    /// Reads what the runtime has written, at most once in a round. Tells whether names changed.
    #[inline]
    pub fn refresh(&mut self, round: u64, pid: i32, host: &mut dyn Host) -> bool {
        self.read_in != Some(round) && self.read(round, pid, host)
    }

    #[cold]
    fn read(&mut self, round: u64, pid: i32, host: &mut dyn Host) -> bool {
        self.read_in = Some(round);
        if !self.has_map
            && let Some(file) = host.open_perf_map(pid)
        {
            self.code.add_perf_map(file);
            self.has_map = true;
        }
        for (path, opened) in &mut self.dumps {
            if !std::mem::replace(opened, true)
                && let Some(file) = host.open_jitdump(pid, path)
            {
                self.code.add_jitdump(file);
                if !host.has_monotonic_clock() {
                    self.code.ignore_times();
                }
            }
        }
        self.code.refresh()
    }

    /// Whether any of its code has been sampled.
    pub fn is_in_use(&self) -> bool {
        self.read_in.is_some()
    }

    /// The path of the jitdump that was announced last.
    pub fn dump(&self) -> Option<&str> {
        self.dumps.last().map(|(path, _)| path.as_str())
    }

    pub fn depends_on_time(&self) -> bool {
        self.code.has_jitdump()
    }

    /// What held the address at that time, with its name among `names`.
    pub fn name(
        &mut self,
        address: u64,
        time: u64,
        names: &mut Strings,
    ) -> Option<GeneratedSymbol> {
        let index = self.code.find(address, time)?;
        let JitSymbol { name, start, size } = self.code.symbol(index);
        self.names.resize(self.names.len().max(index as usize + 1), NONE);
        let id = &mut self.names[index as usize];
        if *id == NONE {
            *id = names.intern(name);
        }
        Some(GeneratedSymbol { name: *id, start, size })
    }

    /// Says that the ids of names have changed.
    pub fn forget_names(&mut self) {
        self.names.clear();
    }
}
