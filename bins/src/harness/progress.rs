//! A line of progress on the terminal, once the work has lasted a second.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use perfpipe_pipeline::Progress;

use super::messages;

/// Work that ends sooner shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

/// A thread of its own draws it, so that it also shows while a stage has nothing to count.
#[derive(Default)]
pub struct Spinner(Mutex<State>);

#[derive(Default)]
struct State {
    /// Since when there has been something to show, and the latest of that.
    shown: Option<(Instant, String)>,
    bar: Option<ProgressBar>,
    has_ended: bool,
}

impl Spinner {
    /// `None` unless standard error is a terminal, and messages are wanted.
    pub fn start() -> Option<Arc<Self>> {
        let spinner = (log::max_level() >= log::Level::Info).then(Arc::<Self>::default)?;
        let own = Arc::clone(&spinner);
        let draw = move || {
            while own.draw() {
                thread::sleep(REFRESH);
            }
        };
        thread::Builder::new().name("progress".into()).spawn(draw).ok().map(|_| spinner)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells whether to call again.
    fn draw(&self) -> bool {
        let State { shown, bar, has_ended } = &mut *self.state();
        if let Some((_, text)) =
            shown.as_ref().filter(|it| !*has_ended && it.0.elapsed() >= PATIENCE)
        {
            let bar = bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{spinner} {wide_msg}");
                let bar = ProgressBar::new_spinner().with_style(style.expect("it is valid"));
                messages::make_way_for(Some(bar.clone()));
                bar
            });
            bar.set_message(text.clone());
            bar.tick();
        }
        !*has_ended
    }
}

impl Progress for Spinner {
    fn show(&self, count: Option<u64>, what: &'static str) {
        let text = count.map_or(what.to_owned(), |count| format!("{} {what}", HumanCount(count)));
        let shown = &mut self.state().shown;
        *shown = Some((shown.as_ref().map_or_else(Instant::now, |it| it.0), text));
    }

    fn end(&self) {
        let mut state = self.state();
        state.has_ended = true;
        if let Some(bar) = state.bar.take() {
            messages::make_way_for(None);
            bar.finish_and_clear();
        }
    }
}
