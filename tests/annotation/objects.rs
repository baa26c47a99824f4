//! Where code comes from, and that it is never another build's.

use serde_json::json;

use super::*;

const KERNEL: &str = "[kernel.kallsyms]";
const KERNEL_TEXT: &str = "ffffffff81000000";
const COUNT_DOWN: [&str; 3] = ["dec %rdi", "jne <0>", "ret"];

#[test]
fn without_a_build_id_a_name_must_be_where_the_input_says() {
    let shell = Shell::with_split("-no-pie");
    let address = shell.out("nm split | awk '/ own_leaf/ { printf \"0x%s\", $1 }'");
    for (sym, has_code) in [("own_leaf", true), ("shared_leaf", false)] {
        let row =
            serde_json::json!({"dso_path": shell.path("split"), "address": address, "sym": sym});
        shell.write("in", row.to_string());
        let rows = shell.rows("pannotate in");
        assert!(rows[0]["sym"] == sym && rows[0]["raw"].is_string() == has_code, "{}", rows[0]);
    }
}

#[test]
fn a_source_that_changed_after_the_cached_build_gets_a_warning() {
    need!(can_sample(), SAMPLING);
    let build = "cc -O2 -g -o split split.c";
    let record = format!("cp $F/split.c .; {build}; psample -q -e cpu-clock:u -o out -- ./split 5");
    let edit = format!(
        "sleep 1.1; sed -i 's/45 \\*/46 */' split.c; {build}; psample -- ./split 0 > again"
    );
    let ran = Shell::new()
        .run(&format!("{record}; {edit}; touch cache/perfpipe/*; pannotate --top 1 out > table"));
    assert!(ran.stderr.contains("split.c is newer"), "{ran:?}");
}

#[test]
fn a_rebuilt_binary_gives_no_code() {
    let Some(shell) = sampled("-e cpu-clock:u") else { return skip(SAMPLING_X86) };
    let before = shell.rows("psym samples -o named; pannotate named");
    shell.build("cc -O0 -g -o split $F/split.c");
    assert_eq!(shell.rows("pannotate named"), before);

    let ran = shell.run("rm -r cache; pannotate named --to jsonl");
    assert!(ran.stderr.contains("in split (another build): pass --symfs"), "{}", ran.stderr);
    let rows = parse(&ran.stdout);
    for row in rows.iter().filter(|row| row["dso"] == "split") {
        assert!(row["raw"].is_null() && row["code_fault"] == "another build", "{row}");
    }
    assert_eq!(runs(&rows, "sym")[..2], ["shared_leaf", "own_leaf"]);
    assert_eq!(sum(&rows, "count"), sum(&before, "count"));
}

#[test]
fn a_stripped_function_has_its_loop() {
    need!(IS_X86 && can_sample(), SAMPLING_X86);
    let shell = Shell::with_split("-s");
    let rows = shell.rows("psample -q -e cpu-clock:u -- ./split 10 | pannotate --top 1");
    let name = format!("sub_{:x}", hex(&rows[0]["address"]));
    let hottest = of(&rows, &name).into_iter().max_by_key(|row| row["count"].as_i64()).unwrap();
    assert!(hottest["loop_depth"] == 1 && hottest["func"] == name && hottest["line"].is_null());
    let listed = shell.rows(&format!("pannotate --binary split --symbol {name}"));
    assert_eq!(runs(&listed, "text"), runs(&rows, "text"));
}

#[test]
fn another_instruction_set_keeps_its_weights_by_address_and_line() {
    let shell = Shell::new();
    let build = "clang --target=riscv64-linux-gnu -mno-relax -fuse-ld=lld -nostdlib -shared -fPIC -O1 -g \
                 -Wl,-z,separate-loadable-segments -o riscv $F/named.c";
    need!(shell.try_run(build).status == 0, "clang and lld, for aarch64");
    let address = shell.out("readelf -sW riscv | awk '$8 == \"scale\" { print $2; exit }'");
    let address = u64::from_str_radix(address.trim(), 16).unwrap();
    shell.write(
        "in",
        format!("dso_path,dso_offset,count\n{},{address:#x},5\n", shell.path("riscv").display()),
    );
    let ran = shell.run("pannotate in --to jsonl");
    assert!(
        ran.stderr.contains("in riscv (another instruction set): only x86-64"),
        "{}",
        ran.stderr
    );
    let [row] = &parse(&ran.stdout)[..] else { panic!("{}", ran.stdout) };
    assert!(row["sym"] == "scale" && row["count"] == 5 && row["raw"].is_null(), "{row}");
    assert!(hex(&row["address"]) == address && text(&row["source"]).starts_with("long scale("));
    shell.refuses("pannotate --binary riscv", 1, "riscv: another instruction set; only x86-64");
}

#[test]
fn the_vdso_has_code() {
    need!(IS_X86 && can_sample(), SAMPLING_X86);
    let shell = Shell::new();
    let body = "struct timespec now; for (int i = 0; i < 5000000; i++) clock_gettime(6, &now);";
    shell.write("clock.c", format!("#include <time.h>\nint main(void) {{ {body} }}\n"));
    let rows = shell.rows("cc -o clock clock.c; psample -q -e cpu-clock:u -- ./clock | pannotate");
    let vdso: Vec<_> = rows.into_iter().filter(|row| row["dso"] == "[vdso]").collect();
    assert!(sum(&vdso, "count") > 0 && vdso.iter().all(|row| row["raw"].is_string()));
}

#[test]
fn generated_code_comes_from_the_jitdump() {
    need!(IS_X86 && can_sample() && works("node --version"), "node on x86-64");
    let shell = Shell::new();
    let node = "node --perf-prof --no-turbo-inlining $F/hot.js";
    shell.run(&format!("psample -q -e cpu-clock:u -o samples -- {node}"));
    let rows = shell.rows("psym samples | pannotate --top 1");
    assert!(text(&rows[0]["sym"]).contains("hotFunction"), "{}", rows[0]);
    let looping: Vec<_> = rows.iter().filter(|row| row["loop"].is_string()).cloned().collect();
    assert!(sum(&looping, "count") * 2 > sum(&rows, "count"));

    shell.run(&format!("psample -q -e cpu-clock:u --no-runtimes -o samples -- {node}"));
    let ran = shell.run("rm jit-*.dump; pannotate samples --to jsonl");
    assert!(ran.stderr.contains("(no jitdump): have the runtime"), "{}", ran.stderr);
    assert_eq!(sum(&parse(&ran.stdout), "count"), sum(&shell.rows("pagg samples"), "count"));
}

/// A jitdump in which each of these functions is loaded at 0x1000 in turn.
fn jitdump(functions: &[(&str, &[u8])]) -> Vec<u8> {
    let mut dump = [0x4a69_5444u32, 1, 40, 62, 0, 1, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    for (time, (name, code)) in (1..).zip(functions) {
        let size = (56 + name.len() + 1 + code.len()) as u64;
        let fields = [size << 32, time, 0, 0x1000, 0x1000, code.len() as u64, time];
        dump.extend(
            [&fields.map(u64::to_le_bytes).concat(), name.as_bytes(), b"\0", code].concat(),
        );
    }
    dump
}

#[test]
fn a_reused_address_has_code_only_where_the_frame_tells_which() {
    let shell = Shell::new();
    let functions: [(&str, &[u8]); 4] =
        [("old", b"\x90\xc3"), ("new", b"\x55\xc3"), ("again", b"\x53"), ("again", b"\x5b")];
    shell.write("jit-1.dump", jitdump(&functions));
    let dump = shell.path("jit-1.dump");
    let names = [("old", 4), ("new", 3), ("again", 2), ("other", 1)];
    let rows = names.map(|(sym, count)| format!("{},0x1000,{sym},{count}\n", dump.display()));
    shell.write("in", format!("dso_path,dso_offset,sym,period\n{}", rows.concat()));
    let rows = shell.rows("pannotate in");
    assert_eq!(runs(&rows, "text"), ["nop", "ret", "push %rbp", "ret"]);
    assert_eq!(runs(&rows, "code_fault"), ["the JIT reused the address", "not in the jitdump"]);
}

/// With a `vmlinux`, and in the file `in` a sample at the jump of its one function.
fn with_kernel(build_id: &str, sampled_id: &str) -> Shell {
    let sample =
        json!({"dso": KERNEL, "dso_path": KERNEL, "build_id": sampled_id, "dso_offset": "0x13"});
    let shell = Shell::with_rows(&[sample]);
    let flags = format!("-Wl,-Ttext=0x{KERNEL_TEXT},-e,_text,--build-id=0x{build_id}");
    shell.build(&format!("cc -nostdlib -static {flags} -o vmlinux $F/kernel.s"));
    shell
}

#[track_caller]
fn assert_counts_down(rows: &[Value]) {
    assert_eq!(runs(rows, "text"), COUNT_DOWN);
    assert!(rows[1]["count"] == 1 && rows[1]["loop_depth"] == 1 && rows[1]["sym"] == "count_down");
    assert_eq!(rows[1]["address"], "0xffffffff81000013");
}

#[test]
fn kernel_code_comes_from_a_vmlinux_of_the_sampled_build() {
    need!(IS_X86, X86);
    let shell = with_kernel("12345678", "12345678");
    assert_counts_down(&shell.rows("pannotate in --vmlinux vmlinux"));
    shell.run("install -D vmlinux debug/.build-id/12/345678.debug");
    assert_counts_down(&shell.rows("pannotate in --debug-dir debug"));
    let rows = shell.rows("nm -n vmlinux > list; pannotate in --kallsyms list");
    assert!(rows[0]["sym"] == "count_down" && rows[0]["code_fault"] == "no vmlinux");

    let rows = with_kernel("12345678", "87654321").rows("pannotate in --vmlinux vmlinux");
    assert_eq!(runs(&rows, "code_fault"), ["the vmlinux is of another build"]);
}

/// The test's own `/proc` has an ELF file for `kcore`, which is all that the real one is.
#[test]
fn kcore_serves_only_the_running_kernel_and_its_modules() {
    let running = perfpipe_binary::kernel::build_id();
    let Some(running) = running.filter(|_| IS_X86 && works("unshare -m mount -t tmpfs none /proc"))
    else {
        return skip("mount namespaces on x86-64, and a kernel with a build id");
    };
    let list = |shell: &Shell, more: &str| {
        let proc =
            "mount -t tmpfs none /proc; cp vmlinux /proc/kcore; nm -n vmlinux > /proc/kallsyms";
        parse(&shell.out(&format!("unshare -m sh -c '{proc}; {more} pannotate in --to jsonl'")))
    };
    assert_counts_down(&list(&with_kernel("12345678", &running), ""));
    let shell = with_kernel("12345678", "12345678");
    assert_eq!(runs(&list(&shell, ""), "code_fault"), ["no vmlinux"]);

    let boot = format!("boot:{KERNEL_TEXT}:{}", perfpipe_binary::kernel::release());
    shell.write("in", format!("dso_path,file_id,dso_offset\n[counter],{boot},0x13\n"));
    assert_eq!(runs(&list(&shell, ""), "code_fault"), ["module not in /proc/kcore"]);
    shell.write("modules", format!("counter 4096 0 - Live 0x{KERNEL_TEXT}\n"));
    shell.write(
        "symbols",
        "ffffffff81000010 t count_down\t[counter]\nffffffff81000016 d end\t[counter]\n",
    );
    assert_counts_down(&list(&shell, "cp modules /proc; cat symbols >> /proc/kallsyms;"));
}

#[test]
fn samples_of_the_running_kernel_have_code_or_a_reason() {
    need!(is_root() && can_sample(), "root, to sample the kernel");
    let shell = Shell::new();
    shell.run("psample -q -e cpu-clock:k -o samples -- dd if=/dev/zero of=/dev/null count=300000");
    let rows = shell.rows("pannotate samples");
    assert_eq!(sum(&rows, "count"), sum(&shell.rows("psym samples"), "count"));
    assert!(rows[0]["dso"] == KERNEL && rows[0]["sym"].is_string(), "{}", rows[0]);
    // The time in user mode is unsampled, and has a row that is no instruction.
    let mut code = rows.iter().filter(|row| row["unsampled"] == 0);
    assert!(code.all(|row| row["raw"].is_string() != row["code_fault"].is_string()));
}
