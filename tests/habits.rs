//! What users of perf type either works, or gets one line of advice that does.

use std::fs;

use crate::support::*;

/// With `perfpipe.arrow`, a table that has names and stacks.
fn stored() -> Shell {
    let shell = Shell::with_rows(&[sample("main parse", 3, 30), sample("main draw", 1, 10)]);
    shell.run("pfilter '' in -o perfpipe.arrow");
    shell
}

#[test]
fn perfs_commands_become_our_pipelines() {
    let shell = Shell::new();
    for (typed, pipeline) in [
        (
            "record -F 99 -a -g -- sleep 10",
            "psample -F 99 -a -g -- sleep 10 | psym -o perfpipe.arrow",
        ),
        (
            "record -agTF99 -k mono -z -o a ls -v -k 2",
            "psample -a -g -F 99 -- ls -v -k 2 | psym -o a",
        ),
        ("record -g dwarf --sample-cpu -o a -p 1", "psample --call-graph dwarf -p 1 | psym -o a"),
        ("record --heap -o a ./app", "psample -g --heap -- ./app | psym -o a"),
        ("record --heap=64K -o a ./app", "psample -g --heap=64K -- ./app | psym -o a"),
        ("stat -B -ddd -r 5 ls -n", "pstat -d -d -d -r 5 -- ls -n | prender"),
        ("stat -n --timeout 50 ls", "pstat --null --duration 50ms -- ls | prender"),
        ("top -F 49 -ns comm,dso --tui", "psample -g -F 49 | psym | pview -n -k comm,dso"),
        ("report -f --stdio -n -s dso", "psym perfpipe.arrow | pagg -k dso | prender -n"),
        ("report -k /boot/vmlinux", "psym perfpipe.arrow --vmlinux /boot/vmlinux | pagg | prender"),
        ("report --header -g a.data", "pimport a.data | psym | pagg -g | prender --header -g"),
        (
            "report --latency a.data",
            "pimport a.data --latency | psym | pagg --weigh-by latency | prender",
        ),
        ("report --latency", "psym perfpipe.arrow | pagg --weigh-by latency | prender"),
        (
            "annotate --stdio2 -l -k linux -s f",
            "pannotate perfpipe.arrow --vmlinux linux -s f | prender",
        ),
    ] {
        let (name, words) = typed.split_once(' ').unwrap();
        assert_eq!(shell.out(&format!("perfpipe {name} --explain {words}")).trim(), pipeline);
    }
}

#[test]
fn a_filter_takes_perfs_spelling_for_its_own() {
    let shell = stored();
    for (typed, ours) in [
        ("prender -g perfpipe.arrow", "prender perfpipe.arrow -g"),
        ("prender -ng - < in", "prender in -n -g"),
        ("prender -i in -g", "prender in -g"),
        ("prender --input=in --stdio -f", "prender in"),
        ("prender -iin -- in", "prender in in"),
        ("prender in --stdio-color always", "prender in --color always"),
        ("pfilter -i in 'count > 1' --to csv", "pfilter 'count > 1' in --to csv"),
        ("pagg -i in --sort symbol --to csv", "pagg in -k sym --to csv"),
        ("pfold -i in --event-filter=cycles", "pfold in -e cycles"),
        ("perfpipe --no-pager report --stdio", "perfpipe report"),
    ] {
        assert_eq!(shell.out(typed), shell.out(ours), "{typed}");
    }
}

#[test]
fn the_rest_is_refused_with_our_spelling() {
    let shell = stored();
    for (typed, advice) in [
        ("perfpipe record -ai touch ran", "`-e cycles/no-inherit/`"),
        ("perfpipe record -k realtime touch ran", "`started`"),
        ("psample --switch-events touch ran", "--off-cpu"),
        ("perfpipe stat -x, touch ran", "`pstat --to csv"),
        ("perfpipe stat --timeout", "needs a value"),
        ("perfpipe stat record touch ran", "`pstat -o"),
        (
            "perfpipe report -c a,b",
            r#"`pfilter 'comm in ("a", "b")' perfpipe.arrow | perfpipe report -`"#,
        ),
        ("perfpipe report -C 0-3", "cpu >= 0"),
        ("perfpipe report --focus main", "give it to pfilter"),
        ("perfpipe report --tui", "`perfpipe view`"),
        ("perfpipe report --header -o a.svg", "--header is for text"),
        ("perfpipe annotate --percent-type global-hits", "-n shows samples"),
        ("perfpipe view --stdio", "`perfpipe report`"),
        ("perfpipe top -K", r#"pfilter 'mode != "kernel"' | pview`"#),
        ("perfpipe script -F comm", "`pfold perfpipe.arrow`"),
        ("perfpipe sched record touch ran", "--wakers"),
        ("perfpipe list cache", "`psample --list`"),
        ("perfpipe agg", "`pagg`"),
        ("prender --children in", "`pagg --children"),
        ("prender -k dso in", "`pagg -k dso"),
        ("prender --color=java in", "its language"),
        ("prender --stdio=yes in", "takes no value"),
        ("pagg -g caller in", "`prender -g caller`"),
        ("pagg -n in", "to prender or pview as `--show-nr-samples`"),
        ("pdiff -o 1 in in", "-o names the output"),
        ("pdiff -C app in in", r#"comm in ("app")"#),
        ("pfold --tid in", "-k comm,pid,tid"),
    ] {
        shell.refuses(typed, 2, advice);
    }
    assert!(!shell.path("ran").exists());
}

#[test]
fn advice_to_filter_gives_those_samples() {
    let shell = stored();
    for command in ["perfpipe report", "prender", "pfold"] {
        for flag in ["-S draw,other", "--symbol-filter ra"] {
            let line = shell.try_run(&format!("{command} {flag}")).stderr;
            let shown = shell.out(line.split('`').nth(3).unwrap());
            assert!(shown.contains("draw") && !shown.contains("parse"), "{line}{shown}");
        }
    }
}

#[test]
fn every_command_that_advice_names_runs() {
    need!(has_perf() && is_root() && cfg!(target_arch = "x86_64"), "perf and root, on x86-64");
    let shell = Shell::with_split("");
    shell.run(
        "perf record -q -N -o perf.data ./split 3 && perfpipe record -o before.arrow ./split 3",
    );
    let tables = ["flags", "subcommands"].map(|name| {
        fs::read_to_string(repository().join(format!("bins/src/habits/{name}.rs"))).unwrap()
    });
    let mut ran = 0;
    for row in tables.iter().flat_map(|it| it.lines()).filter(|it| !it.trim().starts_with("//")) {
        let is_ours = |text: &&str| {
            text.split_once(' ').is_some_and(|it| it.0 == "perfpipe" || COMMANDS.contains(&it.0))
        };
        let commands = row.split('`').skip(1).step_by(2).filter(is_ours);
        let lines = Vec::from_iter(commands.map(|command| {
            let line =
                command.replace("\\\"", "\"").replace("COMMAND", "./split 1").replace("{}", "sym");
            let watches_all =
                command.starts_with("perfpipe record") && !command.contains("COMMAND");
            match command {
                _ if watches_all || command == "perfpipe view" => line + " --explain",
                "prender -s before_period" => format!("pdiff before.arrow after.arrow | {line}"),
                _ => line,
            }
        }));
        if !lines.is_empty() {
            let fresh = "cp before.arrow perfpipe.arrow; cp before.arrow after.arrow";
            shell.run(&format!("set -e; {fresh}; {}", lines.join("; ")));
            ran += 1;
        }
    }
    assert!(ran > 40, "{ran}");
}

#[test]
fn no_flag_of_perf_is_unknown() {
    need!(works("perf --version | grep -F ' 6.1.'"), "perf 6.1");
    let shell = stored();
    for name in ["record", "stat", "top", "report", "annotate", "diff"] {
        let help = shell.try_run(&format!("perf {name} -h 2>&1")).stdout;
        let lines = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let words = lines.flat_map(|line| line.split([' ', ',', '[']).take(3));
        let flags = Vec::from_iter(words.filter(|word| word.starts_with('-')));
        assert!(flags.len() > 20, "{help}");
        let ours = if name == "diff" {
            "pdiff in in".into()
        } else {
            format!("perfpipe {name} --explain")
        };
        let each = format!("for flag in {}; do {ours} $flag; done 2>&1 > out", flags.join(" "));
        let said = shell.try_run(&each).stdout;
        assert!(!said.contains("unexpected argument"), "{said}");
    }
}

#[test]
fn a_part_of_a_name_chooses_the_one_function_that_has_it() {
    need!(can_sample() && cfg!(target_arch = "x86_64"), "sampling on x86-64");
    let shell = Shell::with_split("");
    shell.run("perfpipe record -- ./split 10");
    for input in ["perfpipe.arrow", "--binary split"] {
        let listing = |name| shell.run(&format!("pannotate {input} -s {name} --to csv"));
        assert_eq!(listing("shared_l").stdout, listing("shared_leaf").stdout);
        assert!(listing("shared_l").stderr.contains("is taken to mean `shared_leaf`"));
        for candidate in ["3 functions", "`shared_leaf`", "`own_leaf`", "`deep_leaf`"] {
            shell.refuses(&format!("pannotate {input} -s _leaf"), 1, candidate);
        }
    }
    // `spin` exists only inlined.
    let inlined = shell.run("pannotate --binary split -s spi");
    assert!(inlined.stderr.contains("`spin` was inlined"), "{}", inlined.stderr);
}

#[test]
fn advice_names_the_file_that_was_given() {
    let shell = stored();
    shell.run("cp perfpipe.arrow other.arrow; pfold other.arrow > stacks");
    shell.refuses("prender --children other.arrow", 2, "`pagg --children other.arrow | prender`");
    shell.refuses(
        "perfpipe report -d libc -i stacks",
        2,
        "`pimport stacks | psym -o imported.arrow`",
    );
}
