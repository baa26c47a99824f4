//! Where each version of CPython keeps what is read of it, on 64-bit processors.

use perfpipe_binary::{Machine, Program};

use crate::memory::Fields;

/// How a thread state tells its thread's id.
#[derive(Clone, Copy)]
pub struct ThreadId {
    pub field: u64,
    /// If the field is a `pthread_t`, where the C library has the id in that.
    pub in_pthread: Option<u64>,
}

/// Offsets in structures.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The 11 of 3.11.
    pub minor: u8,
    /// In `_PyRuntime`.
    pub interpreters: u64,
    /// In an interpreter.
    pub next_interpreter: u64,
    pub threads: u64,
    /// In a thread state.
    pub next_thread: u64,
    pub thread_id: ThreadId,
    /// A pointer to a `_PyCFrame`, if it is that which has the current frame.
    pub cframe: Option<u64>,
    pub current_frame: u64,
    /// In a frame.
    pub previous: u64,
    pub code: u64,
    /// A pointer, or before 3.11 an `int`.
    pub instruction: u64,
    /// A byte that tells where C called Python: `is_entry` in 3.11, and later `owner`.
    pub marker: Option<u64>,
    /// In a code object. The name is the qualified one from 3.11.
    pub name: u64,
    pub file: u64,
    pub line_table: u64,
    pub first_line: u64,
    /// The bytecode itself, or before 3.11 a pointer to a `bytes`.
    pub bytecode: u64,
    /// In a free-threaded build, the array of each thread's own copy of the bytecode.
    pub bytecode_copies: Option<u64>,
    /// The size of a `PyObject`, which ends with its type.
    pub object_size: u64,
    /// In a string: which bit of its flags the size of a character begins at.
    pub kind_bit: u32,
}

/// A frame is read from its start to here at most.
pub const MAX_FRAME_SIZE: u64 = 128;

/// For each version from 3.13 on, the indices of the words of `_Py_DebugOffsets` that have: the
/// next thread, its frame and its id; a frame's caller and its owner; a code's file and its bytecode.
/// Other fields lie at the same distance from these in all.
const DEBUG_OFFSETS: [[u64; 7]; 3] =
    [[21, 23, 25, 29, 33, 35, 43], [24, 26, 28, 32, 36, 40, 48], [24, 26, 31, 40, 44, 48, 56]];

impl Layout {
    /// The error names the version. `runtime` is the address of `_PyRuntime`, which 3.7 added.
    pub fn of(program: &Program, runtime: Option<u64>) -> Result<Self, String> {
        let stated = program
            .export("Py_Version")
            .and_then(|it| program.bytes(it.start).first_chunk().copied());
        // The low byte is 0xf0 in a final release, and 0xc1 in the first release candidate.
        let [level, micro, minor, major] = match stated {
            Some(version) => version,
            None if program.export("PyIter_Send").is_some() => [0xf0, 0, 10, 3],
            None if program.export("PyCMethod_New").is_some() => [0xf0, 0, 9, 3],
            None => return Err("a CPython before 3.9".to_owned()),
        };
        let unknown = || match level {
            0xc0.. => format!("CPython {major}.{minor}"),
            _ => format!("a preview of CPython {major}.{minor}"),
        };
        // That build has a longer header in every object.
        if program.export("_Py_ForgetReference").is_some() && minor < 13 {
            return Err("a CPython that was built with --with-trace-refs".to_owned());
        }
        let layout = match (major, minor, level) {
            (3, 9..=12, 0xc0..) => Some(Self::fixed(program, minor, micro)),
            (3, 13..=15, 0xc0..) => runtime.and_then(|it| Self::stated(program.bytes(it), minor)),
            _ => None,
        };
        layout.ok_or_else(unknown)
    }

    fn fixed(program: &Program, minor: u8, micro: u8) -> Self {
        let in_pthread = Some(match (program.machine(), program.uses_glibc()) {
            (Machine::X86_64, true) => 720,
            (Machine::X86_64, false) => 48,
            (_, true) => 208,
            (_, false) => 32,
        });
        let v3_9 = Self {
            minor,
            interpreters: 32,
            next_interpreter: 0,
            threads: 8,
            next_thread: 8,
            thread_id: ThreadId { field: 176, in_pthread },
            cframe: None,
            current_frame: 24,
            previous: 24,
            code: 32,
            instruction: 104,
            marker: None,
            name: 112,
            file: 104,
            line_table: 120,
            first_line: 40,
            bytecode: 48,
            bytecode_copies: None,
            object_size: 16,
            kind_bit: 2,
        };
        let v3_11 = Self {
            interpreters: 40,
            threads: 16,
            // Before 3.11.2 a child's `native_thread_id` was still its parent's.
            thread_id: match micro {
                ..2 => ThreadId { field: 152, in_pthread },
                _ => ThreadId { field: 160, in_pthread: None },
            },
            cframe: Some(56),
            current_frame: 8,
            previous: 48,
            instruction: 56,
            marker: Some(68),
            name: 128,
            file: 112,
            line_table: 136,
            first_line: 72,
            bytecode: 184,
            ..v3_9
        };
        match minor {
            9 => v3_9,
            10 => Self { instruction: 96, ..v3_9 },
            11 => v3_11,
            _ => Self {
                threads: 72,
                thread_id: ThreadId { field: 144, in_pthread: None },
                current_frame: 0,
                previous: 8,
                code: 0,
                marker: Some(70),
                first_line: 68,
                bytecode: 192,
                ..v3_11
            },
        }
    }

    /// From the `_Py_DebugOffsets` with which `_PyRuntime` begins.
    fn stated(runtime: &[u8], minor: u8) -> Option<Self> {
        let words = Fields(runtime.get(..512).filter(|it| it.starts_with(b"xdebugpy"))?.to_vec());
        let at = |index: u64, limit: u64| words.word(8 * index).filter(|&it| it < limit);
        let (field, in_frame) = (|it| at(it, 1 << 20), |it| at(it, MAX_FRAME_SIZE - 8));
        let pointer_in_frame = |index| in_frame(index).filter(|it| it % 8 == 0);
        let in_code = |index| at(index, 512).filter(|&it| it >= 24);
        let [next, frame, id, previous, owner, file, bytecode] =
            DEBUG_OFFSETS[usize::from(minor - 13)];
        let is_free_threaded = field(2)? != 0;
        let has_copies = is_free_threaded && minor >= 14;
        Some(Self {
            minor,
            interpreters: field(5)?,
            next_interpreter: field(8)?,
            threads: field(9)?,
            next_thread: field(next)?,
            thread_id: ThreadId { field: field(id)?, in_pthread: None },
            cframe: None,
            current_frame: field(frame)?,
            previous: pointer_in_frame(previous)?,
            code: pointer_in_frame(previous + 1)?,
            instruction: pointer_in_frame(previous + 2)?,
            marker: Some(in_frame(owner)?),
            name: in_code(file + 2)?,
            file: in_code(file)?,
            line_table: in_code(file + 3)?,
            first_line: in_code(file + 4)?,
            bytecode: in_code(bytecode)?,
            bytecode_copies: if has_copies { Some(in_code(bytecode + 1)?) } else { None },
            object_size: if is_free_threaded { 32 } else { 16 },
            kind_bit: if has_copies { 8 } else { 2 },
        })
    }

    /// How many bytes `instruction` has.
    pub fn instruction_size(&self) -> u8 {
        if self.minor < 11 { 4 } else { 8 }
    }

    /// How much of a frame has all the fields that are read.
    pub fn frame_size(&self) -> u64 {
        let fields = [self.previous, self.code, self.instruction, self.marker.unwrap_or(0)];
        fields.into_iter().fold(0, u64::max) / 8 * 8 + 8
    }

    /// Where the four pointers of a code object begin that end with its line table. They include
    /// its file and its name, and so tell it from an earlier object at the same address.
    pub fn identity(&self) -> u64 {
        self.line_table - 24
    }
}
