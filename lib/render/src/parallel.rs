//! Draws the parts of a long text on all cores, and writes them in order.

use std::io::{self, Write};

use perfpipe_table::Threads;

/// Writes what `draw` gives for each number below `count`. A thread takes `run` of them at a time.
pub(crate) fn write_in_parallel(
    out: &mut dyn Write,
    count: usize,
    run: usize,
    draw: impl Fn(usize, &mut Vec<u8>) -> io::Result<()> + Sync,
) -> io::Result<()> {
    /// The runs that a thread may be ahead of the output.
    const AHEAD: usize = 16;
    let firsts: Vec<usize> = (0..count).step_by(run).collect();
    let draw_run = |(): &mut (), &first: &usize| {
        let (mut text, mut parts) = (Vec::new(), first..count.min(first + run));
        parts.try_for_each(|part| draw(part, &mut text)).map(|()| text)
    };
    Threads::per_core().in_order(&firsts, AHEAD, || (), draw_run, |text| out.write_all(&text?))
}
