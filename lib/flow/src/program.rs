//! What the caller knows about a function and the object around it.
//!
//! All addresses are in one space of the caller's choice, usually the one that objdump prints.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub struct FunctionRanges<'a> {
    pub entry: u64,
    /// The range that holds the entry and those of the `.cold` parts, in any order.
    pub ranges: &'a [Range<u64>],
}

/// The symbol that covers an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: Arc<str>,
    pub offset: u64,
}

/// Where an exception goes when a call within `calls` throws it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LandingPad {
    pub calls: Range<u64>,
    pub pad: u64,
}

/// An operand that may hold a variable. Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VariableLocation {
    Register(u16),
    Memory { base: u16, displacement: i64 },
}

/// An address within an object of a known type, or within an array of such objects: `offset`, plus
/// any multiple of `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    /// The caller's number for the type.
    pub pointee: u32,
    pub offset: i64,
    pub stride: u32,
}

/// What the debug info says about types. Registers have their DWARF numbers.
pub trait Types {
    /// Each register that holds a variable which is a pointer, with the addresses at which it does.
    fn pointer_ranges(&self) -> Vec<(u16, Range<u64>)>;

    /// Where a register points when the instruction at `address` is about to run, going by the
    /// variables in it and by what was `followed` to there.
    fn in_register(
        &self,
        address: u64,
        register: u16,
        followed: Option<Pointer>,
    ) -> Option<Pointer>;

    /// The local variable that lies at a distance from the address in a register.
    fn local(&self, address: u64, base: u16, displacement: i64) -> Option<Pointer>;

    /// The global variable that lies at an address.
    fn global(&self, address: u64) -> Option<Pointer>;

    /// The global variable that the GOT slot at an address leads to.
    fn imported(&self, slot: u64) -> Option<Pointer>;

    /// Where the pointer leads that is stored at this one.
    fn load(&self, from: Pointer) -> Option<Pointer>;
}

/// The object that holds a function. Only the bytes are required: each further answer adds edges
/// to the graph or names to the text.
pub trait Program {
    /// The code or constant data from an address to the end of its section or segment. Empty when
    /// there is none.
    fn bytes(&self, address: u64) -> &[u8];

    /// The pointer that is stored at an address once the object is relocated. `None` when it cannot
    /// be read, or when it points into another object.
    fn pointer(&self, _address: u64) -> Option<u64> {
        None
    }

    /// The function or data symbol that covers an address. The nearest one before it will not do.
    fn symbol(&self, _address: u64) -> Option<Symbol> {
        None
    }

    /// The name, without `@plt` or a version, that a GOT slot or a PLT stub is bound to. Slots are
    /// enough, because a stub without a name is decoded to find its slot.
    fn import(&self, _address: u64) -> Option<Cow<'_, str>> {
        None
    }

    /// The address of `_GLOBAL_OFFSET_TABLE_` (`DT_PLTGOT`). Position-independent 32-bit code
    /// reaches its jump tables and GOT slots from there.
    fn global_offset_table(&self) -> Option<u64> {
        None
    }

    /// Whether the function, stub or GOT slot at an address is declared not to return. Well-known
    /// names and small local functions are recognised without this.
    fn never_returns(&self, _callee: u64) -> bool {
        false
    }

    /// The landing pads of the function with this entry, those of its `.cold` parts included.
    fn landing_pads(&self, _entry: u64) -> Vec<LandingPad> {
        Vec::new()
    }

    /// The variable in a location when the instruction at `address` is about to run. An operand
    /// that is only written is asked about at the next address, where it holds its new value.
    fn variable(&self, _address: u64, _place: VariableLocation) -> Option<Cow<'_, str>> {
        None
    }

    /// The types of the function's variables, if it has any.
    fn types(&self) -> Option<&dyn Types> {
        None
    }
}
