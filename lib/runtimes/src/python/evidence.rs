//! Finds the pointer into the bytecode among the registers and the stack slots of an activation.
//!
//! Where it is differs from build to build, so that is learnt. It has one register nearly everywhere,
//! which is the one that points into known bytecode most often. At some calls it is in a slot instead.
//! Slots also keep the pointers of earlier instructions, so for each such call they are compared with
//! the readings of the thread.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use perfpipe_unwind::{AddressKind, Unwinder};

use super::code::{Code, Codes};
use super::stack::PythonFrame;

/// The DWARF numbers of the general registers, and a bit for each that a call preserves.
const REGISTERS: usize = if cfg!(target_arch = "aarch64") { 29 } else { 16 };
const PRESERVED: u32 = if cfg!(target_arch = "aarch64") { 0x1ff8_0000 } else { 0xf048 };

const MAX_SLOTS: usize = 128;

/// What a sample tells about one activation.
#[derive(Default)]
pub struct Evidence<'a> {
    /// Its code, and the offset of its instruction.
    pub place: Option<(Rc<Code>, u32)>,
    /// Its registers and slots. One of them is the address of its frame.
    pub words: &'a [u64],
}

struct Activation {
    sp: u64,
    /// The return address into it, unless it is the leaf.
    call: Option<u64>,
    /// Its part of `words`.
    words: Range<usize>,
}

/// What has been learnt about one build.
#[derive(Default)]
pub struct Votes {
    /// How often each register has pointed into bytecode, and in how many samples.
    registers: [u64; REGISTERS],
    samples: u64,
    /// For each call at which none did, the score of each slot and its last value.
    slots: HashMap<u64, Vec<(u64, u64)>>,
}

/// The activations of the sample at hand.
#[derive(Default)]
pub struct Activations {
    list: Vec<Activation>,
    words: Vec<u64>,
    /// Whether the last one still lacks its slots, which end where its caller's begin.
    is_open: bool,
    /// The stack pointer of the last native frame.
    outermost: Option<u64>,
}

impl Activations {
    pub fn clear(&mut self) {
        self.list.clear();
        self.words.clear();
        (self.is_open, self.outermost) = (false, None);
    }

    /// The stack pointer of the outermost frame in the copy, if the copy has no activation.
    pub fn end_of_native_call(&self) -> Option<u64> {
        self.outermost.filter(|_| self.list.is_empty())
    }

    /// Takes each native frame in turn.
    pub fn add_frame(&mut self, unwinder: &Unwinder, kind: AddressKind, is_activation: bool) {
        let sp = unwinder.stack_pointer();
        if let Some(last) = self.list.last_mut().filter(|_| self.is_open) {
            let slots = (last.sp..sp).step_by(8).take(MAX_SLOTS);
            self.words.extend(slots.map_while(|address| unwinder.read(address)));
            last.words.end = self.words.len();
        }
        (self.is_open, self.outermost) = (is_activation, Some(sp));
        if is_activation {
            let (start, call) =
                (self.words.len(), (kind == AddressKind::Return).then(|| unwinder.pc()));
            self.words.extend((0..REGISTERS as u8).map(|number| {
                let is_valid = call.is_none() || PRESERVED >> number & 1 == 1;
                unwinder.register(number).filter(|_| is_valid).unwrap_or(0)
            }));
            self.list.push(Activation { sp, call, words: start..self.words.len() });
        }
    }

    /// For the activations that have these stack pointers. `nearest` has the frames of the reading that
    /// is nearest to the sample.
    pub fn evidence(
        &self,
        sps: impl Iterator<Item = Option<u64>>,
        (codes, votes): (&Codes, &mut Votes),
        nearest: &[PythonFrame],
    ) -> Vec<Evidence<'_>> {
        let evidence = |(index, sp): (usize, Option<u64>)| {
            let found = sp.and_then(|sp| self.list.binary_search_by_key(&sp, |it| it.sp).ok());
            let Some(activation) = found.map(|it| &self.list[it]) else {
                return Evidence::default();
            };
            let words = &self.words[activation.words.clone()];
            let (registers, slots) = words.split_at(REGISTERS);
            let read = nearest.get(nearest.partition_point(|it| it.activation < index));
            let place = votes.in_register(registers, codes, index == 0);
            let place = place.or_else(|| votes.in_slot(activation.call?, slots, codes, read));
            Evidence { place: place.map(|(code, offset)| (Rc::clone(code), offset)), words }
        };
        sps.enumerate().map(evidence).collect()
    }
}

type Place<'a> = Option<(&'a Rc<Code>, u32)>;

/// The pointer is past the instruction that runs.
fn place(codes: &Codes, pointer: u64) -> Place<'_> {
    codes.at(pointer.checked_sub(2)?)
}

impl Votes {
    /// Only the innermost activation of a sample votes, since the others repeat themselves.
    fn in_register<'a>(&mut self, registers: &[u64], codes: &'a Codes, votes: bool) -> Place<'a> {
        if votes {
            let counts = self.registers.iter_mut().zip(registers);
            counts.for_each(|(count, &value)| *count += u64::from(place(codes, value).is_some()));
            self.samples += 1;
        }
        // Others have what is left of earlier instructions, maybe of another function.
        let most = self.registers.iter().copied().max()?;
        let trusted = self
            .registers
            .iter()
            .zip(registers)
            .filter(|it| *it.0 >= most / 2 && *it.0 >= self.samples / 16);
        trusted
            .filter_map(|(count, &value)| Some((count, place(codes, value)?)))
            .max_by_key(|it| it.0)
            .map(|it| it.1)
    }

    /// `read` is what a reading has for the same activation.
    fn in_slot<'a>(
        &mut self,
        call: u64,
        slots: &[u64],
        codes: &'a Codes,
        read: Option<&PythonFrame>,
    ) -> Place<'a> {
        /// The most bytes that an instruction and its caches take.
        const LONGEST_INSTRUCTION: u32 = 20;
        let scores = self.slots.entry(call).or_default();
        scores.resize(scores.len().max(slots.len()), (0, 0));
        for ((score, last), &value) in scores.iter_mut().zip(slots) {
            let has_changed = std::mem::replace(last, value) != value;
            let Some((code, offset)) = place(codes, value) else { continue };
            let read = read.filter(|it| it.runs(code));
            let is_close = read
                .and_then(|it| it.offset)
                .is_some_and(|it| it.abs_diff(offset) < LONGEST_INSTRUCTION);
            *score += 1
                + u64::from(has_changed)
                + 2 * u64::from(read.is_some())
                + 2 * u64::from(is_close);
        }
        place(codes, *scores.iter().zip(slots).max_by_key(|it| it.0.0)?.1)
    }
}
