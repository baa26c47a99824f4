//! What later stages make of a runtime's frames.

use serde_json::{Value, json};

use super::*;

fn python(sym: &str, line: i32) -> Value {
    json!({"mode": "user", "dso": "app.py", "dso_path": "app.py", "sym": sym, "func": sym, "file": "app.py", "line": line, "language": "python"})
}

fn native(sym: &str) -> Value {
    json!({"mode": "user", "dso": "libz.so", "sym": sym, "func": sym})
}

/// 60 samples in C under line 3, 30 on line 4, and 10 without any Python.
fn with_profile() -> Shell {
    let row = |count: i64, stack: Vec<Value>| {
        let mut row = stack[0].clone();
        let own = json!({"event": "cycles", "count": count, "period": count, "comm": "app", "ip": "0x1", "dso_offset": null, "address": null, "stack": stack});
        row.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        row
    };
    let callers = || [python("<module>", 6), native("main")];
    let shell = Shell::with_rows(&[
        row(30, [&[python("Model.run", 4)], &callers()[..]].concat()),
        row(60, [&[native("crc32"), python("Model.run", 3)], &callers()[..]].concat()),
        row(10, vec![native("main")]),
    ]);
    shell.write(
        "app.py",
        "class Model:\n    def run(self):\n        crc32()\n        spin()\n\nModel().run()\n",
    );
    shell
}

#[test]
fn an_expression_chooses_frames_and_a_dropped_leaf_goes_to_its_caller() {
    let shell = with_profile();
    let only = "pfilter --frames 'language == \"python\"' ./in";
    assert!(shell.run(&format!("{only} > /dev/null")).stderr.contains("10 samples are dropped"));
    assert_eq!(shell.out(&format!("{only} | pfold")), "app;<module>;Model.run 90\n");
    assert_eq!(
        shell.cells(&format!("{only} | pagg -k srcline"), "srcline,count"),
        ["app.py:3 60", "app.py:4 30"]
    );
    let others =
        "pfilter --frames 'srcline != \"app.py:3\" and sym != \"main\"' 'count > 50' in | pfold";
    assert_eq!(shell.out(others), "app;<module>;crc32 60\n");
    shell.refuses("pfilter --frames 'comm == \"app\"' ./in", 1, "`comm` is no field of a frame");
    shell.refuses(
        "pfilter --frames 'sym_size > 1' ./in",
        1,
        "no field `sym_size`; it comes from psym",
    );
}

#[test]
fn a_function_is_listed_as_its_lines_with_their_own_cost_and_that_of_their_calls() {
    let shell = with_profile();
    let rows = shell.cells("pannotate -s run in", "line,count,callee_count,language");
    assert_eq!(rows, ["2 0 0 python", "3 0 60 python", "4 30 0 python"]);
    let listing = body(&shell.out("pannotate -s Model.run in | prender"));
    assert!(listing[0].contains("30.0% of cycles, 90.0% with its calls"), "{listing:#?}");
    assert_eq!(
        listing[listing.len() - 3..],
        ["2 def run(self):", "66.7 3 crc32()", "33.3 4 spin()"]
    );
}

#[test]
fn a_private_file_that_a_program_claims_as_its_source_is_not_shown() {
    let shell = with_profile();
    shell.run("sed -i s/app.py/secret/g in; mv app.py secret; chmod 600 secret");
    let ran = shell.run("pannotate -s run in | prender");
    assert!(!ran.stdout.contains("spin") && ran.stderr.contains("secret is not shown"), "{ran:?}");
    assert!(shell.out("pannotate -s run --prefix . in | prender").contains("spin"));
}

#[test]
fn a_language_has_its_own_colour_and_category() {
    let shell = with_profile();
    let svg = shell.out("prender in --to svg");
    assert!(svg.contains(">Python</text>") && !svg.contains(">Java</text>"), "{svg}");
    let is_blue = |name: &str| {
        let frame = svg.split(&format!("<title>{name}")).nth(1).unwrap();
        let color = frame.split("rgb(").nth(1).unwrap().split(')').next().unwrap();
        let color: Vec<u8> = color.split(',').map(|it| it.parse().unwrap()).collect();
        color[2] > color[0]
    };
    assert_eq!(["Model.run", "crc32"].map(is_blue), [true, false]);
    assert!(shell.out("prender in --to firefox").contains("\"name\":\"python\""));
}
