//! A profile on a terminal's screen: a live top, a browser of call trees, and listings.
//!
//! One thread reads the input, one sums it and lays it out (`data`), and the caller's draws and
//! takes keys (`ui`). Whatever opens an object gets a thread of its own. They share only messages.

mod data;
mod message;
mod options;
mod search;
mod session;
mod terminal;
mod ui;

pub use self::message::Feed;
pub use self::options::{Options, Style};
pub use self::session::{Ending, view};
pub use self::terminal::Terminal;
