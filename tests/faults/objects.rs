//! Programs and debug info that are damaged, or made to do harm.

use std::fs;

use serde_json::json;

use super::*;

/// Puts a sample at the start of the function into the file `in`.
fn sample_in(shell: &Shell, program: &str, function: &str) {
    let offset = shell.out(&offset_of(program, function));
    let row = json!({"ip": "0x1", "dso_path": shell.path(program), "dso_offset": offset.trim()});
    shell.write("in", format!("{row}\n"));
}

#[test]
fn damaged_elf_and_dwarf_take_no_stage_down() {
    let shell = Shell::with_split("-Wl,-z,noseparate-code");
    sample_in(&shell, "split", "shared_leaf");
    let (whole, mut random) = (fs::read(shell.path("split")).unwrap(), Random(3));
    for copy in 0..100 {
        let mut bytes = whole.clone();
        for _ in 0..20 {
            bytes[random.below(whole.len())] = [0, 0xff, random.below(256) as u8][copy % 3];
        }
        shell.write(&format!("damaged-{copy}"), bytes);
    }
    let ran = shell.run(&format!(
        "{CAPPED} for file in damaged-*; do
             mv $file split; psym in | pannotate | pagg -k sym --to csv || exit
             pannotate --binary split > listing; [ $? -le 1 ] || exit
         done"
    ));
    assert_no_breakdown(&ran.stderr);
    assert_eq!(ran.stdout.matches(",1,1,0,100").count(), 100, "{}", ran.stdout);
    assert!(ran.stdout.matches("shared_leaf").count() > 50);
}

#[test]
fn psym_closes_idle_objects_and_loses_no_name_or_warning() {
    const OBJECTS: usize = 5000;
    let shell = Shell::with_split("");
    sample_in(&shell, "split", "shared_leaf");
    let steady = parse(&shell.out("cat in")).remove(0);
    // Each file is a batch in the pipe, with fifty programs that are never seen again.
    for batch in 0..OBJECTS / 50 {
        let mut rows = vec![steady.clone(); 51];
        for (index, row) in rows.iter_mut().enumerate().skip(1) {
            let path = shell.path(&format!("passing-{batch}-{index}"));
            fs::hard_link(shell.path("split"), &path).unwrap();
            row["dso_path"] = json!(path);
        }
        if batch == 0 {
            rows.push(
                json!({"ip": "0x1", "dso_path": "/gone", "dso_offset": "0x1", "count": 5100}),
            );
        }
        let lines: String = rows.iter().map(|row| format!("{row}\n")).collect();
        shell.write(&format!("{batch:03}.jsonl"), lines);
    }
    // The last input holds psym open until its mappings have been counted.
    let ran = shell.run(
        "mkfifo last; exec 3<> last; psym in | head -c -8 >&3; : > named
         { for it in *.jsonl; do pfilter '' $it; done; cat last; } 3>&- | psym --to csv > named 3>&- &
         until [ $(wc -l < named) -gt 5100 ] || ! kill -0 $!; do sleep 0.1; done
         grep -o 'passing-.*' /proc/$!/maps | sort -u | wc -l
         psym in | tail -c 8 >&3; exec 3>&-; wait $!",
    );
    assert!((1..OBJECTS / 2).contains(&ran.stdout.trim().parse().unwrap()), "{}", ran.stdout);
    assert!(ran.stderr.contains("no names for 50.0% of samples, in /gone"), "{}", ran.stderr);
    let rows = shell.rows("pagg -k sym named");
    assert!(rows.iter().any(|row| row["sym"] == "shared_leaf" && row["count"] == 5101), "{rows:?}");
}

#[test]
fn inlining_without_end_overflows_no_stack() {
    let shell = Shell::new();
    for (depth, frames) in [(300, 301), (200_000, 1)] {
        shell.build(&format!("cc -nostdlib -shared -DDEPTH={depth} -o nested $F/nested.S"));
        sample_in(&shell, "nested", "host");
        let row = &parse(&shell.out("cat in"))[0];
        shell.write("in", json!({"ip": "0x1", "stack": [row]}).to_string());
        let ran = shell.run(&format!("{CAPPED} ulimit -s 2048; psym in --to jsonl"));
        let stack = parse(&ran.stdout)[0]["stack"].as_array().unwrap().clone();
        assert!(stack.len() == frames && stack[0]["sym"] == "host", "{}", stack.len());
        assert_eq!(ran.stderr.contains("damaged debug info"), frames == 1, "{}", ran.stderr);
        shell.run(&format!("{CAPPED} pannotate --binary nested > listing"));
    }
}

#[test]
fn sections_that_unpack_to_gigabytes_are_left_alone() {
    need!(works("xz --version"), "xz");
    let shell = Shell::with_split("-gz");
    // The size is the second word of the section's header.
    let find = "readelf -SW split | sed -n 's/.* .debug_info *PROGBITS *[0-9a-f]* \\([0-9a-f]*\\).*/\\1/p'";
    let at = usize::from_str_radix(shell.out(find).trim(), 16).unwrap() + 8;
    let mut bytes = fs::read(shell.path("split")).unwrap();
    bytes[at..at + 8].copy_from_slice(&(1_u64 << 40).to_le_bytes());
    sample_in(&shell, "split", "shared_leaf");
    shell.write("split", bytes);
    let ran = shell.run(&format!("{CAPPED} psym in --to csv"));
    assert!(ran.stdout.contains("shared_leaf") && ran.stderr.contains("decompressed"), "{ran:?}");

    // A table of symbols with 100 MB of zeros after it, and the same without them.
    for (zeros, is_named) in [("0", true), ("100M", false)] {
        let ran = shell.run(&format!(
            "cc -O2 -o split $F/split.c; (cat split; head -c {zeros} /dev/zero) | xz -0 -T1 > packed
             objcopy --strip-all --add-section .gnu_debugdata=packed split
             {CAPPED} ulimit -v 150000; psym in --to csv"
        ));
        assert_eq!(ran.stdout.contains("shared_leaf"), is_named, "{ran:?}");
    }
}

#[test]
fn a_program_that_is_cut_short_while_it_is_read_takes_no_stage_down() {
    let shell = Shell::with_split("");
    for (function, file) in [("shared_leaf", "first"), ("own_leaf", "second")] {
        sample_in(&shell, "split", function);
        shell.run(&format!("pfilter '' in -o {file}"));
    }
    let ran = shell.run(
        "(cat first; until [ -s out ]; do sleep 0.02; done; truncate -s 0 split; cat second) |
             psym --to jsonl > out",
    );
    let rows = parse(&shell.out("cat out"));
    assert_eq!((rows.len(), text(&rows[0]["sym"]).as_str()), (2, "shared_leaf"));
    let second = text(&rows[1]["sym"]);
    assert!(second == "own_leaf" || second == "null" || second.starts_with("sub_"), "{second:?}");
    assert!(ran.stderr.contains("truncated while it was read"), "{ran:?}");
}

#[test]
fn sparse_files_of_a_terabyte_are_not_read_through() {
    let shell = Shell::with_split("-Wl,--build-id=none");
    need!(shell.try_run("truncate -s 1T split perf-1.map jit-1.dump").status == 0, "sparse files");
    let row =
        |name| json!({"dso_path": shell.path(name), "dso_offset": "0x1", "file_id": "xxh3:1"});
    shell.write(
        "in",
        ["split", "perf-1.map", "jit-1.dump"].map(|it| format!("{}\n", row(it))).concat(),
    );
    assert_eq!(shell.rows("ulimit -t 20; psym in").len(), 3);
}
