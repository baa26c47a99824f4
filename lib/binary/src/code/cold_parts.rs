//! Joins each `.cold` part to the function that the compiler split it from.

use std::ops::Range;

use foldhash::HashMap;

use crate::symbols::SymbolTable;

/// All addresses here are symbol values, without any load address.
#[derive(Default)]
pub struct ColdParts {
    parents: HashMap<u64, u64>,
    parts: HashMap<u64, Vec<Range<u64>>>,
}

impl ColdParts {
    pub fn new<'a>(symbols: &SymbolTable, bytes: impl Fn(u64) -> Option<&'a [u8]>) -> Self {
        let range_at =
            |start| symbols.find(start).map(|it| it.range).filter(|it| it.start == start);
        let cold = symbols.iter().filter_map(|(start, name)| Some((start, parent_name(name)?)));
        let mut cold: Vec<(u64, &[u8])> = cold.collect();
        let mut found = Self::default();
        if cold.is_empty() {
            return found;
        }
        cold.sort_unstable();
        let mut same_name: HashMap<&[u8], Vec<Range<u64>>> =
            cold.iter().map(|&(_, name)| (name, Vec::new())).collect();
        for (start, name) in symbols.iter() {
            if let Some(ranges) = same_name.get_mut(name) {
                ranges.extend(range_at(start));
            }
        }
        let leads = |from: &Range<u64>, to: &Range<u64>| {
            bytes(from.start).is_some_and(|code| refers_to(from, code, to))
        };
        for (start, name) in cold {
            let Some(part) = range_at(start).filter(|_| !found.parents.contains_key(&start)) else {
                continue;
            };
            // Static functions of several files may share a name. Only one jumps to this part.
            let candidates = &same_name[name];
            let parent = candidates.iter().find(|it| candidates.len() == 1 || leads(it, &part));
            if let Some(parent) = parent.filter(|it| it.end <= part.start || part.end <= it.start) {
                found.parents.insert(start, parent.start);
                found.parts.entry(parent.start).or_default().push(part);
            }
        }
        found
    }

    /// The entry of the function that the part with this start belongs to.
    pub fn parent(&self, start: u64) -> Option<u64> {
        self.parents.get(&start).copied()
    }

    /// In address order.
    pub fn of(&self, entry: u64) -> &[Range<u64>] {
        self.parts.get(&entry).map_or(&[], Vec::as_slice)
    }
}

/// `work` for `work.cold`, and for the `work.cold.7` of older compilers.
fn parent_name(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let suffix: &[u8] = if digits == 0 { b".cold" } else { b".cold." };
    name[..name.len() - digits].strip_suffix(suffix)
}

/// Whether four bytes of the code are an x86 displacement that leads into `to`. That takes no
/// decoder, and a chance match is too rare to matter among a few candidates.
fn refers_to(from: &Range<u64>, code: &[u8], to: &Range<u64>) -> bool {
    (from.start.saturating_add(4)..=from.end).zip(code.array_windows()).any(|(next, &window)| {
        to.contains(&next.wrapping_add_signed(i32::from_le_bytes(window).into()))
    })
}
