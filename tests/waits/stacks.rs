//! Every wait is named after the program's function, even where no sample has its stack.

use super::*;
use crate::events::waiting::assert_rows_fill_lifetime;

#[test]
fn the_default_report_names_the_function_that_waits_in_seconds() {
    need!(can_sample(), SAMPLING);
    for (flags, prefix) in
        [("-O1", ""), ("-O0 -static", ""), ("-O0", if is_root() { WITHOUT_PRIVILEGE } else { "" })]
    {
        let shell = with_waits(flags);
        shell.run(&format!(
            "{prefix} psample -q --off-cpu -o raw -- ./waits lock 15; psym raw -o out.parquet"
        ));
        for line in [
            "psym raw | pagg | prender",
            "prender out.parquet",
            "perfpipe report raw",
            "pagg out.parquet | prender",
        ] {
            let lines = body(&shell.out(line));
            let own = lines.iter().filter(|it| !it.ends_with("preempted")).take(3);
            let mut heaviest = Vec::from_iter(own.map(|it| it.splitn(4, ' ').last().unwrap()));
            heaviest.sort_unstable();
            assert_eq!(
                heaviest,
                ["look_up blocked", "nap blocked", "next_request blocked"],
                "{flags} {line}: {lines:#?}"
            );
        }
    }
}

#[test]
fn a_thread_that_was_already_blocked_has_its_whole_stack() {
    need!(is_root() && can_sample(), KERNEL);
    for flags in ["-O0", "-O2 -fno-omit-frame-pointer", "-O2"] {
        let shell = with_waits(flags);
        let record = "sleep 0.05; psample -q --off-cpu -p $pid --duration 0.2 -o out; grep ^State /proc/$pid/status";
        assert!(shell.out(&once_it_makes("hung", "./waits hang 300", record)).contains("sleeping"));
        let stacks = Shares::of_folded(&shell.out("psym out | pfold -k ''"));
        stacks.assert_has(";main;look_up;", 49.0);
        stacks.assert_has(&format!(";stuck;{}read", "deep_wait;".repeat(301)), 49.0);
        assert_eq!(stacks.with("[truncated]"), 0.0, "{flags}");
    }
}

#[test]
fn a_hung_python_program_has_its_own_frames() {
    need!(
        is_root() && can_sample() && works("/usr/bin/python3 -V"),
        "root, and the distribution's python3"
    );
    let shell = Shell::new();
    shell.write(
        "hang.py",
        "import os\ndef serve():\n    open('hung', 'w')\n    os.read(os.pipe()[0], 1)\nserve()\n",
    );
    shell.run(&once_it_makes(
        "hung",
        "/usr/bin/python3 hang.py",
        "sleep 0.05; psample -q --wall -p $pid --duration 0.2 -o out",
    ));
    assert_eq!(shell.cells("psym -q out | pagg", "app_sym,state"), ["serve blocked"]);
}

#[test]
fn each_threads_rows_add_up_to_its_lifetime() {
    need!(is_root() && can_sample(), KERNEL);
    let shell = with_waits("-O1");
    for flags in ["", "--wakers"] {
        // Without copies of the stack the whole run fits into a ring, however late that is emptied.
        let record = format!("psample --wall {flags} --call-graph fp -F 999 -o out");
        let ran = shell.run(&format!("{record} -- ./waits ping 5000"));
        assert!(ran.stderr.contains(" 0 lost"), "{ran:?}");
        let total = assert_rows_fill_lifetime(&shell);
        let own_reading: f64 = ran.stdout.trim().parse().unwrap();
        assert!(total as f64 > own_reading * 1e9, "{total}: {ran:?}");
    }
}
