//! V8's and speedscope's JSON, and the formats that are only named.

use serde_json::json;

use super::two_threads;
use crate::support::*;

#[test]
fn a_cpuprofile_counts_no_time_twice() {
    let node = |id: u32, name: &str, children: &[u32]| {
        let frame = json!({"functionName": name, "url": "file:///app/a.js", "lineNumber": id});
        json!({"id": id, "callFrame": frame, "children": children})
    };
    let profile = json!({
        "nodes": [node(1, "(root)", &[2]), node(2, "", &[3]), node(3, "hot", &[])],
        "samples": [3, 2, 3, 3], "timeDeltas": [100, 50, -20, 70],
    });
    let shell = Shell::new();
    for text in
        [format!("{profile}"), format!("{profile:#}"), json!({"profile": profile}).to_string()]
    {
        shell.write("in", text);
        assert_eq!(
            shell.out("pimport in | pfold"),
            "(anonymous a.js:3) 50000\n(anonymous a.js:3);hot 150000\n"
        );
        let rows = shell
            .cells("perfpipe report in -k sym,file,line,language", "sym,file,line,language,count");
        assert_eq!(rows[0], "hot /app/a.js 4 javascript 3");
        shell.refuses("pagg in", 1, "pimport");
        shell.refuses("head -c -9 in | pimport", 1, "truncated or damaged");
    }
    shell.write("in", json!({"nodes": [node(1, "f", &[1])], "samples": [1]}).to_string());
    shell.refuses("pimport in", 1, "its own caller");
    shell.write(
        "in",
        format!(r#"{{"head":{}"#, r#"{"functionName":"f","children":["#.repeat(99_999)),
    );
    shell.refuses("pimport in", 1, "calls deep");
}

#[test]
fn a_profile_of_node_has_its_hot_function() {
    need!(works("command -v node"), "node");
    let shell = Shell::new();
    shell.write("a.js", "function hot() { for (let i = 0, s = 0; i < 3e8; i++) s ^= i; }\nhot();");
    shell.run("node --cpu-prof --cpu-prof-name a.cpuprofile a.js");
    assert_eq!(shell.cells("pimport a.cpuprofile | pagg -k sym,line", "sym,line")[0], "hot 1");
    let samples =
        shell.out("node -p 'JSON.parse(fs.readFileSync(\"a.cpuprofile\")).samples.length'");
    assert_eq!(sum(&shell.rows("pimport a.cpuprofile"), "count").to_string(), samples.trim());
}

#[test]
fn speedscope_is_sampled_or_evented() {
    let event = |kind: &str, at: f64, frame: u32| json!({"type": kind, "at": at, "frame": frame});
    let profile = json!({
        "profiles": [
            {"type": "sampled", "name": "a", "unit": "seconds", "samples": [[0, 1], []],
                "weights": [0.25, 0.01]},
            {"type": "evented", "name": "b", "unit": "milliseconds", "startValue": 1, "endValue": 9,
                "events": [event("O", 2., 0), event("O", 3., 1), event("C", 3.5, 1), event("C", 5., 0)]},
            {"type": "sampled", "name": "c", "unit": "none", "samples": [[0]], "weights": [1.5]},
        ],
        "shared": {"frames": [{"name": "main"}, {"name": "f", "file": "x/a.py", "line": 3}]},
    });
    let shell = Shell::new();
    shell.write("in", profile.to_string());
    assert_eq!(
        shell.cells("pimport in", "event,comm,sym,count,period"),
        [
            "time a f 1 250000000",
            "time a null 1 10000000",
            "time b main 0 1000000",
            "time b f 0 500000",
            "time b main 0 1500000",
            "samples:x10 c main 1 15"
        ]
    );
    shell.refuses("sed 's/\\[0,1\\]/[0,2]/' in | pimport", 1, "a frame is missing");
}

#[test]
fn our_speedscope_files_come_back() {
    let shell = Shell::with_rows(&two_threads());
    shell.run("prender in -o out.speedscope.json");
    let stacks = |line: &str| shell.out(&format!("{line} | pfold -e cpu-clock | cut -d';' -f2-"));
    assert_eq!(stacks("pimport out.speedscope.json"), stacks("cat in"));
}

#[test]
fn formats_that_are_not_read_are_named_with_a_remedy() {
    let shell = Shell::with_rows(&two_threads());
    shell.run("prender in --to firefox > firefox");
    shell.write("jfr", b"FLR\0\0\x02\0\x01");
    shell.write("callgrind", "# callgrind format\nevents: Ir\nfn=main\n16 20\n");
    shell.write("heap", "heap profile: 1: 2 [ 1: 2] @ heapprofile\n");
    shell.write("trace", r#"[{"ph": "X", "ts": 1, "name": "f"}]"#);
    for (file, words) in [
        ("firefox", "a Firefox Profiler file"),
        ("jfr", "jfrconv"),
        ("callgrind", "a callgrind"),
        ("heap", "pprof -proto"),
        ("trace", "a Chrome trace"),
    ] {
        shell.refuses(&format!("pimport {file}"), 1, words);
        shell.refuses(&format!("perfpipe report {file}"), 1, words);
    }
}
