//! `psample --heap`, against programs that allocate known amounts.

use crate::support::*;

fn with_heap() -> Shell {
    let shell = Shell::new();
    shell.build("cc -O1 -g -pthread -o heap $F/heap.c && c++ -O1 -g -o heap++ $F/heap.cc");
    shell
}

/// The megabytes, or the millions of objects, that `run` has below a function.
fn millions(shell: &Shell, event: &str, sym: &str) -> f64 {
    let rows = shell.rows(&format!(
        "pagg -q -k sym --children run | pfilter 'event == \"{event}\" and sym == \"{sym}\"'"
    ));
    sum(&rows, "children_period") as f64 / 1e6
}

/// Takes each function with the megabytes that it allocates, and those that it leaks.
#[track_caller]
fn assert_amounts(shell: &Shell, known: &[(&str, u32, u32)]) {
    for &(sym, allocated, leaked) in known {
        for (event, expected) in [("alloc_space", allocated), ("inuse_space", leaked)] {
            let (found, expected) = (millions(shell, event, sym), f64::from(expected));
            assert!((found - expected).abs() <= 0.12 * expected, "{event} of {sym}: {found} MB");
        }
    }
}

/// Twice the default rate, so that chance alone fails no test.
fn record(shell: &Shell, prefix: &str, command: &str) {
    let ran = shell.run(&format!("{prefix} psample --heap=128K -- {command} | psym -q -o run"));
    assert!(ran.stderr.lines().count() == 1 && ran.stderr.contains(" 0 lost"), "{ran:?}");
}

const AMOUNTS: [(&str, u32, u32); 5] = [
    ("leak_small", 200, 200),
    ("churn", 400, 0),
    ("hold", 250, 0),
    ("resize", 200, 0),
    ("aligned", 300, 0),
];

#[test]
fn known_amounts_are_found_with_their_stacks_sizes_and_lifetimes() {
    need!(can_sample(), SAMPLING);
    let shell = with_heap();
    record(&shell, "", "./heap amounts");
    assert_amounts(&shell, &AMOUNTS);
    assert!((millions(&shell, "alloc_objects", "churn") - 2.0).abs() < 0.24);
    assert!((millions(&shell, "inuse_objects", "leak_small") - 0.2).abs() < 0.024);
    assert_eq!(millions(&shell, "inuse_space", "failures"), 0.0);
    let of = |sym: &str| format!("pfilter 'event == \"alloc_space\" and sym == \"{sym}\"' run");
    let held = shell.rows(&of("hold"));
    assert!(
        held.iter().all(|it| it["size"] == 50000 && it["lifetime"].as_i64() > Some(100_000_000))
    );
    assert!(held.iter().all(|it| it["unit"] == "bytes" && it["stack_truncated"] == false));
    assert!(shell.rows(&of("leak_small")).iter().all(|it| it["lifetime"].is_null()));
    shell.stacks(&of("churn")).assert_has("_start;", 99.999);
    assert!(shell.out("prender -e inuse_space --to svg run").contains("leak_small"));
}

#[test]
fn the_manuals_filter_gives_what_was_live_at_the_peak() {
    need!(can_sample(), SAMPLING);
    let shell = with_heap();
    let said = shell.run("psample --heap -- ./heap amounts | psym -q -o run").stderr;
    let peak = said.trim().rsplit(' ').next().unwrap();
    let live =
        format!("event == \"alloc_space\" and time <= {peak} and not (time + lifetime <= {peak})");
    assert!(shell.shares(&format!("pfilter '{live}' run"), "sym").of("hold") > 99.0, "{said}");
}

#[test]
fn threads_children_and_exec_are_followed() {
    need!(can_sample(), SAMPLING);
    let shell = with_heap();
    record(&shell, "", "./heap family");
    // An exec frees what the process had.
    let known = [
        ("in_thread", 200, 0),
        ("in_child", 200, 200),
        ("leak_small", 200, 0),
        ("leak_large", 300, 300),
    ];
    assert_amounts(&shell, &known);
}

const OPERATORS: [(&str, u32, u32); 5] = [
    ("single", 200, 0),
    ("array", 200, 0),
    ("aligned", 200, 0),
    ("large", 200, 0),
    ("leak", 200, 200),
];

#[test]
fn workers_that_allocate_little_are_sampled_independently() {
    need!(can_sample(), SAMPLING);
    let shell = with_heap();
    record(&shell, "", "./heap workers");
    assert_amounts(&shell, &[("in_worker", 160, 160)]);
}

#[test]
fn operators_count_once_and_still_throw() {
    need!(can_sample(), SAMPLING);
    let shell = with_heap();
    record(&shell, "", "./heap++");
    assert_amounts(&shell, &OPERATORS);
    assert!(shell.shares("pfilter 'event == \"inuse_space\"' run", "sym").of("leak") > 99.0);

    shell.write("host.c", "#include <dlfcn.h>\nint main() { return ((int (*)())dlsym(dlopen(\"./plugin.so\", RTLD_NOW), \"run\"))(); }");
    shell.run("cc host.c -o host && c++ -O1 -g -shared -fPIC $F/heap.cc -o plugin.so");
    record(&shell, "", "./host");
    assert_amounts(&shell, &OPERATORS);
}

#[test]
fn the_users_own_preloaded_allocator_is_kept_and_seen() {
    need!(can_sample(), SAMPLING);
    let shell = with_heap();
    for library in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"] {
        need!(works(&format!("/sbin/ldconfig -p | grep {library}")), "jemalloc and tcmalloc");
        let prefix = format!(
            "TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD=9223372036854775807 LD_PRELOAD={library}"
        );
        record(&shell, &prefix, "./heap amounts");
        assert_amounts(&shell, &AMOUNTS);
        record(&shell, &prefix, "./heap++");
        assert_amounts(&shell, &OPERATORS);
        assert!(
            shell
                .out(&format!("{prefix} psample -q --heap -o out -- cat /proc/self/maps"))
                .contains(&library[..11])
        );
    }
}

#[test]
fn rust_and_python_have_their_own_frames() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let leak = "#[inline(never)] fn leak() { for _ in 0..200_000 { std::hint::black_box(vec![1u8; 1000].leak()); } }";
    shell.write("app.rs", format!("{leak} fn main() {{ leak() }}"));
    shell.run("rustc -O -g app.rs");
    record(&shell, "", "./app");
    assert_amounts(&shell, &[("app::leak", 200, 200)]);

    let script = "import os\ndef keep(): return [bytes(367) for _ in range(500000)]\n\
                  def brief(): bytes(967)\nkept = keep()\nfor _ in range(300000): brief()\nos._exit(0)\n";
    shell.write("app.py", script);
    let python = shell.out("python3 -c 'import sys; print(sys.executable)'");
    record(
        &shell,
        if is_root() { WITHOUT_PRIVILEGE } else { "" },
        &format!("{} app.py", python.trim()),
    );
    assert!((millions(&shell, "inuse_space", "keep") - 204.0).abs() < 24.0);
    assert_amounts(&shell, &[("brief", 300, 0)]);
}

#[test]
fn a_program_that_cannot_be_seen_into_is_named() {
    need!(can_sample() && works("go version"), "perf events and Go");
    let shell = Shell::new();
    shell.write("main.go", "package main\nimport \"C\"\nfunc main() {}");
    shell.write("own.c", "char pool[1 << 20], *next = pool; void *malloc(unsigned long n) { return (next += n + 15 & -16) - (n + 15 & -16); } void free(void *block) {} int main() {}");
    shell.run("cc -static -pthread $F/heap.c -o static && cc -w own.c -o own && GOCACHE=$PWD/go go build -o gopher main.go");
    for (command, words) in [
        ("./static large", "`static`, which is static or setuid"),
        ("./own", "`own`, which has its own malloc"),
        ("./gopher", "`gopher`, which is a Go program"),
    ] {
        shell.refuses(&format!("psample -q --heap=1G -- {command} > out"), 1, words);
        assert_eq!(shell.out("wc -c < out").trim(), "0");
        shell.refuses(&format!("perfpipe record -q --heap=1G -o none -- {command}"), 1, words);
        shell.run("! ls none*");
    }
    let ran = shell.run("psample --heap=1 -- sh -c './static large; true' > out");
    assert!(ran.stderr.contains("`static`") && ran.stderr.contains("-e page-faults"), "{ran:?}");
    // As under `go run`, its file is gone by the end.
    let ran = shell.run("psample --heap=1 -- sh -c './gopher; sleep 1; rm gopher' > out");
    assert!(ran.stderr.contains("`gopher`, which is a Go program"), "{ran:?}");
    shell.write("fixed.c", "#include <stdlib.h>\nvoid *(*volatile get)(size_t); int main() { get = malloc; return !get(9); }");
    shell.run("cc -fno-pic -no-pie fixed.c -o fixed");
    assert_eq!(shell.run("psample -q --heap=1 -- ./fixed > out").stderr, "");
    shell.refuses("psample --heap -p 1 > out", 2, "must start the program itself");
}

#[test]
fn the_program_runs_on_when_psample_is_killed() {
    need!(can_sample(), SAMPLING);
    let shell = with_heap();
    let ran = shell.run(
        "psample -q --heap -o out -- ./heap outlive & until [ -e started ]; do sleep 0.01; done
         kill -9 $!; wait $! 2> /dev/null; touch killed; until [ -s result ]; do sleep 0.01; done",
    );
    assert_eq!((&*ran.stderr, &*shell.out("cat result")), ("", "survived\n"));
}

#[test]
fn the_library_is_not_loaded_from_a_folder_that_others_can_write() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let preloaded = |setup: &str| {
        shell.out(&format!("{setup}; psample -q --heap -o out -- printenv LD_PRELOAD"))
    };
    let own = shell.path("cache").display().to_string();
    assert!(!preloaded("chmod 777 .").starts_with(&own));
    assert!(preloaded("chmod 755 .").starts_with(&own));
    assert!(!preloaded("chmod g+w cache/perfpipe-preload").starts_with(&own));
}
