//! What an instruction does with pointers, in terms that hold for any instruction set.
//!
//! Only the general registers take part. They have their DWARF numbers, which are below 32.

/// `base + index * factor + constant`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub base: Option<u8>,
    pub index: Option<(u8, i32)>,
    pub constant: i64,
    /// Whether the constant is an address in the object.
    pub is_address: bool,
}

impl Sum {
    pub fn number(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }

    pub fn address(address: u64) -> Self {
        Self { is_address: true, ..Self::number(address as i64) }
    }

    pub fn offset(base: u8, constant: i64) -> Self {
        Self { base: Some(base), ..Self::number(constant) }
    }

    pub fn scaled(base: Option<u8>, index: u8, factor: i32) -> Self {
        Self { base, index: Some((index, factor)), ..Self::default() }
    }
}

/// A register's new value.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Sum(Sum),
    /// Narrower than a pointer, so it is a number.
    NarrowSum(Sum),
    /// The first half of an address.
    Page(u64),
    /// The pointer-sized value at this distance from the memory operand.
    Load(u8),
    /// The memory operand plus this register.
    LoadPlus(u8),
    Either(u8, u8),
    /// `left * right + addend`.
    Product {
        left: u8,
        right: u8,
        addend: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Transfer {
    /// The memory that it reads or writes, and how many bytes of it.
    pub memory: Option<(Sum, u8)>,
    /// Whether it has that as an operand, which a `push` does not.
    pub is_explicit: bool,
    pub is_store: bool,
    /// The registers that it stores there, one after the other.
    pub stored: [Option<u8>; 2],
    pub writes: [Option<(u8, Source)>; 3],
    /// A bit for each other register that it changes.
    pub clobbered: u32,
}
