//! The terminal itself: its size, its colours, other writers, signals, and how it is left.

use super::profile;
use super::pty::*;
use crate::support::*;

#[test]
fn without_a_terminal_it_names_prender() {
    Shell::with_rows(&profile()).refuses("pview in", 2, "use `prender`");
}

#[test]
fn what_cannot_be_shown_gets_one_line_and_no_screen() {
    let shell = Shell::with_rows(&profile());
    for (line, status, words) in [
        ("pview", 2, "no input"),
        ("pview missing", 1, "cannot open"),
        ("true | pview", 1, "wrote nothing"),
        ("pview -k nothing in", 2, "unknown key"),
        ("pview --style pmcstat -k sym in", 2, "drop one"),
        ("pagg -k comm in | pview --style pmcstat", 1, "needs the key `dso`"),
        ("pagg in | pview --children", 1, "no column `stack`"),
    ] {
        let mut pty = Pty::start(&shell, line);
        pty.ends_with(status);
        let written = String::from_utf8_lossy(&pty.bytes);
        assert!(written.contains(words) && written.lines().count() == 2, "{line}: {written}");
        assert!(!written.contains("\x1b[?1049h"), "{line}");
    }
}

#[test]
fn every_view_survives_every_size() {
    let shell = Shell::with_rows(&profile());
    let mut pty = Pty::start(&shell, "pview in");
    for (keys, text) in
        [("E", "← main"), ("f", "Flame graph"), ("?", "Choose a frame"), ("xfm", "%SAMP")]
    {
        pty.shows("q quit").press(keys).shows(text);
        for (columns, rows) in [(2, 2), (5, 3), (20, 6), (300, 2), (200, 60), (80, 24)] {
            let written = pty.bytes.len();
            pty.resize(columns, rows).until("a new screen", |it| it.bytes.len() > written);
        }
        pty.shows(text).until("the keys at the bottom", |it| it.lines()[23].contains("q quit"));
    }
    pty.press("q").ends_with(0);
}

#[test]
fn without_colours_the_cursor_still_shows() {
    let shell = Shell::with_rows(&profile());
    let is_coloured = |pty: &Pty| {
        let cells = (0..24)
            .flat_map(|row| (0..80).filter_map(move |column| pty.screen().cell(row, column)));
        cells
            .flat_map(|cell| [cell.fgcolor(), cell.bgcolor()])
            .any(|it| it != vt100::Color::Default)
    };
    for (line, expected) in
        [("pview", true), ("NO_COLOR=1 pview", false), ("NO_COLOR=1 pview --color always", true)]
    {
        let mut pty = Pty::start(&shell, &format!("{line} in"));
        assert_eq!(
            is_coloured(pty.selects("copy").press(DOWN).selects("parse")),
            expected,
            "{line}"
        );
        assert_eq!(is_coloured(pty.press("f").selects("all")), expected, "{line}");
    }
}

#[test]
fn names_stay_text() {
    let shell = Shell::with_rows(&[sample("ma\x1b]0;x\x07in 日本\x1b[2J語", 1, 1)]);
    let mut pty = Pty::start(&shell, "pview in");
    pty.shows("日本\\x1b[2J語")
        .press("<")
        .shows("← ma\\x1b]0;x\\x07in")
        .press("f")
        .shows("ma\\x1b]0;x");
    pty.press("f\r").shows("where the code of `日本\\x1b[2J語` is").press("q").ends_with(0);
    assert!(!String::from_utf8_lossy(&pty.bytes).contains("\x1b[2J"));
}

#[test]
fn stray_output_is_painted_over_and_changed_modes_are_mended() {
    let shell = Shell::with_rows(&profile());
    let stray =
        "until [ -e go ]; do sleep 0.05; done; stty sane < /dev/tty; seq -f 'stray %g' 40 >&2";
    let mut pty = Pty::start(&shell, &format!("{{ pfilter '' in; {stray}; }} | pview"));
    pty.shows("60.00% app libc.so copy");
    shell.write("go", "");
    pty.until("the stray lines", |it| String::from_utf8_lossy(&it.bytes).contains("stray 40"));
    pty.lacks("stray").shows("60.00% app libc.so copy").press("q").ends_with(0);
}

#[test]
fn a_warning_shows_under_the_table_and_again_at_the_end() {
    let shell = Shell::new();
    shell.write("in", "sym,count,period\nf,1,2\nf,1,3\nTotal,2,5\n");
    let mut pty = Pty::start(&shell, "pview in");
    pty.shows("100.00% f")
        .until("the warning", |it| it.lines()[21..23].concat().contains("row of totals"));
    pty.press("q").ends_with(0).shows("pview: in: line 4 is a row of totals");
}

#[test]
fn a_signal_restores_the_terminal() {
    let shell = Shell::with_rows(&profile());
    for (signal, status) in [("TERM", 143), ("HUP", 129)] {
        let mut pty = Pty::start(&shell, "cat in | sh -c 'echo $$ > pid; exec pview'");
        assert!(pty.shows("copy").screen().alternate_screen());
        shell.run(&format!("kill -{signal} $(cat pid)"));
        pty.ends_with(status);
    }
}

#[test]
fn running_out_of_memory_restores_the_terminal() {
    let shell = Shell::new();
    let names = "echo sym,period; seq -f 'f%.0f,1' 150000; until [ -e go ]; do sleep 0.05; done
                 seq -f '%0300.0f,1' inf";
    let line = format!("({names}) | pfilter '' | (ulimit -v 800000; exec pview -k sym)");
    let mut pty = Pty::start(&shell, &line);
    assert!(pty.shows(" samples").screen().alternate_screen());
    shell.write("go", "");
    pty.ends_with(1).shows("pview: out of memory");
}

#[test]
fn the_header_has_the_unsampled_share() {
    let shell = Shell::new();
    shell.write("in", "event,ip,sym,count,period,unsampled\nc,0x1,f,3,300,0\nc,,,0,0,100\n");
    Pty::start(&shell, "pview in").shows("25.0% unsampled").press("q").ends_with(0);
}

#[test]
fn ctrl_z_stops_the_whole_pipeline_until_fg() {
    let shell = Shell::with_rows(&profile());
    let source = "{ pfilter '' in; until [ -e go ]; do sleep 0.05; done; }";
    let mut pty =
        Pty::start(&shell, &format!("set -m; {source} | pview; echo back in the shell; read; fg"));
    pty.shows("copy").press("\x1a").shows("back in the shell").assert_restored();
    pty.press("\n").shows("60.00% app libc.so copy").press(DOWN).selects("parse");
    shell.write("go", "");
    pty.shows("ended").press("q").ends_with(0);
}
