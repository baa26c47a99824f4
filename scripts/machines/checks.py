"""Each check is a script for the guest's shell, and a function that judges what it wrote."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from machines.result import SPLIT, Result, expect, expect_split

Judge = Callable[[Result], str]


@dataclass(frozen=True)
class Check:
    name: str
    guests: str
    """How their names start."""
    is_quick: bool
    script: str
    judge: Judge
    """Gives the figures to show, or raises `Wrong`."""


CHECKS: list[Check] = []


def check(guests: str, script: str, *, is_quick: bool = True) -> Callable[[Judge], None]:
    def add(judge: Judge) -> None:
        CHECKS.append(Check(judge.__name__.replace("_", "-"), guests, is_quick, script, judge))

    return add


MAIN = "psample -e cycles -- split 4 | psym | pagg -k dso_size,sym | prender > report"
# Its names would take an emulated machine long to load.
USER = "-e cycles:u"


@check(
    "arm64",
    f"""{MAIN}
perf record -q -e cycles -o perf.data -- split 4
perf report -i perf.data --stdio -s sym > theirs
pimport perf.data | psym -o imported
""",
)
def cycles(result: Result) -> str:
    result.says("of event 'cycles'", "report")
    expect("cpu-clock" not in result.text(), result.text())
    ours, theirs = result.report("report"), result.report("theirs")
    expect_split(ours, {name: theirs[name] for name in SPLIT})
    expect_split(result.shares("imported"))
    return f"{expect_split(ours)}; perf {expect_split(theirs)}"


@check("x86", MAIN)
def pipeline(result: Result) -> str:
    result.says("cycles becomes cpu-clock")
    return expect_split(result.report("report"))


def perfs_count(result: Result, event: str) -> int:
    counts = re.findall(rf"^(\d+),,{event}", result.text("counts"), re.MULTILINE)
    return int(counts[0])


def expect_near(ours: float, theirs: float, percent: float) -> str:
    text = f"{100 * ours / theirs:.1f}% of perf's count"
    expect(abs(ours / theirs - 1) <= percent / 100, text)
    return text


COUNT = "perf stat -x, -e cycles:u,instructions:u -o counts -- split 4"


# QEMU notices that `instructions` has overflowed only when `cycles` does.
@check("arm64", "psample -e cycles:u,instructions:u -- split 4 | psym -o out")
def instructions(result: Result) -> str:
    return expect_split(result.shares("out", "instructions"))


@check("arm64", f"psample -e '{{cycles,instructions}}:uS' -- split 4 | psym -o out; {COUNT}")
def leader_sampling(result: Result) -> str:
    expect(("before Linux 6.12" in result.text()) == (result.release < (6, 12)), result.text())
    total = result.totals("out", "event")["instructions"]
    near = expect_near(total, perfs_count(result, "instructions"), 2)
    return f"{expect_split(result.shares('out', 'instructions'))}; {near}"


@check("arm64", f"psample -c 200000 {USER} -- split 4 | psym -o out; {COUNT}")
def period(result: Result) -> str:
    samples = result.totals("out", "event", "count").total()
    expect(result.totals("out", "event").total() == 200000 * samples, "other periods")
    near = expect_near(200000 * samples, perfs_count(result, "cycles"), 2)
    return f"{expect_split(result.shares('out'))}; {near}"


@check("arm64", f"pstat -e cycles:u,instructions:u -o out -- split 4; {COUNT}")
def counts(result: Result) -> str:
    totals = result.totals("out", "event")
    events = ("cycles", "instructions")
    return ", ".join(expect_near(totals[f"{it}:u"], perfs_count(result, it), 1) for it in events)


@check("arm64", f"psample {USER} -g -- split 4 | pannotate --top 3 -o out")
def listing(result: Result) -> str:
    depths = result.totals("out", "loop_depth")
    share = 100 * depths["1"] / depths.total()
    expect(share >= 95, f"{share:.1f}% in loops: {depths}")
    return f"{expect_split(result.shares('out'))}; {share:.1f}% in loops"


@check("", "psample --heap -- heap large | psym -o out")
def heap(result: Result) -> str:
    leaked = result.totals("out", "event,sym")["inuse_space leak_large"] / 300e6
    expect(abs(leaked - 1) <= 0.12, leaked)
    return f"{100 * leaked:.1f}% of the leak"


MANY = ",".join(f"cycles/name=c{index}/u" for index in range(12))


@check(
    "arm64",
    f"""psample -F 2000 -e {MANY} -- split 16 | psym -o out
{COUNT.replace("split 4", "split 16")}
""",
)
def multiplexing(result: Result) -> str:
    result.says("multiplexed")
    totals = result.totals("out", "event") + result.totals("out", "event", "unsampled")
    count = perfs_count(result, "cycles")
    expect(len(totals) == 12, totals)
    worst = max(totals.values(), key=lambda total: abs(total - count))
    return f"{expect_split(result.shares('out'))}; at worst {expect_near(worst, count, 10)}"


# How many pages `happenings pages` touches.
PAGES = 2048
CALLERS = "main;heavy_caller;shared_leaf"
DEEPEST = "main;(recurse;){21}deep_leaf"


def expect_split_stacks(result: Result, file: str) -> str:
    share = result.expect_stacks(file, CALLERS, 45 - 3)
    result.expect_stacks(file, DEEPEST, 10 - 3)
    result.expect_stacks(file, "^[^;]*;_start;", 97)
    return f"{share:.1f}%"


@check(
    "",
    f"""psample {USER} -g -- split 4 | psym -o framed
psample {USER} -g -- split-frameless 4 | psym -o frameless
""",
)
def stacks(result: Result) -> str:
    return ", ".join(expect_split_stacks(result, it) for it in ("framed", "frameless"))


@check(
    "arm64",
    f"""psample {USER} -g -- split-signed 4 | psym -o signed
psample {USER} --call-graph fp -- split-signed 4 | psym -o pointers
perf record -q {USER} -g -o perf.data -- split 4
pimport perf.data | psym -o imported
""",
)
def link_register(result: Result) -> str:
    shares = [result.expect_stacks(it, CALLERS, 45 - 3) for it in ("pointers", "imported")]
    return f"{expect_split_stacks(result, 'signed')}, {shares[0]:.1f}%, {shares[1]:.1f}%"


@check(
    "",
    f"""psample {USER} -g -- stacks vdso | psym -o vdso
psample {USER} -g -- stacks signal | psym -o signal
""",
)
def vdso_and_signal(result: Result) -> str:
    expect(result.totals("vdso", "dso")["[vdso]"] > 0, "no sample in the vdso")
    in_vdso = result.expect_stacks("vdso", "_start;.*main;read_clock", 97)
    result.expect_stacks("vdso", "read_clock(;clock_gettime@plt)?$|read_clock;_*clock_gettime", 97)
    in_handler = result.expect_stacks("signal", "main;interrupted;.*;handler;leaf", 97)
    return f"{in_vdso:.1f}%, {in_handler:.1f}%"


@check(
    "",
    f"""psample {USER} -g -- hard-stacks fiber | psym -o fiber
psample {USER} -g -- hard-stacks buffer | psym -o buffer
""",
    is_quick=False,
)
def fiber_and_buffer(result: Result) -> str:
    fiber = result.expect_stacks("fiber", r"^[^;]*;[^\[][^;]*;fiber_main;hot", 97)
    return f"{fiber:.1f}%, {result.expect_stacks('buffer', 'main;roomy;hot', 50):.1f}%"


@check("", "psample --wall -- happenings nap | psym -o out")
def wall(result: Result) -> str:
    times = {state: time / 1e6 for state, time in result.totals("out", "state").items()}
    expect(595 <= times["blocked"] <= 700 and 295 <= times["running"] <= 400, times)
    result.expect_stacks("out", "main;take_a_nap;.*nanosleep.*;schedule", 40)
    return f"{times['running']:.0f} ms running, {times['blocked']:.0f} ms blocked"


@check(
    "",
    """su user -c 'psample -- true > out' 2> refusal || true
echo 2 > /proc/sys/kernel/perf_event_paranoid
su user -c 'psample -g -- split 4 | psym -o out.arrow'
echo 3 > /proc/sys/kernel/perf_event_paranoid
""",
)
def ordinary_user(result: Result) -> str:
    result.says("kernel.perf_event_paranoid is 3", "refusal")
    result.says("sampling user mode only")
    expect_split_stacks(result, "out.arrow")
    return (
        f"{expect_split(result.shares('out.arrow'))} of {[*result.totals('out.arrow', 'event')][0]}"
    )


@check(
    "",
    """insmod /modules/brd.ko* rd_nr=1 rd_size=16384
psample -g -F 30011 -- dd if=/dev/ram0 of=/dev/null iflag=direct bs=512 count=30000 | psym -o out
""",
)
def kernel_and_module(result: Result) -> str:
    periods = result.totals("out", "dso,sym")
    unnamed = sum(
        period for key, period in periods.items() if re.fullmatch(r"(\[.*|None) None", key)
    )
    expect(unnamed <= periods.total() / 100, periods.most_common(5))
    return f"{result.expect_stacks('out', ';ksys_read;.*;brd_', 0.01):.1f}% under the module"


@check(
    "",
    f"""split 1000 > /dev/null &
psample {USER} -g -p $! --duration 0.2 | psym -o out
kill $!
""",
)
def attach(result: Result) -> str:
    result.expect_stacks("out", "_start;.*main;", 97)
    samples = result.totals("out", "event", "count").total()
    expect(samples >= 250, f"{samples} samples in 0.2 s")
    return f"{samples} samples"


@check(
    "",
    """psample -g -e syscalls:sys_enter_lseek --filter 'fd == 901' -- happenings calls | psym -o out
psample -e /usr/local/bin/happenings:probed -- happenings probe | psym -o probed
""",
)
def tracepoints(result: Result) -> str:
    hits = result.totals("out", "trace_fd", "count")
    expect(hits == {"901": 35}, hits)
    result.expect_stacks("out", "main;.*lseek", 100)
    probed = result.totals("probed", "sym", "count")
    expect(probed == {"probed": 123}, probed)
    return "35 calls, 123 uprobe hits"


# Newer kernels give build ids with mappings, weights in parts, counts of lost samples, and `S` in
# children. The last psample is stopped for a while, so that its ring overflows.
@check(
    "",
    """psample -e '{cpu-clock,page-faults}:S' -- happenings pages | psym -o group
psample -d -W -e page-faults:u -- happenings pages | psym -o data
mkdir /sys/fs/cgroup/own
psample -e page-faults:u -G own -- true 2> refusal > none || true
echo +pids > /sys/fs/cgroup/cgroup.subtree_control
psample -e page-faults:u -c 1 -G own -- sh -c 'echo 0 > /sys/fs/cgroup/own/cgroup.procs
    exec happenings pages' | psym -o cgroup
psample -e page-faults:u -c 1 -g -o lossy -- sh -c 'kill -STOP $PPID
    for run in 1 2 3 4; do happenings pages; done; kill -CONT $PPID'
""",
)
def optional_features(result: Result) -> str:
    expect(("before Linux 6.12" in result.text()) == (result.release < (6, 12)), result.text())
    result.says("subtree_control", "refusal")
    expect(result.totals("group", "event")["page-faults"] > 0, "the group has no faults")
    expect(result.totals("data", "data_sym", "count")["field"] == PAGES, "not every page")
    expect(result.totals("cgroup", "cgroup,sym", "count")["/own touch_pages"] == PAGES, "cgroup")
    ids = [it for it in result.totals("data", "dso,build_id") if it.startswith("happenings ")]
    expect(len(ids) == 1 and len(ids[0].split()[1]) == 40, ids)
    kept, lost = (result.totals("lossy", "event", it).total() for it in ("count", "lost"))
    expect(lost > 0 and 4 * PAGES <= kept + lost <= 5 * PAGES, f"{kept} samples, {lost} lost")
    return f"build ids, groups, addresses, cgroups; {lost} lost samples counted"


@check("", f"psample {USER} -a -- split 4 | psym -o out", is_quick=False)
def whole_system(result: Result) -> str:
    periods = result.totals("out", "comm,cgroup,sym")
    own = {
        key.removeprefix("split / "): it for key, it in periods.items() if key.startswith("split ")
    }
    return expect_split({name: 100 * it / sum(own.values()) for name, it in own.items()})


@check(
    "arm64",
    f"""mkdir /tmp/tar /tmp/deb
tar -C /tmp/tar -xzf /root/perfpipe.tar.gz
dpkg-deb -x /root/perfpipe.deb /tmp/deb
dpkg-deb -f /root/perfpipe.deb > control
own=$(echo /tmp/tar/*-aarch64-linux/bin)
$own/psample {USER} -- split 4 | $own/psym | $own/prender > tar
/tmp/deb/usr/bin/perfpipe record {USER} -- split 4
/tmp/deb/usr/bin/perfpipe report > deb
""",
    is_quick=False,
)
def packages(result: Result) -> str:
    result.says("Architecture: arm64", "control")
    return "; ".join(expect_split(result.report(it)) for it in ("tar", "deb"))
