//! Tables of any kinds as one HTML file, which needs nothing else.
//!
//! The summaries and listings are markup. The tables and stacks are data for the scripts in
//! `page/`, which draw them and sum what a selection leaves.

mod diff;
mod facts;
mod function;
mod index;
mod listings;
mod markup;
mod periods;
mod profile;
mod program;
mod stacks;
mod table;

use std::io::Write;

use anyhow::Result;
use perfpipe_analysis::{Folded, Report, Timeline};
use serde::Serialize;

use self::diff::DiffFlame;
use self::listings::ListingsMarkup;
use self::markup::Escaped;
use self::profile::ProfileData;
use self::table::TableData;
use crate::embed::{self, write_data};
use crate::flame::outline;
use crate::{Listing, ListingOptions, TextOptions};

const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/numbers.js"),
    include_str!("page/state.js"),
    include_str!("page/branches.js"),
    include_str!("page/stacks.js"),
    include_str!("page/table.js"),
    include_str!("page/lanes.js"),
    include_str!("page/timeline.js"),
    include_str!("page/waits.js"),
    include_str!("page/functions.js"),
    include_str!("page/flame.js"),
    include_str!("page/cursor.js"),
    include_str!("page/code.js"),
    include_str!("page/main.js"),
);

/// Nothing may be fetched, sent or framed, whatever the page came to hold.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      img-src data:; base-uri 'none'; form-action 'none'";

/// The bytes that data and listings may take together, which leaves a page under 15 MB.
const BUDGET: usize = 14_500_000;

/// The lines of listings that a browser parses within a second. Many samples take half its time.
const MOST_LINES: usize = 32_000;
const MANY_SAMPLES: i64 = 100_000;

/// What a page shows. Each part that is there gets its views.
#[derive(Default)]
pub struct Contents {
    pub timeline: Option<Timeline>,
    pub report: Option<Report>,
    pub diff: Option<Report>,
    /// The diff's stacks, for each event.
    pub diff_stacks: Vec<Folded>,
    pub listing: Option<Listing>,
}

#[derive(Clone, Debug, Default)]
pub struct HtmlOptions {
    pub title: Option<String>,
    /// For tables, and what all views share: the event, the limit and the length of names.
    pub tables: TextOptions,
    /// Its switches are how the page opens, but `no_source` leaves the source out.
    pub listing: ListingOptions,
    /// Flame graphs open with their stacks reversed.
    pub reverse: bool,
}

/// `Data` in `page/data.js`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    percent_limit: f64,
    switches: Switches,
    profile: Option<&'a ProfileData>,
    report: Option<&'a TableData>,
    diff: Option<&'a TableData>,
    diff_flames: &'a [DiffFlame],
}

#[derive(Serialize)]
struct Switches {
    reverse: bool,
    raw: bool,
    cold: bool,
    source: bool,
}

impl Data<'_> {
    fn to_markup(&self) -> Result<Vec<u8>> {
        let mut markup = Vec::new();
        write_data(&mut markup, self, self.profile.map_or(&[], |it| &it.stacks.columns))?;
        Ok(markup)
    }
}

impl Switches {
    fn new(options: &HtmlOptions) -> Self {
        let ListingOptions { raw, unfold, no_source, .. } = options.listing;
        Self { reverse: options.reverse, raw, cold: unfold, source: !no_source }
    }
}

/// Writes the page.
pub fn write_html(out: &mut dyn Write, contents: &Contents, options: &HtmlOptions) -> Result<()> {
    let shared = &options.tables;
    let samples = contents.timeline.iter().flat_map(|it| &it.events).map(|it| it.weight.count);
    let lines = if samples.sum::<i64>() > MANY_SAMPLES { MOST_LINES / 2 } else { MOST_LINES };
    let code = contents
        .listing
        .as_ref()
        .map(|it| ListingsMarkup::new(it, &options.listing, lines))
        .transpose()?;
    let code = code.as_ref();
    let table =
        |report: &Option<_>| report.as_ref().map(|it| TableData::new(it, shared, code)).transpose();
    let (report, diff) = (table(&contents.report)?, table(&contents.diff)?);
    let mut profile =
        contents.timeline.as_ref().map(|it| ProfileData::new(it, shared, code)).transpose()?;

    let room = BUDGET.saturating_sub(code.map_or(0, |code| code.markup.len()));
    let flames: Vec<_> = contents.diff_stacks.iter().map(|it| DiffFlame::new(it, shared)).collect();
    let data = loop {
        let data = Data {
            percent_limit: shared.percent_limit.unwrap_or(0.0),
            switches: Switches::new(options),
            profile: profile.as_ref(),
            report: report.as_ref(),
            diff: diff.as_ref(),
            diff_flames: &flames,
        };
        let data = data.to_markup()?;
        let part = room as f64 / data.len() as f64;
        let both = profile.as_mut().zip(contents.timeline.as_ref()).filter(|_| part < 1.0);
        if !both.is_some_and(|(profile, timeline)| profile.stacks.shrink(timeline, part)) {
            break data;
        }
    };

    let usual = || match &profile {
        Some(profile) => profile.title(),
        None if diff.is_some() => "Difference between profiles".to_owned(),
        None if report.is_some() => "Profile".to_owned(),
        None => "Annotated code".to_owned(),
    };
    write_head(out, &options.title.clone().unwrap_or_else(usual), shared)?;
    writeln!(out, "<main>")?;
    if let Some((profile, timeline)) = profile.as_ref().zip(contents.timeline.as_ref()) {
        writeln!(out, r#"<section id="profile">"#)?;
        profile.write(out, timeline)?;
        writeln!(out, "</section>")?;
    }
    for (id, table) in [("report", &report), ("diff", &diff)] {
        if let Some(table) = table {
            writeln!(out, r#"<section id="{id}">"#)?;
            table.write(out)?;
            writeln!(out, "</section>")?;
        }
    }
    out.write_all(code.map_or(&[], |code| &code.markup))?;
    writeln!(out, "</main>")?;
    out.write_all(&data)?;
    let scripts = [embed::SCRIPT, outline::SCRIPT, SCRIPT].concat();
    Ok(writeln!(out, "<script>\n{scripts}</script>\n</body>\n</html>")?)
}

/// Writes what comes before the views, with the notes that concern them all.
fn write_head(out: &mut dyn Write, title: &str, options: &TextOptions) -> Result<()> {
    write!(
        out,
        include_str!("page/head.html"),
        title = Escaped(title),
        policy = POLICY,
        style = STYLE
    )?;
    if options.is_partial {
        facts::write_note(out, "Partial: the input was truncated, so this is only what arrived.")?;
    }
    if let Some(limit) = options.percent_limit.filter(|&limit| limit > 0.0) {
        facts::write_note(out, &format!("What has less than {limit}% is not shown."))?;
    }
    Ok(())
}
