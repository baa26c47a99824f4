//! The top, while its stream is open.

use std::fs::{self, File};
use std::io::Write;

use serde_json::Value;

use super::pty::*;
use crate::support::*;

/// A pipe into `pview` that the test writes to.
struct Stream {
    shell: Shell,
    pipe: File,
}

impl Stream {
    fn start(flags: &str) -> (Self, Pty) {
        let shell = Shell::new();
        shell.run("mkfifo pipe");
        let pty = Pty::start(&shell, &format!("pview {flags} < pipe"));
        let pipe = File::options().write(true).open(shell.path("pipe")).unwrap();
        (Self { shell, pipe }, pty)
    }

    fn arrow(&self, row: &Value) -> Vec<u8> {
        self.shell.write("row", format!("{row}\n"));
        self.shell.run("pfilter '' row > row.arrow");
        fs::read(self.shell.path("row.arrow")).unwrap()
    }

    fn send(&mut self, functions: &str, count: i64, second: Option<i64>) {
        let mut row = sample(functions, count, count);
        second.inspect(|second| row["time"] = (second * 1_000_000_000).into());
        self.pipe.write_all(&self.arrow(&row)).unwrap();
    }
}

#[test]
fn the_table_and_its_trees_follow_the_stream_with_pause_and_reset() {
    let (mut stream, mut pty) = Stream::start("-k sym -d 0.05");
    stream.send("main first", 10, Some(0));
    pty.shows("live").shows("100.00% first").press(RIGHT).shows("100.00% ← main");
    stream.send("main second", 30, Some(1));
    pty.shows("75.00% second\n▾ 25.00% first\n└─ 25.00% ← main").selects("first");

    pty.press(" ").shows("paused");
    // More than a pipe holds, so it has been read when this returns.
    let bulk = stream.arrow(&sample("other first", 1, 1)).repeat(960);
    stream.pipe.write_all(&bulk).unwrap();
    pty.press("v").shows("30 second\n▾ 10 first").shows("40 samples");
    pty.press(" ").shows("1000 samples").shows("970 first\n├─ 960 ← other");

    pty.press("z").shows("No samples yet");
    stream.send("main third", 5, Some(2));
    pty.shows("5 third\n\n");
    drop(stream.pipe);
    pty.shows("ended").press("q").ends_with(0);
}

#[test]
fn a_window_drops_old_samples_by_their_time() {
    let (mut stream, mut pty) = Stream::start("-k sym --window 1000");
    stream.send("old", 10, Some(0));
    stream.send("recent", 10, Some(600));
    pty.shows("50.00% old");
    stream.send("new", 30, Some(1200));
    pty.shows("75.00% new\n▸ 25.00% recent\n\n").shows("last 1000 s, live");
}

#[test]
fn a_window_empties_when_the_stream_falls_silent() {
    for time in [Some(0), None] {
        let (mut stream, mut pty) = Stream::start("--window 1 -d 0.1");
        stream.send("only", 10, time);
        let was_shown = |it: &Pty| String::from_utf8_lossy(&it.bytes).contains("only");
        pty.until("the sample", was_shown).shows("No samples yet");
    }
}

#[test]
fn a_cut_stream_is_shown_as_partial() {
    let (mut stream, mut pty) = Stream::start("");
    stream.send("first", 10, None);
    let next = stream.arrow(&sample("second", 1, 1));
    stream.pipe.write_all(&next[..next.len() - 20]).unwrap();
    drop(stream.pipe);
    pty.shows("partial")
        .shows("100.00% app app first")
        .press("q")
        .ends_with(1)
        .shows("is truncated");
}

#[test]
fn a_real_program_is_shown_and_listed_live_and_ends_with_the_screen() {
    need!(can_sample() && cfg!(target_arch = "x86_64"), SAMPLING);
    let shell = Shell::with_split("");
    let command = "sh -c 'echo $$ > pid; exec ./split 1000000'";
    for quit in ["q", "\x03"] {
        let mut pty = Pty::start(
            &shell,
            &format!("psample -e cpu-clock:u -g -- {command} | psym | pview --window 2"),
        );
        pty.shows("cpu-clock:u").shows("/s 0 lost").shows("live").shows("deep_leaf");
        pty.press("/shared_\r\r")
            .shows("shared_leaf split")
            .shows("x = x * x + 1;")
            .press("v")
            .shows("count ·");
        let before = pty.lines();
        pty.until("new figures", |it| it.lines()[2..20] != before[2..20]);
        pty.press(quit).ends_with(0);
        assert_ne!(shell.try_run("kill -0 $(cat pid)").status, 0);
    }
}
