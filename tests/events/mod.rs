//! Event syntax, and events of every kind, live.
