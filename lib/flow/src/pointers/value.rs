//! What is known of a register: what it is relative to, and by which distances.

use crate::program::Pointer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Number,
    /// The stack pointer at the function's entry.
    Stack,
    /// Address 0 of the object.
    Image,
    /// The same, for the page that the instruction with this index has computed.
    Page(u32),
    /// An object of this type.
    Object(u32),
}

/// `base + offset`, plus any multiple of `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub base: Base,
    pub stride: u32,
    pub offset: i64,
}

fn gcd(a: u64, b: u64) -> u32 {
    if b == 0 { a.try_into().unwrap_or(1) } else { gcd(b, a % b) }
}

impl From<Pointer> for Value {
    fn from(Pointer { pointee, offset, stride }: Pointer) -> Self {
        Self { base: Base::Object(pointee), stride, offset }
    }
}

impl Value {
    pub const UNKNOWN: Self = Self { base: Base::Number, stride: 1, offset: 0 };
    const NULL: Self = Self::exact(Base::Number, 0);

    pub const fn exact(base: Base, offset: i64) -> Self {
        Self { base, stride: 0, offset }
    }

    pub fn pointer(self) -> Option<Pointer> {
        let Self { base: Base::Object(pointee), stride, offset } = self else { return None };
        Some(Pointer { pointee, offset, stride })
    }

    pub fn is_in_image(self) -> bool {
        matches!(self.base, Base::Image | Base::Page(_))
    }

    pub fn stack_offset(self) -> Option<i64> {
        (self.base == Base::Stack && self.stride == 0).then_some(self.offset)
    }

    pub fn plus(self, other: Self) -> Self {
        let base = match (self.base, other.base) {
            (Base::Page(_), Base::Number) => Base::Image,
            (base, Base::Number) | (Base::Number, base) => base,
            _ => return Self::UNKNOWN,
        };
        let stride = gcd(self.stride.into(), other.stride.into());
        Self { base, stride, offset: self.offset.wrapping_add(other.offset) }
    }

    pub fn times(self, factor: i64) -> Self {
        if factor == 1 {
            return self;
        }
        let Self { base, stride, offset } = self.as_number();
        // What is subtracted is taken to be at least 1, so that `array[length - i]` stays in the array.
        let offset = offset.wrapping_add(if factor < 0 { stride.into() } else { 0 });
        let stride = factor.unsigned_abs().saturating_mul(stride.into());
        Self { base, stride: stride.try_into().unwrap_or(1), offset: offset.wrapping_mul(factor) }
    }

    pub fn as_number(self) -> Self {
        if self.base == Base::Number { self } else { Self::UNKNOWN }
    }

    /// What holds on both of two paths. It keeps its own offset, which in a loop is the first.
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self.base == other.base => {
                let strides = gcd(self.stride.into(), other.stride.into());
                Self { stride: gcd(strides.into(), self.offset.abs_diff(other.offset)), ..self }
            }
            _ if self.is_in_image() && other.is_in_image() && self.offset == other.offset => self,
            (Self::NULL, it) | (it, Self::NULL) if it.pointer().is_some() => it,
            _ => Self::UNKNOWN,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Value = Value::exact(Base::Object(7), 0);

    #[test]
    fn a_pointer_that_steps_through_an_array_settles_on_its_stride() {
        let step = Value::exact(Base::Number, 24);
        let joined = START.join(START.plus(step));
        assert_eq!((joined.offset, joined.stride), (0, 24));
        assert_eq!(joined.join(joined.plus(step)), joined);
        assert_eq!(START.plus(Value::UNKNOWN.times(3).times(8)), joined);
    }

    #[test]
    fn a_pointer_keeps_its_type_beside_null_alone() {
        assert_eq!(Value::NULL.join(START), START);
        for other in [Value::UNKNOWN, Value::exact(Base::Object(8), 0)] {
            assert_eq!(START.join(other).pointer(), None);
        }
        assert_eq!(START.plus(START.times(-1)).stride, 1);
    }
}
