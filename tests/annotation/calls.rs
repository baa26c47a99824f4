//! Where calls really led, and the loops that only call.

use super::*;

#[test]
fn calls_lead_to_what_was_sampled_and_count_for_their_loop() {
    need!(IS_X86 && can_sample(), SAMPLING_X86);
    let shell = Shell::new();
    shell.run(
        "cc -O1 -g $F/pointers.c -o app && psample -q -g -e cpu-clock:u -- ./app | psym -q -o run",
    );
    shell.run("pannotate -q run -o listing.arrow");
    let rows = shell.rows("pfilter 'flow == \"call\" and callee_count > 20' listing.arrow");
    let targets =
        |row: &Value| serde_json::from_str::<Vec<Value>>(&text(&row["call_targets"])).unwrap();
    let indirect = of(&rows, "main").into_iter().find(|row| row["target"].is_null()).unwrap();
    assert_eq!(cells(&targets(indirect), "sym,dso"), ["often app", "seldom app"]);
    assert_eq!(sum(&targets(indirect), "period"), indirect["callee_period"]);
    let through_ifunc = &targets(of(&rows, "measure")[0])[0];
    assert!(
        through_ifunc["dso"] == "libc.so.6" && through_ifunc["sym"] != "strlen",
        "{through_ifunc}"
    );

    let listing = shell.out("pannotate -q -s main run | prender");
    let line =
        listing.lines().find(|it| it.contains("→ often")).unwrap_or_else(|| panic!("{listing}"));
    let share: f64 = line.split_once("// ").unwrap().1.split_once('%').unwrap().0.parse().unwrap();
    assert!((55.0..92.0).contains(&share), "{listing}");
    let page = shell.out("prender --to html listing.arrow");
    assert!(page.contains("\">often</a>") && page.contains("\">strlen()</a>"));

    let report =
        shell.rows("pagg -k sym,loop --children listing.arrow | pfilter 'sym == \"main\"'");
    assert!(report[0]["children_overhead"].as_f64().unwrap() > 90.0, "{}", report[0]);
    assert!(text(&report[0]["loop_lines"]).starts_with("pointers.c:17"), "{}", report[0]);
    assert!(shell.rows("pagg -k dso listing.arrow")[0].get("callee_period").is_none());
    shell.refuses("pagg -k dso --children listing.arrow > out", 2, "add sym to the keys");

    let source = shell.out("pannotate -q -s main run | prender --source-only");
    let call = source.lines().find(|it| it.contains("chosen[round & 3]();")).unwrap();
    assert!(call.contains(" 18 ") && call.contains('│') && !source.contains("%r"), "{source}");
}

#[test]
fn a_loop_with_its_children_includes_its_inner_loops() {
    let shell = Shell::new();
    shell.write(
        "in",
        "event,sym,loop,loop_parent,count,period,callee_count,callee_period\n\
         cycles,main,0x10,,0,0,0,0\n\
         cycles,main,0x20,0x10,1,10,0,0\n\
         cycles,main,0x30,0x20,2,20,6,60\n\
         cycles,other,0x10,,7,70,0,0\n",
    );
    let rows = shell.cells("pagg -k sym,loop --children in", "sym,period,children_period");
    assert_eq!(rows, ["main 10 90", "main 0 90", "main 20 80", "other 70 70"]);
}
