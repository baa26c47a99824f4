//! Builds a row from a sample's line and the frames under it.

use foldhash::HashMap;
use perfpipe_binary::escape_invalid;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::{RecordBatch, Unit};

use super::dialect::Dialect;
use super::frame::{PrintedFrame, SourceLine, split_rest};
use super::header::{Header, core_type_of, words};
use crate::import::batch::{BatchBuilder, SampleRow};
use crate::import::frames::{Frame, FrameTable};
use crate::import::lines::decimal;
use crate::names::SAMPLES;

/// The column for what perf printed between the event and the frame.
const TRACE: &str = "trace";

const DEEPEST_INLINING: usize = 64;

/// The text that a field had last, with its id. The next sample most often has the same.
struct CachedText {
    text: Vec<u8>,
    id: u32,
}

impl CachedText {
    fn new(text: &[u8], frames: &mut FrameTable) -> Self {
        Self { text: text.into(), id: frames.text(text) }
    }

    fn set(&mut self, text: &[u8], frames: &mut FrameTable) {
        if self.text != text {
            text.clone_into(&mut self.text);
            self.id = frames.text(text);
        }
    }
}

pub(super) struct SampleBuilder {
    pub rows: BatchBuilder,
    /// The sample whose frames are being read.
    open: Option<SampleRow>,
    /// The frame on its own line. A call chain replaces it.
    leaf: Option<u32>,
    stack: Vec<u32>,
    has_inlined: bool,
    leaves: HashMap<Box<[u8]>, u32>,
    /// Kept for one batch only, because hardly two are alike.
    traces: (Strings, Vec<u32>),
    origin: Option<i64>,
    /// As it is printed, with the id of its name without the core type.
    event: CachedText,
    pmu: u32,
    /// That of the latest sample.
    unit: Option<Unit>,
    comm: CachedText,
}

impl SampleBuilder {
    pub fn new(with_stacks: bool, dialect: &Dialect) -> Self {
        let mut rows = BatchBuilder::new(with_stacks);
        rows.label = dialect.is_hybrid.then_some(perfpipe_table::columns::PMU);
        Self {
            event: CachedText::new(SAMPLES.as_bytes(), &mut rows.frames),
            comm: CachedText::new(b"", &mut rows.frames),
            rows,
            pmu: NONE,
            open: None,
            leaf: None,
            stack: Vec::new(),
            has_inlined: false,
            leaves: HashMap::default(),
            traces: Default::default(),
            origin: None,
            unit: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Whether the open sample had its frame on its own line.
    pub fn is_flat(&self) -> bool {
        self.leaf.is_some()
    }

    /// The frames of the open sample so far.
    pub fn depth(&self) -> usize {
        self.stack.len()
    }

    /// Forgets the open sample.
    pub fn discard(&mut self) {
        if self.open.take().is_some() {
            self.traces.1.pop();
        }
    }

    fn row(&mut self, header: &Header, count: i64, period: i64) -> SampleRow {
        let Header { pid, tid, cpu, .. } = *header;
        let time = header.time.map(|time| time - *self.origin.get_or_insert(time));
        self.comm.set(header.comm, &mut self.rows.frames);
        SampleRow {
            time,
            pid,
            tid,
            cpu,
            comm: self.comm.id,
            unit: self.unit,
            label: self.pmu,
            ..SampleRow::new(self.event.id, count, period)
        }
    }

    fn set_event(&mut self, event: &[u8]) {
        if self.event.text != event {
            let (frames, split) = (&mut self.rows.frames, core_type_of(event));
            event.clone_into(&mut self.event.text);
            (self.pmu, self.event.id) = match split {
                Some((pmu, name)) => (frames.text(pmu.as_bytes()), frames.text(name.as_bytes())),
                None => (NONE, frames.text(event)),
            };
        }
    }

    /// Starts a sample. The one before must have been closed.
    pub fn open(&mut self, header: &Header) {
        self.set_event(header.event.unwrap_or(SAMPLES.as_bytes()));
        // Without the field `period` a sample weighs 1, even that of a clock.
        self.unit = header.event.filter(|_| header.period.is_some()).and_then(unit_of);
        self.open = Some(self.row(header, 1, header.period.unwrap_or(1)));
        // Without call chains, the rest of the line is most often a frame that was seen before.
        self.leaf = self.leaves.get(header.rest.trim_ascii_start()).copied();
        let (trace, text) =
            if self.leaf.is_some() { Default::default() } else { split_rest(header.rest) };
        self.leaf = self.leaf.or_else(|| self.intern_leaf(text?));
        let trace = (!trace.is_empty()).then(|| escape_invalid(trace));
        self.traces.1.push(self.traces.0.intern_optional(trace.as_deref()));
    }

    fn intern_leaf(&mut self, text: &[u8]) -> Option<u32> {
        self.leaves.get(text).copied().or_else(|| {
            let frame = PrintedFrame::parse(text)?.intern(&mut self.rows.frames);
            Some(*self.leaves.entry(text.into()).or_insert(frame))
        })
    }

    /// Takes a line that `--show-lost-events` or its like added. Only a loss makes a row.
    pub fn add_record(&mut self, header: &Header) {
        let mut words = words(header.rest).map(|word| word.text);
        if let (Some(b"PERF_RECORD_LOST"), Some(lost)) =
            (words.next(), words.last().and_then(decimal))
        {
            let row = SampleRow { lost, ..self.row(header, 0, 0) };
            self.rows.push(row, &[]);
            self.traces.1.push(NONE);
        }
    }

    #[inline]
    pub fn add_frame(&mut self, frame: u32, is_inlined: bool) {
        self.stack.push(frame);
        self.has_inlined |= is_inlined;
    }

    pub fn add_source(&mut self, source: SourceLine) {
        if let Some(frame) = self.stack.last_mut().or(self.leaf.as_mut()) {
            *frame = source.put_on(*frame, &mut self.rows.frames);
            self.has_inlined |= source.inlined;
        }
    }

    /// Whether the latest frame says which object it is in.
    pub fn has_object(&self) -> bool {
        self.stack.last().is_some_and(|&id| self.rows.frames.list[id as usize].dso != NONE)
    }

    pub fn close(&mut self) {
        let Some(mut row) = self.open.take() else { return };
        let frames = &mut self.rows.frames;
        if std::mem::take(&mut self.has_inlined) {
            find_real_functions(&mut self.stack, frames);
            frames.resolve_inlined(&mut self.stack);
        }
        // In a call chain, an address that is small enough may be an offset in its file.
        let address = |id: &u32| frames.list[*id as usize].address;
        let sure = self.stack.first().and_then(address).filter(|&address| address >> 32 > 0);
        // Before a call chain, the frame on the sample's own line can be that of `-F +addr`.
        let is_code =
            |leaf: &&u32| self.stack.first().is_none_or(|it| address(it) == address(leaf));
        row.ip = self.leaf.as_ref().filter(is_code).and_then(address).or(sure);
        let leaf = self.leaf.take();
        self.rows.push(row, if self.stack.is_empty() { leaf.as_slice() } else { &self.stack });
        self.stack.clear();
    }

    /// Removes the closed samples and gives them. None may be open.
    pub fn take(&mut self) -> RecordBatch {
        let (texts, ids) = std::mem::take(&mut self.traces);
        self.rows.take([(TRACE, texts.column(ids))])
    }
}

/// The periods of perf's two clocks and of its waits are nanoseconds. All others are counts.
fn unit_of(event: &[u8]) -> Option<Unit> {
    let name = event.split(|byte| b":/".contains(byte)).next()?;
    matches!(name, b"cpu-clock" | b"task-clock" | b"offcpu-time").then_some(Unit::Nanoseconds)
}

/// The outermost frame at an address is a real function. perf marks that too as inlined if its name
/// in the debug info is not its symbol, as with a compiler's clones and with aliases.
fn find_real_functions(stack: &mut [u32], frames: &mut FrameTable) {
    let mut start = 0;
    while let Some(&first) = stack.get(start) {
        let (frame, rest) = (|id: &u32| frames.list[*id as usize], &stack[start..]);
        let here = rest.iter().take_while(|id| frame(id).address == frame(&first).address).count();
        if frame(&rest[here - 1]).inlined {
            // Such a function that calls itself leaves the same frames at the same address again.
            let repeats =
                |&length: &usize| here % length == 0 && rest[length..here] == rest[..here - length];
            let length = (1..here.min(DEEPEST_INLINING)).find(repeats).unwrap_or(here);
            for id in stack[start..start + here].iter_mut().skip(length - 1).step_by(length) {
                *id = frames.list.intern(Frame { inlined: false, ..frames.list[*id as usize] });
            }
        }
        start += here;
    }
}
