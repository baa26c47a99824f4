//! `perfpipe view` and `top`, and the line of progress.

use super::profile;
use super::pty::*;
use crate::support::*;

#[test]
fn view_shows_the_screen_of_its_pipeline() {
    let shell = Shell::with_rows(&profile());
    shell.run("pfold in > stacks.txt");
    for words in ["in", "in -k sym --children -n", "stacks.txt --comm-root -k comm,sym"] {
        let pipeline = shell.out(&format!("perfpipe view {words} --explain"));
        let [own, explained] = [&format!("perfpipe view {words}"), pipeline.trim()].map(|line| {
            let mut pty = Pty::start(&shell, line);
            let lines = pty.shows("copy").lacks("live").lacks("reading").lines();
            pty.press("q").ends_with(0);
            lines
        });
        assert_eq!(own, explained, "{pipeline}");
    }
}

#[test]
fn top_is_live_and_quitting_it_ends_the_command() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let mut pty =
        Pty::start(&shell, "perfpipe top -d 0.1 -- sh -c 'echo $$ > pid; exec ./split 100000'");
    pty.shows("live").shows("shared_leaf").press("q").ends_with(0);
    assert_ne!(shell.try_run("kill -0 $(cat pid)").status, 0);
}

#[test]
fn slow_work_shows_progress_on_a_terminal_and_nowhere_else() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let line =
        "sleep 100 > /dev/null 2>&1 & perfpipe record -p $! --duration 2; s=$?; kill $!; (exit $s)";
    let mut pty = Pty::start(&shell, line);
    pty.shows("Ctrl-C ends the sampling").shows("see it with `perfpipe report");
    assert!(!pty.has("Ctrl-C ends the sampling"), "{:#?}", pty.lines());
    let ran = shell.run(line);
    assert!(!ran.stderr.contains(['\r', '\x1b']) && !ran.stderr.contains("Ctrl-C"), "{ran:?}");
}
