//! Functions, lines and inline chains agree with llvm-symbolizer on real programs.

use std::fs;

use perfpipe_binary::Detail;

use crate::support::*;

const ADDRESSES: usize = 1000;

/// A function, the name of its file and a line.
type Frame = (String, String, u32);

fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap().to_owned()
}

fn parse_chain(block: &str) -> Vec<Frame> {
    let lines = Vec::from_iter(block.lines());
    let parse = |pair: &[&str]| {
        let [_column, line, path] = Vec::from_iter(pair[1].rsplitn(3, ':'))[..] else {
            panic!("{block}")
        };
        (pair[0].to_owned(), file_name(path), line.parse().unwrap())
    };
    lines.chunks(2).map(parse).collect()
}

fn assert_agreement(folder: &Folder, file: &str) {
    let symbols = folder.nm(file);
    let functions =
        Vec::from_iter(symbols.iter().filter(|symbol| symbol.is_code && symbol.size > 0));
    let mut random = pseudo_random(3);
    let addresses = Vec::from_iter((0..ADDRESSES).map(|_| {
        let function = functions[random() as usize % functions.len()];
        function.address + random() % function.size
    }));
    fs::write(
        folder.path("addresses"),
        String::from_iter(addresses.iter().map(|address| format!("{address:#x}\n"))),
    )
    .unwrap();
    let output = folder.sh(&format!("llvm-symbolizer --no-demangle --obj={file} < addresses"));
    let expected = Vec::from_iter(output.trim_end().split("\n\n").map(parse_chain));
    assert_eq!(expected.len(), ADDRESSES);

    let (mut names, segments) =
        (folder.names(file, Detail { demangle: false, ..FULL }), folder.segments(file));
    let (mut differences, mut inlined) = (Vec::new(), 0);
    let offsets = Vec::from_iter(addresses.iter().map(|&address| segments.offset(address)));
    for ((&address, mut expected), location) in
        addresses.iter().zip(expected).zip(names.lookup_all(&offsets))
    {
        let mut found = Vec::from_iter(location.frames.iter().map(|frame| {
            let function = frame.function.as_deref().unwrap_or("??").to_owned();
            (function, file_name(frame.file.as_deref().unwrap_or("??")), frame.line.unwrap_or(0))
        }));
        inlined += usize::from(found.len() > 1);
        if found.is_empty() {
            found.push(Frame::default());
        }
        // Both take the real function from the symbol table, but may choose different aliases.
        let start = |name: &str| {
            symbols
                .iter()
                .filter(|symbol| symbol.name == name)
                .map(|symbol| symbol.address)
                .collect::<Vec<_>>()
        };
        let symbol = location.symbol.unwrap();
        let real = expected.last_mut().unwrap();
        if start(&real.0).contains(&(address - symbol.offset)) {
            real.0.clone_from(&found.last().unwrap().0);
        }
        // A file means nothing without a line, and LLVM then takes one from the symbol table.
        found
            .iter_mut()
            .chain(&mut expected)
            .filter(|frame| frame.2 == 0)
            .for_each(|frame| frame.1.clear());
        if found != expected {
            differences.push(format!("{address:#x}: {found:?}, not {expected:?}"));
        }
    }
    eprintln!("{file}: {} of {ADDRESSES} differ, {inlined} are inlined", differences.len());
    assert!(differences.len() <= ADDRESSES / 200, "{}", differences.join("\n"));
    assert!(inlined >= ADDRESSES / 20, "too few inlined addresses to show anything");
}

#[test]
fn cpp() {
    require!("g++", "llvm-symbolizer");
    let folder = Folder::with_shapes();
    assert_agreement(&folder, "shapes");
}

#[test]
fn rust() {
    require!("rustc", "llvm-symbolizer");
    let folder = Folder::new();
    folder.sh("rustc -O -g -Csymbol-mangling-version=v0 words.rs");
    assert_agreement(&folder, "words");

    let count = folder
        .nm("words")
        .into_iter()
        .find(|symbol| symbol.name.ends_with("5words5count"))
        .unwrap();
    let location =
        folder.names("words", FULL).lookup(folder.segments("words").offset(count.address));
    assert_eq!(symbol_name(&location), Some("words::count"));
}

#[test]
fn libpython() {
    let python = std::env::var("PERFPIPE_PYTHON").unwrap_or_else(|_| "python3".to_owned());
    require!(&python, "llvm-symbolizer", "readelf");
    let folder = Folder::new();
    let script = "import sys; print(next((l.split()[-1] for l in open(\"/proc/self/maps\") if \"libpython\" in l), sys.executable))";
    let library = folder.sh(&format!("'{python}' -c '{script}'"));
    if !folder.sh(&format!("readelf -SW {library}")).contains(".debug_info") {
        return crate::support::skip("PERFPIPE_PYTHON, a CPython with debug info");
    }
    assert_agreement(&folder, library.trim());
}
