//! An annotation table, laid out: for each function a summary, then its code with its loops.

mod calls;
mod code;
mod figures;
mod folds;
mod function;
mod gutter;
mod line;
mod model;
mod options;
mod recordings;
mod source_only;
mod summary;

use std::io::Write;

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_analysis::{UNKNOWN, choose_event, shorten};
use perfpipe_table::Unit;
use perfpipe_table::view::{Losses, Weight};

use self::code::LineBuilder;
use self::figures::Figures;
pub use self::function::FunctionListing;
use self::gutter::Loops;
pub use self::gutter::gutter_of;
pub use self::line::{Figure, FigureColumn, HOT, HotSpot, Line, LineKind, Link};
use self::model::Function;
pub use self::model::{Listing, ListingBuilder};
pub use self::options::ListingOptions;
use self::summary::Summarizer;
use crate::numbers::{amount, counted, unsampled};
use crate::options::PARTIAL;
use crate::parallel::write_in_parallel;

/// The functions of a listing that are to be shown.
pub struct ListingLayout<'a> {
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

/// An event that has losses.
pub(crate) struct EventLosses {
    pub event: String,
    pub losses: Losses,
    /// The period that was sampled.
    pub total: i64,
    pub unit: Option<Unit>,
}

impl Entry<'_> {
    /// The position of the instruction at this address.
    pub fn position_of(&self, address: u64) -> Option<usize> {
        self.function.instructions.iter().position(|it| it.address == Some(address))
    }
}

impl<'a> ListingLayout<'a> {
    pub fn new(listing: &'a Listing, options: &'a ListingOptions) -> Result<Self> {
        let name = |event: usize| listing.text(listing.events[event].name).unwrap_or(UNKNOWN);
        let is_sampled = |&event: &usize| listing.events[event].total != 0;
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
                100.0 * own.period as f64 / listing.events[event].total as f64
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

    pub(crate) fn losses(&self) -> impl Iterator<Item = EventLosses> {
        let lossy = self.listing.events.iter().filter(|event| !event.losses.is_zero());
        lossy.map(|it| EventLosses {
            event: self.listing.name(it.name),
            losses: it.losses,
            total: it.total,
            unit: it.unit,
        })
    }

    /// Lays out one of the functions. A cold run that starts at a position in `toggled` is folded if
    /// the options would unfold it, and the other way round.
    pub fn lay_out(&self, index: usize, toggled: &[usize]) -> FunctionListing {
        let (listing, options) = (self.listing, self.options);
        let Entry { function, has_namesake, .. } = self.functions[index];
        let figures = &Figures::new(listing, &self.events, function, options.shown);
        let weights = &Vec::from_iter(function.instructions.chunks(1).map(|one| figures.sum(one)));
        let loops = &Loops::new(&function.instructions);
        let glyphs = if options.ascii { &gutter::ASCII } else { &gutter::UNICODE };
        let code = LineBuilder { listing, function, options, glyphs, figures, weights, loops };
        let summarizer = Summarizer { listing, function, figures, weights, loops };
        let cold_runs = folds::cold_runs(
            &function.instructions,
            weights,
            (figures, loops),
            options.most_instructions,
        );
        let is_folded =
            |run: &&std::ops::Range<usize>| options.unfold == toggled.contains(&run.start);
        let (lines, label_width) = code.lines(cold_runs.iter().filter(is_folded));
        let name = listing.name(function.sym);
        let keeps_full_name = options.look.full_names || has_namesake;
        FunctionListing {
            name: if keeps_full_name { name } else { shorten(&name).into_owned() },
            object: listing.name(function.dso),
            facts: summarizer.facts(),
            columns: figures.columns(),
            summary: summarizer.summary(),
            legend: if options.raw { Vec::new() } else { summarizer.legend(&lines) },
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
    let layout = ListingLayout::new(listing, options)?;
    if options.is_partial {
        writeln!(out, "{PARTIAL}")?;
    }
    for EventLosses { event, losses, total, unit } in layout.losses() {
        let Losses { lost, unsampled: missed } = losses;
        if lost != 0 {
            writeln!(out, "# Lost: {} of {event}", counted(lost, "sample"))?;
        }
        if missed != 0 {
            let figure = unsampled(amount(missed, unit), missed, total as f64);
            writeln!(out, "# Unsampled: {figure} of {event}")?;
        }
    }
    if layout.functions.is_empty() {
        writeln!(out, "# No functions")?;
    }
    Ok(write_in_parallel(out, layout.functions.len(), 16, |index, out: &mut Vec<u8>| {
        out.extend(if index == 0 { &b""[..] } else { b"\n\n" });
        layout.lay_out(index, &[]).write(out, &options.look)
    })?)
}
