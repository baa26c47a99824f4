//! The memory of a running process.

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use perfpipe_counters::proc;

use crate::runtime::Process;

/// It is read through `/proc`, which neither stops the process nor waits for its `userfaultfd`, and
/// which never leads to another program's memory, even after an exec.
pub struct Memory {
    process: Process,
    /// What the frames are called in a warning.
    what: &'static str,
    file: OnceCell<Option<File>>,
}

impl Memory {
    pub fn new(process: &Process, what: &'static str) -> Self {
        Self { process: process.clone(), what, file: OnceCell::new() }
    }

    fn open(&self) -> Option<File> {
        let (Process { pid, shared, .. }, what) = (&self.process, self.what);
        let opened = File::open(format!("{}/mem", proc::live_folder(*pid)));
        // A process that is exiting is refused too, but has no root folder any more.
        let is_alive = || std::fs::read_link(format!("{}/root", proc::live_folder(*pid))).is_ok();
        if opened.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied)
            && is_alive()
        {
            shared.warn_once("memory", || {
                format!(
                    "process {pid} gets no {what} frames, since its memory may not be read; run as \
                     root, or have psample launch it"
                )
            });
        }
        opened.ok()
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.file.get_or_init(|| self.open()).as_ref()?.read_exact_at(bytes, address).ok()
    }

    /// The caller bounds the length.
    pub fn bytes(&self, address: u64, length: u64) -> Option<Fields> {
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).map(|()| Fields(bytes))
    }

    fn array<const N: usize>(&self, base: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(base.checked_add(offset).filter(|_| base != 0)?, &mut bytes).map(|()| bytes)
    }

    /// The field at this offset of a structure. `None` if the structure's address is null.
    pub fn u64(&self, base: u64, offset: u64) -> Option<u64> {
        self.array(base, offset).map(u64::from_ne_bytes)
    }

    pub fn u32(&self, base: u64, offset: u64) -> Option<u32> {
        self.array(base, offset).map(u32::from_ne_bytes)
    }

    pub fn u16(&self, base: u64, offset: u64) -> Option<u16> {
        self.array(base, offset).map(u16::from_ne_bytes)
    }

    pub fn u8(&self, base: u64, offset: u64) -> Option<u8> {
        self.array(base, offset).map(u8::from_ne_bytes)
    }

    /// A C string of under 128 bytes.
    pub fn c_string(&self, address: u64) -> Option<String> {
        let mut bytes = [0; 128];
        // It may end just before a page that is not mapped.
        let length =
            self.file.get_or_init(|| self.open()).as_ref()?.read_at(&mut bytes, address).ok()?;
        Some(std::ffi::CStr::from_bytes_until_nul(&bytes[..length]).ok()?.to_str().ok()?.to_owned())
    }
}

/// A copy of a structure.
pub struct Fields(pub Vec<u8>);

impl Fields {
    /// The unsigned number that has `size` bytes at this offset.
    pub fn number(&self, offset: u64, size: usize) -> Option<u64> {
        let mut word = [0; 8];
        word[..size].copy_from_slice(self.0.get(offset as usize..)?.get(..size)?);
        Some(u64::from_le_bytes(word))
    }

    pub fn word(&self, offset: u64) -> Option<u64> {
        self.number(offset, 8)
    }
}
