//! Events as perf spells them: a name, then modifiers after a colon.

use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use perfpipe_record::format::generic::{CPU_CLOCK, CYCLES, EVENTS};
use serde::Serialize;

/// An event to open. It serializes to the line that `psample --dry-run` prints.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EventSpec {
    /// The name, with its modifiers.
    pub event: String,
    #[serde(rename = "type")]
    pub kind: u32,
    pub config: u64,
    pub config1: u64,
    pub precise_ip: u8,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
}

impl EventSpec {
    pub(crate) fn cycles() -> Self {
        "cycles".parse().expect("it is a generic event")
    }

    /// Reads a list of events, separated by commas.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        text.split(',').map(str::parse).collect()
    }

    fn parts(&self) -> (&str, &str) {
        self.event.split_once(':').unwrap_or((&self.event, ""))
    }

    /// The same event in user mode alone, unless its modifiers already choose the modes.
    pub(crate) fn in_user_mode(&self) -> Option<Self> {
        let (name, modifiers) = self.parts();
        let chosen = modifiers.contains(['u', 'k', 'h']);
        if chosen { None } else { format!("{name}:{modifiers}u").parse().ok() }
    }

    /// What stands in for `cycles` on a machine without hardware counters.
    pub(crate) fn on_the_clock(&self) -> Option<Self> {
        let modifiers = self.parts().1.replace('p', "");
        let event = format!("cpu-clock:{modifiers}").trim_end_matches(':').to_owned();
        let (kind, config) = CPU_CLOCK;
        ((self.kind, self.config) == CYCLES).then(|| Self {
            event,
            kind,
            config,
            precise_ip: 0,
            ..self.clone()
        })
    }
}

impl FromStr for EventSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
        let Some(&(kind, config, _)) = EVENTS.iter().find(|event| event.2.contains(&name)) else {
            let names = || EVENTS.iter().flat_map(|event| event.2.iter().copied());
            match names()
                .find(|known| strsim::damerau_levenshtein(known, &name.to_lowercase()) <= 2)
            {
                Some(near) => bail!("unknown event `{name}`; did you mean `{near}`?"),
                None => bail!(
                    "unknown event `{name}`; the events are {}",
                    names().collect::<Vec<_>>().join(", ")
                ),
            }
        };
        if let Some(unknown) = modifiers.chars().find(|&modifier| !"ukhp".contains(modifier)) {
            bail!("unknown modifier `{unknown}` in `{text}`; the modifiers are u, k, h and p");
        }
        let precise_ip = modifiers.matches('p').count();
        ensure!(precise_ip <= 3, "`{text}` asks for too much precision; `ppp` is the most");
        // Naming one mode leaves out those that are not named.
        let excludes = |mode| modifiers.contains(['u', 'k', 'h']) && !modifiers.contains(mode);
        Ok(Self {
            event: text.trim_end_matches(':').to_owned(),
            kind,
            config,
            config1: 0,
            precise_ip: precise_ip as u8,
            exclude_user: excludes('u'),
            exclude_kernel: excludes('k'),
            exclude_hv: excludes('h'),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(text: &str) -> EventSpec {
        text.parse().unwrap()
    }

    #[test]
    fn fallbacks_keep_the_modes_and_say_so_in_the_name() {
        assert_eq!(event("cycles").on_the_clock(), Some(event("cpu-clock")));
        assert_eq!(event("cycles:ppk").on_the_clock(), Some(event("cpu-clock:k")));
        assert_eq!(event("instructions").on_the_clock(), None);
        assert_eq!(event("cycles:p").in_user_mode(), Some(event("cycles:pu")));
        assert_eq!(event("cycles:k").in_user_mode(), None);
    }
}
