//! The lines of a function's code, with its source between them and its cold stretches folded.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use perfpipe_analysis::shorten;
use perfpipe_table::intern::NONE;
use perfpipe_table::printable;
use perfpipe_table::view::Weight;

use super::calls::{Callee, callees};
use super::figures::Figures;
use super::gutter::{Glyphs, Loops, is_header, shared_prefix};
use super::line::{HOT, Line, LineKind, Link};
use super::model::{Function, Instruction, Listing};
use super::options::ListingOptions;
use super::summary::vector_width;
use crate::look::columns_of;

const PREFIXES: [&str; 10] =
    ["lock", "rep", "repz", "repe", "repnz", "repne", "notrack", "bnd", "cs", "data16"];

/// What one line of code stands for.
enum Item {
    Instruction(usize),
    Fold(Range<usize>),
}

/// Makes the lines of one function.
pub(super) struct LineBuilder<'a> {
    pub listing: &'a Listing,
    pub function: &'a Function,
    pub options: &'a ListingOptions,
    pub glyphs: &'a Glyphs,
    pub figures: &'a Figures<'a>,
    /// For each instruction, its weight for each event.
    pub weights: &'a [Vec<Weight>],
    pub loops: &'a Loops,
}

impl LineBuilder<'_> {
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

    /// The loops that all of the item is in.
    fn nest(&self, item: &Item) -> &[u64] {
        let nest = |position: usize| self.loops.nest(&self.function.instructions[position]);
        match item {
            _ if self.options.raw => &[],
            Item::Instruction(position) => nest(*position),
            Item::Fold(positions) => {
                positions.clone().map(nest).reduce(shared_prefix).unwrap_or(&[])
            }
        }
    }

    /// The lines, with one for each of these runs, and the width of the widest label.
    pub fn lines<'r>(&self, folds: impl Iterator<Item = &'r Range<usize>>) -> (Vec<Line>, usize) {
        let (code, glyphs, items) = (&self.function.instructions, self.glyphs, self.items(folds));
        let nests: Vec<&[u64]> = items.iter().map(|item| self.nest(item)).collect();
        let positions: HashMap<u64, usize> =
            code.iter().zip(0..).filter_map(|(it, at)| Some((it.address?, at))).collect();
        let mut labels: Vec<String> = code.iter().map(|it| self.label(it)).collect();
        let label_width = labels.iter().map(|label| columns_of(label)).max().unwrap_or(0);
        let commented = self.commented();
        let sources =
            code.iter().filter(|it| it.is_source()).filter_map(|it| self.listing.text(it.source));
        let indents =
            sources.filter(|it| !it.is_empty()).map(|it| it.len() - it.trim_ascii_start().len());
        let margin = indents.min().unwrap_or(0);
        let passing = |kind, positions, loops: &[u64]| Line {
            kind,
            positions,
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
            let (Item::Instruction(position) | Item::Fold(Range { start: position, .. })) = *item;
            let between = |kind| passing(kind, position..position, shared_prefix(before, nest));
            if index > 0 && before != nest {
                lines.push(between(LineKind::Gap));
            }
            if let Item::Fold(positions) = item {
                lines.push(Line {
                    figures: self.figures.cells(&self.figures.sum(&code[positions.clone()])),
                    indent: nest.len(),
                    text: self.describe_fold(positions),
                    ..passing(LineKind::Fold, positions.clone(), nest)
                });
                last_source.1 = None;
                continue;
            }
            let instruction = &code[position];
            if !instruction.is_source()
                && let Some(text) = self.source_line(instruction, &mut last_source)
            {
                lines.push(Line { text, indent: nest.len(), ..between(LineKind::Source) });
            }
            let after = nests.get(index + 1).copied().unwrap_or(&[]);
            let shared = [before, after].map(|other| shared_prefix(nest, other).len());
            let callees = callees(self.listing, self.figures, instruction);
            lines.push(Line {
                kind: LineKind::Instruction,
                positions: position..position + 1,
                address: instruction.address,
                figures: self.figures.cells(&self.weights[position]),
                gutter: match self.options.raw {
                    true => String::new(),
                    false => self.loops.beside(code, position, shared, glyphs),
                },
                loops: nest.to_vec(),
                is_header: is_header(instruction),
                label: std::mem::take(&mut labels[position]),
                indent: nest.len(),
                arrow: Some(self.arrow(instruction, position, &positions)).filter(|&it| it != ' '),
                text: match instruction.is_source() {
                    true => self.script_line(instruction, margin),
                    false => self.assembly(instruction),
                },
                link: self.link(instruction, &positions, &callees),
                srcline: (commented[position] && !instruction.is_source())
                    .then(|| self.listing.own_srcline(instruction))
                    .flatten(),
                note: self.note(instruction),
            });
            let named = self.listing.text(instruction.target_sym);
            if !self.options.raw && callees.iter().any(|it| Some(it.sym) != named) {
                let shown = callees.iter().filter(|it| self.figures.heat(&it.weights) >= HOT);
                lines.extend(shown.map(|it| Line {
                    note: Some(format!("{:.1}% of these calls", self.share_of_calls(it, position))),
                    indent: nest.len() + 2,
                    arrow: Some(glyphs.out),
                    text: printable(&self.callee_name(it.sym)).into_owned(),
                    link: Some(it.link()),
                    ..passing(
                        LineKind::Callee,
                        position + 1..position + 1,
                        shared_prefix(nest, after),
                    )
                }));
            }
        }
        (lines, label_width)
    }

    /// In the column where the callee is heaviest.
    fn share_of_calls(&self, callee: &Callee, position: usize) -> f64 {
        let both = callee.weights.iter().zip(&self.weights[position]).filter(|it| it.1.period > 0);
        both.map(|(own, all)| 100.0 * own.period as f64 / all.period as f64).fold(0.0, f64::max)
    }

    fn callee_name<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.options.look.full_names { name.into() } else { shorten(name) }
    }

    fn note(&self, instruction: &Instruction) -> Option<String> {
        let width = vector_width(instruction).filter(|_| is_header(instruction));
        let field = self.listing.text(instruction.field).map(|it| printable(it).into_owned());
        let notes = [field, self.branch_note(instruction), width.map(|it| format!("loop: {it}"))];
        notes.into_iter().flatten().reduce(|all, next| format!("{all}, {next}"))
    }

    /// How often a jump is taken, in the first event that has traced it.
    fn branch_note(&self, instruction: &Instruction) -> Option<String> {
        let branch_counts = self.listing.branch_counts(instruction, self.figures.events)?;
        let (taken, executed) = (branch_counts.taken?, branch_counts.executed);
        match self.listing.text(instruction.flow)? {
            "branch" => {
                Some(format!("taken {:.1}% of {executed}", 100.0 * taken as f64 / executed as f64))
            }
            "jump" | "call" => Some(format!("taken {taken}")),
            _ => None,
        }
    }

    fn link(
        &self,
        instruction: &Instruction,
        positions: &HashMap<u64, usize>,
        callees: &[Callee],
    ) -> Option<Link> {
        let (address, named) = (instruction.target, self.listing.text(instruction.target_sym));
        if let Some(&position) = address.and_then(|it| positions.get(&it)) {
            return Some(Link::Within(position));
        }
        match callees.iter().find(|it| Some(it.sym) == named) {
            Some(it) => Some(Link::Function {
                sym: it.sym.to_owned(),
                dso: it.dso.map(str::to_owned),
                address,
            }),
            None => callees
                .first()
                .map(Callee::link)
                .or_else(|| Some(Link::Function { sym: named?.to_owned(), dso: None, address })),
        }
    }

    fn label(&self, instruction: &Instruction) -> String {
        let is_bare = self.options.raw || instruction.raw == NONE && instruction.text == NONE;
        match (instruction.address.or(instruction.offset), self.listing.text(instruction.label)) {
            _ if instruction.is_source() => {
                instruction.line.map_or("?".into(), |it| it.to_string())
            }
            (Some(address), _) if is_bare => format!("{address:x}:"),
            (_, Some(label)) => format!("{}:", printable(label)),
            _ => String::new(),
        }
    }

    fn arrow(
        &self,
        instruction: &Instruction,
        position: usize,
        positions: &HashMap<u64, usize>,
    ) -> char {
        let target = instruction.target.map(|target| positions.get(&target));
        match (self.listing.text(instruction.flow), target) {
            _ if self.options.raw => ' ',
            (Some("return"), _) => self.glyphs.back,
            (Some("call"), _) => self.glyphs.out,
            (Some("jump" | "branch"), _) if instruction.target_sym != NONE => self.glyphs.out,
            (Some("jump" | "branch"), None) => self.glyphs.anywhere,
            (Some("jump" | "branch"), Some(Some(&to))) if to <= position => self.glyphs.up,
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
        let text = if self.options.raw { raw.or(simple) } else { simple.or(raw) }.unwrap_or("");
        let callee = self.listing.text(instruction.target_sym).filter(|_| !self.options.raw);
        let shortened = callee.and_then(|callee| {
            let (Cow::Owned(name), (before, after)) =
                (self.callee_name(callee), text.split_once(callee)?)
            else {
                return None;
            };
            Some(format!("{before}{name}{}", if after.is_empty() { "()" } else { after }))
        });
        let text = printable(shortened.as_deref().unwrap_or(text));
        let prefixes = text.split(' ').take_while(|word| PREFIXES.contains(word));
        let start = prefixes.map(|word| word.len() + 1).sum::<usize>().min(text.len());
        match text[start..].find(' ') {
            Some(end) => format!("{:6} {}", &text[..start + end], text[start + end..].trim_start()),
            None => text.into_owned(),
        }
    }

    /// A line of a runtime's function, without the first `margin` bytes of its indentation.
    fn script_line(&self, line: &Instruction, margin: usize) -> String {
        match self.listing.text(line.source) {
            Some(text) => {
                printable(&text.get(margin..).unwrap_or("").replace('\t', "    ")).into_owned()
            }
            None => self.listing.srcline(line).unwrap_or_default(),
        }
    }

    /// Which instructions name their line: of those in a row from one line, the hottest.
    fn commented(&self) -> Vec<bool> {
        let mut commented = Vec::new();
        for run in self.function.instructions.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line))
        {
            let positions = commented.len()..commented.len() + run.len();
            let heat = |position: &usize| self.figures.heat(&self.weights[*position]);
            let hottest = positions.clone().rev().max_by(|a, b| heat(a).total_cmp(&heat(b)));
            commented.extend(
                positions.map(|position| Some(position) == hottest && heat(&position) >= HOT),
            );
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
        if self.options.no_source {
            return None;
        }
        let source = self.listing.text(instruction.source).unwrap_or("");
        let (file, line, func) =
            std::mem::replace(last, (instruction.file, instruction.line, instruction.func));
        let location = match instruction.line? {
            _ if file != instruction.file => self.listing.srcline(instruction)?,
            same if Some(same) == line => return None,
            _ if instruction.source == NONE => self.listing.srcline(instruction)?,
            other => other.to_string(),
        };
        let [name, real] = [instruction.func, self.function.sym].map(|id| self.listing.name(id));
        let enters_inlined =
            func != instruction.func && instruction.func != NONE && !real.starts_with(&name);
        let inlined =
            if enters_inlined { format!("  (in {})", shorten(&name)) } else { String::new() };
        let text = format!("{location}  {}", printable(&source.trim().replace('\t', " ")));
        Some(format!("{}{inlined}", text.trim_end()))
    }

    fn describe_fold(&self, positions: &Range<usize>) -> String {
        let code = &self.function.instructions[positions.clone()];
        let mut labels = code.iter().filter_map(|it| self.listing.text(it.label).map(printable));
        let labels = match (labels.next(), labels.next_back()) {
            _ if self.options.raw => String::new(),
            (Some(first), Some(last)) => format!(", with <{first}> to <{last}>"),
            (Some(only), None) => format!(", with <{only}>"),
            (None, _) => String::new(),
        };
        let what = if code[0].is_source() { "lines" } else { "instructions" };
        format!("{} {} cold {what}{labels}", self.glyphs.fold, code.len())
    }
}
