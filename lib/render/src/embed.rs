//! Data for the scripts of a page or an SVG, in a form that cannot act on either.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use perfpipe_table::printable;
use serde::Serialize;

/// Reads what is written here.
pub(crate) const SCRIPT: &str = include_str!("embed.js");

/// Smaller data is left as it is, so its names can be read and the page opens at once.
const COMPRESSED_FROM: usize = 256 << 10;

/// Names as they are drawn and in full. A full name is empty where it is the same.
#[derive(Default, Serialize)]
pub(crate) struct Names {
    pub shown: Vec<String>,
    full: Vec<String>,
}

impl Names {
    pub fn get(&self, id: usize) -> [&str; 2] {
        [&self.shown[id], &self.full[id]]
    }

    /// Leaves a name out, for the script to take from elsewhere.
    pub fn clear(&mut self, id: usize) {
        self.shown[id].clear();
        self.full[id].clear();
    }

    pub fn push(&mut self, shown: &str, full: &str) {
        self.shown.push(printable(shown).into_owned());
        self.full.push(if shown == full { Cow::from("") } else { printable(full) }.into_owned());
    }
}

/// Writes the elements that `readEmbedded` in `embed.js` reads.
pub(crate) fn write_data(out: &mut dyn Write, data: &impl Serialize, columns: &[u8]) -> Result<()> {
    let json = serde_json::to_string(data)?;
    if json.len() < COMPRESSED_FROM {
        // Only these can end a script or change how it is parsed, as HTML or as XML.
        let json = json.replace('<', "\\u003c").replace('&', "\\u0026").replace("]]>", "]]\\u003e");
        writeln!(out, r#"<script id="data" type="application/json">{json}</script>"#)?;
    } else {
        write_bytes(out, "data", json.as_bytes())?;
    }
    write_bytes(out, "columns", columns)
}

fn write_bytes(out: &mut dyn Write, id: &str, bytes: &[u8]) -> Result<()> {
    let (kind, text) = if bytes.len() < COMPRESSED_FROM {
        ("octet-stream", BASE64_STANDARD.encode(bytes))
    } else {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
        encoder.write_all(bytes)?;
        ("gzip", BASE64_STANDARD.encode(encoder.finish()?))
    };
    Ok(writeln!(out, r#"<script id="{id}" type="application/{kind}">{text}</script>"#)?)
}

/// Adds a column: its length and then its numbers. If all are equal, the length is negative and only
/// one number follows.
pub(crate) fn push_column(
    bytes: &mut Vec<u8>,
    numbers: impl ExactSizeIterator<Item = i64> + Clone,
) {
    let (length, first) = (numbers.len() as i64, numbers.clone().next());
    match first.filter(|&first| numbers.clone().all(|it| it == first)) {
        Some(first) => push_numbers(bytes, [-length, first]),
        None => push_numbers(bytes, [length].into_iter().chain(numbers)),
    }
}

/// Adds numbers in signed LEB128.
pub(crate) fn push_numbers(bytes: &mut Vec<u8>, numbers: impl IntoIterator<Item = i64>) {
    numbers.into_iter().for_each(|mut number| {
        while !(-64..64).contains(&number) {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8 & 0x7f);
    });
}

/// A tree whose nodes come in preorder with their depths, the root's being 0 and left out. Each
/// node's value leads to a new child, and -n goes up n levels.
pub(crate) fn walk(nodes: impl Iterator<Item = (u32, u32)>) -> impl Iterator<Item = i64> {
    let mut last = 0;
    nodes.flat_map(move |(depth, value)| {
        let from = std::mem::replace(&mut last, depth);
        let up = (depth <= from).then(|| i64::from(depth) - i64::from(from) - 1);
        up.into_iter().chain([value.into()])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_of_equal_numbers_has_only_one() {
        let encoded = |numbers: &[i64]| {
            let mut bytes = Vec::new();
            push_column(&mut bytes, numbers.iter().copied());
            bytes
        };
        assert_eq!(encoded(&[]), [0]);
        assert_eq!(encoded(&[5, 5, 5]), [0x7d, 5]);
        assert_eq!(encoded(&[-1, 300]), [2, 0x7f, 0xac, 2]);
    }
}
