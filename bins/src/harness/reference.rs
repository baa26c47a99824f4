//! A command's flags as a table in Markdown, for the manual.

use clap::{Arg, Command};

pub fn table(mut command: Command) -> String {
    command.build();
    let flags = command.get_arguments().filter(|it| !it.is_hide_set());
    let (operands, flags): (Vec<&Arg>, Vec<&Arg>) = flags.partition(|it| it.is_positional());
    let row = |it: &&Arg| format!("| `{}` | {} |\n", spelling(it), meaning(it).replace('|', "\\|"));
    let rows: String = operands.iter().chain(&flags).map(row).collect();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    format!("{about}.\n\n| Argument | Meaning |\n|---|---|\n{rows}")
}

fn spelling(arg: &Arg) -> String {
    let letters = arg.get_short_and_visible_aliases().into_iter().flatten();
    let longs = arg.get_long_and_visible_aliases().into_iter().flatten();
    let names = letters.map(|it| format!("-{it}")).chain(longs.map(|it| format!("--{it}")));
    let names = Vec::from_iter(names).join(", ");
    let value = arg.get_value_names().and_then(<[_]>::first).map_or("VALUE", |it| it.as_str());
    match arg.get_num_args().map_or((0, 0), |it| (it.min_values(), it.max_values())) {
        (_, 2..) if arg.is_positional() => format!("{value}..."),
        _ if arg.is_positional() => value.to_owned(),
        (_, 0) => names,
        (0, _) if arg.is_require_equals_set() => format!("{names}[={value}]"),
        (0, _) => format!("{names} [{value}]"),
        _ => format!("{names} {value}"),
    }
}

fn meaning(arg: &Arg) -> String {
    let mut text = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if !arg.get_num_args().is_some_and(|it| it.takes_values()) {
        return text;
    }
    if let Some(value) = arg.get_default_values().first().filter(|it| !it.is_empty()) {
        text += &format!(" [default: {}]", value.display());
    }
    let values = arg.get_possible_values();
    let values =
        Vec::from_iter(values.iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name()));
    if !values.is_empty() {
        text += &format!(" [one of: {}]", values.join(", "));
    }
    text
}
