//! The line at the bottom that takes a search, or keys to sum by.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PromptKind {
    Search,
    Keys,
}

pub struct Prompt {
    pub kind: PromptKind,
    pub text: String,
}
