//! The listing of one function, under its summary and its legend.

use anyhow::Result;
use perfpipe_analysis::Regex;
use perfpipe_render::listing::{
    FunctionListing, HOT, Line, LineKind, Link, ListingLayout, gutter_of,
};
use perfpipe_render::{ListingOptions, Look, StyledText, columns_of};
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;

use super::paint::{BOLD, Cursor, plain, put};
use crate::data::listing::{ListedFunction, ListingTarget};
use crate::search::Search;

/// Whose brackets the gutter shows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Loops {
    #[default]
    All,
    Current,
    None,
}

/// A line above the code.
enum HeaderLine {
    Text(String),
    /// By its index in the summary.
    Spot(usize),
}

pub struct ListingView {
    pub code: ListedFunction,
    pub function: FunctionListing,
    header: Vec<HeaderLine>,
    /// Counts the lines of the header, then the function's lines.
    pub cursor: Cursor,
    /// The starts of the cold runs that the user folded or unfolded.
    toggled: Vec<usize>,
    /// The positions of the jumps that were followed, the latest last.
    trail: Vec<usize>,
}

impl ListingView {
    /// Opens where the code was entered, or else at its hottest instruction.
    pub fn new(code: ListedFunction, options: &ListingOptions) -> Result<Self> {
        let (function, cursor) = Default::default();
        let mut view = Self {
            code,
            function,
            header: Vec::new(),
            cursor,
            toggled: Vec::new(),
            trail: Vec::new(),
        };
        view.lay_out(options)?;
        let entry = view.code.entry.filter(|&position| position != 0);
        view.go_to(entry.or(view.hot_spots().first().copied()).unwrap_or(0), options)?;
        Ok(view)
    }

    /// Lays the code out anew, and keeps the cursor on its instruction.
    pub fn lay_out(&mut self, options: &ListingOptions) -> Result<()> {
        let before = self.line().map(|line| (line.positions.start, line.kind));
        self.function = ListingLayout::new(&self.code.listing, options)?
            .lay_out(self.code.index, &self.toggled);
        let (function, text) = (&self.function, |text: &str| HeaderLine::Text(text.to_owned()));
        self.header.clear();
        self.header.extend((!function.summary.is_empty()).then(|| text("Sorted summary")));
        self.header.extend((0..function.summary.len()).map(HeaderLine::Spot));
        self.header.extend((!function.legend.is_empty()).then(|| text("Legend")));
        self.header.extend(function.legend_lines(&options.look).into_iter().map(HeaderLine::Text));
        self.header.extend((!self.header.is_empty()).then(|| text("")));
        if let Some((position, kind)) = before {
            let same = function
                .lines
                .iter()
                .position(|it| (it.positions.start, it.kind) == (position, kind));
            self.cursor
                .follow(self.header.len() + same.or(function.line_of(position)).unwrap_or(0));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.header.len() + self.function.lines.len()
    }

    pub fn line(&self) -> Option<&Line> {
        self.function.lines.get(self.cursor.at.checked_sub(self.header.len())?)
    }

    /// The positions of the hot instructions, hottest first. If none is hot, of all that are sampled.
    fn hot_spots(&self) -> Vec<usize> {
        let is_sampled = |line: &&Line| line.kind == LineKind::Instruction && line.heat() > 0.0;
        let mut lines: Vec<&Line> = self.function.lines.iter().filter(is_sampled).collect();
        lines.sort_by(|a, b| b.heat().total_cmp(&a.heat()));
        let least = if lines.first().is_some_and(|it| it.heat() >= HOT) { HOT } else { 0.0 };
        lines.iter().take_while(|it| it.heat() >= least).map(|it| it.positions.start).collect()
    }

    /// Unfolds the instruction if need be.
    fn go_to(&mut self, position: usize, options: &ListingOptions) -> Result<()> {
        if self
            .function
            .line_of(position)
            .is_some_and(|it| self.function.lines[it].kind == LineKind::Fold)
        {
            self.toggle(position, options)?;
        }
        self.cursor.jump(self.header.len() + self.function.line_of(position).unwrap_or(0));
        Ok(())
    }

    /// Folds or unfolds the cold run that has this position. Tells whether there is one.
    fn toggle(&mut self, position: usize, options: &ListingOptions) -> Result<bool> {
        let Some(run) = self.function.cold_runs.iter().find(|run| run.contains(&position)) else {
            return Ok(false);
        };
        match self.toggled.iter().position(|&start| start == run.start) {
            Some(index) => _ = self.toggled.swap_remove(index),
            None => self.toggled.push(run.start),
        }
        self.lay_out(options).map(|()| true)
    }

    pub fn fold_here(&mut self, options: &ListingOptions) -> Result<bool> {
        self.line()
            .map(|line| line.positions.start)
            .map_or(Ok(false), |it| self.toggle(it, options))
    }

    pub fn forget_folds(&mut self) {
        self.toggled.clear();
    }

    pub fn cycle_hot_spots(&mut self, key: KeyCode, options: &ListingOptions) -> Result<()> {
        let (spots, here) = (self.hot_spots(), self.line().map(|line| line.positions.start));
        let ahead = if key == KeyCode::Tab { 1 } else { spots.len().saturating_sub(1) };
        let index = spots.iter().position(|&position| Some(position) == here);
        match spots.get(index.map_or(0, |index| (index + ahead) % spots.len())) {
            Some(&position) => self.go_to(position, options),
            None => Ok(()),
        }
    }

    /// Goes where the line under the cursor leads, unless that is another function.
    pub fn enter(&mut self, options: &ListingOptions) -> Result<Option<ListingTarget>> {
        if let Some(&HeaderLine::Spot(index)) = self.header.get(self.cursor.at) {
            return self.go_to(self.function.summary[index].position, options).map(|()| None);
        }
        let Some(line) = self.line() else { return Ok(None) };
        let here = line.positions.start;
        match line.link.clone() {
            _ if line.kind == LineKind::Fold => self.go_to(here, options)?,
            Some(Link::Within(position)) => {
                self.trail.push(here);
                self.go_to(position, options)?;
            }
            Some(Link::Function { sym, dso, address }) => {
                let dso = dso.or_else(|| self.code.dso.clone());
                return Ok(Some(ListingTarget::Link { sym, dso, address }));
            }
            None => anyhow::bail!("this line has no jump or call with a known target"),
        }
        Ok(None)
    }

    /// Returns to the last jump that was followed. Tells whether there was one.
    pub fn back(&mut self, options: &ListingOptions) -> Result<bool> {
        self.trail.pop().map_or(Ok(false), |position| self.go_to(position, options).map(|()| true))
    }

    /// Goes to the next or the previous line that matches, folded or not. Tells whether any does.
    pub fn find(
        &mut self,
        search: &Search,
        is_forward: bool,
        options: &ListingOptions,
    ) -> Result<bool> {
        let unfolded = ListingOptions { unfold: true, ..options.clone() };
        let all = ListingLayout::new(&self.code.listing, &unfolded)?.lay_out(self.code.index, &[]);
        // A line of source comes before its instruction, and a fold before both.
        let order = |line: &Line| match line.kind {
            LineKind::Gap | LineKind::Fold | LineKind::Callee => (line.positions.start, 0),
            LineKind::Source => (line.positions.start, 1),
            LineKind::Instruction => (line.positions.start, 2),
        };
        let finds = |pattern: &Regex, line: &Line| {
            let words = line.text.split_whitespace().collect::<Vec<_>>().join(" ");
            [&line.label, &words, &line.comment().unwrap_or_default()]
                .iter()
                .any(|it| !it.is_empty() && pattern.is_match(it))
        };
        let pattern = search.pattern(|text| all.lines.iter().any(|it| finds(text, it)));
        let found: Vec<_> = all.lines.iter().filter(|it| finds(pattern, it)).map(order).collect();
        let here = self.line().map(order);
        let next = match is_forward {
            true => found.iter().find(|&&it| Some(it) > here).or(found.first()),
            false => found.iter().rfind(|&&it| Some(it) < here).or(found.last()),
        };
        let Some(&next) = next else { return Ok(false) };
        self.go_to(next.0, options)?;
        if let Some(index) = self.function.lines.iter().position(|line| order(line) == next) {
            self.cursor.jump(self.header.len() + index);
        }
        Ok(true)
    }

    /// The part that this line has of the arrow from the jump under the cursor to its target.
    fn arrow(&self, index: usize) -> &'static str {
        let Some(Line { link: Some(Link::Within(target)), .. }) = self.line() else { return "  " };
        let (from, to) =
            (self.cursor.at - self.header.len(), self.function.line_of(*target).unwrap_or(0));
        match (index == from, index == to, from < to) {
            (true, true, _) => " ↺",
            (true, _, true) => "╭─",
            (true, _, false) => "╰─",
            (_, true, true) => "╰▶",
            (_, true, false) => "╭▶",
            _ if (from.min(to)..from.max(to)).contains(&index) => "│ ",
            _ => "  ",
        }
    }

    fn spans(&self, index: usize, loops: Loops, look: &Look) -> Vec<StyledText> {
        let (function, line) = (&self.function, &self.function.lines[index]);
        let gutter = match loops {
            Loops::All => line.gutter.clone(),
            Loops::Current => gutter_of(line, self.line().and_then(|it| it.loops.last().copied())),
            Loops::None => gutter_of(line, None),
        };
        let mut spans = function.cells(&line.figures, look);
        spans.extend([plain(format!(" {gutter} ")), (self.arrow(index).to_owned(), BOLD)]);
        let margin = spans.iter().map(|(text, _)| columns_of(text)).sum();
        spans.extend(function.code(line, margin, look));
        spans
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, loops: Loops, look: &Look) {
        for (y, index) in self.cursor.window(self.len(), area.height).enumerate() {
            let spans = match self.header.get(index) {
                Some(HeaderLine::Text(text)) => vec![plain(text)],
                Some(&HeaderLine::Spot(index)) => {
                    let spot = &self.function.summary[index];
                    [
                        self.function.cells(&spot.figures, look),
                        vec![plain(format!("  {}", spot.text))],
                    ]
                    .concat()
                }
                None => self.spans(index - self.header.len(), loops, look),
            };
            put(buffer, area, y, &spans, index == self.cursor.at);
        }
    }
}
