//! The way from a function's bytes to its graph, and from an instruction to its text.

use crate::architecture::Architecture;
use crate::blocks::{self, Blocks};
use crate::callees::Callees;
use crate::disassembly::Disassembly;
use crate::graph::{Flow, Graph, Instruction, Reach};
use crate::indirect::IndirectJumps;
use crate::isa::{CodeBytes, InstructionSet, Target};
use crate::no_return::NoReturn;
use crate::pointers;
use crate::program::{FunctionRanges, Program};
use crate::text::{FormatContext, InstructionText, Syntax};

/// Each sweep repairs every misalignment that the one before it found, so more than two are rare.
const MAX_SWEEPS: usize = 6;

/// Analyses the functions of one object. It remembers callees by address, so another object needs
/// another analyzer.
pub struct Analyzer {
    isa: Box<dyn InstructionSet>,
    callees: Callees,
    no_return: NoReturn,
}

impl Analyzer {
    pub fn new(architecture: Architecture, syntax: Syntax) -> Self {
        let isa = architecture.instruction_set(syntax);
        Self { isa, callees: Callees::default(), no_return: NoReturn::default() }
    }

    /// Any bytes give a graph. Where the program has none, it has no instructions.
    pub fn analyze(&mut self, function: &FunctionRanges<'_>, program: &dyn Program) -> Graph {
        let mut code = Disassembly::new(function, program);
        let (indirect, reach) = self.follow(&mut code, program);
        let blocks = Blocks::new(&code, &indirect, &reach);
        let (loop_of_block, loops) = blocks.loops(&code, &indirect, &reach);
        let is_jump_target = jump_targets(&code, &indirect);
        let references = pointers::follow(&code, &indirect, &mut *self.isa, program);

        let instructions = code.instructions.iter().enumerate().map(|(index, instruction)| {
            let decoded = instruction.decoded;
            let block = blocks.of_instruction[index] as usize;
            let target = match decoded.target {
                Target::Direct(target) => Some(target),
                _ => None,
            };
            let leaves = decoded.target != Target::None
                && target.is_none_or(|target| code.covering_target(instruction, target).is_none())
                && indirect.dispatcher_of(index as u32).is_none();
            let callee = leaves.then(|| self.callees.get(decoded.target, &*self.isa, program));
            Instruction {
                address: decoded.address,
                length: decoded.length,
                flow: decoded.flow,
                target,
                target_symbol: callee.flatten().map(|callee| callee.name),
                is_tail_call: leaves && decoded.flow != Flow::Call,
                is_jump_target: is_jump_target[index],
                block: code.instructions[blocks.firsts[block] as usize].decoded.address,
                reach: reach[index],
                in_loop: loop_of_block[block],
                vectors: decoded.vectors,
                data: references.get(index).and_then(|it| it.data),
                access: references.get(index).and_then(|it| it.access),
            }
        });
        let instructions = instructions.collect();
        Graph { instructions, loops, entry: function.entry, parts: code.ranges().collect() }
    }

    /// Decodes the code and finds its edges, until the instructions agree with the jumps.
    fn follow(
        &mut self,
        code: &mut Disassembly<'_>,
        program: &dyn Program,
    ) -> (IndirectJumps, Vec<Reach>) {
        let mut pads = program.landing_pads(code.entry);
        pads.sort_by_key(|pad| pad.calls.start);
        let (mut known_starts, mut sweeps) = (Vec::new(), 0);
        loop {
            let isa = &*self.isa;
            code.sweep(isa, &known_starts);
            code.link(isa, &pads, |callee| {
                !self.no_return.holds_for(callee, isa, &mut self.callees, program)
            });
            let indirect = IndirectJumps::resolve(code, &mut *self.isa, program);
            let reach = blocks::reach(code, &indirect);

            // An instruction that runs is never split, even if another one starts inside it.
            let runs = |index: u32| reach[index as usize] == Reach::Reached;
            let known = known_starts.len();
            known_starts.extend(code.misaligned.iter().filter_map(|&(from, target)| {
                (runs(from) && !runs(code.covering(target)?)).then_some(target)
            }));
            sweeps += 1;
            if known_starts.len() == known || sweeps == MAX_SWEEPS {
                return (indirect, reach);
            }
            known_starts.sort_unstable();
            known_starts.dedup();
        }
    }

    /// Formats one of a graph's instructions into `text`, whose buffers are reused.
    pub fn format(
        &mut self,
        graph: &Graph,
        instruction: &Instruction,
        program: &dyn Program,
        text: &mut InstructionText,
    ) {
        let bytes = program.bytes(instruction.address);
        let bytes = &bytes[..bytes.len().min(instruction.length.into())];
        let callee = instruction
            .target
            .and_then(|target| self.callees.get(Target::Direct(target), &*self.isa, program));
        text.raw.clear();
        text.simple.clear();
        text.names.clear();
        let context = FormatContext { graph, instruction, callee, program };
        self.isa.format(CodeBytes { address: instruction.address, bytes }, &context, text);
    }
}

/// Marks every instruction that the text of another refers to by a label, and those that tables
/// lead to.
fn jump_targets(code: &Disassembly<'_>, indirect: &IndirectJumps) -> Vec<bool> {
    let direct =
        code.instructions.iter().filter_map(|instruction| match instruction.decoded.target {
            Target::Direct(to) if instruction.decoded.flow != Flow::Call || to != code.entry => {
                code.covering_target(instruction, to)
            }
            _ => None,
        });
    let mut is_target = vec![false; code.instructions.len()];
    for index in direct.chain(indirect.dispatchers.iter().flatten().copied()) {
        is_target[index as usize] = true;
    }
    is_target
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Loop;

    const START: u64 = 0x1000;

    struct Image<'a>(&'a [u8]);

    impl Program for Image<'_> {
        fn bytes(&self, address: u64) -> &[u8] {
            self.0.get(address.wrapping_sub(START) as usize..).unwrap_or_default()
        }
    }

    /// The graph of the first `length` bytes of x86-64 code, and each instruction's two texts.
    fn analyze(bytes: &[u8], length: usize) -> (Graph, Vec<String>) {
        let (range, image) = (START..START + length as u64, Image(bytes));
        let function = FunctionRanges { entry: START, ranges: std::slice::from_ref(&range) };
        let mut analyzer = Analyzer::new(Architecture::from_elf_machine(62).unwrap(), Syntax::Att);
        let (graph, mut text) = (analyzer.analyze(&function, &image), InstructionText::default());
        let texts = graph.instructions.iter().map(|instruction| {
            analyzer.format(&graph, instruction, &image, &mut text);
            format!("{} | {}", text.raw, text.simple)
        });
        let texts = texts.collect();
        (graph, texts)
    }

    #[test]
    fn a_counted_loop_is_a_block_of_its_own() {
        let (graph, texts) = analyze(b"\x31\xc0\xff\xcf\x75\xfc\xc3\x90", 8);
        assert_eq!(texts[2], "jne 1002 | jne <2>");
        let blocks: Vec<_> = graph.instructions.iter().map(|it| it.block - START).collect();
        assert_eq!(blocks, [0, 2, 2, 6, 7]);
        assert_eq!(graph.loops, [Loop { header: START + 2, parent: None, depth: 1 }]);
        assert_eq!(graph.instructions[4].reach, Reach::Padding);
    }

    #[test]
    fn the_same_bytes_at_another_address_lead_elsewhere() {
        let code = b"\x74\x02\x48\x8d\x05\x10\0\0\0".repeat(2);
        let (_, texts) = analyze(&code, code.len());
        assert_eq!(texts[1], "lea 0x10(%rip),%rax # 1019 | lea 0x10(%rip),%rax");
        assert_eq!(texts[3], "lea 0x10(%rip),%rax # 1022 | lea 0x10(%rip),%rax");
        assert!(texts[0].starts_with("je 1004 ") && texts[2].starts_with("je 100d "));
    }

    #[test]
    fn texts_stay_right_when_there_are_more_than_the_cache_holds() {
        let constants = || (0..40_000u32).map(|index| 16 + index % 20_000);
        let code: Vec<u8> =
            constants().flat_map(|it| [&[0xb8][..], &it.to_le_bytes()].concat()).collect();
        let expected = constants().map(|it| format!("mov ${it:#x},%eax | mov ${it:#x},%eax"));
        assert!(analyze(&code, code.len()).1.into_iter().eq(expected));
    }

    #[test]
    fn a_call_to_a_function_that_traps_closes_no_loop() {
        // call 1f; jmp to the call; 1: and then `ret` or `ud2`.
        let loops = |callee: &[u8]| analyze(&[b"\xe8\x02\0\0\0\xeb\xf9", callee].concat(), 7).0;
        assert_eq!(loops(b"\xc3").loops.len(), 1);
        assert_eq!(loops(b"\x0f\x0b").loops.len(), 0);
    }
}
