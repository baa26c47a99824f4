//! Draws the parts of a long text on all cores, and writes them in order.

use std::io::{self, Write};
use std::num::NonZero;
use std::sync::mpsc::sync_channel;
use std::thread;

/// Writes what `draw` gives for each number below `count`. A thread takes `run` of them at a time.
pub(crate) fn write_in_parallel(
    out: &mut dyn Write,
    count: usize,
    run: usize,
    draw: impl Fn(usize, &mut Vec<u8>) -> io::Result<()> + Sync,
) -> io::Result<()> {
    /// The runs that a thread may be ahead of the output.
    const AHEAD: usize = 16;
    let runs = count.div_ceil(run);
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(runs);
    let draw_run = |index: usize| {
        let (mut text, mut parts) = (Vec::new(), index * run..count.min((index + 1) * run));
        parts.try_for_each(|part| draw(part, &mut text)).map(|()| text)
    };
    thread::scope(|scope| {
        let start = |first: usize| {
            let (sender, receiver) = sync_channel(AHEAD);
            let mut texts = (first..runs).step_by(threads).map(&draw_run);
            scope.spawn(move || drop(texts.try_for_each(|text| sender.send(text))));
            receiver
        };
        let receivers: Vec<_> = (0..threads).map(start).collect();
        // A thread that is gone has panicked, which the scope passes on.
        let mut texts = (0..runs).map_while(|index| receivers[index % threads].recv().ok());
        texts.try_for_each(|text| out.write_all(&text?))
    })
}
