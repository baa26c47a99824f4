//! Regular expressions, and tests of text that run once for each distinct string.

use anyhow::{Result, anyhow};
use perfpipe_table::intern::Strings;
use perfpipe_table::view::Text;
use regex::Regex;

/// A regular expression, or in one line what is wrong with it.
pub fn regex(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        anyhow!("{cause} in the regular expression; put \\ before a sign that is meant as text")
    })
}

/// What a test said of each text, so that it runs once for each in all batches.
#[derive(Default)]
pub(crate) struct MatchCache {
    texts: Strings,
    results: Vec<bool>,
}

impl MatchCache {
    /// Whether the test holds for each entry of the column's dictionary.
    pub fn matches(&mut self, column: Text, test: impl Fn(&str) -> bool) -> Vec<bool> {
        let result = |text| {
            let id = self.texts.intern(text) as usize;
            if id == self.results.len() {
                self.results.push(test(text));
            }
            self.results[id]
        };
        column.dictionary().map(result).collect()
    }
}
