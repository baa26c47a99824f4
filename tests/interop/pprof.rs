//! pprof profiles, out and in again.

use super::two_threads;
use crate::support::*;

#[test]
fn a_round_trip_keeps_stacks_weights_and_labels() {
    let shell = Shell::with_rows(&two_threads());
    shell.run("prender in -o out.pb.gz; gunzip < out.pb.gz > plain");
    for value in ["count", "period"] {
        let fold = format!("pfold -e cpu-clock --all -k host,comm,pid,tid --value {value}");
        let expected = shell.out(&format!("{fold} in"));
        assert_eq!(shell.out(&format!("pimport out.pb.gz | {fold}")), expected);
        assert_eq!(shell.out(&format!("cat plain | pimport | {fold}")), expected);
    }
    let rows = shell.rows("pimport out.pb.gz");
    assert!(rows.iter().any(|it| it["sym"] == "work" && it["func"] == "tiny" && it["line"] == 3));
    assert!(rows.iter().any(|it| it["dso_offset"] == "0x1234" && it["stack_truncated"] == true));
}

#[test]
fn frames_without_names_get_them_after_a_round_trip() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    shell.run("psample -e cpu-clock:u -- ./split | prender --to pprof > raw");
    let table = "pimport raw | psym | pfilter 'event != \"samples\"'";
    shell.shares(table, "sym").assert_split();
}

#[test]
fn go_reads_it() {
    need!(works("go tool -n pprof"), "Go");
    let shell = Shell::with_rows(&two_threads());
    shell.run("prender in -o out.pprof");
    let pprof = |flags: &str| body(&shell.out(&format!("go tool pprof {flags} out.pprof")));
    let top = pprof("-top -unit ms");
    for line in [
        "Type: cpu-clock",
        "4ms 47.06% 47.06% 4ms 47.06% tiny (inline)",
        "1ms 11.76% 94.12% 1ms 11.76% <\"é\">",
        "0.50ms 5.88% 100% 0.50ms 5.88% [libc.so.6]",
        "0 0% 100% 7ms 82.35% main",
    ] {
        assert!(top.iter().any(|it| it == line), "{line}\n{top:#?}");
    }
    let pool = pprof("-top -sample_index samples -tagfocus 'comm=pool 1'");
    assert!(pool.iter().any(|line| line.contains("accounting for 2, 40.00% of 5")), "{pool:#?}");
}

#[test]
fn damage_gets_one_line() {
    let shell = Shell::with_rows(&two_threads());
    shell.run("prender in -o out.pb.gz; gunzip < out.pb.gz > plain");
    shell.refuses("head -c -20 out.pb.gz | pimport", 1, "cut or damaged");
    shell.refuses("head -c 45 plain | pimport", 1, "cut or damaged");
    let plain = std::fs::read(shell.path("plain")).unwrap();
    for place in (0..plain.len()).step_by(7) {
        let mut bytes = plain.clone();
        bytes[place] ^= 0x55;
        shell.write("damaged", bytes);
        let ran = shell.try_run("pimport damaged > table");
        assert!(ran.status <= 1 && !ran.stderr.contains("a fault in perfpipe"), "{place} {ran:?}");
    }
}

#[test]
fn a_terminal_is_refused_before_the_input_is_read() {
    need!(works("script -qec true /dev/null"), "util-linux's script");
    let ran = Shell::new().try_run("script -qec 'prender --to pprof missing' /dev/null");
    assert!(ran.status == 2 && ran.stdout.contains("-o FILE.pb.gz"), "{ran:?}");
}
