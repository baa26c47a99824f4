//! Answers the flow analysis's questions about one function of an object.

use std::borrow::Cow;
use std::cell::RefCell;

use perfpipe_binary::{
    Function, ObjectCode, SymbolNames, VariableLocation as DwarfLocation, Variables,
};
use perfpipe_flow::{LandingPad, Program, Symbol, VariableLocation};

pub(crate) struct FunctionContext<'a> {
    pub code: &'a ObjectCode,
    pub function: &'a Function,
    pub variables: Variables,
    pub symbol_names: &'a RefCell<SymbolNames>,
}

impl Program for FunctionContext<'_> {
    fn bytes(&self, address: u64) -> &[u8] {
        self.code.bytes(self.function, address)
    }

    fn pointer(&self, address: u64) -> Option<u64> {
        self.code.pointer(address)
    }

    fn symbol(&self, address: u64) -> Option<Symbol> {
        let found = self.code.symbol(address, &mut self.symbol_names.borrow_mut())?;
        Some(Symbol { name: found.name, offset: found.offset })
    }

    fn import(&self, address: u64) -> Option<Cow<'_, str>> {
        Some(self.code.import(address)?.to_string().into())
    }

    fn global_offset_table(&self) -> Option<u64> {
        self.code.global_offset_table()
    }

    fn landing_pads(&self, _entry: u64) -> Vec<LandingPad> {
        let pads = self.code.landing_pads(self.function).into_iter();
        pads.map(|found| LandingPad { calls: found.calls, pad: found.pad }).collect()
    }

    fn variable(&self, address: u64, location: VariableLocation) -> Option<Cow<'_, str>> {
        let location = match location {
            VariableLocation::Register(register) => DwarfLocation::Register(register),
            VariableLocation::Memory { base, displacement } => {
                DwarfLocation::Memory { base, displacement }
            }
        };
        self.variables.at(address, location).map(Cow::from)
    }
}
