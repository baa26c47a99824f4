//! Man pages and shell completions, made from a command's own flags.

use std::io::{self, Write};

use clap::{Arg, ArgMatches, Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

use super::reference;

const GENERATE: &str = "generate";

/// The date of this version, for the foot of each page.
const DATE: &str = "2026-12-26";

/// mandoc warns of longer lines.
const LINE: usize = 78;

const ENDING: &str = "\
.SH \"EXIT STATUS\"
0 on success or when the reader of the output has left,
1 on failure or when an input is truncated, and 2 on wrong usage.
.SH \"SEE ALSO\"
.BR perfpipe (7)
";

#[derive(Clone, Copy, ValueEnum)]
enum Artifact {
    Man,
    Bash,
    Zsh,
    Fish,
    // For the page of flags in the manual.
    #[value(hide = true)]
    Markdown,
}

/// The command, and each of its subcommands, with the flag `--generate`.
pub fn with_flag(command: Command) -> Command {
    command.mut_subcommands(with_flag).arg(flag())
}

fn flag() -> Arg {
    Arg::new(GENERATE)
        .long(GENERATE)
        .value_name("WHAT")
        .value_parser(clap::value_parser!(Artifact))
        .exclusive(true)
        .help_heading("Messages")
        .help("Print the man page, or the completions for a shell")
}

/// What `--generate` asks for, if it was given. Completions are always those of the whole program.
pub fn generate(command: Command, matches: &ArgMatches) -> Option<io::Result<Vec<u8>>> {
    let (inner, matches) = matches.subcommand().map_or((None, matches), |it| (Some(it.0), it.1));
    Some(artifact(*matches.get_one(GENERATE)?, command, inner))
}

fn artifact(artifact: Artifact, mut command: Command, inner: Option<&str>) -> io::Result<Vec<u8>> {
    let (name, mut text) = (command.get_name().to_owned(), Vec::new());
    let shell = match artifact {
        Artifact::Man => {
            let Some(inner) = inner.and_then(|it| command.find_subcommand(it)) else {
                return page(command);
            };
            let own = inner.get_name();
            let inner = inner.clone().name(format!("{name}-{own}"));
            return page(inner.bin_name(format!("{name} {own}")));
        }
        Artifact::Markdown => {
            let shown = inner.and_then(|it| command.find_subcommand(it)).unwrap_or(&command);
            return Ok(reference::table(shown.clone()).into_bytes());
        }
        Artifact::Bash => Shell::Bash,
        Artifact::Zsh => Shell::Zsh,
        Artifact::Fish => Shell::Fish,
    };
    clap_complete::generate(shell, &mut command, name, &mut text);
    Ok(text)
}

fn page(command: Command) -> io::Result<Vec<u8>> {
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let summary = about.split([':', '.']).next().unwrap_or_default().to_owned();
    let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let title = command.get_name().to_uppercase();
    let has_subcommands = command.has_subcommands();
    let man = Man::new(command.long_about(about + ".").about(summary))
        .title(title)
        .date(DATE)
        .source(concat!("perfpipe ", env!("CARGO_PKG_VERSION")))
        .manual("perfpipe manual");
    let mut roff = Vec::new();
    man.render_title(&mut roff)?;
    man.render_name_section(&mut roff)?;
    man.render_synopsis_section(&mut roff)?;
    man.render_description_section(&mut roff)?;
    man.render_options_section(&mut roff)?;

    if has_subcommands {
        man.render_subcommands_section(&mut roff)?;
    }
    let mut page = tidy(&String::from_utf8_lossy(&roff)).into_bytes();
    writeln!(page, ".SH EXAMPLES\n.nf")?;
    let example = example.trim_start_matches("Examples:").trim_start_matches("Example:");
    for line in example.trim().lines().map(str::trim) {
        let line = line.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq");
        writeln!(page, "\\&{line}")?;
    }
    write!(page, ".fi\n{ENDING}")?;
    Ok(page)
}

/// Without what `mandoc -Tlint` finds in clap_mangen's pages: long lines and needless breaks.
fn tidy(roff: &str) -> String {
    let (mut lines, mut last) = (Vec::<String>::new(), "");
    for line in roff.lines().map(str::trim_end) {
        let is_preamble = line.starts_with(".ie ") || line.starts_with(".el ");
        if is_preamble || line.is_empty() || line == ".br" && last == ".br" {
            continue;
        }
        let is_one_line = line.starts_with('.') || last == ".TP";
        last = line;
        let line = line.replace("\\*(Aq", "\\(aq");
        let mut rest = line.as_str();
        while rest.len() > LINE && !is_one_line {
            // A line that starts with a dot would be a request.
            let spaces = rest.match_indices(' ').map(|it| it.0).take_while(|&at| at <= LINE);
            let Some(at) = spaces.filter(|&at| !rest[at + 1..].starts_with(['.', ' '])).last()
            else {
                break;
            };
            lines.push(rest[..at].trim_end().to_owned());
            rest = &rest[at + 1..];
        }
        lines.push(rest.to_owned());
    }
    lines.join("\n") + "\n"
}
