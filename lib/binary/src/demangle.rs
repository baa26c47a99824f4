//! Linker names to the names that a person would write.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::{self, Write};
use std::ptr;
use std::sync::{Arc, LazyLock};

/// A short mangled name can expand exponentially. One that outgrows this stays mangled.
pub const MAX_LENGTH: usize = 1 << 16;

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

/// Whether names are demangled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameStyle {
    Mangled,
    Demangled,
}

impl NameStyle {
    pub fn format(self, raw: &[u8]) -> Arc<str> {
        let name = String::from_utf8_lossy(raw);
        let demangled = match self {
            Self::Demangled => rust(&name).or_else(|| cpp(&name)).or_else(|| ocaml(&name)),
            Self::Mangled => None,
        };
        demangled.as_deref().unwrap_or(&name).into()
    }
}

pub fn is_rust(raw: &[u8]) -> bool {
    str::from_utf8(raw).is_ok_and(|name| parse_rust(name).is_some())
}

fn parse_rust(name: &str) -> Option<rustc_demangle::Demangle<'_>> {
    // The crate also accepts names without the underscore, such as the C function `RNvC1a1b`.
    name.starts_with('_').then(|| rustc_demangle::try_demangle(name).ok())?
}

/// Tried first, because a legacy Rust name is also a valid C++ name.
fn rust(name: &str) -> Option<String> {
    let demangled = parse_rust(name)?;
    let mut text = LimitedWriter::default();
    write!(text, "{demangled:#}").ok()?;
    Some(text.0)
}

/// GCC's demangler is preferred where it is installed: it is the one in c++filt and perf, and
/// cpp_demangle garbles parameter packs and the scopes of lambdas.
fn cpp(name: &str) -> Option<String> {
    /// So few back-references cannot expand to much.
    const FEW_REFERENCES: usize = 24;

    if !name.starts_with("_Z") {
        return None;
    }
    if most_references(name) <= FEW_REFERENCES {
        return cpp_by_gcc(name).or_else(|| cpp_bounded(name));
    }
    // GCC's cannot be interrupted, so it only gets a name that is known to stay small.
    let bounded = cpp_bounded(name)?;
    cpp_by_gcc(name).or(Some(bounded))
}

/// A back-reference is `S` or `T`, digits and capitals, and `_`. An identifier may look like one.
fn most_references(name: &str) -> usize {
    let is_reference = |before: &&str| {
        let bytes = before.bytes().rev();
        let mut number = bytes.take_while(|it| it.is_ascii_digit() || it.is_ascii_uppercase());
        number.any(|it| it == b'S' || it == b'T')
    };
    name.split('_').filter(is_reference).count()
}

fn cpp_by_gcc(name: &str) -> Option<String> {
    type Demangle =
        unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    // Loaded at the first C++ name, so that no other run pays for it, and none depends on it.
    static DEMANGLE: LazyLock<Option<Demangle>> = LazyLock::new(|| {
        // SAFETY: both names are C strings, the library is never closed, and the Itanium C++ ABI
        // gives the function this signature.
        unsafe {
            let library =
                libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
            let function =
                (!library.is_null()).then(|| libc::dlsym(library, c"__cxa_demangle".as_ptr()))?;
            std::mem::transmute::<*mut c_void, Option<Demangle>>(function)
        }
    });

    let (demangle, name) = ((*DEMANGLE)?, CString::new(name).ok()?);
    // SAFETY: given no buffer, the function returns null or a C string from malloc that is ours.
    unsafe {
        let result = demangle(name.as_ptr(), ptr::null_mut(), ptr::null_mut(), &mut 0);
        let text =
            (!result.is_null()).then(|| CStr::from_ptr(result).to_string_lossy().into_owned());
        libc::free(result.cast());
        text
    }
}

fn cpp_bounded(name: &str) -> Option<String> {
    // The default depths give up on the templates of real programs.
    let parse = cpp_demangle::ParseOptions::default().recursion_limit(192);
    let print = cpp_demangle::DemangleOptions::new().recursion_limit(256);
    let mut text = LimitedWriter::default();
    cpp_demangle::Symbol::new_with_options(name, &parse)
        .ok()?
        .structured_demangle(&mut text, &print)
        .ok()?;
    Some(text.0)
}

/// As in perf, `camlStdlib__$2b_9` is `Stdlib.+_9`. The runtime's C functions start with `caml_`.
fn ocaml(name: &str) -> Option<String> {
    let path =
        name.strip_prefix("caml").filter(|it| it.starts_with(|c: char| c.is_ascii_uppercase()))?;
    let dotted = path.replace("__", ".");
    let mut parts = dotted.split('$');
    let mut text = parts.next()?.to_owned();
    for part in parts {
        let byte = part.get(..2).and_then(|it| u8::from_str_radix(it, 16).ok());
        let (first, rest) = match byte.filter(u8::is_ascii_graphic) {
            Some(byte) => (byte.into(), &part[2..]),
            None => ('$', part),
        };
        text.push(first);
        text.push_str(rest);
    }
    Some(text)
}

/// The function that `work.cold` or `work.isra.0` is a part or a copy of.
pub fn without_clone_suffix(raw: &[u8]) -> &[u8] {
    let is_suffix = |dot: &usize| {
        let word = raw[dot + 1..].split(|&byte| byte == b'.').next().unwrap_or_default();
        *dot > 0 && CLONE_SUFFIXES.iter().any(|suffix| suffix.as_bytes() == word)
    };
    &raw[..memchr::memchr_iter(b'.', raw).find(is_suffix).unwrap_or(raw.len())]
}

#[derive(Default)]
struct LimitedWriter(String);

impl Write for LimitedWriter {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_LENGTH {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ocaml_names_read_as_in_perf() {
        for (raw, name) in [
            ("camlParser__next_token_412", "Parser.next_token_412"),
            ("camlStdlib__$2b$2b_9", "Stdlib.++_9"),
            ("camlDune__exe__Main.fib_270", "Dune.exe.Main.fib_270"),
            ("camlA___b$zz$4", "A._b$zz$4"),
            ("caml_alloc__x", "caml_alloc__x"),
        ] {
            assert_eq!(&*NameStyle::Demangled.format(raw.as_bytes()), name);
        }
        assert_eq!(&*NameStyle::Mangled.format(b"camlA__b"), "camlA__b");
    }

    #[test]
    fn the_underscores_of_identifiers_are_no_references() {
        assert_eq!(most_references("_Z11a_b_c_d_e_fv"), 0);
        assert_eq!(most_references("_Z1fIiEvT_S0_S1A_S_T0_i"), 5);
    }
}
