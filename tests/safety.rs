//! No command destroys data or shows it to someone who may not see it.

use crate::support::*;

const TABLE: &str = "event,ip,sym,count,period\ncycles,0x1,f,1,10\ncycles,0x2,g,1,30\n";

#[test]
fn an_input_is_never_overwritten_by_a_result() {
    let shell = Shell::new();
    shell.write("in.csv", TABLE);
    shell.run("ln -s in.csv link.csv; ln in.csv hard.csv; cp in.csv other.csv");
    for line in [
        "pagg -k sym in.csv -o in.csv",
        "pagg -k sym link.csv -o ./in.csv",
        "pagg -k sym -o in.csv < in.csv",
        "pfilter 'sym == \"f\"' in.csv -o in.csv",
        "pdiff other.csv in.csv -o in.csv",
        "pfold in.csv -o link.csv",
        "prender --to text in.csv -o in.csv",
        "pimport in.csv -o in.csv",
        "psample -o in.csv -- wc < in.csv",
        "pagg -k sym hard.csv >> in.csv",
    ] {
        let ran = shell.try_run(line);
        assert!(ran.status != 0 && ran.stderr.contains("which is read"), "{line}\n{ran:?}");
        assert_eq!(shell.out("cat in.csv"), TABLE, "{line}");
    }
}

#[test]
fn a_report_in_its_input_folder_is_not_counted() {
    let shell = Shell::new();
    shell.run("mkdir runs");
    shell.write("runs/a.csv", TABLE);
    assert_ne!(shell.try_run("pagg -k sym runs -o runs/report.csv").status, 0);
    assert_eq!(sum(&shell.rows("pagg -k sym runs"), "period"), 40);
    shell.run("pagg -k sym runs -o report.csv; mv report.csv runs");
    shell.refuses("pagg -k sym runs", 1, "report.csv");
}

#[test]
fn an_earlier_partial_file_survives() {
    let shell = Shell::new();
    shell.write("in.csv", TABLE);
    shell.write("out.arrow.partial", "the only copy");
    assert_eq!(shell.try_run("psym typo -o out.arrow").status, 1);
    assert_eq!(shell.out("cat out.arrow.partial"), "the only copy");
    let ran = shell.run("psym in.csv -o out.arrow; cat out.arrow.1.partial");
    assert!(ran.stdout == "the only copy" && ran.stderr.contains("out.arrow.1.partial"), "{ran:?}");
}

#[test]
fn the_command_keeps_its_output_and_its_end_is_told() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_busy();
    assert_eq!(shell.out("psample -o out -- echo hello"), "hello\n");
    assert!(shell.run("psample -q -- echo hello > out").stderr.contains("hello"));
    let ran = shell.try_run("psample --duration 0.2 -o out -- ./busy spin 20000");
    assert!(ran.stderr.contains("SIGTERM"), "{ran:?}");
}

#[test]
fn a_hangup_finishes_the_file() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_busy();
    shell.try_run(
        "psample -o out.arrow -- ./busy spin 20000 &
         until [[ $(pagg -k '' out.arrow.partial --to csv) == *,100.0* ]]; do sleep 0.1; done
         kill -HUP $!; wait",
    );
    assert!(sum(&shell.rows("pagg -k '' out.arrow"), "count") > 0);
}

#[test]
fn no_arrow_reader_takes_a_killed_recording_for_a_whole_one() {
    need!(can_sample(), SAMPLING);
    need!(works("python3 -c 'import polars, pyarrow'"), "pyarrow and Polars");
    let shell = Shell::with_busy();
    shell.try_run(
        "psample -o out.arrow -- ./busy spin 3000 & first=$!
         psample -- ./busy spin 3000 > redirected & sleep 2; kill -KILL $first $!
         printf 'a 1\\nno number\\n' | pimport | cat > failed",
    );
    for file in ["out.arrow.partial", "redirected", "failed"] {
        for read in ["pyarrow.ipc.open_stream(path).read_all()", "polars.read_ipc_stream(path)"] {
            let line = format!("python3 -c 'import polars, pyarrow; path = \"{file}\"; {read}'");
            let ran = shell.try_run(&line);
            assert!(ran.status == 1 && !ran.stderr.contains("No such file"), "{line}\n{ran:?}");
        }
        let ran = shell.try_run(&format!("pagg -k '' {file} --to csv"));
        assert!(ran.status == 1 && ran.stdout.contains(",100.0"), "{file}: {ran:?}");
    }
}

#[test]
fn redirected_samples_are_private_and_reports_are_not() {
    let shell = Shell::new();
    let modes =
        "umask 022; echo 'a 1' | pimport > a; psym a --to csv > b; pagg a > c; prender a > d
                 stat -c %a a b c d | xargs";
    assert_eq!(shell.out(modes), "600 600 644 644\n");
}

#[test]
fn source_is_shown_only_where_it_may_be() {
    need!(is_root() && cfg!(target_arch = "x86_64"), "root on x86-64");
    let shell = Shell::new();
    shell.run(
        "cp $F/busy.c .; cc -I$F -O1 -g -pthread -o busy busy.c; psample -o run -- ./busy spin 100
         pannotate --top 1 run -o code",
    );
    let has_source = |line: &str| shell.out(line).contains("KEEP void spin_for");
    assert!(has_source("prender --to html run code"));
    assert!(!has_source("prender --to html --no-source run code"));
    shell.refuses("pagg -k source code | prender --to html --no-source", 1, "`source`");

    shell.run("chown 65534 busy");
    assert!(has_source("pannotate --top 1 run --to csv"));
    for close in
        ["chmod 600 busy.c", "chmod 644 busy.c; mkdir -m 700 a; mv busy.c a; ln -s a/busy.c"]
    {
        shell.run(close);
        assert!(!has_source("pannotate --top 1 run --to csv"), "{close}");
        assert!(!has_source("pannotate --binary busy --to csv"), "{close}");
    }
}

#[test]
fn a_return_probe_is_refused_in_go_and_warned_of_where_code_can_throw() {
    need!(has_uprobes(), "root and uprobes");
    need!(works("go version && g++ --version"), "Go and g++");
    let shell = Shell::with_busy();
    shell.write("a.cc", "extern \"C\" int f(int n) { if (n > 5) throw n; return 0; }\nint main(int n, char **) { return f(n); }");
    shell.write("a.go", "package main\nfunc main() {}\n");
    shell.run("g++ -o throws a.cc; GOCACHE=$PWD/cache go build -o server a.go");
    shell.refuses("psample -e ./server:main.main%return -o out -- ./server", 2, "Go");
    let warns = |line: &str| shell.run(line).stderr.contains("exception");
    assert!(warns("psample -e ./throws:f%return -o out -- ./throws"));
    shell.build("cc -O1 -shared -fPIC -pthread $F/busy.c -o plain.so");
    assert!(warns("psample -e ./plain.so:recurse%return -o out -- ./throws"));
    assert!(!warns("psample -e ./throws:f -o out -- ./throws"));
    assert!(!warns("psample -e ./busy:recurse%return -o out -- ./busy deep 1"));
}
