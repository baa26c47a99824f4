//! Puts a user's text, and data, into a page so that neither can act on it.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use html_escape::encode_double_quoted_attribute;
use perfpipe_table::printable;
use serde::Serialize;

/// Smaller data is left as it is, so its names can be read and the page opens at once.
const COMPRESSED_FROM: usize = 256 << 10;

/// Text for an element or a quoted attribute.
pub(super) struct Text<'a>(pub &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&encode_double_quoted_attribute(&printable(self.0)))
    }
}

/// Names as they are drawn and in full. A full name is empty where it is the same.
#[derive(Default, Serialize)]
pub(super) struct Names {
    pub shown: Vec<String>,
    full: Vec<String>,
}

impl Names {
    pub fn push(&mut self, shown: &str, full: &str) {
        self.shown.push(printable(shown).into_owned());
        self.full.push(if shown == full { Cow::from("") } else { printable(full) }.into_owned());
    }
}

pub(super) fn color([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Writes the elements that `readData` in `page/data.js` reads.
pub(super) fn write_data(out: &mut Vec<u8>, data: &impl Serialize, columns: &[u8]) -> Result<()> {
    let json = serde_json::to_string(data)?;
    if json.len() < COMPRESSED_FROM {
        // Only a `<` can end a script or change how it is parsed.
        let json = json.replace('<', "\\u003c");
        writeln!(out, r#"<script id="data" type="application/json">{json}</script>"#)?;
    } else {
        write_bytes(out, "data", json.as_bytes())?;
    }
    write_bytes(out, "columns", columns)
}

fn write_bytes(out: &mut Vec<u8>, id: &str, bytes: &[u8]) -> Result<()> {
    let (kind, text) = if bytes.len() < COMPRESSED_FROM {
        ("octet-stream", BASE64_STANDARD.encode(bytes))
    } else {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
        encoder.write_all(bytes)?;
        ("gzip", BASE64_STANDARD.encode(encoder.finish()?))
    };
    Ok(writeln!(out, r#"<script id="{id}" type="application/{kind}">{text}</script>"#)?)
}
