//! Draws the parts of a long text on all cores, and writes them in order.

use std::io::{self, Write};
use std::ops::Range;

use rayon::prelude::*;

/// The runs for each thread in a round. Two rounds are in memory: one is written while the next is drawn.
const RUNS_PER_THREAD: usize = 32;

/// Writes what `draw` appends for each number below `count`. A thread takes `run` of them at a time.
pub(crate) fn write_in_parallel<T: Default + Send + AsRef<[u8]>>(
    out: &mut dyn Write,
    count: usize,
    run: usize,
    draw: impl Fn(usize, &mut T) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let draw_run = |first: usize| {
        let (mut text, mut parts) = (T::default(), first..count.min(first + run));
        parts.try_for_each(|part| draw(part, &mut text)).map(|()| text)
    };
    // A short text is not worth starting threads.
    if count <= run {
        return out.write_all(draw_run(0)?.as_ref());
    }
    let draw_round = |parts: Range<usize>| -> Vec<io::Result<T>> {
        parts.into_par_iter().step_by(run).with_max_len(1).map(draw_run).collect()
    };
    let mut write = |texts: Vec<io::Result<T>>| {
        texts.into_iter().try_for_each(|text| out.write_all(text?.as_ref()))
    };
    let (round, mut drawn) = (run * RUNS_PER_THREAD * rayon::current_num_threads(), Vec::new());
    for first in (0..count).step_by(round) {
        let ready = std::mem::take(&mut drawn);
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| drawn = draw_round(first..count.min(first + round)));
            write(ready)
        })?;
    }
    write(drawn)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_keep_their_order() {
        for count in [0, 3, 10_000] {
            let mut out = Vec::new();
            write_in_parallel(&mut out, count, 3, |part, text: &mut Vec<u8>| {
                write!(text, "{part},")
            })
            .unwrap();
            assert_eq!(out, String::from_iter((0..count).map(|it| format!("{it},"))).as_bytes());
        }
    }
}
