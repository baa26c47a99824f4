//! How to step out of each frame.

use perfpipe_table::intern::Distinct;

use super::arch::Arch;
use super::tables::Tables;

/// How the caller's registers follow from those at one address.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    /// No table covers the address, as in JIT code: follow the frame pointer.
    FramePointer,
    /// The thread began here.
    Root,
    Table(Recipe),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    /// The canonical frame address: the stack pointer before the call.
    pub cfa: Cfa,
    /// The registers that do not keep their values.
    pub saved: Box<[(u8, Saved)]>,
    /// Whether the "caller" was interrupted by a signal, so that its address is exact.
    pub signal: bool,
}

/// A recipe that only reloads pushed registers, as nearly all do.
pub(super) struct Pops {
    /// The canonical frame address, as a register and a distance from it.
    pub cfa: (u8, i64),
    /// How far below that address the lowest of the registers is.
    pub depth: u64,
    /// Each register, and its distance from the lowest.
    pub slots: Box<[(u8, u16)]>,
    /// A bit for each of them.
    pub registers: u64,
}

impl Pops {
    fn of(rule: &Rule) -> Option<Self> {
        let Rule::Table(Recipe { cfa: Cfa::Register(base, size), saved, signal: false }) = rule
        else {
            return None;
        };
        let depth_of = |(register, saved): &(u8, Saved)| match saved {
            Saved::At(offset @ ..=-8) => Some((*register, offset.unsigned_abs().try_into().ok()?)),
            _ => None,
        };
        let depths: Vec<(u8, u16)> = saved.iter().map(depth_of).collect::<Option<_>>()?;
        let depth = depths.iter().map(|it| it.1).max()?;
        Some(Self {
            cfa: (*base, *size),
            depth: depth.into(),
            slots: depths.iter().map(|&(register, own)| (register, depth - own)).collect(),
            registers: depths.iter().fold(0, |bits, (register, _)| bits | 1 << register),
        })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Cfa {
    Register(u8, i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Saved {
    Lost,
    /// In memory, this far from the canonical frame address.
    At(i64),
    /// It is the address this far from the canonical frame address.
    Is(i64),
    InRegister(u8),
    AtExpression(Box<[u8]>),
    IsExpression(Box<[u8]>),
}

impl Rule {
    /// For a function that has not touched the stack.
    pub fn just_return(arch: Arch) -> Self {
        let roles = arch.roles();
        let pushed = if roles.ra == roles.pc { i64::from(arch.word_size()) } else { 0 };
        let saved = (pushed > 0).then_some((roles.ra, Saved::At(-pushed))).into_iter().collect();
        Rule::Table(Recipe { cfa: Cfa::Register(roles.sp, pushed), saved, signal: false })
    }

    /// For the trampoline that a signal handler returns to.
    pub fn signal_return(arch: Arch) -> Self {
        let (first, registers) = arch.signal_context();
        let offsets = (first..).step_by(arch.word_size().into());
        let saved = registers.into_iter().zip(offsets.map(Saved::At)).collect();
        Rule::Table(Recipe { cfa: Cfa::Register(arch.roles().sp, 0), saved, signal: true })
    }
}

/// What a walk by frame pointers makes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linkage {
    /// No code is mapped there.
    Unmapped,
    /// The frame pointer points at this frame.
    Framed,
    /// The frame pointer is still a caller's, or holds something else.
    Frameless,
    /// The frame pointer is a caller's for certain. In Go, such a function calls others only to
    /// switch stacks.
    Borrowed,
    /// No table tells, or the frame is the root or a signal's.
    Other,
}

/// The rule of every frame, by its id.
#[derive(Default)]
pub(crate) struct Rules {
    /// A program has a few hundred, which stay in the cache.
    rules: Distinct<Rule>,
    /// The same, where they have this quicker form.
    pops: Vec<Option<Pops>>,
    ids: Vec<u32>,
    /// Apart from the rules, since every frame of every stack is looked up here.
    linkages: Vec<Linkage>,
}

impl Rules {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Adds the rule of the next frame, which lies at that offset in the object of these tables.
    pub fn push(&mut self, tables: Option<&mut Tables>, offset: u64) {
        let found = tables.and_then(|tables| tables.rule(offset));
        let (rule, linkage) = found.unwrap_or((Rule::FramePointer, Linkage::Other));
        self.push_rule(rule, linkage);
    }

    pub fn push_unmapped(&mut self) {
        self.push_rule(Rule::FramePointer, Linkage::Unmapped);
    }

    fn push_rule(&mut self, rule: Rule, linkage: Linkage) {
        self.ids.push(self.rules.intern(rule));
        self.pops.extend(self.rules[self.pops.len()..].iter().map(Pops::of));
        self.linkages.push(linkage);
    }

    /// Forgets all but these frames, whose ids become their places here.
    pub fn keep(&mut self, frames: &[u32]) {
        let old = std::mem::take(self);
        frames.iter().for_each(|&id| self.push_rule(old.get(id).clone(), old.linkage(id)));
    }

    pub(super) fn get(&self, frame: u32) -> &Rule {
        &self.rules[self.ids[frame as usize] as usize]
    }

    #[inline]
    pub(super) fn pops(&self, frame: u32) -> Option<&Pops> {
        self.pops[self.ids[frame as usize] as usize].as_ref()
    }

    #[inline]
    pub fn linkage(&self, frame: u32) -> Linkage {
        self.linkages[frame as usize]
    }
}
