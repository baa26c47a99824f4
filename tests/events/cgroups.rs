//! `-G`, and the column `cgroup`, on cgroups that the test makes.

use super::waiting::milliseconds;
use super::*;

const CGROUPS: &str = "root, and a cgroup2 hierarchy with perf_event that it can write to";

/// Makes `$top/one/inner` and `$top/two`. `within NAME COMMAND...` runs a command in one.
const SETUP: &str = r#"
    root=$(findmnt -nt cgroup2 -o TARGET | head -1); top=/perfpipe-test-$$
    grep -q '^perf_event.0' /proc/cgroups && mkdir -p ${root:?}$top/{one/inner,two} || exit
    trap 'rmdir $root$top/{one/inner,one,two,}' EXIT; printf $top > top
    echo "echo \$\$ > $root$top/\$1/cgroup.procs; shift; exec \"\$@\"" > within
    pages='for it in one one/inner two; do sh within $it ./happenings pages; done'
"#;

fn can_make_cgroups() -> bool {
    is_root() && can_sample() && works(&format!("{SETUP} sh within two true"))
}

/// The faults of `touch_pages` in each of the three cgroups, and in all.
fn faults(shell: &Shell, flags: &str, event: &str) -> [i64; 4] {
    shell.run(&format!("{SETUP} psample {flags} -c 1 -o out -- sh -c \"$pages\""));
    let (top, program) = (shell.out("cat top"), shell.path("happenings"));
    let rows = shell.rows(&format!(
        "pfilter 'dso_path == \"{}\"' out | psym | pagg -k cgroup,sym",
        program.display()
    ));
    let keys = [("event", event), ("sym", "touch_pages")];
    let [one, inner, two] = ["one", "one/inner", "two"].map(|name| {
        total(&rows, "count", &[keys[0], keys[1], ("cgroup", &format!("{top}/{name}"))])
    });
    [one, inner, two, total(&rows, "count", &keys)]
}

#[test]
fn a_cgroup_is_sampled_with_those_below_it() {
    need!(can_make_cgroups(), CGROUPS);
    let shell = happenings();
    assert_eq!(faults(&shell, "-e faults -G $top/one", "faults"), [2048, 2048, 0, 4096]);
    let nested = "-e faults -G $root$top/one/inner,${top#/}/one,$top/two";
    assert_eq!(faults(&shell, nested, "faults"), [2048, 2048, 2048, 6144]);
    let paired = "-e faults,minor-faults -G $top/one,$top/two";
    assert_eq!(faults(&shell, paired, "minor-faults"), [0, 0, 2048, 2048]);
    shell.refuses("psample -G no/such -- true > out", 1, "no cgroup `no/such`");
    shell.refuses("psample --dry-run -e cs,faults,task-clock -G /,/", 2, "one for each");
}

#[test]
fn the_whole_system_splits_by_cgroup() {
    need!(can_make_cgroups(), CGROUPS);
    assert_eq!(faults(&happenings(), "-e faults -a -N", "faults"), [2048, 2048, 2048, 6144]);
}

#[test]
fn a_cpus_counts_are_shared_out_among_its_threads() {
    need!(can_make_cgroups(), CGROUPS);
    let shell = happenings();
    shell.run(&format!(
        "{SETUP} psample -e '{{faults,minor-faults}}:S' -c 1 -G $top -o out -- taskset -c 0 sh -c \"$pages\""
    ));
    let rows = shell.rows("pagg -k '' out");
    let of = |column| total(&rows, column, &[("event", "faults")]);
    assert!(of("count") > 6144 && of("period") == of("count"), "{rows:?}");
}

#[test]
fn waits_are_those_of_the_cgroup() {
    need!(can_make_cgroups(), CGROUPS);
    let shell = happenings();
    shell.run(&format!(
        "{SETUP} psample --off-cpu -G $top/two -o out -- \
         sh -c 'sh within one ./happenings nap & sh within two ./happenings nap; wait'"
    ));
    let blocked = milliseconds(&shell, "'state == \"blocked\"'");
    assert!((590..1150).contains(&blocked), "{blocked}");
}
