//! The functions and the loops of the page's listings, by weight.

use std::io::Write;

use anyhow::Result;

use super::markup::Escaped;
use crate::listing::{FunctionListing, ListingLayout};

/// Writes the index of these functions, which are the first of the layout.
pub(super) fn write_index(
    out: &mut dyn Write,
    layout: &ListingLayout,
    functions: &[FunctionListing],
) -> Result<()> {
    writeln!(out, r#"<nav id="index" class="card" aria-label="Index"><div><h2>Functions</h2>"#)?;
    let mut loops = Vec::new();
    for (number, (function, entry)) in functions.iter().zip(&layout.functions).enumerate() {
        write_entry(
            out,
            &format!("f{number}"),
            entry.share,
            (&function.name, entry.sym),
            &function.object,
        )?;
        for spot in function.summary.iter().filter(|spot| spot.header.is_some()) {
            let parts = spot.figures.iter().zip(&function.columns);
            let share =
                parts.map(|(it, column)| it.percent * column.share / 100.0).fold(0.0, f64::max);
            loops.push((
                share,
                format!("f{number}-{}", spot.position),
                (&*function.name, entry.sym),
                &spot.text,
            ));
        }
    }
    writeln!(out, "</div>")?;
    if !loops.is_empty() {
        writeln!(out, "<div><h2>Loops</h2>")?;
        loops.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (share, id, function, text) in loops {
            write_entry(out, &id, share, function, text)?;
        }
        writeln!(out, "</div>")?;
    }
    Ok(writeln!(out, "</nav>")?)
}

fn write_entry(
    out: &mut dyn Write,
    id: &str,
    share: f64,
    (name, full): (&str, Option<&str>),
    more: &str,
) -> Result<()> {
    let full = full.filter(|&full| full != name).map(|it| format!(r#" title="{}""#, Escaped(it)));
    let full = full.unwrap_or_default();
    let figure = if share == 0.0 { String::new() } else { format!("{share:.2}%") };
    Ok(writeln!(
        out,
        r##"<a href="#{id}"><b style="--share:{share:.0}%">{figure}</b><span{full}>{}</span><small>{}</small></a>"##,
        Escaped(name),
        Escaped(more)
    )?)
}
