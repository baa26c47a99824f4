//! Which symbol holds an address.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;

use super::folding::{Alias, Folding};
use crate::intervals::{Intervals, Span};

/// From the least to the most public.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Local,
    Weak,
    Global,
}

/// A name stays in its string table until it is asked for; few ever are.
#[derive(Clone, Copy, Debug)]
pub struct SymbolEntry {
    pub name: u32,
    pub strings: u8,
    pub binding: Binding,
    /// If not, the span ends with the section, and is only an upper bound of the symbol's extent.
    pub is_sized: bool,
}

pub enum StringTable {
    /// Names end at a NUL, and may carry `@VERSION`.
    Elf(Bytes),
    /// Names end at a NUL.
    Go(Bytes),
    /// Names end at white space.
    Kallsyms(Bytes),
}

/// Collects the symbols of every file that describes one object.
#[derive(Default)]
pub struct TableBuilder {
    strings: Vec<StringTable>,
    sized: Vec<Span<SymbolEntry>>,
    /// The symbols that state no size.
    labels: Vec<Span<SymbolEntry>>,
}

impl TableBuilder {
    pub fn add_strings(&mut self, strings: StringTable) -> u8 {
        self.strings.push(strings);
        (self.strings.len() - 1) as u8
    }

    #[inline]
    pub fn add(&mut self, symbol: Span<SymbolEntry>) {
        if symbol.value.is_sized { self.sized.push(symbol) } else { self.labels.push(symbol) }
    }

    pub fn add_labels(&mut self, mut labels: Vec<Span<SymbolEntry>>) {
        match self.labels.is_empty() {
            true => self.labels = labels,
            false => self.labels.append(&mut labels),
        }
    }

    /// Makes room for this many more symbols with a size.
    pub fn reserve(&mut self, count: usize) {
        self.sized.reserve(count);
    }

    pub fn finish(self) -> SymbolTable {
        let (sized, labels) = (self.sized.into(), self.labels.into());
        SymbolTable { strings: self.strings, sized, labels, folding: None }
    }
}

pub struct SymbolTable {
    strings: Vec<StringTable>,
    sized: Intervals<SymbolEntry>,
    labels: Intervals<SymbolEntry>,
    /// `None` for a kernel, where symbols that share code are aliases.
    folding: Option<Box<Folding>>,
}

/// The symbol that holds an address.
pub struct SymbolMatch<'a> {
    pub name: &'a [u8],
    pub range: Range<u64>,
    /// Whether the symbol states its size, or was stretched to whatever follows it.
    pub is_sized: bool,
}

impl SymbolTable {
    pub fn with_folding(self, folding: Folding) -> Self {
        Self { folding: Some(Box::new(folding)), ..self }
    }

    /// Whether the code of a symbol stands for several functions.
    pub fn is_folded(&self, code: &Range<u64>) -> bool {
        let Some(folding) = &self.folding else { return false };
        let spans = self.sized.covering(code.start).take_while(|span| span.start == code.start);
        let aliases = spans.filter(|span| span.end == code.end).filter_map(|span| {
            let (name, is_local) = (self.name(span.value), span.value.binding == Binding::Local);
            (!name.is_obsolete).then_some(Alias { name: name.text, is_local })
        });
        folding.is_folded(code, &Vec::from_iter(aliases))
    }

    pub fn find(&self, address: u64) -> Option<SymbolMatch<'_>> {
        self.find_sized(address).or_else(|| self.find_label(address))
    }

    /// The start and the name of every symbol, aliases included.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let spans = self.sized.iter().chain(self.labels.iter());
        spans.map(|span| (span.start, self.name(span.value).text))
    }

    /// The names of all symbols that start at an address.
    pub fn names_at(&self, start: u64) -> impl Iterator<Item = &[u8]> {
        let spans = [&self.sized, &self.labels].into_iter().flat_map(move |spans| {
            spans.split(start).0.iter().rev().take_while(move |span| span.start == start)
        });
        spans.map(|span| self.name(span.value).text)
    }

    /// For an address in a symbol that has a size: the end of the addresses from there on for which
    /// [`Self::find`] gives the same answer.
    pub fn same_answer_until(&self, address: u64) -> u64 {
        let next = self.sized.split(address).1.first().map_or(u64::MAX, |span| span.start);
        self.sized.covering(address).fold(next, |end, span| end.min(span.end))
    }

    /// The innermost, where symbols nest. Labels inside a function never split it.
    fn find_sized(&self, address: u64) -> Option<SymbolMatch<'_>> {
        let mut covering = self.sized.covering(address).peekable();
        let start = covering.peek()?.start;
        let (span, name) = self.best_alias(covering.take_while(|span| span.start == start))?;
        Some(SymbolMatch { name, range: start..span.end, is_sized: true })
    }

    /// A symbol without a size ends at the next symbol or with its section.
    fn find_label(&self, address: u64) -> Option<SymbolMatch<'_>> {
        let (before, after) = self.labels.split(address);
        let (sized_before, sized_after) = self.sized.split(address);
        let start = before.last()?.start;
        let is_ended_by_sized = sized_before.last().is_some_and(|span| span.start >= start);
        if is_ended_by_sized || self.sized.covering(start).next().is_some() {
            return None;
        }
        let aliases = before.iter().rev().take_while(|span| span.start == start);
        let (span, name) = self.best_alias(aliases.filter(|span| span.end > address))?;
        let next = after.first().into_iter().chain(sized_after.first());
        Some(SymbolMatch {
            name,
            range: start..next.fold(span.end, |end, next| end.min(next.start)),
            is_sized: false,
        })
    }

    /// Chooses the name that a person would write: `write` over `__libc_write`, `free` over
    /// `cfree`. Among internal names it takes the longer, as perf does.
    fn best_alias<'a>(
        &'a self,
        aliases: impl Iterator<Item = &'a Span<SymbolEntry>>,
    ) -> Option<(&'a Span<SymbolEntry>, &'a [u8])> {
        let named = aliases
            .map(|span| (span, self.name(span.value)))
            .filter(|(_, name)| !name.text.is_empty());
        // The aliases arrive in reverse order.
        let best = (0..).zip(named).min_by_key(|(from_last, (span, name))| {
            let (text, binding) = (name.text, span.value.binding);
            let underscores = text.iter().take_while(|&&byte| byte == b'_').count();
            let len = text.len() as isize;
            let is_public_c = binding != Binding::Local && underscores == 0;
            let preference = match self.strings[usize::from(span.value.strings)] {
                // Ties go to the last in the list, as in perf: `__x64_sys_getpid`.
                StringTable::Kallsyms(_) => (0, 0),
                // Of functions that the compiler merged, the first is the one that DWARF has.
                _ => (if is_public_c { len } else { -len }, -from_last),
            };
            (name.is_obsolete, binding == Binding::Local, underscores, Reverse(binding), preference)
        });
        best.map(|(_, (span, name))| (span, name.text))
    }

    fn name(&self, entry: SymbolEntry) -> VersionedName<'_> {
        let strings = &self.strings[usize::from(entry.strings)];
        let (StringTable::Elf(data) | StringTable::Go(data) | StringTable::Kallsyms(data)) =
            strings;
        let rest = data.get(entry.name as usize..).unwrap_or_default();
        let end = match strings {
            StringTable::Elf(_) => memchr::memchr2(0, b'@', rest),
            StringTable::Go(_) => memchr::memchr(0, rest),
            StringTable::Kallsyms(_) => rest.iter().position(u8::is_ascii_whitespace),
        };
        let (text, suffix) = rest.split_at(end.unwrap_or(rest.len()));
        VersionedName { text, is_obsolete: suffix.starts_with(b"@") && !suffix.starts_with(b"@@") }
    }
}

struct VersionedName<'a> {
    text: &'a [u8],
    /// Kept only for programs that were linked against an old version.
    is_obsolete: bool,
}
