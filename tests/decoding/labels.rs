//! The columns `pmu` and `cgroup`, and tables from unlike recordings.

use super::recording::*;
use super::*;

fn hybrid() -> Recording {
    let cycles = |pmu: u64| Event { config: pmu << 32, ..Event::default() };
    let mut recording =
        Recording::new([cycles(4), cycles(8), Event { kind: 1, ..Event::default() }]);
    recording.name_event(1, "cpu_core/cycles/P").name_event(2, "cpu_atom/cycles/P").at(0, 7);
    recording.sample(1, 0, 30, &[]).sample(2, 0, 10, &[]).sample(3, 0, 5, &[]);
    recording
}

#[test]
fn core_types_share_one_event() {
    let rows = hybrid().shell().rows("pimport data | pagg -k pmu");
    let expected = ["cpu-clock null 100.0", "cycles:P cpu_atom 25.0", "cycles:P cpu_core 75.0"];
    assert_eq!(sorted(cells(&rows, "event,pmu,overhead")), expected);
    let Some(path) = public("hybrid-raptor-lake") else { return skip(CORPUS) };
    let rows = Shell::new().rows(&format!("pimport {path} | pagg -k pmu"));
    assert_eq!(cells(&rows, "event,pmu,count"), ["cycles:ppp cpu_core 7"]);
}

#[test]
fn samples_and_waits_have_the_cgroup_of_their_time() {
    let mut recording =
        Recording::new([Event { fields: CGROUP, flags: SWITCHES, ..Event::default() }]);
    recording.at(0, 7).cgroup(1, "/").cgroup(40, "/web").sample(1, 0, 1, &[1]);
    recording.sample(1, 0, 1, &[40]).block().at(9, 7).enter().sample(1, 0, 1, &[41]);
    let rows = recording.shell().rows("pimport -q --off-cpu data");
    assert_eq!(
        cells(&rows, "event,cgroup"),
        ["cycles /", "cycles /web", "off-cpu /web", "cycles null"]
    );
}

#[test]
fn cgroups_are_perfs() {
    let shell = Shell::with_split("");
    need!(has_perf(), PERF);
    shell.run("perf record --all-cgroups -e cpu-clock -o data -- ./split 1");
    let theirs = body(&shell.out("perf report -i data --stdio -F sample,cgroup"));
    assert_eq!(cells(&shell.rows("pimport data | pagg -k cgroup"), "count,cgroup"), theirs);
}

#[test]
fn unlike_inputs_make_one_table() {
    let shell = hybrid().shell();
    let mut other = Recording::new([Event { fields: ADDR | BRANCH_STACK, ..Event::default() }]);
    other.at(0, 7).sample(1, 0, 1, &[0x99, 1, 1, 2, 0]).save(&shell, "other");
    shell.write("folded", "main;work 3\n");
    for files in ["data other folded", "folded other data", "other data"] {
        let rows = shell.rows(&format!("pimport {files} -o all.parquet && pfilter '' all.parquet"));
        let count = |column: &str| rows.iter().filter(|row| !row[column].is_null()).count();
        assert_eq!(["pmu", "data_addr", "branches"].map(count), [2, 1, 1], "{files}");
    }
}
