//! Assembly whose comments hold the answers.

use perfpipe_flow::{Analyzer, Flow, FunctionRanges, Program, Reach, Syntax};

use crate::elf::Elf;
use crate::support::{Image, build, depths, fixture, texts, x86_64};

fn flow() -> &'static Elf {
    build("cc", "-shared", "flow.s")
}

fn more() -> &'static Elf {
    build("cc", "-no-pie -Wl,--no-relax,-e,fail", "more.s")
}

/// Checks every function that has a comment, and tells how many there were.
fn check(elf: &Elf, source: &str) -> usize {
    let source = std::fs::read_to_string(fixture(source)).unwrap();
    let mut checked = 0;
    for paragraph in source.split("\n\n") {
        let loops = ["# No loop", "# One ", "# Two "].iter().position(|s| paragraph.starts_with(s));
        let Some(loops) = loops else { continue };
        let lines: Vec<_> = paragraph.lines().filter(|line| !line.starts_with('#')).collect();
        let name = lines[0].trim().strip_prefix("function ").unwrap();
        let notes: Vec<_> = lines[1..lines.len() - 1]
            .iter()
            .map(|line| line.split_once("# ").map_or("", |(_, note)| note))
            .collect();

        let graph = elf.graph(name);
        let main = graph.index_of(elf.function(name).entry).unwrap();
        let expected = notes.iter().map(|n| n.strip_prefix('L').map_or(0, |d| d.parse().unwrap()));
        assert_eq!(depths(&graph)[main..], expected.collect::<Vec<_>>(), "{name}");
        assert_eq!(graph.loops.len(), loops, "{name}");
        for (note, text) in notes.iter().zip(texts(elf, name, Syntax::Att, elf)) {
            if let Some(expected) = note.strip_prefix("= ") {
                assert_eq!(text.simple, expected);
            }
        }
        checked += 1;
    }
    checked
}

#[test]
fn every_answer_holds() {
    require!("cc");
    assert_eq!(check(flow(), "flow.s"), 13);
    assert_eq!(check(more(), "more.s"), 17);
}

#[test]
fn an_inner_loop_names_the_one_around_it() {
    require!("cc");
    let graph = flow().graph("nested");
    let [outer, inner] = graph.loops[..] else { panic!("{:?}", graph.loops) };
    assert_eq!((outer.header, outer.parent), (graph.instructions[1].address, None));
    assert_eq!((inner.header, inner.parent), (graph.instructions[2].address, Some(outer.header)));
    let blocks: Vec<_> =
        graph.instructions.iter().map(|i| graph.index_of(i.block).unwrap()).collect();
    assert_eq!(blocks, [0, 1, 2, 2, 2, 5, 5, 7]);
}

#[test]
fn a_rotated_loop_is_headed_by_its_test_and_its_padding_is_marked() {
    require!("cc");
    let graph = flow().graph("rotated");
    assert_eq!(graph.loops[0].header, graph.instructions[3].address);
    let reach: Vec<_> = graph.instructions.iter().map(|i| i.reach).collect();
    assert_eq!(reach[..3], [Reach::Reached, Reach::Padding, Reach::Reached]);
}

#[test]
fn a_jump_past_a_lock_prefix_leads_to_that_instruction() {
    require!("cc");
    let elf = flow();
    let graph = elf.graph("skip_lock");
    let (jump, locked) = (&graph.instructions[2], &graph.instructions[3]);
    assert_eq!(jump.target, Some(locked.address + 1));
    assert_eq!(graph.index_of(locked.address + 1), Some(3));
    assert_eq!(texts(elf, "skip_lock", Syntax::Att, elf)[2].simple, "je <e>");
}

#[test]
fn jumps_that_leave_are_tail_calls() {
    require!("cc");
    let elf = flow();
    let graph = elf.graph("leaves");
    let seen =
        graph.instructions.iter().map(|i| (i.flow, i.is_tail_call, i.target_symbol.as_deref()));
    let expected = [
        (Flow::Next, false, None),
        (Flow::Branch, true, Some("counted")),
        (Flow::Jump, true, Some("forever")),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    assert_eq!(texts(elf, "leaves", Syntax::Att, elf)[1].simple, "jne counted()");
    assert!(elf.graph("dispatch").instructions.iter().all(|i| !i.is_tail_call));
    assert!(more().graph("switch_then_tail_call").instructions.last().unwrap().is_tail_call);
}

#[test]
fn code_that_no_table_entry_leads_to_is_unreachable() {
    require!("cc");
    let graph = more().graph("checked_length");
    let unreached: Vec<_> =
        graph.instructions.iter().filter(|i| i.reach != Reach::Reached).collect();
    assert_eq!(unreached, [graph.instructions.last().unwrap()]);
    assert_eq!(unreached[0].reach, Reach::Unreachable);
}

#[test]
fn a_cold_part_is_in_its_parents_loop_and_has_labels_of_its_own() {
    require!("cc");
    let elf = more();
    assert_eq!(depths(&elf.graph("hot")), [0, 1, 1, 1, 1, 0]);
    let texts = texts(elf, "hot", Syntax::Att, elf);
    assert_eq!((&*texts[2].simple, &*texts[4].simple), ("jmp <0>", "js <cold+2>"));
}

#[test]
fn only_the_kernel_goes_on_after_a_halt() {
    let loops = |start| Image { start, bytes: vec![0xf4, 0xeb, 0xfd] }.graph(3).loops.len();
    assert_eq!((loops(0x1000), loops(0xffff_ffff_8100_0000)), (0, 1));
}

#[test]
fn the_caller_can_declare_that_a_callee_does_not_return() {
    struct Declared(Image);
    impl Program for Declared {
        fn bytes(&self, address: u64) -> &[u8] {
            self.0.bytes(address)
        }

        fn never_returns(&self, callee: u64) -> bool {
            callee == 0x1105
        }
    }
    // A call to code that cannot be read, and a jump back to the call.
    let image = Image { start: 0x1000, bytes: vec![0xe8, 0, 1, 0, 0, 0xeb, 0xf9] };
    assert_eq!(image.graph(7).loops.len(), 1);
    let function =
        FunctionRanges { entry: 0x1000, ranges: std::slice::from_ref(&(0x1000..0x1007)) };
    let graph = Analyzer::new(x86_64(), Syntax::Att).analyze(&function, &Declared(image));
    assert_eq!((graph.loops.len(), graph.instructions[1].reach), (0, Reach::Unreachable));
}
