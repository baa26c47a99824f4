//! The listing of one function, under its summary and its legend.

use anyhow::Result;
use perfpipe_analysis::Regex;
use perfpipe_render::listing::{HOT, Layout, Line, LineKind, Link, Page, Piece};
use perfpipe_render::{ListingOptions, Look, columns_of};
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;

use super::paint::{BOLD, Cursor, plain, put};
use crate::data::{Code, Target};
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
enum Lead {
    Text(String),
    /// By its place in the summary.
    Spot(usize),
}

pub struct ListingView {
    pub code: Code,
    pub page: Page,
    leads: Vec<Lead>,
    /// Counts the leads, then the page's lines.
    pub cursor: Cursor,
    /// The starts of the cold runs that the user folded or unfolded.
    toggled: Vec<usize>,
    /// The places of the jumps that were followed, the latest last.
    trail: Vec<usize>,
}

impl ListingView {
    /// Opens where the code was entered, or else at its hottest instruction.
    pub fn new(code: Code, options: &ListingOptions) -> Result<Self> {
        let (page, cursor) = Default::default();
        let mut view =
            Self { code, page, leads: Vec::new(), cursor, toggled: Vec::new(), trail: Vec::new() };
        view.lay_out(options)?;
        let entry = view.code.entry.filter(|&place| place != 0);
        view.go_to(entry.or(view.hot_spots().first().copied()).unwrap_or(0), options)?;
        Ok(view)
    }

    /// Lays the code out anew, and keeps the cursor on its instruction.
    pub fn lay_out(&mut self, options: &ListingOptions) -> Result<()> {
        let before = self.line().map(|line| (line.places.start, line.kind));
        self.page = Layout::new(&self.code.listing, options)?.page(self.code.index, &self.toggled);
        let (page, text) = (&self.page, |text: &str| Lead::Text(text.to_owned()));
        self.leads.clear();
        self.leads.extend((!page.summary.is_empty()).then(|| text("Sorted summary")));
        self.leads.extend((0..page.summary.len()).map(Lead::Spot));
        self.leads.extend((!page.legend.is_empty()).then(|| text("Legend")));
        self.leads.extend(page.legend_lines(&options.look).into_iter().map(Lead::Text));
        self.leads.extend((!self.leads.is_empty()).then(|| text("")));
        if let Some((place, kind)) = before {
            let same = page.lines.iter().position(|it| (it.places.start, it.kind) == (place, kind));
            self.cursor.follow(self.leads.len() + same.or(page.line_of(place)).unwrap_or(0));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.leads.len() + self.page.lines.len()
    }

    pub fn line(&self) -> Option<&Line> {
        self.page.lines.get(self.cursor.at.checked_sub(self.leads.len())?)
    }

    /// The places of the hot instructions, hottest first. If none is hot, of all that are sampled.
    fn hot_spots(&self) -> Vec<usize> {
        let is_sampled = |line: &&Line| line.kind == LineKind::Instruction && line.heat() > 0.0;
        let mut lines: Vec<&Line> = self.page.lines.iter().filter(is_sampled).collect();
        lines.sort_by(|a, b| b.heat().total_cmp(&a.heat()));
        let least = if lines.first().is_some_and(|it| it.heat() >= HOT) { HOT } else { 0.0 };
        lines.iter().take_while(|it| it.heat() >= least).map(|it| it.places.start).collect()
    }

    /// Unfolds the instruction if need be.
    fn go_to(&mut self, place: usize, options: &ListingOptions) -> Result<()> {
        if self.page.line_of(place).is_some_and(|it| self.page.lines[it].kind == LineKind::Fold) {
            self.toggle(place, options)?;
        }
        self.cursor.leap(self.leads.len() + self.page.line_of(place).unwrap_or(0));
        Ok(())
    }

    /// Folds or unfolds the cold run that has this place. Tells whether there is one.
    fn toggle(&mut self, place: usize, options: &ListingOptions) -> Result<bool> {
        let Some(run) = self.page.cold_runs.iter().find(|run| run.contains(&place)) else {
            return Ok(false);
        };
        match self.toggled.iter().position(|&start| start == run.start) {
            Some(index) => _ = self.toggled.swap_remove(index),
            None => self.toggled.push(run.start),
        }
        self.lay_out(options).map(|()| true)
    }

    pub fn fold_here(&mut self, options: &ListingOptions) -> Result<bool> {
        self.line().map(|line| line.places.start).map_or(Ok(false), |it| self.toggle(it, options))
    }

    pub fn forget_folds(&mut self) {
        self.toggled.clear();
    }

    pub fn step_hot_spots(&mut self, key: KeyCode, options: &ListingOptions) -> Result<()> {
        let (spots, here) = (self.hot_spots(), self.line().map(|line| line.places.start));
        let ahead = if key == KeyCode::Tab { 1 } else { spots.len().saturating_sub(1) };
        let index = spots.iter().position(|&place| Some(place) == here);
        match spots.get(index.map_or(0, |index| (index + ahead) % spots.len())) {
            Some(&place) => self.go_to(place, options),
            None => Ok(()),
        }
    }

    /// Goes where the line under the cursor leads, unless that is another function.
    pub fn enter(&mut self, options: &ListingOptions) -> Result<Option<Target>> {
        if let Some(&Lead::Spot(index)) = self.leads.get(self.cursor.at) {
            return self.go_to(self.page.summary[index].place, options).map(|()| None);
        }
        let Some(line) = self.line() else { return Ok(None) };
        let here = line.places.start;
        match line.link.clone() {
            _ if line.kind == LineKind::Fold => self.go_to(here, options)?,
            Some(Link::Within(place)) => {
                self.trail.push(here);
                self.go_to(place, options)?;
            }
            Some(Link::Function { sym, address }) => {
                return Ok(Some(Target::Link { sym, dso: self.code.dso.clone(), address }));
            }
            None => anyhow::bail!("this line has no jump or call with a known target"),
        }
        Ok(None)
    }

    /// Returns to the last jump that was followed. Tells whether there was one.
    pub fn back(&mut self, options: &ListingOptions) -> Result<bool> {
        self.trail.pop().map_or(Ok(false), |place| self.go_to(place, options).map(|()| true))
    }

    /// Goes to the next or the previous line that matches, folded or not. Tells whether any does.
    pub fn find(
        &mut self,
        search: &Search,
        is_forward: bool,
        options: &ListingOptions,
    ) -> Result<bool> {
        let unfolded = ListingOptions { unfold: true, ..options.clone() };
        let whole = Layout::new(&self.code.listing, &unfolded)?.page(self.code.index, &[]);
        // A line of source comes before its instruction, and a fold before both.
        let order = |line: &Line| match line.kind {
            LineKind::Gap | LineKind::Fold => (line.places.start, 0),
            LineKind::Source => (line.places.start, 1),
            LineKind::Instruction => (line.places.start, 2),
        };
        let finds = |pattern: &Regex, line: &Line| {
            let words = line.text.split_whitespace().collect::<Vec<_>>().join(" ");
            [&line.label, &words, &line.comment().unwrap_or_default()]
                .iter()
                .any(|it| !it.is_empty() && pattern.is_match(it))
        };
        let pattern = search.pattern(|text| whole.lines.iter().any(|it| finds(text, it)));
        let found: Vec<_> = whole.lines.iter().filter(|it| finds(pattern, it)).map(order).collect();
        let here = self.line().map(order);
        let next = match is_forward {
            true => found.iter().find(|&&it| Some(it) > here).or(found.first()),
            false => found.iter().rfind(|&&it| Some(it) < here).or(found.last()),
        };
        let Some(&next) = next else { return Ok(false) };
        self.go_to(next.0, options)?;
        if let Some(index) = self.page.lines.iter().position(|line| order(line) == next) {
            self.cursor.leap(self.leads.len() + index);
        }
        Ok(true)
    }

    /// The part that this line has of the arrow from the jump under the cursor to its target.
    fn arrow(&self, index: usize) -> &'static str {
        let Some(Line { link: Some(Link::Within(target)), .. }) = self.line() else { return "  " };
        let (from, to) =
            (self.cursor.at - self.leads.len(), self.page.line_of(*target).unwrap_or(0));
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

    fn pieces(&self, index: usize, loops: Loops, look: &Look) -> Vec<Piece> {
        let (page, line) = (&self.page, &self.page.lines[index]);
        let gutter = match loops {
            Loops::All => line.gutter.clone(),
            Loops::Current => line.gutter_of(self.line().and_then(|it| it.loops.last().copied())),
            Loops::None => line.gutter_of(None),
        };
        let mut pieces = page.cells(&line.figures, look);
        pieces.extend([plain(format!(" {gutter} ")), (self.arrow(index).to_owned(), BOLD)]);
        let margin = pieces.iter().map(|(text, _)| columns_of(text)).sum();
        pieces.extend(page.code(line, margin, look));
        pieces
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, loops: Loops, look: &Look) {
        for (y, index) in self.cursor.window(self.len(), area.height).enumerate() {
            let pieces = match self.leads.get(index) {
                Some(Lead::Text(text)) => vec![plain(text)],
                Some(&Lead::Spot(index)) => {
                    let spot = &self.page.summary[index];
                    [self.page.cells(&spot.figures, look), vec![plain(format!("  {}", spot.text))]]
                        .concat()
                }
                None => self.pieces(index - self.leads.len(), loops, look),
            };
            put(buffer, area, y, &pieces, index == self.cursor.at);
        }
    }
}
