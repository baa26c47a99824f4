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

/// The address of `_text` in this boot. `None` when addresses are hidden.
pub fn text_address() -> Option<u64> {
    // The kernel formats each line on demand, and the whole list takes it tens of milliseconds.
    // Only per-CPU variables come before the code.
    let mut first_code = None;
    for line in BufReader::new(File::open(KALLSYMS).ok()?).split(b'\n') {
        let line = line.ok()?;
        let Some(line) = KallsymsLine::parse(&line) else {
            continue;
        };
        if line.name == b"_text" {
            return Some(line.address).filter(|&address| address != 0);
        }
        if line.is_code()
            && (line.address == 0 || *first_code.get_or_insert(line.address) != line.address)
        {
            break;
        }
    }
    // Some architectures list no `_text`. The list's reader then starts from the same symbol.
    first_code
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
            match text_address() {
                Some(running) if running == *text => Ok(()),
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
