//! The lines of a function's code, with its source between them and its cold stretches folded.

use std::io::{self, Write};
use std::ops::Range;

use foldhash::HashMap;
use perfpipe_analysis::shorten;
use perfpipe_table::intern::NONE;
use perfpipe_table::printable;

use super::gutter::common;
use super::model::Instruction;
use super::{HOT, Page};
use crate::look::{columns_of, elide};

/// Fewer cold instructions in a row than this are not worth hiding.
const SHORTEST_FOLD: usize = 12;

/// Where the `// file:line` of a hot instruction starts, from the start of its label.
const COMMENT_COLUMN: usize = 44;

const PREFIXES: [&str; 10] =
    ["lock", "rep", "repz", "repe", "repnz", "repne", "notrack", "bnd", "cs", "data16"];

/// What one line of code stands for.
pub(super) enum Item {
    Instruction(usize),
    Fold(Range<usize>),
}

impl Page<'_> {
    /// The instructions, with long runs of blocks that show no figure as one item each.
    pub fn items(&self) -> Vec<Item> {
        let code = &self.function.instructions;
        let folds = !self.options.unfold && !self.figures.is_blank(&self.figures.totals);
        let mut is_cold = Vec::with_capacity(code.len());
        for block in code.chunk_by(|a, b| a.block == b.block && a.block.is_some()) {
            let weights = &self.weights[is_cold.len()..][..block.len()];
            let cold = folds && weights.iter().all(|weights| self.figures.is_blank(weights));
            is_cold.extend(block.iter().map(|_| cold));
        }
        let (mut items, mut start) = (Vec::new(), 0);
        for run in is_cold.chunk_by(|a, b| a == b) {
            let places = start..start + run.len();
            start = places.end;
            match run[0] && run.len() >= SHORTEST_FOLD {
                true => items.push(Item::Fold(places)),
                false => items.extend(places.map(Item::Instruction)),
            }
        }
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

    pub fn write_code(&self, out: &mut dyn Write, items: &[Item]) -> io::Result<()> {
        let (code, glyphs) = (&self.function.instructions, self.glyphs);
        let nests: Vec<&[u64]> = items.iter().map(|item| self.nest(item)).collect();
        let places: HashMap<u64, usize> =
            code.iter().zip(0..).filter_map(|(it, at)| Some((it.address?, at))).collect();
        let labels: Vec<String> = code.iter().map(|instruction| self.label(instruction)).collect();
        let label_width = labels.iter().map(|label| columns_of(label)).max().unwrap_or(0);
        let commented = self.commented();
        let passing =
            |nest| if self.options.raw { String::new() } else { self.loops.passing(nest, glyphs) };
        let margin = self.figures.blank().len() + 1 + columns_of(&passing(&[])) + 1;
        let mut last_source = (NONE, None, self.function.sym);

        for (index, (item, &nest)) in items.iter().zip(&nests).enumerate() {
            let before = index.checked_sub(1).map_or(&[][..], |index| nests[index]);
            let between = format!("{} {}", self.figures.blank(), passing(common(before, nest)));
            if index > 0 && before != nest {
                writeln!(out, "{}", between.trim_end())?;
            }
            let indent = |label: &str| {
                format!(
                    "{}{label} {}",
                    " ".repeat(label_width - columns_of(label)),
                    "  ".repeat(nest.len())
                )
            };
            let place = match item {
                &Item::Instruction(place) => place,
                Item::Fold(places) => {
                    let (cells, faint) = (
                        self.figures.cells(&self.figures.sum(&code[places.clone()])),
                        self.options.look.faint(),
                    );
                    let text = self.describe_fold(places);
                    writeln!(
                        out,
                        "{cells} {} {}  {faint}{text}{faint:#}",
                        passing(nest),
                        indent("")
                    )?;
                    last_source.1 = None;
                    continue;
                }
            };
            let instruction = &code[place];
            if let Some(source) = self.source_line(instruction, &mut last_source) {
                let (indent, faint) = (indent(""), self.options.look.faint());
                let source = elide(&source, self.room(margin + indent.len() + 2));
                writeln!(out, "{between} {indent}  {faint}{source}{faint:#}")?;
            }

            let after = nests.get(index + 1).copied().unwrap_or(&[]);
            let shared = [before, after].map(|other| common(nest, other).len());
            let gutter = if self.options.raw {
                String::new()
            } else {
                self.loops.beside(code, place, shared, glyphs)
            };
            let arrow = self.arrow(instruction, place, &places);
            let text = format!("{}{arrow} {}", indent(&labels[place]), self.assembly(instruction));
            let comment = self.listing.place(instruction).filter(|_| commented[place]);
            let comment = comment.map_or(String::new(), |place| format!("// {place}"));
            let text = elide(text.trim_end(), self.room(margin + columns_of(&comment) + 2));
            write!(out, "{} {gutter} {text}", self.figures.cells(&self.weights[place]))?;
            if !comment.is_empty() {
                let column = COMMENT_COLUMN.min(self.room(margin + columns_of(&comment)));
                let gap = " ".repeat(column.saturating_sub(columns_of(&text)).max(2));
                let heat = self.options.look.heat(self.figures.heat(&self.weights[place]));
                write!(out, "{gap}{heat}{comment}{heat:#}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    /// The columns that are left beside `taken`, but never too few to read.
    fn room(&self, taken: usize) -> usize {
        self.options.look.width.map_or(usize::MAX, |width| width.saturating_sub(taken).max(30))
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
