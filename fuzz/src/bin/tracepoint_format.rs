#![no_main]

perfpipe_fuzz::target!(TRACEPOINT_FORMAT);
