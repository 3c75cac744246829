//! One machine's wall clock, falsified by libfaketime for the programs that run on it.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

pub struct Clock {
    file: PathBuf,
    /// Without them, programs get the true time.
    preloads: Option<OsString>,
}

impl Clock {
    pub fn new(file: PathBuf, falsified: bool) -> Result<Self> {
        let preloads = falsified.then(|| preloads_beside(&file)).transpose()?;
        let clock = Self { file, preloads };
        clock.set(0)?;
        Ok(clock)
    }

    /// Running programs notice within two seconds.
    pub fn set(&self, offset_seconds: i64) -> Result<()> {
        let draft = self.file.with_extension("draft");
        std::fs::write(&draft, format!("{offset_seconds:+}\n"))?;
        Ok(std::fs::rename(draft, &self.file)?)
    }

    pub fn impose_on(&self, command: &mut Command) {
        if let Some(preloads) = &self.preloads {
            command
                .env("LD_PRELOAD", preloads)
                .env("FAKETIME_TIMESTAMP_FILE", &self.file)
                .env("FAKETIME_CACHE_DURATION", "1")
                .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
                .env("NO_FAKE_STAT", "1");
        }
    }
}

/// Removes what libfaketime leaves behind when its process is killed.
pub fn tidy_after(process_id: u32) {
    for name in ["faketime_shm", "sem.faketime_sem"] {
        std::fs::remove_file(format!("/dev/shm/{name}_{process_id}")).ok();
    }
}

/// Copies, because PostgreSQL may run as a user who cannot read the checkout.
fn preloads_beside(file: &Path) -> Result<OsString> {
    let missing = "PAYONCE_TEST_FAKETIME must list the libraries to preload; scripts/test sets it";
    let list = std::env::var_os("PAYONCE_TEST_FAKETIME").context(missing)?;
    let mut copies = Vec::new();
    for library in std::env::split_paths(&list) {
        let copy = file.with_extension(format!("{}.so", copies.len()));
        std::fs::copy(library, &copy).context(missing)?;
        std::fs::set_permissions(&copy, Permissions::from_mode(0o755))?;
        copies.push(copy);
    }
    Ok(std::env::join_paths(copies)?)
}
