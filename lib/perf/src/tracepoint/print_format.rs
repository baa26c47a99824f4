//! A tracepoint's `print fmt`, which tells the addresses and masks from the amounts.

/// The fields that are printed as they are by `%p` or `%x`.
pub(super) fn hexadecimal_fields(print_format: &str) -> Vec<&str> {
    let arguments = split_arguments(print_format);
    let Some((format, arguments)) = arguments.split_first() else {
        return Vec::new();
    };
    let printed = conversions(format).into_iter().zip(arguments);
    let hexadecimal = printed.filter(|(letter, _)| "pxX".contains(*letter));
    hexadecimal.filter_map(|(_, argument)| sole_field(argument)).collect()
}

/// Splits at the commas that are outside brackets and strings.
fn split_arguments(text: &str) -> Vec<&str> {
    let (mut depth, mut quoted, mut escaped) = (0, false, false);
    let is_separator = |letter: char| {
        match letter {
            _ if std::mem::take(&mut escaped) => {}
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            '(' | '{' | '[' if !quoted => depth += 1,
            ')' | '}' | ']' if !quoted => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0 && !quoted
    };
    text.split(is_separator).collect()
}

/// For each argument that the format takes, the letter of its conversion; `*` for a width.
fn conversions(format: &str) -> Vec<char> {
    let (mut letters, mut inside) = (Vec::new(), false);
    for letter in format.chars() {
        match letter {
            '%' => inside = !inside,
            _ if !inside => {}
            '*' => letters.push(letter),
            '0'..='9' | '#' | '-' | '+' | ' ' | '.' | 'h' | 'l' | 'L' | 'z' | 'j' | 't' => {}
            _ => {
                letters.push(letter);
                inside = false;
            }
        }
    }
    letters
}

/// The field of an argument such as `(void *)REC->caller`, which computes nothing from it.
fn sole_field(argument: &str) -> Option<&str> {
    let (before, rest) = argument.split_once("REC->")?;
    let length = rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len());
    let (name, after) = rest.split_at(length);
    let is_plain = after.trim_matches(|it: char| ") []\n".contains(it) || it.is_ascii_digit());
    (is_plain.is_empty() && !before.contains(['?', '+', '-'])).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_paired_with_their_conversions() {
        let print_format = r#" "100%% at %pS, \"%s\" %*d [%#010llx] %lx %lu", (void *)REC->site,
            __print_flags(REC->gfp, ",", {1, "a"}), 4, REC->n, ((unsigned long)(REC->args[0])),
            REC->pfn << 12, REC->size"#;
        assert_eq!(hexadecimal_fields(print_format), ["site", "args"]);
        assert!(hexadecimal_fields("").is_empty());
    }
}
