//! DWARF expressions, which the tables of PLTs, signal frames and realigned stacks use.

use gimli::{
    Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Location, Value,
};
use perfpipe_table::stack::TruncationReason;

use super::walk::Walk;

/// Far more than any compiler emits. A damaged table can hold a loop.
const MAX_OPERATIONS: u32 = 256;

/// The expression's value. A register's rule starts with the frame address on its stack.
#[cold]
pub(super) fn evaluate(
    walk: &Walk,
    code: &[u8],
    initial: Option<u64>,
) -> Result<u64, TruncationReason> {
    let encoding = Encoding { address_size: walk.word_size(), format: Format::Dwarf32, version: 4 };
    let mut evaluation = Expression(EndianSlice::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(initial) = initial {
        evaluation.set_initial_value(initial);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state {
            Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                let number = u8::try_from(register.0).map_err(|_| TruncationReason::FailedStep)?;
                evaluation.resume_with_register(Value::Generic(walk.register(number)?))
            }
            Ok(EvaluationResult::RequiresMemory { address, .. }) => {
                evaluation.resume_with_memory(Value::Generic(walk.read(address)?))
            }
            Ok(EvaluationResult::Complete) => break,
            _ => return Err(TruncationReason::FailedStep),
        };
    }
    match evaluation.as_result().last().map(|piece| &piece.location) {
        Some(Location::Address { address }) => Ok(*address),
        _ => Err(TruncationReason::FailedStep),
    }
}
