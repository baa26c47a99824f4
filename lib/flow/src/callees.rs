//! Names what a call or jump leads to, through the PLT and the GOT.

use foldhash::HashMap;

use crate::isa::{CodeBytes, InstructionSet, Target};
use crate::program::Program;
use crate::text::Callee;

#[derive(Default)]
pub struct Callees {
    by_address: HashMap<u64, Option<Callee>>,
    by_slot: HashMap<u64, Option<Callee>>,
}

impl Callees {
    pub fn get(
        &mut self,
        target: Target,
        isa: &dyn InstructionSet,
        program: &dyn Program,
    ) -> Option<Callee> {
        let callee = match target {
            Target::Direct(address) => {
                self.by_address.entry(address).or_insert_with(|| callee_at(address, isa, program))
            }
            Target::Slot(slot) => {
                self.by_slot.entry(slot).or_insert_with(|| callee_in_slot(slot, program))
            }
            Target::None | Target::Computed => return None,
        };
        callee.clone()
    }
}

fn callee_at(address: u64, isa: &dyn InstructionSet, program: &dyn Program) -> Option<Callee> {
    let stub = |name| Callee { name, offset: 0, is_stub: true };
    if let Some(name) = program.import(address) {
        return Some(stub(name.into()));
    }
    let symbol = program.symbol(address).map(|symbol| match symbol.name.strip_suffix("@plt") {
        Some(name) if symbol.offset == 0 => stub(name.into()),
        _ => Callee { name: symbol.name, offset: symbol.offset, is_stub: false },
    });
    // A function that only jumps through the GOT looks like a stub, but has a name of its own.
    if symbol.as_ref().is_some_and(|symbol| symbol.offset == 0) {
        return symbol;
    }
    let slot = isa.stub_slot(CodeBytes { address, bytes: program.bytes(address) }, program);
    slot.and_then(|slot| callee_in_slot(slot, program)).map(|callee| stub(callee.name)).or(symbol)
}

fn callee_in_slot(slot: u64, program: &dyn Program) -> Option<Callee> {
    let name = program.import(slot).map(Into::into).or_else(|| {
        let symbol = program.symbol(bound_to(slot, program)?)?;
        (symbol.offset == 0).then_some(symbol.name)
    })?;
    Some(Callee { name, offset: 0, is_stub: false })
}

/// The address in a GOT slot that the linker bound within the object. A slot that has a symbol is a
/// variable instead, and its first value says nothing about a later call.
pub fn bound_to(slot: u64, program: &dyn Program) -> Option<u64> {
    program.pointer(slot).filter(|&address| address != 0 && program.symbol(slot).is_none())
}
