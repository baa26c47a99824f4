//! The examples in the guide to the commands run, in order, in one folder.

use crate::support::*;

#[test]
fn every_example_works() {
    need!(has_perf(), PERF);
    let page = std::fs::read_to_string(repository().join("docs/commands.md")).unwrap();
    let examples = page.split("```sh\n").skip(1).map(|it| it.split("```").next().unwrap());
    let examples = Vec::from_iter(examples);
    assert!(examples.len() > 10);
    let shell = Shell::with_split("-fno-omit-frame-pointer");
    shell.run("mv split app && perf record -q -N -g -e cpu-clock -o perf.data -- ./app 10");
    for example in examples {
        shell.run(&format!("set -e\n{example}"));
    }
}
