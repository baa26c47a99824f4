#![no_main]

perfpipe_fuzz::target!(PERF_MAP);
