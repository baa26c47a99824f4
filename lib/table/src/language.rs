//! The values of the frame field `language`.

/// A language whose runtime names its own frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Python,
    Java,
    DotNet,
    JavaScript,
}

impl Language {
    pub const ALL: [Self; 4] = [Self::Python, Self::Java, Self::DotNet, Self::JavaScript];

    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Java => "java",
            Self::DotNet => "dotnet",
            Self::JavaScript => "javascript",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|language| language.name() == name)
    }
}
