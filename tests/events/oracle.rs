//! Holds `--dry-run` to the attributes that `perf record -vv` prints.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::*;

pub const ORACLE: &str = "root and perf";

pub fn has_oracle() -> bool {
    is_root() && has_perf()
}

type Fields = BTreeMap<String, String>;

/// Each event that perf tried to open. It stops at the first that the machine lacks.
fn attempts(log: &str) -> Vec<Fields> {
    let field = |line: &str| {
        let line = line.trim();
        let (name, value) = match line.split_once('}') {
            Some((names, value)) => (names.rsplit(',').next()?, value),
            None => line.split_once(' ')?,
        };
        Some((name.trim().to_owned(), value.split_whitespace().next()?.to_owned()))
    };
    let fields = |dump: &str| -> Fields {
        dump.lines().take_while(|line| !line.starts_with('-')).filter_map(field).collect()
    };
    let dumps = log.split("perf_event_attr:\n").skip(1).map(fields);
    dumps.filter(|dump| dump.contains_key("sample_type")).collect()
}

fn number(dump: &Fields, name: &str) -> u64 {
    let text = dump.get(name).map_or("0", String::as_str);
    text.strip_prefix("0x")
        .map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
        .unwrap()
}

/// The bits of those of the words that the field lists.
fn bits(dump: &Fields, name: &str, words: &[(&str, u32)]) -> u64 {
    let listed: Vec<&str> = dump.get(name).map_or("", String::as_str).split('|').collect();
    words.iter().filter(|word| listed.contains(&word.0)).map(|word| 1 << word.1).sum()
}

#[track_caller]
fn compare(flags: &str, ours: &Value, perf: &Fields, excludes_guests: bool) {
    let own = |name: &str| ours[name].as_u64().unwrap_or(u64::from(ours[name] == true));
    let same = |name: &str, own: u64, perfs: u64| {
        assert_eq!(own, perfs, "{name} of {flags}\n{ours}\n{perf:?}");
    };
    let names = "type config config1 config2 bp_type precise_ip pinned exclusive exclude_user \
                 exclude_kernel exclude_hv exclude_idle exclude_host";
    for name in names.split(' ').chain(excludes_guests.then_some("exclude_guest")) {
        same(name, own(name), number(perf, name));
    }
    let rate = if number(perf, "freq") == 1 { "sample_freq" } else { "sample_period" };
    // perf's default rate is a multiple of common timers', and ours is not.
    let perfs = Some(number(perf, "sample_freq")).filter(|&it| it != 4000).unwrap_or(3917);
    same(rate, own(rate), perfs);
    // A member of a led group takes no samples, and perf's DWARF stacks come with addresses.
    if own(rate) > 0 {
        let mut fields = vec![("READ", 4), ("CALLCHAIN", 5), ("RAW", 10), ("BRANCH_STACK", 11)];
        if flags.contains("dwarf") {
            same("sample_stack_user", own("sample_stack_user"), number(perf, "sample_stack_user"));
        } else {
            fields.extend([("ADDR", 3), ("DATA_SRC", 15)]);
        }
        let mask: u64 = fields.iter().map(|field| 1 << field.1).sum();
        same("sample_type", own("sample_type") & mask, bits(perf, "sample_type", &fields));
    }
    let kinds = "USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND \
                 CALL_STACK IND_JUMP CALL NO_FLAGS NO_CYCLES";
    let kinds: Vec<_> = kinds.split(' ').zip(0..).collect();
    same("branches", own("branch_sample_type"), bits(perf, "branch_sample_type", &kinds));
}

/// Each entry has flags that both tools take. `around` makes the line that runs a command.
/// Where perf stops early, only the events that it came to are compared.
pub fn assert_agreement(shell: &Shell, table: &[&str], around: impl Fn(&str) -> String) {
    let perf = |flags: &str| {
        let line = format!("perf record -vv -BN --no-bpf-event -o perf.data {flags} -- true");
        attempts(&shell.try_run(&around(&line)).stderr)
    };
    // Later versions of perf leave guests in unless told.
    let excludes_guests = number(&perf("-e cs")[0], "exclude_guest") == 1;
    for flags in table {
        let ours = parse(&shell.out(&around(&format!("psample --dry-run {flags} -- true"))));
        let perfs = perf(flags);
        assert!(!ours.is_empty() && !perfs.is_empty(), "{flags}");
        let opens = ours.iter().take_while(|it| [1, 2, 5].iter().any(|&kind| it["type"] == kind));
        for (ours, perf) in ours.iter().zip(&perfs).take(opens.count() + 1) {
            compare(flags, ours, perf, excludes_guests);
        }
    }
}
