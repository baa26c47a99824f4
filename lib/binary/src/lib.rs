//! Finds the object that was sampled and reads its symbols, lines, unwind tables and code.
//!
//! A profile describes an object with an [`ObjectId`]. A [`Finder`] turns that into [`Names`],
//! [`UnwindTables`] or [`ObjectCode`], and only ever from a file with the same identity: when there
//! is none, the answer is a [`Miss`] that says why. The sources use [`identify`], [`Cache`] and
//! [`kernel`] to record what a later stage will need.

mod cache;
mod code;
mod demangle;
mod dwarf;
mod elf;
mod files;
mod find;
mod fingerprint;
mod function;
mod hex;
mod id;
pub mod intervals;
mod jit_object;
mod kallsyms;
pub mod kernel;
mod mapping;
mod miss;
mod names;
mod object_names;
mod symbols;
mod unpack;
mod unwind;
mod vdso;

pub use bytes::Bytes;
pub use cache::Cache;
pub use code::{LandingPad, ObjectCode, Owner, Sources};
pub use dwarf::{Storage, Variables};
pub use elf::{Machine, Segment};
pub use files::open_regular;
pub use find::{Debuginfod, FileHistory, Finder, Search, Stores};
pub use fingerprint::Fingerprint;
pub use function::Function;
pub use hex::leading_hex;
pub use id::{FileId, ObjectId, ObjectKind, ParseFileIdError, identify, is_jitdump};
pub use jit_object::{JitObject, JitSymbol, SampledSymbol};
pub use mapping::{has_a_file_shrunk, map_part};
pub use miss::Miss;
pub use names::{Detail, Location, Names, SourceFrame, Symbol};
pub use unwind::{Section, UnwindTables};
pub use vdso::{vdso_build_id, vdso_image};

/// Objects are loaded and queried in parallel.
const _: () = {
    const fn sent<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    sent::<Names>();
    shared::<(Finder, Cache, UnwindTables, ObjectCode)>();
};
