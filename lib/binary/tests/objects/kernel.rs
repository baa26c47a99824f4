//! The kernel and its modules are named only from the build that was sampled.

use std::fs;

use perfpipe_binary::{Cache, FileId, Finder, Miss, ObjectId, Search, Stores, kernel};

use crate::cache::cached_finder;
use crate::support::*;

const LIST: &str = "\
0000000000001000 A per_cpu_variable
ffffffff9a000000 T _stext
ffffffff9a000000 T _text
ffffffff9a000000 T startup_64
ffffffff9a000100 t __do_sys_getpid
ffffffff9a000100 T __x64_sys_getpid
ffffffff9a000180 T _etext
ffffffff9a001000 D jiffies
ffffffffc0123040 t second\t[my_module]
ffffffffc0123000 t first\t[my_module]
ffffffffc0200000 t bpf_prog_0123_filter\t[bpf]
";

fn id(path: &str, build_id: Option<&str>) -> ObjectId {
    ObjectId { path: path.into(), build_id: build_id.map(str::to_owned), file_id: None }
}

fn kernel_id(build_id: Option<&str>) -> ObjectId {
    id("[kernel.kallsyms]", build_id)
}

fn with_list(folder: &Folder, list: &str) -> Finder {
    fs::write(folder.path("kallsyms"), list).unwrap();
    finder(Search { kallsyms: Some(folder.path("kallsyms")), ..Search::default() })
}

#[test]
fn a_list_from_any_boot() {
    let folder = Folder::new();
    for list in [LIST.to_owned(), LIST.replace("ffffffff9a", "ffffffff81")] {
        let finder = with_list(&folder, &list);
        let mut names = finder.names(&kernel_id(None), FULL).unwrap();
        assert_eq!(symbol_name(&names.lookup(0)), Some("startup_64"));
        let symbol = names.lookup(0x110).symbol.unwrap();
        assert_eq!(
            (&*symbol.name, symbol.offset, symbol.size),
            ("__x64_sys_getpid", 0x10, Some(0x80))
        );
        assert!(
            [0x180, 0x1000, 0x2612_3000]
                .iter()
                .all(|&offset| names.lookup(offset).symbol.is_none())
        );

        for path in ["[my_module]", "/lib/modules/1.0/my-module.ko.xz"] {
            let mut names = finder.names(&id(path, None), FULL).unwrap();
            let found = [0x3f, 0x40, 0x1000].map(|offset| names.lookup(offset));
            assert_eq!(found.each_ref().map(symbol_name), [Some("first"), Some("second"), None]);
        }
    }
}

#[test]
fn hidden_addresses() {
    let folder = Folder::new();
    let zeros = String::from_iter(LIST.lines().map(|line| format!("{:016}{}\n", 0, &line[16..])));
    assert_eq!(
        with_list(&folder, &zeros).names(&kernel_id(None), FULL).err(),
        Some(Miss::HiddenAddresses)
    );
}

#[test]
fn another_kernel_s_stored_list() {
    let folder = Folder::new();
    let id = kernel_id(Some("0123456789abcdef"));
    let finder = Finder::with_stores(
        Search::default(),
        Stores { perf_cache: Some(folder.path("perf")), ..Stores::default() },
    );
    assert_eq!(finder.names(&id, FULL).err(), Some(Miss::OtherKernel));
    fs::write(folder.path("list"), LIST).unwrap();
    folder.sh(&format!("install -D list {}/kallsyms", tree_path("perf", &id)));
    assert_eq!(symbol_name(&finder.names(&id, FULL).unwrap().lookup(4)), Some("startup_64"));
}

#[test]
fn the_running_kernel() {
    let (Some(text), Some(build_id)) = (kernel::text_address(), kernel::build_id()) else {
        return crate::support::skip("a kernel that shows its addresses and has a build id");
    };
    let folder = Folder::new();
    let offset =
        hex(folder.sh("grep -m1 ' T schedule$' /proc/kallsyms | cut -d' ' -f1").trim()) - text;
    let name = |finder: &Finder, id: &ObjectId| {
        finder
            .names(id, SYMBOLS)
            .map(|mut names| names.lookup(offset).symbol.unwrap().name.to_string())
    };
    let boot = |text| ObjectId {
        file_id: Some(FileId::Boot { release: kernel::release(), text }),
        ..kernel_id(None)
    };
    let plain = finder(Search::default());
    assert_eq!(name(&plain, &kernel_id(Some(&build_id))), Ok("schedule".into()));
    assert_eq!(name(&plain, &boot(text)), Ok("schedule".into()));
    assert_eq!(name(&plain, &boot(text + 0x20_0000)), Err(Miss::OtherKernel));
    assert_eq!(name(&plain, &kernel_id(None)), Err(Miss::OtherKernel));

    // Under another build id the stored list is all there is, as after booting another kernel.
    Cache::at(&folder.path("cache"), u64::MAX).unwrap().store_kernel().unwrap();
    folder.sh(&format!("mv cache/{build_id}.kallsyms cache/abcd.kallsyms"));
    assert_eq!(name(&cached_finder(&folder), &kernel_id(Some("abcd"))), Ok("schedule".into()));
}

#[test]
fn vmlinux_gives_lines() {
    require!("gcc");
    let folder = Folder::with_hot("-no-pie -Wl,--defsym=_text=_init");
    let offset = folder.symbol("hot", "in_inner").address - folder.symbol("hot", "_text").address;
    let sample = (kernel_id(folder.id("hot").build_id.as_deref()), offset);
    let given = finder(Search { vmlinux: Some(folder.path("hot")), ..Search::default() });
    assert_fully_named(&given, &sample);
    assert!(given.names(&kernel_id(Some("0123456789abcdef")), FULL).is_err());

    folder.sh(&format!("install -D hot root/usr/lib/debug/boot/vmlinux-{}", kernel::release()));
    assert_fully_named(
        &finder(Search { symfs: Some(folder.path("root")), ..Search::default() }),
        &sample,
    );
}

#[test]
fn a_module_that_is_not_loaded() {
    require!("gcc", "xz");
    let folder = Folder::new();
    folder.sh("gcc -O1 -c hot.c; ld -r --build-id hot.o -o hot.ko; xz -k hot.ko; gzip -k hot.ko");
    for name in ["hot.ko", "hot.ko.xz", "hot.ko.gz"] {
        let id =
            ObjectId { path: folder.path(name).to_str().unwrap().into(), ..folder.id("hot.ko") };
        let finder = finder(Search::default());
        let location =
            finder.names(&id, FULL).unwrap().lookup(folder.symbol("hot.ko", "main").address);
        assert_eq!(symbol_name(&location), Some("main"));
        assert!(finder.names(&ObjectId { build_id: Some("abcd".into()), ..id }, FULL).is_err());
    }
}

#[test]
fn a_bpf_program_is_its_own_symbol() {
    let name = "bpf_prog_0123456789abcdef_filter";
    assert_eq!(
        symbol_name(&finder(Search::default()).names(&id(name, None), FULL).unwrap().lookup(9)),
        Some(name)
    );
}
