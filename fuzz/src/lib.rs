//! Runs the parsers under libFuzzer. `tests/faults/parsers.rs` runs the same ones without it.

pub mod parsers;

use std::fs;
use std::path::Path;

use parsers::Parser;

#[macro_export]
macro_rules! target {
    ($parser:ident) => {
        use $crate::parsers::$parser;

        libfuzzer_sys::fuzz_target!(init: $crate::prepare(&$parser), |bytes: &[u8]| {
            let _ = ($parser.read)(bytes);
        });
    };
}

/// Writes the seeds into the folder that `cargo fuzz run` starts from.
pub fn prepare(parser: &Parser) {
    let servers = std::env::var_os("DEBUGINFOD_URLS").unwrap_or_default();
    assert!(servers.is_empty(), "unset DEBUGINFOD_URLS, or random build ids would be asked for");
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(parser.name);
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in (parser.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}
