//! The file of display defaults.
