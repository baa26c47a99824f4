//! The names in operands, and the names that choose functions.

use super::*;

/// The texts and the legends of `scale`, each as one string.
fn scale(shell: &Shell, build: &str, flags: &str) -> (String, String) {
    shell.run(&format!("{build} -g -shared -nostdlib -fPIE -o named $F/named.c -Wl,-Bsymbolic"));
    let rows = shell.rows(&format!("pannotate --binary named --symbol scale {flags}"));
    for row in rows.iter().filter(|row| row["legend"].is_string()) {
        for entry in text(&row["legend"]).split("; ") {
            assert!(text(&row["text"]).contains(entry.split_once(" = ").unwrap().0), "{row}");
        }
    }
    (runs(&rows, "text").join("\n"), runs(&rows, "legend").join("; "))
}

#[test]
fn locals_in_a_frame_and_data_symbols_are_named() {
    need!(IS_X86 && works("gcc --version"), "gcc on x86-64");
    let shell = Shell::new();
    let (texts, legend) = scale(&shell, "gcc -O0", "");
    for part in ["mov %rdi,count(%rbp)", "lea saved(%rbp),", "factor(%rbp)", "mov limit,"] {
        assert!(texts.contains(part), "{part}: {texts}");
    }
    assert!(legend.contains("count = -0x18(%rbp)") && legend.contains("limit = 0x"), "{legend}");

    let (texts, legend) = scale(&shell, "gcc -O0", "-M intel");
    assert!(texts.contains("mov [rbp+count],rdi") && texts.contains("[limit]"), "{texts}");
    assert!(legend.contains("count = [rbp-0x18]"), "{legend}");
    let (texts, _) = scale(&shell, "gcc -O0 -m32", "");
    assert!(texts.contains("count(%ebp)") && texts.contains("saved(%ebp)"), "{texts}");
}

#[test]
fn location_lists_name_registers_in_every_form_of_debug_info() {
    need!(IS_X86, X86);
    for build in [
        "gcc -O2",
        "gcc -O2 -gz",
        "gcc -O2 -gdwarf-4 -gz=zlib-gnu",
        "gcc -O2 -gsplit-dwarf",
        "gcc -O2 -flto",
        "gcc -O2 -fno-asynchronous-unwind-tables",
        "clang -O2",
        "clang -O2 -gdwarf-4",
    ] {
        if !works(&format!("{} --version", &build[..build.find(' ').unwrap()])) {
            skip(&format!("`{build}`, for one of its cases"));
            continue;
        }
        let (texts, legend) = scale(&Shell::new(), build, "");
        assert!(texts.contains("mov %rdi:count,saved(%rsp)"), "{build}: {texts}");
        assert!(texts.contains("%rbx:factor"), "{build}: {texts}");
        assert!(legend.contains("count = %rdi; saved = "), "{build}: {legend}");
    }
}

#[test]
fn a_symbol_matches_in_full_or_shortened() {
    need!(IS_X86 && works("c++ --version"), "a C++ compiler on x86-64");
    let shell = Shell::new();
    shell.run("c++ -O1 -shared -fPIC -o retry $F/retry.cc");
    let listed = |name: &str| {
        runs(&shell.rows(&format!("pannotate --binary retry --symbol '{name}'")), "sym")
    };
    for name in ["net::retry(int)", "net::retry", "_ZN3net5retryEi"] {
        assert_eq!(listed(name), ["net::retry(int)"]);
    }
    assert_eq!(listed("net::larger").len(), 2);
    assert_eq!(listed("long net::larger<long>(long, long)").len(), 1);
    shell.refuses("pannotate --binary retry -s lagrer", 1, "did you mean `net::larger`?");
    shell.refuses("pannotate --binary retry -s quite_another", 1, "without --symbol");
}

#[test]
fn a_function_that_exists_only_inlined_shows_its_callers() {
    let Some(shell) = sampled("-e cpu-clock:u") else { return skip(SAMPLING_X86) };
    for input in ["samples", "--binary split"] {
        let ran = shell.run(&format!("pannotate {input} --symbol spin --to jsonl"));
        let callers = "shared_leaf, own_leaf, deep_leaf";
        assert_eq!(runs(&parse(&ran.stdout), "sym").join(", "), callers);
        assert!(ran.stderr.ends_with(&format!(
            "inlined, so the functions that contain it are shown: {callers}\n"
        )));
        shell.refuses(&format!("pannotate {input} -s spim"), 1, "did you mean `spin`");
    }
}

#[test]
fn a_function_without_samples_is_listed_if_it_is_asked_for() {
    let Some(shell) = sampled("-e cpu-clock:u") else { return skip(SAMPLING_X86) };
    let ran = shell.run("pannotate samples --symbol register_tm_clones --to jsonl");
    assert_eq!(ran.stderr, "pannotate: `register_tm_clones` has no samples\n");
    assert_eq!(of(&parse(&ran.stdout), "register_tm_clones").last().unwrap()["count"], 0);
}

#[test]
fn what_cannot_be_listed_is_refused() {
    let shell = Shell::with_split("");
    shell.run("cc -c $F/split.c; objcopy --only-keep-debug split split.debug");
    shell.write("report", "sym,count\nmain,1\n");
    for (flags, status, words) in [
        ("--binary nothing", 1, "nothing: No such file"),
        ("--binary report", 1, "not an ELF file"),
        ("--binary .", 1, "not a regular file"),
        ("--binary split.o", 1, "not linked"),
        ("--binary split.debug", 1, "only debug info"),
        ("--binary split --top 1", 2, "cannot be used with"),
        ("--binary split report", 2, "cannot be used with"),
        ("--binary split --source-map src", 2, "expected two folders"),
        ("--binary split --prefix nowhere", 1, "not a folder"),
        ("--binary split --prefix-strip 1", 2, "--prefix"),
        ("report --top 0", 2, "--top"),
        ("report", 1, "dso_path"),
    ] {
        shell.refuses(&format!("pannotate {flags}"), status, words);
    }
}
