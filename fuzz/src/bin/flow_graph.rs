#![no_main]

perfpipe_fuzz::target!(FLOW_GRAPH);
