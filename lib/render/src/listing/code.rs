//! The lines of a function's code, with its source between them and its cold stretches folded.

use std::ops::Range;

use foldhash::HashMap;
use perfpipe_analysis::shorten;
use perfpipe_table::intern::NONE;
use perfpipe_table::printable;

use super::gutter::{common, is_header};
use super::model::Instruction;
use super::page::{Line, LineKind, Link};
use super::{Draft, HOT};
use crate::look::columns_of;

/// Fewer cold instructions in a row than this are not worth hiding.
const SHORTEST_FOLD: usize = 12;

const PREFIXES: [&str; 10] =
    ["lock", "rep", "repz", "repe", "repnz", "repne", "notrack", "bnd", "cs", "data16"];

/// What one line of code stands for.
enum Item {
    Instruction(usize),
    Fold(Range<usize>),
}

impl Draft<'_> {
    /// The long runs of blocks that show no figure.
    pub fn cold_runs(&self) -> Vec<Range<usize>> {
        let (mut runs, mut start) = (Vec::<Range<usize>>::new(), 0);
        if self.figures.is_blank(&self.figures.totals) {
            return runs;
        }
        let code = &self.function.instructions;
        for block in code.chunk_by(|a, b| a.block == b.block && a.block.is_some()) {
            let places = start..start + block.len();
            start = places.end;
            if self.weights[places.clone()].iter().all(|weights| self.figures.is_blank(weights)) {
                match runs.last_mut() {
                    Some(run) if run.end == places.start => run.end = places.end,
                    _ => runs.push(places),
                }
            }
        }
        runs.retain(|run| run.len() >= SHORTEST_FOLD);
        runs
    }

    fn items<'r>(&self, folds: impl Iterator<Item = &'r Range<usize>>) -> Vec<Item> {
        let (mut items, mut next) = (Vec::new(), 0);
        for fold in folds {
            items.extend((next..fold.start).map(Item::Instruction));
            items.push(Item::Fold(fold.clone()));
            next = fold.end;
        }
        items.extend((next..self.function.instructions.len()).map(Item::Instruction));
        items
    }

    /// The loops that the whole item is in.
    fn nest(&self, item: &Item) -> &[u64] {
        let nest = |place: usize| self.loops.nest(&self.function.instructions[place]);
        match item {
            _ if self.options.raw => &[],
            Item::Instruction(place) => nest(*place),
            Item::Fold(places) => places.clone().map(nest).reduce(common).unwrap_or(&[]),
        }
    }

    /// The lines, with one for each of these runs, and the width of the widest label.
    pub fn lines<'r>(&self, folds: impl Iterator<Item = &'r Range<usize>>) -> (Vec<Line>, usize) {
        let (code, glyphs, items) = (&self.function.instructions, self.glyphs, self.items(folds));
        let nests: Vec<&[u64]> = items.iter().map(|item| self.nest(item)).collect();
        let places: HashMap<u64, usize> =
            code.iter().zip(0..).filter_map(|(it, at)| Some((it.address?, at))).collect();
        let mut labels: Vec<String> = code.iter().map(|it| self.label(it)).collect();
        let label_width = labels.iter().map(|label| columns_of(label)).max().unwrap_or(0);
        let commented = self.commented();
        let passing = |kind, places, loops: &[u64]| Line {
            kind,
            places,
            gutter: if self.options.raw {
                String::new()
            } else {
                self.loops.passing(loops, glyphs)
            },
            loops: loops.to_vec(),
            ..Line::default()
        };
        let mut last_source = (NONE, None, self.function.sym);

        let mut lines = Vec::with_capacity(items.len());
        for (index, (item, &nest)) in items.iter().zip(&nests).enumerate() {
            let before = index.checked_sub(1).map_or(&[][..], |index| nests[index]);
            let (Item::Instruction(place) | Item::Fold(Range { start: place, .. })) = *item;
            let between = |kind| passing(kind, place..place, common(before, nest));
            if index > 0 && before != nest {
                lines.push(between(LineKind::Gap));
            }
            if let Item::Fold(places) = item {
                lines.push(Line {
                    figures: self.figures.cells(&self.figures.sum(&code[places.clone()])),
                    indent: nest.len(),
                    text: self.describe_fold(places),
                    ..passing(LineKind::Fold, places.clone(), nest)
                });
                last_source.1 = None;
                continue;
            }
            let instruction = &code[place];
            if let Some(text) = self.source_line(instruction, &mut last_source) {
                lines.push(Line { text, indent: nest.len(), ..between(LineKind::Source) });
            }
            let after = nests.get(index + 1).copied().unwrap_or(&[]);
            let shared = [before, after].map(|other| common(nest, other).len());
            lines.push(Line {
                kind: LineKind::Instruction,
                places: place..place + 1,
                address: instruction.address,
                figures: self.figures.cells(&self.weights[place]),
                gutter: match self.options.raw {
                    true => String::new(),
                    false => self.loops.beside(code, place, shared, glyphs),
                },
                loops: nest.to_vec(),
                is_header: is_header(instruction),
                label: std::mem::take(&mut labels[place]),
                indent: nest.len(),
                arrow: Some(self.arrow(instruction, place, &places)).filter(|&it| it != ' '),
                text: self.assembly(instruction),
                link: self.link(instruction, &places),
                source_place: commented[place].then(|| self.listing.place(instruction)).flatten(),
                note: self.branch_note(instruction),
            });
        }
        (lines, label_width)
    }

    /// How often a jump is taken, in the first event that has traced it.
    fn branch_note(&self, instruction: &Instruction) -> Option<String> {
        let traced = self.listing.traced(instruction, self.figures.events)?;
        let (taken, executed) = (traced.taken?, traced.executed);
        match self.listing.text(instruction.flow)? {
            "branch" => {
                Some(format!("taken {:.1}% of {executed}", 100.0 * taken as f64 / executed as f64))
            }
            "jump" | "call" => Some(format!("taken {taken}")),
            _ => None,
        }
    }

    fn link(&self, instruction: &Instruction, places: &HashMap<u64, usize>) -> Option<Link> {
        let address = instruction.target;
        match (address.and_then(|it| places.get(&it)), self.listing.text(instruction.target_sym)) {
            (Some(&place), _) => Some(Link::Within(place)),
            (None, sym) => Some(Link::Function { sym: sym?.to_owned(), address }),
        }
    }

    fn label(&self, instruction: &Instruction) -> String {
        let is_bare = self.options.raw || instruction.raw == NONE && instruction.text == NONE;
        match (instruction.address.or(instruction.offset), self.listing.text(instruction.label)) {
            (Some(address), _) if is_bare => format!("{address:x}:"),
            (_, Some(label)) => format!("{}:", printable(label)),
            _ => String::new(),
        }
    }

    fn arrow(&self, instruction: &Instruction, place: usize, places: &HashMap<u64, usize>) -> char {
        let target = instruction.target.map(|target| places.get(&target));
        match (self.listing.text(instruction.flow), target) {
            _ if self.options.raw => ' ',
            (Some("return"), _) => self.glyphs.back,
            (Some("call"), _) => self.glyphs.out,
            (Some("jump" | "branch"), _) if instruction.target_sym != NONE => self.glyphs.out,
            (Some("jump" | "branch"), None) => self.glyphs.anywhere,
            (Some("jump" | "branch"), Some(Some(&to))) if to <= place => self.glyphs.up,
            (Some("jump" | "branch"), Some(None)) if instruction.target < instruction.address => {
                self.glyphs.up
            }
            (Some("jump" | "branch"), _) => self.glyphs.down,
            _ => ' ',
        }
    }

    /// The instruction, with its operands in a column.
    fn assembly(&self, instruction: &Instruction) -> String {
        let [raw, simple] = [instruction.raw, instruction.text].map(|id| self.listing.text(id));
        let text =
            printable(if self.options.raw { raw.or(simple) } else { simple.or(raw) }.unwrap_or(""));
        let prefixes = text.split(' ').take_while(|word| PREFIXES.contains(word));
        let start = prefixes.map(|word| word.len() + 1).sum::<usize>().min(text.len());
        match text[start..].find(' ') {
            Some(end) => format!("{:6} {}", &text[..start + end], text[start + end..].trim_start()),
            None => text.into_owned(),
        }
    }

    /// Which instructions name their line: of those in a row from one line, the hottest.
    fn commented(&self) -> Vec<bool> {
        let mut commented = Vec::new();
        for run in self.function.instructions.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line))
        {
            let places = commented.len()..commented.len() + run.len();
            let heat = |place: &usize| self.figures.heat(&self.weights[*place]);
            let hottest = places.clone().rev().max_by(|a, b| heat(a).total_cmp(&heat(b)));
            commented.extend(places.map(|place| Some(place) == hottest && heat(&place) >= HOT));
        }
        commented
    }

    /// The instruction's source line, unless it is the last that was shown. `last` has that
    /// line's file, number and function.
    fn source_line(
        &self,
        instruction: &Instruction,
        last: &mut (u32, Option<i32>, u32),
    ) -> Option<String> {
        // After a line of source, code from a missing file must not seem to belong to it.
        let is_missing = instruction.source == NONE;
        if self.options.no_source || is_missing && (last.0 == NONE || last.0 == instruction.file) {
            return None;
        }
        let source = self.listing.text(instruction.source).unwrap_or("");
        let (file, line, func) =
            std::mem::replace(last, (instruction.file, instruction.line, instruction.func));
        let place = match instruction.line? {
            _ if file != instruction.file => self.listing.place(instruction)?,
            same if Some(same) == line => return None,
            other => other.to_string(),
        };
        let [name, host] = [instruction.func, self.function.sym].map(|id| self.listing.name(id));
        let is_new_guest =
            func != instruction.func && instruction.func != NONE && !host.starts_with(&name);
        let guest = if is_new_guest { format!("  (in {})", shorten(&name)) } else { String::new() };
        let text = format!("{place}  {}", printable(&source.trim().replace('\t', " ")));
        Some(format!("{}{guest}", text.trim_end()))
    }

    fn describe_fold(&self, places: &Range<usize>) -> String {
        let code = &self.function.instructions[places.clone()];
        let mut labels = code.iter().filter_map(|it| self.listing.text(it.label).map(printable));
        let labels = match (labels.next(), labels.next_back()) {
            _ if self.options.raw => String::new(),
            (Some(first), Some(last)) => format!(", with <{first}> to <{last}>"),
            (Some(only), None) => format!(", with <{only}>"),
            (None, _) => String::new(),
        };
        format!("{} {} cold instructions{labels}", self.glyphs.fold, code.len())
    }
}
