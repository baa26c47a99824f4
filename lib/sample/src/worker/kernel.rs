//! Where the running kernel's code is.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use perfpipe_binary::kernel;
use perfpipe_counters::proc;
use perfpipe_perf::{Backing, Mmap, Mode};
use procfs::Iomem;

use super::maps::hex;

/// The kernel and its modules, as perf's records would describe them.
pub(super) fn kernel_mappings() -> Vec<Mmap<'static>> {
    let mapping = |path: String, start, length, offset, build_id: Option<String>| {
        let (path, backing) = (path.into(), build_id.map_or(Backing::Unknown, Backing::BuildId));
        Mmap {
            mode: Mode::Kernel,
            pid: -1,
            start,
            length,
            offset,
            executable: true,
            path,
            backing,
            time: 0,
        }
    };
    // With hidden addresses the image starts at 0 and has no length, which stands for everywhere.
    let (origin, text) = kernel::origin().unzip();
    let path = format!("[kernel.kallsyms]{}", origin.unwrap_or_default());
    let length = text.map_or(0, |text| text_size(text).unwrap_or(!text));
    let text = text.unwrap_or(0);
    let image = mapping(path, text, length, text, kernel::build_id());
    let modules = kernel::modules().into_iter().filter(|module| module.start != 0);
    let modules =
        modules.map(|it| mapping(format!("[{}]", it.name), it.start, it.size, 0, it.build_id));
    [image].into_iter().chain(modules).collect()
}

/// Each symbol's address, and the rest of its line from the name on.
fn kernel_symbols() -> impl Iterator<Item = (u64, String)> {
    let lines =
        File::open("/proc/kallsyms").into_iter().flat_map(|file| BufReader::new(file).lines());
    lines.map_while(Result::ok).filter_map(|line| {
        let (address, rest) = line.split_once(' ')?;
        Some((hex(address)?, rest.get(2..)?.to_owned()))
    })
}

/// The length of the kernel's code, which starts at `text`.
fn text_size(text: u64) -> Option<u64> {
    // Root can have it at once. Listing symbols as far as `_etext` takes tens of milliseconds.
    let listed = || {
        let Iomem(ranges) = proc::parse("/proc/iomem")?;
        let (first, last) = ranges.iter().find(|(_, it)| it.name == "Kernel code")?.1.address;
        Some(last.checked_sub(first).filter(|&size| size > 0)? + 1)
    };
    let listed = if cfg!(target_arch = "x86_64") { listed() } else { None };
    listed.or_else(|| kernel_symbols().find(|(_, name)| name == "_etext")?.0.checked_sub(text))
}

/// BPF programs and trampolines. The list has no sizes, so each reaches to the next symbol.
pub(super) fn generated_code() -> Vec<(Range<u64>, String)> {
    const LARGEST: u64 = 1 << 20;
    let mut symbols: Vec<_> = kernel_symbols().filter(|(_, name)| name.ends_with(']')).collect();
    symbols.sort_unstable();
    let generated = symbols.iter().enumerate().filter_map(|(index, (start, line))| {
        let (name, owner) = line.split_once('\t')?;
        let next = symbols.get(index + 1).map_or(u64::MAX, |next| next.0);
        let range = *start..next.min(start.saturating_add(LARGEST));
        (*start != 0 && (owner == "[bpf]" || owner.starts_with("[__builtin__")))
            .then(|| (range, name.to_owned()))
    });
    generated.collect()
}
