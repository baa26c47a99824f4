//! Puts styled text on the screen, and keeps a cursor in view.

use std::ops::Range;

use anstyle::Effects;
use perfpipe_render::StyledText;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: anstyle::Style = anstyle::Style::new();
pub const BOLD: anstyle::Style = PLAIN.bold();

pub fn plain(text: impl Into<String>) -> StyledText {
    (text.into(), PLAIN)
}

fn converted(style: anstyle::Style) -> Style {
    let effects = [
        (Effects::BOLD, Modifier::BOLD),
        (Effects::DIMMED, Modifier::DIM),
        (Effects::UNDERLINE, Modifier::UNDERLINED),
        (Effects::INVERT, Modifier::REVERSED),
    ];
    let modifiers = effects.into_iter().filter(|it| style.get_effects().contains(it.0));
    let styled = modifiers.fold(Style::new(), |styled, it| styled.add_modifier(it.1));
    match style.get_fg_color() {
        Some(anstyle::Color::Ansi(color)) => styled.fg(Color::Indexed(color as u8)),
        _ => styled,
    }
}

/// Writes a line of an area, as far as it fits. A selected one is a bar without colours.
pub fn put(buffer: &mut Buffer, area: Rect, line: usize, spans: &[StyledText], is_selected: bool) {
    if line >= usize::from(area.height) {
        return;
    }
    let (mut x, y) = (area.x, area.y + line as u16);
    for (text, style) in spans {
        let style = converted(if is_selected {
            PLAIN.effects(style.get_effects() - Effects::DIMMED)
        } else {
            *style
        });
        x = buffer.set_stringn(x, y, text, usize::from(area.right().saturating_sub(x)), style).0;
    }
    if is_selected {
        buffer.set_style(Rect { y, height: 1, ..area }, Modifier::REVERSED);
    }
}

/// Text in lines of at most this many characters, broken at spaces.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= width => {
                *line = format!("{line} {word}");
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// A position in a list that may be longer than the screen.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub at: usize,
    top: usize,
    height: usize,
    /// Whether it has jumped, and so goes to the middle if it is out of sight.
    has_jumped: bool,
}

impl Cursor {
    /// Takes a key that moves through a list of this length, or tells that it is none.
    pub fn take_key(&mut self, key: KeyCode, length: usize) -> bool {
        let page = self.page();
        (self.at, self.top) = match key {
            KeyCode::Up => (self.at.saturating_sub(1), self.top),
            KeyCode::Down => (self.at + 1, self.top),
            KeyCode::PageUp => (self.at.saturating_sub(page), self.top.saturating_sub(page)),
            KeyCode::PageDown => (self.at + page, self.top + page),
            KeyCode::Home | KeyCode::Char('g') => (0, 0),
            KeyCode::End | KeyCode::Char('G') => (length, self.top),
            _ => return false,
        };
        self.at = self.at.min(length.saturating_sub(1));
        true
    }

    /// How far a page's key moves, which leaves one line in sight.
    pub fn page(&self) -> usize {
        self.height.max(2) - 1
    }

    pub fn jump(&mut self, to: usize) {
        (self.at, self.has_jumped) = (to, true);
    }

    /// Goes with its item to a new position in the list, and stays where it is on the screen.
    pub fn follow(&mut self, to: usize) {
        self.top = to.saturating_sub(self.at.saturating_sub(self.top));
        self.at = to;
    }

    /// The items that a screen of this height shows.
    pub fn window(&mut self, length: usize, height: u16) -> Range<usize> {
        self.height = usize::from(height).max(1);
        self.at = self.at.min(length.saturating_sub(1));
        let margin = (self.height / 6).min(3);
        let in_sight = self.top + margin..(self.top + self.height).saturating_sub(margin);
        if std::mem::take(&mut self.has_jumped) && !in_sight.contains(&self.at) {
            self.top = self.at.saturating_sub(self.height / 2);
        }
        let lowest = (self.at + margin + 1).saturating_sub(self.height);
        self.top = self.top.min(self.at.saturating_sub(margin)).max(lowest);
        self.top = self.top.min(length.saturating_sub(self.height));
        self.top..length.min(self.top + self.height)
    }
}
