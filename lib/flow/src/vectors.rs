//! Tells whether a loop has been vectorised.

/// What an instruction does with vector registers. Widths are in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorUse {
    /// Also for packed moves and shuffles.
    None,
    /// It works on one number.
    Scalar,
    Packed(u16),
    /// Scalar code has it too, as for an absolute value or a conversion.
    Either(u16),
}

/// What the instructions of a loop do together.
#[derive(Clone, Copy, Default)]
pub struct LoopVectors {
    has_scalar: bool,
    packed: u16,
    either: u16,
}

impl LoopVectors {
    pub fn add(&mut self, usage: VectorUse) {
        match usage {
            VectorUse::None => {}
            VectorUse::Scalar => self.has_scalar = true,
            VectorUse::Packed(bits) => self.packed = bits.max(self.packed),
            VectorUse::Either(bits) => self.either = bits.max(self.either),
        }
    }

    /// The width of its widest packed arithmetic, or 0.
    pub fn bits(self) -> u16 {
        if self.has_scalar { self.packed } else { self.packed.max(self.either) }
    }
}
