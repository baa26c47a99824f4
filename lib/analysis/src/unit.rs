//! What the period of an event measures. A table has no units, so the event's name must tell.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    Bytes,
    Events,
}

impl Unit {
    pub fn of(event: &str) -> Self {
        match event.split([':', '/']).next().unwrap_or(event) {
            "cpu" if event.contains('/') => Unit::Events,
            "cpu-clock" | "task-clock" | "off-cpu" | "wall" | "cpu" | "delay" => Unit::Nanoseconds,
            "space" | "alloc_space" | "inuse_space" => Unit::Bytes,
            _ => Unit::Events,
        }
    }
}
