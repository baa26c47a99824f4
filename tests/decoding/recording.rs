//! Writes recordings in pipe mode, for what no machine at hand would record.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::*;

pub const ADDR: u64 = 1 << 3;
pub const READ: u64 = 1 << 4;
pub const CALLCHAIN: u64 = 1 << 5;
pub const RAW: u64 = 1 << 10;
pub const BRANCH_STACK: u64 = 1 << 11;
pub const WEIGHT: u64 = 1 << 14;
pub const DATA_SRC: u64 = 1 << 15;
pub const CGROUP: u64 = 1 << 21;

/// The flag of an event that writes switch records.
pub const SWITCHES: u64 = 1 << 26;

/// The records' clock starts here, so that `time` is what a test says.
const ORIGIN: u64 = 1_000_000;

#[derive(Default)]
pub struct Event {
    pub kind: u32,
    pub config: u64,
    /// Besides the id, address, task, time, CPU and period.
    pub fields: u64,
    pub flags: u64,
    pub read_format: u64,
}

pub struct Recording {
    bytes: Vec<u8>,
    events: Vec<Event>,
    /// The time, process and thread, and CPU of the next records.
    at: [u64; 3],
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

fn pair(low: u64, high: u64) -> u64 {
    low | high << 32
}

impl Recording {
    /// The events have the ids 1, 2 and so on.
    pub fn new(events: impl IntoIterator<Item = Event>) -> Self {
        let bytes = [b"PERFILE2", &16u64.to_le_bytes()[..]].concat();
        let mut recording = Self { bytes, events: Vec::new(), at: [ORIGIN, 0, 0] };
        for (event, id) in events.into_iter().zip(1..) {
            let (fields, flags) = (event.fields | 0x10187, event.flags | 1 << 18);
            let mut attr = vec![pair(event.kind.into(), 128), event.config, 1, fields];
            attr.extend([event.read_format, flags]);
            attr.resize(16, 0);
            attr.push(id);
            recording.record(64, 0, &self::bytes(&attr));
            recording.events.push(event);
        }
        recording
    }

    fn record(&mut self, kind: u64, misc: u64, body: &[u8]) -> &mut Self {
        self.bytes.extend(bytes(&[kind | misc << 32 | (body.len() as u64 + 8) << 48]));
        self.bytes.extend(body);
        self
    }

    fn side_band(&mut self, kind: u64, misc: u64, words: &[u64], text: Option<&str>) -> &mut Self {
        let [time, task, cpu] = self.at;
        let text = text.map(padded).unwrap_or_default();
        self.record(kind, misc | 2, &[bytes(words), text, bytes(&[task, time, cpu, 1])].concat())
    }

    /// Moves on to a time and to a process of one thread.
    pub fn at(&mut self, time: u64, pid: u64) -> &mut Self {
        self.at = [ORIGIN + time, pair(pid, pid), self.at[2]];
        self
    }

    pub fn on_cpu(&mut self, cpu: u64) -> &mut Self {
        self.at[2] = cpu;
        self
    }

    pub fn name_event(&mut self, id: u64, name: &str) -> &mut Self {
        self.record(78, 0, &[bytes(&[2, id]), padded(name)].concat())
    }

    /// Adds one of the header's features, which pipe mode has as records.
    pub fn feature(&mut self, feature: u64, body: &[u8]) -> &mut Self {
        self.record(80, 0, &[&bytes(&[feature]), body].concat())
    }

    /// Adds tracing data with these `format` files, in the system `test`.
    pub fn formats(&mut self, formats: &[String]) -> &mut Self {
        let mut data = b"\x17\x08\x44tracing0.6\0\0\x08\0\x10\0\0".to_vec();
        data.extend([b"header_page\0", &[0; 8][..], b"header_event\0", &[0; 12]].concat());
        data.extend(b"\x01\0\0\0test\0");
        data.extend((formats.len() as u32).to_le_bytes());
        for format in formats {
            data.extend(bytes(&[format.len() as u64]).iter().chain(format.as_bytes()));
        }
        data.resize(data.len().next_multiple_of(8), 0);
        self.record(66, 0, &bytes(&[data.len() as u64])).bytes.extend(data);
        self
    }

    pub fn exec(&mut self, name: &str) -> &mut Self {
        self.side_band(3, 1 << 13, &[self.at[1]], Some(name))
    }

    /// The next records are the child's.
    pub fn fork(&mut self, child: u64) -> &mut Self {
        let ids = pair(child, self.at[1] >> 32);
        self.side_band(7, 0, &[ids, ids, self.at[0]], None).at[1] = pair(child, child);
        self
    }

    pub fn exit(&mut self) -> &mut Self {
        self.side_band(4, 0, &[self.at[1], self.at[1], self.at[0]], None)
    }

    pub fn map_code(&mut self, start: u64, length: u64, path: &str) -> &mut Self {
        self.side_band(1, 0, &[self.at[1], start, length, 0], Some(path))
    }

    /// Maps a file that exists, with its inode.
    pub fn map_file(&mut self, start: u64, length: u64, path: &Path) -> &mut Self {
        const READ_AND_EXECUTE: u64 = 5;
        let inode = path.metadata().unwrap().ino();
        let fields = [self.at[1], start, length, 0, 0, inode, 0, READ_AND_EXECUTE];
        self.side_band(10, 2, &fields, path.to_str())
    }

    pub fn map_data(&mut self, start: u64, length: u64, offset: u64, path: &str) -> &mut Self {
        self.side_band(1, 1 << 13, &[self.at[1], start, length, offset], Some(path))
    }

    pub fn map_kernel(&mut self, start: u64, length: u64, offset: u64, path: &str) -> &mut Self {
        let body = [bytes(&[u64::MAX, start, length, offset]), padded(path), bytes(&[0, 0, 0, 1])];
        self.record(1, 1, &body.concat())
    }

    pub fn deferred_chain(&mut self, cookie: u64, chain: &[u64]) -> &mut Self {
        self.side_band(22, 0, &[&[cookie, chain.len() as u64], chain].concat(), None)
    }

    pub fn cgroup(&mut self, id: u64, path: &str) -> &mut Self {
        self.side_band(19, 0, &[id], Some(path))
    }

    pub fn enter(&mut self) -> &mut Self {
        self.side_band(14, 0, &[], None)
    }

    pub fn block(&mut self) -> &mut Self {
        self.side_band(14, 1 << 13, &[], None)
    }

    pub fn preempt(&mut self) -> &mut Self {
        self.side_band(14, 3 << 13, &[], None)
    }

    pub fn lose(&mut self, count: u64) -> &mut Self {
        self.side_band(2, 0, &[1, count], None)
    }

    pub fn end_round(&mut self) -> &mut Self {
        self.record(68, 0, &[])
    }

    /// A sample in user mode. `more` has the event's own fields, in the kernel's order.
    pub fn sample(&mut self, id: u64, ip: u64, period: u64, more: &[u64]) -> &mut Self {
        let ([time, task, cpu], fields) = (self.at, self.events[id as usize - 1].fields);
        let (address, rest) = more.split_at(usize::from(fields & ADDR != 0));
        self.record(9, 2, &bytes(&[&[id, ip, task, time], address, &[cpu, period], rest].concat()))
    }

    /// Like [`Self::sample`], in the kernel and with a period of 1.
    pub fn kernel_sample(&mut self, id: u64, ip: u64, more: &[u64]) -> &mut Self {
        let misc = self.bytes.len() + 4;
        self.sample(id, ip, 1, more).bytes[misc] = 1;
        self
    }

    /// A sample of a tracepoint, whose fields start at offset 8.
    pub fn trace(&mut self, id: u64, fields: &[u8]) -> &mut Self {
        let mut raw = [&[0; 12], fields].concat();
        raw.resize(raw.len().next_multiple_of(8), 0);
        raw[0] = raw.len() as u8 - 4;
        let words: Vec<u64> = raw.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
        self.sample(id, 0x1000, 1, &words)
    }

    /// A shell with the recording in the file `data`.
    pub fn shell(&self) -> Shell {
        let shell = Shell::new();
        self.save(&shell, "data");
        shell
    }

    pub fn save(&self, shell: &Shell, name: &str) {
        shell.write(name, &self.bytes);
    }
}
