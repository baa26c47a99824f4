//! What the stages of a pipeline share with each other, and with the program that runs them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use perfpipe_sample::Stop;
use perfpipe_table::metadata::Metadata;

/// Shows how far the work is.
pub trait Progress: Send + Sync {
    /// `what` follows the count, as in `1,200 rows read`.
    fn show(&self, count: Option<u64>, what: &'static str);
    /// Shows nothing from now on, because the work is done or the terminal is needed.
    fn end(&self);
}

#[derive(Clone)]
pub struct Context {
    /// Ends the sampling. The later stages then finish with what has arrived.
    pub stop: Stop,
    progress: Option<Arc<dyn Progress>>,
    /// Only the head of a shell pipeline counts rows, since all its programs share one terminal.
    pub(crate) is_head: bool,
    /// Whether all rows come from files, so that running it again gives them again.
    pub(crate) is_reproducible: bool,
    state: Arc<State>,
    on_reader_left: Arc<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    is_cancelled: AtomicBool,
    has_reader_left: AtomicBool,
    has_warned_of_names: AtomicBool,
    metadata: OnceLock<Metadata>,
}

impl Context {
    /// `on_reader_left` is called, on another thread, as soon as the reader of standard output
    /// leaves. A stage that is waiting for its input would not notice.
    pub fn new(
        progress: Option<Arc<dyn Progress>>,
        on_reader_left: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let (stop, state) = Default::default();
        let on_reader_left = Arc::new(on_reader_left);
        Self { stop, progress, is_head: true, is_reproducible: false, state, on_reader_left }
    }

    pub(crate) fn show_count(&self, count: u64, what: &'static str) {
        self.progress.iter().filter(|_| self.is_head).for_each(|it| it.show(Some(count), what));
    }

    /// For work that no earlier program of a shell pipeline overlaps.
    pub(crate) fn show_phase(&self, what: &'static str) {
        self.progress.iter().for_each(|progress| progress.show(None, what));
    }

    pub(crate) fn end_progress(&self) {
        self.progress.iter().for_each(|progress| progress.end());
    }

    /// Stops the sampling, since a later stage or program wants no more.
    pub(crate) fn cancel(&self) {
        self.state.is_cancelled.store(true, Ordering::Relaxed);
        self.stop.request();
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.state.is_cancelled.load(Ordering::Relaxed)
    }

    pub(crate) fn note_reader_left(&self) {
        self.state.has_reader_left.store(true, Ordering::Relaxed);
        self.cancel();
        (self.on_reader_left)();
    }

    /// Whether the reader of standard output has left, after which no failure matters.
    pub(crate) fn has_reader_left(&self) -> bool {
        self.state.has_reader_left.load(Ordering::Relaxed)
    }

    /// Takes what the source said about the rows. The first to be told holds for all stages.
    pub(crate) fn set_metadata(&self, metadata: &Metadata) {
        self.state.metadata.get_or_init(|| metadata.clone());
    }

    pub(crate) fn metadata(&self) -> Metadata {
        self.state.metadata.get().cloned().unwrap_or_default()
    }

    pub(crate) fn warn_of_missing_names(&self) {
        if !self.state.has_warned_of_names.swap(true, Ordering::Relaxed) {
            log::warn!("the frames have no names yet; put `psym` before this stage");
        }
    }
}
