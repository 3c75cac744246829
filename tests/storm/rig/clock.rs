//! One machine's wall clock, falsified by libfaketime for the programs that run on it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::process::Command;

pub struct Clock {
    file: PathBuf,
    /// Without it, programs get the true time.
    library: Option<PathBuf>,
}

impl Clock {
    pub fn new(file: PathBuf, falsified: bool) -> Result<Self> {
        let library = falsified.then(faketime_library).transpose()?;
        let clock = Self { file, library };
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
        if let Some(library) = &self.library {
            command
                .env("LD_PRELOAD", library)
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

fn faketime_library() -> Result<PathBuf> {
    std::env::var_os("PAYONCE_TEST_FAKETIME")
        .map(PathBuf::from)
        .filter(|library| library.is_file())
        .context("PAYONCE_TEST_FAKETIME must name libfaketimeMT.so.1; scripts/test sets it")
}
