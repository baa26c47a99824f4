//! One function, laid out, and set in columns of characters for a file or a terminal's screen.

use std::io::{self, Write};
use std::ops::Range;

use anstyle::Style;

use super::line::{Figure, FigureColumn, HotSpot, Line, LineKind};
use crate::Look;
use crate::look::{StyledText, columns_of, elide};

/// Where the comment of an instruction starts, from the start of its label.
const COMMENT_COLUMN: usize = 44;

/// The legend is wrapped here when the width is not known.
const LEGEND_WIDTH: usize = 100;

/// A function's heading, summary and lines.
#[derive(Clone, Debug, Default)]
pub struct FunctionListing {
    /// As it is shown: shortened, unless that would give it a namesake.
    pub name: String,
    pub object: String,
    /// Its share of each event, and its number of loops or why it has no code.
    pub facts: Vec<String>,
    /// A column of figures for each event.
    pub columns: Vec<FigureColumn>,
    /// Loops and source lines, hottest first.
    pub summary: Vec<HotSpot>,
    /// What the names in the lines stand for, each as `name = meaning`.
    pub legend: Vec<String>,
    pub lines: Vec<Line>,
    /// The positions of each long run of cold instructions, folded or not.
    pub cold_runs: Vec<Range<usize>>,
    /// The columns that the widest label takes.
    pub label_width: usize,
}

impl FunctionListing {
    /// The index of the line that has, or hides, the instruction at this position.
    pub fn line_of(&self, position: usize) -> Option<usize> {
        let index = self.lines.partition_point(|line| line.positions.end <= position);
        (index < self.lines.len()).then_some(index)
    }

    pub fn heading(&self, look: &Look) -> Vec<StyledText> {
        let rest = format!("  {}  {}", self.object, self.facts.join(", "));
        vec![(self.name.clone(), look.strong()), (rest, Style::new())]
    }

    /// The events' names over their columns, if there are several.
    pub fn titles(&self) -> Option<String> {
        let titles = self.columns.iter().map(|it| format!("  {:>1$}", it.event, it.width));
        (self.columns.len() > 1).then(|| titles.collect())
    }

    /// Figures in their columns, which are blank if there are none.
    pub fn cells(&self, figures: &[Figure], look: &Look) -> Vec<StyledText> {
        let mut spans = Vec::with_capacity(2 * self.columns.len());
        for (index, column) in self.columns.iter().enumerate() {
            let figure = figures.get(index).filter(|figure| !figure.text.is_empty());
            let taken = figure.map_or(0, |figure| figure.text.len().min(column.width));
            spans.push((" ".repeat(column.width + 2 - taken), Style::new()));
            spans.extend(figure.map(|it| (it.text.clone(), look.heat(it.percent))));
        }
        spans
    }

    /// What is right of a line's gutter, which ends `margin` columns into the look's width.
    pub fn code(&self, line: &Line, margin: usize, look: &Look) -> Vec<StyledText> {
        // Never too few to read.
        let room =
            |taken| look.width.map_or(usize::MAX, |it| it.saturating_sub(margin + taken).max(30));
        let indent = format!(
            "{}{} {}",
            " ".repeat(self.label_width.saturating_sub(columns_of(&line.label))),
            line.label,
            "  ".repeat(line.indent)
        );
        let aside =
            |text: &str| vec![(format!("{indent}  "), Style::new()), (text.into(), look.faint())];
        match line.kind {
            LineKind::Gap => Vec::new(),
            LineKind::Fold => aside(&line.text),
            LineKind::Source => aside(&elide(&line.text, room(indent.len() + 2))),
            LineKind::Instruction | LineKind::Callee => {
                let text = format!("{indent}{} {}", line.arrow.unwrap_or(' '), line.text);
                let comment = line.comment().unwrap_or_default();
                let mut text = elide(text.trim_end(), room(columns_of(&comment) + 2)).into_owned();
                if comment.is_empty() {
                    return vec![(text, Style::new())];
                }
                let column = COMMENT_COLUMN.min(room(columns_of(&comment)));
                text += &" ".repeat(column.saturating_sub(columns_of(&text)).max(2));
                vec![(text, Style::new()), (comment, look.heat(line.heat()))]
            }
        }
    }

    /// The legend's entries, as many to a line as fit.
    pub fn legend_lines(&self, look: &Look) -> Vec<String> {
        let (mut lines, width) = (Vec::<String>::new(), look.width.unwrap_or(LEGEND_WIDTH));
        for entry in self.legend.iter().map(|entry| format!("   {entry}")) {
            match lines.last_mut() {
                Some(line) if columns_of(line) + columns_of(&entry) <= width => *line += &entry,
                _ => lines.push(entry),
            }
        }
        lines
    }

    pub(super) fn write(&self, out: &mut dyn Write, look: &Look) -> io::Result<()> {
        write_spans(out, &self.heading(look))?;
        writeln!(out)?;
        if !self.summary.is_empty() {
            writeln!(out, "Sorted summary")?;
        }
        if let Some(titles) = self.titles() {
            writeln!(out, "{titles}")?;
        }
        for spot in &self.summary {
            write_spans(out, &self.cells(&spot.figures, look))?;
            writeln!(out, "  {}", spot.text)?;
        }
        if !self.legend.is_empty() {
            writeln!(out, "Legend\n{}", self.legend_lines(look).join("\n"))?;
        }
        writeln!(out)?;
        let figures: usize = self.columns.iter().map(|column| column.width + 2).sum();
        for line in &self.lines {
            if line.kind == LineKind::Gap {
                writeln!(out, "{}", format!("{:figures$} {}", "", line.gutter).trim_end())?;
                continue;
            }
            write_spans(out, &self.cells(&line.figures, look))?;
            write!(out, " {} ", line.gutter)?;
            write_spans(out, &self.code(line, figures + columns_of(&line.gutter) + 2, look))?;
            writeln!(out)?;
        }
        Ok(())
    }
}

fn write_spans(out: &mut dyn Write, spans: &[StyledText]) -> io::Result<()> {
    spans.iter().try_for_each(|(text, style)| match style.is_plain() {
        true => out.write_all(text.as_bytes()),
        false => write!(out, "{style}{text}{style:#}"),
    })
}
