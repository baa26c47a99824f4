//! What keys do while the prompt is open, and the searches that it starts.

use anyhow::{Result, ensure};
use perfpipe_analysis::keys;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::App;
use super::prompt::{Prompt, PromptKind};
use crate::options::Style;
use crate::search::Search;

pub(super) fn edit(app: &mut App, mut prompt: Prompt, key: KeyEvent) -> Result<()> {
    let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
    match key.code {
        KeyCode::Char('u') if is_control => prompt.text.clear(),
        KeyCode::Char(typed) if !is_control => prompt.text.push(typed),
        KeyCode::Backspace | KeyCode::Char('h') => _ = prompt.text.pop(),
        KeyCode::Esc => prompt.text.clear(),
        _ => {}
    }
    let (kind, text) = (prompt.kind, prompt.text.clone());
    let is_done = matches!(key.code, KeyCode::Enter | KeyCode::Esc);
    app.prompt = (!is_done).then_some(prompt);
    match kind {
        PromptKind::Search if app.listings.is_empty() => search(app, &text),
        _ if !is_done || text.is_empty() => Ok(()),
        PromptKind::Search => {
            app.listing_search = Search::new(&text);
            find_in_listing(app, true)
        }
        PromptKind::Keys => {
            let words = text.split([',', ' ']).filter(|word| !word.is_empty());
            let keys = keys::resolve(words, &app.schema.columns)?;
            ensure!(!keys.is_empty(), "name a key, such as dso");
            app.ask(|query| (query.keys, query.style) = (keys, Style::Perf))
        }
    }
}

pub(super) fn search(app: &mut App, text: &str) -> Result<()> {
    if app.query.search_text == text {
        return Ok(());
    }
    app.ask(|query| (query.search_text, query.search) = (text.to_owned(), Search::new(text)))
}

pub(super) fn find_in_listing(app: &mut App, is_forward: bool) -> Result<()> {
    if let Some((view, search)) = app.listings.last_mut().zip(app.listing_search.as_ref()) {
        ensure!(view.find(search, is_forward, &app.listing_options)?, "no line matches");
    }
    Ok(())
}
