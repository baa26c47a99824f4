//! One function, laid out: what every medium draws. All of its text is printable.

use std::ops::Range;

/// A function's heading, summary and lines.
#[derive(Clone, Debug, Default)]
pub struct Page {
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
    /// The places of each long run of cold instructions, folded or not.
    pub cold_runs: Vec<Range<usize>>,
    /// The columns that the widest label takes.
    pub label_width: usize,
}

#[derive(Clone, Debug)]
pub struct FigureColumn {
    pub event: String,
    pub width: usize,
}

/// A weight, for one event.
#[derive(Clone, Debug, Default)]
pub struct Figure {
    /// Empty when it is too small to show.
    pub text: String,
    /// Of the function.
    pub percent: f64,
}

/// A loop or a source line that has a fair share of its function.
#[derive(Clone, Debug)]
pub struct HotSpot {
    pub figures: Vec<Figure>,
    /// `loop <18>  split.c:19-20`, or `split.c:19`.
    pub text: String,
    /// For a loop, the offset of its header.
    pub header: Option<u64>,
    /// The loop's header, or the line's hottest instruction.
    pub place: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineKind {
    /// Sets a loop apart. It has only a gutter.
    #[default]
    Gap,
    Source,
    Instruction,
    /// Stands for a run of cold instructions.
    Fold,
}

/// Where a jump or a call leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    /// To a place in this function.
    Within(usize),
    /// To another function, by its whole name as the table has it.
    Function { sym: String, address: Option<u64> },
}

/// A line of a listing. A *place* is the index of an instruction in its function, whatever the options.
#[derive(Clone, Debug, Default)]
pub struct Line {
    pub kind: LineKind,
    /// The instruction, or those folded. For a gap or source it is empty, at what follows.
    pub places: Range<usize>,
    pub address: Option<u64>,
    /// One for each column, or none for a gap or source.
    pub figures: Vec<Figure>,
    /// The brackets. Its nth character belongs to the nth of `loops`.
    pub gutter: String,
    /// The headers' offsets of the loops whose brackets pass here, outermost first.
    pub loops: Vec<u64>,
    /// Whether the innermost loop is entered here.
    pub is_header: bool,
    /// With its colon, or empty.
    pub label: String,
    /// The levels that the text is indented by.
    pub indent: usize,
    /// Which way control goes.
    pub arrow: Option<char>,
    /// The instruction, the source with its number, or what was folded.
    pub text: String,
    pub link: Option<Link>,
    /// `file.c:12`, on the hottest instruction of a stretch from one line.
    pub source_place: Option<String>,
    /// Anything more to say about the instruction.
    pub note: Option<String>,
}

impl Line {
    /// The greatest percentage of the function that it is, for any event.
    pub fn heat(&self) -> f64 {
        heat(&self.figures)
    }

    /// What trails the instruction, with its `//`.
    pub fn comment(&self) -> Option<String> {
        match (&self.source_place, &self.note) {
            (Some(place), Some(note)) => Some(format!("// {place}, {note}")),
            (Some(only), None) | (None, Some(only)) => Some(format!("// {only}")),
            (None, None) => None,
        }
    }
}

impl Page {
    /// The index of the line that has, or hides, the instruction at this place.
    pub fn line_of(&self, place: usize) -> Option<usize> {
        let index = self.lines.partition_point(|line| line.places.end <= place);
        (index < self.lines.len()).then_some(index)
    }
}

pub(super) fn heat(figures: &[Figure]) -> f64 {
    figures.iter().map(|figure| figure.percent).fold(0.0, f64::max)
}
