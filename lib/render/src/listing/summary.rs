//! What comes before a function's code: its name, its hot loops and lines, and the legend.

use std::collections::BTreeMap;

use perfpipe_table::intern::NONE;
use perfpipe_table::printable;
use perfpipe_table::view::Weight;

use super::figures::Figures;
use super::gutter::{Loops, is_header};
use super::line::{HOT, HotSpot, Line, LineKind};
use super::model::{Function, Instruction, Listing};
use crate::numbers::counted;

/// Makes the summary of one function.
pub(super) struct Summarizer<'a> {
    pub listing: &'a Listing,
    pub function: &'a Function,
    pub figures: &'a Figures<'a>,
    /// For each instruction, its weight for each event.
    pub weights: &'a [Vec<Weight>],
    pub loops: &'a Loops,
}

impl Summarizer<'_> {
    pub fn facts(&self) -> Vec<String> {
        let (listing, function) = (self.listing, self.function);
        let mut facts: Vec<String> = self.figures.shares().collect();
        if let Some(line) = function.instructions.first().filter(|it| it.is_source()) {
            facts.push(match line.line {
                Some(_) => format!("lines of {}", listing.name(line.file)),
                None => "no source lines".to_owned(),
            });
            return facts;
        }
        let code_fault = function.instructions.iter().find_map(|it| listing.text(it.code_fault));
        facts.push(match (code_fault, self.loops.parents.len()) {
            (Some(code_fault), 0) => format!("no code: {}", printable(code_fault)),
            (_, 0) => "no loops".to_owned(),
            (_, loops) => counted(loops as i64, "loop"),
        });
        facts
    }

    /// The loops, with those inside them, and the lines, hottest first.
    pub fn summary(&self) -> Vec<HotSpot> {
        let code = &self.function.instructions;
        /// The hottest position, and the sums.
        type Sums = (usize, Vec<Weight>);
        let mut loops: BTreeMap<u64, Sums> = BTreeMap::new();
        let mut lines: BTreeMap<Option<(u32, i32)>, Sums> = BTreeMap::new();
        for (position, (instruction, weights)) in code.iter().zip(self.weights).enumerate() {
            if weights.iter().all(|weight| weight.is_zero()) {
                continue;
            }
            let none = || (position, vec![Weight::default(); weights.len()]);
            let add = |(hottest, sums): &mut Sums| {
                sums.iter_mut().zip(weights).for_each(|(sum, it)| *sum += *it);
                if self.figures.heat(weights) > self.figures.heat(&self.weights[*hottest]) {
                    *hottest = position;
                }
            };
            for header in self.loops.outwards(instruction.in_loop) {
                add(loops.entry(header).or_insert_with(none));
            }
            let (file, line) = instruction.own_line();
            add(lines.entry(line.map(|line| (file, line))).or_insert_with(none));
        }
        let has_lines = code.iter().any(|it| it.file != NONE);
        let is_hot = |sums: &[Weight]| self.figures.heat(sums) >= HOT;
        let loops =
            loops.into_iter().filter(|it| is_hot(&it.1.1)).map(|(header, (position, sums))| {
                HotSpot {
                    figures: self.figures.cells(&sums),
                    text: self.describe_loop(header),
                    header: Some(header),
                    heat: self.figures.heat(&sums),
                    position: code
                        .iter()
                        .position(|it| it.offset == Some(header))
                        .unwrap_or(position),
                }
            });
        let lines =
            lines.into_values().filter(|it| is_hot(&it.1)).filter_map(|(position, sums)| {
                // Compilers give line 0 to code that they merge from several lines.
                let text = self.listing.own_srcline(&code[position]);
                let text = text.or_else(|| has_lines.then(|| "[no line]".to_owned()))?;
                let (figures, heat) = (self.figures.cells(&sums), self.figures.heat(&sums));
                Some(HotSpot { figures, text, header: None, position, heat })
            });
        let mut hot: Vec<HotSpot> = loops.chain(lines).collect();
        hot.sort_by(|a, b| b.heat.total_cmp(&a.heat));
        hot
    }

    fn describe_loop(&self, header: u64) -> String {
        let mut own = self.function.instructions.iter().filter(|it| it.in_loop == Some(header));
        let label = own.clone().find(|it| is_header(it)).and_then(|it| self.listing.text(it.label));
        let label =
            label.map_or_else(|| format!("{header:x}"), |label| printable(label).into_owned());
        let trips =
            own.clone().find_map(|it| self.listing.branch_counts(it, self.figures.events)?.trips);
        let trips = trips.map_or(String::new(), |trips| format!("  {trips:.1} trips"));
        let width =
            own.clone().find_map(vector_width).map_or(String::new(), |it| format!("  {it}"));
        match own.find_map(|it| self.listing.text(it.loop_lines)) {
            Some(lines) => format!("loop <{label}>  {}{trips}{width}", printable(lines)),
            None => format!("loop <{label}>{trips}{width}"),
        }
    }

    /// What each name in these lines stands for.
    pub fn legend(&self, lines: &[Line]) -> Vec<String> {
        let shown = lines.iter().filter(|it| it.kind == LineKind::Instruction);
        let shown = shown.map(|line| &self.function.instructions[line.positions.start]);
        let mut meanings: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        let legends = shown.filter_map(|instruction| self.listing.text(instruction.legend));
        for entry in legends.flat_map(|legend| legend.split("; ")) {
            let (name, meaning) = entry.rsplit_once(" = ").unwrap_or((entry, "?"));
            let known = meanings.entry(name).or_default();
            known.extend(Some(meaning).filter(|meaning| !known.contains(meaning)));
        }
        let entries = meanings.iter().map(|(name, all)| format!("{name} = {}", all.join(" or ")));
        entries.map(|entry| printable(&entry).into_owned()).collect()
    }
}

/// That of the instruction's loop, in words.
pub(super) fn vector_width(instruction: &Instruction) -> Option<String> {
    Some(match instruction.loop_vector_bits? {
        0 => "scalar".to_owned(),
        bits => format!("{bits}-bit vectors"),
    })
}
