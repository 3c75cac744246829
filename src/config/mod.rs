//! Settings as validated types: compiled-in defaults, then a file, then the environment.

mod gateway;
mod section;
mod service;

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use config::{Config, ConfigError, Environment, File, FileFormat, Source};

pub use gateway::{GatewayKind, GatewaySettings, RetrySettings, is_loopback};
pub use service::{
    DatabaseSettings, DatabaseUrl, LogFormat, PaymentSettings, ReconcilerSettings, Settings,
    WebhookSettings,
};

const DEFAULTS: &str = include_str!("../../config/default.toml");

/// What a command adds around the user's own settings.
#[derive(Default)]
pub struct Preset<'a> {
    /// TOML that replaces defaults, and yields to the user.
    pub defaults: &'a str,
    /// Keys and values that the user cannot change.
    pub overrides: &'a [(&'a str, &'a str)],
}

pub fn load(file: Option<&Path>, preset: Preset) -> Result<Settings> {
    let text = match file {
        Some(path) => std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the settings file {}", path.display()))?,
        None => String::new(),
    };
    let environment = Environment::with_prefix("PAYONCE")
        .separator("__")
        .ignore_empty(true);
    let mut layers = Config::builder();
    for toml in [DEFAULTS, preset.defaults, &text] {
        layers = layers.add_source(File::from_str(toml, FileFormat::Toml));
    }
    layers = layers.add_source(environment);
    for (key, value) in preset.overrides {
        layers = layers.set_override(*key, *value)?;
    }
    let table = layers.build().map_err(without_quoted_lines)?.collect()?;
    service::read(section::Section::new("", table)).context("bad settings")
}

/// A TOML error shows the line at fault, and that line may hold a secret.
fn without_quoted_lines(error: ConfigError) -> anyhow::Error {
    let text = error.to_string();
    let quoted = |line: &str| {
        let after_number = line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit());
        after_number.starts_with('|')
    };
    let kept: Vec<_> = text.lines().filter(|line| !quoted(line)).collect();
    anyhow!("bad settings: {}", kept.join(": "))
}
