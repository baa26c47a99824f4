//! Command lines, and processes that are sampled without being named.

use super::*;

#[test]
fn each_process_has_its_own_command_line_or_none() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    // Each prints its id, and at once runs another program.
    shell.write("script", "for i in $(seq 60); do sh -c 'echo $$ $0; exec env ./split 0 $0' $i; done; ./split 20 'last one'");
    let printed = shell.out("psample -q --cmdline -e cpu-clock -F 20000 -o out -- sh script");
    let rows = shell.rows("pagg -k pid,ppid,comm,cmdline out");
    for (pid, number) in printed.lines().filter_map(|line| line.split_once(' ')) {
        for row in rows.iter().filter(|row| text(&row["pid"]) == pid && row["cmdline"].is_string())
        {
            let (line, comm) = (text(&row["cmdline"]), text(&row["comm"]));
            let is_own = line.ends_with(&format!(" {number}"))
                && line.trim_start_matches("./").starts_with(&comm);
            assert!(is_own || line == "sh script" && comm == "sh", "{row}");
        }
    }
    let row_of = |line: &str| {
        rows.iter().find(|row| row["cmdline"] == line).unwrap_or_else(|| panic!("{line}: {rows:?}"))
    };
    let parent = &row_of("./split 20 last one")["ppid"];
    assert!(
        rows.iter().any(|row| row["pid"] == *parent && row["cmdline"] == "sh script"),
        "{rows:?}"
    );
    let plain =
        shell.out("psample -q --wall -e cpu-clock -- ./split 1 secret | pfilter '' --to csv");
    assert!(!plain.contains("secret") && !plain.contains("cmdline"));
}

#[test]
fn children_that_run_already_are_sampled_only_when_asked_for() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let server = "sh -c '(./split 1000 & echo $! > child; wait) & wait'";
    let line = "sleep 0.1; psample -e cpu-clock -p $pid --duration 0.2 -o alone 2> said
        psample -q -e cpu-clock -p $pid --subprocesses --cmdline --duration 0.3 -o all; kill $(cat child); sleep 0.1; trap - EXIT";
    shell.run(&once_it_makes("child", server, line));
    assert!(shell.out("cat said").contains("--subprocesses"));
    assert_eq!(sum(&shell.rows("pagg alone"), "count"), 0);
    shell.shares("cat all", "cmdline").assert_has("./split 1000", 95.0);
}

#[test]
fn a_users_processes_are_sampled_and_no_others() {
    need!(is_root() && can_sample(), "root, to run as another user");
    let shell = Shell::with_split("");
    let theirs =
        "setpriv --reuid=54321 --regid=54321 --clear-groups sh -c 'touch up; exec ./split 1000'";
    let pid = shell.out(&once_it_makes(
        "up",
        theirs,
        "psample -q -e cpu-clock -u 54321 -o out -- ./split 10 > /dev/null; echo $pid",
    ));
    assert_eq!(shell.shares("cat out", "pid").of(pid.trim()), 100.0);
    shell.refuses("psample -e cpu-clock -u 54322 -o out", 1, "no process");
    shell.refuses("psample -u no-such-user -o out", 2, "no such user");
}
