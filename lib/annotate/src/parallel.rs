//! Works on all cores, and keeps the order.

use std::convert::Infallible;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::mpsc::sync_channel;
use std::thread;

/// Each thread parses the debug info that it needs for itself, and one thread writes for all. More
/// would cost memory and gain little.
const MOST_THREADS: usize = 8;

/// How many results a thread may be ahead of `take`.
const LEAD: usize = 4;

/// Gives `take` the result of `work` for each item in turn, until it fails. Each thread has a
/// state of its own, from `start`.
pub(crate) fn in_order<T: Sync, S, R: Send, E>(
    items: &[T],
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> R + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = cores.min(MOST_THREADS).min(items.len());
    let (start, work) = (&start, &work);
    thread::scope(|scope| {
        let spawn = |first: usize| {
            let (sender, receiver) = sync_channel(LEAD);
            let worker = scope.spawn(move || {
                let (mut state, mut own) = (start(), items[first..].iter().step_by(threads));
                own.all(|item| sender.send(work(&mut state, item)).is_ok());
            });
            (worker, receiver)
        };
        let (workers, receivers): (Vec<_>, Vec<_>) = (0..threads).map(spawn).unzip();
        let turns = receivers.iter().cycle().take(items.len());
        let outcome = turns.map_while(|receiver| receiver.recv().ok()).try_for_each(&mut take);
        drop(receivers);
        workers.into_iter().for_each(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)));
        outcome
    })
}

/// The results of [`in_order`], all at once.
pub(crate) fn map<T: Sync, S, R: Send>(
    items: &[T],
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> R + Sync,
) -> Vec<R> {
    let mut results = Vec::with_capacity(items.len());
    let Ok(()) = in_order(items, start, work, |result| {
        results.push(result);
        Ok::<_, Infallible>(())
    });
    results
}
