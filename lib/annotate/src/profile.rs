//! Divides the samples among the functions that the table will list.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::view::{Losses, Weight};

use crate::branch_counts::FallThrough;
use crate::code_fault::CodeFault;
use crate::leaves::Leaves;
use crate::objects::{Object, ObjectCache};
use crate::sampled_function::{FunctionBody, Hit, SampledFunction};
use crate::samples::Samples;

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
    pub functions: Vec<SampledFunction>,
    pub has_unsampled: bool,
    /// The column `samples_id`, if there are samples.
    pub id: Option<String>,
    /// With branch records: the fall-through ranges in each object, in order.
    pub fall_throughs: Option<Vec<Vec<FallThrough>>>,
}

impl Profile {
    pub fn of_file(object: Object) -> Self {
        let functions = object.decodable.iter().flat_map(|it| it.code.functions());
        let functions = functions.map(|function| SampledFunction::unsampled(0, function)).collect();
        let (objects, events) = (vec![object], vec![Event::default()]);
        Self { objects, events, functions, has_unsampled: false, id: None, fall_throughs: None }
    }

    pub fn of_samples(samples: &Samples, finder: &mut ObjectCache) -> Result<Self> {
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
            let decodable = objects[object].decodable.as_ref().map_err(CodeFault::clone);
            match decodable.and_then(|decodable| leaves.function(row, decodable)) {
                Ok((function, position)) => {
                    code.entry((object, function)).or_default().push(Hit {
                        position,
                        event,
                        weight,
                    });
                }
                Err(fault) => {
                    faults
                        .entry(object)
                        .or_default()
                        .push((fault, Hit { position: row, event, weight }));
                }
            }
        }
        let code = code.into_iter().map(|((object, function), hits)| SampledFunction {
            object,
            body: FunctionBody::Code { function, hits },
        });
        let mut functions: Vec<_> = code.collect();
        for (object, hits) in faults {
            let bodies =
                leaves.without_code(hits, |offsets| finder.names(&objects[object], offsets));
            functions.extend(bodies.map(|body| SampledFunction { object, body }));
        }
        let fall_throughs = samples.fall_throughs.as_ref().map(|counts| {
            let mut fall_throughs = vec![Vec::new(); objects.len()];
            for (&[event, first, last, next], &count) in counts {
                let object = object_of[first as usize];
                let address = |leaf: u32| {
                    let decodable = objects[object].decodable.as_ref().ok()?;
                    let is_here = object_of[leaf as usize] == object;
                    leaves.address_in(leaf as usize, decodable).filter(|_| is_here)
                };
                let event = names.intern((event != NONE).then(|| samples.events.get(event)));
                if let Some((first, last)) = address(first).zip(address(last)) {
                    let (next, event) = (address(next), event as usize);
                    fall_throughs[object].push(FallThrough { first, last, next, event, count });
                }
            }
            fall_throughs.iter_mut().for_each(|fall_throughs| fall_throughs.sort_unstable());
            fall_throughs
        });
        let mut profile = Self {
            objects,
            events,
            functions,
            has_unsampled: samples.has_unsampled,
            id: Some(samples.id()),
            fall_throughs,
        };
        profile.sort();
        Ok(profile)
    }

    /// Periods of different events do not compare, so each counts as a share of its own total.
    fn sort(&mut self) {
        let (objects, events) = (&self.objects, &self.events);
        self.functions.sort_by_cached_key(|sampled| {
            let mut sums = vec![Weight::default(); events.len()];
            sampled.weights().for_each(|(event, weight)| sums[event] += weight);
            let share = |(sum, event): (&Weight, &Event)| match event.total.period {
                0 => sum.count as f64 / event.total.count.max(1) as f64,
                period => sum.period as f64 / period as f64,
            };
            let share: f64 = sums.iter().zip(events).map(share).sum();
            let rest = match &sampled.body {
                FunctionBody::Code { function, .. } => (Some(function.entry()), String::new()),
                FunctionBody::NoCode { fault, hits, .. } => {
                    (hits[0].position.address, fault.to_string())
                }
            };
            let Object { dso, build_id, .. } = &objects[sampled.object];
            // The bits of floats that are not negative are in the order of their values.
            (!share.abs().to_bits(), dso, sampled.name().cloned(), build_id, rest, sampled.object)
        });
    }
}
