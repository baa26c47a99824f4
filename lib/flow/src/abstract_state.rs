//! What is known of the registers, and of a few memory locations, at one point of a function.
//!
//! Stores through other pointers are ignored. The locations that matter are spilled registers and
//! an index between its check and its use, and compilers keep both out of reach of such stores.

use crate::abstract_value::{AbstractValue, Bound, JumpTable};

const MAX_SLOTS: usize = 24;

/// A memory location, identified by its addressing mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemorySlot {
    pub base: Option<u8>,
    /// A register and its scale.
    pub index: Option<(u8, u8)>,
    pub displacement: u64,
}

#[derive(Clone, Default)]
pub struct AbstractState {
    /// By the numbers that the instruction set gives them. Those beyond the end are unknown.
    registers: Vec<AbstractValue>,
    /// Oldest first.
    slots: Vec<(MemorySlot, AbstractValue)>,
    /// The name of the number that the flags describe, and the constant that it was compared with.
    pub compared: Option<(u32, u32)>,
}

impl AbstractState {
    pub fn register(&self, register: u8) -> AbstractValue {
        self.registers.get(usize::from(register)).copied().unwrap_or(AbstractValue::UNKNOWN)
    }

    /// Records more about the value that a register already holds.
    pub fn refine(&mut self, register: u8, value: AbstractValue) {
        self.track(usize::from(register) + 1);
        self.registers[usize::from(register)] = value;
    }

    fn track(&mut self, count: usize) {
        if self.registers.len() < count {
            self.registers.resize(count, AbstractValue::UNKNOWN);
        }
    }

    pub fn set(&mut self, register: u8, value: AbstractValue) {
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

    pub fn load(&self, slot: MemorySlot) -> Option<AbstractValue> {
        self.slots.iter().find(|(known, _)| *known == slot).map(|&(_, value)| value)
    }

    pub fn store(&mut self, slot: MemorySlot, value: AbstractValue) {
        self.slots.retain(|(known, _)| *known != slot);
        if value == AbstractValue::UNKNOWN {
            return;
        }
        if self.slots.len() == MAX_SLOTS {
            // Numbers are dropped first, since a table's address is needed throughout the function.
            let is_cheap = |value: AbstractValue| {
                matches!(value, AbstractValue::Number { .. } | AbstractValue::Constant(..256))
            };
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
            if let AbstractValue::Number { name: Some(name), bound } = value
                && *name == checked
                && bound.limit().is_none_or(|known| limit <= known)
            {
                *bound = Bound::Checked(limit);
            }
        }
    }

    /// Keeps what also holds in `other`, and tells whether that changed anything. `merged` is
    /// called with each table whose entry became [`AbstractValue::AnyEntry`].
    pub fn join(&mut self, other: &Self, mut merged: impl FnMut(JumpTable)) -> bool {
        let mut changed = false;
        self.track(other.registers.len());
        let mut join = |own: &mut AbstractValue, other: AbstractValue| {
            if *own != other {
                let joined = own.join(other);
                for value in [*own, other] {
                    if let (AbstractValue::Entry(table), AbstractValue::AnyEntry) = (value, joined)
                    {
                        merged(table);
                    }
                }
                changed |= std::mem::replace(own, joined) != joined;
            }
        };
        let (shared, rest) = self.registers.split_at_mut(other.registers.len());
        shared.iter_mut().zip(&other.registers).for_each(|(own, &other)| join(own, other));
        rest.iter_mut().for_each(|own| join(own, AbstractValue::UNKNOWN));
        self.slots.retain_mut(|(slot, own)| {
            join(own, other.load(*slot).unwrap_or(AbstractValue::UNKNOWN));
            *own != AbstractValue::UNKNOWN
        });
        if self.compared != other.compared {
            changed |= self.compared.take().is_some();
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use AbstractValue::{Constant, Number};

    const SLOT: MemorySlot = MemorySlot { base: Some(4), index: None, displacement: 8 };

    #[test]
    fn a_slot_follows_its_base_until_that_is_overwritten() {
        let mut state = AbstractState::default();
        state.store(SLOT, Constant(7));
        state.advance(4, 8);
        let moved = MemorySlot { displacement: 0, ..SLOT };
        assert_eq!([state.load(SLOT), state.load(moved)], [None, Some(Constant(7))]);
        state.set(4, Constant(0));
        assert_eq!(state.load(moved), None);
    }

    #[test]
    fn a_comparison_bounds_every_copy_of_the_number() {
        let number = |bound| Number { name: Some(1), bound };
        let mut state = AbstractState { compared: Some((1, 10)), ..AbstractState::default() };
        state.set(30, number(Bound::None));
        state.store(SLOT, number(Bound::None));
        state.bound_compared(true);
        let bounded = number(Bound::Checked(9));
        assert_eq!((state.register(30), state.load(SLOT)), (bounded, Some(bounded)));
    }

    #[test]
    fn a_join_keeps_only_what_both_states_know() {
        let (mut state, mut other) = (AbstractState::default(), AbstractState::default());
        (0..3).for_each(|register| state.set(register, Constant(1)));
        other.set(0, Constant(1));
        other.set(1, Constant(2));
        assert!(state.join(&other, |_| {}));
        let unknown = AbstractValue::UNKNOWN;
        assert_eq!([0, 1, 2].map(|it| state.register(it)), [Constant(1), unknown, unknown]);
        assert!(!state.join(&other, |_| {}));
    }
}
