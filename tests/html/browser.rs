//! A browser that fails the test at the first console message, dialog or request.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

pub struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    #[track_caller]
    pub fn on(shell: &Shell, page: &str) -> Self {
        let mut driver = Command::new("python3")
            .arg(repository().join("tests/fixtures/drive.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(driver.stdout.take().unwrap());
        let mut browser = Self { driver, answers };
        browser.open(shell, page);
        browser
    }

    /// One of the actions of `drive.py`.
    #[track_caller]
    pub fn act(&mut self, words: &[&str]) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{}", json!(words)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let mut answer: Value = serde_json::from_str(&line).expect("the browser ended");
        assert_eq!(answer["faults"], json!([]), "{words:?}");
        answer["value"].take()
    }

    /// Loads a file of the shell's folder afresh. Its name may have a fragment.
    #[track_caller]
    pub fn open(&mut self, shell: &Shell, page: &str) {
        self.act(&["open", &format!("file://{}", shell.path(page).display())]);
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.act(&["click", &format!("{selector} >> visible=true")]);
    }

    #[track_caller]
    pub fn tab(&mut self, title: &str) {
        self.click(&format!("#top a:text-is('{title}')"));
    }

    /// Presses each of the keys, which have spaces between them.
    #[track_caller]
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.act(&["press", key]);
        }
    }

    /// Types over what the view's search box holds.
    #[track_caller]
    pub fn search(&mut self, text: &str) {
        self.eval("document.activeElement.blur()");
        self.press("/ Backspace");
        self.act(&["type", text]);
    }

    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        self.act(&["eval", expression])
    }

    /// What each visible element reads, with single spaces.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.act(&["texts", selector]);
        let tidy = |it| text(it).split_whitespace().collect::<Vec<_>>().join(" ");
        texts.as_array().unwrap().iter().map(tidy).collect()
    }

    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    #[track_caller]
    pub fn rows(&mut self) -> Vec<String> {
        self.texts(".grid tbody tr")
    }

    #[track_caller]
    pub fn fact(&mut self, name: &str) -> String {
        self.text(&format!(".facts dt:text-is('{name}') + dd"))
    }

    /// A value of the URL's fragment.
    #[track_caller]
    pub fn state(&mut self, key: &str) -> String {
        text(&self.eval(&format!("new URLSearchParams(location.hash.slice(1)).get('{key}')")))
    }

    /// Each box of the flame graph but the root, as the names from the root to it, with its width
    /// in percent. It goes by where the boxes are drawn.
    #[track_caller]
    pub fn flames(&mut self) -> Shares {
        let boxes = self.eval(
            "(() => {
                const all = [...document.querySelectorAll('.flames div')].filter(it => it.checkVisibility());
                const boxes = all.map(it => {
                    it.dispatchEvent(new Event('pointerover', {bubbles: true}));
                    return {name: it.title.slice(0, it.title.lastIndexOf(' (')), at: it.getBoundingClientRect()};
                });
                const root = boxes.shift().at;
                const height = it => Math.abs(it.at.top - root.top);
                return boxes.map(box => {
                    const x = box.at.left + box.at.width / 2;
                    const path = boxes.filter(it => it.at.left <= x && x < it.at.right && height(it) <= height(box));
                    path.sort((a, b) => height(a) - height(b));
                    return [path.map(it => it.name).join(';'), 100 * box.at.width / root.width];
                });
            })()",
        );
        let share = |it: &Value| (text(&it[0]), it[1].as_f64().unwrap());
        Shares(boxes.as_array().unwrap().iter().map(share).collect())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.driver.stdin.take());
        let _ = self.driver.wait();
    }
}
