//! What the running kernel says about itself.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use object::Endianness;
use object::read::elf::NoteIterator;

use crate::elf::{Header32, build_id_in};
use crate::file_id::FileId;
use crate::kallsyms::KallsymsLine;
pub use crate::kallsyms::Module;
use crate::miss::Miss;
use crate::object_id::ObjectId;

pub(crate) const KALLSYMS: &str = "/proc/kallsyms";

/// The kernel's build id, in lower-case hex.
pub fn build_id() -> Option<String> {
    build_id_from("/sys/kernel/notes")
}

/// What `uname -r` prints.
pub fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

/// The address of [`origin`] in this boot.
pub fn text_address() -> Option<u64> {
    origin().map(|(_, address)| address)
}

/// The symbol that offsets in the running kernel count from, and its address. `None` when addresses
/// are hidden.
pub fn origin() -> Option<(&'static str, u64)> {
    let (mut first, mut name) = (None, "_text");
    for (address, symbol) in code_symbols() {
        if symbol == b"_text" {
            return Some(("_text", address));
        } else if *first.get_or_insert(address) != address {
            break;
        } else if symbol == b"_stext" {
            name = "_stext";
        }
    }
    // Some architectures list no `_text`. Without `_stext` either, the list's reader also takes the
    // first code for it.
    Some((name, first?))
}

/// The kernel formats each line on demand, and the whole list takes it tens of milliseconds. Only
/// per-CPU variables come before the code.
fn code_symbols() -> impl Iterator<Item = (u64, Vec<u8>)> {
    let lines = File::open(KALLSYMS).into_iter().flat_map(|it| BufReader::new(it).split(b'\n'));
    let symbols = lines.map_while(Result::ok).filter_map(|line| {
        let line = KallsymsLine::parse(&line).filter(|it| it.is_code() || it.name == b"_text")?;
        Some((line.address, line.name.to_vec()))
    });
    symbols.take_while(|symbol| symbol.0 != 0)
}

/// The loaded modules.
pub fn modules() -> Vec<Module> {
    let parse = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let name = fields.next()?;
        let size = fields.next()?.parse().ok()?;
        let start = u64::from_str_radix(fields.nth(3)?.strip_prefix("0x")?, 16).ok()?;
        let build_id = build_id_from(&format!("/sys/module/{name}/notes/.note.gnu.build-id"));
        Some(Module { name: name.to_owned(), start, size, build_id })
    };
    fs::read_to_string("/proc/modules").unwrap_or_default().lines().filter_map(parse).collect()
}

/// Whether an object without a build id was sampled in this very boot.
pub(crate) fn check_boot(id: &ObjectId) -> Result<(), Miss> {
    match &id.file_id {
        Some(FileId::Boot { release: sampled, text }) if *sampled == release() => {
            // A module's id does not say which of the two symbols the recording gave.
            let stext = || Some(code_symbols().find(|it| it.1 == b"_stext")?.0);
            match text_address() {
                Some(running) if running == *text || stext() == Some(*text) => Ok(()),
                Some(_) => Err(Miss::OtherKernel),
                None => Err(Miss::HiddenAddresses),
            }
        }
        _ => Err(Miss::OtherKernel),
    }
}

fn build_id_from(path: &str) -> Option<String> {
    let notes = fs::read(path).ok()?;
    let endian = Endianness::default();
    // Notes are the same in both classes.
    build_id_in(NoteIterator::<Header32>::new(endian, 4, &notes).ok()?, endian)
}
