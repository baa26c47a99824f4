//! Works on several cores, and keeps the order.

use std::io;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::thread::{self, ScopedJoinHandle};

/// How many threads a job may have. Each has a state of its own, from the job's `start`.
#[derive(Clone, Copy, Debug)]
pub struct Threads(usize);

impl Threads {
    pub fn per_core() -> Self {
        Self(thread::available_parallelism().map_or(1, NonZero::get))
    }

    pub fn at_most(most: usize) -> Self {
        // Counting the cores reads several files.
        if most <= 1 { Self(1) } else { Self(Self::per_core().0.min(most)) }
    }

    pub fn count(self) -> usize {
        self.0
    }

    /// The result of `work` for each item. A thread that is free takes the next one.
    pub fn map<T: Send, S, R: Send>(
        self,
        items: Vec<T>,
        start: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> R + Sync,
    ) -> Vec<R> {
        let threads = self.0.min(items.len());
        let queue = Mutex::new(items.into_iter().enumerate());
        let run = || -> Vec<_> {
            let (mut state, items) = (start(), std::iter::from_fn(|| queue.lock().ok()?.next()));
            items.map(|(place, item)| (place, work(&mut state, item))).collect()
        };
        let mut results = thread::scope(|scope| {
            // Whatever a thread that cannot start would have done, this one does.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, run).ok();
            let helpers: Vec<_> = (1..threads).map_while(spawn).collect();
            let mut results = run();
            results.extend(helpers.into_iter().flat_map(join));
            results
        });
        results.sort_by_key(|(place, _)| *place);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Gives `take` the result of `work` for each item in turn, until it fails. No thread is more
    /// than `lead` results ahead of it.
    pub fn in_order<T: Sync, S, R: Send, E: From<io::Error>>(
        self,
        items: &[T],
        lead: usize,
        start: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, &T) -> R + Sync,
        take: impl FnMut(R) -> Result<(), E>,
    ) -> Result<(), E> {
        let (threads, start, work) = (self.0.min(items.len()), &start, &work);
        thread::scope(|scope| {
            let spawn = |first: usize| {
                let (sender, receiver) = sync_channel(lead);
                let run = move || {
                    let (mut state, mut own) = (start(), items[first..].iter().step_by(threads));
                    own.all(|item| sender.send(work(&mut state, item)).is_ok());
                };
                Ok((thread::Builder::new().spawn_scoped(scope, run)?, receiver))
            };
            let (workers, receivers): (Vec<_>, Vec<_>) =
                (0..threads).map(spawn).collect::<io::Result<_>>()?;
            let turns = receivers.iter().cycle().take(items.len());
            let outcome = turns.map_while(|receiver| receiver.recv().ok()).try_for_each(take);
            drop(receivers);
            workers.into_iter().for_each(join);
            outcome
        })
    }
}

fn join<R>(thread: ScopedJoinHandle<R>) -> R {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_the_order_of_their_items() {
        for (threads, count) in [(1, 5), (3, 0), (3, 2), (3, 1000)] {
            let items: Vec<usize> = (0..count).collect();
            let squares: Vec<usize> = items.iter().map(|it| it * it).collect();
            assert_eq!(Threads(threads).map(items.clone(), || (), |(), it| it * it), squares);
            let mut taken = Vec::new();
            let take = |square| -> io::Result<()> {
                taken.push(square);
                Ok(())
            };
            Threads(threads).in_order(&items, 2, || (), |(), it| it * it, take).unwrap();
            assert_eq!(taken, squares);
        }
    }

    #[test]
    fn a_failure_to_take_ends_the_work() {
        let (items, done) = (vec![(); 1000], Mutex::new(0));
        let work = |(): &mut (), (): &()| *done.lock().unwrap() += 1;
        let outcome =
            Threads(3).in_order(&items, 2, || (), work, |()| Err(io::Error::other("full")));
        assert_eq!(outcome.unwrap_err().to_string(), "full");
        assert!(*done.lock().unwrap() <= 3 * (2 + 2));
    }
}
