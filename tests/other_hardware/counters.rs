//! The rules of Intel's and Apple's drivers, which a preloaded library applies.

use std::fs;

use crate::support::*;

const SPIN: &str = "sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done'";

/// With the sysfs folders `hybrid`, whose CPU 0 is a P-core, and `server`.
fn with_mock() -> Shell {
    let shell = Shell::new();
    shell.build("cc -shared -fPIC -o mock.so $F/mock_pmu.c -ldl");
    let formats = [
        ("format/event", "config:0-7"),
        ("format/umask", "config:8-15"),
        ("format/ldlat", "config1:0-15"),
    ];
    let large = [
        ("type", "4"),
        ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
        ("events/mem-loads-aux", "event=0x03,umask=0x82"),
        ("events/slots", "event=0,umask=4"),
    ];
    let small = [("type", "10"), ("cpus", "1"), ("events/mem-loads", "event=0xd0,umask=5,ldlat=3")];
    for (tree, pmu, files) in [
        ("hybrid", "cpu_core", [&large[..], &[("cpus", "0")]].concat()),
        ("hybrid", "cpu_atom", small.to_vec()),
        ("server", "cpu", large.to_vec()),
    ] {
        for (name, text) in files.into_iter().chain(formats) {
            let path = shell.path(&format!("{tree}/bus/event_source/devices/{pmu}/{name}"));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }
    shell
}

fn psample(driver: &str, sysfs: &str) -> String {
    format!("MOCK_PMU={driver} SYSFS_PATH={sysfs} LD_PRELOAD=$PWD/mock.so psample -N")
}

#[test]
fn a_core_type_that_lacks_a_name_is_left_out_with_a_warning() {
    need!(can_sample() && has_two_cpus(), "two CPUs to sample");
    let (shell, psample) = (with_mock(), psample("intel", "hybrid"));
    for (event, warns) in [
        ("slots:u", true),
        ("cpu/slots/u", true),
        ("{cycles,slots}:u", true),
        ("cpu_core/slots/u", false),
        ("{mem-loads-aux,mem-loads}:u", false),
    ] {
        let ran = shell.run(&format!("{psample} -e '{event}' -- true > out"));
        assert_eq!(ran.stderr.contains("cannot be sampled on cpu_atom"), warns, "{event} {ran:?}");
    }
}

#[test]
fn mem_loads_gets_a_leader_that_gives_no_rows() {
    need!(can_sample() && has_two_cpus(), "two CPUs to sample");
    let shell = with_mock();
    for (sysfs, event, name) in [
        ("hybrid", "mem-loads:upp", "mem-loads:upp"),
        ("hybrid", "{mem-loads-aux,mem-loads}:uP", "mem-loads"),
        ("server", "cpu/mem-loads,ldlat=30/uP", "cpu/mem-loads,ldlat=30/uP"),
        ("server", "r1cd:up", "r1cd:up"),
    ] {
        let flags = format!("{} -d -e '{event}'", psample("intel", sysfs));
        let rows = shell.rows(&format!("{flags} -- taskset -c 0 {SPIN} | pagg -k ''"));
        assert_eq!(cells(&rows, "event"), [name]);
        assert!(sum(&rows, "count") > 20, "{event}");
        assert!(shell.out(&format!("{flags} --dry-run")).contains(r#""leader":"mem-loads-aux""#));
    }
    // The recording of a running process lasts as long as that does.
    let attach = format!("{} -d -e mem-loads:up -p $!", psample("intel", "server"));
    let rows = shell.rows(&format!("(sleep 1; exec {SPIN}) & {attach} | pagg -k dso"));
    assert!(sum(&rows, "count") > 20 && rows[0]["dso"].is_string(), "{rows:?}");
}

#[test]
fn counters_that_demand_exclude_guest_get_it() {
    need!(can_sample(), SAMPLING);
    let (shell, psample) = (with_mock(), psample("apple", "none"));
    let as_root = ["cycles:k", "instructions:kP", "{cycles:I,instructions:k}"];
    for event in ["cycles:P", "cycles:D"].iter().chain(as_root.iter().filter(|_| is_root())) {
        let work = "dd if=/dev/urandom of=/dev/null bs=1M count=20 status=none";
        let rows = shell.rows(&format!("{psample} -e '{event}' -- sh -c \"{work}\" | pagg -k ''"));
        assert!(!cells(&rows, "event").concat().contains("cpu-clock"), "{event} {rows:?}");
    }
    let guests = shell.try_run(&format!("{psample} -e instructions:uG -- true > out"));
    assert_eq!(guests.status, 1);
}

#[test]
fn core_types_in_text_are_one_event() {
    let names = [
        ("cpu_atom/cycles/", "cycles cpu_atom"),
        ("cpu_core/cycles/P", "cycles:P cpu_core"),
        ("cpu_lowpower/cycles:P/", "cycles:P cpu_lowpower"),
        ("cpu_core/cycles:P/u", "cycles:Pu cpu_core"),
        ("cpu_core/cycles/:u", "cycles:u cpu_core"),
        ("cpu_core/LLC-loads,period=9/u", "LLC-loads/period=9/u cpu_core"),
        ("armv8_cortex_a53/cycles/", "cycles armv8_cortex_a53"),
        ("armv8_pmuv3_1/cpu_cycles/k", "cpu_cycles:k armv8_pmuv3_1"),
        ("apple_icestorm_pmu/cycles/", "cycles apple_icestorm_pmu"),
        ("cpu_core/event=0x3c/", "cpu_core/event=0x3c/ cpu_core"),
        ("cpu/cycles/", "cpu/cycles/ null"),
        ("cycles/period=9/", "cycles/period=9/ null"),
    ];
    let shell = Shell::new();
    shell
        .write("in", names.map(|it| format!("app 1 1.0: 1 {}:\n\t10 f (/app)\n\n", it.0)).concat());
    assert_eq!(shell.cells("pimport in", "event,pmu"), names.map(|it| it.1));
}

#[test]
fn cycles_that_never_fire_become_the_clock() {
    need!(can_sample(), SAMPLING);
    let shell = with_mock();
    for (driver, event) in [("silent", "cpu-clock:u"), ("intel", "cycles:u")] {
        let ran = shell.run(&format!("{} -e cycles:u -o out -- {SPIN}", psample(driver, "server")));
        assert_eq!(ran.stderr.contains("give no samples"), driver == "silent", "{ran:?}");
        assert_eq!(shell.shares("cat out", "event").of(event), 100.0);
    }
}
