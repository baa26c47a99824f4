//! Which name an address gets: stubs, aliases, gaps, stripped code, languages and machines.

use perfpipe_binary::{Detail, ObjectId, Search, vdso_build_id, vdso_image};

use crate::support::*;

/// Compares every `<name@plt>` that a disassembler shows, and returns our names for them all.
fn stubs(bench: &Bench, objdump: &str, file: &str) -> Vec<String> {
    let (mut names, segments) = (bench.names(file, FULL), bench.segments(file));
    let listing = bench.sh(&format!("{objdump} -d {file}"));
    let labels = listing
        .lines()
        .filter_map(|line| line.strip_suffix("@plt>:")?.split_once(" <"));
    let check = |(address, expected): (&str, &str)| {
        let symbol = names
            .lookup(segments.offset(hex(address)) + 4)
            .symbol
            .unwrap();
        // objdump does not know the names of IFUNCs.
        if !expected.starts_with("*ABS*") {
            assert_eq!(
                (&*symbol.name, symbol.offset),
                (&*format!("{expected}@plt"), 4)
            );
        }
        symbol.name.to_string()
    };
    labels.map(check).collect()
}

/// Our names for all the bytes of a section.
fn names_in(bench: &Bench, file: &str, section: &str) -> Vec<String> {
    let headers = bench.sh(&format!("objdump -h {file}"));
    let fields = headers
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()))
        .find(|fields| fields.get(1) == Some(&section))
        .unwrap();
    let (size, offset, mut names) = (hex(fields[2]), hex(fields[5]), bench.names(file, SYMBOLS));
    let mut found: Vec<_> = (offset..offset + size)
        .filter_map(|offset| Some(names.lookup(offset).symbol?.name.to_string()))
        .collect();
    found.dedup();
    found
}

#[test]
fn plt_stubs_agree_with_objdump() {
    require!("gcc");
    for flags in [
        "",
        "-Wl,-z,now",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fcf-protection -Wl,-z,ibtplt",
        "-m32",
        "-m32 -fno-pie -no-pie",
    ] {
        let bench = Bench::new();
        if bench
            .try_sh(&format!("gcc -O2 {flags} hot.c -o hot"))
            .is_err()
        {
            eprintln!("skipped: gcc cannot link with {flags}");
            continue;
        }
        assert!(
            stubs(&bench, "objdump", "hot").contains(&"strlen@plt".to_owned()),
            "{flags}"
        );
        assert!(
            names_in(&bench, "hot", ".plt").contains(&"strlen@plt".to_owned()),
            "{flags}"
        );
    }
}

#[test]
fn plt_stubs_of_mold() {
    require!("gcc", "mold");
    assert!(
        names_in(&Bench::with_hot("-fuse-ld=mold"), "hot", ".plt")
            .contains(&"strlen@plt".to_owned())
    );
}

#[test]
fn ifunc_stubs_have_the_function_s_name() {
    require!("gcc");
    assert!(
        names_in(&Bench::with_hot("-static"), "hot", ".plt").contains(&"strlen@plt".to_owned())
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn aliases_gaps_and_labels() {
    require!("gcc");
    let bench = Bench::new();
    bench.sh("gcc -shared -nostdlib labels.s -o labels.so");
    let (mut names, start) = (
        bench.names("labels.so", SYMBOLS),
        bench.offset("labels.so", "sized"),
    );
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
    let bench = Bench::new();
    let libc = bench.sh("realpath $(gcc -print-file-name=libc.so.6)");
    let libc = libc.trim();
    let (mut names, exported, segments) = (
        bench.names(libc, FULL),
        bench.nm(&format!("-D {libc}")),
        bench.segments(libc),
    );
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
        let symbol = exported
            .iter()
            .find(|symbol| symbol.name.starts_with(&format!("{name}@@")))
            .unwrap();
        let location = names.lookup(segments.offset(symbol.address));
        assert_eq!(symbol_name(&location), Some(name));
        // With the distribution's debug package installed, there are frames too.
        assert_eq!(
            location
                .frames
                .last()
                .and_then(|frame| frame.function.as_deref()),
            (!names.is_stripped()).then_some(name)
        );
    }
}

#[test]
fn stripped_functions_are_named_from_unwind_entries() {
    require!("gcc");
    for flags in ["", "-static"] {
        let bench = Bench::with_hot(flags);
        let (offset, hot) = (bench.sample().1, bench.symbol("hot", "hot"));
        bench.sh("strip hot");
        let mut names = bench.names("hot", FULL);
        let symbol = names.lookup(offset).symbol.unwrap();
        assert_eq!(
            (&*symbol.name, symbol.size),
            (&*format!("sub_{:x}", hot.address), Some(hot.size))
        );
        assert!(names.is_stripped());
    }
}

#[test]
fn vdso() {
    require!("nm");
    let Some(image) = vdso_image() else {
        return eprintln!("skipped: this process has no vdso");
    };
    let bench = Bench::new();
    std::fs::write(bench.path("vdso"), image).unwrap();
    let id = ObjectId {
        path: "[vdso]".into(),
        build_id: vdso_build_id(),
        file_id: None,
    };
    let (finder, segments) = (finder(Search::default()), bench.segments("vdso"));
    let mut names = finder.names(&id, SYMBOLS).unwrap();
    let clock = bench
        .nm("-D vdso")
        .into_iter()
        .find(|symbol| symbol.name.contains("clock_gettime"))
        .unwrap();
    assert!(
        symbol_name(&names.lookup(segments.offset(clock.address)))
            .unwrap()
            .ends_with("clock_gettime")
    );
    let entries = bench.sh("readelf --debug-dump=frames vdso");
    for (start, _) in entries
        .lines()
        .filter_map(|line| line.split_once(" pc=")?.1.split_once(".."))
    {
        assert!(
            names.lookup(segments.offset(hex(start))).symbol.is_some(),
            "{start}"
        );
    }
    for build_id in [None, Some("0123456789abcdef".into())] {
        assert!(
            finder
                .names(
                    &ObjectId {
                        build_id,
                        ..id.clone()
                    },
                    SYMBOLS
                )
                .is_err()
        );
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
        let bench = Bench::new();
        bench.sh(&format!(
            "echo 'int puts(const char *);' > stdio.h; echo '__SIZE_TYPE__ strlen(const char *);' > string.h
             clang --target={target} -I. -O2 -g -fPIC -shared -nostdlib -fuse-ld=lld hot.c -o hot"
        ));
        // This nm clears the Thumb bit.
        let address = |name: &str| {
            hex(bench
                .sh(&format!("llvm-nm hot | grep ' {name}$' | cut -d' ' -f1"))
                .trim())
        };
        let segments = bench.segments("hot");
        assert_fully_named(
            &finder(Search::default()),
            &(bench.id("hot"), segments.offset(address("in_inner"))),
        );
        let mut names = bench.names("hot", SYMBOLS);
        let symbol = names
            .lookup(segments.offset(address("hot")))
            .symbol
            .unwrap();
        assert_eq!((&*symbol.name, symbol.offset), ("hot", 0), "{target}");

        if target.starts_with("aarch64") {
            assert!(
                stubs(&bench, "llvm-objdump", "hot").contains(&"strlen@plt".to_owned()),
                "{target}"
            );
        }
        let len = bench.path("hot").metadata().unwrap().len();
        let all: Vec<_> = (0..len)
            .filter_map(|offset| Some(names.lookup(offset).symbol?.name))
            .collect();
        assert!(
            all.iter().any(|name| &**name == "puts@plt")
                && !all.iter().any(|name| name.starts_with('$')),
            "{target}"
        );
    }
}

#[test]
fn cpp_names_are_full() {
    require!("g++");
    let bench = Bench::new();
    bench.sh("g++ -O1 -g shapes.cpp -o shapes");
    let mangled = "_ZN6shapes4Grid4fillEPKcj";
    let offset = bench.offset("shapes", mangled);
    for (demangle, expected) in [
        (true, bench.sh(&format!("c++filt {mangled}")).trim()),
        (false, mangled),
    ] {
        let location = bench
            .names("shapes", Detail { demangle, ..FULL })
            .lookup(offset);
        assert_eq!(symbol_name(&location), Some(expected));
        assert_eq!(
            location.frames.last().unwrap().function.as_deref(),
            Some(expected)
        );
    }
}

#[test]
fn both_rust_manglings_and_clones() {
    require!("gcc");
    let cases = [
        (
            "_ZN5words5count17h0123456789abcdefE",
            "words::count",
            "words::count",
        ),
        (
            "_ZN5words4main17h0123456789abcdefE.llvm.123",
            "words::main",
            "words::main",
        ),
        ("_RNvCs1234_5words5count", "words::count", "words::count"),
        ("work.isra.0", "work.isra.0", "work"),
        ("_Z4worki.cold", "work(int) [clone .cold]", "work(int)"),
    ];
    let bench = Bench::new();
    let define = |(index, (raw, ..)): (usize, &(&str, &str, &str))| {
        format!("int f{index}(void) __asm__(\"{raw}\"); int f{index}(void) {{ return {index}; }}\n")
    };
    std::fs::write(
        bench.path("named.c"),
        String::from_iter(cases.iter().enumerate().map(define)),
    )
    .unwrap();
    bench.sh("gcc -g -shared named.c -o named.so");
    let mut names = bench.names("named.so", FULL);
    for (raw, symbol, function) in cases {
        let location = names.lookup(bench.offset("named.so", raw));
        assert_eq!(
            (
                symbol_name(&location),
                location.frames[0].function.as_deref()
            ),
            (Some(symbol), Some(function))
        );
    }
}

#[test]
fn go_with_and_without_symbols() {
    require!("go");
    let bench = Bench::new();
    let source = "package main\n//go:noinline\nfunc hot() int { return 7 }\nfunc main() { println(hot()) }\n";
    std::fs::write(bench.path("main.go"), source).unwrap();
    bench.sh(
        "CGO_ENABLED=0 GOCACHE=$PWD/cache go build -o program main.go; strip program -o stripped",
    );
    let location = bench
        .names("program", FULL)
        .lookup(bench.offset("program", "main.hot"));
    assert_eq!(
        (symbol_name(&location), location.frames[0].line),
        (Some("main.hot"), Some(3))
    );

    let (mut names, segments) = (bench.names("stripped", FULL), bench.segments("stripped"));
    for name in ["main.hot", "main.main", "runtime.mallocgc"] {
        assert_eq!(
            symbol_name(&names.lookup(segments.offset(bench.symbol("program", name).address))),
            Some(name)
        );
    }
    assert!(!names.is_stripped());
}

#[test]
fn hard_cpp_names_agree_with_binutils_and_a_bomb_stays_mangled() {
    require!("g++", "c++filt");
    let hard = [
        "_Z3runIJEEvDpOT_",
        "_ZN5SizedILm64EE3getEv",
        "_ZThn8_N4Work4doneEi",
        "_ZZN3Env4exitEiENKUlvE_clEv",
    ];
    // Each parameter is a pair of the one before it.
    let doublings = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"
        .chars()
        .map(|last| format!("S_IS{last}_S{last}_E"));
    let bomb = format!("_Z1f1PIiiES_IS0_S0_E{}", String::from_iter(doublings));
    let bench = Bench::new();
    let define = |name: &str| format!(".text\n{name}: nop\n.size {name}, 1\n");
    std::fs::write(
        bench.path("hard.s"),
        hard.map(define).concat() + &define(&bomb),
    )
    .unwrap();
    bench.sh("gcc -shared -nostdlib hard.s -o hard.so");
    let mut names = bench.names("hard.so", SYMBOLS);
    for name in hard {
        let expected = bench.sh(&format!("c++filt {name}"));
        assert_eq!(
            symbol_name(&names.lookup(bench.offset("hard.so", name))),
            Some(expected.trim())
        );
    }
    assert_eq!(
        symbol_name(&names.lookup(bench.offset("hard.so", &bomb))),
        Some(&*bomb)
    );
}
