//! Vendors' event names, from libpfm4. It is loaded when such a name is first needed.

use std::cell::OnceCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::zeroed;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use libloading::Library;

use super::code::EventCode;

/// `PFM_OS_PERF_EVENT`, `PFM_PLM0 | PFM_PLM3`, `PFM_PMU_TYPE_CORE` and `PFM_ATTR_UMASK`.
const FOR_PERF: c_int = 1;
const BOTH_MODES: c_int = 0x9;
const CORE: c_int = 1;
const UNIT_MASK: c_int = 1;

/// The library has no call that counts its PMUs, and has some hundreds.
const MAX_PMUS: c_int = 4096;

// The first versions of the library's structures, which a `size` of 0 asks for.

#[repr(C)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    pmu: c_int,
    kind: c_int,
    events: c_int,
    first_event: c_int,
    counters: [c_int; 3],
    flags: u32,
}

#[repr(C)]
struct Info {
    name: *const c_char,
    description: *const c_char,
    equivalent: *const c_char,
    size: usize,
    code: u64,
    /// For an event its fourth is the number of attributes; for an attribute its first is its type.
    numbers: [c_int; 6],
}

#[repr(C)]
struct Encoding {
    attr: *mut PerfAttr,
    full_name: *mut *mut c_char,
    size: usize,
    outputs: [c_int; 4],
}

/// `perf_event_attr`, with room for whatever version the library writes.
#[repr(C)]
struct PerfAttr {
    kind: u32,
    size: u32,
    words: [u64; 31],
}

pub(crate) struct Pfm {
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut c_void) -> c_int,
    event_info: unsafe extern "C" fn(c_int, c_int, *mut Info) -> c_int,
    attribute_info: unsafe extern "C" fn(c_int, c_int, c_int, *mut Info) -> c_int,
    next_event: unsafe extern "C" fn(c_int) -> c_int,
    /// This machine's PMUs of cores: each one's name and first event.
    cores: Vec<(String, c_int)>,
    events: OnceCell<Vec<(String, String)>>,
    _library: Library,
}

/// # Safety
/// The pointer is null, or to a string that the library owns.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: by the contract above.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

impl Pfm {
    /// `None` if the library is not installed. It has one state for the process and is not
    /// thread-safe, so all callers share one lock.
    pub fn get() -> Option<MutexGuard<'static, Pfm>> {
        static PFM: LazyLock<Option<Mutex<Pfm>>> = LazyLock::new(|| Pfm::load().map(Mutex::new));
        Some(PFM.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn load() -> Option<Self> {
        type PmuInfoCall = unsafe extern "C" fn(c_int, *mut PmuInfo) -> c_int;
        // SAFETY: the types are those of pfmlib.h, which version 4 keeps stable, and zeros are a
        // valid value of each structure. The pointers are kept only beside their library.
        unsafe {
            let library = Library::new("libpfm.so.4").ok()?;
            // If this fails the library knows no PMU here, and every other call fails too.
            library.get::<unsafe extern "C" fn() -> c_int>("pfm_initialize").ok()?();
            let pmu_info = *library.get::<PmuInfoCall>("pfm_get_pmu_info").ok()?;
            let core = |pmu| {
                let mut info: PmuInfo = zeroed();
                let is_present = |flags: u32| match cfg!(target_endian = "big") {
                    true => flags >> 31 == 1,
                    false => flags & 1 == 1,
                };
                (pmu_info(pmu, &raw mut info) == 0 && info.kind == CORE && is_present(info.flags))
                    .then(|| (text(info.name), info.first_event))
            };
            Some(Self {
                encode: *library.get("pfm_get_os_event_encoding").ok()?,
                event_info: *library.get("pfm_get_event_info").ok()?,
                attribute_info: *library.get("pfm_get_event_attr_info").ok()?,
                next_event: *library.get("pfm_get_event_next").ok()?,
                cores: (0..MAX_PMUS).filter_map(core).collect(),
                events: OnceCell::new(),
                _library: library,
            })
        }
    }

    /// The event on each PMU of cores that has it, the library's first choice first.
    pub fn codes(&self, name: &str) -> Vec<EventCode> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "_.:=-".contains(it);
        if name.len() > 256 || !name.chars().all(is_plain) {
            return Vec::new();
        }
        let (pmu, event) = name.split_once("::").map_or((None, name), |it| (Some(it.0), it.1));
        let cores = self.cores.iter().map(|core| &core.0);
        let cores = cores.filter(|core| pmu.is_none_or(|pmu| pmu.eq_ignore_ascii_case(core)));
        cores.filter_map(|core| self.code(&format!("{core}::{event}"))).collect()
    }

    fn code(&self, name: &str) -> Option<EventCode> {
        let name = CString::new(name).ok()?;
        let mut attr = PerfAttr { kind: 0, size: 128, words: [0; 31] };
        let full_name = std::ptr::null_mut();
        let mut encoding = Encoding { attr: &raw mut attr, full_name, size: 0, outputs: [0; 4] };
        // SAFETY: the name ends in a NUL, and both structures outlive the call.
        let status = unsafe {
            (self.encode)(name.as_ptr(), BOTH_MODES, FOR_PERF, (&raw mut encoding).cast())
        };
        let config = [attr.words[0], attr.words[6], attr.words[7]];
        (status == 0).then_some(EventCode { kind: attr.kind, config, bp_type: 0 })
    }

    /// Each event's name, as perf writes it, and its description.
    pub fn events(&self) -> &[(String, String)] {
        self.events.get_or_init(|| self.read_events())
    }

    fn read_events(&self) -> Vec<(String, String)> {
        let mut events = Vec::new();
        for &(_, mut index) in &self.cores {
            // SAFETY: zeros are a valid `Info`, the library checks the indexes, and the strings
            // that it gives are its own.
            unsafe {
                let mut event: Info = zeroed();
                while index >= 0 && (self.event_info)(index, FOR_PERF, &raw mut event) == 0 {
                    let (name, before) = (text(event.name).to_lowercase(), events.len());
                    for attribute in 0..event.numbers[3] {
                        let mut mask: Info = zeroed();
                        if (self.attribute_info)(index, attribute, FOR_PERF, &raw mut mask) == 0
                            && mask.numbers[0] == UNIT_MASK
                        {
                            let name = format!("{name}.{}", text(mask.name).to_lowercase());
                            events.push((name, text(mask.description)));
                        }
                    }
                    if events.len() == before {
                        events.push((name, text(event.description)));
                    }
                    (index, event) = ((self.next_event)(index), zeroed());
                }
            }
        }
        events.sort();
        events.dedup_by(|one, other| one.0 == other.0);
        events
    }
}
