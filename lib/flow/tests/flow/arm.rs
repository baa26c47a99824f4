//! Debian's libraries for arm64, against objdump.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use perfpipe_flow::{Analyzer, Flow, FunctionRanges, Graph, Reach, Syntax};

use crate::elf::Elf;
use crate::support::{Image, aarch64, format_all, output_of, skip};

const OBJDUMP: &str = "aarch64-linux-gnu-objdump";

/// The mnemonic and the target that objdump gives an instruction.
type Line<'a> = (&'a str, Option<u64>);

fn parse(line: &str) -> Option<(u64, Line<'_>)> {
    let (address, text) = line.split_once(":\t")?;
    let mnemonic = text.split_whitespace().next()?;
    let jumps =
        ["b", "bl", "cbz", "cbnz", "tbz", "tbnz"].contains(&mnemonic) || mnemonic.starts_with("b.");
    let target = text.split(" <").next()?.split_whitespace().last().filter(|_| jumps);
    let hex = |text: &str| u64::from_str_radix(text.trim(), 16).ok();
    Some((hex(address)?, (mnemonic, target.and_then(hex))))
}

/// The instructions that lead back to themselves by objdump's jumps.
fn on_cycles(graph: &Graph, lines: &BTreeMap<u64, Line<'_>>) -> BTreeSet<u64> {
    let successors = |at: u64| {
        let ((mnemonic, target), next) = (lines[&at], graph.index_of(at + 4));
        let goes_on = match mnemonic {
            "b" | "br" | "ret" | "brk" | "udf" => false,
            _ => next.is_some(),
        };
        let target = target.filter(|&it| mnemonic != "bl" && graph.index_of(it).is_some());
        goes_on.then_some(at + 4).into_iter().chain(target)
    };
    let is_on_cycle = |&start: &u64| {
        let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter(successors(start)));
        while let Some(at) = pending.pop() {
            if seen.insert(at) {
                pending.extend(successors(at));
            }
        }
        seen.contains(&start)
    };
    graph.instructions.iter().map(|it| it.address).filter(is_on_cycle).collect()
}

fn check(library: &str) {
    let path = Path::new("/usr/aarch64-linux-gnu/lib").join(library);
    if !path.exists() {
        return skip("Debian's libc6-arm64-cross and libstdc++6-arm64-cross");
    }
    let listing = output_of(Command::new(OBJDUMP).args(["-dzw", "--no-show-raw-insn"]).arg(&path));
    let lines: BTreeMap<_, _> = listing.lines().filter_map(parse).collect();
    let elf = Elf::open(&path);
    let mut analyzer = elf.analyzer(Syntax::Att);
    let (mut all, mut alike, mut targets, mut loops, mut unreached) = (0, 0, 0, 0, 0);
    for (&entry, (name, ranges)) in &elf.functions {
        let graph = analyzer.analyze(&FunctionRanges { entry, ranges }, &elf);
        for (it, text) in graph.instructions.iter().zip(format_all(&mut analyzer, &graph, &elf)) {
            let (mnemonic, target) = lines[&it.address];
            assert_eq!(it.target, target, "{name}: {:x}", it.address);
            all += 1;
            alike += usize::from(text.raw.split(' ').next() == Some(mnemonic));
            targets += usize::from(target.is_some());
            unreached += usize::from(it.reach == Reach::Unreachable);
        }
        // objdump does not tell where a table leads, or whether a call returns.
        let is_plain =
            |it: &perfpipe_flow::Instruction| it.flow != Flow::Call && lines[&it.address].0 != "br";
        if graph.instructions.len() < 300 && graph.instructions.iter().all(is_plain) {
            let looping = graph.instructions.iter().filter(|it| it.in_loop.is_some());
            assert_eq!(
                BTreeSet::from_iter(looping.map(|it| it.address)),
                on_cycles(&graph, &lines),
                "{name}"
            );
            loops += graph.loops.len();
        }
    }
    eprintln!(
        "{library}: {alike} of {all} mnemonics alike, {targets} targets, {loops} loops, {unreached} unreached"
    );
    assert!(targets > 30_000 && loops > 50);
    assert!(alike * 100 > all * 97);
    // The cases of a jump table that was missed would be among these.
    assert!(unreached * 100 < all);
}

#[test]
fn libc_has_objdumps_targets_and_loops() {
    require!(OBJDUMP);
    check("libc.so.6");
}

#[test]
fn libstdcxx_has_objdumps_targets_and_loops() {
    require!(OBJDUMP);
    check("libstdc++.so.6");
}

#[test]
fn any_word_can_be_followed_and_formatted() {
    let words = (0..=u32::MAX).step_by(4099);
    let image = Image { start: 0x1000, bytes: words.flat_map(u32::to_le_bytes).collect() };
    let mut analyzer = Analyzer::new(aarch64(), Syntax::Att);
    for entry in (0x1000..0x1000 + image.bytes.len() as u64).step_by(16) {
        let ranges = std::slice::from_ref(&(entry..entry + 16)).to_vec();
        let graph = analyzer.analyze(&FunctionRanges { entry, ranges: &ranges }, &image);
        assert!(format_all(&mut analyzer, &graph, &image).iter().all(|it| !it.simple.is_empty()));
    }
}
