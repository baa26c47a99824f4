//! Converts a column to another type, exactly or not at all.

mod exact;
mod kinds;
pub mod numbers;
pub(crate) mod text;
mod time;

pub use self::exact::strictly;
pub use self::kinds::{to_earlier_type, to_kind};
pub use self::time::{instant, is_duration, nanoseconds};
pub use crate::json::to_text;
