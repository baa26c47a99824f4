//! The frames that a runtime is given, and those that it makes.

use std::rc::Rc;

use perfpipe_table::Language;

/// A function of a runtime's language, or a stub that the runtime generated.
#[derive(Debug, PartialEq, Eq)]
pub struct Function {
    /// `None` for a stub.
    pub language: Option<Language>,
    /// `None` if it could not be read.
    pub name: Option<String>,
    pub file: Option<String>,
    /// Whether it runs as generated code. If not, its source file stands for its object.
    pub is_generated: bool,
}

#[derive(Clone, Debug)]
pub struct SourceFrame {
    pub function: Rc<Function>,
    pub line: Option<u32>,
}

impl SourceFrame {
    pub(crate) fn new(function: Rc<Function>, line: Option<u32>) -> Self {
        Self { function, line }
    }

    /// For generated code, whose symbol has said all this.
    pub(crate) fn generated(language: Language, name: String, place: Option<(&str, u32)>) -> Self {
        let (language, name, file) = (Some(language), Some(name), place.map(|it| it.0.to_owned()));
        Self::new(
            Rc::new(Function { language, name, file, is_generated: true }),
            place.map(|it| it.1),
        )
    }
}

/// A frame as unwinding found it.
#[derive(Clone, Copy, Debug)]
pub struct NativeFrame {
    /// The caller's own id for it.
    pub id: u32,
    /// The caller's id for its object. `None` in generated code, and outside every mapping.
    pub object: Option<u32>,
    /// Its offset in that object, or else its address. A caller's is within its call.
    pub offset: u64,
    /// Its stack pointer, if it was unwound from a copy of the stack.
    pub sp: Option<u64>,
    /// What [`Runtime::step`](crate::Runtime::step) gave for it, or 0.
    pub context: u64,
}

#[derive(Clone, Debug)]
pub enum Frame {
    Native(NativeFrame),
    Source(SourceFrame),
}

impl Frame {
    pub(crate) fn native(&self) -> Option<&NativeFrame> {
        if let Self::Native(frame) = self { Some(frame) } else { None }
    }
}
