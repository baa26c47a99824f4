//! The lines of a listing, as every medium draws them. All of their text is printable.

use std::ops::Range;

/// The percentage of its function from which an instruction, a line or a loop is hot.
pub const HOT: f64 = 0.5;

#[derive(Clone, Debug)]
pub struct FigureColumn {
    pub event: String,
    pub width: usize,
    /// The percentage of its event that 100% in this column is.
    pub share: f64,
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
    pub position: usize,
    /// Its greatest percentage of the function, with its calls.
    pub heat: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineKind {
    /// Sets a loop apart. It has only a gutter.
    #[default]
    Gap,
    Source,
    Instruction,
    /// A function that was sampled below the instruction before it.
    Callee,
    /// Stands for a run of cold instructions.
    Fold,
}

/// Where a jump or a call leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    /// To a position in this function.
    Within(usize),
    /// To another function, by its full name as the table has it. The samples tell its
    /// object, and the instruction its address.
    Function { sym: String, dso: Option<String>, address: Option<u64> },
}

/// A line of a listing. A *position* is the index of an instruction in its function, whatever the options.
#[derive(Clone, Debug, Default)]
pub struct Line {
    pub kind: LineKind,
    /// The instruction, or those folded. For any other line it is empty, at what follows.
    pub positions: Range<usize>,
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
    pub srcline: Option<String>,
    /// Anything more to say about the instruction.
    pub note: Option<String>,
}

impl Line {
    /// The greatest percentage of the function that it is, for any event.
    pub fn heat(&self) -> f64 {
        self.figures.iter().map(|figure| figure.percent).fold(0.0, f64::max)
    }

    /// What trails the instruction, with its `//`.
    pub fn comment(&self) -> Option<String> {
        match (&self.srcline, &self.note) {
            (Some(srcline), Some(note)) => Some(format!("// {srcline}, {note}")),
            (Some(only), None) | (None, Some(only)) => Some(format!("// {only}")),
            (None, None) => None,
        }
    }
}
