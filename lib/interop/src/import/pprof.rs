//! pprof profiles. Each sample type becomes an event, whose value is the `period`.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use foldhash::HashMap;
use perfpipe_table::RecordBatch;
use perfpipe_table::Unit;
use perfpipe_table::intern::NONE;
use perfpipe_table::limits::{check_columns, check_depth};
use perfpipe_table::metadata::{DEFAULT_SAMPLE_TYPE, Metadata, SAMPLE_TYPES};

use super::batch::{BatchBuilder, SampleRow};
use super::frames::{Frame, FrameTable};
use super::importer::{Emit, Importer, OpenInput, Reading};
use super::units::Scale;
use super::{labels, protobuf};
use crate::names::TRUNCATED;
use crate::proto::{Function, Location, Mapping, NO_PROCESS, Profile};

pub(super) const IMPORTER: Importer = Importer {
    name: "pprof",
    // The format has no magic number, so only decoding can tell for certain.
    recognizes: |head| head.is_binary() && protobuf::is_first_key(head.bytes[0]),
    open: |stream, _| Ok(Box::new(Pprof::decode(stream.rewind())?)),
    yields_to_tables: true,
};

fn damaged(what: &str) -> String {
    format!("this pprof profile is damaged: {what}; make it again")
}

struct Pprof {
    profile: Profile,
    labels: Vec<(String, ArrayRef)>,
}

struct SampleType {
    event: Vec<u8>,
    scale: Scale,
    unit: Option<Unit>,
}

/// A location as frames, innermost first.
struct ResolvedLocation {
    frames: Vec<u32>,
    ip: Option<u64>,
    is_truncation: bool,
}

fn text(profile: &Profile, index: i64) -> Result<&[u8]> {
    let text = usize::try_from(index).ok().and_then(|index| profile.string_table.get(index));
    Ok(text.with_context(|| damaged("a string is missing"))?)
}

impl OpenInput for Pprof {
    fn columns(&self) -> RecordBatch {
        self.batch(&mut self.rows(false), &mut Vec::new())
    }

    fn metadata(&self) -> Metadata {
        let Profile { sample_type, default_sample_type, .. } = &self.profile;
        let types = self.sample_types().unwrap_or_default();
        let names: Vec<_> = types.iter().map(|it| String::from_utf8_lossy(&it.event)).collect();
        let default = sample_type.iter().zip(&names).find(|it| it.0.name == *default_sample_type);
        let default = default.map(|it| it.1.to_string());
        let entries = [(SAMPLE_TYPES, Some(names.join("\n"))), (DEFAULT_SAMPLE_TYPE, default)];
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    fn import(self: Box<Self>, _: &str, reading: Reading, emit: Emit) -> Result<()> {
        self.emit_rows(reading, emit)
    }
}

impl Pprof {
    fn decode(input: impl Read) -> Result<Self> {
        let profile = protobuf::read(input)?;
        check_columns(profile.sample_type.len())?;
        let labels = labels::columns(&profile, |index| text(&profile, index))?;
        Ok(Self { profile, labels })
    }

    fn rows(&self, with_stacks: bool) -> BatchBuilder {
        let (profile, mut rows) = (&self.profile, BatchBuilder::new(with_stacks));
        rows.started = (profile.time_nanos > 0).then_some(profile.time_nanos / 1000);
        rows.frames.awaits_psym = profile.mapping.iter().any(|it| it.build_id != 0)
            && profile.location.iter().any(|it| it.line.is_empty());
        rows
    }

    /// The rows so far, with the labels of the samples that they came from.
    fn batch(&self, rows: &mut BatchBuilder, origins: &mut Vec<u32>) -> RecordBatch {
        let origins = UInt32Array::from(std::mem::take(origins));
        let labels = self.labels.iter().map(|(name, array)| {
            (name.as_str(), take(array, &origins, None).expect("each sample has a row"))
        });
        rows.take(labels)
    }

    fn sample_types(&self) -> Result<Vec<SampleType>> {
        let (profile, mut types) = (&self.profile, Vec::<SampleType>::new());
        for sample_type in &profile.sample_type {
            let (mut event, unit) =
                (text(profile, sample_type.name)?.to_vec(), text(profile, sample_type.unit)?);
            let (scale, implied) =
                (Scale::of(unit), Unit::of_event(&String::from_utf8_lossy(&event)));
            // A `wall` that is no time must not be summed with perfpipe's own event of that name.
            if implied.is_some() && implied != scale.unit && !unit.is_empty() {
                event.extend([b"_", unit].concat());
            }
            if event.is_empty() || types.iter().any(|it| it.event == event) {
                event.extend(format!("#{}", types.len() + 1).bytes());
            }
            let unit = if unit.is_empty() { implied } else { scale.unit };
            types.push(SampleType { event, scale, unit });
        }
        Ok(types)
    }

    fn emit_rows(&self, reading: Reading, emit: Emit) -> Result<()> {
        let (profile, mut rows) = (&self.profile, self.rows(reading.stacks));
        let locations = self.locations(&mut rows.frames)?;
        let types = self.sample_types()?;
        let events: Vec<u32> = types.iter().map(|it| rows.frames.text(&it.event)).collect();
        let counting_type = self.counting_type()?;

        let (mut stack, mut origins) = (Vec::new(), Vec::new());
        for (origin, sample) in (0..).zip(&profile.sample) {
            ensure!(sample.value.len() == events.len(), damaged("values and types do not match"));
            let (mut ip, mut is_truncated) = (None, false);
            stack.clear();
            for (depth, id) in sample.location_id.iter().enumerate() {
                let location =
                    locations.get(id).with_context(|| damaged("a location is missing"))?;
                ip = if depth == 0 { location.ip } else { ip };
                is_truncated = location.is_truncation && depth + 1 == sample.location_id.len();
                stack.extend(location.frames.iter().filter(|_| !is_truncated));
                check_depth(stack.len())?;
            }
            let count = counting_type.map_or(1, |(index, each)| sample.value[index] / each);
            let values = events.iter().zip(&types).zip(&sample.value);
            for ((&event, &SampleType { scale, unit, .. }), &value) in
                values.filter(|it| *it.1 != 0)
            {
                let value = scale.apply(value)?;
                rows.push(
                    SampleRow { unit, ip, is_truncated, ..SampleRow::new(event, count, value) },
                    &stack,
                );
                origins.push(origin);
                if rows.is_full() {
                    emit(self.batch(&mut rows, &mut origins))?;
                }
            }
        }
        emit(self.batch(&mut rows, &mut origins))
    }

    /// The sample type that tells how many samples an entry stands for, and its value for one.
    fn counting_type(&self) -> Result<Option<(usize, i64)>> {
        let Profile { sample_type, sample, period_type, period, .. } = &self.profile;
        let text = |index| text(&self.profile, index);
        for (index, kind) in sample_type.iter().enumerate() {
            let name = String::from_utf8_lossy(text(kind.name)?).to_lowercase();
            let says_so =
                name.split(['_', '-', ' ']).any(|word| ["sample", "samples"].contains(&word));
            if says_so && Scale::of(text(kind.unit)?).unit.is_none() {
                return Ok(Some((index, 1)));
            }
        }
        // A clock's samples each add one period.
        let is_multiple = |&index: &usize| {
            *period > 1
                && sample.iter().all(|it| it.value.get(index).is_some_and(|it| it % period == 0))
        };
        let sampled = sample_type.iter().position(|kind| Some(kind) == period_type.as_ref());
        Ok(sampled.filter(is_multiple).map(|index| (index, *period)))
    }

    fn locations(&self, frames: &mut FrameTable) -> Result<HashMap<u64, ResolvedLocation>> {
        let Profile { mapping, function, location, .. } = &self.profile;
        let mappings: HashMap<u64, &Mapping> = mapping.iter().map(|it| (it.id, it)).collect();
        let functions: HashMap<u64, &Function> = function.iter().map(|it| (it.id, it)).collect();
        let resolve = |location: &Location| {
            let mapping = mappings.get(&location.mapping_id).copied();
            Ok((location.id, self.resolve(location, mapping, &functions, frames)?))
        };
        location.iter().map(resolve).collect()
    }

    fn resolve(
        &self,
        location: &Location,
        mapping: Option<&Mapping>,
        functions: &HashMap<u64, &Function>,
        frames: &mut FrameTable,
    ) -> Result<ResolvedLocation> {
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
        Ok(ResolvedLocation { frames: ids, ip, is_truncation })
    }
}
