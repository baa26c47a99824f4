//! `pview` in a pseudo-terminal.
