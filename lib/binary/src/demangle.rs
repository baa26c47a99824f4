//! Linker names to the names that a person would write.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::{self, Write};
use std::ptr;
use std::sync::{Arc, LazyLock};

/// A short mangled name can expand exponentially. One that outgrows this stays mangled.
const MAX_LENGTH: usize = 1 << 16;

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
            Self::Demangled => rust(&name).or_else(|| cpp(&name)),
            Self::Mangled => None,
        };
        demangled.as_deref().unwrap_or(&name).into()
    }
}

/// Tried first, because a legacy Rust name is also a valid C++ name.
fn rust(name: &str) -> Option<String> {
    // The crate also accepts names without the underscore, such as the C function `RNvC1a1b`.
    let demangled = name.starts_with('_').then(|| rustc_demangle::try_demangle(name).ok())??;
    let mut text = LimitedWriter::default();
    write!(text, "{demangled:#}").ok()?;
    Some(text.0)
}

/// GCC's demangler is preferred where it is installed: it is the one in c++filt and perf, and
/// cpp_demangle garbles parameter packs and the scopes of lambdas.
fn cpp(name: &str) -> Option<String> {
    /// Every back-reference ends in `_`, and so few of them cannot expand to much.
    const FEW_REFERENCES: usize = 24;

    if !name.starts_with("_Z") {
        return None;
    }
    if name.bytes().filter(|&byte| byte == b'_').count() <= FEW_REFERENCES {
        return cpp_by_gcc(name).or_else(|| cpp_bounded(name));
    }
    // GCC's cannot be interrupted, so it only gets a name that is known to stay small.
    let bounded = cpp_bounded(name)?;
    cpp_by_gcc(name).or(Some(bounded))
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
