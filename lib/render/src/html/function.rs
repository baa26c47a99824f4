//! One function's listing as markup. Each line holds both its simplified and its raw text.

use std::io::{self, Write};

use foldhash::HashSet;

use super::markup::Escaped;
use crate::listing::{Figure, FunctionListing, Line, LineKind, Link};
use crate::look::{Levels, columns_of};

/// Gives the number of the function with a name, and perhaps an object and an address.
type FindCallee<'a> = dyn Fn(&str, Option<&str>, Option<u64>) -> Option<usize> + 'a;

/// One function that is being written.
pub(super) struct FunctionMarkup<'a> {
    number: usize,
    function: &'a FunctionListing,
    /// Its lines with the cold blocks, if they are kept.
    unfolded: Option<Vec<Line>>,
    /// The raw text of each instruction, by its position.
    raw: Vec<Line>,
    raw_label_width: usize,
    levels: Levels,
    /// The positions that something links to.
    targets: HashSet<usize>,
    /// The function that each link out of this one leads to.
    callee: &'a FindCallee<'a>,
}

impl<'a> FunctionMarkup<'a> {
    pub fn new(
        number: usize,
        function: &'a FunctionListing,
        unfolded: Option<Vec<Line>>,
        mut raw: FunctionListing,
        levels: Levels,
        callee: &'a FindCallee<'a>,
    ) -> Self {
        let jumps =
            unfolded.as_ref().unwrap_or(&function.lines).iter().filter_map(|it| match it.link {
                Some(Link::Within(position)) => Some(position),
                _ => None,
            });
        let positions = jumps.chain(function.summary.iter().map(|spot| spot.position));
        let targets = positions.collect();
        raw.lines.retain(|line| line.kind == LineKind::Instruction);
        let (raw, raw_label_width) = (raw.lines, raw.label_width);
        Self { number, function, unfolded, raw, raw_label_width, levels, targets, callee }
    }

    pub fn write(
        &self,
        out: &mut dyn Write,
        sym: Option<&str>,
        legend: &[String],
    ) -> io::Result<()> {
        let (number, function) = (self.number, self.function);
        let height = function.lines.len() + function.summary.len().div_ceil(3) + 6;
        writeln!(
            out,
            r#"<article id="f{number}" style="--lines:{height}"><header><h2 title="{}">{}</h2><span>{}</span><span>{}</span></header>"#,
            Escaped(sym.unwrap_or(&function.name)),
            Escaped(&function.name),
            Escaped(&function.object),
            Escaped(&function.facts.join(", "))
        )?;
        let titles =
            function.titles().map(|it| format!(r#"<p class="titles">{}</p>"#, Escaped(&it)));
        let titles = titles.unwrap_or_default();
        if !function.summary.is_empty() {
            writeln!(out, r#"<h3>Sorted summary</h3><div class="lines spots">{titles}"#)?;
            for spot in &function.summary {
                write!(out, "<p>")?;
                self.write_figures(out, &spot.figures)?;
                writeln!(
                    out,
                    r##"  <a href="#f{number}-{}">{}</a></p>"##,
                    spot.position,
                    Escaped(&spot.text)
                )?;
            }
            writeln!(out, "</div>")?;
        }
        if !legend.is_empty() {
            write!(out, r#"<details class="legend"><summary>Legend</summary>"#)?;
            legend.iter().try_for_each(|entry| write!(out, "<code>{}</code> ", Escaped(entry)))?;
            writeln!(out, "</details>")?;
        }
        writeln!(out, r#"<div class="lines body">{titles}"#)?;
        for line in &function.lines {
            match self.unfolded.as_ref().filter(|_| line.kind == LineKind::Fold) {
                Some(all) => self.write_fold(out, line, all)?,
                None => self.write_line(out, "p", line)?,
            }
        }
        writeln!(out, "</div></article>")
    }

    fn write_fold(&self, out: &mut dyn Write, fold: &Line, all: &[Line]) -> io::Result<()> {
        let [first, end] = [fold.positions.start, fold.positions.end]
            .map(|position| all.partition_point(|line| line.positions.start < position));
        write!(out, "<details>")?;
        self.write_line(out, "summary", fold)?;
        let mut hidden = all[first..end].iter().skip_while(|line| line.kind == LineKind::Gap);
        hidden.try_for_each(|line| self.write_line(out, "p", line))?;
        writeln!(out, "</details>")
    }

    fn write_line(&self, out: &mut dyn Write, tag: &str, line: &Line) -> io::Result<()> {
        let class = match line.kind {
            LineKind::Instruction if line.heat() >= self.levels.hot => " class=hot",
            LineKind::Instruction if line.heat() >= self.levels.warm => " class=warm",
            LineKind::Instruction => "",
            LineKind::Callee => " class=callee",
            LineKind::Source => " class=source",
            LineKind::Fold => " class=fold",
            LineKind::Gap => " class=gap",
        };
        write!(out, "<{tag}{class}>")?;
        // A link into cold blocks that are left out leads to the line that stands for them.
        for position in line.positions.clone().filter(|it| tag == "p" && self.targets.contains(it))
        {
            write!(out, "<a id=f{}-{position}></a>", self.number)?;
        }
        self.write_figures(out, &line.figures)?;
        if !line.gutter.is_empty() {
            write!(out, "<i> {}</i>", Escaped(&line.gutter))?;
        }
        let label = |label: &str, width: usize| {
            format!(" {}{} ", " ".repeat(width.saturating_sub(columns_of(label))), Escaped(label))
        };
        let margin = label(&line.label, self.function.label_width) + &"  ".repeat(line.indent);
        match line.kind {
            LineKind::Gap => {}
            LineKind::Source | LineKind::Fold => write!(out, "{margin}  {}", Escaped(&line.text))?,
            LineKind::Callee => {
                write!(out, "{margin}{} ", line.arrow.unwrap_or(' '))?;
                self.write_instruction(out, line, &line.text)?;
                write!(out, "<em>  {}</em>", Escaped(&line.comment().unwrap_or_default()))?;
            }
            LineKind::Instruction => {
                write!(out, "<span>{margin}{} ", line.arrow.unwrap_or(' '))?;
                self.write_instruction(out, line, &line.text)?;
                let raw = &self.raw[line.positions.start];
                write!(out, "</span><samp>{}", label(&raw.label, self.raw_label_width))?;
                self.write_instruction(out, line, &raw.text)?;
                write!(out, "</samp>")?;
                if let Some(comment) = line.comment() {
                    write!(out, "<em>  {}</em>", Escaped(&comment))?;
                }
            }
        }
        writeln!(out, "</{tag}>")
    }

    /// The instruction, whose operand is a link if it leads to code on the page.
    fn write_instruction(&self, out: &mut dyn Write, line: &Line, text: &str) -> io::Result<()> {
        let target = match &line.link {
            Some(Link::Within(position)) => Some(format!("f{}-{position}", self.number)),
            Some(Link::Function { sym, dso, address }) => {
                (self.callee)(sym, dso.as_deref(), *address).map(|it| format!("f{it}"))
            }
            None => None,
        };
        let Some(target) = target else { return write!(out, "{}", Escaped(text)) };
        let parts = text.split_once(' ').filter(|_| line.kind != LineKind::Callee);
        let operand = parts.map_or(text, |(_, rest)| rest.trim_start());
        let mnemonic = &text[..text.len() - operand.len()];
        write!(out, r##"{}<a href="#{target}">{}</a>"##, Escaped(mnemonic), Escaped(operand))
    }

    fn write_figures(&self, out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
        for (index, column) in self.function.columns.iter().enumerate() {
            let width = column.width + 2;
            match figures.get(index).filter(|figure| !figure.text.is_empty()) {
                Some(Figure { text, percent, .. }) => {
                    write!(out, r#"<b style="--share:{percent:.0}%">{text:>width$}</b>"#)?
                }
                None => write!(out, "{:width$}", "")?,
            }
        }
        Ok(())
    }
}
