//! Every way to link a program gives the same names, lines and unwind tables.

use perfpipe_binary::{Detail, Machine, Search};

use crate::support::*;

/// Also checks the two code segments and the unwind tables.
fn check(flags: &str) {
    require!("gcc");
    let Ok(folder) = Folder::try_with_hot(flags) else {
        // Only a missing linker or library is a reason to skip.
        let probe = Folder::new().try_sh(&format!("echo 'int main(){{}}' | gcc {flags} -xc -"));
        assert!(probe.is_err(), "hot.c does not build with {flags}");
        return crate::support::skip(&format!("`gcc {flags}`"));
    };
    let (finder, sample) = (finder(Search::default()), folder.sample());
    assert_fully_named(&finder, &sample);

    let mut names = folder.names("hot", SYMBOLS);
    for name in ["hot", "distant", "main"] {
        let expected = folder.symbol("hot", name);
        let last = expected.size - 1;
        let location = names.lookup(folder.offset("hot", name) + last);
        assert_eq!(location.address, Some(expected.address + last));
        let symbol = location.symbol.unwrap();
        assert_eq!((&*symbol.name, symbol.offset, symbol.size), (name, last, Some(expected.size)));
    }
    // This would be inside the bss, if that were in the file.
    assert_eq!(names.lookup(32 << 20), Default::default());

    let tables = finder.unwind_tables(&sample.0).unwrap();
    let address = tables.address(sample.1).unwrap();
    assert_eq!(address, folder.symbol("hot", "in_inner").address);
    assert!(tables.eh_frame.is_some() && tables.text.as_ref().unwrap().contains(&address));
    if matches!(tables.machine, Machine::X86_64 | Machine::X86) {
        assert_eq!(tables.code(address)[0], 0x90);
    }
}

macro_rules! cases {
    ($($name:ident: $flags:expr,)+) => { $(#[test] fn $name() { check($flags); })+ };
}

cases! {
    pie: "-fPIE -pie",
    non_pie: "-no-pie",
    static_link: "-static",
    static_pie: "-static-pie",
    gold: "-fuse-ld=gold",
    lld: "-fuse-ld=lld",
    mold: "-fuse-ld=mold",
    second_code_segment: "-no-pie -Wl,--section-start=far=0x10000000",
    no_build_id: "-Wl,--build-id=none",
    i386: "-m32",
    dwarf_4: "-gdwarf-4",
    dwarf_5: "-gdwarf-5",
    link_time_optimisation: "-flto",
    zlib_sections: "-gz=zlib",
    old_zlib_sections: "-Wl,--compress-debug-sections=zlib-gnu",
    zstd_sections: "-Wl,--compress-debug-sections=zstd",
}

#[test]
fn clang_which_writes_no_aranges() {
    require!("clang");
    let folder = Folder::new();
    folder.sh("clang -O2 -g hot.c -o hot");
    assert_fully_named(&finder(Search::default()), &folder.sample());
}

#[test]
fn detail_limits_the_frames() {
    require!("gcc");
    let folder = Folder::with_hot("");
    let frames = |lines, inlines| {
        let frames = folder
            .names("hot", Detail { lines, inlines, demangle: true, symbols_only: false })
            .lookup(folder.sample().1)
            .frames;
        Vec::from_iter(
            frames.into_iter().map(|frame| (frame.function.unwrap().to_string(), frame.line)),
        )
    };
    assert_eq!(frames(true, false), [("hot".to_owned(), Some(line_in("hot")))]);
    assert_eq!(frames(false, true), ["inner", "middle", "hot"].map(|name| (name.to_owned(), None)));
    assert_eq!(frames(false, false), []);
}

#[test]
fn debug_frame_comes_from_the_debug_file() {
    require!("gcc");
    let folder = Folder::with_hot("-fno-asynchronous-unwind-tables");
    folder.sh("objcopy --only-keep-debug hot hot.debug; objcopy --dump-section .debug_frame=frames hot; strip hot");
    let tables = finder(Search::default()).unwind_tables(&folder.id("hot")).unwrap();
    assert_eq!(tables.debug_frame.unwrap().data, std::fs::read(folder.path("frames")).unwrap());
}

#[test]
fn no_section_headers() {
    require!("gcc", "llvm-objcopy");
    let folder = Folder::with_hot("");
    let (sample, hot) = (folder.sample(), folder.symbol("hot", "hot"));
    folder.sh("llvm-objcopy --strip-sections hot");
    let location = finder(Search::default()).names(&sample.0, FULL).unwrap().lookup(sample.1);
    assert_eq!(symbol_name(&location), Some(&*format!("sub_{:x}", hot.address)));
}

#[test]
fn a_discarded_function_gives_no_lines_to_live_code() {
    require!("gcc");
    let folder = Folder::new();
    folder.sh(r#"echo 'void dead(void) { __asm__(".fill 20000"); }' >> hot.c
           gcc -O2 -g -ffunction-sections -Wl,--gc-sections hot.c -o hot"#);
    let dead_line = include_str!("../fixtures/hot.c").lines().count() as u32 + 1;
    let mut names = folder.names("hot", FULL);
    for name in ["_start", "main", "hot", "distant"] {
        let location = names.lookup(folder.offset("hot", name));
        assert_eq!(symbol_name(&location), Some(name));
        assert!(location.frames.iter().all(|frame| frame.line != Some(dead_line)), "{name}");
    }
}
