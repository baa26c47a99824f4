//! One function's listing as markup. Each line holds both its simplified and its raw text.

use std::io::{self, Write};

use foldhash::HashSet;

use super::markup::Text;
use crate::listing::{Figure, Line, LineKind, Link, Page};
use crate::look::{Levels, columns_of};

/// One function on its way out.
pub(super) struct Sheet<'a> {
    number: usize,
    page: &'a Page,
    /// Its lines with the cold blocks, if they are kept.
    unfolded: Option<Vec<Line>>,
    /// The raw text of each instruction, by its place.
    raw: Vec<Line>,
    raw_label_width: usize,
    levels: Levels,
    /// The places that something links to.
    targets: HashSet<usize>,
    /// The function that each link out of this one leads to.
    callee: &'a dyn Fn(&str, Option<u64>) -> Option<usize>,
}

impl<'a> Sheet<'a> {
    pub fn new(
        number: usize,
        page: &'a Page,
        unfolded: Option<Vec<Line>>,
        mut raw: Page,
        levels: Levels,
        callee: &'a dyn Fn(&str, Option<u64>) -> Option<usize>,
    ) -> Self {
        let jumps =
            unfolded.as_ref().unwrap_or(&page.lines).iter().filter_map(|it| match it.link {
                Some(Link::Within(place)) => Some(place),
                _ => None,
            });
        let places = jumps.chain(page.summary.iter().map(|spot| spot.place));
        let targets = places.collect();
        raw.lines.retain(|line| line.kind == LineKind::Instruction);
        let (raw, raw_label_width) = (raw.lines, raw.label_width);
        Self { number, page, unfolded, raw, raw_label_width, levels, targets, callee }
    }

    pub fn write(
        &self,
        out: &mut dyn Write,
        sym: Option<&str>,
        legend: &[String],
    ) -> io::Result<()> {
        let (number, page) = (self.number, self.page);
        let height = page.lines.len() + page.summary.len().div_ceil(3) + 6;
        writeln!(
            out,
            r#"<article id="f{number}" style="--lines:{height}"><header><h2 title="{}">{}</h2><span>{}</span><span>{}</span></header>"#,
            Text(sym.unwrap_or(&page.name)),
            Text(&page.name),
            Text(&page.object),
            Text(&page.facts.join(", "))
        )?;
        let titles = page.titles().map(|it| format!(r#"<p class="titles">{}</p>"#, Text(&it)));
        let titles = titles.unwrap_or_default();
        if !page.summary.is_empty() {
            writeln!(out, r#"<h3>Sorted summary</h3><div class="lines spots">{titles}"#)?;
            for spot in &page.summary {
                write!(out, "<p>")?;
                self.write_figures(out, &spot.figures)?;
                writeln!(
                    out,
                    r##"  <a href="#f{number}-{}">{}</a></p>"##,
                    spot.place,
                    Text(&spot.text)
                )?;
            }
            writeln!(out, "</div>")?;
        }
        if !legend.is_empty() {
            write!(out, r#"<details class="legend"><summary>Legend</summary>"#)?;
            legend.iter().try_for_each(|entry| write!(out, "<code>{}</code> ", Text(entry)))?;
            writeln!(out, "</details>")?;
        }
        writeln!(out, r#"<div class="lines body">{titles}"#)?;
        for line in &page.lines {
            match self.unfolded.as_ref().filter(|_| line.kind == LineKind::Fold) {
                Some(all) => self.write_fold(out, line, all)?,
                None => self.write_line(out, "p", line)?,
            }
        }
        writeln!(out, "</div></article>")
    }

    fn write_fold(&self, out: &mut dyn Write, fold: &Line, all: &[Line]) -> io::Result<()> {
        let [first, end] = [fold.places.start, fold.places.end]
            .map(|place| all.partition_point(|line| line.places.start < place));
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
            LineKind::Source => " class=source",
            LineKind::Fold => " class=fold",
            LineKind::Gap => " class=gap",
        };
        write!(out, "<{tag}{class}>")?;
        // A link into cold blocks that are left out leads to the line that stands for them.
        for place in line.places.clone().filter(|it| tag == "p" && self.targets.contains(it)) {
            write!(out, "<a id=f{}-{place}></a>", self.number)?;
        }
        self.write_figures(out, &line.figures)?;
        if !line.gutter.is_empty() {
            write!(out, "<i> {}</i>", Text(&line.gutter))?;
        }
        let label = |label: &str, width: usize| {
            format!(" {}{} ", " ".repeat(width.saturating_sub(columns_of(label))), Text(label))
        };
        let margin = label(&line.label, self.page.label_width) + &"  ".repeat(line.indent);
        match line.kind {
            LineKind::Gap => {}
            LineKind::Source | LineKind::Fold => write!(out, "{margin}  {}", Text(&line.text))?,
            LineKind::Instruction => {
                write!(out, "<span>{margin}{} ", line.arrow.unwrap_or(' '))?;
                self.write_instruction(out, line, &line.text)?;
                let raw = &self.raw[line.places.start];
                write!(out, "</span><samp>{}", label(&raw.label, self.raw_label_width))?;
                self.write_instruction(out, line, &raw.text)?;
                write!(out, "</samp>")?;
                if let Some(comment) = line.comment() {
                    write!(out, "<em>  {}</em>", Text(&comment))?;
                }
            }
        }
        writeln!(out, "</{tag}>")
    }

    /// The instruction, whose operand is a link if it leads to code on the page.
    fn write_instruction(&self, out: &mut dyn Write, line: &Line, text: &str) -> io::Result<()> {
        let target = match &line.link {
            Some(Link::Within(place)) => Some(format!("f{}-{place}", self.number)),
            Some(Link::Function { sym, address }) => {
                (self.callee)(sym, *address).map(|it| format!("f{it}"))
            }
            None => None,
        };
        let Some(target) = target else { return write!(out, "{}", Text(text)) };
        let operand = text.split_once(' ').map_or(text, |(_, rest)| rest.trim_start());
        let mnemonic = &text[..text.len() - operand.len()];
        write!(out, r##"{}<a href="#{target}">{}</a>"##, Text(mnemonic), Text(operand))
    }

    fn write_figures(&self, out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
        for (index, column) in self.page.columns.iter().enumerate() {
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
