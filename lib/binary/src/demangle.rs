//! Linker names to the names that a person would write.

use std::fmt::{self, Write};
use std::sync::Arc;

/// A short mangled name can expand exponentially. One that outgrows this stays mangled.
const LONGEST: usize = 1 << 16;

/// Suffixes that compilers give to the parts and specialised copies of a function.
const CLONE_SUFFIXES: [&str; 10] = [
    "cold",
    "constprop",
    "isra",
    "part",
    "lto_priv",
    "localalias",
    "llvm",
    "__uniq",
    "specialized",
    "abi0",
];

/// How names are spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Mangled,
    Demangled,
}

impl Spelling {
    pub fn spell(self, raw: &[u8]) -> Arc<str> {
        let name = String::from_utf8_lossy(raw);
        let demangled = match self {
            Self::Demangled => rust(&name).or_else(|| cpp(&name)),
            Self::Mangled => None,
        };
        demangled.as_deref().unwrap_or(&name).into()
    }
}

/// Tried first, because a legacy Rust name is also a valid C++ name.
fn rust(name: &str) -> Option<String> {
    // The crate also accepts names without the underscore, such as the C function `RNvC1a1b`.
    let demangled = name
        .starts_with('_')
        .then(|| rustc_demangle::try_demangle(name).ok())??;
    let mut text = Bounded::default();
    write!(text, "{demangled:#}").ok()?;
    Some(text.0)
}

fn cpp(name: &str) -> Option<String> {
    if !name.starts_with("_Z") {
        return None;
    }
    // The default depths give up on the templates of real programs.
    let parse = cpp_demangle::ParseOptions::default().recursion_limit(192);
    let print = cpp_demangle::DemangleOptions::new().recursion_limit(256);
    let mut text = Bounded::default();
    cpp_demangle::Symbol::new_with_options(name, &parse)
        .ok()?
        .structured_demangle(&mut text, &print)
        .ok()?;
    Some(text.0)
}

/// The function that `work.cold` or `work.isra.0` is a part or a copy of.
pub fn without_clone_suffix(raw: &[u8]) -> &[u8] {
    let is_suffix = |dot: &usize| {
        let word = raw[dot + 1..]
            .split(|&byte| byte == b'.')
            .next()
            .unwrap_or_default();
        *dot > 0
            && CLONE_SUFFIXES
                .iter()
                .any(|suffix| suffix.as_bytes() == word)
    };
    &raw[..memchr::memchr_iter(b'.', raw)
        .find(is_suffix)
        .unwrap_or(raw.len())]
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}
