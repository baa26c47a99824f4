//! Loops, labels and parts, in files that are listed without samples.

use super::*;

#[test]
fn every_answer_in_the_assembly_holds() {
    need!(IS_X86, X86);
    let shell = Shell::new();
    let fixtures = repository().join("lib/flow/tests/flow/fixtures");
    for (name, flags, functions) in
        [("flow.s", "-shared", 13), ("more.s", "-no-pie -Wl,--no-relax,-e,fail", 17)]
    {
        let path = fixtures.join(name);
        shell.run(&format!("cc {flags} -nostdlib -o code {}", path.display()));
        let rows = shell.rows("pannotate --binary code");
        let mut checked = 0;
        for paragraph in std::fs::read_to_string(path).unwrap().split("\n\n") {
            let answers = ["# No loop", "# One ", "# Two "];
            let Some(loops) = answers.iter().position(|it| paragraph.starts_with(it)) else {
                continue;
            };
            let lines: Vec<_> = paragraph.lines().filter(|line| !line.starts_with('#')).collect();
            let name = lines[0].trim().strip_prefix("function ").unwrap();
            let (rows, lines) = (of(&rows, name), &lines[1..lines.len() - 1]);
            assert!(rows.len() >= lines.len(), "{name}");
            for (row, line) in rows.iter().zip(lines) {
                let note = line.split_once("# ").map_or("", |(_, note)| note);
                let depth = note.strip_prefix('L').map_or(0, |depth| depth.parse().unwrap());
                assert_eq!(row["loop_depth"], depth, "{name}: {line}");
                assert!(note.strip_prefix("= ").is_none_or(|it| row["text"] == it), "{row}");
            }
            let headers = rows.iter().filter(|row| row["loop"] == row["sym_offset"]);
            assert_eq!(headers.inspect(|it| assert!(it["label"].is_string())).count(), loops);
            checked += 1;
        }
        assert_eq!(checked, functions);
    }
}

#[test]
fn the_table_has_the_columns_of_its_schema_and_no_weights_without_samples() {
    need!(IS_X86, X86);
    let rows = Shell::with_split("").rows("pannotate --binary split");
    let schema = std::fs::read_to_string(repository().join("schemas/annotation.json")).unwrap();
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let columns: Vec<_> = rows[0].as_object().unwrap().keys().cloned().collect();
    // Scripts read CSV by position.
    let order = "dso build_id sym address sym_offset func file line source raw text label flow \
        target target_sym block loop loop_parent loop_depth loop_lines legend code_fault \
        event_period event count period lost samples_id field loop_vector_bits \
        inlined_at_file inlined_at_line inlined_at_source";
    assert_eq!(columns.join(" "), order);
    let mut absent = runs(schema["columns"].as_array().unwrap(), "column");
    assert!(columns.iter().all(|name| absent.contains(name)));
    absent.retain(|name| !columns.contains(name));
    assert_eq!(
        absent,
        [
            "unsampled",
            "unit",
            "language",
            "executed",
            "taken",
            "loop_trips",
            "callee_count",
            "callee_period",
            "call_targets"
        ]
    );
    assert!(rows.iter().all(|row| row["event"].is_null() && row["dso"] == "split"));
    assert_eq!(["count", "period", "lost"].map(|column| sum(&rows, column)), [0; 3]);
    assert!(runs(of(&rows, "main"), "text").contains(&"call puts()".to_owned()));
    assert_eq!(of(&rows, "puts@plt")[0]["target_sym"], "puts");
}

#[test]
fn a_loop_has_the_lines_of_the_function_that_it_was_written_in() {
    need!(IS_X86, X86);
    let shell = Shell::with_split("");
    let rows = shell.rows("pannotate --binary split --symbol shared_leaf");
    assert_eq!(runs(&rows, "loop_lines"), ["split.c:19-20"]);
    let product = rows.iter().find(|row| row["raw"] == "imul %rax,%rax").unwrap();
    assert_eq!((&product["func"], &product["line"]), (&"spin".into(), &20.into()));
    assert_eq!(product["source"], "        x = x * x + 1;");

    shell.build("cc -O1 -g -shared -fPIC -o named $F/named.c");
    let rows = shell.rows("pannotate --binary named --symbol calls_a_helper");
    assert!(rows.iter().any(|row| row["func"] == "twice" && row["loop_depth"] == 1));
    assert_eq!(runs(&rows, "loop_lines"), ["named.c:35-36"]);
}

#[test]
fn each_cold_part_follows_its_own_parent() {
    need!(IS_X86 && works("gcc --version"), "gcc on x86-64");
    let shell = Shell::new();
    shell.run("gcc -O2 -g -fPIC -fcommon -DSECOND -c -o second.o $F/named.c");
    shell.run("gcc -O2 -g -fPIC -fcommon -shared -o named $F/named.c second.o");
    assert_eq!(shell.out("nm named | grep -c check.cold"), "2\n");
    let rows = shell.rows("pannotate --binary named --symbol check.cold");
    assert_eq!(runs(&rows, "sym"), ["check"]);
    let functions: Vec<_> = rows.chunk_by(|_, next| next["sym_offset"] != "0x0").collect();
    assert_eq!(functions.len(), 2);
    for rows in functions {
        assert!(rows.iter().map(|row| hex(&row["sym_offset"])).is_sorted());
        let cold = rows.iter().position(|row| row["label"] == "cold+0").unwrap();
        assert!(hex(&rows[cold]["address"]) < hex(&rows[0]["address"]));
        assert!(hex(&rows[cold]["sym_offset"]) - hex(&rows[cold - 1]["sym_offset"]) <= 15);
        assert_eq!(rows[cold]["block"], rows[cold]["sym_offset"]);
        assert!(rows[cold..].iter().all(|row| row["loop_depth"] == 1), "{rows:?}");
        let jump = rows.iter().find(|row| text(&row["text"]).ends_with(" <cold+0>")).unwrap();
        assert_eq!(jump["target"], rows[cold]["address"]);
    }
}

#[test]
fn a_landing_pad_closes_a_loop() {
    need!(IS_X86 && works("c++ --version"), "a C++ compiler on x86-64");
    let shell = Shell::new();
    for flags in ["-O0", "-O2", "-O2 -m32 -nostdlib"] {
        shell.run(&format!("c++ {flags} -shared -fPIC -o retry $F/retry.cc"));
        let rows = shell.rows("pannotate --binary retry --symbol net::retry");
        let looping = rows.iter().filter(|row| row["loop_depth"] == 1);
        let mut callees = runs(looping, "target_sym");
        callees.sort();
        assert_eq!(callees, ["__cxa_begin_catch", "__cxa_end_catch", "attempt()"], "{flags}");
    }
}

/// Lists a large file, which must have more than `least` functions that return.
fn list_all_of(shell: &Shell, path: &str, least: usize) {
    let histogram = format!("pannotate -q --binary {path} | pagg -k sym,flow,code_fault");
    let rows = shell.rows(&histogram);
    assert!(rows.iter().all(|row| row["flow"].is_string() && row["code_fault"].is_null()));
    assert!(rows.iter().filter(|row| row["flow"] == "return").count() > least);
}

#[test]
fn all_of_libc_is_listed() {
    need!(IS_X86, X86);
    let shell = Shell::new();
    let libc = "$(cc -print-file-name=libc.so.6)";
    list_all_of(&shell, libc, 1500);
    let rows = shell.rows(&format!("pannotate -q --binary {libc} --symbol __libc_malloc"));
    assert_eq!(runs(&rows, "sym"), ["malloc"]);
}

#[test]
fn all_of_python_is_listed_and_its_interpreter_is_a_loop() {
    let find = "python3 -c 'import sys; maps = open(\"/proc/self/maps\").read().split(); \
                print(next((it for it in maps if \"libpython\" in it), sys.executable))'";
    need!(IS_X86 && works(find), "python3 on x86-64");
    let shell = Shell::new();
    let python = shell.out(find);
    list_all_of(&shell, python.trim(), 2000);
    let line = format!("pannotate -q --binary {} -s _PyEval_EvalFrameDefault", python.trim());
    let rows = shell.rows(&line);
    assert!(rows.iter().filter(|row| row["loop"].is_string()).count() * 10 > rows.len() * 7);
    let labels = runs(&rows, "label");
    for text in runs(rows.iter().filter(|row| row["target"].is_string()), "text") {
        let label = text.strip_suffix('>').and_then(|it| it.rsplit_once(" <"));
        assert!(label.is_none_or(|(_, label)| labels.iter().any(|it| it == label)), "{text}");
    }
}
