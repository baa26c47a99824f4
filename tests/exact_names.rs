//! Names that the compiler or the linker has obscured: folded, discarded, inlined and stripped code.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

const TOOLS: &str = "g++, clang, gold, lld and mold";

fn has_tools() -> bool {
    works("for it in g++ clang++ ld.gold ld.lld mold; do $it --version || exit; done")
}

/// Writes the table `in`, with a sample at each byte of a small program's code.
fn sample_all_code(shell: &Shell, program: &str) {
    let text =
        shell.out(&format!("objdump -h {program} | awk '$2 == \".text\" {{ print $3, $6 }}'"));
    let mut numbers = text.split_whitespace().map(|it| u64::from_str_radix(it, 16).unwrap());
    let (size, start) = (numbers.next().unwrap(), numbers.next().unwrap());
    let path = shell.path(program);
    let row =
        |offset| json!({"dso_path": path, "dso_offset": format!("{offset:#x}")}).to_string() + "\n";
    shell.write("in", String::from_iter((start..start + size).map(row)));
}

fn distinct(shell: &Shell, line: &str, column: &str) -> BTreeSet<String> {
    shell.cells(line, column).into_iter().collect()
}

/// Each list has the names of one piece of code. Any of them may be shown, with the mark.
#[track_caller]
fn assert_folded(shell: &Shell, build: &str, folded: &[&[&str]], plain: &[&str]) {
    shell.build(&format!("{build} -O1 -ffunction-sections -Wl,--icf=all -o app"));
    sample_all_code(shell, "app");
    let names = distinct(shell, "psym in", "sym");
    let marked = Vec::from_iter(names.iter().filter_map(|it| it.strip_suffix(" [folded]")));
    assert_eq!(marked.len(), folded.len(), "{build}: {names:?}");
    assert!(
        folded.iter().all(|list| marked.iter().any(|it| list.contains(it))),
        "{build}: {names:?}"
    );
    assert!(plain.iter().all(|&it| names.contains(it)), "{build}: {names:?}");
    assert_eq!(distinct(shell, "psym --no-lines --no-inline in", "sym"), names, "{build}");
}

/// gold folds across files only without unwind tables.
const TWINS: &str = "-fno-asynchronous-unwind-tables $F/names/twins.c $F/names/twins_other.c";
const C_TWINS: [&[&str]; 3] =
    [&["here", "there"], &["sum_prices", "count_items"], &["local_one", "local_two"]];

#[test]
fn folded_c_is_marked_and_aliases_are_not() {
    need!(has_tools(), TOOLS);
    let shell = Shell::new();
    for compiler in
        ["gcc -g", "gcc -g1 -gz", "clang -g", "clang -gdwarf-4", "clang -g -gsplit-dwarf"]
    {
        for linker in ["gold", "lld", "mold"] {
            let build = format!("{compiler} -fuse-ld={linker} {TWINS}");
            assert_folded(&shell, &build, &C_TWINS, &["real", "main"]);
        }
    }
    // Without debug info, only the files of local symbols tell.
    for linker in ["lld", "mold"] {
        assert_folded(&shell, &format!("gcc -fuse-ld={linker} {TWINS}"), &C_TWINS[..1], &["real"]);
    }
}

#[test]
fn folded_cpp_is_marked_with_and_without_debug_info() {
    need!(has_tools(), TOOLS);
    let shell = Shell::new();
    let folded: [&[&str]; 2] =
        [&["Box<int>::fill(long)", "Box<char>::fill(long)"], &["first(long)", "second(long)"]];
    for compiler in ["g++ -g", "g++", "clang++ -g", "clang++"] {
        for linker in ["gold", "lld", "mold"] {
            let build = format!("{compiler} -fuse-ld={linker} $F/names/twins.cpp");
            assert_folded(&shell, &build, &folded, &["Widget::Widget(long)"]);
        }
    }
}

#[test]
fn folded_rust_is_marked() {
    need!(works("rustc --version && ld.lld --version"), "rustc and lld");
    let shell = Shell::new();
    shell.build("rustc -C opt-level=1 -C prefer-dynamic -C link-args='-fuse-ld=lld -Wl,--icf=all' $F/names/twins.rs");
    sample_all_code(&shell, "twins");
    let names = distinct(&shell, "psym in", "sym");
    assert!(
        names.contains("twins::left [folded]") || names.contains("twins::right [folded]"),
        "{names:?}"
    );
    assert!(names.contains("twins::main"), "{names:?}");
}

#[test]
fn folded_code_is_selected_by_any_of_its_names() {
    need!(has_tools(), TOOLS);
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    shell.build(&format!(
        "clang -g -fuse-ld=lld {TWINS} -O1 -ffunction-sections -Wl,--icf=all -o app"
    ));
    shell.run(&format!("psample -q -- ./app | {ONLY_SAMPLED} -o out"));
    shell.shares("psym out", "func").assert_has("sum_prices [folded]", 90.0);
    for name in ["sum_prices", "count_items", "'sum_prices [folded]'"] {
        let listed = distinct(&shell, &format!("psym out | pannotate -s {name}"), "sym");
        assert_eq!(Vec::from_iter(listed), ["sum_prices [folded]"]);
    }
    need!(has_uprobes(), "root and uprobes");
    for name in ["sum_prices", "count_items"] {
        let line = format!("psample -q -e ./app:{name} -- ./app | psym");
        assert_eq!(shell.cells(&line, "sym"), ["sum_prices [folded]"]);
    }
}

#[test]
fn discarded_code_lends_nothing_to_live_code() {
    need!(has_tools(), TOOLS);
    let shell = Shell::new();
    // What psym and pannotate say of all code that has a line or an inlined function.
    let described = |build: &str| {
        shell.build(&format!(
            "{build} -O1 -fPIE -pie -Wl,--gc-sections -o app $F/names/discarded.c"
        ));
        sample_all_code(&shell, "app");
        ["psym in", "pannotate --binary app"].map(|line| {
            let mut rows = shell.rows(line);
            rows.retain(|row| {
                !row["line"].is_null() || !row["func"].is_null() && row["func"] != row["sym"]
            });
            cells(&rows, "sym,sym_offset,func,line")
        })
    };
    for compiler in ["gcc -g", "gcc -gdwarf-4", "clang -g", "clang -gdwarf-4"] {
        let expected = described(compiler);
        assert!(expected.iter().all(|rows| rows.iter().any(|it| it.ends_with(" live_step 6"))));
        for linker in ["bfd", "gold", "lld", "mold"] {
            for sections in ["", "-ffunction-sections"] {
                let build = format!("{compiler} -fuse-ld={linker} {sections} -DUNUSED");
                assert_eq!(described(&build), expected, "{build}");
            }
        }
    }
}

#[test]
fn inlined_local_functions_are_named_like_their_symbols() {
    need!(works("g++ --version"), "g++");
    let shell = Shell::new();
    shell.build("g++ -O0 -o plain $F/names/local.cpp");
    let symbols = shell.out("nm -C plain | sed -n 's/^[0-9a-f]* t \\(.*(.*\\)/\\1/p'");
    assert!(symbols.lines().count() >= 19, "{symbols}");
    for flags in ["-g", "-gdwarf-4", "-g -flto", "-g -gsplit-dwarf"] {
        let inline = "'-DINLINE=__attribute__((always_inline))'";
        shell.build(&format!("g++ -O1 {flags} {inline} -o app $F/names/local.cpp"));
        sample_all_code(&shell, "app");
        let names = distinct(&shell, "psym in", "func");
        let missing = Vec::from_iter(symbols.lines().filter(|&it| !names.contains(it)));
        assert!(missing.is_empty(), "{flags}: {missing:#?} are not in {names:#?}");
    }
}

#[test]
fn a_stripped_program_gets_one_hint_from_each_command() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("-s");
    for line in [
        "perfpipe record -o out.arrow -- ./split",
        "perfpipe report out.arrow",
        "psample -q -o raw.arrow -- ./split; perfpipe report raw.arrow",
    ] {
        let said = shell.run(line).stderr;
        assert_eq!(
            said.matches("/split (stripped): no debug package is known").count(),
            1,
            "{said}"
        );
    }
}

#[test]
fn the_hint_for_debians_python_names_its_debug_package() {
    let line = "v=$(basename $(realpath /usr/bin/python3)); dpkg -S /usr/bin/$v | grep -q ^$v-minimal && ! dpkg -s $v-dbg >&2 && echo $v";
    need!(works(line), "Debian's python3 without its debug package");
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let python = shell.out(line);
    let said =
        shell.run("psample -q -- /usr/bin/python3 -c 'sum(range(20000000))' | psym > out").stderr;
    assert!(said.contains(&format!("apt install {}-dbg`", python.trim())), "{said}");
}

#[test]
fn a_recording_gets_the_names_of_a_debug_file_that_came_later() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    shell.run("objcopy --only-keep-debug split later; strip split");
    shell.run("perfpipe record -N -o out.arrow -- ./split");
    let before = shell.rows("pfilter 'dso == \"split\"' out.arrow");
    let again = "psym out.arrow | pfilter 'dso == \"split\"'";
    assert_eq!(shell.rows(again), before);
    assert_eq!(shell.rows(&format!("mv split away; {again}")), before);
    let report = shell.run("mv away split; mv later split.debug; perfpipe report out.arrow");
    assert!(
        report.stdout.contains("shared_leaf") && !report.stderr.contains("split"),
        "{report:?}"
    );
}

#[test]
fn stubs_are_named_without_section_headers() {
    need!(has_tools() && works("llvm-objcopy --version"), "gold, lld, mold and llvm-objcopy");
    let shell = Shell::new();
    shell.write("app.c", "int puts(const char *); int main(void) { return puts(\"\") + 1; }");
    for flags in ["", "-Wl,-z,ibtplt", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"] {
        shell.run(&format!("cc -O1 {flags} -o app app.c; llvm-objcopy --strip-sections app"));
        let calls = distinct(&shell, "pannotate --binary app", "sym,target_sym");
        let is_mains = |call: &String| call.starts_with("sub_") && call.ends_with(" puts");
        assert!(
            calls.contains("puts@plt puts") && calls.iter().any(is_mains),
            "{flags}: {calls:?}"
        );
    }
}
