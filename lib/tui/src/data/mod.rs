//! Keeps the rows, and turns them into what the screen asks for.

mod branches;
mod code;
mod engine;
mod flame;
mod lines;
mod profile;
mod query;
mod running;
mod select;
mod store;
mod tally;

pub use self::branches::Branches;
pub use self::code::{Code, Target};
pub use self::engine::{Answer, Stream, serve};
pub use self::flame::Flame;
pub use self::lines::Lines;
pub use self::profile::Profile;
pub use self::query::{Direction, Query, RowId};
pub use self::select::{Scope, Zoom};
