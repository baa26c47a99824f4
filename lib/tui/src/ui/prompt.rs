//! The line at the bottom that takes a search, or keys to sum by.

use anyhow::{Result, ensure};
use perfpipe_analysis::keys;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::App;
use crate::Style;
use crate::search::Search;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asking {
    Search,
    Keys,
}

pub struct Prompt {
    pub asking: Asking,
    pub text: String,
}

impl App {
    pub(super) fn edit(&mut self, mut prompt: Prompt, key: KeyEvent) -> Result<()> {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('u') if is_control => prompt.text.clear(),
            KeyCode::Char(typed) if !is_control => prompt.text.push(typed),
            KeyCode::Backspace | KeyCode::Char('h') => _ = prompt.text.pop(),
            KeyCode::Esc => prompt.text.clear(),
            _ => {}
        }
        let (asking, text) = (prompt.asking, prompt.text.clone());
        let is_done = matches!(key.code, KeyCode::Enter | KeyCode::Esc);
        self.prompt = (!is_done).then_some(prompt);
        match asking {
            Asking::Search if self.listings.is_empty() => self.search(&text),
            _ if !is_done || text.is_empty() => Ok(()),
            Asking::Search => {
                self.listing_search = Search::new(&text);
                self.find_in_listing(true)
            }
            Asking::Keys => {
                let words = text.split([',', ' ']).filter(|word| !word.is_empty());
                let keys = keys::resolve(words, &self.profile.columns)?;
                ensure!(!keys.is_empty(), "name a key, such as dso");
                self.ask(|query| (query.keys, query.style) = (keys, Style::Perf))
            }
        }
    }

    pub(super) fn search(&mut self, text: &str) -> Result<()> {
        if self.query.sought == text {
            return Ok(());
        }
        self.ask(|query| (query.sought, query.search) = (text.to_owned(), Search::new(text)))
    }

    pub(super) fn find_in_listing(&mut self, is_forward: bool) -> Result<()> {
        if let Some((view, search)) = self.listings.last_mut().zip(self.listing_search.as_ref()) {
            ensure!(view.find(search, is_forward, &self.listing_options)?, "no line matches");
        }
        Ok(())
    }
}
