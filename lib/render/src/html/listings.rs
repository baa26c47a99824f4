//! Listings as markup, all on one page, so that the browser's own search finds their lines.

use std::io::{self, Write};

use anyhow::Result;
use foldhash::HashMap;

use super::facts::{Facts, write_note};
use super::function::FunctionMarkup;
use super::index::write_index;
use crate::listing::{EventLosses, ListingLayout};
use crate::numbers::{counted_in_groups, grouped, unsampled_share};
use crate::{Listing, ListingOptions};

/// The hottest functions of a listing. The nth has the id `fN`, and its lines `fN-POSITION`.
pub(super) struct ListingsMarkup {
    pub markup: Vec<u8>,
    /// The numbers and objects of the functions of each name.
    by_name: HashMap<String, Vec<(usize, Option<String>)>>,
}

impl ListingsMarkup {
    /// In about this many lines, of which cold blocks get a quarter and what else is left.
    pub fn new(listing: &Listing, options: &ListingOptions, most_lines: usize) -> Result<Self> {
        let most_instructions = Some(most_lines / 2);
        let simple =
            ListingOptions { raw: false, unfold: false, most_instructions, ..options.clone() };
        let raw = ListingOptions { raw: true, unfold: true, no_source: true, ..options.clone() };
        let (layout, raw) =
            (ListingLayout::new(listing, &simple)?, ListingLayout::new(listing, &raw)?);
        let (mut functions, mut lines) = (Vec::new(), 0);
        while functions.len() < layout.functions.len() && lines < most_lines * 3 / 4 {
            let function = layout.lay_out(functions.len(), &[]);
            lines += function.lines.len() + function.summary.len() + 4;
            functions.push(function);
        }
        let mut code = Self { markup: Vec::new(), by_name: HashMap::default() };
        for (number, entry) in layout.functions[..functions.len()].iter().enumerate() {
            if let Some(sym) = entry.sym {
                code.by_name
                    .entry(sym.into())
                    .or_default()
                    .push((number, entry.dso.map(Into::into)));
            }
        }

        let (mut articles, mut without_cold) = (Vec::new(), 0);
        for (number, function) in functions.iter().enumerate() {
            let cold: usize = function.cold_runs.iter().map(|run| run.len() * 5 / 4).sum();
            let starts: Vec<usize> = function.cold_runs.iter().map(|run| run.start).collect();
            let unfolded =
                (cold > 0 && lines + cold <= most_lines).then(|| layout.lay_out(number, &starts));
            lines += if unfolded.is_some() { cold } else { 0 };
            without_cold += usize::from(cold > 0 && unfolded.is_none());
            let dso = layout.functions[number].dso;
            let callee = |sym: &str, sampled: Option<&str>, address| match sampled {
                Some(_) if sampled != dso || Option::is_none(&address) => code.find(sampled, sym),
                _ => code.callee(&layout, dso, sym, address),
            };
            let legend = unfolded.as_ref().unwrap_or(function).legend.clone();
            let article = FunctionMarkup::new(
                number,
                function,
                unfolded.map(|it| it.lines),
                raw.lay_out(number, &[]),
                options.look.levels,
                &callee,
            );
            article.write(&mut articles, layout.functions[number].sym, &legend)?;
        }

        let mut markup = Vec::new();
        writeln!(markup, r#"<section id="code">"#)?;
        write_summary(&mut markup, &layout, functions.len(), without_cold)?;
        writeln!(markup, r#"<div class="panes">"#)?;
        write_index(&mut markup, &layout, &functions)?;
        writeln!(markup, r#"<div id="listings" class="card">"#)?;
        markup.extend(articles);
        writeln!(markup, "</div></div></section>")?;
        Ok(Self { markup, ..code })
    }

    /// The number of the function that a jump or a call in the object `from` leads to.
    fn callee(
        &self,
        layout: &ListingLayout,
        from: Option<&str>,
        sym: &str,
        address: Option<u64>,
    ) -> Option<usize> {
        let namesakes = self.by_name.get(sym.strip_suffix("@plt").unwrap_or(sym))?;
        let has_address = |number: usize| {
            address.and_then(|it| layout.functions[number].position_of(it)).is_some()
        };
        let here =
            namesakes.iter().find(|(number, dso)| dso.as_deref() == from && has_address(*number));
        let elsewhere =
            || namesakes.iter().find(|(_, dso)| sym.ends_with("@plt") || dso.as_deref() != from);
        here.or_else(elsewhere).map(|&(number, _)| number)
    }

    /// The number of the hottest function of this name, in this object if one is given.
    pub fn find(&self, dso: Option<&str>, sym: &str) -> Option<usize> {
        let mut namesakes = self.by_name.get(sym)?.iter();
        namesakes.find(|it| dso.is_none() || it.1.as_deref() == dso).map(|it| it.0)
    }
}

fn write_summary(
    out: &mut dyn Write,
    layout: &ListingLayout,
    kept: usize,
    without_cold: usize,
) -> io::Result<()> {
    let mut lossy = Facts::default();
    for EventLosses { event, losses, total, unit } in layout.losses() {
        if losses.lost != 0 {
            lossy.add(&format!("Lost of {event}"), grouped(losses.lost));
        }
        if losses.unsampled != 0 {
            let share = unsampled_share(losses.unsampled, total as f64);
            let value = match unit {
                Some(unit) => format!("{} ({share:.2}%)", unit.format(losses.unsampled)),
                None => format!("{share:.2}%"),
            };
            lossy.add(&format!("Unsampled of {event}"), value);
        }
    }
    if layout.losses().next().is_some() {
        lossy.write(out)?;
    }
    let rest = &layout.functions[kept..];
    let mut omissions = Vec::new();
    if let Some(first) = rest.first() {
        let functions = counted_in_groups(rest.len(), "function");
        omissions.push(match first.share {
            0.0 => format!("{functions} at its end"),
            share => format!("{functions} with {share:.2}% or less"),
        });
    }
    if without_cold > 0 {
        omissions
            .push(format!("the cold blocks of {}", counted_in_groups(without_cold, "function")));
    }
    if layout.functions.is_empty() {
        write_note(out, "No functions.")?;
    } else if !omissions.is_empty() {
        let omissions = omissions.join(", and ");
        let hint = "To see all of one, name it with pannotate --symbol.";
        write_note(out, &format!("To keep this page small, it leaves out {omissions}. {hint}"))?;
    }
    Ok(())
}
