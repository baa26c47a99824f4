//! Finds the object that was sampled and reads its symbols, lines, unwind tables and code.
//!
//! A profile describes an object with an [`ObjectId`]. A [`Finder`] turns that into [`Names`],
//! [`UnwindTables`] or [`ObjectCode`], and only ever from a file with the same identity: when there
//! is none, the answer is a [`Miss`] that says why. psample and pimport use [`identify`], [`Cache`]
//! and [`kernel`] to record what a later stage will need.

mod build_id;
mod cache;
mod code;
mod decompress;
mod demangle;
mod dwarf;
mod elf;
mod fde;
mod file_id;
mod files;
mod find;
mod fingerprint;
mod function;
mod go;
mod hex;
mod identify;
mod image;
mod installed;
pub mod intervals;
mod jit_object;
mod kallsyms;
pub mod kernel;
mod layout;
mod location;
mod mapping;
mod member;
mod miss;
mod names;
mod object_id;
mod object_names;
mod path_text;
mod program;
mod raw_name;
mod symbols;
mod unwind_tables;
mod vdso;

pub use bytes::Bytes;
pub use cache::{Cache, parse_size};
pub use code::{DebugReader, FileOwner, LandingPad, ObjectCode, SymbolNames};
pub use demangle::NameStyle;
pub use dwarf::{FrameTable, Pointee, TypeId, TypeTable, VariableLocation, Variables};
pub use elf::{Machine, Segment};
pub use file_id::{FileId, ParseFileIdError};
pub use files::open_regular;
pub use find::{Debuginfod, FileHistory, Finder, Search, Stores};
pub use fingerprint::Fingerprint;
pub use function::Function;
pub use go::{GoFrame, GoTable};
pub use hex::leading_hex;
pub use identify::identify;
pub use image::LoadedFile;
pub use installed::has_debug_link;
pub use jit_object::{JitObject, JitSymbol, SampledSymbol};
pub use layout::Layout;
pub use location::{Detail, Location, SourceFrame, Symbol};
pub use mapping::Mapper;
pub use member::{CodeOffset, Member};
pub use miss::Miss;
pub use names::Names;
pub use object_id::{ObjectId, ObjectKind, is_jitdump, without_deleted};
pub use path_text::{escape_invalid, escape_path, unescape_path};
pub use program::Program;
pub use symbols::FOLDED;
pub use unwind_tables::{Section, UnwindTables};
pub use vdso::{vdso_build_id, vdso_image};

/// Objects are loaded and queried in parallel.
const _: () = {
    const fn sent<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    sent::<Names>();
    shared::<(Finder, Cache, UnwindTables, ObjectCode)>();
};
