//! What is known of the registers, and of a few places in memory, at one point of a function.
//!
//! Stores through other pointers are ignored. The places that matter are spilled registers and an
//! index between its check and its use, and compilers keep both out of reach of such stores.

use crate::abstract_value::{Bound, Table, Value};

const MOST_SLOTS: usize = 24;

/// A place in memory, by the way that it is addressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub base: Option<u8>,
    /// A register and its scale.
    pub index: Option<(u8, u8)>,
    pub displacement: u64,
}

#[derive(Clone, Default)]
pub struct State {
    /// By the numbers that the instruction set gives them. Those beyond the end are unknown.
    registers: Vec<Value>,
    /// Oldest first.
    slots: Vec<(Slot, Value)>,
    /// The name of the number that the flags describe, and the constant that it was compared with.
    pub compared: Option<(u32, u32)>,
}

impl State {
    pub fn register(&self, register: u8) -> Value {
        self.registers.get(usize::from(register)).copied().unwrap_or(Value::UNKNOWN)
    }

    /// Records more about the value that a register already holds.
    pub fn refine(&mut self, register: u8, value: Value) {
        self.track(usize::from(register) + 1);
        self.registers[usize::from(register)] = value;
    }

    fn track(&mut self, count: usize) {
        if self.registers.len() < count {
            self.registers.resize(count, Value::UNKNOWN);
        }
    }

    pub fn set(&mut self, register: u8, value: Value) {
        self.refine(register, value);
        self.slots.retain(|(slot, _)| {
            slot.base != Some(register) && slot.index.is_none_or(|(index, _)| index != register)
        });
    }

    /// Moves the stack pointer, and keeps track of the slots that are addressed from it.
    pub fn advance(&mut self, register: u8, distance: u64) {
        for (slot, _) in &mut self.slots {
            if slot.base == Some(register) {
                slot.displacement = slot.displacement.wrapping_sub(distance);
            }
        }
    }

    pub fn load(&self, slot: Slot) -> Option<Value> {
        self.slots.iter().find(|(known, _)| *known == slot).map(|&(_, value)| value)
    }

    pub fn store(&mut self, slot: Slot, value: Value) {
        self.slots.retain(|(known, _)| *known != slot);
        if value == Value::UNKNOWN {
            return;
        }
        if self.slots.len() == MOST_SLOTS {
            // A number is used soon or never, but a table's address is kept for the whole function.
            let is_cheap =
                |value: Value| matches!(value, Value::Number { .. } | Value::Constant(..256));
            self.slots.remove(self.slots.iter().position(|&(_, v)| is_cheap(v)).unwrap_or(0));
        }
        self.slots.push((slot, value));
    }

    /// Notes that the number last compared is at most its constant, or below it if `strictly`.
    pub fn bound_compared(&mut self, strictly: bool) {
        let Some((checked, constant)) = self.compared else { return };
        let Some(limit) = constant.checked_sub(strictly.into()) else { return };
        for value in self.registers.iter_mut().chain(self.slots.iter_mut().map(|(_, value)| value))
        {
            if let Value::Number { name: Some(name), bound } = value
                && *name == checked
                && bound.limit().is_none_or(|known| limit <= known)
            {
                *bound = Bound::Checked(limit);
            }
        }
    }

    /// Keeps what also holds in `other`, and tells whether that changed anything. `blurred` hears
    /// of each table whose entry became [`Value::AnyEntry`].
    pub fn join(&mut self, other: &Self, mut blurred: impl FnMut(Table)) -> bool {
        let mut changed = false;
        self.track(other.registers.len());
        let mut join = |own: &mut Value, other: Value| {
            if *own != other {
                let joined = own.join(other);
                for value in [*own, other] {
                    if let (Value::Entry(table), Value::AnyEntry) = (value, joined) {
                        blurred(table);
                    }
                }
                changed |= std::mem::replace(own, joined) != joined;
            }
        };
        let others = other.registers.iter().copied().chain(std::iter::repeat(Value::UNKNOWN));
        for (own, other) in self.registers.iter_mut().zip(others) {
            join(own, other);
        }
        self.slots.retain_mut(|(slot, own)| {
            join(own, other.load(*slot).unwrap_or(Value::UNKNOWN));
            *own != Value::UNKNOWN
        });
        if self.compared != other.compared {
            changed |= self.compared.take().is_some();
        }
        changed
    }
}
