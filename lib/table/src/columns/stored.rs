//! The table of the columns that stages write. A new column is a row here, and the code that fills it.

use super::column::Quantity::{Bytes, Nanoseconds, Percent, Period};
use super::column::Role::{EventMeasure, Measure, Weight};
use super::column::TableKind::{Diff, Listing, Report};
use super::column::{Column, Kind, columns};

const STACKS: &str = "psample -g, or pimport of a recording with call chains";
const DATA: &str = "psample -d, or pimport of a recording with data addresses";
const LOADS: &str = "psample -d with a hardware event that samples loads or stores";
const TRACED: &str = "pannotate, of a recording with branch records";
const WITH_CALLEES: &str = "pannotate, of a recording with stacks";
const WAKERS: &str = "psample or pimport, with --wakers";
const RUNNING_THREADS: &str = "psample or pimport, with --latency";
const HEAP: &str = "psample --heap";
const PSYM: &str = "psym";

columns! {
    /// What a sample has besides its leaf frame.
    SAMPLE_COLUMNS by "psample or pimport" {
        /// The event that was really opened, named as perf does
        EVENT "event" Text .title("Event") .also_in(&[Report, Listing, Diff]);
        /// The samples that the row stands for. It is 0 for a loss, and for the later parts of a wait
        COUNT "count" Int64 .role(Weight) .title("Samples") .also_in(&[Report, Listing]);
        /// The summed periods of those samples
        PERIOD "period" Int64 .role(Weight) .of(Period) .title("Period") .also_in(&[Report, Listing]);
        /// Samples that were dropped
        LOST "lost" Int64 .role(Weight) .title("Lost") .also_in(&[Report, Listing]);
        /// Nanoseconds since the recording began
        TIME "time" Int64 .of(Nanoseconds) .title("Time");
        /// When the recording began. Null if a `perf.data` does not say
        STARTED "started" Timestamp .also_in(&[Report]);
        /// The process
        PID "pid" Int32 .title("Pid");
        /// The thread
        TID "tid" Int32 .title("Tid");
        /// The processor
        CPU "cpu" Int32 .title("CPU");
        /// The thread's name at that time
        COMM "comm" Text .title("Command");
        /// The sampled address in the process
        IP "ip" Address .title("IP");
        /// The call chain, leaf first. Only with call chains
        STACK "stack" Stack .by(STACKS) .also_in(&[Report, Diff]);
        /// Whether the stack ends before its root
        STACK_TRUNCATED "stack_truncated" Bool .by(STACKS) .also_in(&[Report, Diff]);
        /// Why the stack is truncated or may skip callers: `copy_size`, `depth_limit`,
        /// `no_frame_pointer`, `failed_step`, `skid` or `not_recorded`. A complete one can be `joined`,
        /// or have Python frames that were `read_late`
        STACK_FAULT "stack_fault" Text .by(STACKS) .also_in(&[Report]);
        /// From `psample`: the period that the kernel counted and no sample stands for
        UNSAMPLED "unsampled" Int64 .role(Weight) .of(Period) .title("Unsampled") .by("psample")
            .also_in(&[Report, Listing]);
        /// What `period` measures: `nanoseconds`, `bytes`, or null for a plain number
        UNIT "unit" Text .also_in(&[Report, Listing, Diff]);
    }
    /// The fields of a frame. The leaf's are also columns of the sample.
    FRAME_COLUMNS by "psample or pimport" {
        /// `user`, `kernel`, `hypervisor`, `guest` or `guest_user`
        MODE "mode" Text .title("Mode");
        /// The object's name, as perf prints it
        DSO "dso" Text .title("Shared Object") .also_in(&[Listing]);
        /// The object's path on the sampled machine. A byte that is not UTF-8 is written `\xe9`
        DSO_PATH "dso_path" Text;
        /// The object's build id, in lower-case hex
        BUILD_ID "build_id" Text .also_in(&[Listing]);
        /// Another identity of the object that `psym` checks, such as a hash
        FILE_ID "file_id" Text;
        /// End minus start of the one mapping, as in perf. For the kernel it is the text alone,
        /// where perf may add its data
        DSO_SIZE "dso_size" Int64 .of(Bytes) .title("DSO size");
        /// The offset in the file or vdso, from `_text` in the kernel (`_stext` if `dso_path` ends in
        /// that), from the load address in a
        /// module; the address itself in JIT code. A caller's is one before its return address
        DSO_OFFSET "dso_offset" Address;
        /// The address as objdump prints it. Null in a kernel that is named from kallsyms
        ADDRESS "address" Address .title("Address") .by(PSYM) .also_in(&[Listing]);
        /// The real, demangled symbol. A function known only from its unwind entry is `sub_1a2b0`,
        /// and code that stands for several identical functions is `NAME [folded]`
        SYM "sym" Text .title("Symbol") .by(PSYM) .also_in(&[Listing]);
        /// The distance from the start of `sym`
        SYM_OFFSET "sym_offset" Address .by(PSYM) .also_in(&[Listing]);
        /// The size of `sym` in bytes
        SYM_SIZE "sym_size" Int64 .of(Bytes) .title("Symbol size") .by(PSYM);
        /// The source function. The leaf's is the innermost. Without debug info it is `sym`
        FUNC "func" Text .title("Function") .by(PSYM) .also_in(&[Listing]);
        /// Whether `func` is inlined in `sym`
        INLINED "inlined" Bool .by(PSYM);
        /// The source file, as the compiler recorded it
        FILE "file" Text .by(PSYM) .also_in(&[Listing]);
        /// The source line
        LINE "line" Int32 .by(PSYM) .also_in(&[Listing]);
        /// From `psample`: `python`, `java`, `dotnet` or `javascript`. Null for native code
        LANGUAGE "language" Text .title("Language") .by("psample") .also_in(&[Listing]);
    }
    /// What a sample has only with some events and flags.
    OPTIONAL_COLUMNS by "psample or pimport" {
        /// With `-d`: the address of the data
        DATA_ADDR "data_addr" Address .by(DATA);
        /// With `-d`: the file that the data lies in, bss included, or `[heap]`, `[stack]` or `[anon]`
        DATA_DSO "data_dso" Text .title("Data Object") .by(DATA);
        /// With `-d`: that file's path on the sampled machine
        DATA_DSO_PATH "data_dso_path" Text .by(DATA);
        /// With `-d`: that file's build id
        DATA_BUILD_ID "data_build_id" Text .by(DATA);
        /// With `-d`: that file's `file_id`
        DATA_FILE_ID "data_file_id" Text .by(DATA);
        /// With `-d`: the offset in that file, counting on through the bss, or else the distance
        /// into the mapping
        DATA_OFFSET "data_offset" Address .by(DATA);
        /// With `-d`, from `psym`: the global variable that holds the address
        DATA_SYM "data_sym" Text .title("Data Symbol") .by("psym, after psample -d");
        /// With `-d`, from `psym`: the distance from the start of `data_sym`
        DATA_SYM_OFFSET "data_sym_offset" Address .by("psym, after psample -d");
        /// With `-d`, from hardware: the access's cost, mostly its latency in cycles
        WEIGHT "weight" Int64 .by(LOADS);
        /// With `-d`, from hardware: the kind of access, such as a load or a store
        MEM_OP "mem_op" Text .by(LOADS);
        /// With `-d`, from hardware: the level of memory that served the access
        MEM_LEVEL "mem_level" Text .title("Memory access") .by(LOADS);
        /// With `-d`, from hardware: what other cores' caches answered
        SNOOP "snoop" Text .by(LOADS);
        /// With `-d`, from hardware: the TLB that had the page
        TLB "tlb" Text .by(LOADS);
        /// With `-b`: the last taken branches, newest first. Each has the frames `from` and `to`,
        /// the bool `mispredicted` and the int64 `cycles`
        BRANCHES "branches" Branches .by("psample -b, or pimport of a recording with branch records");
        /// With `--off-cpu` or `--wall`: `running`, `blocked`, `preempted`, or with `--wakers` also `runnable`
        STATE "state" Text .title("State") .by("psample or pimport, with --off-cpu or --wall");
        /// With `raw_syscalls:*`: the name of the system call whose number is in `trace_id`
        SYSCALL "syscall" Text .by("a recording of raw_syscalls:sys_enter or raw_syscalls:sys_exit");
        /// On a hybrid CPU: the type of core
        PMU "pmu" Text .by("a recording on a hybrid CPU");
        /// In a recording of the whole system: the path of the thread's control group
        CGROUP "cgroup" Text .by("psample -a or -G, or pimport of `perf record --all-cgroups`");
        /// With waits, `--cmdline`, `--subprocesses` or `-u`: the process that started this one
        PPID "ppid" Int32 .title("Parent") .by("psample --cmdline");
        /// With `--cmdline`: the process's arguments, joined by spaces. Null if it ended before they were read
        CMDLINE "cmdline" Text .title("Command line") .by("psample --cmdline");
        /// With `--wakers`: the process that ended a blocked wait. Null for a timer or another interrupt
        WAKER_PID "waker_pid" Int32 .title("Waker pid") .by(WAKERS);
        /// With `--wakers`: its thread
        WAKER_TID "waker_tid" Int32 .title("Waker tid") .by(WAKERS);
        /// With `--wakers`: that thread's name
        WAKER_COMM "waker_comm" Text .title("Waker") .by(WAKERS);
        /// With `--wakers`: that thread's stack, leaf first
        WAKER_STACK "waker_stack" Stack .by(WAKERS) .also_in(&[Report]);
        /// With `--wakers`: whether no signal could end the wait, as when it is for a disk
        UNINTERRUPTIBLE "uninterruptible" Bool .title("Uninterruptible") .by(WAKERS);
        /// With `--latency`: how many of the target's threads were running. Null for a wait
        PARALLELISM "parallelism" Int32 .title("Parallelism") .by(RUNNING_THREADS);
        /// With `--latency`: `period` divided by `parallelism`, which is the sample's share of elapsed time
        LATENCY "latency" Int64 .of(Period) .title("Latency") .by(RUNNING_THREADS);
        /// With `--heap`: the bytes that were asked for
        SIZE "size" Int64 .of(Bytes) .title("Size") .by(HEAP);
        /// With `--heap`: nanoseconds until the block was freed. Null if it never was
        LIFETIME "lifetime" Int64 .of(Nanoseconds) .title("Lifetime") .by(HEAP);
    }
    /// What a count has besides its event, its weights and its unit.
    COUNT_COLUMNS by "pstat" {
        /// Which run of the command, from 1
        RUN "run" Int32 .title("Run");
        /// The part of the time for which the event had a counter, from 0 to 1. `period` is scaled up by
        /// it. Null if the machine lacks the event
        COUNTED_SHARE "counted_share" Float .title("Counted");
    }
    /// What an instruction has besides the fields of its frame and its weights.
    ANNOTATION_COLUMNS by "pannotate" {
        /// The text of the source line, when the file is found
        SOURCE_TEXT "source" Text;
        /// The instruction in full, as objdump prints it. Null if the code cannot be read
        RAW "raw" Text;
        /// The instruction simplified, with names for its operands
        TEXT "text" Text;
        /// What jumps call the instruction, if any lead to it or it heads a loop: `1e`, or `cold+1c`
        LABEL "label" Text;
        /// `next`, `jump`, `branch`, `call`, `return` or `stop`
        FLOW "flow" Text;
        /// The address that it leads to
        TARGET "target" Address;
        /// The symbol there, if that is another function
        TARGET_SYM "target_sym" Text;
        /// The `sym_offset` at which its basic block starts
        BLOCK "block" Address;
        /// The `sym_offset` of the header of its innermost loop. Null outside loops
        LOOP "loop" Address .title("Loop");
        /// The same for the loop around that one
        LOOP_PARENT "loop_parent" Address;
        /// How many loops it is in
        LOOP_DEPTH "loop_depth" Int32;
        /// The source lines of its innermost loop, as `split.c:19-20`, or as `main.rs:12 (iterator.rs:2646)`
        /// if it was inlined from another file. `pagg` carries it along with `loop`
        LOOP_LINES "loop_lines" Text .title("Loop lines");
        /// What the names of variables in `text` stand for, as `count = %rdi`, separated by `; `
        LEGEND "legend" Text;
        /// Why the code cannot be read
        CODE_FAULT "code_fault" Text;
        /// The event's total period in the input, so that shares stay true when functions are left
        /// out or tables are joined. It does not add
        EVENT_PERIOD "event_period" Int64 .of(Period);
        /// With branch records: how often the instruction was traced
        EXECUTED "executed" Int64 .by(TRACED);
        /// With branch records: how often it then jumped
        TAKEN "taken" Int64 .by(TRACED);
        /// With branch records: the mean trips through its innermost loop. `pagg` carries it along
        /// with `loop`
        LOOP_TRIPS "loop_trips" Float .title("Trips") .by(TRACED);
        /// A hash of the input's samples, which tells joined tables apart
        SAMPLES_ID "samples_id" Text;
        /// With stacks: the samples taken in what it called, or in the kernel on its behalf. A sample
        /// counts once for each function, at its outermost frame, and not for that of its leaf
        CALLEE_COUNT "callee_count" Int64 .role(Measure) .title("Callee samples") .by(WITH_CALLEES);
        /// With stacks: their summed periods
        CALLEE_PERIOD "callee_period" Int64 .role(Measure) .of(Period) .title("Callees") .by(WITH_CALLEES);
        /// With stacks: the functions that were sampled below it, heaviest first, as a JSON list of
        /// objects with `sym`, `dso`, `count` and `period`
        CALL_TARGETS "call_targets" Text .by(WITH_CALLEES);
        /// The member that its memory operand reads or writes, as `Type.member`, if that is certain
        FIELD "field" Text .title("Field");
        /// The width of the widest packed arithmetic in its innermost loop, and 0 if that is scalar.
        /// `pagg` carries it along with `loop`
        LOOP_VECTOR_BITS "loop_vector_bits" Int32 .title("Vector bits");
        /// For code that was inlined from another file: the file of `sym`
        INLINED_AT_FILE "inlined_at_file" Text;
        /// The innermost line of that file that it was inlined into
        INLINED_AT_LINE "inlined_at_line" Int32;
        /// The text of that line
        INLINED_AT_SOURCE "inlined_at_source" Text;
    }
    /// The measures of a diff.
    DIFF_COLUMNS by "pdiff" {
        /// The key's samples before: the mean of the runs, rounded
        BEFORE_COUNT "before_count" Int64 .role(Measure) .title("Samples before");
        /// Their summed periods
        BEFORE_PERIOD "before_period" Int64 .role(Measure) .of(Period) .title("Before");
        /// The key's samples after
        AFTER_COUNT "after_count" Int64 .role(Measure) .title("Samples after");
        /// Their summed periods
        AFTER_PERIOD "after_period" Int64 .role(Measure) .of(Period) .title("After");
        /// The change in percent of the total before, or with `--normalize` the change of the share
        /// in points. Null for an event that only came after
        DELTA "delta" Float .role(Measure) .of(Percent) .title("Delta");
        /// Whether the change is beyond the variance between runs. Null without two runs a side
        SIGNIFICANT "significant" Bool .role(Measure) .title("Significant");
        /// The event's total period before
        BEFORE_TOTAL "before_total" Int64 .role(EventMeasure) .of(Period);
        /// The event's total period after
        AFTER_TOTAL "after_total" Int64 .role(EventMeasure) .of(Period);
        /// `significant`, for the change of that total
        TOTAL_SIGNIFICANT "total_significant" Bool .role(EventMeasure);
        /// With `--children`: marks the summary row of each key, which has the inclusive weights
        /// and no stack
        CHILDREN_ROW "children_row" Bool .role(Measure);
        /// The event's unsampled period before, if a run has any
        BEFORE_UNSAMPLED "before_unsampled" Int64 .role(EventMeasure) .of(Period);
        /// The event's unsampled period after
        AFTER_UNSAMPLED "after_unsampled" Int64 .role(EventMeasure) .of(Period);
    }
    /// The measures that a report adds to the weights.
    REPORT_COLUMNS by "pagg --children" {
        /// `period` in percent of the event's. If some periods are negative, the total is their sum
        /// without signs, as in pprof
        OVERHEAD "overhead" Float .role(Measure) .of(Percent) .title("Overhead") .by("pagg");
        /// With `--children`: the samples that have the key anywhere in their stacks
        CHILDREN_COUNT "children_count" Int64 .role(Measure) .title("Children samples");
        /// With `--children`: their summed periods
        CHILDREN_PERIOD "children_period" Int64 .role(Measure) .of(Period) .title("Children period");
        /// With `--children`: `children_period` in percent of the event's period
        CHILDREN_OVERHEAD "children_overhead" Float .role(Measure) .of(Percent) .title("Children");
    }
}
