//! Answers the flow analysis's questions about one function of an object.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;

use perfpipe_binary::{
    Function, ObjectCode, Pointee, SymbolNames, TypeId, TypeTable,
    VariableLocation as DwarfLocation, Variables,
};
use perfpipe_flow::{LandingPad, Pointer, Program, Symbol, Types, VariableLocation};

pub(crate) struct FunctionContext<'a, 'object> {
    pub code: &'a ObjectCode,
    pub function: &'a Function,
    pub variables: Variables,
    pub symbol_names: &'a RefCell<SymbolNames>,
    pub types: &'a RefCell<TypeTable<'object>>,
}

pub(crate) fn pointee(Pointer { pointee, offset, stride }: Pointer) -> Pointee {
    Pointee { object: TypeId(pointee), offset, stride }
}

fn pointer(Pointee { object, offset, stride }: Pointee) -> Pointer {
    Pointer { pointee: object.0, offset, stride }
}

fn pointer_into(object: TypeId, offset: u64) -> Pointer {
    Pointer { pointee: object.0, offset: offset as i64, stride: 0 }
}

impl Types for FunctionContext<'_, '_> {
    fn pointer_ranges(&self) -> Vec<(u16, Range<u64>)> {
        self.variables.pointer_ranges()
    }

    fn in_register(
        &self,
        address: u64,
        register: u16,
        followed: Option<Pointer>,
    ) -> Option<Pointer> {
        let types = &mut self.types.borrow_mut();
        self.variables.pointee((address, register), followed.map(pointee), types).map(pointer)
    }

    fn local(&self, address: u64, base: u16, displacement: i64) -> Option<Pointer> {
        self.variables.covering(address, base, displacement).map(pointer)
    }

    fn global(&self, address: u64) -> Option<Pointer> {
        let Symbol { name, offset } = self.symbol(address)?;
        Some(pointer_into(self.types.borrow_mut().global(&name)?, offset))
    }

    fn imported(&self, slot: u64) -> Option<Pointer> {
        Some(pointer_into(self.types.borrow_mut().global(&self.code.import(slot)?)?, 0))
    }

    fn load(&self, from: Pointer) -> Option<Pointer> {
        Some(pointer_into(self.types.borrow_mut().target(pointee(from))?, 0))
    }
}

impl Program for FunctionContext<'_, '_> {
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

    fn types(&self) -> Option<&dyn Types> {
        self.types.borrow().has_types().then_some(self)
    }
}
