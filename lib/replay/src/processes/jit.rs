//! The perf maps and jitdump files that name one process's generated code.

use std::cell::RefCell;
use std::rc::Rc;

use perfpipe_runtimes::jit::JitCode;

use crate::host::Host;

/// Of a longer line of forks without an exec, the earliest ancestors' code has no names.
const MAX_ANCESTORS: usize = 8;

/// The ids of a symbol's name and of its source.
pub(crate) type SymbolIds = (u32, u32);

/// What one process has written. Its children share it, for the code that they began with.
pub(crate) struct JitFiles {
    pid: i32,
    pub code: JitCode,
    has_map: bool,
    /// The jitdump files that the process has mapped, with whether each has been opened.
    dumps: Vec<(String, bool)>,
    /// The round in which the files were last read.
    read_in: Option<u64>,
    /// How often they have had something new.
    changes: u64,
    /// For each symbol that was found.
    pub ids: Vec<Option<SymbolIds>>,
}

impl JitFiles {
    fn new(pid: i32) -> Rc<RefCell<Self>> {
        let (code, has_map, dumps, read_in, changes, ids) = Default::default();
        Rc::new(RefCell::new(Self { pid, code, has_map, dumps, read_in, changes, ids }))
    }

    /// Reads what the runtime has written, at most once in a round, and gives `changes`.
    fn refresh(&mut self, round: u64, host: &mut dyn Host) -> u64 {
        if self.read_in.replace(round) == Some(round) {
            return self.changes;
        }
        if !self.has_map
            && let Some(file) = host.open_perf_map(self.pid)
        {
            self.code.add_perf_map(file);
            self.has_map = true;
        }
        for (path, opened) in &mut self.dumps {
            if !std::mem::replace(opened, true)
                && let Some(file) = host.open_jitdump(self.pid, path)
            {
                self.code.add_jitdump(file);
                if !host.has_monotonic_clock() {
                    self.code.ignore_times();
                }
            }
        }
        self.changes += u64::from(self.code.refresh());
        self.changes
    }
}

/// An ancestor's files, with the time and the number of symbols at which this line left it.
#[derive(Clone)]
struct Inherited {
    files: Rc<RefCell<JitFiles>>,
    time: u64,
    symbols: u32,
}

/// Files are opened when the first JIT frame is met, so most processes never look for any.
pub(crate) struct JitNames {
    own: Rc<RefCell<JitFiles>>,
    /// Nearest first.
    inherited: Vec<Inherited>,
    /// The round in which they were last read, and the sum of their changes then.
    read_in: Option<u64>,
    changes: u64,
    /// The path of the jitdump that was announced last, here or by an ancestor.
    dump: Option<String>,
    /// The object that stands for the process's perf map, once it has been needed.
    pub object: Option<u32>,
}

impl JitNames {
    pub fn new(pid: i32) -> Box<Self> {
        let (inherited, read_in, changes, dump, object) = Default::default();
        Box::new(Self { own: JitFiles::new(pid), inherited, read_in, changes, dump, object })
    }

    /// Those of a child that is forked at this time.
    pub fn forked(&self, child: i32, time: u64) -> Box<Self> {
        let symbols = self.own.borrow().code.symbol_count();
        let parent = Inherited { files: Rc::clone(&self.own), time, symbols };
        let inherited =
            [parent].into_iter().chain(self.inherited.iter().cloned()).take(MAX_ANCESTORS);
        Box::new(Self {
            inherited: inherited.collect(),
            dump: self.dump.clone(),
            ..*Self::new(child)
        })
    }

    /// For a process that was forked before the recording.
    pub fn inherit_from(&mut self, parent: i32) {
        self.inherited.push(Inherited { files: JitFiles::new(parent), time: 0, symbols: 0 });
    }

    pub fn add_dump(&mut self, path: &str) {
        let own = &mut *self.own.borrow_mut();
        if !own.dumps.iter().any(|(known, _)| known == path) {
            own.dumps.push((path.to_owned(), false));
            (own.read_in, self.read_in, self.dump) = (None, None, Some(path.to_owned()));
        }
    }

    /// Reads what is new, at most once in a round. Tells whether names changed.
    #[inline]
    pub fn refresh(&mut self, round: u64, host: &mut dyn Host) -> bool {
        self.read_in != Some(round) && self.read(round, host)
    }

    /// The same, even if they have been read in this round.
    pub fn refresh_again(&mut self, round: u64, host: &mut dyn Host) -> bool {
        self.own.borrow_mut().read_in = None;
        self.read(round, host)
    }

    #[cold]
    fn read(&mut self, round: u64, host: &mut dyn Host) -> bool {
        self.read_in = Some(round);
        let changes = self.files().map(|files| files.borrow_mut().refresh(round, host)).sum();
        std::mem::replace(&mut self.changes, changes) != changes
    }

    fn files(&self) -> impl Iterator<Item = &Rc<RefCell<JitFiles>>> {
        [&self.own].into_iter().chain(self.inherited.iter().map(|it| &it.files))
    }

    /// Whether any of its code has been sampled.
    pub fn is_in_use(&self) -> bool {
        self.read_in.is_some()
    }

    pub fn has_files(&self) -> bool {
        self.dump.is_some() || self.files().any(|files| files.borrow().has_map)
    }

    pub fn dump(&self) -> Option<&str> {
        self.dump.as_deref()
    }

    /// The files that tell what held the address at that time, and the index of the symbol there.
    pub fn find(&self, address: u64, time: u64) -> Option<(&RefCell<JitFiles>, u32)> {
        let own = self.own.borrow().code.find(address, time).map(|index| (&*self.own, index));
        own.or_else(|| {
            self.inherited.iter().find_map(|it| {
                let index = it.files.borrow().code.find_inherited(address, it.time, it.symbols)?;
                Some((&*it.files, index))
            })
        })
    }

    /// Says that the ids of names and objects have changed.
    pub fn forget_ids(&mut self) {
        self.object = None;
        self.files().for_each(|files| files.borrow_mut().ids.clear());
    }
}
