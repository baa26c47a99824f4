//! Has the rings emptied more often, while language runtimes need to see their samples soon.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// For how long a request holds. A program that waits for longer has its next samples late.
const HOLD: Duration = Duration::from_millis(500);

/// The longest pause that was asked for, and when.
#[derive(Clone, Default)]
pub(crate) struct Pace(Arc<Mutex<Option<(Duration, Instant)>>>);

impl Pace {
    fn lock(&self) -> MutexGuard<'_, Option<(Duration, Instant)>> {
        let mut request = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        request.take_if(|it| it.1.elapsed() > HOLD);
        request
    }

    pub fn request(&self, pause: Duration) {
        let mut request = self.lock();
        if request.is_none_or(|it| pause <= it.0) {
            *request = Some((pause, Instant::now()));
        }
    }

    pub fn get(&self) -> Duration {
        self.lock().map_or(Duration::MAX, |it| it.0)
    }
}
