//! The grammar of `-g`: words and numbers in any order, separated by commas.

use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use perfpipe_analysis::{FrameKey, Order};

/// How call chains are laid out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// A tree with shares of the total.
    #[default]
    Graph,
    /// A tree with shares of the parent.
    Fractal,
    /// Each chain in a column.
    Flat,
    /// Each chain on a line.
    Folded,
    None,
}

/// A value that a branch or an instruction shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shown {
    #[default]
    Percent,
    Period,
    Count,
}

/// How to print call chains. What is not set takes perf's default.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct GraphSpec {
    pub shape: Shape,
    /// In percent.
    pub threshold: Option<f64>,
    /// The most branches at each level, or chains for each row.
    pub print_limit: Option<usize>,
    pub order: Option<Order>,
    pub key: FrameKey,
    /// Whether the last branches stand between the leaf and its callers.
    pub branch: bool,
    pub values: Vec<Shown>,
}

impl FromStr for GraphSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::default().with_words(text)
    }
}

impl GraphSpec {
    /// The spec with what the words say in place of what it said.
    pub fn with_words(self, text: &str) -> Result<Self> {
        let (mut spec, mut numbers) = (self, 0);
        let values = std::mem::take(&mut spec.values);
        for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            match word.to_ascii_lowercase().as_str() {
                "graph" => spec.shape = Shape::Graph,
                "fractal" => spec.shape = Shape::Fractal,
                "flat" => spec.shape = Shape::Flat,
                "folded" => spec.shape = Shape::Folded,
                "none" => spec.shape = Shape::None,
                "caller" => spec.order = Some(Order::Caller),
                "callee" => spec.order = Some(Order::Callee),
                "function" => spec.key = FrameKey::Function,
                "address" => spec.key = FrameKey::Address,
                "srcline" => spec.key = FrameKey::Srcline,
                "branch" => spec.branch = true,
                "percent" => spec.show(Shown::Percent),
                "period" => spec.show(Shown::Period),
                "count" => spec.show(Shown::Count),
                _ => {
                    spec.take_number(word, numbers)?;
                    numbers += 1;
                }
            }
        }
        if spec.values.is_empty() {
            spec.values = values;
        }
        Ok(spec)
    }

    fn show(&mut self, value: Shown) {
        if !self.values.contains(&value) {
            self.values.push(value);
        }
    }

    fn take_number(&mut self, word: &str, earlier: usize) -> Result<()> {
        match (word.parse::<f64>(), word.parse::<usize>(), earlier) {
            (Err(_), ..) => bail!(
                "unknown word `{word}`; the words are graph, fractal, flat, folded, none; caller, \
                 callee; function, address, srcline; branch; percent, period, count; and two numbers, the \
                 threshold and the print limit"
            ),
            (Ok(percent), _, 0) => {
                ensure!((0.0..=100.0).contains(&percent), "the threshold is from 0 to 100 percent");
                self.threshold = Some(percent);
            }
            (_, Ok(limit), 1) => self.print_limit = Some(limit).filter(|&limit| limit > 0),
            (_, _, 1) => bail!("the print limit, `{word}`, is not a whole number"),
            _ => bail!("`{word}` is a third number; give a threshold and a print limit at most"),
        }
        Ok(())
    }
}
