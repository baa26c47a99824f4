//! Whether two sets of runs differ by more than their own variance.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance that any row of a table is called significant when nothing has changed.
const ALPHA: f64 = 0.01;
/// The same for a gate, which looks only at growth, and only at what is above its limit.
const GATE_ALPHA: f64 = 0.05;

/// No row is taken to be steadier than this share of the total. Rows of a few samples can be equal
/// in every run by luck.
const RESOLUTION: f64 = 0.001;

/// One row's values in the runs of one side. A run that lacks the row adds nothing, as a 0 does.
#[derive(Clone, Copy, Default)]
pub(super) struct Variance {
    sum: f64,
    squares: f64,
    /// The runs that have the row, and their least and greatest values.
    values: usize,
    extremes: (f64, f64),
}

impl Variance {
    pub fn add(&mut self, value: f64) {
        self.sum += value;
        self.squares += value * value;
        let (least, most) = if self.values == 0 { (value, value) } else { self.extremes };
        (self.values, self.extremes) = (self.values + 1, (least.min(value), most.max(value)));
    }

    /// The runs that have the row.
    pub fn runs(&self) -> usize {
        self.values
    }

    fn range(&self, runs: usize) -> (f64, f64) {
        let (least, most) = self.extremes;
        if self.values < runs { (least.min(0.0), most.max(0.0)) } else { (least, most) }
    }

    pub fn mean(&self, runs: usize) -> f64 {
        self.sum / runs as f64
    }

    fn variance(&self, runs: usize) -> f64 {
        (self.squares - self.sum * self.mean(runs)) / (runs - 1) as f64
    }
}

/// Welch's t-test. Each row gets the part of [`ALPHA`] that it has of `total`, so the many small
/// rows cannot trip it, and do not blunt it for the large ones. `None` without two runs a side.
pub(super) fn is_significant(sides: [Variance; 2], runs: [usize; 2], total: f64) -> Option<bool> {
    is_beyond(sides, runs, total, ALPHA / 2.0)
}

/// The test, with `alpha` for the chance on one side.
fn is_beyond(sides: [Variance; 2], runs: [usize; 2], total: f64, alpha: f64) -> Option<bool> {
    if runs.iter().any(|&runs| runs < 2) {
        return None;
    }
    let means = [0, 1].map(|side| sides[side].mean(runs[side]));
    let floor = (RESOLUTION * total).powi(2);
    let errors = [0, 1].map(|side| sides[side].variance(runs[side]).max(floor) / runs[side] as f64);
    let error = errors[0] + errors[1];
    let parts = [0, 1].map(|side| errors[side].powi(2) / (runs[side] - 1) as f64);
    let curve = StudentsT::new(0.0, 1.0, error.powi(2) / (parts[0] + parts[1])).ok()?;
    let chance = curve.sf((means[1] - means[0]).abs() / error.sqrt());
    Some(chance < alpha * ((means[0] + means[1]) / 2.0 / total).min(1.0))
}

/// Whether the second side is above the first by more than noise. With few runs or an outlier the
/// t-test misses much, so it is also enough that the sides lie well apart.
pub(super) fn has_grown(sides: [Variance; 2], runs: [usize; 2], total: f64) -> bool {
    let [before, after] = [0, 1].map(|side| sides[side].range(runs[side]));
    let (gap, widest) = (after.0 - before.1, (before.1 - before.0).max(after.1 - after.0));
    // The chance that equal sides do not overlap is one in this many: 70 with four runs each.
    let orders = (1..=runs[0]).fold(1.0, |it, run| it * (runs[1] + run) as f64 / run as f64);
    let is_apart = gap > widest || gap > 0.0 && orders >= 50.0;
    is_apart || is_beyond(sides, runs, total, GATE_ALPHA) == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variance(values: &[f64]) -> Variance {
        let mut variance = Variance::default();
        values.iter().for_each(|&value| variance.add(value));
        variance
    }

    #[test]
    fn growth_shows_in_few_runs_and_beside_an_outlier() {
        let grows = |before: &[f64], after: &[f64]| {
            has_grown([variance(before), variance(after)], [before.len(), after.len()], 100.0)
        };
        assert!(grows(&[100.0], &[101.0]));
        assert!(grows(&[100.0, 110.0], &[200.0, 220.0]));
        assert!(grows(&[90.0, 95.0, 100.0, 110.0], &[150.0, 160.0, 170.0, 1000.0]));
        assert!(grows(&[90.0, 100.0, 110.0], &[140.0, 150.0, 175.0]));
        assert!(grows(&[95.0, 100.0, 105.0], &[120.0, 130.0, 140.0]));
        assert!(grows(&[98.0, 99.0, 100.0, 101.0, 102.0], &[150.0, 150.0, 150.0, 150.0, 100.0]));
        assert!(!grows(&[100.0, 110.0], &[112.0, 120.0]));
        assert!(!grows(&[90.0, 95.0, 100.0, 110.0], &[92.0, 99.0, 105.0, 1000.0]));
        assert!(!grows(&[90.0, 100.0, 110.0], &[115.0]));
    }

    fn verdict(before: &[f64], after: &[f64], total: f64) -> Option<bool> {
        is_significant([variance(before), variance(after)], [before.len(), after.len()], total)
    }

    /// With 4 degrees of freedom, tables put the two-sided 1% point at t = 4.604.
    #[test]
    fn the_edge_is_where_tables_put_it() {
        let shifted = |t: f64| [99.0, 100.0, 101.0].map(|it| it + t * (2.0f64 / 3.0).sqrt());
        assert_eq!(verdict(&shifted(0.0), &shifted(4.59), 100.0), Some(false));
        assert_eq!(verdict(&shifted(0.0), &shifted(4.62), 100.0), Some(true));
    }

    #[test]
    fn a_stray_sample_in_every_run_is_no_change() {
        assert_eq!(verdict(&[0.0; 3], &[1.0; 3], 1000.0), Some(false));
        assert_eq!(verdict(&[0.0; 3], &[100.0; 3], 1000.0), Some(true));
        assert_eq!(verdict(&[0.0], &[100.0; 3], 1000.0), None);
    }
}
