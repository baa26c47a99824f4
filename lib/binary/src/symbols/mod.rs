//! Which symbol holds an address.

mod elf_symbols;
mod functions;
mod go;
mod kernel_symbols;
mod plt;
mod relocations;

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;

use crate::intervals::{Intervals, Span};

pub use elf_symbols::address_of;
pub(crate) use elf_symbols::function_names;
pub use functions::{FrameAddress, Functions};
pub use kernel_symbols::ListError;
pub use plt::Plt;
pub use relocations::Relocation;

/// From the least to the most public.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Local,
    Weak,
    Global,
}

/// A name stays in its string table until it is asked for; few ever are.
#[derive(Clone, Copy, Debug)]
struct Entry {
    name: u32,
    strings: u8,
    binding: Binding,
    /// If not, the span reaches to the end of the section and says only how far it may stretch.
    is_sized: bool,
}

enum Strings {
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
    strings: Vec<Strings>,
    spans: Vec<Span<Entry>>,
}

impl TableBuilder {
    fn add_strings(&mut self, strings: Strings) -> u8 {
        self.strings.push(strings);
        (self.strings.len() - 1) as u8
    }

    pub fn finish(self) -> SymbolTable {
        let (mut sized, mut labels) = (self.spans, Vec::new());
        labels.extend(sized.extract_if(.., |span| !span.value.is_sized));
        SymbolTable { strings: self.strings, sized: sized.into(), labels: labels.into() }
    }
}

pub struct SymbolTable {
    strings: Vec<Strings>,
    sized: Intervals<Entry>,
    labels: Intervals<Entry>,
}

/// The symbol that holds an address.
pub struct Found<'a> {
    pub name: &'a [u8],
    pub range: Range<u64>,
    /// Whether the symbol states its size, or was stretched to whatever follows it.
    pub is_sized: bool,
}

impl SymbolTable {
    pub fn find(&self, address: u64) -> Option<Found<'_>> {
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

    /// The innermost, where symbols nest. Labels inside a function never split it.
    fn find_sized(&self, address: u64) -> Option<Found<'_>> {
        let mut covering = self.sized.covering(address).peekable();
        let start = covering.peek()?.start;
        let (span, name) = self.best_alias(covering.take_while(|span| span.start == start))?;
        Some(Found { name, range: start..span.end, is_sized: true })
    }

    /// A symbol without a size ends at the next symbol or with its section.
    fn find_label(&self, address: u64) -> Option<Found<'_>> {
        let (before, after) = self.labels.split(address);
        let (sized_before, sized_after) = self.sized.split(address);
        let start = before.last()?.start;
        let is_cut_off = sized_before.last().is_some_and(|span| span.start >= start);
        if is_cut_off || self.sized.covering(start).next().is_some() {
            return None;
        }
        let aliases = before.iter().rev().take_while(|span| span.start == start);
        let (span, name) = self.best_alias(aliases.filter(|span| span.end > address))?;
        let next = after.first().into_iter().chain(sized_after.first());
        Some(Found {
            name,
            range: start..next.fold(span.end, |end, next| end.min(next.start)),
            is_sized: false,
        })
    }

    /// Chooses the name that a person would write: `write` over `__libc_write`, `free` over
    /// `cfree`. Among internal names the longer says more, which is also perf's choice.
    fn best_alias<'a>(
        &'a self,
        aliases: impl Iterator<Item = &'a Span<Entry>>,
    ) -> Option<(&'a Span<Entry>, &'a [u8])> {
        let named = aliases
            .map(|span| (span, self.name(span.value)))
            .filter(|(_, name)| !name.text.is_empty());
        // The aliases come last first.
        let best = (0..).zip(named).min_by_key(|(from_last, (span, name))| {
            let (text, binding) = (name.text, span.value.binding);
            let underscores = text.iter().take_while(|&&byte| byte == b'_').count();
            let len = text.len() as isize;
            let is_public_c = binding != Binding::Local && underscores == 0;
            let preference = match self.strings[usize::from(span.value.strings)] {
                // Ties go to the last in the list, as in perf: `__x64_sys_getpid`.
                Strings::Kallsyms(_) => (0, 0),
                // Of functions that the compiler merged, the first is the one that DWARF has.
                _ => (if is_public_c { len } else { -len }, -from_last),
            };
            (name.is_obsolete, binding == Binding::Local, underscores, Reverse(binding), preference)
        });
        best.map(|(_, (span, name))| (span, name.text))
    }

    fn name(&self, entry: Entry) -> Name<'_> {
        let strings = &self.strings[usize::from(entry.strings)];
        let (Strings::Elf(data) | Strings::Go(data) | Strings::Kallsyms(data)) = strings;
        let rest = data.get(entry.name as usize..).unwrap_or_default();
        let end = match strings {
            Strings::Elf(_) => memchr::memchr2(0, b'@', rest),
            Strings::Go(_) => memchr::memchr(0, rest),
            Strings::Kallsyms(_) => rest.iter().position(u8::is_ascii_whitespace),
        };
        let (text, suffix) = rest.split_at(end.unwrap_or(rest.len()));
        Name { text, is_obsolete: suffix.starts_with(b"@") && !suffix.starts_with(b"@@") }
    }
}

struct Name<'a> {
    text: &'a [u8],
    /// Kept only for programs that were linked against an old version.
    is_obsolete: bool,
}
