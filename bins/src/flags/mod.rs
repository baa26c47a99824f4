//! The flags that several commands have, and the file of defaults under them.

pub mod annotation;
pub mod defaults;
pub mod events;
mod shared;
mod targets;

pub use self::shared::{
    Appearance, Common, GraphWords, Objects, ObjectsAndKernel, Style, TableDestination, Tables,
    duration, words,
};
pub use targets::{Targets, check_new_key, check_tags, tag};
