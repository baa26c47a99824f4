//! DWARF expressions, which the tables of PLTs, signal frames and realigned stacks use.

use gimli::{
    Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Location, Value,
};

use crate::state::{StepError, ThreadState};

/// Far more than any compiler emits. A damaged table can hold a loop.
const MAX_OPERATIONS: u32 = 256;

/// The expression's value. A register's rule starts with the frame address on its stack.
#[cold]
pub(crate) fn evaluate(
    thread: &ThreadState,
    code: &[u8],
    initial: Option<u64>,
) -> Result<u64, StepError> {
    let encoding =
        Encoding { address_size: thread.arch.word_size(), format: Format::Dwarf32, version: 4 };
    let mut evaluation = Expression(EndianSlice::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(initial) = initial {
        evaluation.set_initial_value(initial);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state {
            Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                let number = u8::try_from(register.0).map_err(|_| StepError::Invalid)?;
                evaluation.resume_with_register(Value::Generic(thread.register(number)?))
            }
            Ok(EvaluationResult::RequiresMemory { address, .. }) => {
                evaluation.resume_with_memory(Value::Generic(thread.read(address)?))
            }
            Ok(EvaluationResult::Complete) => break,
            _ => return Err(StepError::Invalid),
        };
    }
    match evaluation.as_result().last().map(|piece| &piece.location) {
        Some(Location::Address { address }) => Ok(*address),
        _ => Err(StepError::Invalid),
    }
}
