//! A name from another build is never given.

use std::os::unix::fs::MetadataExt;

use perfpipe_binary::{FileId, Miss, ObjectId, ObjectKind, Search};

use crate::support::*;

#[test]
fn a_rebuilt_or_missing_file() {
    require!("gcc");
    for flags in ["", "-Wl,--build-id=none"] {
        let folder = Folder::with_hot(flags);
        let (finder, id) = (finder(Search::default()), folder.id("hot"));
        folder.sh(&format!("gcc -O0 {flags} hot.c -o hot"));
        assert_eq!(finder.names(&id, FULL).err(), Some(Miss::OtherBuild));
        assert_eq!(finder.unwind_tables(&id).err(), Some(Miss::OtherBuild));
        folder.sh("rm hot");
        assert_eq!(finder.names(&id, FULL).err(), Some(Miss::NotFound));
    }
}

#[test]
fn build_ids_are_readelf_s_and_match_as_perf_stores_them() {
    require!("gcc");
    for build_id in ["12".repeat(8), "34".repeat(20), "56".repeat(32)] {
        let folder = Folder::with_hot(&format!("-Wl,--build-id=0x{build_id}"));
        let (mut id, offset) = folder.sample();
        assert_eq!(id.build_id.as_ref(), Some(&build_id));
        id.build_id = Some(format!("{build_id:0<40.40}"));
        assert_fully_named(&finder(Search::default()), &(id, offset));
    }
}

#[test]
fn an_inode_matches_only_itself_unmodified() {
    require!("gcc");
    let folder = Folder::with_hot("");
    folder.sh("install -D hot root$PWD/hot");
    let metadata = folder.path("hot").metadata().unwrap();
    let id = |inode, before| ObjectId {
        build_id: None,
        file_id: Some(FileId::Inode { inode, generation: 0, before: (before, 999_999_999) }),
        ..folder.id("hot")
    };
    let miss = |id: ObjectId| finder(Search::default()).names(&id, SYMBOLS).err();
    assert_eq!(miss(id(metadata.ino(), metadata.ctime())), None);
    assert_eq!(miss(id(metadata.ino(), metadata.ctime() - 1)), Some(Miss::OtherBuild));
    assert_eq!(miss(id(metadata.ino() + 1, i64::MAX)), Some(Miss::OtherBuild));
    assert_eq!(miss(id(0, i64::MAX)), Some(Miss::OtherBuild));
    let symfs = finder(Search { symfs: Some(folder.path("root")), ..Search::default() });
    assert_fully_named(&symfs, &(id(0, 0), folder.sample().1));
}

#[test]
fn file_ids_keep_their_text() {
    let cases = [
        (FileId::Content(0xabc), "xxh3:00000000000000000000000000000abc"),
        (FileId::Inode { inode: 7, generation: 8, before: (-9, 5) }, "inode:7:8:-9.000000005"),
        (FileId::Since(7, Some(9)), "since:7:9"),
        (FileId::Boot { release: "6.1:odd".into(), text: 0xff00 }, "boot:ff00:6.1:odd"),
    ];
    for (id, text) in cases {
        assert_eq!((id.to_string(), text.parse()), (text.to_owned(), Ok(id)));
    }
    let whole_second = FileId::Inode { inode: 7, generation: 8, before: (9, 999_999_999) };
    assert_eq!("inode:7:8:9".parse(), Ok(whole_second));
    assert!(["", "inode:1:2", "md5:00"].iter().all(|text| text.parse::<FileId>().is_err()));
}

#[test]
fn kinds() {
    use ObjectKind::*;
    let cases = [
        ("/bin/ls (deleted)", File),
        ("/tmp/perf-x.map", File),
        ("/tmp/perf-12.map", Jit),
        ("[vdso]", Vdso),
        ("[kernel.kallsyms]", Kernel),
        ("[ext4]", Module),
        ("/lib/modules/6.1/kvm-intel.ko.zst", Module),
        ("[heap]", Other),
        ("[anon:v8]", Other),
        ("//anon", Other),
    ];
    for (path, kind) in cases {
        assert_eq!(
            ObjectId { path: path.into(), build_id: None, file_id: None }.kind(),
            kind,
            "{path}"
        );
    }
}
