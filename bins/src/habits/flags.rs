//! The flags of perf and of FlameGraph's scripts that we lack or spell differently.

use super::habit::Response::{Advice, File, Harmless, Keeps, Lacking, Same};
use super::habit::{
    ANNOTATE, COLLAPSE, DIFF, FLAME, Habit, READER, RECORD, REPORT, Response, SCREEN, STAT, TOP,
    Tools, tools_of,
};

/// The rows for a flag that is given to the filter or subcommand `name`.
pub fn spelled(name: &str, flag: &str) -> impl Iterator<Item = &'static Habit> {
    let tools = tools_of(name);
    let is_it =
        move |it: &&Habit| it.tools & tools != 0 && it.spelling.split(' ').any(|it| it == flag);
    HABITS.iter().filter(is_it)
}

const fn row(tools: Tools, spelling: &'static str, response: Response) -> Habit {
    Habit { tools, spelling, response }
}

const SAMPLER: Tools = RECORD | TOP;
const SOURCE: Tools = SAMPLER | STAT;
const VIEWER: Tools = READER | DIFF | TOP;

/// The first row that fits decides.
#[rustfmt::skip]
static HABITS: &[Habit] = &[
    // Recording
    row(SAMPLER, "--no-bpf-event --no-buffering", Harmless),
    row(SAMPLER, "--num-thread-synthesize --proc-map-timeout --mmap-flush --affinity N", Harmless),
    row(RECORD, "-B --no-buildid --buildid-all --buildid-mmap -f --force --timestamp-boundary", Harmless),
    row(RECORD, "-P --period -T --timestamp -R --raw-samples --sample-cpu --sample-identifier", Harmless),
    row(RECORD, "-z --compression-level --aio [N]", Harmless),
    row(SAMPLER, "-g =dwarf", Same("--call-graph={}")),
    row(RECORD, "-k --clockid =1|mono|monotonic|clock_monotonic", Harmless),
    row(RECORD, "-k --clockid CLOCK", Advice("the column `time` counts from the start of the recording, and `started` has the date")),
    row(SOURCE, "-v --verbose", Advice("`psample --dry-run` prints what the kernel would be asked for")),
    row(SOURCE, "-i --no-inherit", Advice("make it a term of the event, as in `-e cycles/no-inherit/`")),
    row(SOURCE, "--all-user", Advice("add :u to each event, as in `-e cycles:u`")),
    row(SOURCE, "--all-kernel", Advice("add :k to each event, as in `-e cycles:k`")),
    row(SOURCE, "--group", Advice("put the events in braces, as in `-e '{cycles,instructions}'`")),
    row(SOURCE, "--control FD", Advice("choose when to start with -D, and when to stop with --duration")),
    row(SAMPLER, "-m --mmap-pages -r --realtime N", Advice("perfpipe sizes and empties its buffers by itself; if samples are lost, lower -F")),
    row(SAMPLER, "--all-cgroups", Advice("with -a or -G, samples have the key `cgroup` anyway")),
    row(SAMPLER, "--overwrite --tail-synthesize --switch-output --switch-output-event --switch-max-files --timestamp-filename --max-size [WHEN]", Advice("`perfpipe record --rotate 60 -o runs` finishes a file every minute, and old ones can be deleted")),
    row(RECORD, "-s --stat -n --no-samples", Advice("count events with `perfpipe stat -- COMMAND`, or see each thread's samples with `perfpipe report -k tid,comm -n`")),
    row(RECORD, "--per-thread", Advice("choose threads with -t, or leave out new ones with `-e cycles/no-inherit/`")),
    row(RECORD, "--switch-events", Advice("--off-cpu records how long each thread waits, and where")),
    row(RECORD, "--threads [SPEC]", Advice("give their number to --num-threads")),
    row(RECORD, "--user-callchains", Advice("drop the kernel's frames afterwards: `pfilter --frames 'mode != \"kernel\"' perfpipe.arrow | prender`")),
    row(RECORD, "--kernel-callchains", Advice("drop the other frames afterwards: `pfilter --frames 'mode == \"kernel\"' perfpipe.arrow | prender`")),
    row(RECORD, "--exclude-perf", Advice("drop perfpipe's own samples afterwards: `pfilter 'not comm in (\"perfpipe\", \"psample\")' perfpipe.arrow | prender`")),
    row(RECORD, "--debuginfod [URLS]", Advice("name the servers in the variable DEBUGINFOD_URLS")),
    row(RECORD, "--strict-freq", Advice("a rate above the kernel's limit is lowered, with a warning")),
    row(RECORD, "--kcore", Advice("`perfpipe record` stores the kernel's names with the samples; to list its code, pass --vmlinux to `perfpipe annotate`")),
    row(RECORD, "-I --intr-regs --user-regs -S --snapshot --aux-sample --phys-data --code-page-size --data-page-size --transaction --running-time --synth --clang-opt --clang-path [X]", Lacking),
    row(SAMPLER, "--namespaces", Lacking),

    // Counting
    row(STAT, "-B --big-num --scale --hybrid-merge", Harmless),
    row(STAT, "-n", Same("--null")),
    row(STAT, "--timeout MS", Same("--duration={}ms")),
    row(STAT, "-g", Advice("put the events in braces, as in `-e '{cycles,instructions}'`")),
    row(STAT, "-x --field-separator --no-big-num --table --to [X]", Advice("`pstat --to csv -- COMMAND` writes a row for each event and run")),
    row(STAT, "-j --json-output", Advice("`pstat --to jsonl -- COMMAND` writes a line of JSON for each event and run")),
    row(STAT, "-A --no-aggr --per-core --per-die --per-node --per-socket --per-cache --per-cluster --percore-show-thread", Advice("choose the CPUs of each run with -C, as in `perfpipe stat -C 0 -- COMMAND`")),
    row(STAT, "--per-thread", Advice("choose the thread of each run with -t")),
    row(STAT, "--for-each-cgroup NAMES", Advice("give the cgroups to -G, with one event")),
    row(STAT, "--cputype --no-merge", Advice("name the core type in the event, as in `-e cpu_core/cycles/`")),
    row(STAT, "--append --log-fd", Advice("the counts go to standard output, so redirect that: `perfpipe stat -- COMMAND >> counts.txt`")),
    row(STAT, "--pre --post -S --sync", Advice("write the loop in the shell, with `pstat -o 1.arrow -- COMMAND` for each run, and give the files to prender")),
    row(STAT, "--interval-count", Advice("say when to stop with --duration, as in `perfpipe stat -I 100 --duration 0.3 -- COMMAND`")),
    row(STAT, "--no-scale", Advice("`pstat --to csv -- COMMAND` gives `counted_share`, by which each total was divided")),
    row(STAT, "-M --metrics --metric-only --metric-no-group --metric-no-merge --topdown --td-level -T --transaction --smi-cost --iostat [X]", Advice("perfpipe has no tables of metrics, so name the events with -e; `psample --list` shows them")),
    row(STAT, "--interval-clear --summary --no-csv-summary", Lacking),

    // The screen
    row(SCREEN, "--tui", Harmless),
    row(TOP, "--stdio", Advice("for text, run `perfpipe record --duration 1` and then `perfpipe report`")),
    row(SCREEN, "--stdio --stdio2", Advice("for text, run `perfpipe report`")),
    row(TOP, "-K --hide_kernel_symbols", Keeps("mode != \"kernel\"")),
    row(TOP, "-U --hide_user_symbols", Keeps("mode == \"kernel\"")),
    row(TOP, "-E --entries -f --count-filter N", Advice("--percent-limit leaves out the small rows")),
    row(SCREEN, "-z --zero", Advice("`--window 1` counts only the samples of the last second")),
    row(SCREEN, "--sym-annotate NAME", Advice("press Enter on the function's row")),
    row(TOP, "--fields", Advice("choose the keys with -k, and the figures with -n or --show-total-period")),
    row(TOP, "--dump-symtab", Lacking),

    // Comparing
    row(DIFF, "-o =0|1", Advice("-o names the output, and rows come greatest change first; `prender -s before_period` orders them by another column")),
    row(DIFF, "--order", Advice("rows come greatest change first; `prender -s before_period` orders them by another column")),
    row(DIFF, "-p --period", Harmless),
    row(DIFF, "-i --input", Advice("name both files: `pdiff before.arrow after.arrow | prender`")),
    row(DIFF, "-b --baseline-only", Advice("filter the result: `pdiff before.arrow after.arrow | pfilter 'before_count > 0' | prender`")),
    row(DIFF, "-c --compute -F --formula", Advice("--normalize compares shares, as perf's delta does, and a ratio is `pdiff before.arrow after.arrow | pfilter --set ratio='after_period / before_period' --to csv`")),
    row(DIFF, "-C NAMES", Keeps("comm in ({list})")),
    row(DIFF, "--cycles-hist --stream", Lacking),

    // Folded stacks and flame graphs
    row(COLLAPSE, "--event-filter EVENT", Same("--event={}")),
    row(COLLAPSE, "--pid --tid", Advice("choose the root frames with -k, as in `pfold -k comm,pid,tid perfpipe.arrow`")),
    row(COLLAPSE, "--header --header-only -F --fields", Advice("folded stacks have only names and a value; `pfilter '' perfpipe.arrow --to jsonl` prints every field")),
    row(COLLAPSE, "--addrs --srcline --context", Advice("`perfpipe report -g folded,0,srcline` prints stacks with their lines, and with `address` for `srcline` their addresses")),
    row(FLAME, "--hash --cp", Harmless),
    row(FLAME, "--color =hot|mem|io|wakeup|chain|java|js|perl|red|green|blue|aqua|yellow|purple|orange", Advice("a frame's colour follows from its kind of code and its language, so drop it")),
    row(FLAME, "--colors --bgcolors", Advice("a frame's colour follows from its kind of code and its language, so drop it")),
    row(FLAME, "--minwidth", Advice("--percent-limit leaves out narrow frames")),
    row(FLAME, "--flamechart", Advice("`perfpipe report -o report.html` has a timeline")),
    row(FLAME, "--negate", Advice("swap the two sides: `pdiff -g after.arrow before.arrow | prender -o change.svg`")),
    row(FLAME, "--countname --nametype --subtitle --notes --height --fonttype --fontsize", Advice("only --title can be set; for the rest, pipe `pfold perfpipe.arrow` into flamegraph.pl")),

    // Reading
    row(READER, "-i --input FILE", File),
    row(VIEWER, "-f --force --stdio --stdio2 -m --modules --demangle --demangle-kernel --inline --source --skip-empty --no-group --no-hierarchy", Harmless),
    row(ANNOTATE, "-l --print-line --skip-missing", Harmless),
    row(REPORT | ANNOTATE, "--percent-type =local-period", Harmless),
    row(VIEWER, "--stdio-color WHEN", Same("--color={}")),
    row(VIEWER, "-k ~vmlinux", Same("--vmlinux={}")),
    row(ANNOTATE, "-k FILE", Same("--vmlinux={}")),
    row(FLAME, "--no-call-graph", Same("--call-graph=none")),
    row(FLAME, "-k --keys KEYS", Advice("pagg chooses the keys: `pagg -k {} perfpipe.arrow | prender`")),
    row(FLAME, "--children", Advice("pagg adds that column: `pagg --children perfpipe.arrow | prender`")),
    row(FLAME, "--no-children", Advice("that column is there only if pagg was given --children, so drop both flags")),
    row(REPORT, "-s -k KEYS", Same("--keys={}")),
    row(REPORT | ANNOTATE | DIFF, "-n", Same("--show-nr-samples")),
    row(REPORT, "-F FIELDS", Same("--fields={}")),
    row(REPORT, "-M STYLE", Same("--disassembler-style={}")),
    row(REPORT | COLLAPSE, "-g", Advice("stacks are kept anyway, and `perfpipe report -g` prints them")),
    row(READER, "-c NAMES", Keeps("comm in ({list})")),
    row(VIEWER, "--comms NAMES", Keeps("comm in ({list})")),
    row(VIEWER, "-d --dsos NAMES", Keeps("dso in ({list})")),
    row(VIEWER, "-S --symbols NAMES", Keeps("sym in ({list})")),
    row(VIEWER, "--symbol-filter TEXT", Keeps("sym ~ \"{}\"")),
    row(VIEWER, "--pid PIDS", Keeps("pid in ({})")),
    row(VIEWER, "--tid TIDS", Keeps("tid in ({})")),
    row(VIEWER, "-C --cpu ~-", Advice("test the range with pfilter, as in `pfilter 'cpu >= 0 and cpu <= 3' perfpipe.arrow | prender`")),
    row(VIEWER, "-C --cpu CPUS", Keeps("cpu in ({})")),
    row(VIEWER, "--time --switch-on --switch-off --show-on-off-events", Advice("test the time since the start, as in `pfilter 'time >= 10ms and time < 2s' perfpipe.arrow | prender`")),
    row(REPORT, "-U --hide-unresolved", Keeps("sym is not null")),
    row(REPORT, "-p --parent -x --exclude-other", Advice("`perfpipe report -k caller,sym` splits functions by their caller, and `pfilter --focus main perfpipe.arrow | prender` keeps what ran under one")),
    row(VIEWER, "--percentage", Advice("filter before pagg for shares of what is kept, and after it for shares of all: `pagg perfpipe.arrow | pfilter 'dso ~ \"libc\"' | prender`")),
    row(VIEWER, "--tui --gtk", Advice("`perfpipe view` browses in the terminal, and `perfpipe report -o report.html` makes a page")),
    row(VIEWER, "-t --field-separator", Advice("write a table with `--to csv` or `--to tsv`, as in `perfpipe report --to csv`")),
    row(VIEWER, "-w --column-widths", Advice("`perfpipe report --width 100` fits the text in 100 columns, and 0 cuts nothing")),
    row(VIEWER, "-v --verbose", Advice("`perfpipe report -k dso_path,symoff` shows paths and offsets")),
    row(VIEWER, "-D --dump-raw-trace --raw-trace --ns --samples", Advice("`pfilter '' perfpipe.arrow --to jsonl` prints every field of every sample")),
    row(VIEWER, "--hierarchy -H", Advice("`perfpipe report -k dso,sym --sort dso` keeps the functions of each object together")),
    row(VIEWER, "--group --group-sort-idx", Advice("each event gets a table of its own, and -e picks one")),
    row(VIEWER, "--ignore-callees --max-stack", Advice("take frames out of the stacks, as in `pfilter --hide '^std::' perfpipe.arrow | prender -g`")),
    row(VIEWER, "--asm-raw", Advice("the column `raw` of `perfpipe annotate --top 1 --to csv` has each instruction's bytes")),
    row(VIEWER, "--objdump", Advice("perfpipe has its own disassembler, so drop it")),
    row(VIEWER, "--percent-type", Advice("listings show shares of the function's period; -n shows samples, and --show-total-period periods")),
    row(VIEWER, "--full-source-path -P --full-paths", Advice("`perfpipe report -k file,line` shows the full paths")),
    row(REPORT, "-I --show-info --header-only", Advice("`perfpipe report --header` begins with where and how the recording was made")),
    row(REPORT, "-G --inverted", Advice("`perfpipe report -g caller` starts call chains at the outermost caller")),
    row(REPORT, "-T --threads --tasks", Advice("`perfpipe report -k pid,tid,comm -n` has a row for each thread")),
    row(REPORT, "--stats", Advice("`perfpipe report -k '' -n` gives the samples of each event")),
    row(REPORT, "--mmaps", Advice("`perfpipe report -k pid,dso_path` lists the sampled files of each process")),
    row(REPORT, "--show-cpu-utilization", Advice("`perfpipe report -k comm,mode` splits user and kernel time")),
    row(REPORT, "--socket-filter", Advice("test the socket's CPUs, as in `pfilter 'cpu >= 0 and cpu <= 3' perfpipe.arrow | prender`")),
    row(REPORT, "-b --branch-stack", Advice("use the keys of branches: `-k symbol_from,symbol_to`")),
    row(REPORT, "--branch-history", Advice("use `-g branch`")),
    row(REPORT, "--mem-mode", Advice("use `-k mem_level,sym,data_sym,snoop --weigh-by weight`")),
    row(VIEWER, "--itrace --stitch-lbr --total-cycles --show-ref-call-graph --disable-order --pretty --ignore-vmlinux [X]", Lacking),
];
