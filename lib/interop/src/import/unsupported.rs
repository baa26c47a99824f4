//! Formats that are recognized and not read, each with a way to get one that is.

use anyhow::bail;

use super::head::Head;
use super::importer::Importer;
use super::json::has_key;

pub(super) const IMPORTER: Importer = Importer {
    name: "a format that is not read",
    recognizes: |head| find(head).is_some(),
    open: |stream, _| match find(&stream.head) {
        Some((format, remedy)) => bail!("this is {format}, which perfpipe does not read; {remedy}"),
        None => unreachable!("it was recognized"),
    },
    yields_to_tables: false,
};

const BY_SPEEDSCOPE: &str = "open it in speedscope, and import the file that its Export writes";
const BY_PPROF: &str = "convert it with `pprof -proto PROGRAM FILE > profile.pb.gz`";

/// The format's name, and the remedy.
fn find(head: &Head) -> Option<(&'static str, &'static str)> {
    let starts = |start: &[u8]| head.bytes.starts_with(start);
    let has_line = |start: &[u8]| head.lines().any(|it| it.trim_ascii_start().starts_with(start));
    // Its header is the words 0, 3 and 0, of 32 or 64 bits.
    let is_gperftools = starts([0, 3, 0].map(u64::to_le_bytes).as_flattened())
        || starts([0, 3, 0].map(u32::to_le_bytes).as_flattened());
    Some(if starts(b"FLR\0") {
        (
            "a Java Flight Recorder file",
            "convert it with async-profiler's `jfrconv -o collapsed FILE out.folded`",
        )
    } else if is_gperftools {
        ("a gperftools CPU profile", BY_PPROF)
    } else if starts(b"heap profile:") {
        ("a gperftools heap profile", BY_PPROF)
    } else if starts(b"heap_v2/") {
        ("a jemalloc heap profile", "convert it with `jeprof --collapsed PROGRAM FILE`")
    } else if starts(b"# callgrind format") || has_line(b"events: ") && has_line(b"cmd: ") {
        ("a callgrind or cachegrind file", BY_SPEEDSCOPE)
    } else if starts(b"Nettrace") {
        ("a .NET trace", "convert it with `dotnet-trace convert --format speedscope FILE`")
    } else if has_key(head, "meta", "{") && has_key(head, "interval", "") {
        (
            "a Firefox Profiler file",
            "import the perf.data that it was made from, or convert it to folded stacks with the \
             jq line in docs/other-tools.md",
        )
    } else if has_key(head, "traceEvents", "[")
        || has_key(head, "ph", "\"") && has_key(head, "ts", "")
    {
        ("a Chrome trace", BY_SPEEDSCOPE)
    } else if has_key(head, "head", "{") && has_key(head, "selfSize", "") {
        ("a V8 heap profile", BY_SPEEDSCOPE)
    } else if has_key(head, "type", "\"attached_probes\"") {
        ("bpftrace's JSON", "run bpftrace without `-f json`")
    } else if has_line(b"waker: ") || has_line(b"target: ") && has_line(b"Tracing blocked time") {
        ("the text of bcc's wakeuptime or offwaketime", "run the tool with `-f` for folded stacks")
    } else {
        return None;
    })
}
