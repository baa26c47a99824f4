//! The work of each command.

mod aggregate;
mod annotate;
mod compare;
mod count;
mod filter;
mod fold;
mod import;
mod print;
mod render;
mod sample;
mod stacks;
mod symbolize;
mod view;

pub use aggregate::Aggregate;
pub use annotate::Annotate;
pub use compare::Compare;
pub use count::Count;
pub use filter::FilterRows;
pub use fold::Fold;
pub use import::Import;
pub use print::Print;
pub use render::{Drawing, Medium, Render, Settings, Style};
pub use sample::Sample;
pub(crate) use symbolize::NOTABLE;
pub use symbolize::{LateNames, Symbolize};
pub use view::{ScreenHooks, View, WarningSink};
