//! The rule of every frame, by the frame's id.

use std::rc::Rc;

use foldhash::HashMap;

use crate::arch::Arch;
use crate::calls::Site;
use crate::epilogue;
use crate::rule::{AddressKind, FramePointerUse, SimpleCfiRule, UnwindRule};
use crate::tables::{CfiTables, FrameRule};

/// All that a step looks up by frame is together, so that it costs one cache miss.
#[derive(Clone, Copy)]
struct FrameEntry {
    /// The position of its rule.
    rule: u32,
    site: Site,
    frame_pointer: FramePointerUse,
    is_listed: bool,
}

/// Frames are numbered from 0, in the order in which they are pushed.
#[derive(Default)]
pub struct FrameRules {
    /// The distinct rules. A program has a few hundred, which stay in the cache.
    rules: Vec<Rc<UnwindRule>>,
    /// The same rules in their faster form, where they have one.
    simple_rules: Vec<Option<SimpleCfiRule>>,
    index: HashMap<Rc<UnwindRule>, u32>,
    frames: Vec<FrameEntry>,
    /// Whether code that no table covers is read to find its rule.
    infers: bool,
}

impl FrameRules {
    /// Without copies of stacks, no rule is ever followed, so none is worth inferring.
    pub fn new(has_copies: bool) -> Self {
        Self { infers: has_copies, ..Self::default() }
    }

    /// The id that the next frame gets.
    #[inline]
    pub fn next_id(&self) -> u32 {
        self.frames.len() as u32
    }

    /// Adds the rule of the next frame, which lies at that offset in the object of these tables.
    pub fn push(&mut self, tables: &mut CfiTables, offset: u64, kind: AddressKind) {
        match tables.rule(offset, kind, self.infers) {
            Some(found) => self.push_rule(found),
            None => self.push_unknown(),
        }
    }

    /// Adds a frame whose code cannot be read.
    pub fn push_unknown(&mut self) {
        self.push_plain(UnwindRule::FramePointer, FramePointerUse::Unknown);
    }

    /// Adds a frame of generated code, with some instructions from there on.
    pub fn push_generated(&mut self, arch: Arch, code: &[u8]) {
        match epilogue::infer(arch, 0, &|at| code.get(at as usize..).unwrap_or_default()) {
            Some((rule, frame_pointer @ FramePointerUse::NoFrame)) => {
                let rule = Rc::new(UnwindRule::Inferred(rule));
                self.push_rule(FrameRule { rule, frame_pointer, site: Site::Unknown });
            }
            _ => self.push_unknown(),
        }
    }

    /// Adds a frame whose address holds no code.
    pub fn push_unmapped(&mut self) {
        self.push_plain(UnwindRule::FramePointer, FramePointerUse::Unmapped);
    }

    pub(crate) fn push_plain(&mut self, rule: UnwindRule, frame_pointer: FramePointerUse) {
        self.push_rule(FrameRule { rule: Rc::new(rule), frame_pointer, site: Site::Unread });
    }

    fn push_rule(&mut self, rule: FrameRule) {
        let entry = self.intern(rule);
        self.frames.push(entry);
    }

    fn intern(&mut self, FrameRule { rule, frame_pointer, site }: FrameRule) -> FrameEntry {
        let is_listed = matches!(*rule, UnwindRule::Cfi(_) | UnwindRule::Root);
        let id = self.index.entry(rule).or_insert_with_key(|rule| {
            self.simple_rules.push(SimpleCfiRule::of(rule));
            self.rules.push(rule.clone());
            self.rules.len() as u32 - 1
        });
        FrameEntry { rule: *id, site, frame_pointer, is_listed }
    }

    /// Replaces the rule of a leaf whose table has failed by that of its code, if there is one.
    pub fn infer(&mut self, frame: u32, tables: &CfiTables, offset: u64) -> bool {
        let inferred =
            self.is_listed(frame).then(|| tables.inferred_rule(offset, self.site(frame)));
        inferred.flatten().map(|rule| self.frames[frame as usize] = self.intern(rule)).is_some()
    }

    /// Forgets all frames but these. Each one's new id is its position in `frames`.
    pub fn retain(&mut self, frames: &[u32]) {
        let old = std::mem::replace(self, Self::new(self.infers));
        for &frame in frames {
            let FrameEntry { rule, site, frame_pointer, .. } = old.frames[frame as usize];
            self.push_rule(FrameRule {
                rule: old.rules[rule as usize].clone(),
                frame_pointer,
                site,
            });
        }
    }

    /// Whether a table has the frame's rule.
    #[inline]
    pub fn is_listed(&self, frame: u32) -> bool {
        self.frames[frame as usize].is_listed
    }

    /// Whether its rule comes from its code.
    pub fn is_inferred(&self, frame: u32) -> bool {
        matches!(self.rule(frame), UnwindRule::Inferred(_))
    }

    #[inline]
    pub fn site(&self, frame: u32) -> Site {
        self.frames[frame as usize].site
    }

    #[inline]
    pub(crate) fn rule(&self, frame: u32) -> &UnwindRule {
        &self.rules[self.frames[frame as usize].rule as usize]
    }

    #[inline]
    pub(crate) fn simple_rule(&self, frame: u32) -> Option<&SimpleCfiRule> {
        self.simple_rules[self.frames[frame as usize].rule as usize].as_ref()
    }

    #[inline]
    pub fn frame_pointer_use(&self, frame: u32) -> FramePointerUse {
        self.frames[frame as usize].frame_pointer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_rules_are_stored_once_and_survive_renumbering() {
        let mut frames = FrameRules::default();
        frames.push_unmapped();
        frames.push_plain(UnwindRule::Root, FramePointerUse::Root);
        frames.push_unknown();
        assert_eq!((frames.next_id(), frames.rules.len()), (3, 2));
        frames.retain(&[1, 0]);
        assert!(*frames.rule(0) == UnwindRule::Root && *frames.rule(1) == UnwindRule::FramePointer);
        assert_eq!((frames.next_id(), frames.frame_pointer_use(1)), (2, FramePointerUse::Unmapped));
    }
}
