//! What a recording says about itself: its events, its machine, and the build ids of its files.

use std::sync::Arc;

use foldhash::HashMap;

use super::coverage::CpuCoverage;
use super::names::{default_name, make_unique};
use super::simpleperf::{EmbeddedFiles, event_names};
use super::tracing::add_formats;
use super::user_kind;
use crate::attr::Attr;
use crate::cursor::{Cursor, Endian};
use crate::events::{Event, Events, OFF_CPU_TOTALS_TIME};
use crate::generic;
use crate::record::{Backing, Header, Mode};

/// The `HEADER_*` features that are read.
mod feature {
    pub const TRACING_DATA: u64 = 1;
    pub const BUILD_ID: u64 = 2;
    pub const HOSTNAME: u64 = 3;
    pub const OSRELEASE: u64 = 4;
    pub const VERSION: u64 = 5;
    pub const ARCH: u64 = 6;
    pub const NRCPUS: u64 = 7;
    pub const CPUDESC: u64 = 8;
    pub const EVENT_DESC: u64 = 12;
    pub const PMU_MAPPINGS: u64 = 16;
    pub const SAMPLE_TIME: u64 = 21;
    pub const DIR_FORMAT: u64 = 24;
    pub const CPU_PMU_CAPS: u64 = 28;
    pub const CLOCK_DATA: u64 = 29;
    pub const PMU_CAPS: u64 = 31;
    /// simpleperf's.
    pub const FILE: u64 = 128;
    pub const META_INFO: u64 = 129;
    pub const FILE2: u64 = 132;
}

#[derive(Default)]
pub struct Metadata {
    pub events: Events,
    pub build_ids: HashMap<String, String>,
    /// The path and build id of the kernel's image.
    pub kernel: Option<(String, String)>,
    pub host: Option<String>,
    pub release: Option<String>,
    /// The version of perf.
    pub version: Option<String>,
    pub cpu: Option<String>,
    pub embedded_files: Option<Arc<EmbeddedFiles>>,
    /// The time of the last sample.
    pub last_time: Option<u64>,
    pub arch: Option<String>,
    pub branch_depth: Option<usize>,
    coverage: CpuCoverage,
    /// The pieces so far of a record of simpleperf's that is over 64 KiB long.
    split_record: Vec<u8>,
    /// The name of each type of event.
    pmus: HashMap<u32, String>,
    /// One moment in the records' clock, and in nanoseconds since 1970.
    pub clock: Option<(u64, u64)>,
    /// Whether the samples are in `data.N` files beside this one.
    pub(super) is_folder: bool,
}

impl Metadata {
    pub(super) fn new(endian: Endian) -> Self {
        let mut metadata = Self::default();
        (metadata.events.endian, metadata.events.are_imported) = (endian, true);
        metadata
    }

    pub(super) fn add_event(&mut self, attr: &[u8], ids: &[u8]) -> Option<()> {
        let endian = self.events.endian;
        let attr = Attr::parse(attr, endian)?;
        let ids = Cursor::new(ids, endian).words(ids.len() as u64 / 8)?;
        let name = default_name(&attr);
        self.events.add(Event { name, attr, ..Default::default() }, ids.iter());
        Some(())
    }

    /// Takes what a record of perf's own holds. In pipe mode these stand in for the header.
    pub(super) fn read_record(&mut self, header: Header, mut body: Cursor) -> Option<()> {
        match header.kind {
            user_kind::ATTR => {
                let size = Cursor { bytes: body.bytes.get(4..)?, ..body }.u32()? as usize;
                let (attr, ids) = body.bytes.split_at_checked(size.max(Attr::MIN_SIZE))?;
                self.add_event(attr, ids)?;
            }
            user_kind::EVENT_TYPE => {
                self.name_events(generic::TRACEPOINT, body.u64()?, &body.text())
            }
            user_kind::SIMPLEPERF_SPLIT => self.split_record.extend(body.bytes),
            user_kind::SIMPLEPERF_SPLIT_END => {
                let record = std::mem::take(&mut self.split_record);
                let kind = Header::parse(&record, body.endian)?.kind;
                if [user_kind::TRACING_DATA, user_kind::SIMPLEPERF_TRACING_DATA].contains(&kind) {
                    self.read_tracing_data(record.get(Header::SIZE + 4..)?);
                }
            }
            user_kind::SIMPLEPERF_EVENT_ID => {
                for _ in 0..body.u64()? {
                    self.events.add_id(body.u64()? as usize, body.u64()?);
                }
            }
            user_kind::EVENT_UPDATE => {
                const NAME: u64 = 2;
                if body.u64()? == NAME
                    && let Some(index) = self.events.with_id(body.u64()?)
                {
                    self.events.list[index].name = body.text().into();
                }
            }
            user_kind::BUILD_ID => self.read_build_id(header, body)?,
            user_kind::ID_INDEX => self.coverage.read_index(body)?,
            user_kind::FEATURE => self.read_feature(body.u64()?, body)?,
            _ => {}
        }
        Some(())
    }

    fn name_events(&mut self, kind: u32, config: u64, name: &str) {
        let events = self.events.list.iter_mut();
        for event in events.filter(|it| (it.attr.kind, it.attr.config) == (kind, config)) {
            event.name = name.into();
        }
    }

    pub(super) fn wants_feature(feature: u64) -> bool {
        use feature::*;
        [
            TRACING_DATA,
            BUILD_ID,
            HOSTNAME,
            OSRELEASE,
            SAMPLE_TIME,
            ARCH,
            NRCPUS,
            EVENT_DESC,
            PMU_MAPPINGS,
            DIR_FORMAT,
            CPU_PMU_CAPS,
            CLOCK_DATA,
            PMU_CAPS,
            VERSION,
            CPUDESC,
            FILE,
            META_INFO,
            FILE2,
        ]
        .contains(&feature)
    }

    pub(super) fn read_feature(&mut self, feature: u64, mut body: Cursor) -> Option<()> {
        match feature {
            feature::TRACING_DATA => add_formats(&mut self.events, body)?,
            feature::BUILD_ID => {
                while let Some(header) = Header::parse(body.bytes, body.endian) {
                    let entry = body.take(header.size as u64)?.get(Header::SIZE..)?;
                    self.read_build_id(header, Cursor::new(entry, body.endian))?;
                }
            }
            feature::OSRELEASE => self.release = Some(body.counted_text()?.into()),
            feature::HOSTNAME => self.host = Some(body.counted_text()?.into()),
            feature::VERSION => self.version = body.counted_text().map(Into::into),
            feature::CPUDESC => self.cpu = body.counted_text().map(Into::into),
            feature::FILE | feature::FILE2 => {
                let files = EmbeddedFiles::parse(body, feature == feature::FILE2)?;
                self.embedded_files = Some(files.into());
            }
            feature::META_INFO => {
                for (name, kind, config) in event_names(body) {
                    self.name_events(kind, config, &name);
                }
            }
            feature::SAMPLE_TIME => {
                self.last_time = body.words(2)?.get(1).filter(|&it| it < OFF_CPU_TOTALS_TIME)
            }
            feature::ARCH => self.arch = Some(body.counted_text()?.into()),
            feature::NRCPUS => self.coverage.read_count(body)?,
            feature::EVENT_DESC => self.read_event_names(body)?,
            feature::DIR_FORMAT => self.is_folder = true,
            feature::PMU_MAPPINGS => {
                for _ in 0..body.u32()? {
                    self.pmus.insert(body.u32()?, body.counted_text()?.into());
                }
            }
            feature::CPU_PMU_CAPS => self.read_capabilities(&mut body)?,
            feature::PMU_CAPS => {
                for _ in 0..body.u32()? {
                    self.read_capabilities(&mut body)?;
                    let _pmu = body.counted_text()?;
                }
            }
            feature::CLOCK_DATA => {
                let (_version_and_clock, wall, own) = (body.u64()?, body.u64()?, body.u64()?);
                self.clock = Some((own, wall));
            }
            _ => {}
        }
        Some(())
    }

    fn read_capabilities(&mut self, body: &mut Cursor) -> Option<()> {
        for _ in 0..body.u32()? {
            let (name, value) = (body.counted_text()?, body.counted_text()?);
            if name == "branches" {
                self.branch_depth = value.parse().ok();
            }
        }
        Some(())
    }

    fn read_event_names(&mut self, mut body: Cursor) -> Option<()> {
        let (count, attr_size) = (body.u32()?, body.u32()?);
        for position in 0..count as usize {
            body.take(attr_size.into())?;
            let (ids, name) = (body.u32()?, body.counted_text()?);
            let index = body.words(ids.into())?.get(0).and_then(|id| self.events.with_id(id));
            if let Some(event) = self.events.list.get_mut(index.unwrap_or(position)) {
                event.name = name.into();
            }
        }
        Some(())
    }

    fn read_build_id(&mut self, header: Header, mut body: Cursor) -> Option<()> {
        const HAS_SIZE: u16 = 1 << 15;
        let (_pid, field) = (body.i32()?, body.take(24)?);
        let size = if header.misc & HAS_SIZE == 0 { 20 } else { usize::from(field[20]).min(20) };
        let (path, build_id) = (body.path().into_owned(), Backing::hex(&field[..size]));
        let is_module =
            path.contains(".ko") || path.starts_with('[') && !path.starts_with("[kernel.");
        match header.mode() {
            _ if field[..size].iter().all(|&byte| byte == 0) => {}
            Mode::Guest | Mode::GuestUser => {}
            Mode::Kernel if !is_module && !path.starts_with("bpf_") => {
                self.kernel.get_or_insert((path, build_id));
            }
            _ => drop(self.build_ids.insert(path, build_id)),
        }
        Some(())
    }

    /// Takes the tracing data of a recording in pipe mode, if there is any.
    pub(super) fn read_tracing_data(&mut self, bytes: &[u8]) {
        let body = Cursor::new(bytes, self.events.endian);
        if !bytes.is_empty() && add_formats(&mut self.events, body).is_none() {
            log::warn!("the tracing data is damaged; fields of tracepoints may be missing");
        }
    }

    /// Gives the events their final names.
    pub(super) fn finish_names(&mut self) {
        make_unique(&mut self.events.list, &self.pmus);
    }

    /// How many CPUs report their context switches and how many are online, if some report none.
    pub fn partial_switch_coverage(&self) -> Option<(usize, usize)> {
        self.coverage.partial(&self.events)
    }

    /// Whether the kernel is known to be older than this version.
    pub fn predates(&self, version: (u32, u32)) -> bool {
        let release = self.release.as_deref().unwrap_or_default();
        let mut numbers = release.split(['.', '-']).map_while(|it| it.parse::<u32>().ok());
        numbers.next().zip(numbers.next()).is_some_and(|own| own < version)
    }
}
