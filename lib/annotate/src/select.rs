//! Chooses the functions that the user asked for.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use foldhash::HashMap;
use perfpipe_analysis::shorten;
use rayon::prelude::*;

use crate::notice::Notice;
use crate::objects::Object;
use crate::profile::Profile;
use crate::sampled_function::{FunctionBody, SampledFunction};

const MAX_SUGGESTIONS: usize = 5;
const MAX_CANDIDATES: usize = 10;

/// Which functions to list. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names in full, or without parameters and template arguments, or parts that only one name has.
    pub symbols: Vec<String>,
    /// At most this many, the heaviest.
    pub top: Option<usize>,
}

/// Some names for each of a list of functions.
type NameLists = Vec<Vec<Arc<str>>>;

impl Selection {
    /// Drops the other functions.
    pub(crate) fn apply(&self, profile: &mut Profile) -> Result<Vec<Notice>> {
        let (mut notices, mut unsampled) = (Vec::new(), Vec::new());
        let is_chosen = match self.symbols.is_empty() {
            true => vec![true; profile.functions.len()],
            false => self.choose(profile, &mut unsampled, &mut notices)?,
        };
        let sampled = std::mem::take(&mut profile.functions).into_iter().zip(is_chosen);
        for (sampled, is_chosen) in sampled.chain(unsampled.into_iter().map(|it| (it, true))) {
            if is_chosen && self.top.is_none_or(|top| profile.functions.len() < top) {
                profile.functions.push(sampled);
            }
        }
        Ok(notices)
    }

    /// A name means the first of these that it matches: the profile's own functions, those that
    /// it was inlined into, or functions of the sampled objects that have no samples. If it
    /// matches none, it is looked for as a part of their names, in the same order.
    fn choose(
        &self,
        profile: &Profile,
        unsampled: &mut Vec<SampledFunction>,
        notices: &mut Vec<Notice>,
    ) -> Result<Vec<bool>> {
        let Profile { objects, functions, id, .. } = profile;
        let has_samples = id.is_some();
        let own = own_names(objects, functions);
        let inlined = LazyCell::new(|| inlined_names(objects, functions));
        let others = LazyCell::new(|| {
            let others = if has_samples { all_functions(objects) } else { Vec::new() };
            (own_names(objects, &others), others)
        });
        let (mut is_chosen, mut chosen_others) = (vec![false; functions.len()], BTreeSet::new());
        for typed in &self.symbols {
            let is_name = |list: &NameLists| !matching(list, typed).is_empty();
            let name = &if is_name(&own) || is_name(&inlined) || is_name(&others.0) {
                typed.clone()
            } else {
                let name = complete(typed, [&own, &inlined, &others.0], has_samples)?;
                notices.push(Notice::Completed { part: typed.clone(), name: name.clone() });
                name
            };
            let mut found = matching(&own, name);
            if found.is_empty() {
                found = matching(&inlined, name);
                let callers = found.iter().filter_map(|&index| functions[index].name());
                let callers: Vec<String> = callers.map(|caller| shorten(caller).into()).collect();
                if !callers.is_empty() {
                    notices.push(Notice::Inlined { name: name.clone(), callers });
                }
            }
            if found.is_empty() {
                notices.push(Notice::Unsampled { name: name.clone() });
                chosen_others.extend(matching(&others.0, name));
            }
            found.into_iter().for_each(|index| is_chosen[index] = true);
        }
        for index in chosen_others {
            let SampledFunction { object, body: FunctionBody::Code { function, .. } } =
                &others.1[index]
            else {
                continue;
            };
            unsampled.push(SampledFunction::unsampled(*object, function.clone()));
        }
        Ok(is_chosen)
    }
}

fn all_functions(objects: &[Object]) -> Vec<SampledFunction> {
    let decodable =
        (0..).zip(objects).filter_map(|(at, it)| Some((at, it.decodable.as_ref().ok()?)));
    let functions = decodable.flat_map(|(object, it)| {
        it.code
            .functions()
            .into_iter()
            .map(move |function| SampledFunction::unsampled(object, function))
    });
    functions.collect()
}

fn own_names(objects: &[Object], functions: &[SampledFunction]) -> NameLists {
    let names = functions.iter().map(|sampled| {
        let others = match (&sampled.body, &objects[sampled.object].decodable) {
            (FunctionBody::Code { function, .. }, Ok(decodable)) => {
                decodable.code.other_names(function)
            }
            _ => Vec::new(),
        };
        // A method can be named without its class.
        let method = match &sampled.body {
            FunctionBody::Source { function, .. } => {
                function.sym.rsplit_once('.').map(|it| it.1.into())
            }
            _ => None,
        };
        sampled.name().cloned().into_iter().chain(others).chain(method).collect()
    });
    names.collect()
}

fn inlined_names(objects: &[Object], functions: &[SampledFunction]) -> NameLists {
    /// Neighbours in a file share their debug info, so they go to one thread.
    const MIN_TASK_SIZE: usize = 256;
    let names = functions.par_iter().with_min_len(MIN_TASK_SIZE).map_init(
        HashMap::default,
        |sources, it| match (&it.body, &objects[it.object].decodable) {
            (FunctionBody::Code { function, .. }, Ok(decodable)) => sources
                .entry(it.object)
                .or_insert_with(|| decodable.code.debug_reader())
                .inlined(function),
            (FunctionBody::NoCode { hits, .. }, _) => {
                hits.iter().filter_map(|hit| hit.position.func.clone()).collect()
            }
            (FunctionBody::Code { .. } | FunctionBody::Source { .. }, _) => Vec::new(),
        },
    );
    names.collect()
}

/// The indexes of the functions that have the name.
fn matching(names: &NameLists, wanted: &str) -> Vec<usize> {
    // Shortening is slow, and only drops text.
    let word = wanted.rsplit(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
    let is_it =
        |name: &Arc<str>| **name == *wanted || name.contains(word) && shorten(name) == wanted;
    (0..names.len()).filter(|&index| names[index].iter().any(is_it)).collect()
}

fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

/// The one name that contains `part`, in the first of the lists that has any.
fn complete(part: &str, lists: [&NameLists; 3], has_samples: bool) -> Result<String> {
    let word = part.rsplit(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
    let containing = |name: &Arc<str>| {
        let name = Some(name).filter(|it| it.contains(word) && !is_mangled(it))?;
        // A function is not found by the type of a parameter, unless the part spells one out.
        let name = if part.contains(['(', '<']) { name.to_string() } else { shorten(name).into() };
        name.contains(part).then_some(name)
    };
    // A function's own names are aliases, so one of them is enough. Inlined ones are not.
    for (list, per_function) in lists.into_iter().zip([1, usize::MAX, 1]) {
        let found = list.iter().flat_map(|it| it.iter().filter_map(containing).take(per_function));
        let mut seen = BTreeSet::new();
        let mut found = Vec::from_iter(found.filter(|name| seen.insert(name.clone())));
        match found.len() {
            0 => {}
            1 => return Ok(found.remove(0)),
            count => {
                let first = found.iter().take(MAX_CANDIDATES).map(|name| format!("`{name}`"));
                let more = if count > MAX_CANDIDATES { ", ..." } else { "" };
                let first = Vec::from_iter(first).join(", ");
                bail!("{count} functions have `{part}` in their names; choose one: {first}{more}")
            }
        }
    }
    let scope = if has_samples { " in the sampled objects" } else { "" };
    bail!("no function{scope} is named `{part}`; {}", suggestion(part, lists, has_samples))
}

/// Suggests the names that are a few edits away, then those that contain what was typed.
fn suggestion(wanted: &str, lists: [&NameLists; 3], has_samples: bool) -> String {
    let wanted = shorten(wanted).to_lowercase();
    let max_edits = 1 + wanted.len() / 5;
    let mut near = BTreeSet::new();
    for (rank, names) in lists.into_iter().enumerate() {
        for name in names.iter().flatten().filter(|name| !is_mangled(name)) {
            let name = shorten(name);
            let lower = name.to_lowercase();
            let edits = [&lower, lower.rsplit("::").next().unwrap_or_default()]
                .into_iter()
                .filter(|it| it.len().abs_diff(wanted.len()) <= max_edits)
                .map(|it| strsim::osa_distance(it, &wanted))
                .filter(|&edits| edits <= max_edits)
                .min();
            if let Some(edits) = edits.or(lower.contains(&wanted).then_some(usize::MAX)) {
                near.insert((edits, rank, name.len(), name));
            }
        }
    }
    let mut seen = BTreeSet::new();
    let near = near.iter().filter(|it| seen.insert(&it.3)).take(MAX_SUGGESTIONS);
    let near: Vec<String> = near.map(|it| format!("`{}`", it.3)).collect();
    match (near.split_last(), has_samples) {
        (Some((only, [])), _) => format!("did you mean {only}?"),
        (Some((last, first)), _) => format!("did you mean {} or {last}?", first.join(", ")),
        (None, true) => "`psym | pagg -k sym` lists those with samples".to_owned(),
        (None, false) => "without --symbol all are listed".to_owned(),
    }
}
