//! The `payonce` program as it is installed: its release, and that release's settings.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio::process::Command;

use super::process::{self, Disk};
use super::settings::Release;
use super::{Database, Layout};

pub struct Program {
    release: Mutex<Release>,
    /// The binary and its settings file, by release.
    files: [(OsString, PathBuf); 2],
    /// Where SQLite's file is. With PostgreSQL, the program needs no disk.
    disk: Option<Arc<Disk>>,
}

impl Program {
    pub fn install(
        layout: Layout,
        folder: &Path,
        disk: Arc<Disk>,
        settings: impl Fn(Release) -> String,
    ) -> Result<Self> {
        let current = std::env::var_os("PAYONCE_STORM_BINARY");
        let current = current.unwrap_or(env!("CARGO_BIN_EXE_payonce").into());
        let (release, first) = match layout.upgrades {
            true => (Release::First, std::env::var_os("PAYONCE_TEST_VERSION_1")),
            false => (Release::Current, Some(OsString::new())),
        };
        let first = first.context("run this through scripts/with-version-1")?;
        let write = |release: Release| {
            let file = folder.join(format!("payonce-{}.toml", release as usize));
            std::fs::write(&file, settings(release))?;
            std::fs::set_permissions(&file, Permissions::from_mode(0o600))?;
            anyhow::Ok(file)
        };
        Ok(Self {
            release: Mutex::new(release),
            files: [
                (first, write(Release::First)?),
                (current, write(Release::Current)?),
            ],
            disk: (layout.database == Database::Sqlite).then_some(disk),
        })
    }

    pub fn release(&self) -> Release {
        *self.release.lock().unwrap()
    }

    /// Running processes keep the release that they have.
    pub fn upgrade(&self) {
        *self.release.lock().unwrap() = Release::Current;
    }

    pub fn command(&self, release: Release, subcommand: &str) -> Command {
        let (binary, settings) = &self.files[release as usize];
        let mut command = match &self.disk {
            Some(disk) => disk.command(binary),
            None => process::command(binary),
        };
        command.arg(subcommand).arg("--config").arg(settings);
        command.env("RUST_LOG", "warn");
        command
    }
}
