//! What the screen shows, and what keys do to it. Nothing here waits.

pub mod app;
mod editing;
mod features;
mod flame;
mod help;
mod keys;
mod listing;
mod paint;
mod prompt;
pub mod screen;
mod table;
mod view;

use anyhow::Result;

use self::app::App;
use crate::message::Message;

/// Acts on a message, and then on the keys that were waiting for it.
pub fn handle(app: &mut App, message: Message) -> Result<()> {
    match message {
        Message::Key(key) => keys::press(app, key),
        Message::Warning(text) => app.warn(text),
        Message::Answer(answer) => app.show(answer),
        Message::Done(number, result) => app.finish_task(number, result),
        _ => {}
    }
    while !app.is_busy() && app.request.is_none() {
        let Some(key) = app.typed_ahead.pop_front() else { break };
        keys::act(app, key);
    }
    app.refresh_listing()
}
