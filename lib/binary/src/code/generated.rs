//! Finds the code that a runtime generated, among all that ever lay at an address.

use super::{Function, ObjectCode, Store};
use crate::miss::Miss;

/// What a frame says about the function that it was sampled in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampled<'a> {
    /// Its `sym`.
    pub name: Option<&'a str>,
    /// Its `sym_offset`.
    pub offset: Option<u64>,
    /// Its `sym_size`.
    pub size: Option<u64>,
}

impl ObjectCode {
    /// The function that a sample fell in. The address is enough in a file. A runtime reuses
    /// addresses, so there the frame must single out one piece of code.
    pub fn sampled_function(&self, address: u64, sampled: Sampled<'_>) -> Result<Function, Miss> {
        let Store::Jit(jit) = &self.store else {
            return self.function_at(address).ok_or(Miss::NoSymbol);
        };
        let fitting = jit.dumped_at(address).map(|index| (index, jit.symbol(index)));
        let fitting = fitting.filter(|(_, symbol)| {
            sampled.name.is_none_or(|name| name == symbol.name)
                && sampled.offset.is_none_or(|offset| offset == address - symbol.start)
                && sampled.size.is_none_or(|size| size == symbol.size)
        });
        let mut functions = fitting.map(|(index, symbol)| {
            Some(Function {
                name: symbol.name.into(),
                parts: Vec::from_iter(Some(symbol.start..symbol.start.checked_add(symbol.size)?)),
                source_name: None,
                generated: jit.code(index)?,
            })
        });
        let first = functions.next().flatten().ok_or(Miss::NotInJitDump)?;
        match functions.all(|other| other.as_ref() == Some(&first)) {
            true => Ok(first),
            false => Err(Miss::ReusedAddress),
        }
    }
}
