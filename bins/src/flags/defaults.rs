//! The user's file of display defaults, and the flags over it. Only the stages that draw read it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use perfpipe_formats::decode_text;
use perfpipe_pipeline::stages::{self, Settings};
use perfpipe_render::{GraphSpec, Levels, Look};
use serde::Deserialize;

use super::shared::{Appearance, Color, Common, GraphWords, Style};

/// How to draw: what the flags say, and else what the file does.
pub fn settings(
    flags: &Appearance,
    graph: Option<&GraphWords>,
    common: &Common,
) -> Result<Settings> {
    let (file, words) = (Defaults::load()?, graph.cloned().unwrap_or_default());
    let Levels { hot, warm } = Levels::default();
    let levels =
        Levels { hot: file.hot_percent.unwrap_or(hot), warm: file.warm_percent.unwrap_or(warm) };
    Ok(Settings {
        style: match flags.style.unwrap_or(file.style) {
            Style::Perf => stages::Style::Perf,
            Style::Pmcstat => stages::Style::Pmcstat,
        },
        percent_limit: flags.percent_limit.or(file.percent_limit),
        graph: file.call_graph.parse::<GraphSpec>()?.with_words(&words.text)?,
        asked_graph: words.spec,
        color: common.color.unwrap_or(file.color).forced(),
        look: Look { full_names: flags.full_names || file.full_names, levels, ..Look::default() },
    })
}

/// The file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Defaults {
    style: Style,
    color: Color,
    /// The words of `-g`.
    #[serde(alias = "call_graph")]
    call_graph: String,
    #[serde(alias = "percent_limit")]
    percent_limit: Option<f64>,
    #[serde(alias = "full_names")]
    full_names: bool,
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
    fn load() -> Result<Self> {
        let Some(path) = path() else { return Ok(Self::default()) };
        let defaults = match File::open(&path).and_then(|it| io::read_to_string(decode_text(it))) {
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
}
