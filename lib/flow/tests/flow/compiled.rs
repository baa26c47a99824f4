//! What gcc and clang make of switches, computed gotos and exceptions.

use perfpipe_flow::Reach;

use crate::elf::Elf;
use crate::support::build;

const DISPATCHERS: &[&str] = &[
    "by_int",
    "by_byte",
    "by_long",
    "by_field",
    "unchecked",
    "masked",
    "loop_then_switch",
    "computed",
    "by_distance",
    "labels_on_stack",
    "threaded",
];

/// Says what is wrong with the calls to `inside` and `outside`.
fn mistakes(elf: &Elf, name: &str) -> Vec<String> {
    let graph = elf.graph(name);
    let mut mistakes = Vec::new();
    let mut calls = 0;
    for instruction in &graph.instructions {
        let Some(callee @ ("inside" | "outside")) = instruction.target_symbol.as_deref() else {
            continue;
        };
        calls += usize::from(callee == "inside");
        let (reach, found) = (instruction.reach, instruction.in_loop);
        if reach != Reach::Reached || found.is_some() != (callee == "inside") {
            mistakes.push(format!(
                "{name}: {callee} at {:x}: {reach:?}, {found:?}",
                instruction.address
            ));
        }
    }
    assert!(calls > 0, "{name} never calls inside");
    mistakes
}

fn check_dispatchers(compiler: &str, width: &str) {
    let mut wrong = Vec::new();
    for level in ["-O0", "-O1", "-O2", "-O3", "-Os"] {
        let fixed = "-fno-pic -no-pie -Wl,-e,by_int";
        // On x86 the large model calls through registers, so no callee has a name to go by.
        let large = width.contains("aarch64").then(|| format!("{fixed} -mcmodel=large"));
        for placement in ["-fPIC -shared", fixed].into_iter().chain(large.as_deref()) {
            let flags = format!("{width} {level} {placement} -fno-stack-protector");
            let elf = build(compiler, &flags, "dispatch.c");
            for name in DISPATCHERS {
                wrong.extend(mistakes(elf, name).first().map(|first| format!("{flags}: {first}")));
            }
            let loops = elf.graph("computed").loops;
            assert_eq!(loops.len(), 1, "{flags}: all the handlers make one loop");
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn indirect_jumps_of_gcc() {
    require!("gcc");
    check_dispatchers("gcc", "-m64");
}

#[test]
fn indirect_jumps_of_gcc_in_32_bits() {
    require!("gcc");
    check_dispatchers("gcc", "-m32");
}

#[test]
fn indirect_jumps_of_clang() {
    require!("clang");
    check_dispatchers("clang", "-m64");
}

#[test]
fn indirect_jumps_of_clang_in_32_bits() {
    require!("clang");
    check_dispatchers("clang", "-m32");
}

#[test]
fn indirect_jumps_of_clang_on_arm() {
    require!("clang", "ld.lld");
    check_dispatchers("clang", "--target=aarch64-linux-gnu -fuse-ld=lld");
}

fn check_exceptions(compiler: &str, level: &str) -> &'static Elf {
    let elf = build(compiler, &format!("{level} -fPIC -shared"), "exceptions.cc");
    for name in ["loop_in_handler", "retry", "calls_a_catcher", "through_cold_part"] {
        assert_eq!(mistakes(elf, name), [""; 0], "{level}");
    }
    elf
}

#[test]
fn landing_pads_and_cold_parts_of_gcc() {
    require!("g++");
    check_exceptions("g++", "-O0");
    let elf = check_exceptions("g++", "-O2");
    assert_eq!(elf.function("through_cold_part").ranges.len(), 2);
}

#[test]
fn landing_pads_of_clang() {
    require!("clang++");
    check_exceptions("clang++", "-O0");
    check_exceptions("clang++", "-O2");
}
