//! Works ahead on rayon's threads, and hands out the results in order.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};

use rayon::Yield;

/// How many results may be waiting or in the making. One thread writes them all, so more would cost
/// memory and gain little.
const MAX_AHEAD: usize = 16;

/// Calls `take` with the result of `work` for each item in turn, until it fails. A state from
/// `new_state` is used for one item at a time, and then reused.
pub(crate) fn in_order<T: Sync, S: Send, R: Send, E>(
    items: &[T],
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> R + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    if let [] | [_] = items {
        return items.iter().try_for_each(|item| take(work(&mut new_state(), item)));
    }
    let idle_states = Mutex::new(Vec::new());
    let run = |item: &T| {
        let idle = idle_states.lock().ok().and_then(|mut states| states.pop());
        let mut state = idle.unwrap_or_else(&new_state);
        let result = work(&mut state, item);
        if let Ok(mut states) = idle_states.lock() {
            states.push(state);
        }
        result
    };
    rayon::in_place_scope_fifo(|scope| {
        let mut started = items.iter().map(|item| {
            let ((sender, receiver), run) = (sync_channel(1), &run);
            scope.spawn_fifo(move |_| drop(sender.send(run(item))));
            receiver
        });
        let mut pending: VecDeque<_> = started.by_ref().take(MAX_AHEAD).collect();
        // A result is missing only if its task panicked, and the scope passes that panic on.
        while let Some(result) = pending.pop_front().and_then(wait_for) {
            pending.extend(started.next());
            take(result)?;
        }
        Ok(())
    })
}

/// If this thread is in the pool, it runs tasks while it waits, because it may be the only one.
fn wait_for<R>(receiver: Receiver<R>) -> Option<R> {
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) if rayon::yield_now() == Some(Yield::Executed) => {}
            Err(_) => return receiver.recv().ok(),
            Ok(result) => return Some(result),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn squares(count: usize) -> Vec<usize> {
        let mut taken = Vec::new();
        let take = |square| {
            taken.push(square);
            Ok::<(), ()>(())
        };
        in_order(&Vec::from_iter(0..count), || (), |(), it| it * it, take).unwrap();
        taken
    }

    #[test]
    fn results_keep_the_order_of_their_items() {
        for count in [0, 1, 2, 1000] {
            assert_eq!(squares(count), Vec::from_iter((0..count).map(|it| it * it)));
        }
    }

    #[test]
    fn the_only_thread_of_a_pool_does_the_work_itself() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        assert_eq!(pool.install(|| squares(100))[99], 9801);
    }

    #[test]
    fn a_failure_to_take_ends_the_work() {
        let done = AtomicUsize::new(0);
        let work = |(): &mut (), (): &()| done.fetch_add(1, Ordering::Relaxed);
        assert_eq!(in_order(&[(); 1000], || (), work, |_| Err("full")), Err("full"));
        assert!(done.into_inner() <= MAX_AHEAD + 1);
    }
}
