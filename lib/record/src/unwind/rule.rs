//! How to step out of each frame.

use super::arch::Arch;
use super::tables::Tables;

/// How the caller's registers follow from those at one address.
pub(super) enum Rule {
    /// No table covers the address, as in JIT code: follow the frame pointer.
    FramePointer,
    /// The thread began here.
    Root,
    Table(Recipe),
}

pub(super) struct Recipe {
    /// The canonical frame address: the stack pointer before the call.
    pub cfa: Cfa,
    /// The registers that do not keep their values.
    pub saved: Box<[(u8, Saved)]>,
    /// Whether the "caller" was interrupted by a signal, so that its address is exact.
    pub signal: bool,
}

pub(super) enum Cfa {
    Register(u8, i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is.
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
    rules: Vec<Rule>,
    /// Apart from the rules, since every frame of every stack is looked up here.
    linkages: Vec<Linkage>,
}

impl Rules {
    pub fn len(&self) -> usize {
        self.rules.len()
    }

    /// Adds the rule of the next frame, which lies at that offset in the object of these tables.
    pub fn push(&mut self, tables: Option<&mut Tables>, offset: u64) {
        let found = tables.and_then(|tables| tables.rule(offset));
        let (rule, linkage) = found.unwrap_or((Rule::FramePointer, Linkage::Other));
        self.rules.push(rule);
        self.linkages.push(linkage);
    }

    pub fn push_unmapped(&mut self) {
        self.rules.push(Rule::FramePointer);
        self.linkages.push(Linkage::Unmapped);
    }

    /// Forgets all but the rules of these frames, whose ids become their places here.
    pub fn keep(&mut self, frames: &[u32]) {
        let take = |&id: &u32| std::mem::replace(&mut self.rules[id as usize], Rule::Root);
        self.rules = frames.iter().map(take).collect();
        self.linkages = frames.iter().map(|&id| self.linkage(id)).collect();
    }

    #[inline]
    pub(super) fn get(&self, frame: u32) -> &Rule {
        &self.rules[frame as usize]
    }

    #[inline]
    pub fn linkage(&self, frame: u32) -> Linkage {
        self.linkages[frame as usize]
    }
}
