//! 64-bit Arm.

mod decode;
mod execute;
mod format;
mod operands;
mod transfer;

use self::decode::words;
use crate::abstract_state::AbstractState;
use crate::graph::Flow;
use crate::isa::{CodeBytes, Decoded, Effect, InstructionSet};
use crate::program::Program;
use crate::text::{FormatContext, InstructionText};
use crate::transfer::{Source, Sum, Transfer};

#[derive(Default)]
pub struct Aarch64 {
    buffer: String,
}

/// The addresses that registers have got from `adr`, `adrp` and `add`, reading straight on.
#[derive(Default)]
struct Addresses([Option<u64>; 32]);

impl Addresses {
    fn of(&self, sum: Sum) -> Option<u64> {
        let base = sum.base.map_or(sum.is_address.then_some(0), |it| self.0[usize::from(it)])?;
        Some(base.wrapping_add_signed(sum.constant)).filter(|_| sum.index.is_none())
    }

    /// Returns the address that the instruction completes.
    fn apply(&mut self, transfer: &Transfer) -> Option<u64> {
        let (register, source) = transfer.writes[0]?;
        let (address, is_complete) = match source {
            Source::Page(page) => (Some(page), false),
            Source::Sum(sum) => (self.of(sum), true),
            _ => (None, false),
        };
        self.0[usize::from(register)] = address;
        address.filter(|_| is_complete)
    }
}

impl InstructionSet for Aarch64 {
    fn pointer_size(&self) -> u8 {
        8
    }

    fn stack_pointer(&self) -> u8 {
        operands::STACK_POINTER
    }

    fn has_split_addresses(&self) -> bool {
        true
    }

    fn decode(&self, code: CodeBytes<'_>, visit: &mut dyn FnMut(Decoded) -> bool) {
        words(code).all(|word| visit(word.classify()));
    }

    fn is_optional_prefix(&self, _: &[u8]) -> bool {
        false
    }

    /// A stub is `adrp x16`, `ldr x17`, `add` and `br x17`, perhaps with `bti` and `autia1716`.
    fn stub_slot(&self, code: CodeBytes<'_>, _: &dyn Program) -> Option<u64> {
        let (mut addresses, mut slot) = (Addresses::default(), None);
        for word in words(code).take(6) {
            if word.flow() != Flow::Next {
                return slot.filter(|_| word.flow() == Flow::Jump && word.bits >> 5 & 31 == 17);
            }
            let transfer = transfer::transfer(&word);
            if let Some((17, Source::Load(0))) = transfer.writes[0] {
                slot = addresses.of(transfer.memory?.0);
            }
            addresses.apply(&transfer);
        }
        None
    }

    fn addresses_taken(&self, code: CodeBytes<'_>, program: &dyn Program, taken: &mut Vec<u64>) {
        let (mut addresses, mut numbers) = (Addresses::default(), [0; 32]);
        for word in words(code) {
            let (transfer, result) = (transfer::transfer(&word), word.bits as usize & 31);
            // In the large code model, gcc loads an address from a pool and clang puts it together.
            let large = match transfer.writes[0] {
                Some((_, Source::Load(0))) => {
                    transfer.memory.and_then(|it| program.pointer(addresses.of(it.0)?))
                }
                Some((_, Source::Sum(sum))) => {
                    numbers[result] = sum.constant as u64;
                    None
                }
                _ => word.instruction.and_then(|it| {
                    let is_complete;
                    (numbers[result], is_complete) = operands::after_movk(&it, numbers[result])?;
                    is_complete.then_some(numbers[result])
                }),
            };
            taken.extend(addresses.apply(&transfer).or(large));
            addresses.0[result] = large.or(addresses.0[result]);
        }
    }

    fn execute(
        &mut self,
        code: CodeBytes<'_>,
        state: &mut AbstractState,
        program: &dyn Program,
    ) -> Effect {
        words(code).next().map_or(Effect::None, |word| execute::execute(&word, state, program))
    }

    fn transfers(&mut self, code: CodeBytes<'_>, transfers: &mut Vec<Transfer>) {
        transfers.extend(words(code).map(|word| transfer::transfer(&word)));
    }

    fn format(
        &mut self,
        code: CodeBytes<'_>,
        context: &FormatContext<'_>,
        text: &mut InstructionText,
    ) {
        if let Some(word) = words(code).next() {
            format::format(&word, context, &mut self.buffer, text);
        }
    }
}
