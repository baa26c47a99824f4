//! The records in which BPF programs give a runtime's frames. Each comes just before its sample, in
//! the same ring.

use std::io;

use perf_event_open::config::{Cpu, Proc, SampleOn};
use perf_event_open::count::Counter;
use perfpipe_counters::{CounterOptions, EventCode};
use perfpipe_perf::generic::BPF_OUTPUT;
use perfpipe_perf::{Header, kind};

/// The counter that takes one CPU's captures.
pub(crate) struct Captures {
    pub counter: Counter,
    /// Its id, and which word of a sample has that.
    id: [u8; 8],
    id_word: usize,
    /// The last capture and the ids of its task, until its sample has come.
    pending: Vec<u8>,
    task: Option<[u8; 8]>,
}

/// A sample begins with its header, its address, and the ids of its task.
const TASK_WORD: usize = 2;

impl Captures {
    pub fn open(cpu: u32, options: &CounterOptions) -> io::Result<Self> {
        let mut opts = options.non_sampling();
        (opts.enable, opts.sample_on) = (true, SampleOn::Count(1));
        let format = &mut opts.sample_format;
        (format.code_addr, format.data_addr, format.raw) = (true, options.data, true);
        let counter =
            Counter::new(EventCode::new(BPF_OUTPUT).as_pmu_event(), (Proc::ALL, Cpu(cpu)), &opts)?;
        // The time follows, and the address of the data if samples have one.
        let (id, id_word) =
            (counter.id()?.to_ne_bytes(), TASK_WORD + 2 + usize::from(options.data));
        Ok(Self { counter, id, id_word, pending: Vec::new(), task: None })
    }

    /// The capture of a record, which may be empty. `None` if the record is itself a capture.
    #[inline]
    pub fn pair(&mut self, header: Header, record: &[u8]) -> Option<&[u8]> {
        let (words, task) = (record.as_chunks::<8>().0, self.task.take());
        if header.kind != kind::SAMPLE {
            return Some(&[]);
        } else if words.get(self.id_word) != Some(&self.id) {
            return Some(if words.get(TASK_WORD) == task.as_ref() { &self.pending } else { &[] });
        }
        // After the CPU comes the data, between four bytes for its size and four of padding.
        let data = record.get(8 * (self.id_word + 2) + 4..record.len() - 4)?;
        data.clone_into(&mut self.pending);
        self.task = Some(words[TASK_WORD]);
        None
    }
}
