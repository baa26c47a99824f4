//! How text is fitted to its output: its width, its colours, and the length of its names.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Text in one style.
pub type StyledText = (String, Style);

#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    /// The columns that lines should fit in.
    pub width: Option<usize>,
    pub color: bool,
    /// Keeps template arguments and parameters.
    pub full_names: bool,
    pub levels: Levels,
}

/// The percentages from which a line is red, and green. They are perf's by default.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    pub hot: f64,
    pub warm: f64,
}

impl Default for Levels {
    fn default() -> Self {
        Self { hot: 5.0, warm: 0.5 }
    }
}

impl Look {
    /// The colour of a percentage.
    pub fn heat(&self, percent: f64) -> Style {
        match percent {
            _ if !self.color => Style::new(),
            _ if percent >= self.levels.hot => AnsiColor::Red.on_default(),
            _ if percent >= self.levels.warm => AnsiColor::Green.on_default(),
            _ => Style::new(),
        }
    }

    /// Red for what grew, green for what shrank.
    pub(crate) fn change(&self, points: f64) -> Style {
        match points {
            _ if !self.color => Style::new(),
            0.5.. => AnsiColor::Red.on_default(),
            ..=-0.5 => AnsiColor::Green.on_default(),
            _ => Style::new(),
        }
    }

    pub fn strong(&self) -> Style {
        if self.color { Style::new().bold() } else { Style::new() }
    }

    pub fn faint(&self) -> Style {
        if self.color { Style::new().dimmed() } else { Style::new() }
    }
}

/// Appends the text between the style's escape sequences.
#[inline]
pub(crate) fn push_styled(out: &mut String, text: &str, style: Style) {
    match style.is_plain() {
        true => out.push_str(text),
        false => out.push_str(&format!("{style}{text}{style:#}")),
    }
}

#[inline]
pub(crate) fn push_spaces(out: &mut String, mut count: usize) {
    const SPACES: &str = "                                                                ";
    while count > SPACES.len() {
        out.push_str(SPACES);
        count -= SPACES.len();
    }
    out.push_str(&SPACES[..count]);
}

/// The columns that printable text takes.
pub fn columns_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// The text in at most `width` columns. It loses its middle: names differ at both ends.
pub fn elide(text: &str, width: usize) -> Cow<'_, str> {
    if columns_of(text) <= width {
        return text.into();
    }
    fn within(chars: impl Iterator<Item = char>, mut room: usize) -> usize {
        let fits =
            |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|it| room = it).is_some();
        chars.take_while(fits).map(char::len_utf8).sum()
    }
    let room = width.saturating_sub(1);
    let (head, tail) =
        (within(text.chars(), room / 2), within(text.chars().rev(), room - room / 2));
    format!("{}…{}", &text[..head], &text[text.len() - tail..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eliding_counts_columns_and_keeps_both_ends() {
        assert_eq!(elide("abcdefgh", 8), "abcdefgh");
        assert_eq!(elide("abcdefgh", 6), "ab…fgh");
        assert_eq!(elide("日本語の名前", 8), "日…名前");
    }
}
