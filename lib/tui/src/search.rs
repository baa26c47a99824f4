//! What is typed after `/`, read as the HTML report reads it.

use perfpipe_analysis::Regex;

/// It ignores case unless it has a capital.
#[derive(Clone, Debug)]
pub struct Search {
    text: Regex,
    expression: Option<Regex>,
}

impl Search {
    pub fn new(typed: &str) -> Option<Self> {
        let flags = if typed.contains(char::is_uppercase) { "" } else { "(?i)" };
        let escaped: String =
            typed.chars().map(|it| format!("\\x{{{:x}}}", u32::from(it))).collect();
        let [text, expression] =
            [&escaped, typed].map(|it| Regex::new(&format!("{flags}{it}")).ok());
        Some(Self { text: text.filter(|_| !typed.is_empty())?, expression })
    }

    /// The text if that finds something, as `[unknown]` or `operator+` may, or else the expression.
    pub fn pattern(&self, finds: impl FnOnce(&Regex) -> bool) -> &Regex {
        self.expression.as_ref().filter(|_| !finds(&self.text)).unwrap_or(&self.text)
    }
}
