//! The rule of every frame, by the frame's id.

use foldhash::HashMap;

use crate::rule::{FramePointerUse, SimpleCfiRule, UnwindRule};
use crate::tables::CfiTables;

/// Frames are numbered from 0, in the order in which they are pushed.
#[derive(Default)]
pub struct FrameRules {
    /// The distinct rules. A program has a few hundred, which stay in the cache.
    rules: Vec<UnwindRule>,
    /// The same rules in their faster form, where they have one.
    simple_rules: Vec<Option<SimpleCfiRule>>,
    index: HashMap<UnwindRule, u32>,
    /// For each frame, the position of its rule.
    rule_ids: Vec<u32>,
    /// Stored apart from the rules, since every frame of every stack is looked up here.
    frame_pointer_uses: Vec<FramePointerUse>,
}

impl FrameRules {
    /// The id that the next frame gets.
    #[inline]
    pub fn next_id(&self) -> u32 {
        self.rule_ids.len() as u32
    }

    /// Adds the rule of the next frame, which lies at that offset in the object of these tables.
    pub fn push(&mut self, tables: Option<&mut CfiTables>, offset: u64) {
        let found = tables.and_then(|tables| tables.rule(offset));
        let (rule, usage) = found.unwrap_or((UnwindRule::FramePointer, FramePointerUse::Unknown));
        self.push_rule(rule, usage);
    }

    /// Adds a frame whose address holds no code.
    pub fn push_unmapped(&mut self) {
        self.push_rule(UnwindRule::FramePointer, FramePointerUse::Unmapped);
    }

    pub(crate) fn push_rule(&mut self, rule: UnwindRule, usage: FramePointerUse) {
        let id = self.index.entry(rule).or_insert_with_key(|rule| {
            self.simple_rules.push(SimpleCfiRule::of(rule));
            self.rules.push(rule.clone());
            self.rules.len() as u32 - 1
        });
        self.rule_ids.push(*id);
        self.frame_pointer_uses.push(usage);
    }

    /// Forgets all frames but these. Each one's new id is its position in `frames`.
    pub fn retain(&mut self, frames: &[u32]) {
        let old = std::mem::take(self);
        for &frame in frames {
            self.push_rule(old.rule(frame).clone(), old.frame_pointer_use(frame));
        }
    }

    pub(crate) fn rule(&self, frame: u32) -> &UnwindRule {
        &self.rules[self.rule_ids[frame as usize] as usize]
    }

    #[inline]
    pub(crate) fn simple_rule(&self, frame: u32) -> Option<&SimpleCfiRule> {
        self.simple_rules[self.rule_ids[frame as usize] as usize].as_ref()
    }

    #[inline]
    pub fn frame_pointer_use(&self, frame: u32) -> FramePointerUse {
        self.frame_pointer_uses[frame as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_rules_are_stored_once_and_survive_renumbering() {
        let mut frames = FrameRules::default();
        frames.push_unmapped();
        frames.push_rule(UnwindRule::Root, FramePointerUse::Unknown);
        frames.push(None, 0);
        assert_eq!((frames.next_id(), frames.rules.len()), (3, 2));
        frames.retain(&[1, 0]);
        assert!(*frames.rule(0) == UnwindRule::Root && *frames.rule(1) == UnwindRule::FramePointer);
        assert_eq!((frames.next_id(), frames.frame_pointer_use(1)), (2, FramePointerUse::Unmapped));
    }
}
