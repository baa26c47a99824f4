//! Which name an address gets: aliases, gaps, stripped code and other machines.

use perfpipe_binary::{ObjectId, Search, vdso_build_id, vdso_image};

use crate::plt::stubs;
use crate::support::*;

#[test]
#[cfg(target_arch = "x86_64")]
fn aliases_gaps_and_labels() {
    require!("gcc");
    let folder = Folder::new();
    folder.sh("gcc -shared -nostdlib labels.s -o labels.so");
    let (mut names, start) =
        (folder.names("labels.so", SYMBOLS), folder.offset("labels.so", "sized"));
    let mut at = |offset| {
        names
            .lookup(start + offset)
            .symbol
            .map(|symbol| (symbol.name.to_string(), symbol.size.unwrap()))
    };
    assert_eq!(at(3), Some(("sized".into(), 8)));
    assert_eq!(at(8), None);
    assert_eq!(at(31), Some(("unsized".into(), 16)));
    assert_eq!(at(32), Some(("friendly".into(), 16)));
    assert_eq!(at(63), Some(("last".into(), 16)));
    assert_eq!(at(64), None);
}

#[test]
fn libc_has_the_names_that_people_write() {
    require!("gcc");
    let folder = Folder::new();
    let libc = folder.sh("realpath $(gcc -print-file-name=libc.so.6)");
    let libc = libc.trim();
    let (mut names, exported, segments) =
        (folder.names(libc, FULL), folder.nm(&format!("-D {libc}")), folder.segments(libc));
    for name in [
        "malloc",
        "free",
        "write",
        "read",
        "open",
        "fopen",
        "printf",
        "clock_gettime",
        "pthread_mutex_lock",
    ] {
        let symbol =
            exported.iter().find(|symbol| symbol.name.starts_with(&format!("{name}@@"))).unwrap();
        let location = names.lookup(segments.offset(symbol.address));
        assert_eq!(symbol_name(&location), Some(name));
        // With the distribution's debug package installed, there are frames too.
        assert_eq!(
            location.frames.last().and_then(|frame| frame.function.as_deref()),
            (!names.is_stripped()).then_some(name)
        );
    }
}

#[test]
fn stripped_functions_are_named_from_unwind_entries() {
    require!("gcc");
    for flags in ["", "-static"] {
        let folder = Folder::with_hot(flags);
        let (offset, hot) = (folder.sample().1, folder.symbol("hot", "hot"));
        folder.sh("strip hot");
        let mut names = folder.names("hot", FULL);
        let symbol = names.lookup(offset).symbol.unwrap();
        assert_eq!(
            (&*symbol.name, symbol.size),
            (&*format!("sub_{:x}", hot.address), Some(hot.size))
        );
        assert!(names.is_stripped());
    }
}

#[test]
fn a_program_without_section_headers_has_its_dynamic_symbols() {
    require!("gcc");
    for style in ["gnu", "sysv"] {
        let folder = Folder::with_hot(&format!("-rdynamic -Wl,--hash-style={style}"));
        let (offset, hot) = (folder.sample().1, folder.symbol("hot", "hot"));
        let mut bytes = std::fs::read(folder.path("hot")).unwrap();
        // `e_shoff`, `e_shnum` and `e_shstrndx`.
        [40..48, 60..64].into_iter().for_each(|field| bytes[field].fill(0));
        std::fs::write(folder.path("hot"), bytes).unwrap();
        let symbol = folder.names("hot", FULL).lookup(offset).symbol.unwrap();
        assert_eq!((&*symbol.name, symbol.size), ("hot", Some(hot.size)), "{style}");
    }
}

#[test]
fn vdso() {
    require!("nm");
    let Some(image) = vdso_image() else {
        return crate::support::skip("a vdso");
    };
    let folder = Folder::new();
    std::fs::write(folder.path("vdso"), image).unwrap();
    let id = ObjectId { path: "[vdso]".into(), build_id: vdso_build_id(), file_id: None };
    let (finder, segments) = (finder(Search::default()), folder.segments("vdso"));
    let mut names = finder.names(&id, SYMBOLS).unwrap();
    let clock = folder
        .nm("-D vdso")
        .into_iter()
        .find(|symbol| symbol.name.contains("clock_gettime"))
        .unwrap();
    assert!(
        symbol_name(&names.lookup(segments.offset(clock.address)))
            .unwrap()
            .ends_with("clock_gettime")
    );
    let entries = folder.sh("readelf --debug-dump=frames vdso");
    for (start, _) in entries.lines().filter_map(|line| line.split_once(" pc=")?.1.split_once(".."))
    {
        assert!(names.lookup(segments.offset(hex(start))).symbol.is_some(), "{start}");
    }
    for build_id in [None, Some("0123456789abcdef".into())] {
        assert!(finder.names(&ObjectId { build_id, ..id.clone() }, SYMBOLS).is_err());
    }
}

#[test]
fn other_machines() {
    require!("clang", "ld.lld", "llvm-objdump", "llvm-nm");
    for target in [
        "aarch64-linux-gnu",
        "aarch64-linux-gnu -mbranch-protection=bti",
        "armv7a-linux-gnueabi -mthumb",
    ] {
        let folder = Folder::new();
        folder.sh(&format!(
            "echo 'int puts(const char *);' > stdio.h; echo '__SIZE_TYPE__ strlen(const char *);' > string.h
             clang --target={target} -I. -O2 -g -fPIC -shared -nostdlib -fuse-ld=lld hot.c -o hot"
        ));
        // This nm clears the Thumb bit.
        let address = |name: &str| {
            hex(folder.sh(&format!("llvm-nm hot | grep ' {name}$' | cut -d' ' -f1")).trim())
        };
        let segments = folder.segments("hot");
        assert_fully_named(
            &finder(Search::default()),
            &(folder.id("hot"), segments.offset(address("in_inner"))),
        );
        let mut names = folder.names("hot", SYMBOLS);
        let symbol = names.lookup(segments.offset(address("hot"))).symbol.unwrap();
        assert_eq!((&*symbol.name, symbol.offset), ("hot", 0), "{target}");

        if target.starts_with("aarch64") {
            assert!(
                stubs(&folder, "llvm-objdump", "hot").contains(&"strlen@plt".to_owned()),
                "{target}"
            );
        }
        let len = folder.path("hot").metadata().unwrap().len();
        let all: Vec<_> =
            (0..len).filter_map(|offset| Some(names.lookup(offset).symbol?.name)).collect();
        assert!(
            all.iter().any(|name| &**name == "puts@plt")
                && !all.iter().any(|name| name.starts_with('$')),
            "{target}"
        );
    }
}
