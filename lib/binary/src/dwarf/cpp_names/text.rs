//! Rewrites the text that GCC puts in `DW_AT_name` as the demangler would write it.

/// The longer of two that overlap comes first.
const BASE_TYPES: [(&str, &str); 7] = [
    ("long long unsigned int", "unsigned long long"),
    ("long long int", "long long"),
    ("long unsigned int", "unsigned long"),
    ("long int", "long"),
    ("short unsigned int", "unsigned short"),
    ("short int", "short"),
    ("__int128 unsigned", "unsigned __int128"),
];

/// The types that mangling abbreviates.
const STREAMS: [(&str, &str); 3] = [
    ("std::basic_ostream<char, std::char_traits<char> >", "std::ostream"),
    ("std::basic_istream<char, std::char_traits<char> >", "std::istream"),
    ("std::basic_iostream<char, std::char_traits<char> >", "std::iostream"),
];

pub fn with_demangled_base_types(text: &str) -> String {
    BASE_TYPES.iter().fold(text.to_owned(), |text, (from, to)| match text.contains(from) {
        true => text.replace(from, to),
        false => text,
    })
}

pub fn abbreviated(class: String) -> String {
    STREAMS.iter().find(|it| it.0 == class).map_or(class, |it| it.1.to_owned())
}

/// Splits `pair<int, char>` into `pair` and its arguments. `None` if it is no template.
pub fn split_template(name: &str) -> Option<(&str, Vec<&str>)> {
    let inner = name.strip_suffix('>').filter(|_| name != "operator<=>")?;
    let (mut arguments, mut end, mut depth) = (Vec::new(), inner.len(), 0);
    // From the end, since the name may be that of an operator such as `<<`.
    for (at, byte) in inner.bytes().enumerate().rev() {
        match byte {
            b',' | b'<' if depth == 0 => {
                arguments.push(inner[at + 1..end].trim());
                end = at;
                if byte == b'<' {
                    arguments.retain(|it| !it.is_empty());
                    arguments.reverse();
                    return Some((inner[..at].trim_end(), arguments));
                }
            }
            b'>' | b')' => depth += 1,
            b'<' | b'(' => depth -= 1,
            _ => {}
        }
    }
    None
}

pub fn join_template(name: &str, arguments: &[String]) -> String {
    let arguments = arguments.join(", ");
    let before = if name.ends_with('<') { " " } else { "" };
    let after = if arguments.ends_with('>') { " " } else { "" };
    format!("{name}{before}<{arguments}{after}>")
}

/// A constant as a template's argument.
pub fn literal(kind: &str, value: i128) -> String {
    let suffix = match kind {
        "bool" => return (value != 0).to_string(),
        "int" => "",
        "unsigned int" => "u",
        "long" => "l",
        "unsigned long" => "ul",
        "long long" => "ll",
        "unsigned long long" => "ull",
        _ => return format!("({kind}){value}"),
    };
    format!("{value}{suffix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_are_not_taken_for_brackets() {
        for name in ["f", "operator>", "operator>>", "operator->", "operator<=>"] {
            assert_eq!(split_template(name), None);
        }
        assert_eq!(split_template("operator<< <int>"), Some(("operator<<", vec!["int"])));
        assert_eq!(split_template("operator><>"), Some(("operator>", vec![])));
        let arguments = vec!["a<b, c>", "g(int, int)::<lambda()>"];
        assert_eq!(split_template("f<a<b, c>, g(int, int)::<lambda()> >"), Some(("f", arguments)));
    }
}
