//! GNU build ids, as profiles state them.

use std::fmt;

/// A build id that is safe to use in a path or a URL.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BuildId<'a>(&'a str);

impl<'a> BuildId<'a> {
    pub fn new(text: &'a str) -> Option<Self> {
        let is_hex = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        (is_hex && (4..=128).contains(&text.len())).then_some(Self(text))
    }

    /// `.build-id/ab/cdef`, the layout that GDB and perf share.
    pub fn tree_path(self) -> String {
        format!(".build-id/{}/{}", &self.0[..2], &self.0[2..])
    }

    /// perf keeps 20 bytes: it truncates a longer id, and older versions pad a shorter one with
    /// zeros.
    pub fn matches(self, actual: Option<&str>) -> bool {
        let Some(actual) = actual else { return false };
        let padded = || {
            self.0.strip_prefix(actual).is_some_and(|rest| rest.bytes().all(|byte| byte == b'0'))
        };
        self.0 == actual || (self.0.len() == 40 && (actual.starts_with(self.0) || padded()))
    }
}

impl fmt::Display for BuildId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
