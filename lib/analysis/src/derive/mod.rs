//! Computes the keys that the table of columns derives from other columns.

mod app_frame;
mod branches;
mod code_pages;
mod deriver;
mod source_files;
mod text_keys;
mod user_frame;

pub(crate) use self::deriver::Deriver;
pub(crate) use self::source_files::{base_name, suffixes};
