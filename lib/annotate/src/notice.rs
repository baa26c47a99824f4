//! What the user should know about a table, beyond its rows.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use perfpipe_analysis::UNKNOWN;

use crate::profile::Profile;
use crate::sampled_function::FunctionBody;

/// A longer list ends in a count.
const MAX_LISTED: usize = 5;

/// `Display` gives one line.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// These objects have samples without code, for one reason. They are `percent` of all.
    NoCode { objects: Vec<String>, percent: f64, reason: String, hint: String },
    /// A name stands for a function that was inlined into these.
    Inlined { name: String, callers: Vec<String> },
    /// A part of a name stands for the one function that has it.
    Completed { part: String, name: String },
    /// A function is listed although nothing was sampled in it.
    Unsampled { name: String },
    /// A source file was changed after the object was built.
    NewerSource { file: PathBuf, object: String },
    /// This many more source files were changed after their objects were built.
    MoreNewerSources(usize),
    /// This file, and maybe others, could not have been read by the object's owner.
    Withheld { file: PathBuf, object: String },
    /// The source files of listed functions that were not found.
    MissingSources(Vec<String>),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCode { objects, percent, reason, hint } => {
                let (under, objects) = (if *percent < 0.1 { "under " } else { "" }, list(objects));
                let percent = percent.max(0.1);
                write!(
                    f,
                    "no code for {under}{percent:.1}% of samples, in {objects} ({reason}): {hint}"
                )
            }
            Self::Inlined { name, callers } => {
                write!(
                    f,
                    "`{name}` was inlined, so the functions that contain it are shown: {}",
                    list(callers)
                )
            }
            Self::Completed { part, name } => write!(f, "`{part}` is taken to mean `{name}`"),
            Self::Unsampled { name } => write!(f, "`{name}` has no samples"),
            Self::NewerSource { file, object } => write!(
                f,
                "{} is newer than {object}, so its lines may not match: rebuild, or pass \
                 --source-map with the sources as they were",
                file.display()
            ),
            Self::Withheld { file, object } => write!(
                f,
                "{} is not shown, since the owner of {object} cannot read it; if it is source \
                 code, name its folder with --source-map",
                file.display()
            ),
            Self::MissingSources(files) => {
                let more = match files.len() {
                    ..=1 => String::new(),
                    all => format!(" and {} more", all - 1),
                };
                let first = files.first().map_or("", String::as_str);
                write!(
                    f,
                    "cannot find the source {first}{more}; if it has moved, pass --source-map OLD=NEW"
                )
            }
            Self::MoreNewerSources(1) => write!(f, "1 more source file is newer than its binary"),
            Self::MoreNewerSources(count) => {
                write!(f, "{count} more source files are newer than their binaries")
            }
        }
    }
}

fn list(names: &[String]) -> String {
    match names.split_at_checked(MAX_LISTED) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// One notice for each reason, the one with the most samples first.
pub(crate) fn without_code(profile: &Profile) -> Vec<Notice> {
    let total: i64 = profile.events.iter().map(|event| event.total.count).sum();
    let mut faults = Vec::new();
    for sampled in &profile.functions {
        let FunctionBody::NoCode { fault, hits, .. } = &sampled.body else { continue };
        let index = faults.iter().position(|(known, _, _)| *known == fault).unwrap_or_else(|| {
            faults.push((fault, 0i64, Vec::<String>::new()));
            faults.len() - 1
        });
        let (_, count, objects) = &mut faults[index];
        *count += hits.iter().map(|hit| hit.weight.count).sum::<i64>();
        let dso = profile.objects[sampled.object].dso.as_deref().unwrap_or(UNKNOWN);
        if !objects.iter().any(|known| known == dso) {
            objects.push(dso.to_owned());
        }
    }
    faults.sort_by_key(|&(_, count, _)| -count);
    let notices = faults.into_iter().map(|(fault, count, objects)| Notice::NoCode {
        objects,
        percent: 100.0 * count as f64 / total.max(1) as f64,
        reason: fault.to_string(),
        hint: fault.hint(),
    });
    notices.collect()
}

/// A fresh checkout makes every file newer, which is not worth a screen of warnings.
pub(crate) fn newer_sources(files: BTreeMap<PathBuf, String>) -> impl Iterator<Item = Notice> {
    let more = files.len().saturating_sub(MAX_LISTED);
    let first = files.into_iter().take(MAX_LISTED);
    let first = first.map(|(file, object)| Notice::NewerSource { file, object });
    first.chain((more > 0).then_some(Notice::MoreNewerSources(more)))
}
