//! `perfpipe SUBCOMMAND` gives what the pipeline that it explains does.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Both must end alike, and write the same bytes to standard output and to any file `out.*`.
#[track_caller]
fn assert_equal(shell: &Shell, words: &str) -> String {
    let pipeline = shell.out(&format!("perfpipe {words} --explain"));
    assert_eq!(pipeline.lines().count(), 1, "{pipeline}");
    let [own, explained] = [format!("perfpipe {words}"), pipeline.trim().to_owned()].map(|line| {
        let ran = shell.try_run(&format!(
            "rm -f out.*; {line}; s=$?; cat out.* 2> /dev/null | cksum; exit $s"
        ));
        (ran.status, ran.stdout)
    });
    assert_eq!(own.0, 0, "perfpipe {words}");
    assert!(own == explained, "perfpipe {words}\n{}\n{pipeline}\n{}", own.1, explained.1);
    assert_ne!(own.1, "4294967295 0\n", "perfpipe {words} wrote nothing");
    pipeline.trim().to_owned()
}

/// With a recording of `split` by perf, as raw and as named samples, and in the other formats.
fn recordings() -> Option<Shell> {
    let shell = has_perf().then(|| Shell::with_split("-fno-omit-frame-pointer"))?;
    let work = "sh -c './split 20; ls -R /usr/share > /dev/null'";
    shell
        .run(&format!("perf record -q -N -k mono -e cpu-clock -g -F 20000 -o perf.data -- {work}"));
    shell.run("pimport perf.data -o raw.arrow && psym raw.arrow -o named.parquet");
    shell.run("perf script -i perf.data > script.txt");
    shell.run("pfold named.parquet > stacks.txt && prender named.parquet -o p.pb.gz");
    Some(shell)
}

#[test]
fn a_report_equals_its_pipeline_whatever_the_flags() {
    let Some(shell) = recordings() else { return skip(PERF) };
    let flags = [
        "",
        "-k dso,sym -n",
        "-s comm,pid,tid,cpu --show-total-period",
        "--sort sym --percent-limit 1",
        "-k sym --sort sym -F sym,overhead",
        "-k ''",
        "-k func,inlined --no-inline",
        "-k func,srcline,srcfile",
        "-k symoff,address,ip,code_page,dso_size,mode",
        "-k time,sym --time-quantum 10ms --distinct tid",
        "-k sym,caller",
        "-k user_sym,user_dso,stack_fault",
        "-k sym --weigh-by sym_size --no-demangle",
        "--children",
        "--children --no-children --no-lines",
        "--children -k func",
        "--children -k sym,ip",
        "-g",
        "--children -g",
        "--children -g callee,fractal,0.1,srcline -k func",
        "-g folded,count -e cpu-clock --full-names --width 60",
        "-g none",
        "--style pmcstat --color always -q",
        "--to csv -k dso",
        "-o out.jsonl --children -g",
        "-o out.svg --title \"it's\" --reverse",
        "-o out.svg -k comm,tid",
        "-o out.html",
        "-o out.folded -k tid",
        "-o out.pb.gz",
        "-o out.speedscope.json",
        "--to firefox",
        "-o out.txt",
    ];
    for flags in flags {
        for file in ["perf.data", "raw.arrow", "named.parquet"] {
            assert_equal(&shell, &format!("report {file} {flags}"));
        }
    }
    for file in
        ["script.txt", "stacks.txt", "p.pb.gz", "perf.data perf.data", "-i perf.data -i script.txt"]
    {
        for flags in ["", "--children -g", "-k func --no-stacks", "-o out.svg"] {
            let event = if file == "stacks.txt" { "" } else { "-e cpu-clock" };
            assert_equal(&shell, &format!("report {file} {flags} {event}"));
        }
    }
}

#[test]
fn a_listing_equals_its_pipeline_whatever_the_flags() {
    need!(cfg!(target_arch = "x86_64"), "x86-64");
    let Some(shell) = recordings() else { return skip(PERF) };
    for flags in [
        "--top 2",
        "-s shared_leaf -n -M intel",
        "--top 1 --no-source --ascii",
        "--top 3 -o out.csv",
        "--top 2 -o out.html",
    ] {
        for file in ["perf.data", "raw.arrow", "named.parquet"] {
            assert_equal(&shell, &format!("annotate {file} {flags}"));
        }
    }
    let pipeline = assert_equal(&shell, "annotate --binary split -s main");
    assert_eq!(pipeline, "pannotate --binary split -s main | prender");
    assert!(shell.out("perfpipe annotate -s shared_leaf").contains("shared_leaf"));
}

#[test]
fn stages_that_a_file_does_not_need_are_left_out() {
    let Some(shell) = recordings() else { return skip(PERF) };
    // Stripped code, such as that of `ls`, would meet psym again.
    shell.run(
        "pfilter 'dso == \"split\"' named.parquet -o own.parquet; mv own.parquet named.parquet",
    );
    shell.run("pagg --children -g -k sym named.parquet -o report.arrow; pdiff named.parquet named.parquet -o diff.csv");
    shell.run("mkdir runs; cp raw.arrow named.parquet runs; cp raw.arrow ./-r");
    for (words, pipeline) in [
        ("report", "pimport perf.data | psym | pagg | prender"),
        ("report raw.arrow -g", "psym raw.arrow | pagg -g | prender -g"),
        ("report -g raw.arrow", "psym raw.arrow | pagg -g | prender -g"),
        ("report named.parquet -k dso,sym", "pagg named.parquet -k dso,sym | prender"),
        ("report named.parquet -o out.svg", "prender named.parquet -o out.svg"),
        ("report named.parquet -o out.csv", "pagg named.parquet -o out.csv"),
        ("report report.arrow --children -g", "prender report.arrow -g"),
        ("report report.arrow --to csv", "pagg report.arrow -k sym --to csv"),
        ("report diff.csv", "prender diff.csv"),
        ("report runs", "psym runs | pagg | prender"),
        ("report --input=-r", "psym ./-r | pagg | prender"),
    ] {
        assert_eq!(assert_equal(&shell, words), pipeline);
    }
    shell.run("cp named.parquet perfpipe.arrow");
    assert_eq!(shell.out("perfpipe view --explain -d 2"), "pview perfpipe.arrow -d 2\n");
    shell.refuses("perfpipe report --off-cpu", 2, "--off-cpu is a flag of pimport, which a table");
    shell.refuses("perfpipe report -n -o out.csv", 2, "--show-nr-samples is a flag of prender");
    shell.refuses("perfpipe report perf.data raw.arrow", 2, "some of these files are tables");
}

#[test]
fn a_pipe_is_looked_at_without_being_used_up() {
    let Some(shell) = recordings() else { return skip(PERF) };
    let expected = shell.out("perfpipe report perf.data");
    for line in [
        "cat perf.data | perfpipe report -",
        "perfpipe report -i - < perf.data",
        "pimport perf.data | perfpipe report -",
        "perfpipe report <(cat raw.arrow)",
        "mkfifo fifo; cat raw.arrow > fifo & perfpipe report fifo",
    ] {
        assert_eq!(shell.out(line), expected, "{line}");
    }
}

#[test]
fn a_failure_ends_a_subcommand_as_it_would_a_pipeline() {
    let Some(shell) = recordings() else { return skip(PERF) };
    // The source fails, and the rest gives the result of what arrived.
    shell.run("head -c $(($(stat -c %s perf.data) / 2)) perf.data > half.data");
    let own = shell.try_run("perfpipe report -q half.data");
    let explained = shell.try_run(&shell.out("perfpipe report -q half.data --explain"));
    assert_eq!((own.status, &own.stdout), (1, &explained.stdout));
    assert!(own.stdout.contains("shared_leaf") && own.stdout.contains("# Partial"), "{own:?}");
    assert!(own.stderr.lines().count() == 1 && own.stderr.contains("half.data"), "{own:?}");
    // A later stage fails, or its reader leaves, and the earlier ones stop without a word.
    shell.refuses("perfpipe report -k nonsense", 2, "unknown key `nonsense`");
    shell.refuses("perfpipe report -o missing/out.txt", 1, "cannot write missing/out.txt");
    shell.refuses("perfpipe report raw.arrow -o raw.arrow", 2, "would replace raw.arrow");
    shell.refuses("perfpipe report --percent-limit 200", 2, "see `perfpipe report --help`");
    assert_eq!(shell.run("perfpipe report -q -k ip | true").stderr, "");
    let stalled = "exec 3< <(cat raw.arrow; exec sleep 100); perfpipe report /dev/fd/3 -k nonsense; s=$?; kill $!; exit $s";
    shell.refuses(stalled, 2, "unknown key");
}

#[test]
fn record_then_report_is_the_short_path() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("-fno-omit-frame-pointer");
    assert_eq!(shell.out("perfpipe record -- sh -c 'echo own; ./split > /dev/null'"), "own\n");
    shell.shares("cat perfpipe.arrow", "sym").assert_split();
    shell.stacks("cat perfpipe.arrow").assert_has("main;heavy_caller;shared_leaf", 42.0);
    assert!(body(&shell.out("perfpipe report"))[0].ends_with("split split shared_leaf"));

    // The earlier file is kept, but only by a recording that works.
    let first = fs::read(shell.path("perfpipe.arrow")).unwrap();
    assert_eq!(shell.try_run("perfpipe record -- sh -c 'exit 3'").status, 3);
    assert_eq!(fs::read(shell.path("perfpipe.arrow.old")).unwrap(), first);
    shell.refuses("perfpipe record -q -- ./missing", 1, "missing");
    assert_eq!(fs::read(shell.path("perfpipe.arrow.old")).unwrap(), first);
    shell.run("perfpipe report");
    shell.refuses("perfpipe record -q -o missing/run.arrow -- touch ran", 1, "cannot write");
    assert!(!shell.path("ran").exists());

    // It has the columns of its pipeline.
    let words = "-F 997 --tag host=a --no-lines -o run.csv -- ./split 3";
    let pipeline = shell.out(&format!("perfpipe record --explain {words}"));
    assert_eq!(
        pipeline,
        "psample -g -F 997 --tag host=a -- ./split 3 | psym --no-lines -o run.csv\n"
    );
    let header = |line: &str| shell.out(&format!("{{ {line}\n }} > /dev/null; head -1 run.csv"));
    assert_eq!(header(&format!("perfpipe record {words}")), header(&pipeline));
}

#[test]
fn ctrl_c_ends_the_sampling_and_leaves_a_complete_recording() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let command = "sh -c './split 5; kill -INT $PPID; exec sleep 100'";
    shell.run(&format!("perfpipe record -- {command}"));
    assert!(shell.out("perfpipe report").contains("shared_leaf"));
}

#[test]
fn flags_go_to_the_filters_that_have_them_as_in_perf() {
    for (words, pipeline) in [
        ("record ./app -n 1", "psample -g -- ./app -n 1 | psym -o perfpipe.arrow"),
        (
            "record --call-graph dwarf -p 1,2 -d",
            "psample --call-graph dwarf -p 1,2 -d | psym -o perfpipe.arrow",
        ),
        ("record --no-call-graph -q -o -", "psample -q | psym -o - -q"),
        (
            "record -e a:b --filter 'x > 1' -e c:d -- sh -c \"echo 'a b'\"",
            r"psample -g -e a:b --filter 'x > 1' -e c:d -- sh -c 'echo '\''a b'\''' | psym -o perfpipe.arrow",
        ),
        ("record --rotate 60 -o runs --to parquet", "psample -g --rotate 60 -o runs --to parquet"),
        ("top", "psample -g | psym | pview"),
        (
            "top -d 2 -D 5 --data -e cs -s sym",
            "psample -g -d -e cs -D 5 | psym | pview -d 2 -k sym",
        ),
        (
            "top --call-graph dwarf,8192,fractal,callee --symfs /",
            "psample --call-graph dwarf,8192 | psym --symfs / | pview --symfs / -g fractal,callee",
        ),
    ] {
        let (name, words) = words.split_once(' ').unwrap_or((words, ""));
        assert_eq!(
            Shell::new().out(&format!("perfpipe {name} --explain {words}")).trim(),
            pipeline
        );
    }
}

#[test]
fn a_newcomer_is_told_what_to_run() {
    let shell = Shell::new();
    let guide = shell.out("perfpipe");
    assert!(guide.contains("perfpipe record -- ./app") && guide.lines().count() <= 24, "{guide}");
    for name in ["report", "annotate", "view"] {
        shell.refuses(&format!("perfpipe {name}"), 1, "make one with `perfpipe record -- COMMAND`");
    }
    shell.refuses(
        "perfpipe report 'my run.arrow'",
        1,
        "`perfpipe record -o 'my run.arrow' -- COMMAND`",
    );
    shell.refuses("perfpipe report old.data", 1, "`perf record -g -o old.data -- COMMAND`");
    shell.refuses("perfpipe annotate main", 1, "pass `-s main` for a function");
    shell.refuses("true | perfpipe report", 1, "pass - to read standard input");
    shell.refuses("perfpipe diff a b", 2, "pdiff");
    shell.refuses("perfpipe reprot", 2, "'report'");
    shell.write("perfpipe.arrow.partial", json!({"sym": "f"}).to_string());
    shell.refuses("perfpipe report", 1, "an unfinished perfpipe.arrow.partial");
    shell.run("mv perfpipe.arrow.partial perfpipe.arrow");
    assert_eq!(shell.run("true | perfpipe report -k sym --stdio").stderr, "");
    let ran = shell.run(
        "{ echo rows; touch sent; } | { until [ -e sent ]; do :; done; perfpipe report -k sym; }",
    );
    assert!(ran.stderr.contains("this is from perfpipe.arrow; pass - to read"), "{ran:?}");
}
