//! The table, its trees and the flame graph, on files.

use serde_json::json;

use super::profile;
use super::pty::*;
use crate::support::*;

fn browse(line: &str) -> (Shell, Pty) {
    let shell = Shell::with_rows(&profile());
    let pty = Pty::start(&shell, line);
    (shell, pty)
}

#[test]
fn the_table_has_the_lines_of_prender() {
    let (shell, mut pty) = browse("pview in");
    pty.shows("cycles 100 samples 10/s 0 lost 0.0% unresolved");
    let expected = body(&shell.out("prender in"));
    assert_eq!(expected[0], "60.00% app libc.so copy");
    pty.shows(&format!("Overhead Command Shared Object Symbol\n▸ {}\n\n", expected.join("\n▸ ")));
    let children = body(&shell.out("pagg --children in | prender"));
    pty.press("c").shows(&format!(
        "Children Self Command Shared Object Symbol\n▸ {}\n\n",
        children.join("\n▸ ")
    ));
    pty.press("v").shows("90 0 app app main").press("v").shows("90000 0 app app main");
    pty.press("vc").shows("▸ 60.00% app libc.so copy").press("q").ends_with(0);
}

#[test]
fn keys_choose_what_to_sum_by() {
    let (_shell, mut pty) = browse("pview -k tid in");
    pty.shows("75.00% 7\n▸ 15.00% 8");
    pty.press("s").shows("Self by comm,dso,sym").press("s").shows("60.00% libc.so copy");
    pty.press("Sdso\r").shows("60.00% libc.so\n▸ 40.00% app");
    pty.press("Ssymm\r").shows("did you mean `sym`").shows("Self by dso");
}

#[test]
fn addresses_win_over_offsets() {
    let (_shell, mut pty) = browse("pview -I -A -k sym in");
    pty.shows("45.00% 0x7000").press("A").shows("45.00% copy+0x0\n▸ 30.00% parse+0x40");
    pty.press("I").shows("60.00% copy\n").press("A").shows("15.00% 0x7020");
}

#[test]
fn pmcstats_style_is_that_of_prender() {
    let (shell, mut pty) = browse("pview --style pmcstat in");
    let expected = body(&shell.out("prender --style pmcstat in"));
    assert_eq!(expected[2], "60.0 libc.so copy parse:45.0 print:15.0");
    pty.shows(&format!("{}\n\n{}", expected[0], expected[1..].join("\n")));
    pty.press("I").shows("45.0 libc.so copy+0 parse\n30.0 app parse+0x40 main");
    pty.press("A").shows("45.0 libc.so 0x7000 parse").press("AIm").shows("60.00% app libc.so copy");
}

#[test]
fn callers_and_callees_expand_a_branch_at_a_time() {
    let (_shell, mut pty) = browse("pview -k sym in");
    pty.shows("copy")
        .press(RIGHT)
        .shows("▾ 60.00% copy\n├▸ 45.00% ← parse\n└▸ 15.00% ← print\n▸ 30");
    pty.press(DOWN).press(RIGHT).shows("├▾ 45.00% ← parse\n│ ← main\n└▸ 15.00% ← print");
    pty.press("v").shows("├▾ 45 ← parse").press(LEFT).shows("├▸ 45 ← parse\n└");
    pty.press(LEFT).press(LEFT).shows("▸ 60 copy\n▸ 30 parse");
    pty.press("vv").press(DOWN).press(">").shows("▾ 30.00% parse\n└─ 45.00% → copy");
    pty.press("Cc").shows("▸ 90.00% 0.00% main").press("gE");
    pty.shows("├▾ 75.00% → parse\n│ └─ 45.00% → copy\n└▾ 15.00% → print\n→ copy");
}

#[test]
fn callers_start_past_what_was_inlined_into_the_function() {
    let mut row = sample("main leaf spin", 1, 1);
    (row["sym"], row["stack"][0]["sym"], row["stack"][0]["inlined"]) =
        ("leaf".into(), "leaf".into(), true.into());
    let shell = Shell::with_rows(&[row]);
    let mut pty = Pty::start(&shell, "pview -k sym in");
    pty.shows("leaf").press("<").shows("leaf\n└─ 100.00% ← main");
    pty.press("Sfunc\r").shows("100.00% spin").press("<").shows("spin\n└▾ 100.00% ← leaf\n← main");
}

#[test]
fn a_search_keeps_the_lines_that_match_and_their_shares() {
    let (_shell, mut pty) = browse("pview in");
    pty.shows("copy").press("/P.r").shows("No line matches").press(ESC).shows("idle");
    pty.press("/p.r\r").lacks("copy").shows("30.00% app app parse").press(ESC).shows("copy");
    pty.press("/(q\r").shows("No line matches").shows("/(q").press("q").ends_with(0);
}

#[test]
fn a_search_finds_a_name_as_it_is_shown_and_in_full() {
    let shell =
        Shell::with_rows(&[sample("std::vector<int>::push(int)", 1, 1), sample("other", 1, 1)]);
    for search in ["/vector::push\r", "/<int>::push(int)\r"] {
        let mut pty = Pty::start(&shell, "pview in");
        pty.shows("other").press(search).lacks("other").shows("50.00% app app std::vector::push");
    }
}

#[test]
fn zooms_nest_and_come_back() {
    let (_shell, mut pty) = browse("pview in");
    pty.shows("copy").press("t").shows("thread 7 (app) · 75 samples");
    pty.shows("60.00% app libc.so copy\n▸ 40.00% app app parse\n\n");
    pty.press("d").shows("thread 7 (app) · object libc.so").shows("100.00% app libc.so copy\n\n");
    pty.press(ESC).shows("40.00% app app parse").press("t").shows("10.00% helper app idle");
    pty.press("Gd").shows("object app").press("c").shows("90.00% 0.00% app app main").lacks("copy");
}

#[test]
fn the_flame_graph_has_widths_by_weight_and_zooms() {
    let (_shell, mut pty) = browse("NO_COLOR=1 pview in");
    let frame =
        |name: &str, columns: usize| format!("|{name}{}", "·".repeat(columns - 1 - name.len()));
    pty.shows("copy").press("f").shows(&[frame("main", 72), frame("start", 8)].concat());
    pty.shows(&[frame("parse", 60), frame("print", 12), frame("idle", 8)].concat());
    pty.press(&DOWN.repeat(3)).shows("75.00%, 75 samples, period 75000: parse");
    pty.press(RIGHT).selects("print").press("\r").shows(&frame("copy", 80));
    pty.press(ESC).shows("parse").press("/copy\r").shows("/copy finds 60.00%");
    pty.press("<").shows(&[frame("copy", 48), frame("idle", 8), frame("parse", 24)].concat());
    pty.press("f").shows("60.00% app libc.so copy");
}

#[test]
fn each_event_has_its_own_table_and_losses() {
    let mut rows = profile();
    rows.push(json!({"event": "faults", "count": 3, "period": 3, "comm": "app", "dso": "app", "sym": "touch"}));
    rows.push(json!({"event": "faults", "count": 1, "period": 1, "comm": "app", "dso": "app"}));
    rows.push(json!({"event": "faults", "count": 0, "period": 0, "lost": 7}));
    let shell = Shell::with_rows(&rows);
    let mut pty = Pty::start(&shell, "pview in");
    pty.shows("event 1 of 2")
        .press("e")
        .shows("7 lost 25.0% unresolved")
        .shows("75.00% app app touch");
    pty.press("f").shows("touch").lacks("main").press("e").shows("main");
    Pty::start(&shell, "pview -e faults in").shows("75.00% app app touch");
    Pty::start(&shell, "pview -e other in").ends_with(1).shows("no samples of event `other`");
}

#[test]
fn reports_and_diffs_are_shown_as_they_were_made() {
    let (shell, mut pty) = browse("pagg -k sym -g --children in | pview");
    pty.shows("90.00% 0.00% main")
        .press(RIGHT)
        .shows("75.00% → parse")
        .press("c")
        .shows("60.00% copy");
    let mut pty =
        Pty::start(&shell, "pagg -k dso --distinct tid in | pfilter 'dso == \"app\"' | pview");
    pty.shows("40.00% 2 app")
        .press("c")
        .shows("no column `stack`")
        .press("\r")
        .shows("no column `sym`");
    shell.run("pfilter 'tid != 8' in -o less.arrow");
    let mut pty = Pty::start(&shell, "pdiff -g in less.arrow | pview");
    pty.shows("Change: -15.00%").shows("-15.00% 60000 45000 libc.so copy");
    pty.press("s")
        .shows("choose keys in `pdiff`")
        .press("f")
        .shows("parse")
        .shows("-15.00%, period 100000 before");
}

#[test]
fn only_keys_that_work_on_the_input_are_offered() {
    let (shell, mut pty) = browse("pdiff -g in in | pview");
    pty.shows("q quit / search f flame").press("\r").shows("a diff has no listings");
    pty.press("?").shows("The flame graph").lacks("Open").lacks("Expand").lacks("sort keys");
    pty.press("xf").shows("Enter zoom / search");
    Pty::start(&shell, "pagg -k comm in | pview").shows("q quit / search s sort t thread v value");
    Pty::start(&shell, "pview in").shows("q quit → expand / search s sort c children f flame");

    let mut row = sample("main", 1, 1);
    row["stack"][0]["dso_path"] = "/bin/app".into();
    Pty::start(&Shell::with_rows(&[row]), "pview in").shows("q quit Enter listing → expand");
}

#[test]
fn a_window_on_a_file_has_its_last_seconds() {
    let (shell, mut pty) = browse("pview --window 7 in");
    pty.shows("40 samples").shows("last 7 s").shows("75.00% app app parse\n▸ 25.00% helper");
    Pty::start(&shell, "pagg in | pview --window 7").ends_with(1).shows("no column `time`");
}

#[test]
fn the_defaults_file_applies_and_flags_win() {
    let shell = Shell::with_rows(&profile());
    shell.run("mkdir -p config/perfpipe");
    shell.write("config/perfpipe/config.toml", "style = 'pmcstat'\npercent-limit = 20\n");
    Pty::start(&shell, "pview in").shows("30.0 app parse").lacks("idle");
    Pty::start(&shell, "pview --style perf --percent-limit 5 in").shows("10.00% helper app idle");
}

#[test]
fn branches_join_the_trees_and_the_flame_graph() {
    let mut row = sample("main run leaf", 1, 1);
    let frame = |name| json!({"dso": "app", "sym": name, "func": name});
    let branch = |from, to| json!({"from": frame(from), "to": frame(to)});
    row["branches"] =
        json!([branch("run", "leaf"), branch("helper", "run"), branch("run", "helper")]);
    let shell = Shell::with_rows(&[row]);
    let mut pty = Pty::start(&shell, "pview -g branch in");
    pty.shows("cycles 1 sample 0 lost").press("E").shows("← run\n← helper\n← run\n← main");
    pty.press("Cc").shows("Children by").shows("100.00% 0.00% app app run").lacks("helper");
    pty.press("f").shows("Flame graph").shows("helper");

    let mut pty = Pty::start(&shell, "pfilter --columns ip,sym,branches '' in | pview -g branch");
    pty.shows("▸ 100.00% leaf").press("E").shows("← helper");
    let mut pty = Pty::start(&shell, "pview in");
    pty.shows("100.00%").press("E").shows("← run\n← main");
}

#[test]
fn words_of_the_call_graph_that_cannot_apply_are_pointed_out() {
    let (shell, mut pty) = browse("pview -g branch in");
    pty.shows("psample -b").ends_with(1);
    Pty::start(&shell, "pview -g folded in").shows("are for `prender`").shows("60.00%");
}

#[test]
fn periods_are_shown_in_their_unit() {
    let shell = crate::amounts::timed();
    let mut pty = Pty::start(&shell, "pview in -k sym");
    pty.shows("busy 2 samples 1.29 s").press("vv").shows("14.0 ms b");
    pty.press("<").shows("1.28 s ← main");
    pty.press("f").shows("100.00%, 2 samples, 1.29 s: all").press("q").ends_with(0);
    Pty::start(&shell, "pview in -k sym --show-total-period")
        .shows("14000000 b")
        .press("q")
        .ends_with(0);
}
