//! What to show of a report, in any medium.

use std::io::Write;

use anyhow::Result;
use perfpipe_analysis::{Report, Section, UNKNOWN, choose_event};

use crate::fields::Fields;
use crate::graph_spec::GraphSpec;
use crate::look::Look;

pub(crate) const PARTIAL: &str = "# Partial: the input was truncated";

/// What to show of a report.
#[derive(Clone, Debug, Default)]
pub struct TextOptions {
    /// The one event to show.
    pub event: Option<String>,
    pub fields: Fields,
    /// Columns to order the rows by, ascending, before their weight.
    pub sort: Vec<String>,
    /// Rows below this percentage are left out.
    pub percent_limit: Option<f64>,
    pub graph: GraphSpec,
    /// Says that the input was truncated.
    pub is_partial: bool,
    pub look: Look,
}

impl TextOptions {
    pub(crate) fn sections<'a>(&self, report: &'a Report) -> Result<&'a [Section]> {
        let Some(wanted) = self.event.as_ref().filter(|_| !report.sections.is_empty()) else {
            return Ok(&report.sections);
        };
        let names: Vec<&str> = report.sections.iter().map(event_name).collect();
        Ok(std::slice::from_ref(&report.sections[choose_event(&names, wanted)?]))
    }

    /// Writes the lines that stand for, or before, all sections.
    pub(crate) fn write_notes(&self, out: &mut dyn Write, sections: &[Section]) -> Result<()> {
        if self.is_partial {
            writeln!(out, "{PARTIAL}")?;
        }
        if sections.is_empty() {
            writeln!(out, "# No samples")?;
        }
        Ok(())
    }
}

pub(crate) fn event_name(section: &Section) -> &str {
    section.event.as_deref().unwrap_or(UNKNOWN)
}
