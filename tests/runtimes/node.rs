//! Node.

use super::*;

#[test]
fn functions_have_the_places_that_nodes_own_profiler_gives_and_no_file_is_left() {
    let Some(newer) = installed("node-24", "bin/node") else { return skip(RUNTIMES) };
    for node in ["node", &newer] {
        let shell = Shell::new();
        let run =
            format!("mkdir work; cd work; echo $$ > ../pid; exec {node} $F/runtimes/shares.js");
        shell.run(&format!(
            "{SAMPLE} -- sh -c '{run}'; rmdir work && test ! -e /tmp/perf-$(cat pid).map"
        ));
        let shares = shell.shares("pfilter 'language == \"javascript\"' out", "sym,file,line");
        shell.run(&format!("{node} --cpu-prof --cpu-prof-name=theirs $F/runtimes/shares.js"));
        let theirs: serde_json::Value = serde_json::from_str(&shell.out("cat theirs")).unwrap();
        for (name, share) in [("heavy", 75.0), ("light", 25.0)] {
            let mut frames = theirs["nodes"].as_array().unwrap().iter().map(|it| &it["callFrame"]);
            let frame = frames.find(|it| it["functionName"] == name).unwrap();
            let (url, line) = (text(&frame["url"]), frame["lineNumber"].as_i64().unwrap() + 1);
            let found = shares.of(&format!("{name} {} {line}", url.trim_start_matches("file://")));
            assert!((found - share).abs() < 8.0, "{node}: {shares:#?}");
        }
        pure(&shell, "javascript").assert_has("_compile;(anonymous) shares.js:1;heavy", 50.0);
    }
}

#[test]
fn a_running_node_without_flags_gets_advice_that_works() {
    need!(can_sample() && works("node --version"), "node");
    let shell = Shell::new();
    shell.write(
        "app.js",
        "require('fs').writeFileSync('warm', ''); (function spin() { for (;;); })();",
    );
    let attach = "sleep 0.2; psample -e cpu-clock -g -p $pid --duration 0.3 -o out";
    let advice = shell.run(&once_it_makes("warm", "node app.js", attach)).stderr;
    let options = advice.split("restart it with ").nth(1).unwrap().split(", or").next().unwrap();
    let then = format!("{attach}; rm /tmp/perf-$pid.map");
    let ran = shell.run(&once_it_makes("warm", &format!("{options} node app.js"), &then));
    assert!(!ran.stderr.contains("restart"), "{ran:?}");
    pure(&shell, "javascript").assert_has(";spin", 90.0);
}

#[test]
fn the_users_own_options_stay() {
    need!(can_sample(), SAMPLING);
    let options = |before: &str, flag: &str| {
        Shell::new().out(&format!("NODE_OPTIONS={before} {SAMPLE} {flag} -- printenv NODE_OPTIONS"))
    };
    assert!(options("--no-warnings", "").starts_with("--no-warnings --perf-basic-prof"));
    assert_eq!(options("--no-warnings", "--no-runtimes"), "--no-warnings\n");
    assert_eq!(options("--perf-prof", ""), "--perf-prof\n");
}

#[test]
fn a_folder_that_cannot_be_written_gets_no_log_into_the_programs_output() {
    let Some(node) = installed("node-24", "bin/node") else { return skip(RUNTIMES) };
    let prefix = if is_root() { WITHOUT_PRIVILEGE } else { "" };
    let record = format!("{prefix} psample -q -o ../out -- {node} -p 6*7");
    assert_eq!(Shell::new().out(&format!("mkdir -m 555 locked; cd locked; {record}")), "42\n");
}
