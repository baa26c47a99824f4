//! Divides the samples among the functions that the table will list.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_table::columns::INLINED;
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::view::{Flags, Losses, Weight};

use crate::branch_counts::FallThrough;
use crate::call_targets::CallTargets;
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
    pub call_targets: CallTargets,
    pub has_unsampled: bool,
    pub has_stacks: bool,
    /// Whether a runtime's functions were sampled.
    pub has_languages: bool,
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
        Self {
            objects,
            events,
            functions,
            call_targets: CallTargets::default(),
            has_unsampled: false,
            has_stacks: false,
            has_languages: false,
            id: None,
            fall_throughs: None,
        }
    }

    pub fn of_samples(samples: &Samples, finder: &mut ObjectCache) -> Result<Self> {
        let table = samples.leaves();
        let (objects, object_of) = finder.of(&table, samples.only_object.as_deref())?;
        let leaves = Leaves::new(&table);
        let (mut names, mut events) = (Distinct::default(), Vec::new());
        let mut hits = Vec::new();
        for (leaf, sums) in samples.sums.iter().enumerate() {
            let Some((weight, losses)) = *sums else { continue };
            let name = leaves.event.get(leaf);
            let event = names.intern(name) as usize;
            let new = || Event { name: name.map(str::to_owned), ..Event::default() };
            events.resize_with(names.len(), new);
            events[event].total += weight;
            events[event].losses += losses;
            let hit = Hit { position: (), leaf, event, weight, callee: Weight::default() };
            hits.extend((!weight.is_zero()).then_some(hit));
        }
        // What a frame has called depends on which frames are of one function, so that comes later.
        let is_caller = samples.stacks.iter().flat_map(|it| it.used_frames(table.num_rows()));
        let (weight, callee) = Default::default();
        let callers = is_caller.enumerate().filter(|it| it.1);
        hits.extend(callers.map(|(leaf, _)| Hit { position: (), leaf, event: 0, weight, callee }));
        let mut functions = group(hits, &leaves, (&objects, &object_of), finder);
        let mut call_targets = CallTargets::default();
        if let Some(stacks) = &samples.stacks {
            let mut function_of = vec![0; table.num_rows()];
            for (index, function) in functions.iter().enumerate() {
                function.hits().iter().for_each(|hit| function_of[hit.leaf] = index);
            }
            let inlined = Flags::new(&table, INLINED);
            let is_inlined = |frame| inlined.get(frame);
            let callees = (0u32..).zip(stacks.callees(&function_of, functions.len(), is_inlined));
            let event = |id: u32| id.checked_sub(1).map(|id| samples.events.get(id));
            let index = |id| names.iter().position(|&name| name == event(id));
            let callees: Vec<_> = callees.filter_map(|(id, all)| Some((index(id)?, all))).collect();
            let name = |it: &SampledFunction| (it.name().cloned(), objects[it.object].dso.clone());
            call_targets.functions = functions.iter().map(name).collect();
            for (event, all) in &callees {
                for (&(frame, function), &weight) in &all.targets {
                    call_targets
                        .by_frame
                        .entry((*event, frame))
                        .or_default()
                        .push((function, weight));
                }
            }
            functions.retain_mut(|function| function.add_callees(&callees));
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
            has_languages: functions
                .iter()
                .any(|it| matches!(it.body, FunctionBody::Source { .. })),
            functions,
            call_targets,
            has_unsampled: samples.has_unsampled,
            has_stacks: samples.stacks.is_some(),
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
            let [mut own, mut callees] = [(); 2].map(|()| vec![Weight::default(); events.len()]);
            for hit in sampled.hits() {
                own[hit.event] += hit.weight;
                callees[hit.event] += hit.callee;
            }
            let share = |(sum, event): (&Weight, &Event)| match event.total.period {
                0 => sum.count as f64 / event.total.count.max(1) as f64,
                period => sum.period as f64 / period as f64,
            };
            // The bits of floats that are not negative are in the order of their values.
            let shares = [own, callees]
                .map(|it| !it.iter().zip(events).map(share).sum::<f64>().abs().to_bits());
            let rest = match &sampled.body {
                FunctionBody::Code { function, .. } => (Some(function.entry()), String::new()),
                FunctionBody::NoCode { fault, hits, .. } => {
                    (hits[0].position.address, fault.to_string())
                }
                FunctionBody::Source { function, .. } => (None, function.file.to_string()),
            };
            let Object { dso, build_id, .. } = &objects[sampled.object];
            (shares, dso, sampled.name().cloned(), build_id, rest, sampled.object)
        });
    }
}

/// Gives each hit its position, in its function.
fn group(
    hits: Vec<Hit<()>>,
    leaves: &Leaves,
    (objects, object_of): (&[Object], &[usize]),
    finder: &ObjectCache,
) -> Vec<SampledFunction> {
    let (mut code, mut sources) =
        (HashMap::<_, Vec<_>>::default(), HashMap::<_, Vec<_>>::default());
    let mut faults = BTreeMap::<_, Vec<_>>::new();
    for hit in hits {
        let object = object_of[hit.leaf];
        let decodable = objects[object].decodable.as_ref().map_err(CodeFault::clone);
        match decodable.and_then(|decodable| leaves.function(hit.leaf, decodable)) {
            Ok((function, address)) => {
                code.entry((object, function)).or_default().push(hit.at(address))
            }
            Err(fault) => match leaves.source(hit.leaf) {
                Some((function, line)) => {
                    sources.entry((object, function)).or_default().push(hit.at(line))
                }
                None => faults.entry(object).or_default().push((fault, hit)),
            },
        }
    }
    let code = code
        .into_iter()
        .map(|((object, function), hits)| (object, FunctionBody::Code { function, hits }));
    let sources = sources
        .into_iter()
        .map(|((object, function), hits)| (object, FunctionBody::Source { function, hits }));
    let others = faults.into_iter().flat_map(|(object, hits)| {
        let bodies =
            leaves.without_code(hits, move |offsets| finder.names(&objects[object], offsets));
        bodies.map(move |body| (object, body))
    });
    code.chain(sources)
        .chain(others)
        .map(|(object, body)| SampledFunction { object, body })
        .collect()
}
