//! What comes before a function's code: its name, its hot loops and lines, and the legend.

use std::collections::BTreeMap;
use std::io::{self, Write};

use perfpipe_analysis::shorten;
use perfpipe_table::printable;
use perfpipe_table::view::Weight;

use super::gutter::is_header;
use super::model::Instruction;
use super::{HOT, Page};
use crate::look::columns_of;

/// The legend is wrapped here when the width is not known.
const LEGEND_WIDTH: usize = 100;

impl Page<'_> {
    pub fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let (listing, function, look) = (self.listing, self.function, &self.options.look);
        let name = listing.name(function.sym);
        let name = if look.full_names || self.has_namesake {
            name.as_str().into()
        } else {
            shorten(&name)
        };
        let share = |(column, &event): (usize, &usize)| {
            let period = self.figures.totals[column].period;
            let percent = 100.0 * period as f64 / listing.events[event].whole.max(1) as f64;
            format!("{percent:.1}% of {}", self.figures.title(column))
        };
        let mut facts: Vec<String> = self.figures.events.iter().enumerate().map(share).collect();
        let fault = function.instructions.iter().find_map(|it| listing.text(it.fault));
        facts.push(match (fault, self.loops.parents.len()) {
            (Some(fault), 0) => format!("no code: {}", printable(fault)),
            (_, 0) => "no loops".to_owned(),
            (_, 1) => "1 loop".to_owned(),
            (_, loops) => format!("{loops} loops"),
        });
        let bold = look.strong();
        writeln!(out, "{bold}{name}{bold:#}  {}  {}", listing.name(function.dso), facts.join(", "))
    }

    /// The loops, with those inside them, and the lines, hottest first.
    pub fn write_summary(&self, out: &mut dyn Write) -> io::Result<()> {
        let code = &self.function.instructions;
        let mut loops: BTreeMap<u64, Vec<Weight>> = BTreeMap::new();
        let mut lines: BTreeMap<(u32, i32), (&Instruction, Vec<Weight>)> = BTreeMap::new();
        let none = || vec![Weight::default(); self.figures.events.len()];
        for (instruction, weights) in code.iter().zip(&self.weights) {
            if weights.iter().all(|weight| weight.is_zero()) {
                continue;
            }
            let add = |sums: &mut [Weight]| {
                sums.iter_mut().zip(weights).for_each(|(sum, it)| *sum += *it)
            };
            for header in self.loops.outwards(instruction.in_loop) {
                add(loops.entry(header).or_insert_with(none));
            }
            if let Some(line) = instruction.line {
                add(&mut lines.entry((instruction.file, line)).or_insert((instruction, none())).1);
            }
        }
        let loops =
            loops.into_iter().map(|(header, sums)| Some((self.describe_loop(header), sums)));
        let lines = lines.into_values().map(|(it, sums)| Some((self.listing.place(it)?, sums)));
        let mut hot: Vec<_> = loops.chain(lines).flatten().collect();
        hot.retain(|(_, sums)| self.figures.heat(sums) >= HOT);
        hot.sort_by(|a, b| self.figures.heat(&b.1).total_cmp(&self.figures.heat(&a.1)));
        if !hot.is_empty() {
            writeln!(out, "Sorted summary")?;
        }
        if self.figures.events.len() > 1 {
            writeln!(out, "{}", self.figures.titles())?;
        }
        hot.iter()
            .try_for_each(|(what, sums)| writeln!(out, "{}  {what}", self.figures.cells(sums)))
    }

    fn describe_loop(&self, header: u64) -> String {
        let mut own = self.function.instructions.iter().filter(|it| it.in_loop == Some(header));
        let label = own.clone().find(|it| is_header(it)).and_then(|it| self.listing.text(it.label));
        let label =
            label.map_or_else(|| format!("{header:x}"), |label| printable(label).into_owned());
        match own.find_map(|it| self.listing.text(it.loop_lines)) {
            Some(lines) => format!("loop <{label}>  {}", printable(lines)),
            None => format!("loop <{label}>"),
        }
    }

    /// What each name in these instructions stands for.
    pub fn write_legend<'a>(
        &self,
        out: &mut dyn Write,
        shown: impl Iterator<Item = &'a Instruction>,
    ) -> io::Result<()> {
        let mut meanings: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        let legends = shown.filter_map(|instruction| self.listing.text(instruction.legend));
        for entry in legends.flat_map(|legend| legend.split("; ")) {
            let (name, meaning) = entry.rsplit_once(" = ").unwrap_or((entry, "?"));
            let known = meanings.entry(name).or_default();
            known.extend(Some(meaning).filter(|meaning| !known.contains(meaning)));
        }
        let (mut line, width) = (String::new(), self.options.look.width.unwrap_or(LEGEND_WIDTH));
        for (name, meanings) in meanings {
            let entry = format!("   {}", printable(&format!("{name} = {}", meanings.join(" or "))));
            if line.is_empty() {
                writeln!(out, "Legend")?;
            } else if columns_of(&line) + columns_of(&entry) > width {
                writeln!(out, "{}", std::mem::take(&mut line))?;
            }
            line += &entry;
        }
        if line.is_empty() { Ok(()) } else { writeln!(out, "{line}") }
    }
}
