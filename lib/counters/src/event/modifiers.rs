//! The letters after an event or a group.

use anyhow::{Result, bail, ensure};

pub(crate) const LETTERS: &str = "ukhIGHpPSDWeb";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// The event's own letters, which are part of its name. Its group's are not.
    pub written: String,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_idle: bool,
    pub exclude_host: bool,
    pub exclude_guest: bool,
    pub names_modes: bool,
    /// Without `G` or `H`, guests are left out only where the hardware can do that.
    pub names_guests: bool,
    pub precise_ip: u8,
    /// Whether `precise_ip` may be lowered.
    pub most_precise: bool,
    pub read: bool,
    pub pinned: bool,
    pub exclusive: bool,
    pub weak: bool,
}

impl Modifiers {
    pub fn none() -> Self {
        Self { exclude_guest: true, ..Self::default() }
    }

    pub(crate) fn new(own: &str, group: &str) -> Result<Self> {
        check(own)?;
        check(group)?;
        let all = format!("{own}{group}");
        let has = |letter| all.contains(letter);
        let precise_ip = all.matches('p').count();
        ensure!(precise_ip <= 3, "`{all}` asks for too much precision; `ppp` is the most");
        // Naming one of a kind leaves out those that are not named.
        let (names_modes, names_guests) = (all.contains(['u', 'k', 'h']), all.contains(['G', 'H']));
        Ok(Self {
            written: own.to_owned(),
            exclude_user: names_modes && !has('u'),
            exclude_kernel: names_modes && !has('k'),
            exclude_hv: names_modes && !has('h'),
            exclude_idle: has('I'),
            exclude_host: names_guests && !has('H'),
            exclude_guest: match names_guests {
                true => !has('G'),
                false => own.is_empty() || has('u') || has('p'),
            },
            names_modes,
            names_guests,
            precise_ip: if has('P') { 3 } else { precise_ip as u8 },
            most_precise: has('P'),
            read: has('S'),
            pinned: has('D'),
            exclusive: has('e'),
            weak: has('W'),
        })
    }

    pub fn in_user_mode(&self) -> Option<Self> {
        (!self.names_modes).then(|| Self {
            written: format!("{}u", self.written),
            exclude_kernel: true,
            exclude_hv: true,
            names_modes: true,
            ..self.clone()
        })
    }

    pub fn imprecise(&self) -> Self {
        let written = self.written.replace(['p', 'P'], "");
        Self { written, precise_ip: 0, most_precise: false, ..self.clone() }
    }
}

pub(crate) fn check(letters: &str) -> Result<()> {
    for (index, letter) in letters.char_indices() {
        match letter {
            'b' => bail!("the modifier `b` counts with BPF, and takes no samples; drop it"),
            'p' => {}
            _ if !LETTERS.contains(letter) => {
                bail!("unknown modifier `{letter}`; the modifiers are u k h I G H p P S D W e")
            }
            _ => ensure!(!letters[..index].contains(letter), "the modifier `{letter}` is repeated"),
        }
    }
    Ok(())
}
