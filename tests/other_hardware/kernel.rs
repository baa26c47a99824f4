//! Kernels that are placed by `_stext`, and modules whose listed ranges overlap.

use crate::decoding::recording::*;
use crate::support::*;

const STEXT: u64 = 0xffff_ffff_9a01_0000;

#[test]
fn offsets_count_from_stext_if_the_recording_gives_that() {
    need!(cfg!(target_arch = "x86_64"), "x86-64");
    let mut recording = Recording::new([Event::default()]);
    recording.map_kernel(STEXT, 0x1000, STEXT, "[kernel.kallsyms]_stext");
    let shell = recording.at(1, 7).kernel_sample(1, STEXT + 7, &[]).shell();
    let flags = "-Wl,-Ttext=0xffffffff81000000,-e,_text,--defsym=_stext=_text+12,--build-id=none";
    shell.build(&format!("cc -nostdlib -static {flags} -o vmlinux $F/kernel.s"));
    shell.run("pimport data > in; nm -n vmlinux > list; grep -v ' _stext' list > partial");
    for (flag, expected) in [
        ("--vmlinux vmlinux", "count_down 0x3"),
        ("--kallsyms list", "count_down 0x3"),
        ("--kallsyms partial", "null null"),
    ] {
        assert_eq!(shell.cells(&format!("psym in {flag}"), "sym,sym_offset"), [expected]);
    }
    let rows = shell.cells("pannotate in --vmlinux vmlinux", "address,count");
    assert_eq!(rows[1], "0xffffffff81000013 1");
}

#[test]
fn a_running_kernel_that_lists_no_text_is_placed_by_stext() {
    let has_both = "test $(grep -c '^f.* _s\\?text$' /proc/kallsyms) = 2";
    need!(is_root() && can_sample() && works(&format!("unshare -m true && {has_both}")), "root");
    let shell = Shell::new();
    shell.run("grep -v ' _text$' /proc/kallsyms | sed -n '/ _stext$/,$p' > list");
    shell.write(
        "run",
        "mount --bind list /proc/kallsyms
         psample -N -e cpu-clock:k -- dd if=/dev/urandom of=/dev/null bs=1M count=20 status=none",
    );
    let rows = shell.rows("unshare -m sh run | psym --kallsyms list | pagg -k dso_path,sym");
    assert!(rows[0]["dso_path"] == "[kernel.kallsyms]_stext" && rows[0]["sym"].is_string());
}

#[test]
fn a_module_ends_where_the_next_starts() {
    const BASE: u64 = 0xffff_ffff_c000_0000;
    let modules = [("[a]", 0, 0x9000), ("[b]", 0x2000, 0x3000), ("[c]", 0x4000, 0x2000)];
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]] {
        let mut recording = Recording::new([Event::default()]);
        for (name, start, size) in order.map(|index| modules[index]) {
            recording.map_kernel(BASE + start, size, 0, name);
        }
        for offset in [0x1000, 0x2010, 0x4020, 0x7000] {
            recording.at(1, 7).kernel_sample(1, BASE + offset, &[]);
        }
        let rows = recording.shell().cells("pimport data", "dso_path,dso_offset");
        assert_eq!(rows, ["[a] 0x1000", "[b] 0x10", "[c] 0x20", "null null"], "{order:?}");
    }
}
