//! Counts the returns that the kernel does not report. It follows 64 nested calls of `%return`
//! probes in a thread, and drops deeper ones without a record. A second probe, at the entry, shows
//! them. It also saves the return address, which the kernel replaces on the stack.

use std::collections::HashMap;

use anyhow::{Context, Result};
use perfpipe_counters::{EventSpec, Group, Rate, Terms, UprobeDefinitions};

/// The kernel's `MAX_URETPROBE_DEPTH`.
const MAX_DEPTH: usize = 64;

/// Adds a group for the entry of each `%return` probe that samples every hit.
pub(crate) fn add_entry_probes(
    groups: &mut Vec<Group>,
    probes: &mut UprobeDefinitions,
) -> Result<()> {
    let events = groups.iter().flat_map(|group| group.members.iter().map(move |it| (group, it)));
    let mut entries = Vec::new();
    for (index, (group, event)) in events.enumerate() {
        let Some(mut uprobe) = event.uprobe.clone().filter(|it| it.on_return) else { continue };
        if event.terms.rate != Some(Rate::Period(1)) || event.filter.is_some() {
            continue;
        }
        uprobe.on_return = false;
        let terms = Terms { call_graph: None, ..event.terms.clone() };
        let mut entry =
            EventSpec { uprobe: Some(uprobe), entry_of: Some(index), terms, ..event.clone() };
        entry.modifiers.read = false;
        probes.add(&mut entry).with_context(|| format!("cannot probe {}", event.name()))?;
        entries.push(Group { members: vec![entry], ..group.clone() });
    }
    groups.extend(entries);
    Ok(())
}

/// The stack pointer and the return address in the data of an entry probe's hit.
pub(crate) fn entry_fields(raw: &[u8]) -> Option<(u64, u64)> {
    // They come after the common fields and the probe's address.
    let [pointer, caller, ..] = raw.get(8 + size_of::<usize>()..)?.as_chunks().0 else {
        return None;
    };
    Some((u64::from_ne_bytes(*pointer), u64::from_ne_bytes(*caller)))
}

/// For each thread, the stack pointers of the calls whose returns the kernel awaits.
#[derive(Default)]
pub(crate) struct PendingReturns(HashMap<i32, Vec<u64>>);

impl PendingReturns {
    /// Takes the stack pointer at an entry probe's hit. Tells whether the kernel follows that call.
    pub fn enter(&mut self, tid: i32, pointer: u64) -> bool {
        let calls = self.0.entry(tid).or_default();
        // A `longjmp` leaves calls that never return.
        calls.truncate(calls.partition_point(|&outer| outer > pointer));
        let has_room = calls.len() < MAX_DEPTH;
        calls.extend(has_room.then_some(pointer));
        has_room
    }

    pub fn leave(&mut self, tid: i32) {
        if self.0.get_mut(&tid).is_some_and(|calls| calls.pop().is_none() || calls.is_empty()) {
            self.forget(tid);
        }
    }

    pub fn forget(&mut self, tid: i32) {
        self.0.remove(&tid);
    }
}
