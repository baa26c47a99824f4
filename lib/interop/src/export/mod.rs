//! Writes a table of samples for another viewer.

mod exporter;
mod firefox;
mod frames;
mod pprof;
mod samples;
mod speedscope;
mod threads;

use std::path::Path;

pub use self::exporter::{Export, Exporter, SegmentStart};

/// Every format that `prender` exports.
pub const EXPORTERS: &[Exporter] = &[pprof::EXPORTER, speedscope::EXPORTER, firefox::EXPORTER];

/// The format that `prender --to` calls this, in any letter case.
pub fn exporter_named(name: &str) -> Option<&'static Exporter> {
    EXPORTERS.iter().find(|it| it.name.eq_ignore_ascii_case(name))
}

/// The format that the end of the file's name asks for.
pub fn exporter_of_path(path: &Path) -> Option<&'static Exporter> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    EXPORTERS.iter().find(|it| it.endings.iter().any(|ending| name.ends_with(ending)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_is_found_by_its_name_and_by_its_endings() {
        let of_path = |path| exporter_of_path(Path::new(path)).map(|it| it.name);
        let found = ["out/CPU.PB.gz", "a.speedscope.json", "a.json"].map(of_path);
        assert_eq!(found, [Some("pprof"), Some("speedscope"), None]);
        assert_eq!(exporter_named("Firefox").map(|it| it.is_binary), Some(false));
    }

    #[test]
    fn only_a_format_with_labels_needs_every_column() {
        let [pprof, firefox] =
            ["pprof", "firefox"].map(|it| exporter_named(it).unwrap().projection());
        assert!(pprof.is_all());
        assert_eq!(["state", "unit", "ip"].map(|it| firefox.has_column(it)), [true, true, false]);
        assert_eq!(["func", "line"].map(|it| firefox.has_field(it)), [true, false]);
    }
}
