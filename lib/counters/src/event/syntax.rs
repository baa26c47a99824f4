//! Splits the text of `-e` into groups, events, terms and modifiers. It looks nothing up.

use anyhow::{Context, Result, bail, ensure};

use super::modifiers::LETTERS;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ParsedGroup<'a> {
    pub members: Vec<ParsedEvent<'a>>,
    /// `None` for an event without braces.
    pub modifiers: Option<&'a str>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ParsedEvent<'a> {
    pub name: &'a str,
    /// What stands between the slashes, if there are any.
    pub terms: Option<Vec<Term<'a>>>,
    /// The name and the terms.
    pub stem: &'a str,
    pub modifiers: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
}

impl Term<'_> {
    /// A term without a value stands for 1.
    pub fn number(&self) -> Result<u64> {
        let Term { key, value } = *self;
        let Some(value) = value else { return Ok(1) };
        number(value).with_context(|| format!("`{key}` takes a number of 64 bits, not `{value}`"))
    }

    pub fn text(&self) -> Result<&str> {
        let key = self.key;
        self.value.filter(|it| !it.is_empty()).with_context(|| format!("write `{key}=VALUE`"))
    }

    pub fn within(&self, most: u64) -> Result<u64> {
        self.text()?;
        let value = self.number()?;
        ensure!((1..=most).contains(&value), "`{}` must be from 1 to {most}", self.key);
        Ok(value)
    }
}

pub(crate) fn parse(text: &str) -> Result<Vec<ParsedGroup<'_>>> {
    let (mut rest, mut groups) = (text, Vec::new());
    loop {
        groups.push(group(&mut rest)?);
        if rest.is_empty() {
            return Ok(groups);
        }
        rest = rest.strip_prefix(',').with_context(|| format!("expected a comma at `{rest}`"))?;
    }
}

/// Takes the text up to the first of these characters, or all of it.
fn until<'a>(rest: &mut &'a str, ends: &[char]) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    taken
}

fn modifiers<'a>(rest: &mut &'a str) -> &'a str {
    let letters = until(rest, &[',', '{', '}']).trim();
    letters.strip_prefix(':').unwrap_or(letters)
}

fn group<'a>(rest: &mut &'a str) -> Result<ParsedGroup<'a>> {
    // A group may have a name, which nothing shows.
    let unnamed =
        rest.trim_start().trim_start_matches(|it: char| it.is_alphanumeric() || it == '_');
    let Some(inside) = unnamed.strip_prefix('{') else {
        return Ok(ParsedGroup { members: vec![event(rest)?], modifiers: None });
    };
    *rest = inside;
    let mut members = Vec::new();
    loop {
        ensure!(!rest.trim_start().starts_with('{'), "a group cannot hold another group");
        members.push(event(rest)?);
        match rest.split_at_checked(1) {
            Some((",", after)) => *rest = after,
            Some(("}", after)) => {
                *rest = after;
                return Ok(ParsedGroup { members, modifiers: Some(modifiers(rest)) });
            }
            _ => bail!("a group lacks its `}}`; write it as '{{cycles,instructions}}'"),
        }
    }
}

/// The length of a start in which a slash opens no terms: the path of a uprobe with its colon, or
/// the address of a breakpoint with its length.
fn prefix(text: &str) -> usize {
    if let Some(address) = text.strip_prefix("mem:") {
        let after = address.trim_start_matches(|it: char| it.is_ascii_alphanumeric());
        let has_length = after.strip_prefix('/').is_some_and(|it| it.starts_with(char::is_numeric));
        return if has_length { text.len() - after.len() + 1 } else { "mem:".len() };
    }
    let ends: &[char] =
        if text.starts_with(['/', '.']) { &[':'] } else { &[':', ',', '=', '{', '}', '\''] };
    let mut after = text;
    let path = until(&mut after, ends);
    let is_path = after.starts_with(':') && path.contains('/') && !path.ends_with('/');
    if is_path { path.len() + 1 } else { 0 }
}

fn event<'a>(rest: &mut &'a str) -> Result<ParsedEvent<'a>> {
    let text = rest.trim_start();
    let start = prefix(text);
    ensure!(
        start > 0 || !text.starts_with(['/', '.']),
        "`{text}` names no function; a uprobe is written as ./program:function"
    );
    *rest = &text[start..];
    let length = start + until(rest, &['/', ',', '{', '}']).len();
    let name = text[..length].trim_end();
    ensure!(!name.is_empty(), "an event's name is missing; write a list as cycles,instructions");
    if let Some(inside) = rest.strip_prefix('/') {
        *rest = inside;
        let terms = Some(terms(rest).with_context(|| format!("in the terms of `{name}`"))?);
        let stem = &text[..text.len() - rest.len()];
        return Ok(ParsedEvent { name, terms, stem, modifiers: modifiers(rest) });
    }
    // Colons also join a tracepoint's names and those of C++.
    let split = name.rsplit_once(':').filter(|(stem, letters)| {
        stem.len() >= start.max(1)
            && !stem.ends_with(':')
            && letters.chars().all(|it| LETTERS.contains(it))
    });
    let (name, modifiers) = split.unwrap_or((name, ""));
    Ok(ParsedEvent { name, terms: None, stem: name, modifiers })
}

/// Reads `key=value,key` and the slash that ends it.
pub(crate) fn terms<'a>(rest: &mut &'a str) -> Result<Vec<Term<'a>>> {
    let mut terms = Vec::new();
    loop {
        let (key, mut value) = (until(rest, &['=', ',', '/']).trim(), None);
        if let Some(after) = rest.strip_prefix('=') {
            *rest = after.trim_start();
            value = Some(match rest.strip_prefix('\'') {
                Some(quoted) => {
                    let (value, after) =
                        quoted.split_once('\'').context("a quote is not closed")?;
                    *rest = after.trim_start();
                    value
                }
                None => until(rest, &[',', '/']).trim(),
            });
        }
        ensure!(!key.is_empty() || value.is_none(), "a `=` has no name before it");
        terms.extend((!key.is_empty()).then_some(Term { key, value }));
        match rest.split_at_checked(1) {
            Some((",", after)) => *rest = after,
            Some(("/", after)) => {
                *rest = after;
                return Ok(terms);
            }
            _ => bail!("the closing slash is missing, as in cpu/event=0x3c/"),
        }
    }
}

/// Decimal, or hexadecimal after `0x`.
pub(crate) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => hex(digits),
        None => text.parse().ok().filter(|_| !text.starts_with('+')),
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// The `config` of `r1a8` or `r0x1a8`.
pub(crate) fn raw(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    hex(digits.strip_prefix("0x").unwrap_or(digits))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> Vec<(&str, &str, &str)> {
        let events = parse(text).unwrap().into_iter().flat_map(|group| group.members);
        events.map(|it| (it.name, it.stem, it.modifiers)).collect()
    }

    #[test]
    fn slashes_and_colons_mean_what_their_position_says() {
        for (text, name, stem, modifiers) in [
            ("cpu/event=1,name='a/b:c'/pp", "cpu", "cpu/event=1,name='a/b:c'/", "pp"),
            ("cpu/mem-loads/:u", "cpu", "cpu/mem-loads/", "u"),
            ("mem:0x10/8:w:u", "mem:0x10/8:w", "mem:0x10/8:w", "u"),
            ("mem:0x10/period=2/k", "mem:0x10", "mem:0x10/period=2/", "k"),
            ("sched:sched_switch:k", "sched:sched_switch", "sched:sched_switch", "k"),
            ("build/bin/app:up", "build/bin/app:up", "build/bin/app:up", ""),
            ("./app:ns::up", "./app:ns::up", "./app:ns::up", ""),
            ("./app:main/period=2/u", "./app:main", "./app:main/period=2/", "u"),
        ] {
            assert_eq!(parts(text), [(name, stem, modifiers)]);
        }
    }

    #[test]
    fn commas_in_terms_and_groups_split_nothing() {
        let groups = parse("a/b,c/u, g{d:k,e/f,g/}:S,h:u").unwrap();
        let shape: Vec<_> = groups.iter().map(|it| (it.members.len(), it.modifiers)).collect();
        assert_eq!(shape, [(1, None), (2, Some("S")), (1, None)]);
    }
}
