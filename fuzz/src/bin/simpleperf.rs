#![no_main]

perfpipe_fuzz::target!(SIMPLEPERF);
