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
use crate::subjects::{Body, Subject};

const MOST_SUGGESTIONS: usize = 5;

/// Which functions to list. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names in full, or without parameters and template arguments.
    pub symbols: Vec<String>,
    /// At most this many, the heaviest.
    pub top: Option<usize>,
}

/// Some names for each of a list of subjects.
type Names = Vec<Vec<Arc<str>>>;

impl Selection {
    /// Drops the other functions.
    pub(crate) fn apply(&self, profile: &mut Profile) -> Result<Vec<Notice>> {
        let (mut notices, mut unsampled) = (Vec::new(), Vec::new());
        let is_chosen = match self.symbols.is_empty() {
            true => vec![true; profile.subjects.len()],
            false => self.choose(profile, &mut unsampled, &mut notices)?,
        };
        let sampled = std::mem::take(&mut profile.subjects).into_iter().zip(is_chosen);
        for (subject, is_chosen) in sampled.chain(unsampled.into_iter().map(|it| (it, true))) {
            if is_chosen && self.top.is_none_or(|top| profile.subjects.len() < top) {
                profile.subjects.push(subject);
            }
        }
        Ok(notices)
    }

    /// A name means the first of these that it matches: the profile's own functions, those that
    /// it was inlined into, or functions of the sampled objects that have no samples.
    fn choose(
        &self,
        profile: &Profile,
        unsampled: &mut Vec<Subject>,
        notices: &mut Vec<Notice>,
    ) -> Result<Vec<bool>> {
        let Profile { objects, subjects, id, .. } = profile;
        let has_samples = id.is_some();
        let own = own_names(objects, subjects);
        let inlined = LazyCell::new(|| inlined_names(objects, subjects));
        let others = LazyCell::new(|| {
            let others = if has_samples { all_functions(objects) } else { Vec::new() };
            (own_names(objects, &others), others)
        });
        let (mut is_chosen, mut chosen_others) = (vec![false; subjects.len()], BTreeSet::new());
        for name in &self.symbols {
            let mut found = matching(&own, name);
            if found.is_empty() {
                found = matching(&inlined, name);
                let hosts = found.iter().filter_map(|&index| subjects[index].name());
                let hosts: Vec<String> = hosts.map(|host| shorten(host).into()).collect();
                if !hosts.is_empty() {
                    notices.push(Notice::Inlined { name: name.clone(), hosts });
                }
            }
            if found.is_empty() {
                let found = matching(&others.0, name);
                if found.is_empty() {
                    let place = if has_samples { " in the sampled objects" } else { "" };
                    let advice = advice(name, [&own, &inlined, &others.0], has_samples);
                    bail!("no function{place} is named `{name}`; {advice}");
                }
                notices.push(Notice::Unsampled { name: name.clone() });
                chosen_others.extend(found);
            }
            found.into_iter().for_each(|index| is_chosen[index] = true);
        }
        for index in chosen_others {
            let Subject { object, body: Body::Code { function, .. } } = &others.1[index] else {
                continue;
            };
            unsampled.push(Subject::unsampled(*object, function.clone()));
        }
        Ok(is_chosen)
    }
}

fn all_functions(objects: &[Object]) -> Vec<Subject> {
    let readable = (0..).zip(objects).filter_map(|(at, it)| Some((at, it.readable.as_ref().ok()?)));
    let functions = readable.flat_map(|(object, it)| {
        it.code.functions().into_iter().map(move |function| Subject::unsampled(object, function))
    });
    functions.collect()
}

fn own_names(objects: &[Object], subjects: &[Subject]) -> Names {
    let names = subjects.iter().map(|subject| {
        let others = match (&subject.body, &objects[subject.object].readable) {
            (Body::Code { function, .. }, Ok(readable)) => readable.code.other_names(function),
            _ => Vec::new(),
        };
        subject.name().cloned().into_iter().chain(others).collect()
    });
    names.collect()
}

fn inlined_names(objects: &[Object], subjects: &[Subject]) -> Names {
    /// Neighbours in a file share their debug info, so they go to one thread.
    const AT_ONCE: usize = 256;
    let names = subjects.par_iter().with_min_len(AT_ONCE).map_init(
        HashMap::default,
        |sources, it| match (&it.body, &objects[it.object].readable) {
            (Body::Code { function, .. }, Ok(readable)) => sources
                .entry(it.object)
                .or_insert_with(|| readable.code.debug_reader())
                .inlined(function),
            (Body::Unread { hits, .. }, _) => {
                hits.iter().filter_map(|hit| hit.place.func.clone()).collect()
            }
            (Body::Code { .. }, Err(_)) => Vec::new(),
        },
    );
    names.collect()
}

/// The indexes of the subjects that have the name.
fn matching(names: &Names, wanted: &str) -> Vec<usize> {
    // Shortening is slow, and only drops text.
    let word = wanted.rsplit(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
    let is_it =
        |name: &Arc<str>| **name == *wanted || name.contains(word) && shorten(name) == wanted;
    (0..names.len()).filter(|&index| names[index].iter().any(is_it)).collect()
}

/// Suggests the names that are a few slips away, then those that contain what was typed.
fn advice(wanted: &str, lists: [&Names; 3], has_samples: bool) -> String {
    let wanted = shorten(wanted).to_lowercase();
    let most_slips = 1 + wanted.len() / 5;
    let mut near = BTreeSet::new();
    for (rank, names) in lists.into_iter().enumerate() {
        for name in
            names.iter().flatten().filter(|name| !name.starts_with("_Z") && !name.starts_with("_R"))
        {
            let name = shorten(name);
            let lower = name.to_lowercase();
            let slips = [&lower, lower.rsplit("::").next().unwrap_or_default()]
                .into_iter()
                .filter(|it| it.len().abs_diff(wanted.len()) <= most_slips)
                .map(|it| strsim::osa_distance(it, &wanted))
                .filter(|&slips| slips <= most_slips)
                .min();
            if let Some(slips) = slips.or(lower.contains(&wanted).then_some(usize::MAX)) {
                near.insert((slips, rank, name.len(), name));
            }
        }
    }
    let mut seen = BTreeSet::new();
    let near = near.iter().filter(|it| seen.insert(&it.3)).take(MOST_SUGGESTIONS);
    let near: Vec<String> = near.map(|it| format!("`{}`", it.3)).collect();
    match (near.split_last(), has_samples) {
        (Some((only, [])), _) => format!("did you mean {only}?"),
        (Some((last, first)), _) => format!("did you mean {} or {last}?", first.join(", ")),
        (None, true) => "`psym | pagg -k sym` lists those with samples".to_owned(),
        (None, false) => "without --symbol all are listed".to_owned(),
    }
}
