//! The registers and spilled pointers at one point of a function, and how an instruction changes them.

use super::value::{Base, Value};
use crate::graph::TypedAccess;
use crate::program::{Pointer, Types};
use crate::transfer::{Source, Sum, Transfer};

const MAX_SPILLS: usize = 24;

#[derive(Clone)]
pub struct State {
    registers: [Value; 32],
    /// By their offsets on the stack, oldest first.
    spills: Vec<(i64, Value)>,
}

/// What one instruction was found to refer to.
#[derive(Clone, Copy, Default)]
pub struct Reference {
    pub data: Option<u64>,
    /// The instruction that computed the page of `data`.
    pub page: Option<u32>,
    pub access: Option<TypedAccess>,
}

/// A bit for each register that holds a pointer variable at one instruction.
#[derive(Clone, Copy, Default)]
pub struct Declared {
    pub held: u32,
    /// Those whose ranges begin there.
    pub new: u32,
}

pub struct Context<'a> {
    pub types: Option<&'a dyn Types>,
    pub pointer_size: u8,
    pub stack_pointer: u8,
}

impl Context<'_> {
    fn typed(&self, value: Value) -> Option<Pointer> {
        if !value.is_in_image() {
            return value.pointer();
        }
        Some(Pointer { stride: value.stride, ..self.types?.global(value.offset as u64)? })
    }

    fn join(&self, own: Value, other: Value) -> Value {
        // The distance between two globals says nothing about either.
        let has_global = own.is_in_image() || other.is_in_image();
        let are_alike = own.is_in_image() && other.is_in_image() && own.offset == other.offset;
        if !has_global || are_alike {
            return own.join(other);
        }
        let typed = |it: Value| match self.typed(it) {
            Some(pointer) => pointer.into(),
            None if it.is_in_image() => Value::UNKNOWN,
            None => it,
        };
        typed(own).join(typed(other))
    }
}

impl State {
    /// `stack_pointer` is given at the function's entry.
    pub fn new(stack_pointer: Option<u8>) -> Self {
        let mut registers = [Value::UNKNOWN; 32];
        if let Some(register) = stack_pointer {
            registers[usize::from(register)] = Value::exact(Base::Stack, 0);
        }
        Self { registers, spills: Vec::new() }
    }

    /// Keeps what also holds in `other`, and tells whether that changed anything.
    pub fn join(&mut self, other: &Self, context: &Context<'_>) -> bool {
        let mut changed = false;
        let mut join = |own: &mut Value, other: Value| {
            if *own != other && *own != Value::UNKNOWN {
                let joined = context.join(*own, other);
                changed |= std::mem::replace(own, joined) != joined;
            }
        };
        self.registers.iter_mut().zip(other.registers).for_each(|(own, other)| join(own, other));
        self.spills.retain_mut(|(offset, own)| {
            join(own, other.spilled(*offset).unwrap_or(Value::UNKNOWN));
            *own != Value::UNKNOWN
        });
        changed
    }

    fn spilled(&self, offset: i64) -> Option<Value> {
        self.spills.iter().find(|it| it.0 == offset).map(|it| it.1)
    }

    /// Applies the instruction with this index and address.
    pub fn apply(
        &mut self,
        (index, address): (u32, u64),
        (transfer, declared): (&Transfer, Declared),
        context: &Context<'_>,
    ) -> Reference {
        let (unread, found) = (declared.held, Reference::default());
        let mut step = Step { state: self, context, address, unread, found };
        // A variable may be gone by the time its register is used.
        bits(declared.new).for_each(|register| _ = step.read(register));
        let memory = transfer.memory.map(|(sum, _)| step.sum(sum));
        let typed = transfer.memory.zip(memory).filter(|_| transfer.is_explicit);
        let typed = typed.and_then(|((sum, size), at)| {
            Some(TypedAccess { at: step.local(sum, at).or_else(|| context.typed(at))?, size })
        });
        step.found.access = typed;
        let values = transfer.writes.map(|it| Some((it?.0, step.value(it?, index, memory))));
        if let (true, Some((_, size))) = (transfer.is_store, transfer.memory)
            && let Some(offset) = memory.and_then(Value::stack_offset)
        {
            step.spill(offset, size, transfer.stored);
        }
        let found = step.found;
        bits(transfer.clobbered).for_each(|it| self.registers[usize::from(it)] = Value::UNKNOWN);
        for (register, value) in values.into_iter().flatten() {
            self.registers[usize::from(register)] = value;
        }
        found
    }
}

fn bits(mask: u32) -> impl Iterator<Item = u8> {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as u8)
}

/// One instruction that is being applied.
struct Step<'a> {
    state: &'a mut State,
    context: &'a Context<'a>,
    address: u64,
    /// The registers whose variables have yet to be looked at.
    unread: u32,
    found: Reference,
}

impl Step<'_> {
    fn read(&mut self, register: u8) -> Value {
        let value = &mut self.state.registers[usize::from(register)];
        let is_known = value.base == Base::Stack || value.is_in_image() && value.stride == 0;
        if let Some(types) =
            self.context.types.filter(|_| self.unread >> register & 1 == 1 && !is_known)
        {
            self.unread &= !(1 << register);
            match types.in_register(self.address, register.into(), value.pointer()) {
                Some(pointer) => *value = pointer.into(),
                None if value.pointer().is_some() => *value = Value::UNKNOWN,
                None => {}
            }
        }
        *value
    }

    fn sum(&mut self, Sum { base, index, constant, is_address }: Sum) -> Value {
        let start = Value::exact(if is_address { Base::Image } else { Base::Number }, constant);
        let (base, index) = match index {
            Some((register, factor)) if base == Some(register) => {
                (None, Some((register, i64::from(factor) + 1)))
            }
            _ => (base, index.map(|(register, factor)| (register, factor.into()))),
        };
        let base = base.map(|register| self.read(register));
        let mut sum = base.map_or(start, |base| base.plus(start));
        if let Some((register, factor)) = index {
            // What is scaled is a number, whichever variable it may be.
            let index = match factor {
                -1 | 1 => self.read(register),
                _ => self.state.registers[usize::from(register)],
            };
            let is_difference = factor < 0 && index.base != Base::Number;
            sum = if is_difference { Value::UNKNOWN } else { sum.plus(index.times(factor)) };
        }
        let is_moved = index.is_none() && sum.base == Base::Image && sum.stride == 0;
        if let Some(base) = base.filter(|_| is_moved && self.found.data.is_none()) {
            self.found.data = Some(sum.offset as u64);
            self.found.page = if let Base::Page(page) = base.base { Some(page) } else { None };
        }
        sum
    }

    /// The local variable at an address, which is `sum`.
    fn local(&self, sum: Sum, address: Value) -> Option<Pointer> {
        let base = sum.base.filter(|_| address.pointer().is_none() && !address.is_in_image())?;
        let local = self.context.types?.local(self.address, base.into(), sum.constant)?;
        let index = sum.index.map(|(register, factor)| {
            self.state.registers[usize::from(register)].as_number().times(factor.into())
        });
        index.map_or(local.into(), |index| Value::from(local).plus(index)).pointer()
    }

    fn value(
        &mut self,
        (register, source): (u8, Source),
        index: u32,
        memory: Option<Value>,
    ) -> Value {
        match source {
            Source::Sum(sum) => {
                let value = self.sum(sum);
                match register == self.context.stack_pointer {
                    true => value,
                    false => self.local(sum, value).map_or(value, Value::from),
                }
            }
            Source::NarrowSum(Sum { base, index, constant, .. }) => {
                let number = |it: u8| self.state.registers[usize::from(it)].as_number();
                let sum = Value::exact(Base::Number, constant);
                match (base, index) {
                    (_, Some((it, factor))) if base == Some(it) => {
                        sum.plus(number(it).times(i64::from(factor) + 1))
                    }
                    _ => {
                        let index = index.map(|(it, factor)| number(it).times(factor.into()));
                        base.map(number).into_iter().chain(index).fold(sum, Value::plus)
                    }
                }
            }
            Source::Page(page) => Value::exact(Base::Page(index), page as i64),
            Source::Load(distance) => self.load(memory, distance),
            Source::LoadPlus(register) => self.load(memory, 0).plus(self.read(register)),
            Source::Either(a, b) => self.context.join(self.read(a), self.read(b)),
            Source::Product { left, right, addend } => {
                let [left, right] =
                    [left, right].map(|it| self.state.registers[usize::from(it)].as_number());
                let product = match (left.stride, right.stride) {
                    (0, _) => right.times(left.offset),
                    (_, 0) => left.times(right.offset),
                    _ => Value::UNKNOWN,
                };
                addend.map_or(product, |addend| self.read(addend).plus(product))
            }
        }
    }

    fn load(&self, memory: Option<Value>, distance: u8) -> Value {
        let Some(from) = memory.map(|it| it.plus(Value::exact(Base::Number, distance.into())))
        else {
            return Value::UNKNOWN;
        };
        let spilled = from.stack_offset().and_then(|offset| self.state.spilled(offset));
        let declared = self.context.types.and_then(|types| match self.found.access {
            Some(TypedAccess { at, .. }) => {
                types.load(Pointer { offset: at.offset.wrapping_add(distance.into()), ..at })
            }
            None if from.is_in_image() => types.imported(from.offset as u64),
            None => None,
        });
        match (spilled, declared) {
            (Some(spilled), Some(it)) if spilled.base == Base::Object(it.pointee) => spilled,
            _ => declared.map(Value::from).or(spilled).unwrap_or(Value::UNKNOWN),
        }
    }

    fn spill(&mut self, offset: i64, size: u8, registers: [Option<u8>; 2]) {
        let width = i64::from(self.context.pointer_size);
        let distances = 1 - width..i64::from(size);
        self.state.spills.retain(|(known, _)| !distances.contains(&known.wrapping_sub(offset)));
        for (distance, register) in [0, width].into_iter().zip(registers) {
            let Some(value) = register.map(|it| self.read(it)) else { continue };
            // A number may be changed through a pointer to it, but a pointer keeps its type.
            if value.base != Base::Number {
                self.state.spills.drain(..(self.state.spills.len() + 1).saturating_sub(MAX_SPILLS));
                self.state.spills.push((offset.wrapping_add(distance), value));
            }
        }
    }
}
