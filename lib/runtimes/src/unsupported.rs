//! A runtime of a version whose structures are not known.

use std::rc::Rc;

use crate::runtime::{Library, Process, Runtime, Sample};

/// What to say of a runtime that cannot be read. `known` names those that can.
pub fn warning(pid: i32, found: &str, known: &str) -> String {
    format!(
        "process {pid} runs {found}, so it gets native frames only; its own functions are named \
         with {known}"
    )
}

/// One that only warns, once its frames are wanted.
pub fn library(found: String, known: &'static str) -> Library {
    let found = Rc::<str>::from(found);
    Rc::new(move |process| Box::new(Unsupported(Some((process, Rc::clone(&found), known)))))
}

struct Unsupported(Option<(Process, Rc<str>, &'static str)>);

impl Runtime for Unsupported {
    fn merge(&mut self, _: Sample, _: &mut crate::Stack) {
        if let Some((process, found, known)) = self.0.take().filter(|it| it.0.shared.has_stacks) {
            process.shared.warn_once(&found, || warning(process.pid, &found, known));
        }
    }
}
