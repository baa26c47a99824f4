//! The user's file of display defaults. Only the stages that draw read it.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use perfpipe_render::{GraphSpec, Levels};
use serde::Deserialize;

use crate::flags::Color;

/// Whose layout to follow.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    #[default]
    Perf,
    Pmcstat,
}

/// What holds where no flag says otherwise.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Defaults {
    pub style: Style,
    pub color: Color,
    /// The words of `-g`.
    #[serde(alias = "call_graph")]
    call_graph: String,
    #[serde(alias = "percent_limit")]
    pub percent_limit: Option<f64>,
    #[serde(alias = "full_names")]
    pub full_names: bool,
    #[serde(alias = "hot_percent")]
    hot_percent: Option<f64>,
    #[serde(alias = "warm_percent")]
    warm_percent: Option<f64>,
}

fn path() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let home = || Some(std::env::home_dir()?.join(".config"));
    Some(given.filter(|it| it.is_absolute()).or_else(home)?.join("perfpipe/config.toml"))
}

impl Defaults {
    pub fn load() -> Result<Self> {
        let Some(path) = path() else { return Ok(Self::default()) };
        let defaults = match std::fs::read_to_string(&path) {
            // `sudo -u` keeps a home that the new user cannot enter.
            Err(_) if !path.exists() => Ok(Self::default()),
            Err(error) if error.kind() == ErrorKind::InvalidData => Err(anyhow!("it is not UTF-8")),
            text => text.map_err(Into::into).and_then(|text| Self::parse(&text)),
        };
        defaults.map_err(|error| anyhow!("{}: {error:#}; mend or remove it", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let defaults: Self = toml::from_str(text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        defaults.call_graph.parse::<GraphSpec>().context("call-graph")?;
        let percentages = [defaults.percent_limit, defaults.hot_percent, defaults.warm_percent];
        ensure!(
            percentages.iter().flatten().all(|it| (0.0..=100.0).contains(it)),
            "a percentage is from 0 to 100"
        );
        Ok(defaults)
    }

    /// The file's spec, and over it each word that `-g` gives.
    pub fn call_graph(&self, flag: Option<&str>) -> Result<GraphSpec> {
        let spec: GraphSpec = self.call_graph.parse()?;
        flag.map_or(Ok(spec.clone()), |words| spec.with_words(words))
    }

    pub fn levels(&self) -> Levels {
        let Levels { hot, warm } = Levels::default();
        Levels { hot: self.hot_percent.unwrap_or(hot), warm: self.warm_percent.unwrap_or(warm) }
    }
}
