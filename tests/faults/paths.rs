//! A profile is untrusted, and so is each path in it and in the files that it names.

use serde_json::{Value, json};

use super::*;

fn frame(path: &str, identity: Value) -> Value {
    let mut row = json!({"ip": "0x1", "dso": "app", "dso_path": path, "dso_offset": "0x1100"});
    row.as_object_mut().unwrap().extend(identity.as_object().unwrap().clone());
    row
}

/// Nothing ever writes to the FIFOs, so a stage that opened one would wait for the shell's limit.
#[test]
fn no_path_in_a_profile_blocks_or_writes_outside_the_cache() {
    let shell = Shell::new();
    shell.run(
        "mkdir -p box/cache/perfpipe; cd box; ln -s /dev/zero perf-2.map; ln -s loop loop
         mkfifo fifo perf-1.map jit-1.dump a.ko vmlinux fifo.elf cache/perfpipe/abcdef01.elf",
    );
    let folder = shell.path("box").display().to_string();
    let own = ["fifo", "perf-1.map", "perf-2.map", "jit-1.dump", "a.ko", "loop", "", "fifo/.."];
    let others = ["/dev/zero", "/dev/stdin", "/proc/self/status", "[kernel.kallsyms]", "[vdso]"];
    let paths = own.iter().map(|it| format!("{folder}/{it}")).chain(others.map(String::from));
    let identities = [
        json!({}),
        json!({"build_id": "abcdef01"}),
        json!({"build_id": "../../fifo"}),
        json!({"build_id": format!("{folder}/written")}),
        json!({"file_id": "xxh3:1"}),
        json!({"file_id": format!("boot:1:../../..{folder}"), "build_id": "abcdef02"}),
    ];
    let rows = paths.flat_map(|path| identities.clone().map(|identity| frame(&path, identity)));
    let rows: Vec<String> = rows.map(|row| format!("{row}\n")).collect();
    shell.write("in", rows.concat());

    let listing = "find . -printf '%p %y %s\\n' | sort";
    let before = shell.out(listing);
    for flags in ["", "--symfs box", "--debug-dir box"] {
        let named = format!("XDG_CACHE_HOME=$PWD/box/cache psym {flags} in");
        let report = shell.rows(&format!("{named} | pagg -k sym"));
        assert!(report[0]["sym"].is_null() && report[0]["count"] == rows.len(), "{report:?}");
        let listed = shell.rows(&format!("XDG_CACHE_HOME=$PWD/box/cache pannotate {flags} in"));
        assert_eq!(sum(&listed, "count"), rows.len() as i64);
    }
    assert_eq!(shell.out(listing), before);
}

#[test]
fn no_path_in_an_object_blocks() {
    let shell = Shell::new();
    shell.run(
        "cp $F/split.c .; cc -O2 -g -gsplit-dwarf -c split.c; cc -o whole split.o
         printf '%s/shared\\0abcdefgh' $PWD > link; objcopy --add-section .gnu_debugaltlink=link whole
         objcopy --only-keep-debug whole linked.debug
         objcopy --strip-debug --add-gnu-debuglink=linked.debug whole linked
         rm split.c split.dwo linked.debug; mkfifo split.c split.dwo linked.debug whole.dwp shared",
    );
    for program in ["whole", "linked"] {
        let listing = shell.rows(&format!("pannotate --binary {program} --symbol shared_leaf"));
        assert!(listing.len() > 3 && listing.iter().all(|row| row["source"].is_null()));
        let mut row = frame(shell.path(program).to_str().unwrap(), json!({}));
        row["dso_offset"] = shell.out(&offset_of(program, "shared_leaf")).trim().into();
        shell.write("in", row.to_string());
        assert_eq!(shell.rows("psym in")[0]["sym"], "shared_leaf");
    }
}

#[test]
fn no_file_in_a_folder_blocks() {
    let shell = Shell::with_rows(&[sample("main", 1, 1)]);
    shell.run("mkdir all; cp in all; mkfifo all/data all/more.arrow; ln -s /dev/zero all/zero.csv");
    assert_eq!(sum(&shell.rows("pagg all"), "count"), 1);
    shell.refuses("pimport all > out", 1, "not a regular file");
}

#[test]
fn a_fifo_in_place_of_a_perf_map_does_not_stop_the_recording() {
    need!(can_sample() && cfg!(target_arch = "x86_64"), SAMPLING);
    need!(works("unshare -m mount -t tmpfs none /mnt"), "mount namespaces");
    let shell = Shell::new();
    // The program waits to write its map, once its code has run, in a /tmp of its own.
    shell.write(
        "script",
        "mount -t tmpfs none /tmp; mkfifo /tmp/perf-$$.map; exec ./lives late-jit",
    );
    shell.build("cc -O1 -pthread -o lives $F/lives.c");
    shell.run("psample -e cpu-clock:u --duration 1 -o out -- unshare -m sh script");
    shell.shares("psym out", "dso").assert_has("[JIT]", 50.0);
}

#[test]
fn recordings_and_the_cache_are_their_owners_alone() {
    need!(can_sample(), SAMPLING);
    let shell = with_crowd();
    shell.run(&format!(
        "umask 0; mkdir made; touch made/old.arrow
         for name in old.arrow new.arrow new.parquet new.csv; do
             {EVERY_FAULT} -o made/$name -- ./crowd once 9; done
         {EVERY_FAULT} --rotate 1 -o made/rotated -- ./crowd once 9
         psym made/new.arrow | prender -o made/page.html
         ! head -c -8 made/new.arrow | psym -o made/cut"
    ));
    let modes = shell.out("find made cache/perfpipe -type f -printf '%m\\n'");
    assert!(modes.lines().count() > 7 && modes.lines().all(|mode| mode == "600"), "{modes}");
    assert_eq!(shell.out("stat -c %a cache/perfpipe"), "700\n");
}

#[test]
fn a_link_left_at_the_partial_name_is_not_written_through() {
    let shell = Shell::with_rows(&[sample("main", 1, 1)]);
    shell.run(
        "echo kept > victim; ln -s victim a.partial; mkfifo b.partial; pagg in -o a; pagg in -o b",
    );
    assert_eq!(shell.out("cat victim"), "kept\n");
    assert_eq!(sum(&shell.rows("pagg a b"), "count"), 2);
}
