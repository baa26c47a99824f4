//! The numbers that the kernel knows an event by.

use anyhow::Result;
use perf_event_open::event::bp::{Breakpoint, Len, Type};
use perf_event_open::event::dp::DynamicPmu;
use perfpipe_perf::generic::{
    self, BREAKPOINT, CYCLES, EVENTS, HARDWARE_CACHE, SOFTWARE, TRACEPOINT,
};

use super::cache;

/// The bits of `bp_type`.
pub(crate) const BREAK_ON_READ: u32 = 1;
pub(crate) const BREAK_ON_WRITE: u32 = 2;
pub(crate) const BREAK_ON_EXECUTE: u32 = 4;

/// The fields of a `perf_event_attr` that say what is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventCode {
    pub kind: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
    pub bp_type: u32,
}

impl EventCode {
    pub fn new((kind, config): (u32, u64)) -> Self {
        Self { kind, config: [config, 0, 0], bp_type: 0 }
    }

    pub fn is_hardware(&self) -> bool {
        ![SOFTWARE, TRACEPOINT, BREAKPOINT].contains(&self.kind)
    }

    /// On a hybrid CPU the upper half of a generic event's `config` names the core type.
    pub fn is_cycles(&self) -> bool {
        (self.kind, self.config[0] & u64::from(u32::MAX)) == CYCLES
    }

    /// Any kind of page fault, or a fault of alignment or emulation.
    pub fn is_fault(&self) -> bool {
        generic::is_fault(self.kind, self.config[0])
    }

    pub fn is_clock(&self) -> bool {
        generic::is_clock(self.kind, self.config[0])
    }

    /// An event that has the same numbers on every machine.
    pub(crate) fn generic(name: &str) -> Result<Option<Self>> {
        let named = EVENTS.iter().find(|event| event.2.contains(&name));
        Ok(match named {
            Some(&(kind, config, _)) => Some(Self::new((kind, config))),
            None => cache::config(name)?.map(|config| Self::new((HARDWARE_CACHE, config))),
        })
    }

    pub fn as_pmu_event(&self) -> DynamicPmu {
        let [config, config1, config2] = self.config;
        DynamicPmu { ty: self.kind, config, config1, config2, config3: 0 }
    }

    /// The same numbers in the only form in which `perf-event-open` takes a `bp_type`.
    pub(crate) fn breakpoint(&self) -> Option<Breakpoint> {
        let lengths = [Len::_1, Len::_2, Len::_3, Len::_4, Len::_5, Len::_6, Len::_7, Len::_8];
        let length = lengths.into_iter().zip(1..).find(|it| it.1 == self.config[2])?.0;
        let ty = match self.bp_type {
            0 => return None,
            BREAK_ON_READ => Type::R(length),
            BREAK_ON_WRITE => Type::W(length),
            BREAK_ON_EXECUTE => Type::X,
            _ => Type::Rw(length),
        };
        Some(Breakpoint { ty, addr: self.config[1] })
    }
}
