//! What a frame's colour and tooltip say, in a profile and in a diff.

use perfpipe_analysis::{CodeKind, Folded, Label};
use perfpipe_table::view::Weight;
use perfpipe_table::{Language, Unit};
use twox_hash::XxHash3_128;

use crate::numbers::{counted, in_parentheses};

/// Red, green and blue.
pub(crate) type Color = [u8; 3];

/// Each sort of code with its name, its darkest colour and its lightest.
const PALETTE: [(CodeKind, &str, Color, Color); 9] = [
    (CodeKind::User, "user", [240, 150, 70], [255, 210, 100]),
    (CodeKind::Kernel, "kernel", [175, 150, 235], [205, 190, 255]),
    (CodeKind::Jit, "JIT", [110, 195, 100], [165, 230, 135]),
    (CodeKind::Inlined, "inlined", [105, 195, 215], [160, 225, 235]),
    (CodeKind::Runtime(Language::Python), "Python", [105, 145, 245], [150, 180, 255]),
    (CodeKind::Runtime(Language::Java), "Java", [70, 190, 150], [135, 225, 185]),
    (CodeKind::Runtime(Language::DotNet), ".NET", [235, 135, 195], [250, 180, 220]),
    (CodeKind::Runtime(Language::JavaScript), "JS", [185, 205, 60], [220, 232, 110]),
    (CodeKind::None, "", [200, 200, 200], [220, 220, 220]),
];

const SAME: Color = [228, 228, 228];
const GREW: Color = [255, 80, 70];
const SHRANK: Color = [80, 140, 255];

/// What the weights of a flame graph are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    #[default]
    Profile,
    /// As `diff_as_weights` gives them: a frame is as wide as both its sides together.
    Diff,
}

impl Subject {
    /// The names of the colours. A language has one only if some of these frames are in it.
    pub fn key(self, labels: &[Label]) -> Vec<(&'static str, Color)> {
        let is_used = |code| match code {
            CodeKind::Runtime(_) => labels.iter().any(|label| label.code == code),
            other => other != CodeKind::None,
        };
        match self {
            Subject::Profile => {
                PALETTE.iter().filter(|it| is_used(it.0)).map(|it| (it.1, it.2)).collect()
            }
            Subject::Diff => vec![("shrank", SHRANK), ("same", SAME), ("grew", GREW)],
        }
    }

    /// In a profile, a shade that depends on the name alone, so that graphs can be compared. In a
    /// diff, one that is full where a frame has doubled or halved.
    pub(crate) fn color(self, code: CodeKind, name: &str, weight: Weight) -> Color {
        let (from, to, part) = match (self, sides(weight)) {
            (Subject::Profile, _) => {
                let (_, _, dark, light) =
                    PALETTE.into_iter().find(|it| it.0 == code).unwrap_or(PALETTE[0]);
                (dark, light, f64::from(XxHash3_128::oneshot(name.as_bytes()) as u8) / 255.0)
            }
            (Subject::Diff, (before, after)) => {
                let doublings = (after.max(1.0) / before.max(1.0)).log2();
                (SAME, if doublings > 0.0 { GREW } else { SHRANK }, doublings.abs().min(1.0))
            }
        };
        [0, 1, 2]
            .map(|it| (f64::from(from[it]) * (1.0 - part) + f64::from(to[it]) * part).round() as u8)
    }

    /// The period that is 100% in a graph of this total, unless its table has `stated` one.
    pub fn full_period(self, total: Weight, stated: Option<i64>) -> i64 {
        stated.unwrap_or(if self == Subject::Diff { sides(total).0 as i64 } else { total.period })
    }

    /// The figures of a frame, in percent of [`Self::full_period`].
    pub fn figures(self, weight: Weight, full_period: i64, unit: Option<Unit>) -> String {
        let Weight { count, period } = weight;
        match (self, sides(weight)) {
            (Subject::Profile, _) => {
                let percent = 100.0 * period as f64 / full_period.max(1) as f64;
                let amount =
                    unit.map_or_else(|| format!("period {period}"), |it| it.format(period));
                format!("{percent:.2}%, {}, {amount}", counted(count, "sample"))
            }
            (Subject::Diff, (before, after)) => {
                let delta = 100.0 * (after - before) / full_period.max(1) as f64;
                let [before, after] = match unit {
                    Some(unit) => [before, after].map(|it| unit.format(it.round() as i64)),
                    None => [format!("period {before:.0}"), format!("{after:.0}")],
                };
                format!("{delta:+.2}%, {before} before, {after} after")
            }
        }
    }

    /// What the graph of these stacks shows, in one line.
    pub(crate) fn summary(self, folded: &Folded, total: Weight, full_period: i64) -> String {
        let (event, unit) = (&folded.event, folded.unit);
        match self {
            Subject::Profile => {
                let amount = in_parentheses(total.period, unit);
                format!("{} of {event}{amount}", counted(total.count, "sample"))
            }
            Subject::Diff => format!("{event}: {}", self.figures(total, full_period, unit)),
        }
    }
}

/// The periods before and after.
fn sides(Weight { count: change, period: both }: Weight) -> (f64, f64) {
    ((both as f64 - change as f64) / 2.0, (both as f64 + change as f64) / 2.0)
}
