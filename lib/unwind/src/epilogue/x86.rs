//! Runs x86 code to a return, with registers that hold terms instead of numbers.

use std::collections::VecDeque;

use foldhash::HashSet;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

use crate::arch::Arch;
use crate::rule::{CfaRule, CfiRule, RegisterRule};

/// How many are read for one address. The kernels of BLAS libraries are unrolled to thousands.
const MAX_INSTRUCTIONS: usize = 8192;

/// Registers are numbered as instructions encode them.
const SP: usize = 4;
const FP: usize = 5;

/// A register's value at the first address, plus a constant.
type Sum = (usize, i64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Sum(Sum),
    /// What memory held there at the first address.
    Loaded(Sum),
    Unknown,
}

/// One way through the code.
#[derive(Clone)]
struct Path {
    arch: Arch,
    address: u64,
    registers: [Value; 16],
    stores: Vec<(Sum, Value)>,
}

/// Paths without calls are followed first: a call may never return, and what comes after it is
/// then another function.
pub(super) fn infer<'a>(
    arch: Arch,
    address: u64,
    code: &dyn Fn(u64) -> &'a [u8],
) -> Option<CfiRule> {
    let registers = std::array::from_fn(|register| Value::Sum((register, 0)));
    let mut paths = VecDeque::from([Path { arch, address, registers, stores: Vec::new() }]);
    let (mut seen, mut info) = (HashSet::default(), InstructionInfoFactory::new());
    while let Some(mut path) = paths.pop_front() {
        let (bits, bytes) = (u32::from(arch.word_size()) * 8, code(path.address));
        for instruction in Decoder::with_ip(bits, bytes, path.address, DecoderOptions::NONE) {
            if seen.len() == MAX_INSTRUCTIONS || !seen.insert(instruction.ip()) {
                break;
            }
            let target = instruction.near_branch_target();
            let is_stub = || arch.is_stub(code(instruction.ip()));
            match instruction.flow_control() {
                FlowControl::Return => return path.rule(),
                FlowControl::IndirectBranch if is_stub() => return path.rule(),
                FlowControl::ConditionalBranch => {
                    paths.push_front(Path { address: target, ..path.clone() });
                }
                FlowControl::UnconditionalBranch => {
                    paths.push_front(Path { address: target, ..path });
                    break;
                }
                FlowControl::Call | FlowControl::IndirectCall => {
                    paths.push_back(Path { address: instruction.next_ip(), ..path });
                    break;
                }
                FlowControl::Next if instruction.op0_register().is_vector_register() => {}
                FlowControl::Next if instruction.mnemonic() != Mnemonic::Hlt => {
                    path.run(&instruction, &mut info);
                }
                _ => break,
            }
        }
    }
    None
}

fn plus(value: Value, distance: i64) -> Value {
    match value {
        Value::Sum((base, offset)) => Value::Sum((base, offset.wrapping_add(distance))),
        _ => Value::Unknown,
    }
}

impl Path {
    /// The number of a register, if it is a whole general one.
    fn number(&self, register: Register) -> Option<usize> {
        let is_whole = register.is_gpr() && register.size() == usize::from(self.arch.word_size());
        is_whole.then(|| register.number())
    }

    fn load(&self, address: Value) -> Value {
        let Value::Sum(address) = address else { return Value::Unknown };
        let stored = self.stores.iter().rfind(|it| it.0 == address);
        stored.map_or(Value::Loaded(address), |it| it.1)
    }

    fn store(&mut self, address: Value, value: Value) {
        if let Value::Sum(address) = address {
            self.stores.push((address, value));
        }
    }

    fn memory_operand(&self, instruction: &Instruction) -> Value {
        let base = self.number(instruction.memory_base());
        let base = base.filter(|_| instruction.memory_index() == Register::None);
        let distance = i64::from(instruction.memory_displacement32() as i32);
        base.map_or(Value::Unknown, |base| plus(self.registers[base], distance))
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Value {
        match (instruction.op_kind(index), self.number(instruction.op_register(index))) {
            (OpKind::Register, Some(register)) => self.registers[register],
            (OpKind::Memory, _) => self.load(self.memory_operand(instruction)),
            _ => Value::Unknown,
        }
    }

    fn run(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let (word, sp) = (i64::from(self.arch.word_size()), self.registers[SP]);
        let immediate = instruction.try_immediate(1).ok().map(|it| i64::from(it as i32));
        let moved = i64::from(instruction.stack_pointer_increment());
        let result = match (instruction.mnemonic(), immediate) {
            (Mnemonic::Leave, _) => {
                let record = self.registers[FP];
                (self.registers[FP], self.registers[SP]) = (self.load(record), plus(record, word));
                return;
            }
            _ if moved < 0 => {
                self.registers[SP] = plus(sp, moved);
                return self.store(plus(sp, moved), self.operand(instruction, 0));
            }
            _ if moved > 0 => self.load(sp),
            (Mnemonic::Mov, _) if instruction.op0_kind() == OpKind::Memory => {
                return self.store(self.memory_operand(instruction), self.operand(instruction, 1));
            }
            (Mnemonic::Mov, _) => self.operand(instruction, 1),
            (Mnemonic::Lea, _) => self.memory_operand(instruction),
            (Mnemonic::Add, Some(it)) => plus(self.operand(instruction, 0), it),
            (Mnemonic::Sub, Some(it)) => plus(self.operand(instruction, 0), -it),
            _ => Value::Unknown,
        };
        let first = self.number(instruction.op0_register());
        for used in info.info(instruction).used_registers() {
            let is_read = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
            if used.register().is_gpr() && !is_read {
                let register = used.register().full_register().number();
                let is_result = first == Some(register);
                self.registers[register] = if is_result { result } else { Value::Unknown };
            }
        }
        if moved > 0 {
            self.registers[SP] = plus(sp, moved);
        }
    }

    /// The rule at the first address, if the function returns now.
    fn rule(&self) -> Option<CfiRule> {
        // The registers that a function keeps for its caller, with their DWARF numbers.
        let kept: &[(usize, u8)] = match self.arch {
            Arch::X86 => &[(3, 3), (FP, 5), (6, 6), (7, 7)],
            _ => &[(3, 3), (FP, 6), (12, 12), (13, 13), (14, 14), (15, 15)],
        };
        let (special, word) = (self.arch.special_registers(), i64::from(self.arch.word_size()));
        let Value::Loaded((base, slot @ 0..)) = self.load(self.registers[SP]) else { return None };
        let frame_base = kept.iter().chain(&[(SP, special.sp)]).find(|it| it.0 == base)?.1;
        let cfa = slot.checked_add(word)?;
        let saved = kept.iter().filter_map(|&(register, number)| match self.registers[register] {
            Value::Sum(sum) if sum == (register, 0) => None,
            Value::Loaded((other, offset)) if other == base => {
                Some((number, RegisterRule::Offset(offset.wrapping_sub(cfa))))
            }
            _ => Some((number, RegisterRule::Undefined)),
        });
        let saved = saved.chain([(special.ra, RegisterRule::Offset(-word))]).collect();
        Some(CfiRule { cfa: CfaRule::Register(frame_base, cfa), saved, signal: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RET: u8 = 0xc3;

    /// The frame address, and where each register but the return address is below it.
    fn rule(code: &[u8]) -> Option<(CfaRule, Vec<(u8, RegisterRule)>)> {
        let rule = infer(Arch::X86_64, 0, &|at| code.get(at as usize..).unwrap_or_default())?;
        Some((rule.cfa, rule.saved.iter().filter(|it| it.0 != 16).cloned().collect()))
    }

    #[test]
    fn an_epilogue_tells_the_size_of_the_frame_and_where_registers_are() {
        // dec %rcx; jnz .-3; add $16, %rsp; pop %rbx; pop %r12
        let code = [0x48, 0xff, 0xc9, 0x75, 0xfb, 0x48, 0x83, 0xc4, 16, 0x5b, 0x41, 0x5c, RET];
        let saved = vec![(3, RegisterRule::Offset(-24)), (12, RegisterRule::Offset(-16))];
        assert_eq!(rule(&code), Some((CfaRule::Register(7, 40), saved)));
    }

    #[test]
    fn a_prologue_that_is_still_to_run_cancels_out() {
        // push %rbp; mov %rsp, %rbp; and $-32, %rsp; leave
        let code = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xe0, 0xc9, RET];
        assert_eq!(rule(&code), Some((CfaRule::Register(7, 8), vec![])));
        let saved = vec![(6, RegisterRule::Offset(-16))];
        assert_eq!(rule(&code[4..]), Some((CfaRule::Register(6, 16), saved)));
    }

    #[test]
    fn a_path_without_a_call_is_preferred() {
        // jnz .+8; call abort; the next function's ret; pop %rcx
        let code = [0x75, 6, 0xe8, 0, 0, 0, 0, RET, 0x59, RET];
        assert_eq!(rule(&code), Some((CfaRule::Register(7, 16), vec![])));
    }

    #[test]
    fn a_lost_stack_pointer_or_an_endless_loop_gives_no_rule() {
        // add %rax, %rsp
        assert_eq!([rule(&[0x48, 0x01, 0xc4, RET]), rule(&[0xeb, 0xfe, RET])], [None, None]);
    }
}
