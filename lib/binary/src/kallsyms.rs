//! The kernel's own list of symbols, in the format of `/proc/kallsyms` and `System.map`.

use std::io::Write;

use bytes::Bytes;

use crate::hex::leading_hex;

/// A loaded module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// Without brackets.
    pub name: String,
    /// The load address; 0 when addresses are hidden.
    pub start: u64,
    /// Of its code and data together. Since Linux 6.4 the data lies elsewhere.
    pub size: u64,
    /// Lower-case hex.
    pub build_id: Option<String>,
}

/// `ADDRESS TYPE NAME`, and `[MODULE]` after a tab.
pub struct KallsymsLine<'a> {
    pub address: u64,
    pub kind: u8,
    pub name: &'a [u8],
    pub module: Option<&'a [u8]>,
}

impl<'a> KallsymsLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (address, [b' ', kind, b' ', rest @ ..]) = leading_hex(line.trim_ascii_end())? else {
            return None;
        };
        let tagged = rest
            .strip_suffix(b"]")
            .and_then(|rest| Some(rest.split_at(memchr::memrchr(b'[', rest)?)));
        let (name, module) = match tagged {
            Some((name, module)) => (name.trim_ascii_end(), Some(&module[1..])),
            None => (rest, None),
        };
        Some(Self { address, kind: *kind, name, module })
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, b't' | b'T' | b'w' | b'W')
    }
}

pub fn lines(text: &[u8]) -> impl Iterator<Item = KallsymsLine<'_>> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).chain([text.len()]).filter_map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        KallsymsLine::parse(line)
    })
}

/// The lines of the kernel proper.
pub fn kernel_lines(text: &[u8]) -> impl Iterator<Item = KallsymsLine<'_>> {
    lines(text).filter(|line| line.module.is_none())
}

/// The address of the symbol that the kernel's offsets count from. The first code stands in for a
/// missing `_text`.
pub fn origin_address(text: &[u8], origin: &str) -> Option<u64> {
    let first = || kernel_lines(text).find(KallsymsLine::is_code).filter(|_| origin == "_text");
    Some(kernel_lines(text).find(|line| line.name == origin.as_bytes()).or_else(first)?.address)
}

/// The lines of one module, with distances from its load address for addresses, which makes
/// them true for every load of that build.
pub fn module_list(text: &[u8], module: &Module) -> Bytes {
    let mut list = Vec::new();
    for line in lines(text).filter(|line| line.module == Some(module.name.as_bytes())) {
        if let Some(offset) =
            line.address.checked_sub(module.start).filter(|&offset| offset < module.size)
        {
            let _ = write!(list, "{offset:x} {} ", char::from(line.kind));
            list.extend_from_slice(line.name);
            list.push(b'\n');
        }
    }
    list.into()
}
