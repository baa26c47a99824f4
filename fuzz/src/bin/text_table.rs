#![no_main]

perfpipe_fuzz::target!(TEXT_TABLE);
