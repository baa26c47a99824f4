//! An annotation table, laid out: for each function a summary, then its code with its loops.

mod code;
mod gutter;
mod model;
mod page;
mod recordings;
mod summary;
mod text;
mod values;

use std::io::Write;

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_analysis::{UNKNOWN, choose_event, shorten};
use perfpipe_table::view::Losses;
use perfpipe_table::view::Weight;

use self::gutter::{Glyphs, Loops};
use self::model::Function;
pub use self::model::{Listing, ListingBuilder};
pub use self::page::{Figure, FigureColumn, HotSpot, Line, LineKind, Link, Page};
pub use self::text::Piece;
use self::values::Figures;
use crate::parallel::write_in_parallel;
use crate::spelling::unsampled;
use crate::text::PARTIAL;
use crate::{Look, Shown, counted};

/// The percentage of its function from which an instruction, a line or a loop is hot.
pub const HOT: f64 = 0.5;

/// What to show of a listing.
#[derive(Clone, Debug, Default)]
pub struct ListingOptions {
    /// The one event to show.
    pub event: Option<String>,
    /// Functions below this percentage of every event are left out.
    pub percent_limit: Option<f64>,
    /// What the figures are. Percentages are of the function.
    pub shown: Shown,
    /// Shows addresses and the full text, without the gutter.
    pub raw: bool,
    /// Shows cold blocks too.
    pub unfold: bool,
    pub no_source: bool,
    pub ascii: bool,
    /// Says that the input was cut.
    pub is_partial: bool,
    pub look: Look,
}

/// The functions of a listing that are to be shown.
pub struct Layout<'a> {
    listing: &'a Listing,
    options: &'a ListingOptions,
    events: Vec<usize>,
    /// Hottest first.
    pub functions: Vec<Entry<'a>>,
}

/// A function in the index of a layout. Its names are as the table has them.
pub struct Entry<'a> {
    pub sym: Option<&'a str>,
    pub dso: Option<&'a str>,
    /// Its greatest percentage of any event.
    pub share: f64,
    function: &'a Function,
    /// Whether another function has the same short name.
    has_namesake: bool,
}

/// One function while it is laid out.
struct Draft<'a> {
    listing: &'a Listing,
    function: &'a Function,
    options: &'a ListingOptions,
    glyphs: &'a Glyphs,
    figures: Figures<'a>,
    /// For each instruction, its weight for each event.
    weights: Vec<Vec<Weight>>,
    loops: Loops,
}

impl Entry<'_> {
    /// The place of the instruction at this address.
    pub fn place_of(&self, address: u64) -> Option<usize> {
        self.function.instructions.iter().position(|it| it.address == Some(address))
    }
}

impl<'a> Layout<'a> {
    pub fn new(listing: &'a Listing, options: &'a ListingOptions) -> Result<Self> {
        let name = |event: usize| listing.text(listing.events[event].name).unwrap_or(UNKNOWN);
        let is_sampled = |&event: &usize| listing.events[event].whole != 0;
        let mut events: Vec<usize> = (0..listing.events.len()).filter(is_sampled).collect();
        events.sort_by_key(|&event| name(event));
        if let Some(wanted) = &options.event {
            let names: Vec<&str> = events.iter().map(|&event| name(event)).collect();
            events = vec![events[choose_event(&names, wanted)?]];
        }
        let entry = |function: &'a Function| {
            let of_event = |&event: &usize| {
                let own: Weight =
                    function.instructions.iter().map(|it| listing.weight(it, event)).sum();
                100.0 * own.period as f64 / listing.events[event].whole as f64
            };
            let share = events.iter().map(of_event).fold(0.0, f64::max);
            let (sym, dso) = (listing.text(function.sym), listing.text(function.dso));
            Entry { sym, dso, share, function, has_namesake: false }
        };
        let mut functions: Vec<Entry> = listing.functions.iter().map(entry).collect();
        functions.retain(|it| options.percent_limit.is_none_or(|limit| it.share >= limit));
        functions.sort_by(|a, b| b.share.total_cmp(&a.share));
        let short = |entry: &Entry<'a>| shorten(entry.sym.unwrap_or(UNKNOWN));
        let mut namesakes: HashMap<_, usize> = HashMap::default();
        functions.iter().for_each(|it| *namesakes.entry(short(it)).or_default() += 1);
        functions.iter_mut().for_each(|it| it.has_namesake = namesakes[&short(it)] > 1);
        Ok(Self { listing, options, events, functions })
    }

    /// Each event that has losses, with those and its whole period.
    pub fn losses(&self) -> impl Iterator<Item = (String, Losses, i64)> {
        let lossy = self.listing.events.iter().filter(|event| !event.losses.is_zero());
        lossy.map(|event| (self.listing.name(event.name), event.losses, event.whole))
    }

    /// Lays out one of the functions. A cold run that starts at a place in `toggled` is folded if
    /// the options would unfold it, and the other way round.
    pub fn page(&self, index: usize, toggled: &[usize]) -> Page {
        let (listing, options) = (self.listing, self.options);
        let Entry { function, has_namesake, .. } = self.functions[index];
        let figures = Figures::new(listing, &self.events, function, options.shown);
        let draft = Draft {
            listing,
            function,
            options,
            glyphs: if options.ascii { &gutter::ASCII } else { &gutter::UNICODE },
            weights: function.instructions.chunks(1).map(|one| figures.sum(one)).collect(),
            figures,
            loops: Loops::new(&function.instructions),
        };
        let cold_runs = draft.cold_runs();
        let is_folded =
            |run: &&std::ops::Range<usize>| options.unfold == toggled.contains(&run.start);
        let (lines, label_width) = draft.lines(cold_runs.iter().filter(is_folded));
        let name = listing.name(function.sym);
        let is_whole = options.look.full_names || has_namesake;
        Page {
            name: if is_whole { name } else { shorten(&name).into_owned() },
            object: listing.name(function.dso),
            facts: draft.facts(),
            columns: draft.figures.columns(),
            summary: draft.summary(),
            legend: draft.legend(&lines),
            lines,
            cold_runs,
            label_width,
        }
    }
}

/// Writes the functions as text, hottest first.
pub fn write_listing(
    out: &mut dyn Write,
    listing: &Listing,
    options: &ListingOptions,
) -> Result<()> {
    let layout = Layout::new(listing, options)?;
    if options.is_partial {
        writeln!(out, "{PARTIAL}")?;
    }
    for (event, Losses { lost, unsampled: missed }, whole) in layout.losses() {
        if lost != 0 {
            writeln!(out, "# Lost: {} of {event}", counted(lost, "sample"))?;
        }
        if missed != 0 {
            let figure = unsampled(missed.to_string(), missed, whole as f64);
            writeln!(out, "# Unsampled: {figure} of {event}")?;
        }
    }
    if layout.functions.is_empty() {
        writeln!(out, "# No functions")?;
    }
    Ok(write_in_parallel(out, layout.functions.len(), 16, |index, out| {
        out.extend(if index == 0 { &b""[..] } else { b"\n\n" });
        layout.page(index, &[]).write(out, &options.look)
    })?)
}
