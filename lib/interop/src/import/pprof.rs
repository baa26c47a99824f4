//! pprof profiles. Each sample type becomes an event, whose value is the `period`.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use foldhash::HashMap;
use perfpipe_table::Unit;
use perfpipe_table::intern::NONE;
use perfpipe_table::limits::{check_columns, check_depth};
use perfpipe_table::{RecordBatch, with_columns};

use super::frames::{Frame, Frames};
use super::rows::{Row, Rows};
use super::units::Scale;
use super::{Emit, Reading, labels, protobuf};
use crate::TRUNCATED;
use crate::proto::{Function, Location, Mapping, NO_PROCESS, Profile};

fn damaged(what: &str) -> String {
    format!("this pprof profile is damaged: {what}; make it again")
}

pub(super) struct Pprof {
    profile: Profile,
    labels: Vec<(String, ArrayRef)>,
}

/// A location as frames, innermost first.
struct Place {
    frames: Vec<u32>,
    ip: Option<u64>,
    is_truncation: bool,
}

fn text(profile: &Profile, index: i64) -> Result<&[u8]> {
    let text = usize::try_from(index).ok().and_then(|index| profile.string_table.get(index));
    Ok(text.with_context(|| damaged("a string is missing"))?)
}

impl Pprof {
    pub fn decode(input: impl Read) -> Result<Self> {
        let profile = protobuf::read(input)?;
        check_columns(profile.sample_type.len())?;
        let labels = labels::columns(&profile, |index| text(&profile, index))?;
        Ok(Self { profile, labels })
    }

    pub fn columns(&self) -> RecordBatch {
        self.batch(&mut self.rows(false), &mut Vec::new())
    }

    fn rows(&self, with_stacks: bool) -> Rows {
        let (profile, mut rows) = (&self.profile, Rows::new(with_stacks));
        rows.started = (profile.time_nanos > 0).then_some(profile.time_nanos / 1000);
        rows.frames.awaits_psym = profile.mapping.iter().any(|it| it.build_id != 0)
            && profile.location.iter().any(|it| it.line.is_empty());
        rows
    }

    /// The rows so far, with the labels of the samples that they came from.
    fn batch(&self, rows: &mut Rows, origins: &mut Vec<u32>) -> RecordBatch {
        let (batch, origins) = (rows.take(), UInt32Array::from(std::mem::take(origins)));
        let labels = self.labels.iter().map(|(name, array)| {
            (name.as_str(), take(array, &origins, None).expect("each sample has a row"))
        });
        with_columns(&batch, labels)
    }

    pub fn import(&self, reading: Reading, emit: Emit) -> Result<()> {
        let (profile, mut rows) = (&self.profile, self.rows(reading.stacks));
        let places = self.places(&mut rows.frames)?;
        let (mut events, mut scales) = (Vec::new(), Vec::new());
        for sample_type in &profile.sample_type {
            let (mut name, unit) =
                (text(profile, sample_type.name)?.to_vec(), text(profile, sample_type.unit)?);
            let (scale, implied) =
                (Scale::of(unit), Unit::of_event(&String::from_utf8_lossy(&name)));
            // Later stages would take `wall` for nanoseconds, although this one counts something else.
            if implied != None && implied != scale.unit && !unit.is_empty() {
                name.extend([b"_", unit].concat());
            }
            if name.is_empty() || events.contains(&rows.frames.text(&name)) {
                name.extend(format!("#{}", events.len() + 1).bytes());
            }
            events.push(rows.frames.text(&name));
            scales.push(scale);
        }
        let counting = self.counting()?;

        let (mut stack, mut origins) = (Vec::new(), Vec::new());
        for (origin, sample) in (0..).zip(&profile.sample) {
            ensure!(sample.value.len() == events.len(), damaged("values and types do not match"));
            let (mut ip, mut is_truncated) = (None, false);
            stack.clear();
            for (depth, id) in sample.location_id.iter().enumerate() {
                let place = places.get(id).with_context(|| damaged("a location is missing"))?;
                ip = if depth == 0 { place.ip } else { ip };
                is_truncated = place.is_truncation && depth + 1 == sample.location_id.len();
                stack.extend(place.frames.iter().filter(|_| !is_truncated));
                check_depth(stack.len())?;
            }
            let count = counting.map_or(1, |(place, each)| sample.value[place] / each);
            let values = events.iter().zip(&scales).zip(&sample.value);
            for ((&event, scale), &value) in values.filter(|it| *it.1 != 0) {
                let value = scale.apply(value)?;
                rows.push(Row { ip, is_truncated, ..Row::new(event, count, value) }, &stack);
                origins.push(origin);
                if rows.is_full() {
                    emit(self.batch(&mut rows, &mut origins))?;
                }
            }
        }
        emit(self.batch(&mut rows, &mut origins))
    }

    /// The sample type that tells how many samples an entry stands for, and its value for one.
    fn counting(&self) -> Result<Option<(usize, i64)>> {
        let Profile { sample_type, sample, period_type, period, .. } = &self.profile;
        let text = |index| text(&self.profile, index);
        for (place, kind) in sample_type.iter().enumerate() {
            let name = String::from_utf8_lossy(text(kind.name)?).to_lowercase();
            let says_so =
                name.split(['_', '-', ' ']).any(|word| ["sample", "samples"].contains(&word));
            if says_so && Scale::of(text(kind.unit)?).unit == None {
                return Ok(Some((place, 1)));
            }
        }
        // A clock's samples each add one period.
        let is_multiple = |&place: &usize| {
            *period > 1
                && sample.iter().all(|it| it.value.get(place).is_some_and(|it| it % period == 0))
        };
        let sampled = sample_type.iter().position(|kind| Some(kind) == period_type.as_ref());
        Ok(sampled.filter(is_multiple).map(|place| (place, *period)))
    }

    fn places(&self, frames: &mut Frames) -> Result<HashMap<u64, Place>> {
        let Profile { mapping, function, location, .. } = &self.profile;
        let mappings: HashMap<u64, &Mapping> = mapping.iter().map(|it| (it.id, it)).collect();
        let functions: HashMap<u64, &Function> = function.iter().map(|it| (it.id, it)).collect();
        let place = |location: &Location| {
            let mapping = mappings.get(&location.mapping_id).copied();
            Ok((location.id, self.place(location, mapping, &functions, frames)?))
        };
        location.iter().map(place).collect()
    }

    fn place(
        &self,
        location: &Location,
        mapping: Option<&Mapping>,
        functions: &HashMap<u64, &Function>,
        frames: &mut Frames,
    ) -> Result<Place> {
        let text = |index| text(&self.profile, index);
        let (mapping, address) = (mapping.copied().unwrap_or_default(), location.address);
        let mut real = frames.in_object(text(mapping.filename)?, address);
        let build_id = text(mapping.build_id)?;
        if build_id.iter().all(u8::is_ascii_hexdigit) {
            real.build_id = frames.text(&build_id.to_ascii_lowercase());
        }
        let (start, limit) = (mapping.memory_start, mapping.memory_limit);
        // Addresses in a mapping that starts at 0 are offsets, not addresses of a process.
        let is_of_process = start > 0 && !NO_PROCESS.contains(&start);
        if address > 0 && (start..limit).contains(&address) {
            // The kernel's offsets count from its start, whatever the mapping claims.
            let is_kernel = real.mode == frames.strings.intern("kernel");
            let skipped = if is_kernel { 0 } else { mapping.file_offset };
            real.dso_offset = (address - start).checked_add(skipped);
            real.dso_size = i64::try_from(limit - start).ok().filter(|_| is_of_process);
        }
        let ip = Some(address).filter(|_| address > 0 && (is_of_process || limit == 0));

        let mut ids = Vec::new();
        for line in location.line.iter().rev() {
            let function = match line.function_id {
                0 => Function::default(),
                id => **functions.get(&id).with_context(|| damaged("a function is missing"))?,
            };
            let name = if function.name == 0 { function.system_name } else { function.name };
            let (func, inlined) = (frames.name(text(name)?), !ids.is_empty());
            real.sym = if inlined { real.sym } else { func };
            let file = frames.text(text(function.filename)?);
            let line = i32::try_from(line.line).ok().filter(|&line| line > 0);
            ids.push(frames.list.intern(Frame { func, inlined, file, line, ..real }));
        }
        if ids.is_empty() {
            // With a path and no build id, `psym` would take names from whatever is there now.
            let dso_path = if real.build_id == NONE { NONE } else { real.dso_path };
            ids.push(frames.list.intern(Frame { dso_path, ..real }));
        }
        ids.reverse();
        let is_truncation = ids.len() == 1 && real.sym == frames.strings.intern(TRUNCATED);
        Ok(Place { frames: ids, ip, is_truncation })
    }
}
