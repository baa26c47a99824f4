//! Drops template arguments, parameters and ABI tags from C++ and Rust names.

use std::borrow::Cow;

use foldhash::HashMap;

/// Longest first, so that `<<=` is not taken for `<`.
const OPERATORS: [&str; 15] = [
    "<=>", "<<=", ">>=", "->*", "()", "<<", ">>", "<=", ">=", "->", "<", ">", " new", " delete",
    " ",
];

/// The name without template arguments, parameters, return type and ABI tags. The names of other
/// languages, and those whose brackets do not pair up, stay as they are.
pub fn shorten(name: &str) -> Cow<'_, str> {
    // Without an early exit, this compiles to vector instructions.
    if !name.bytes().fold(false, |has, byte| has | (byte == b'<') | (byte == b'(') | (byte == b'['))
    {
        return name.into();
    }
    let untagged = without_tags(name);
    if is_foreign(&untagged) {
        return name.into();
    }
    if !untagged.contains(['<', '(']) {
        return untagged;
    }
    strip(&untagged).filter(|short| !short.is_empty()).map_or(name.into(), Cow::Owned)
}

/// JavaScript's names have a lone colon, and Go's and Java's a dot before a bracket.
fn is_foreign(name: &str) -> bool {
    let lone_colon = name
        .match_indices(':')
        .any(|(at, _)| !name[..at].ends_with(':') && !name[at + 1..].starts_with(':'));
    lone_colon
        || name.contains(".<")
        || name.contains(".(*")
        || name.contains(';') && !name.contains("; ")
}

/// Drops each `[abi:cxx11]` and its like that follows a name.
fn without_tags(name: &str) -> Cow<'_, str> {
    if !name.contains('[') {
        return name.into();
    }
    let (mut kept, mut rest) = (String::new(), name);
    while let Some((before, tag)) = rest.split_once("[abi:")
        && let Some((_, after)) = tag.split_once(']')
    {
        kept.push_str(before);
        // `operator<` and its template arguments must not read as `operator<<`.
        kept.extend((kept.ends_with('<') && after.starts_with('<')).then_some(' '));
        rest = after;
    }
    if kept.is_empty() { name.into() } else { (kept + rest).into() }
}

/// [`shorten`] for each name, except where different names would then look alike.
pub fn shorten_apart<'a>(names: &[&'a str]) -> Vec<Cow<'a, str>> {
    let short: Vec<Cow<str>> = names.iter().map(|name| shorten(name)).collect();
    let mut owners: HashMap<&str, Option<&str>> = HashMap::default();
    for (short, &name) in short.iter().zip(names) {
        let owner = owners.entry(short).or_insert(Some(name));
        *owner = owner.filter(|owner| *owner == name);
    }
    let is_clear: Vec<bool> = short.iter().map(|short| owners[&**short].is_some()).collect();
    let choices = short.into_iter().zip(names).zip(is_clear);
    choices.map(|((short, &name), is_clear)| if is_clear { short } else { name.into() }).collect()
}

fn strip(name: &str) -> Option<String> {
    let (mut short, mut rest) = (String::with_capacity(name.len()), name);
    // How many of Rust's `<Type as Trait>` are open, and where the name proper starts.
    let (mut qualified, mut start) = (0, 0);
    // Only the name of a template comes with a return type.
    let mut is_template = false;
    while let Some(next) = rest.chars().next() {
        let follows_name = short.ends_with(|c: char| c.is_alphanumeric() || "_]".contains(c));
        // A word is copied whole.
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let mut length = rest.bytes().take_while(is_word).count().max(next.len_utf8());
        match next {
            'o' if !follows_name && rest.starts_with("operator") => {
                let symbol = OPERATORS.iter().find(|it| rest["operator".len()..].starts_with(**it));
                length = "operator".len() + symbol.map_or(0, |symbol| symbol.len());
                if symbol.is_none() {
                    length += rest[length..].find(|c| !"+-*/%^&|~!=,[]".contains(c)).unwrap_or(0);
                }
                short.push_str(&rest[..length]);
                rest = &rest[length..];
                let arguments = rest.strip_prefix(' ').unwrap_or(rest);
                if arguments.starts_with('<') {
                    (rest, is_template) = (&arguments[group_length(arguments)?..], true);
                }
                if rest.starts_with('(') {
                    rest = after_parameters(rest)?;
                    if std::mem::take(&mut is_template) {
                        short.drain(..std::mem::take(&mut start));
                    }
                }
                continue;
            }
            '<' if follows_name || short.ends_with("::") && !rest.starts_with("<impl ") => {
                short.truncate(short.trim_end_matches("::").len());
                rest = &rest[group_length(rest)?..];
                is_template = rest.starts_with('(');
                continue;
            }
            '(' if follows_name && qualified == 0 => {
                rest = after_parameters(rest)?;
                if std::mem::take(&mut is_template) {
                    short.drain(..std::mem::take(&mut start));
                }
                continue;
            }
            '(' | '[' => length = group_length(rest)?,
            '-' if rest.starts_with("->") => length = 2,
            '<' => qualified += 1,
            '>' if qualified > 0 => qualified -= 1,
            '>' | ')' => return None,
            ' ' if qualified == 0 => start = short.len() + 1,
            _ => {}
        }
        short.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    (qualified == 0).then_some(short)
}

/// What follows a list of parameters and its qualifiers.
fn after_parameters(text: &str) -> Option<&str> {
    let mut rest = &text[group_length(text)?..];
    for qualifier in [" const", " volatile", " &&", " &"] {
        rest = rest.strip_prefix(qualifier).unwrap_or(rest);
    }
    Some(rest)
}

/// The length of the bracketed group that the text starts with.
fn group_length(text: &str) -> Option<usize> {
    let (mut open, mut previous) = (Vec::new(), b' ');
    for (index, c) in text.bytes().enumerate() {
        match (c, open.last()) {
            // Within parentheses, angle brackets may be comparisons.
            (b'<', None | Some(b'<')) | (b'(' | b'[', _) => open.push(c),
            (b'>', Some(b'<')) if previous != b'-' => drop(open.pop()),
            (b')', Some(b'(')) | (b']', Some(b'[')) => drop(open.pop()),
            _ => {}
        }
        if open.is_empty() {
            return Some(index + 1);
        }
        previous = c;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_arguments_and_parameters() {
        for (name, short) in [
            (
                "std::vector<int, std::allocator<int> >::push_back(int const&)",
                "std::vector::push_back",
            ),
            ("void ns::run<std::pair<int, char> >(int) const", "ns::run"),
            (
                "(anonymous namespace)::f(int) [clone .cold]",
                "(anonymous namespace)::f [clone .cold]",
            ),
            ("A::operator()(int) const", "A::operator()"),
            ("A::operator[](unsigned long)", "A::operator[]"),
            ("A::operator+=(A const&)", "A::operator+="),
            ("bool operator< <int>(A<int> const&, A<int> const&)", "operator<"),
            ("std::ostream& std::operator<< <char>(std::ostream&)", "std::operator<<"),
            ("operator new(unsigned long)", "operator new"),
            ("A<int>::operator bool() const", "A::operator bool"),
            ("operator_table(int)", "operator_table"),
            ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"),
            ("name[abi:cxx11](int)", "name"),
            ("name[abi:cxx11]", "name"),
            ("name[abi:cxx11].isra.0", "name.isra.0"),
            ("A[abi:v1]::f[abi:v1][abi:v2](int) [clone .cold]", "A::f [clone .cold]"),
            ("bool std::operator<[abi:ne180100]<int>(A<int>, A<int>)", "std::operator<"),
            ("A<int>::operator[][abi:ne180100](unsigned long)", "A::operator[]"),
            ("non-virtual thunk to A::f()", "non-virtual thunk to A::f"),
            ("f<(1>2)>(int)", "f"),
            ("core::ptr::drop_in_place<alloc::vec::Vec<u8>>", "core::ptr::drop_in_place"),
            (
                "<alloc::vec::Vec<T,A> as core::ops::Drop>::drop",
                "<alloc::vec::Vec as core::ops::Drop>::drop",
            ),
            ("core::slice::<impl [T]>::sort::<fn(u8) -> u8>", "core::slice::<impl [T]>::sort"),
            ("app::run::<[u8; 4]>::{closure#0}", "app::run::{closure#0}"),
        ] {
            assert_eq!(shorten(name), short);
        }
    }

    #[test]
    fn leaves_other_languages_alone() {
        for name in [
            "main.(*Server).run",
            "JS:*<anonymous> /app/x (1).js:1:2",
            "RegExp:a(b|c)",
            "void java.lang.String.<init>(char[])",
            "Ljava/lang/String;::<init>",
            "unbalanced<(",
            "<module>",
            "[unknown]",
            "-[NSObject init:]",
        ] {
            assert_eq!(shorten(name), name);
        }
    }

    #[test]
    fn overloads_keep_their_full_names() {
        assert_eq!(
            shorten_apart(&["f(int)", "f(char)", "g(int)", "g(int)"]),
            ["f(int)", "f(char)", "g", "g"]
        );
        assert_eq!(shorten_apart(&["f[abi:cxx11]", "f"]), ["f[abi:cxx11]", "f"]);
    }
}
