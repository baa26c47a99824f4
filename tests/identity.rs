//! Names come from the code that ran, or there are none.

use crate::support::*;

#[test]
fn two_programs_with_one_build_id_keep_their_own_names() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    for (name, function) in [("a", "in_the_longer_one"), ("b", "in_b")] {
        shell.run(&format!(
            "{BUILD_BUSY} -Wl,--build-id=0x00112233445566778899 -Dspin_for={function} -o {name}
             psample -e cpu-clock:u -o {name}.arrow -- ./{name} spin 100"
        ));
    }
    for change in ["true", "mv a c; mv b a; mv c b", "rm a b"] {
        shell.run(change);
        shell.shares("psym a.arrow", "sym").assert_has("in_the_longer_one", 80.0);
        shell.shares("psym b.arrow", "sym").assert_has("in_b", 80.0);
    }
}

#[test]
fn an_import_takes_no_names_from_a_program_that_replaced_the_sampled_one() {
    need!(has_perf(), PERF);
    let shell = Shell::with_busy();
    shell.build(&format!("{BUILD_BUSY} -Dspin_for=other_build -o other"));
    for (flags, during, after) in [
        ("-B", "true", "cp -p other app"),
        ("-z", "true", "cp -p other app"),
        ("", "rm app; cp other app", "true"),
        ("", "cat other > app", "true"),
    ] {
        shell.run(&format!(
            "rm -f app; cp busy app; sleep 0.1
             perf record -N {flags} -e cpu-clock:u -o data -- sh -c './app spin 200; {during}'; {after}"
        ));
        let shares = shell.shares("pimport data | psym", "dso,sym");
        assert!(
            shares.with("app ") > 50.0 && shares.with("other_build") == 0.0,
            "{during} {after}"
        );
    }
}

#[test]
fn nor_does_a_copy_of_the_recording() {
    need!(has_perf(), PERF);
    let shell = Shell::with_busy();
    let pause = "sleep $(awk '{print 0.2 + $1 / 10000}' /proc/uptime)";
    need!(
        works("awk '{exit $1 > 100000}' /proc/uptime"),
        "clocks that have had under a day to drift"
    );
    shell.run(&format!(
        "perf record -N -z -e cpu-clock:u -o data -- ./busy spin 100; {pause}
         {BUILD_BUSY} -Dspin_for=other_build -o other; cat other > busy; cp data copy"
    ));
    assert_eq!(shell.shares("pimport copy | psym", "sym").with("other_build"), 0.0);
}

#[test]
fn a_program_without_a_build_id_that_is_overwritten_is_two_programs() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    for name in ["first", "second"] {
        shell.build(&format!("{BUILD_BUSY} -Wl,--build-id=none -Dspin_for={name} -o {name}"));
    }
    let twice = "./app spin 300; cp second app; ./app spin 300";
    shell.run(&format!("cp first app; psample -e cpu-clock:u -o out -- sh -c '{twice}'"));
    let shares = shell.shares("psym out", "sym");
    assert!(shares.of("first") > 40.0 && shares.of("second") > 40.0, "{shares:?}");
}

#[test]
fn the_proc_of_another_pid_namespace_is_refused() {
    need!(works("unshare -pf true"), "pid namespaces");
    let attach = "sleep 5 & psample -p $! --duration 0.1 -o out";
    Shell::new().refuses(&format!("unshare -pf sh -c '{attach}'"), 1, "namespace");
}

#[test]
fn two_source_files_of_one_name_are_two_rows() {
    let shell = Shell::new();
    shell.write(
        "in",
        "file,line,period\n/p/a/mod.rs,1,5\n/p/b/mod.rs,1,3\n/p/x/../b/mod.rs,1,1\n/p/c.rs,2,1\n",
    );
    let expected = ["a/mod.rs:1 5", "b/mod.rs:1 4", "c.rs:2 1"];
    assert_eq!(shell.cells("pagg -k srcline in", "srcline,period"), expected);
    assert_eq!(shell.cells("pagg -k srcline in | pagg -k srcline", "srcline,period"), expected);
    assert_eq!(shell.cells("pagg -k srcfile in", "srcfile"), ["a/mod.rs", "b/mod.rs", "c.rs"]);
}

#[test]
fn pprof_finds_the_code_with_any_linker() {
    need!(can_sample(), SAMPLING);
    need!(works("go tool -n pprof && ld.lld --version && mold --version"), "Go, lld and mold");
    for flags in ["", "-no-pie", "-fuse-ld=lld", "-fuse-ld=lld -no-pie", "-fuse-ld=mold"] {
        let shell = Shell::new();
        shell.write("pad.s", ".text\n.skip 9000\n.section .note.GNU-stack\n");
        shell.run(&format!(
            "cc -O1 -g -pthread pad.s $F/busy.c {flags} -o busy; psample -e cpu-clock:u -o run -- ./busy spin 100"
        ));
        for table in ["cat run", "psym run"] {
            shell.run(&format!("{table} | prender -o out.pb.gz"));
            let top =
                shell.out("go tool pprof -symbolize=force -top -noinlines -nodecount=1 out.pb.gz");
            assert!(top.trim_end().ends_with(" spin_for"), "{flags}, {table}\n{top}");
        }
    }
}
