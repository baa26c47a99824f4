//! The system's own libraries, against objdump.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use perfpipe_flow::{Flow, FunctionRanges, InstructionText, Reach, Syntax};

use crate::elf::Elf;
use crate::support::{is_installed, output_of, skip};

fn libc(width: &str) -> Option<PathBuf> {
    let path = output_of(Command::new("cc").args([width, "-print-file-name=libc.so.6"]));
    let path = PathBuf::from(path.trim());
    let class = if width == "-m32" { 1 } else { 2 };
    std::fs::read(&path).is_ok_and(|bytes| bytes.get(4) == Some(&class)).then_some(path)
}

/// The file that holds the interpreter: the shared library, or else the executable.
fn libpython() -> Option<PathBuf> {
    const SCRIPT: &str = "import sys; print(next((line.split(None, 5)[5].strip() \
        for line in open('/proc/self/maps') if '/libpython3' in line), sys.executable))";
    let python = std::env::var("PERFPIPE_PYTHON").unwrap_or("python3".into());
    is_installed(&python)
        .then(|| output_of(Command::new(python).args(["-c", SCRIPT])).trim().into())
}

/// Drops the comment and the symbol, since an address can have several names, and evens the spaces.
fn comparable(text: &str) -> String {
    let end = text.find(['<', '#']).unwrap_or(text.len());
    text[..end].split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Holds every boundary to objdump's, and returns the share of the texts that are equal too.
fn agreement(path: &Path) -> f64 {
    let listing = output_of(Command::new("objdump").args(["-dzw", "--no-show-raw-insn"]).arg(path));
    let lines = listing.lines().filter_map(|line| {
        let (address, text) = line.split_once(":\t")?;
        Some((u64::from_str_radix(address.trim(), 16).ok()?, text))
    });
    let theirs: BTreeMap<_, _> = lines.collect();

    let elf = Elf::open(path);
    let (mut analyzer, mut text) = (elf.analyzer(Syntax::Att), InstructionText::default());
    let (mut total, mut different) = (0, 0);
    let (mut examples, mut misaligned, mut out_of_step) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (&entry, (name, ranges)) in &elf.functions {
        let graph = analyzer.analyze(&FunctionRanges { entry, ranges }, &elf);
        let mut expected: Vec<_> = ranges.iter().flat_map(|r| theirs.range(r.clone())).collect();
        expected.sort();
        if !graph.instructions.iter().map(|i| i.address).eq(expected.iter().map(|(at, _)| **at)) {
            // Padding that leads objdump past a jump's target has put it out of sync, not us.
            let mut targets = graph.instructions.iter().filter_map(|i| i.target);
            let is_start =
                |to| graph.index_of(to).is_some_and(|i| graph.instructions[i].address == to);
            if targets.any(|to| is_start(to) && !theirs.contains_key(&to)) {
                out_of_step.push(name);
            } else {
                misaligned.push(name);
            }
            continue;
        }
        for (instruction, (_, expected)) in graph.instructions.iter().zip(expected) {
            analyzer.format(&graph, instruction, &elf, &mut text);
            let (ours, expected) = (comparable(&text.raw), comparable(expected));
            total += 1;
            if ours != expected {
                different += 1;
                let mnemonic = expected.split(' ').next().unwrap().to_owned();
                examples
                    .insert(mnemonic, format!("{:x}: {ours} | {expected}", instruction.address));
            }
        }
    }
    eprintln!("{}: {} functions, {total} instructions", path.display(), elf.functions.len());
    eprintln!("{different} texts differ: {:#?}", examples.values());
    eprintln!("objdump is out of sync in {out_of_step:?}");
    assert!(misaligned.is_empty(), "boundaries differ in {misaligned:?}");
    assert!(out_of_step.len() <= 2, "objdump is out of sync in {out_of_step:?}");
    assert!(total > 100_000);
    1.0 - f64::from(different) / f64::from(total)
}

/// All texts equal those of objdump 2.40. Later versions write the count of a shift by one.
const LEAST_AGREEMENT: f64 = 0.99;

#[test]
fn libc_reads_as_in_objdump() {
    require!("cc", "objdump");
    let Some(path) = libc("-m64") else { return skip("libc.so.6") };
    assert!(agreement(&path) > LEAST_AGREEMENT);
}

#[test]
fn libc_of_32_bits_reads_as_in_objdump() {
    require!("cc", "objdump");
    let Some(path) = libc("-m32") else { return skip("a 32-bit libc") };
    assert!(agreement(&path) > LEAST_AGREEMENT);
}

#[test]
fn libpython_reads_as_in_objdump() {
    require!("objdump");
    let Some(path) = libpython() else { return skip("python3") };
    assert!(agreement(&path) > LEAST_AGREEMENT);
}

#[test]
fn most_of_the_python_interpreter_is_in_a_loop() {
    let Some(path) = libpython() else { return skip("python3") };
    let graph = Elf::open(&path).graph("_PyEval_EvalFrameDefault");
    let looping = graph.instructions.iter().filter(|i| i.in_loop.is_some()).count();
    let deepest = graph.loops.iter().map(|found| found.depth).max();
    let (total, loops) = (graph.instructions.len(), graph.loops.len());
    eprintln!("{looping} of {total} instructions in {loops} loops, {deepest:?} deep");
    assert!(looping * 10 > total * 7);
}

/// `PERFPIPE_FLOW_BINARY=FILE cargo test --release -p perfpipe-flow -- --ignored --nocapture`
#[test]
#[ignore = "needs PERFPIPE_FLOW_BINARY, a large file to go through"]
fn every_function_of_a_binary_is_covered() {
    let path = std::env::var_os("PERFPIPE_FLOW_BINARY").expect("PERFPIPE_FLOW_BINARY is not set");
    let elf = Elf::open(path.as_ref());
    let (mut analyzer, mut text) = (elf.analyzer(Syntax::Att), InstructionText::default());
    let (mut analysing, mut formatting) = (Duration::ZERO, Duration::ZERO);
    let (mut instructions, mut loops, mut unreached) = (0, 0, Vec::new());
    for (&entry, (name, ranges)) in &elf.functions {
        let start = Instant::now();
        let graph = analyzer.analyze(&FunctionRanges { entry, ranges }, &elf);
        analysing += start.elapsed();
        let start = Instant::now();
        for instruction in &graph.instructions {
            analyzer.format(&graph, instruction, &elf, &mut text);
        }
        formatting += start.elapsed();

        let bytes: u64 = graph.instructions.iter().map(|i| u64::from(i.length)).sum();
        assert_eq!(bytes, ranges.iter().map(|range| range.end - range.start).sum(), "{name}");
        instructions += graph.instructions.len();
        loops += graph.loops.len();
        let dead = graph.instructions.iter().filter(|i| i.reach == Reach::Unreachable);
        unreached.push((dead.filter(|i| i.flow != Flow::Stop).count(), name));
    }
    unreached.sort_by(|a, b| b.cmp(a));
    eprintln!("{} functions, {instructions} instructions, {loops} loops", elf.functions.len());
    eprintln!("analysed in {analysing:.2?}, formatted in {formatting:.2?}");
    eprintln!("{} unreachable, most of them in:", unreached.iter().map(|u| u.0).sum::<usize>());
    for (count, name) in unreached.iter().take(20) {
        eprintln!("{count:8} {name}");
    }
}
