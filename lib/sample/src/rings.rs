//! One ring buffer for each CPU, which all counters on that CPU write to.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Error, Result, anyhow};
use perf_event_open::config::{Cpu, Proc, WakeUpOn};
use perf_event_open::count::Counter;
use perf_event_open::sample::Sampler;
use perfpipe_counters::{
    CallGraph, CounterOptions, EventSpec, Group, OpenAttempt, Rate, explain, is_denial, open_dummy,
    proc,
};
use perfpipe_perf::{Endian, Header};
use perfpipe_runtimes::Capturer;
use rustix::param::page_size;

use crate::captures::Captures;

/// The bytes of one ring, and of all together. They are locked in memory.
const MIN_RING: usize = 512 << 10;
const MAX_RING: usize = 32 << 20;
const ALL_RINGS: usize = 512 << 20;

/// About what a sample with a call chain and all registers takes.
pub(crate) const RECORD_WITHOUT_COPY: usize = 512;

/// That of the sampled CPUs' rings.
#[derive(Clone, Copy)]
pub(crate) struct RingSize {
    pub bytes: usize,
    /// Whether the locked-memory quota had no room for more.
    pub is_limited: bool,
}

/// A ring belongs to a non-sampling counter on this process, so it outlives any sampled thread.
pub(crate) struct Ring {
    pub cpu: u32,
    pub owner: Counter,
    /// Whether its last records may have filled it. It reports a loss only with the next one.
    pub may_hide_a_loss: bool,
    /// Whether it was over two thirds full when it was last emptied.
    pub was_crowded: bool,
    /// Records that were taken out of it before its shard's thread began.
    pub early: Vec<u8>,
    captures: Option<Captures>,
    bytes: usize,
    sampler: Sampler,
}

/// The way into a ring, while another thread empties it.
pub(crate) struct RingOutput {
    pub cpu: u32,
    owner: File,
}

impl Ring {
    /// Opens the rings of the sampled CPUs, as large as the locked-memory quota has room for, and
    /// then those of the others, which get only records about processes.
    pub fn open_all(
        sampled: &[u32],
        online: &[u32],
        options: &CounterOptions,
        groups: &[Group],
    ) -> Result<(Vec<Ring>, RingSize)> {
        let mut cpus = online.to_vec();
        cpus.sort_by_key(|cpu| !sampled.contains(cpu));
        let (wanted, smallest) = sizes(groups, sampled.len());
        let mut bytes = wanted;
        loop {
            let map = |&cpu: &u32| -> Result<io::Result<Ring>> {
                let bytes = if sampled.contains(&cpu) { bytes } else { bytes.min(MIN_RING) };
                let mut opts = options.non_sampling();
                opts.wake_up.on = WakeUpOn::Bytes(bytes as u32 / 4);
                let owner = open_dummy((Proc::CURRENT, Cpu(cpu)), &opts)
                    .map_err(|error| explain(&error, OpenAttempt { event: None, task: Some(0) }))?;
                let sampler = owner.sampler((bytes / page_size()).ilog2() as u8);
                Ok(sampler.map(|sampler| Ring {
                    cpu,
                    owner,
                    may_hide_a_loss: false,
                    was_crowded: false,
                    early: Vec::new(),
                    captures: None,
                    bytes,
                    sampler,
                }))
            };
            match cpus.iter().map(map).collect::<Result<io::Result<Vec<Ring>>>>()? {
                Ok(rings) => return Ok((rings, RingSize { bytes, is_limited: bytes < wanted })),
                Err(error) => {
                    let too_large = is_denial(&error) || error.raw_os_error() == Some(libc::ENOMEM);
                    if !too_large || bytes <= smallest {
                        return Err(ring_error(&error));
                    }
                    bytes /= 2;
                }
            }
        }
    }

    /// Has the programs of the capturer write to it too.
    pub fn take_captures(
        &mut self,
        capturer: &Capturer,
        options: &CounterOptions,
    ) -> io::Result<()> {
        let captures = Captures::open(self.cpu, options)?;
        self.output()?.receive(&captures.counter)?;
        capturer.set_output(self.cpu, self.captures.insert(captures).counter.file())
    }

    /// Gives `visit` each record with its capture, but no more than the ring holds: one that fills as fast as it is
    /// read must not keep the others waiting.
    #[inline]
    pub fn empty(&mut self, mut visit: impl FnMut(Header, &[u8], &[u8])) {
        let early = std::mem::take(&mut self.early);
        records(&early).for_each(|(header, record)| visit(header, record, &[]));
        let Some(iter) = self.sampler.iter() else { return };
        let (mut iter, mut allowance) = (iter.into_cow(), self.bytes);
        while allowance > 0
            && let Some(record) = iter.lending_next()
            && let Some(header) = Header::parse(record.as_raw(), Endian::Native)
        {
            allowance = allowance.saturating_sub(header.size);
            let record = record.as_raw();
            if let Some(capture) =
                self.captures.as_mut().map_or(Some(&[][..]), |it| it.pair(header, record))
            {
                visit(header, record, capture);
            }
        }
        self.was_crowded = allowance <= self.bytes / 3;
        // No record takes more than half a ring.
        if allowance < self.bytes {
            self.may_hide_a_loss = allowance <= self.bytes / 2;
        }
    }

    pub fn output(&self) -> io::Result<RingOutput> {
        Ok(RingOutput { cpu: self.cpu, owner: self.owner.file().try_clone()? })
    }
}

impl RingOutput {
    /// Sends the counter's records to this ring.
    pub fn receive(&self, counter: &Counter) -> io::Result<()> {
        const SET_OUTPUT: libc::Ioctl = libc::_IO(b'$' as u32, 5);
        let (from, to) = (counter.file().as_raw_fd(), self.owner.as_raw_fd());
        // SAFETY: both descriptors are open, and this request takes a descriptor, not a pointer.
        match unsafe { libc::ioctl(from, SET_OUTPUT, to) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Those that lie one after the other in these bytes.
pub(crate) fn records(mut bytes: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let header = Header::parse(bytes, Endian::Native)?;
        Some((header, bytes.split_off(..header.size)?))
    })
}

fn ring_error(error: &io::Error) -> Error {
    if !is_denial(error) && error.raw_os_error() != Some(libc::ENOMEM) {
        return anyhow!("cannot map a ring buffer: {error}");
    }
    anyhow!(
        "the locked-memory quota has no room for a ring buffer; stop other profilers, or raise \
         `ulimit -l` or kernel.perf_event_mlock_kb (now {})",
        proc::setting::<u64>("perf_event_mlock_kb").unwrap_or(0)
    )
}

/// How many samples a second an event may give on one CPU.
pub(crate) fn peak_rate(event: &EventSpec) -> usize {
    const BURST: usize = 50_000;
    let is_steady = event.code.is_clock() || event.code.is_hardware();
    match event.terms.rate {
        None => 0,
        Some(Rate::Frequency(hertz)) if is_steady => hertz as usize,
        Some(Rate::Frequency(hertz)) => BURST.max(hertz as usize),
        Some(Rate::Period(time)) if event.code.is_clock() => {
            (1_000_000_000 / time.max(10_000)) as usize
        }
        Some(Rate::Period(1)) if !event.switches && !event.is_for_waits => 5 * BURST,
        Some(Rate::Period(_)) => BURST,
    }
}

/// The size to try first, and the least that is of use.
fn sizes(groups: &[Group], cpus: usize) -> (usize, usize) {
    // The first holds half a second of samples. A copy that is chosen by need is mostly an eighth
    // of its largest size, or less, and can be lowered to fit.
    let record = |event: &EventSpec| {
        let fields = if event.format.is_some() { 64 } else { 0 };
        let branches = if event.branches().is_some() { 768 } else { 0 };
        let rest = match event.call_graph() {
            None => 64,
            Some(CallGraph::FramePointers | CallGraph::Lbr) => 1024,
            Some(CallGraph::Auto(size)) => 1024.max(size as usize / 8),
            Some(CallGraph::Dwarf(size)) => RECORD_WITHOUT_COPY + size as usize,
        };
        fields + branches + rest
    };
    let events = || groups.iter().flat_map(|group| &group.members);
    let bytes = events().map(|event| record(event).saturating_mul(peak_rate(event) / 2));
    let wanted = bytes.fold(0, usize::saturating_add).min(MAX_RING).next_power_of_two();
    let share = ALL_RINGS / cpus.next_power_of_two();
    let largest = events().map(record).max().unwrap_or(0);
    (wanted.min(share).max(MIN_RING), (2 * largest).next_power_of_two().max(page_size()))
}

#[cfg(test)]
mod tests {
    use perfpipe_counters::Catalog;

    use super::*;

    #[test]
    fn the_rings_of_a_large_host_stay_within_their_total() {
        let catalog = Catalog::with_sysfs("/nowhere");
        let groups = catalog.parse("cpu-clock/freq=4000,call-graph=dwarf/").unwrap();
        let mebibytes = [2, 16, 17, 96, 128].map(|cpus| sizes(&groups, cpus).0 >> 20);
        assert_eq!(mebibytes, [32, 32, 16, 4, 4]);
    }
}
