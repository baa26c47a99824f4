//! The commands of the tutorial, and of the pages that go on with its program, find what the text says.

use crate::support::*;

/// The commands that a page shows, and what each gave.
struct Transcript(Vec<(String, Ran)>);

impl Transcript {
    /// Runs the lines that start with `$ `, up to the heading `end`.
    fn of(shell: &Shell, page: &str, end: &str) -> Self {
        let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
        let (text, _) = text.split_once(&format!("\n## {end}\n")).expect(end);
        let run = |line: &str| shell.try_run(&format!("SRC={:?}; {line}", repository()));
        let commands = text.lines().filter_map(|it| it.strip_prefix("$ "));
        Self(commands.map(|it| (it.to_owned(), run(it))).collect())
    }

    #[track_caller]
    fn assert_failures(&self, expected: usize) {
        let failed = Vec::from_iter(self.0.iter().filter(|it| it.1.status != 0));
        assert_eq!(failed.len(), expected, "{failed:#?}");
    }

    /// Of the first command that holds these words.
    #[track_caller]
    fn result(&self, words: &str) -> &Ran {
        &self.0.iter().find(|it| it.0.contains(words)).expect(words).1
    }

    /// One line of that command's output has all the parts.
    #[track_caller]
    fn assert_line(&self, words: &str, parts: &[&str]) {
        let shown = &self.result(words).stdout;
        let has_all = |line: &str| parts.iter().all(|it| line.contains(it));
        assert!(shown.lines().any(has_all), "{words}: no line has {parts:?}\n{shown}");
    }
}

#[test]
fn the_slow_loop_the_leak_and_the_regression_are_found() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let tutorial = Transcript::of(&shell, "tutorial.md", "Next");
    tutorial.assert_failures(0);
    tutorial.assert_line("-- ./words", &["the: 99000"]);
    tutorial.assert_line("-- ./fast", &["the: 99000"]);
    assert!(body(&tutorial.result("-k dso,sym").stdout)[0].contains("libc"));
    tutorial.assert_line("--children", &["lower_case"]);
    assert!(shell.out("cat flame.svg").contains("lower_case"));
    tutorial.assert_line("--source-only", &["→ 20", "strlen(line)", "loop"]);
    tutorial.assert_line("pdiff", &["# Change: -"]);
    tutorial.assert_line("--explain", &["pagg perfpipe.arrow -k sym | prender"]);
    tutorial.assert_line("--focus", &["%", "fast"]);
    tutorial.assert_line("functions.csv", &["sym,event,count,period"]);

    let heap = Transcript::of(&shell, "heap.md", "The four events");
    heap.assert_failures(0);
    heap.assert_line("inuse_space", &["count_words words.c:40"]);

    let counting = Transcript::of(&shell, "counting.md", "Choose events and targets");
    counting.assert_failures(1);
    let gate = counting.result("--fail-above");
    assert!(gate.status == 1 && gate.stderr.contains("above the limit of 3"), "{gate:?}");
    counting.assert_line("prender change.arrow", &["+", "task-clock"]);
}
