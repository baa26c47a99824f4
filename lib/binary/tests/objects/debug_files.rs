//! Debug info that is somewhere else than in the object.

use perfpipe_binary::{Finder, Search, Stores};

use crate::support::*;

const SPLIT: &str = "objcopy --only-keep-debug hot kept; strip hot";

fn in_dir(folder: &Folder, dir: &str) -> Finder {
    finder(Search { debug_dirs: vec![folder.path(dir)], ..Search::default() })
}

#[test]
fn debug_link() {
    require!("gcc");
    for (flags, place) in [("", "."), ("", ".debug"), ("-Wl,--build-id=none", ".")] {
        let folder = Folder::with_hot(flags);
        let offset = folder.sample().1;
        folder.sh(&format!("{SPLIT}; objcopy --add-gnu-debuglink=kept hot; mkdir -p {place}; mv kept k; mv k {place}/kept"));
        assert_fully_named(&finder(Search::default()), &(folder.id("hot"), offset));

        folder.sh(&format!("gcc -O0 -g {flags} hot.c -o {place}/kept"));
        let mut names = folder.names("hot", FULL);
        assert!(
            names.is_stripped() && names.lookup(offset).frames.is_empty(),
            "used another build's debug file"
        );
    }
}

#[test]
fn debug_dir_in_each_layout() {
    require!("gcc");
    let folder = Folder::with_hot("");
    let sample = folder.sample();
    folder.sh(SPLIT);
    for place in [
        tree_path("debug", &sample.0) + ".debug",
        "debug/hot.debug".into(),
        format!("debug{}.debug", sample.0.path),
    ] {
        folder.sh(&format!("rm -rf debug; install -D kept {place}"));
        assert_fully_named(&in_dir(&folder, "debug"), &sample);
    }
}

#[test]
fn symfs_holds_the_object_and_its_debug_file() {
    require!("gcc");
    let folder = Folder::with_hot("");
    let sample = folder.sample();
    let debug = tree_path("root/usr/lib/debug", &sample.0);
    folder.sh(&format!(
        "{SPLIT}; install -D kept {debug}.debug; install -D hot root$PWD/hot; rm hot"
    ));
    assert_fully_named(
        &finder(Search { symfs: Some(folder.path("root")), ..Search::default() }),
        &sample,
    );
}

#[test]
fn a_debug_file_cannot_stand_in_for_the_object() {
    require!("gcc");
    let folder = Folder::with_hot("");
    let id = folder.id("hot");
    folder.sh(&format!("{SPLIT}; install -D kept {}.debug; rm hot", tree_path("debug", &id)));
    assert_eq!(
        in_dir(&folder, "debug").names(&id, FULL).err(),
        Some(perfpipe_binary::Miss::NotFound)
    );
}

#[test]
fn perf_s_build_id_cache() {
    require!("gcc", "perf");
    let folder = Folder::with_hot("");
    let sample = folder.sample();
    folder.sh("perf --buildid-dir $PWD/perf buildid-cache --add hot; rm hot");
    let stores = Stores { perf_cache: Some(folder.path("perf")), ..Stores::default() };
    assert_fully_named(&Finder::with_stores(Search::default(), stores), &sample);
}

#[test]
fn dwz_shared_file() {
    require!("gcc", "dwz");
    for options in ["-M $PWD/shared/common", "-M shared/common", "--dwarf-5 -M shared/common"] {
        let folder = Folder::with_hot("");
        folder.sh(&format!("cp hot twin; mkdir shared; dwz -m shared/common {options} hot twin"));
        assert_fully_named(&finder(Search::default()), &folder.sample());

        folder.sh("rm shared/common");
        assert_eq!(symbol_name(&folder.names("hot", FULL).lookup(folder.sample().1)), Some("hot"));
    }
}

#[test]
fn dwo_files() {
    require!("gcc");
    for version in [4, 5] {
        let folder = Folder::with_hot(&format!("-gdwarf-{version} -gsplit-dwarf"));
        assert_fully_named(&finder(Search::default()), &folder.sample());
        folder.sh("mkdir moved; mv *.dwo moved");
        assert_fully_named(&in_dir(&folder, "moved"), &folder.sample());

        folder.sh(&format!("mv hot first; gcc -O1 -g -gdwarf-{version} -gsplit-dwarf -Dinner=other hot.c -o hot; mv first hot"));
        assert!(
            folder.names("hot", FULL).lookup(folder.sample().1).frames.len() <= 1,
            "used another build's .dwo"
        );
    }
}

#[test]
fn dwp_package() {
    require!("gcc", "clang", "llvm-dwp");
    for compiler in ["gcc -gdwarf-4", "clang -gdwarf-5"] {
        let folder = Folder::new();
        folder.sh(&format!("{compiler} -O2 -gsplit-dwarf -c hot.c; gcc hot.o -o hot; llvm-dwp hot.dwo -o hot.dwp; rm hot.dwo"));
        assert_fully_named(&finder(Search::default()), &folder.sample());
    }
}

#[test]
fn mini_debug_info() {
    require!("gcc", "xz");
    let folder = Folder::with_hot("-Wl,--export-dynamic-symbol=main");
    let offsets = ["hot", "main"].map(|name| (name, folder.offset("hot", name)));
    folder.sh(&format!("{SPLIT}; objcopy -S --keep-symbol=hot kept mini; xz mini; rm kept; objcopy --add-section .gnu_debugdata=mini.xz hot"));
    let mut names = folder.names("hot", FULL);
    for (name, offset) in offsets {
        assert_eq!(symbol_name(&names.lookup(offset)), Some(name));
    }
}
