//! Shares the samples out among the functions that the table will list.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::view::{Losses, Weight};

use crate::fault::Fault;
use crate::leaves::Leaves;
use crate::objects::{Object, Objects};
use crate::samples::Samples;
use crate::subjects::{Body, Hit, Subject};
use crate::traces::Run;

#[derive(Default)]
pub(crate) struct Event {
    pub name: Option<String>,
    pub total: Weight,
    pub losses: Losses,
}

pub(crate) struct Profile {
    pub objects: Vec<Object>,
    pub events: Vec<Event>,
    /// In the order of the table.
    pub subjects: Vec<Subject>,
    pub has_unsampled: bool,
    /// The column `samples_id`, if there are samples.
    pub id: Option<String>,
    /// With branch records: the runs in each object, in order.
    pub runs: Option<Vec<Vec<Run>>>,
}

impl Profile {
    pub fn of_file(object: Object) -> Self {
        let functions = object.readable.iter().flat_map(|it| it.code.functions());
        let subjects = functions.map(|function| Subject::unsampled(0, function)).collect();
        let (objects, events) = (vec![object], vec![Event::default()]);
        Self { objects, events, subjects, has_unsampled: false, id: None, runs: None }
    }

    pub fn of_samples(samples: &Samples, finder: &mut Objects) -> Result<Self> {
        let table = samples.leaves();
        let (objects, object_of) = finder.of(&table)?;
        let leaves = Leaves::new(&table);
        let (mut names, mut events) = (Distinct::default(), Vec::new());
        let mut code = HashMap::<_, Vec<_>>::default();
        let mut faults = BTreeMap::<_, Vec<_>>::new();
        for (row, sums) in samples.sums.iter().enumerate() {
            let Some((weight, losses)) = *sums else { continue };
            let (object, name) = (object_of[row], leaves.event.get(row));
            let event = names.intern(name) as usize;
            let new = || Event { name: name.map(str::to_owned), ..Event::default() };
            events.resize_with(names.len(), new);
            events[event].total += weight;
            events[event].losses += losses;
            if weight.is_zero() {
                continue;
            }
            let readable = objects[object].readable.as_ref().map_err(Fault::clone);
            match readable.and_then(|readable| leaves.function(row, readable)) {
                Ok((function, place)) => {
                    code.entry((object, function)).or_default().push(Hit { place, event, weight });
                }
                Err(fault) => {
                    faults
                        .entry(object)
                        .or_default()
                        .push((fault, Hit { place: row, event, weight }));
                }
            }
        }
        let code = code.into_iter().map(|((object, function), hits)| Subject {
            object,
            body: Body::Code { function, hits },
        });
        let mut subjects: Vec<_> = code.collect();
        for (object, hits) in faults {
            let bodies = leaves.unread(hits, |offsets| finder.names(&objects[object], offsets));
            subjects.extend(bodies.map(|body| Subject { object, body }));
        }
        let runs = samples.runs.as_ref().map(|counts| {
            let mut runs = vec![Vec::new(); objects.len()];
            for (&[event, first, last, next], &count) in counts {
                let object = object_of[first as usize];
                let address = |leaf: u32| {
                    let readable = objects[object].readable.as_ref().ok()?;
                    let is_here = object_of[leaf as usize] == object;
                    leaves.address_in(leaf as usize, readable).filter(|_| is_here)
                };
                let event = names.intern((event != NONE).then(|| samples.events.get(event)));
                if let Some((first, last)) = address(first).zip(address(last)) {
                    let (next, event) = (address(next), event as usize);
                    runs[object].push(Run { first, last, next, event, count });
                }
            }
            runs.iter_mut().for_each(|runs| runs.sort_unstable());
            runs
        });
        let mut profile = Self {
            objects,
            events,
            subjects,
            has_unsampled: samples.has_unsampled,
            id: Some(samples.id()),
            runs,
        };
        profile.sort();
        Ok(profile)
    }

    /// Periods of different events do not compare, so each counts as a share of its own total.
    fn sort(&mut self) {
        let (objects, events) = (&self.objects, &self.events);
        self.subjects.sort_by_cached_key(|subject| {
            let mut sums = vec![Weight::default(); events.len()];
            subject.weights().for_each(|(event, weight)| sums[event] += weight);
            let share = |(sum, event): (&Weight, &Event)| match event.total.period {
                0 => sum.count as f64 / event.total.count.max(1) as f64,
                period => sum.period as f64 / period as f64,
            };
            let share: f64 = sums.iter().zip(events).map(share).sum();
            let rest = match &subject.body {
                Body::Code { function, .. } => (Some(function.entry()), String::new()),
                Body::Unread { fault, hits, .. } => (hits[0].place.address, fault.to_string()),
            };
            let Object { dso, build_id, .. } = &objects[subject.object];
            // The bits of floats that are not negative are in the order of their values.
            (!share.abs().to_bits(), dso, subject.name().cloned(), build_id, rest, subject.object)
        });
    }
}
