//! Puts a user's text into a page so that it cannot act on it.

use std::fmt;

use html_escape::encode_double_quoted_attribute;
use perfpipe_table::printable;

use perfpipe_analysis::Label;

use crate::flame::Subject;

/// Text for an element or a quoted attribute.
pub(super) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&encode_double_quoted_attribute(&printable(self.0)))
    }
}

pub(super) fn color([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// The names of a flame graph's colours.
pub(super) fn color_key(subject: Subject, labels: &[Label]) -> Vec<(&'static str, String)> {
    subject.key(labels).into_iter().map(|(name, rgb)| (name, color(rgb))).collect()
}
