//! Builds records for tests, in this machine's byte order.

pub(crate) fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

/// The word that holds two 32-bit fields, such as a pid and a tid.
pub(crate) fn pair(first: u32, second: u32) -> u64 {
    let [first, second] = [first, second].map(u64::from);
    if cfg!(target_endian = "big") { first << 32 | second } else { second << 32 | first }
}

pub(crate) fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = 8 + body.len() as u16;
    [&kind.to_ne_bytes()[..], &misc.to_ne_bytes(), &size.to_ne_bytes(), body].concat()
}
