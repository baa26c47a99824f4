//! Estimates when a record was made, to compare that with the dates of files. Only a recording with
//! `-k` says so itself. Dates are since 1970.

use std::fs;
use std::time::{Duration, SystemTime};

use perfpipe_perf::Metadata;
use rustix::time::{ClockId, clock_gettime};

/// The scheduler's clock, which perf uses, starts a little apart from the monotonic one, and drifts
/// from it by at most one part in this many.
const OFFSET: Duration = Duration::from_millis(20);
const DRIFT: u32 = 20_000;

/// In bytes, at least.
const COPIED_IN_A_MILLISECOND: u64 = 500_000;

fn date(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// When a recording's file was made, and last written. Those of a copy are later.
#[derive(Clone, Copy)]
pub(super) struct FileDates {
    began: Option<Duration>,
    ended: Duration,
}

impl FileDates {
    pub fn of(file: &fs::Metadata) -> Option<Self> {
        let ended = date(file.modified().ok().filter(|_| file.is_file())?);
        // A file that was written in no time is a copy, and tells nothing of the recording's start.
        let copying = Duration::from_millis(50 + file.len() / COPIED_IN_A_MILLISECOND);
        let began = file.created().ok().map(date).filter(|&began| began + copying <= ended);
        Some(Self { began, ended })
    }
}

pub(super) struct WallClock {
    written: Option<FileDates>,
    /// The date of the time 0, if the recording says.
    zero: Option<Duration>,
    /// That of this machine's monotonic clock. After a reboot or a suspension it is later than then.
    boot: Duration,
    last_time: Option<u64>,
    pub is_this_machine: bool,
}

impl WallClock {
    pub fn new(metadata: &Metadata, written: Option<FileDates>) -> Self {
        let uptime = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self {
            written,
            zero: metadata.clock.map(|(own, wall)| Duration::from_nanos(wall.saturating_sub(own))),
            boot: date(SystemTime::now()).saturating_sub(uptime),
            last_time: metadata.last_time,
            is_this_machine: metadata.host == Some(name),
        }
    }

    /// No record is later. A pipe may still be being written.
    pub fn ended(&self) -> Duration {
        self.written.map_or_else(|| date(SystemTime::now()), |it| it.ended)
    }

    /// Whether the recording has ended.
    pub fn is_over(&self) -> bool {
        self.written.is_some()
    }

    fn rest_after(&self, time: u64) -> Duration {
        Duration::from_nanos(self.last_time.unwrap_or(0).saturating_sub(time))
    }

    /// A date, and how far the truth may be from it. If it is further, the truth is earlier.
    fn estimate(&self, time: u64) -> (Duration, Duration) {
        let since_zero = Duration::from_nanos(time);
        if let Some(zero) = self.zero {
            return (zero + since_zero, OFFSET);
        }
        let from_end = self.ended().saturating_sub(self.rest_after(time));
        (from_end.min(self.boot + since_zero), OFFSET + since_zero / DRIFT)
    }

    /// A date by which the record had been made.
    pub fn latest(&self, time: u64) -> Duration {
        let (date, error) = self.estimate(time);
        // The file was last written after the last record, however far the clocks have drifted.
        let rest = self.rest_after(time);
        let date = (date + error).min(self.ended().saturating_sub(rest) + OFFSET + rest / DRIFT);
        let began = self.written.and_then(|it| it.began).unwrap_or_default();
        if time == 0 { self.ended() } else { date.max(began).min(self.ended()) }
    }

    /// A date that is not after the record, nor after the start of the recording.
    pub fn earliest(&self, time: u64) -> Duration {
        let (date, error) = self.estimate(time);
        let began = self.written.and_then(|it| it.began);
        let began = began.filter(|&began| time == 0 || began < date).unwrap_or(date);
        began.saturating_sub(error)
    }

    /// When the machine started, if it has not been restarted since the recording.
    pub fn boot(&self) -> Option<Duration> {
        let boot = date(SystemTime::now())
            .checked_sub(clock_gettime(ClockId::Boottime).try_into().ok()?)?;
        Some(boot).filter(|&boot| self.is_this_machine && boot < self.ended())
    }
}
