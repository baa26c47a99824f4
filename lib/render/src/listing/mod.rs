//! An annotation table as text: for each function a summary, then its code with its loops.

mod code;
mod gutter;
mod model;
mod summary;
mod values;

use std::io::{self, Write};

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_analysis::{UNKNOWN, choose_event, shorten};
use perfpipe_table::view::Weight;

use self::code::Item;
use self::gutter::{Glyphs, Loops};
use self::model::Function;
pub use self::model::{Listing, ListingBuilder};
use self::values::Figures;
use crate::parallel::write_in_parallel;
use crate::text::PARTIAL;
use crate::{Look, Shown};

/// The percentage of its function from which an instruction, a line or a loop is hot.
const HOT: f64 = 0.5;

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

/// One function on its way out.
struct Page<'a> {
    listing: &'a Listing,
    function: &'a Function,
    options: &'a ListingOptions,
    glyphs: &'a Glyphs,
    figures: Figures<'a>,
    /// For each instruction, its weight for each event.
    weights: Vec<Vec<Weight>>,
    loops: Loops,
    /// Whether another function has the same short name.
    has_namesake: bool,
}

/// Writes the functions, hottest first.
pub fn write_listing(
    out: &mut dyn Write,
    listing: &Listing,
    options: &ListingOptions,
) -> Result<()> {
    let name = |event: usize| listing.text(listing.events[event].name).unwrap_or(UNKNOWN);
    let is_sampled = |&event: &usize| listing.events[event].whole != 0;
    let mut events: Vec<usize> = (0..listing.events.len()).filter(is_sampled).collect();
    events.sort_by_key(|&event| name(event));
    if let Some(wanted) = &options.event {
        let names: Vec<&str> = events.iter().map(|&event| name(event)).collect();
        events = vec![events[choose_event(&names, wanted)?]];
    }
    let share = |function: &Function| {
        let of_event = |&event: &usize| {
            let own: Weight =
                function.instructions.iter().map(|it| listing.weight(it, event)).sum();
            100.0 * own.period as f64 / listing.events[event].whole as f64
        };
        events.iter().map(of_event).fold(0.0, f64::max)
    };
    let mut functions: Vec<(f64, &Function)> =
        listing.functions.iter().map(|it| (share(it), it)).collect();
    functions.retain(|(share, _)| options.percent_limit.is_none_or(|limit| *share >= limit));
    functions.sort_by(|a, b| b.0.total_cmp(&a.0));

    if options.is_partial {
        writeln!(out, "{PARTIAL}")?;
    }
    for event in listing.events.iter().filter(|event| event.lost != 0) {
        writeln!(out, "# Lost: {} samples of {}", event.lost, listing.name(event.name))?;
    }
    if functions.is_empty() {
        writeln!(out, "# No functions")?;
    }
    let short = |function: &Function| shorten(listing.text(function.sym).unwrap_or(UNKNOWN));
    let mut namesakes: HashMap<_, usize> = HashMap::default();
    functions.iter().for_each(|(_, function)| *namesakes.entry(short(function)).or_default() += 1);
    Ok(write_in_parallel(out, functions.len(), 16, |index, out| {
        let function = functions[index].1;
        let figures = Figures::new(listing, &events, function, options.shown, &options.look);
        let page = Page {
            listing,
            function,
            options,
            glyphs: if options.ascii { &gutter::ASCII } else { &gutter::UNICODE },
            weights: function.instructions.chunks(1).map(|one| figures.sum(one)).collect(),
            figures,
            loops: Loops::new(&function.instructions),
            has_namesake: namesakes[&short(function)] > 1,
        };
        out.extend(if index == 0 { &b""[..] } else { b"\n\n" });
        page.write(out)
    })?)
}

impl Page<'_> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_heading(out)?;
        self.write_summary(out)?;
        let items = self.items();
        let shown = items.iter().filter_map(|item| match item {
            Item::Instruction(place) if !self.options.raw => {
                Some(&self.function.instructions[*place])
            }
            _ => None,
        });
        self.write_legend(out, shown)?;
        writeln!(out)?;
        self.write_code(out, &items)
    }
}
