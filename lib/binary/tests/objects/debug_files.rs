//! Debug info that is somewhere else than in the object.

use perfpipe_binary::{Finder, Search, Stores};

use crate::support::*;

const SPLIT: &str = "objcopy --only-keep-debug hot kept; strip hot";

fn in_dir(bench: &Bench, dir: &str) -> Finder {
    finder(Search { debug_dirs: vec![bench.path(dir)], ..Search::default() })
}

#[test]
fn debug_link() {
    require!("gcc");
    for (flags, place) in [("", "."), ("", ".debug"), ("-Wl,--build-id=none", ".")] {
        let bench = Bench::with_hot(flags);
        let offset = bench.sample().1;
        bench.sh(&format!("{SPLIT}; objcopy --add-gnu-debuglink=kept hot; mkdir -p {place}; mv kept k; mv k {place}/kept"));
        assert_fully_named(&finder(Search::default()), &(bench.id("hot"), offset));

        bench.sh(&format!("gcc -O0 -g {flags} hot.c -o {place}/kept"));
        let mut names = bench.names("hot", FULL);
        assert!(
            names.is_stripped() && names.lookup(offset).frames.is_empty(),
            "used another build's debug file"
        );
    }
}

#[test]
fn debug_dir_in_each_layout() {
    require!("gcc");
    let bench = Bench::with_hot("");
    let sample = bench.sample();
    bench.sh(SPLIT);
    for place in [
        tree_path("debug", &sample.0) + ".debug",
        "debug/hot.debug".into(),
        format!("debug{}.debug", sample.0.path),
    ] {
        bench.sh(&format!("rm -rf debug; install -D kept {place}"));
        assert_fully_named(&in_dir(&bench, "debug"), &sample);
    }
}

#[test]
fn symfs_holds_the_object_and_its_debug_file() {
    require!("gcc");
    let bench = Bench::with_hot("");
    let sample = bench.sample();
    let debug = tree_path("root/usr/lib/debug", &sample.0);
    bench.sh(&format!(
        "{SPLIT}; install -D kept {debug}.debug; install -D hot root$PWD/hot; rm hot"
    ));
    assert_fully_named(
        &finder(Search { symfs: Some(bench.path("root")), ..Search::default() }),
        &sample,
    );
}

#[test]
fn a_debug_file_cannot_stand_in_for_the_object() {
    require!("gcc");
    let bench = Bench::with_hot("");
    let id = bench.id("hot");
    bench.sh(&format!("{SPLIT}; install -D kept {}.debug; rm hot", tree_path("debug", &id)));
    assert_eq!(
        in_dir(&bench, "debug").names(&id, FULL).err(),
        Some(perfpipe_binary::Miss::NotFound)
    );
}

#[test]
fn perf_s_build_id_cache() {
    require!("gcc", "perf");
    let bench = Bench::with_hot("");
    let sample = bench.sample();
    bench.sh("perf --buildid-dir $PWD/perf buildid-cache --add hot; rm hot");
    let stores = Stores { perf_cache: Some(bench.path("perf")), ..Stores::default() };
    assert_fully_named(&Finder::with_stores(Search::default(), stores), &sample);
}

#[test]
fn dwz_shared_file() {
    require!("gcc", "dwz");
    for options in ["-M $PWD/shared/common", "-M shared/common", "--dwarf-5 -M shared/common"] {
        let bench = Bench::with_hot("");
        bench.sh(&format!("cp hot twin; mkdir shared; dwz -m shared/common {options} hot twin"));
        assert_fully_named(&finder(Search::default()), &bench.sample());

        bench.sh("rm shared/common");
        assert_eq!(symbol_name(&bench.names("hot", FULL).lookup(bench.sample().1)), Some("hot"));
    }
}

#[test]
fn dwo_files() {
    require!("gcc");
    for version in [4, 5] {
        let bench = Bench::with_hot(&format!("-gdwarf-{version} -gsplit-dwarf"));
        assert_fully_named(&finder(Search::default()), &bench.sample());
        bench.sh("mkdir moved; mv *.dwo moved");
        assert_fully_named(&in_dir(&bench, "moved"), &bench.sample());

        bench.sh(&format!("mv hot first; gcc -O1 -g -gdwarf-{version} -gsplit-dwarf -Dinner=other hot.c -o hot; mv first hot"));
        assert!(
            bench.names("hot", FULL).lookup(bench.sample().1).frames.len() <= 1,
            "used another build's .dwo"
        );
    }
}

#[test]
fn dwp_package() {
    require!("gcc", "clang", "llvm-dwp");
    for compiler in ["gcc -gdwarf-4", "clang -gdwarf-5"] {
        let bench = Bench::new();
        bench.sh(&format!("{compiler} -O2 -gsplit-dwarf -c hot.c; gcc hot.o -o hot; llvm-dwp hot.dwo -o hot.dwp; rm hot.dwo"));
        assert_fully_named(&finder(Search::default()), &bench.sample());
    }
}

#[test]
fn mini_debug_info() {
    require!("gcc", "xz");
    let bench = Bench::with_hot("-Wl,--export-dynamic-symbol=main");
    let offsets = ["hot", "main"].map(|name| (name, bench.offset("hot", name)));
    bench.sh(&format!("{SPLIT}; objcopy -S --keep-symbol=hot kept mini; xz mini; rm kept; objcopy --add-section .gnu_debugdata=mini.xz hot"));
    let mut names = bench.names("hot", FULL);
    for (name, offset) in offsets {
        assert_eq!(symbol_name(&names.lookup(offset)), Some(name));
    }
}
