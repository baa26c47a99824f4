//! A flame graph in one SVG file, which needs nothing else to zoom and to search.

mod layout;
pub(crate) mod outline;
mod subject;

use std::io::Write;

use anyhow::Result;
use html_escape::encode_text;
use perfpipe_analysis::Folded;
use perfpipe_table::printable;
use perfpipe_table::view::Weight;

pub use self::layout::{FlameBox, FlameLayout, drawn_name, flame_root_keys};
use self::outline::Outline;
pub use self::subject::Subject;
use crate::embed::{self, push_column, write_data};
use crate::look::elide;
use crate::numbers::losses;

const STYLE: &str = include_str!("flame.css");
const SCRIPT: &str = concat!(include_str!("header.js"), include_str!("flame.js"));

/// In pixels. The width only decides how much of each name shows where scripts do not run.
const WIDTH: f64 = 1200.0;
const ROW: usize = 17;
const TOP: usize = 96;
const BOTTOM: usize = 10;
const CHARACTER: f64 = 7.3;

const KEYS: &str = "Flame graph. The arrows move, Enter zooms, and Escape zooms out.";

#[derive(Clone, Debug, Default)]
pub struct FlameOptions {
    pub subject: Subject,
    pub title: Option<String>,
    /// Frames below this percentage are left out. By default, those under a ninth of a pixel.
    pub percent_limit: Option<f64>,
    /// Hangs the graph from the top, as suits stacks that were reversed.
    pub hanging: bool,
    pub full_names: bool,
    /// Says that the input was truncated.
    pub is_partial: bool,
}

/// Writes the stacks as a flame graph, with siblings in the order of their names.
pub fn write_flame_graph(
    out: &mut dyn Write,
    folded: &Folded,
    options: &FlameOptions,
) -> Result<()> {
    let tree = folded.tree(options.percent_limit.unwrap_or(0.01));
    let layout = FlameLayout::new(&tree, folded.labels(), options.subject, options.full_names);
    let (rows, total) = (layout.rows, layout.total());
    let full_period = options.subject.full_period(total, folded.given_total);
    let height = TOP + rows * ROW + BOTTOM;
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">"#)?;
    writeln!(out, r##"<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>"##)?;
    writeln!(
        out,
        r#"<svg id="frames" x="0.5%" width="99%" height="{height}" tabindex="0" role="application" aria-label="{KEYS}">"#
    )?;
    for frame in &layout.boxes {
        let row = if options.hanging { frame.depth } else { rows - 1 - frame.depth };
        let figures = options.subject.figures(frame.weight, full_period, folded.unit);
        write_frame(out, frame, &figures, total, TOP + row * ROW)?;
    }
    writeln!(out, "</svg>")?;
    write_header(out, folded, (total, full_period), options)?;
    let (Outline { names, walk, periods }, mut columns) =
        (Outline::new(folded, options.full_names), Vec::new());
    push_column(&mut columns, walk.iter().map(|&it| it.into()));
    push_column(&mut columns, periods.iter().copied());
    let searched = if options.subject == Subject::Diff { total.period } else { full_period };
    write_data(out, &(names, searched), &columns)?;
    let scripts = [embed::SCRIPT, outline::SCRIPT, SCRIPT].concat();
    Ok(writeln!(out, "<script><![CDATA[\n{scripts}]]></script>\n</svg>")?)
}

/// Drops the outer scopes that do not fit, or all of C++ would read `std::…`.
fn without_scopes(mut name: &str, room: usize) -> &str {
    let is_scope = |it: &str| it.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    while let Some((_, rest)) =
        name.split_once("::").filter(|it| name.len() > room && is_scope(it.0))
    {
        name = rest;
    }
    name
}

fn xml(text: &str) -> String {
    encode_text(&printable(text)).into_owned()
}

/// The heading, the search box and the key to the colours, which the script keeps in view and fits
/// to the window. Each has its own line, so that they do not overlap where no script runs.
fn write_header(
    out: &mut dyn Write,
    folded: &Folded,
    (total, full_period): (Weight, i64),
    options: &FlameOptions,
) -> Result<()> {
    let usual = match options.subject {
        Subject::Diff => "Differential flame graph",
        _ if options.hanging => "Reversed flame graph",
        _ => "Flame graph",
    };
    let title = xml(options.title.as_deref().unwrap_or(usual));
    let lost = losses(folded.losses, full_period as f64);
    let partial = if options.is_partial { ". Partial: the input was truncated" } else { "" };
    let summary = xml(&options.subject.summary(folded, total, full_period));
    write!(
        out,
        r##"<g id="bar">
<rect id="backdrop" width="100%" height="{TOP}" fill="#fff"/>
<text id="heading" x="0.5%" y="24">{title}</text>
<text id="summary" x="0.5%" y="46">{summary}{lost}{partial}</text>
<foreignObject id="search-box" y="6" width="0" height="26"><input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search (regular expression)" aria-label="Search"/></foreignObject>
<text id="reset" visibility="hidden" tabindex="0" role="button">Reset zoom</text>
<text id="matched" text-anchor="end" role="status"></text>
<g role="status"><text id="details" x="0.5%"></text><text id="figures" x="0.5%"></text></g>
<g id="key">
"##
    )?;
    let mut x = 6;
    for (name, [r, g, b]) in options.subject.key(folded.labels()) {
        writeln!(
            out,
            r#"<g transform="translate({x} 66)"><circle cx="6" cy="-4" r="6" fill="rgb({r},{g},{b})"/><text x="16">{name}</text></g>"#
        )?;
        x += 30 + (name.len() as f64 * CHARACTER) as usize;
    }
    Ok(writeln!(out, "</g></g>")?)
}

fn write_frame(
    out: &mut dyn Write,
    frame: &FlameBox,
    figures: &str,
    total: Weight,
    y: usize,
) -> Result<()> {
    let period = frame.weight.period;
    let percent = |period: i64| 100.0 * period as f64 / total.period.max(1) as f64;
    let (x, width) = (percent(frame.start), percent(period));
    let (full, short) = (&frame.full_name, &frame.name);
    let room = ((WIDTH * width / 100.0 - 6.0) / CHARACTER) as usize;
    let text = if room < 5.min(short.len()) {
        String::new()
    } else {
        xml(&elide(without_scopes(short, room), room))
    };
    let shown = match short == full {
        true => String::new(),
        false => format!(r#" data-name="{}""#, xml(short).replace('"', "&quot;")),
    };
    let [r, g, b] = frame.color;
    Ok(writeln!(
        out,
        r#"<g data-start="{}" data-period="{period}" data-depth="{}"{shown}><title>{} ({figures})</title><rect x="{x:.4}%" y="{y}" width="{width:.4}%" height="{}" fill="rgb({r},{g},{b})"/><text x="{x:.4}%" dx="3" y="{}">{text}</text></g>"#,
        frame.start,
        frame.depth,
        xml(full),
        ROW - 1,
        y + 12,
    )?)
}
