//! Listings, from an annotation table and from the samples of a real program.

use serde_json::{Value, json};

use super::pty::*;
use crate::support::*;

/// `f` has a loop in a loop, then cold code that ends in a tail call of `g`.
fn annotation() -> Vec<Value> {
    let row = |sym: &str,
               offset: u64,
               text: &str,
               target: Option<u64>,
               loops: &[u64],
               count: i64| {
        let (start, hex) = (if sym == "f" { 0x1000 } else { 0x2000 }, |it: u64| format!("{it:#x}"));
        let flow = match text.split(' ').next().unwrap() {
            "jmp" => "jump",
            "je" | "jne" => "branch",
            "call" => "call",
            _ => "next",
        };
        json!({
            "dso": "app", "sym": sym, "func": sym, "address": hex(start + offset), "sym_offset": hex(offset),
            "block": hex(offset), "file": "f.c", "line": 1 + offset / 4, "source": "source();",
            "raw": format!("raw {text}"), "text": text, "flow": flow, "target": target.map(hex),
            "target_sym": (target == Some(0x2000)).then_some("g"),
            "label": matches!(offset, 1 | 2 | 0x10).then(|| format!("{offset:x}")),
            "loop": loops.first().copied().map(hex), "loop_parent": loops.get(1).copied().map(hex),
            "event": "cycles", "count": count, "period": count,
        })
    };
    let mut rows = vec![
        row("f", 0, "je <10>", Some(0x1010), &[], 1),
        row("f", 1, "call g", Some(0x2000), &[1], 9),
        row("f", 2, "imul %rax", None, &[2, 1], 60),
        row("f", 3, "jne <2>", Some(0x1002), &[2, 1], 25),
        row("f", 4, "jne <1>", Some(0x1001), &[1], 5),
    ];
    rows.extend((5..0x14).map(|offset| row("f", offset, &format!("cold {offset}"), None, &[], 0)));
    rows.push(row("f", 0x14, "jmp g", Some(0x2000), &[], 0));
    rows.extend([row("g", 0, "push %rbx", None, &[], 0), row("g", 4, "div %rbx", None, &[], 25)]);
    rows
}

/// On the listing of `f`, without its source.
fn open() -> (Shell, Pty) {
    let shell = Shell::with_rows(&annotation());
    let mut pty = Pty::start(&shell, "pview in");
    pty.shows("80.00% app f").press("\r").shows("f app 80.0% of cycles, 2 loops").selects("imul");
    pty.shows("source();").press("s").lacks("source();").selects("imul");
    (shell, pty)
}

#[test]
fn a_listing_has_the_lines_of_prender() {
    let (shell, mut pty) = open();
    let text = shell.out("prender --no-source --percent-limit 50 in");
    pty.until("prender's lines", |it| body(&text).iter().all(|line| it.lines().contains(line)));
    pty.press("o").selects("60.0 1002: raw imul %rax").press("ovv").selects("60 │┌→ 2: imul");
    pty.press(ESC).shows("100 app f");
}

#[test]
fn j_cycles_all_loops_the_current_one_and_none() {
    let (_shell, mut pty) = open();
    pty.shows("9.0 ┌─→ 1: → call").shows("60.0 │┌→ 2: imul");
    pty.press("j").shows("9.0 1: → call").shows("60.0 ┌→ 2: imul").shows("25.0 └─ ↑ jne");
    pty.press(UP).press(UP).shows("9.0 ┌─→ 1: → call").shows("60.0 │ 2: imul");
    pty.press("j")
        .shows("9.0 1: → call")
        .shows("60.0 2: imul")
        .press("j")
        .shows("60.0 │┌→ 2: imul");
}

#[test]
fn a_jump_under_the_cursor_points_at_its_target_and_enter_follows_it() {
    let (_shell, mut pty) = open();
    pty.press("\t").selects("╰─ ↑ jne <2>").shows("╭▶ 2: imul");
    pty.press("\r").selects("imul").lacks("▶").press(ESC).selects("jne <2>");
    pty.press("\t").selects("call").press("\t\t").selects("╭─ ↓ je <10>").shows("╰▶ ⋯ 16 cold");
    pty.press("\r").selects("10: cold 16").press(ESC).selects("je <10>");
    pty.press("\x1b[Z").selects("jne <1>");
}

#[test]
fn enter_follows_calls_and_tail_calls_and_escape_returns() {
    let (_shell, mut pty) = open();
    pty.press("\t\t").selects("call g").press("\r").shows("g app 20.0%").selects("div");
    pty.press(ESC)
        .selects("call g")
        .press("/jmp g\r")
        .selects("→ jmp g")
        .press("\r")
        .selects("div");
    pty.press(ESC).selects("jmp g").press(ESC).selects("80.00% app f");
}

#[test]
fn cold_code_folds_and_unfolds() {
    let (_shell, mut pty) = open();
    pty.press("G").selects("16 cold instructions").press("\r").selects("cold 5");
    pty.press(DOWN).press("-").selects("16 cold instructions");
    pty.press("u").selects("cold 5").press("u").selects("16 cold instructions");
    pty.press("g").press(DOWN).selects("loop <1>").press("\r").selects("call g");
}

#[test]
fn samples_open_at_the_hottest_instruction_and_lead_to_code_without_any() {
    need!(can_sample() && cfg!(target_arch = "x86_64"), SAMPLING);
    let shell = Shell::with_split("");
    shell.run("psample -e cpu-clock:u --call-graph dwarf -- ./split 10 | psym -o run.parquet");
    let hottest = &shell.rows("pannotate -s shared_leaf run.parquet | pagg -k address")[0];
    for line in [
        "pview -k sym run.parquet",
        "pagg -k sym -g run.parquet | pview",
        "pview -k dso run.parquet",
    ] {
        let mut pty = Pty::start(&shell, line);
        pty.shows("Overhead")
            .lacks("loading")
            .lacks("live")
            .press("g\r")
            .shows("shared_leaf split")
            .shows("1 loop");
        pty.shows(&text(&hottest["address"])).shows("x = x * x + 1;");
    }
    let mut pty = Pty::start(&shell, "pview -k sym run.parquet");
    pty.shows("Overhead")
        .lacks("loading")
        .press("g<")
        .shows("← heavy_caller")
        .press(DOWN)
        .press("\r");
    pty.shows("heavy_caller split 0.0%").press("/call +shared\r").selects("call shared_leaf");
    pty.press("\r").shows("shared_leaf split").press(ESC).press(ESC).selects("← heavy_caller");
}
