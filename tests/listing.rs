//! Annotation tables as text.

use serde_json::{Value, json};

use crate::support::*;

/// The rows of a function `f` at 0x1000, from lines of `offset|text|flow|loops|line|count`.
/// `loops` are the headers of those that the instruction is in, innermost first.
fn function(code: &str) -> Vec<Value> {
    let row = |line: &str| {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        let offset = u64::from_str_radix(cells[0], 16).unwrap();
        let label = cells[1].split_once('<').map(|(_, label)| label.trim_end_matches('>'));
        let target =
            label.map(|it| format!("{:#x}", 0x1000 + u64::from_str_radix(it, 16).unwrap()));
        let loops: Vec<String> = cells[3].split_whitespace().map(|it| format!("0x{it}")).collect();
        let count: i64 = cells[5].parse().unwrap_or(0);
        json!({
            "dso": "app", "sym": "f", "address": format!("{:#x}", 0x1000 + offset),
            "sym_offset": format!("{offset:#x}"), "block": format!("{offset:#x}"), "func": "f",
            "file": "/src/f.c", "line": cells[4].parse::<i32>().ok(), "source": format!("\tline {};", cells[4]),
            "raw": format!("raw {}", cells[1]), "text": cells[1], "flow": cells[2], "target": target,
            "label": code.contains(&format!("<{}>", cells[0])).then_some(cells[0]),
            "loop": loops.first(), "loop_parent": loops.get(1), "loop_depth": loops.len(),
            "loop_lines": loops.first().map(|header| format!("f.c:{header}")),
            "event": "cycles", "count": count, "period": 10 * count, "event_period": 20_000,
        })
    };
    code.trim().lines().map(row).collect()
}

const SIMPLE: &str = "
    0  | test %rdi,%rdi | next   |    | 19 |
    3  | je <1e>        | branch |    | 19 |
    10 | imul %rax,%rax | next   | 10 | 20 | 27
    14 | add $1,%rax    | next   | 10 | 20 | 972
    18 | jne <10>       | branch | 10 | 19 | 1
    1e | ret            | return |    | 21 |";

#[test]
fn a_listing_has_its_summary_source_and_loop() {
    let expected = "\
f  app  50.0% of cycles, 1 loop
Sorted summary
  100.0  loop <10>  f.c:0x10
   99.9  f.c:20

                 f.c:19  line 19;
                 test   %rdi,%rdi
               ↓ je     <1e>

                   20  line 20;
    2.7 ┌→ 10:     imul   %rax,%rax
   97.2 │          add    $1,%rax                      // f.c:20
        │          19  line 19;
    0.1 └─       ↑ jne    <10>

                 21  line 21;
           1e: ← ret
";
    let shell = Shell::with_rows(&function(SIMPLE));
    assert_eq!(shell.out("prender in"), expected);
    assert_eq!(shell.out("tac in | prender"), expected);
    let coloured = shell.out("prender --color always in");
    assert!(
        coloured.contains("\x1b[31m97.2") && coloured.contains("\x1b[31m// f.c:20"),
        "{coloured}"
    );
}

#[test]
fn flags_change_the_figures_and_the_dress() {
    let shell = Shell::with_rows(&function(SIMPLE));
    let hottest = |flags: &str| {
        body(&shell.out(&format!("prender {flags} in")))
            .into_iter()
            .find(|it| it.contains("add"))
            .unwrap()
    };
    assert_eq!(hottest("-n"), "972 │ add $1,%rax // f.c:20");
    assert_eq!(hottest("--show-total-period --ascii"), "9720 | add $1,%rax // f.c:20");
    assert_eq!(hottest("--no-simplify"), "97.2 1014: raw add $1,%rax // f.c:20");
    assert!(shell.out("prender --ascii in").is_ascii());
    assert!(!shell.out("prender --no-source in").contains("line "));
    assert_eq!(shell.out("prender --percent-limit 60 in"), "# No functions\n");
}

#[test]
fn a_bracket_marks_only_what_is_in_its_loop() {
    let code = "
        0 | inc %rax  | next   | 0   | 1 | 1
        1 | dec %rcx  | next   | 1 0 | 1 | 1
        2 | jne <1>   | branch | 1 0 | 1 | 1
        3 | jmp <6>   | jump   | 0   | 1 | 1
        4 | call g()  | call   |     | 1 | 1
        5 | jmp *%rax | jump   |     | 1 | 1
        6 | nop       | next   | 0   | 1 | 1
        7 | jmp <0>   | jump   | 0   | 1 | 1";
    let out = Shell::with_rows(&function(code)).out("prender --no-source -n in | sed 's| *//.*||'");
    let expected = "
      1 ┌─→ 0:     inc    %rax
        │
      1 │┌→ 1:       dec    %rcx
      1 │└─        ↑ jne    <1>
        │
      1 ┆        ↓ jmp    <6>

      1        → call   g()
      1        ↕ jmp    *%rax

      1 ┆   6:     nop
      1 └──      ↑ jmp    <0>
";
    assert!(out.ends_with(expected), "{out}");
    assert_eq!(body(&out)[2..4], ["8 f.c:1", "6 loop <0> f.c:0x0"]);
}

#[test]
fn long_cold_stretches_fold() {
    let cold: String =
        (0x20..0x40).map(|offset| format!("\n{offset:x} | nop | next | | 30 |")).collect();
    let shell = Shell::with_rows(&function(&format!("{SIMPLE}{cold}")));
    let folded = shell.out("prender in");
    assert!(
        folded.ends_with("⋯ 33 cold instructions, with <1e>\n") && !folded.contains("nop"),
        "{folded}"
    );
    assert_eq!(shell.out("prender --unfold in").matches("nop").count(), 32);
}

#[test]
fn each_event_has_a_column_and_the_legend_is_merged() {
    let mut rows = function(SIMPLE);
    (rows[2]["legend"], rows[3]["legend"]) = ("x = %rax; n = %rdi".into(), "x = 8(%rsp)".into());
    let mut fault = rows[2].clone();
    (fault["event"], fault["event_period"]) = ("page-faults".into(), 270.into());
    rows.push(fault);
    let lines = body(&Shell::with_rows(&rows).out("prender in"));
    assert_eq!(lines[0], "f app 50.0% of cycles, 100.0% of page-faults, 1 loop");
    assert_eq!(lines[2], "cycles page-faults");
    assert!(lines.contains(&"n = %rdi x = %rax or 8(%rsp)".to_owned()), "{lines:#?}");
    assert!(lines.iter().any(|line| line.starts_with("2.7 100.0 ┌→ 10: imul")), "{lines:#?}");
}

#[test]
fn a_histogram_by_loop_has_the_lines_of_each() {
    let shell = Shell::with_rows(&function(SIMPLE));
    assert_eq!(body(&shell.out("pagg -k sym,loop in | prender")), ["100.00% f <10> f.c:0x10"]);
}

#[test]
fn loops_that_hold_each_other_do_not_hang() {
    let shell =
        Shell::with_rows(&function("0 | nop | next | 0 1 | 1 | 1\n1 | nop | next | 1 0 | 1 | 1"));
    assert!(shell.out("prender in").starts_with("f  app  0.1% of cycles, 2 loops"));
}
