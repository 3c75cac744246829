//! One `payonce serve` process, started again whenever it ends.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Child;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{sleep, timeout};

use super::clock::{self, Clock};
use super::process::{log_tail, signal, spawn_logged};
use super::program::Program;
use super::settings::Release;
use crate::net::Port;
use crate::util::PATIENCE;
use crate::witness::Witness;

pub struct Instance {
    pub log: PathBuf,
    pub clock: Clock,
    port: Port,
    program: Arc<Program>,
    witness: Arc<Witness>,
    /// In kilobytes, over all processes of the current release that have ended.
    peak: AtomicU64,
    process: Mutex<Option<Process>>,
}

struct Process {
    child: Child,
    id: u32,
    release: Release,
}

impl Process {
    /// `field` is one of /proc's.
    fn kilobytes(&self, field: &str) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let number = line
            .context("the process has ended")?
            .trim_end_matches("kB");
        Ok(number.trim().parse()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        clock::tidy_after(self.id);
    }
}

impl Instance {
    pub fn new(
        log: PathBuf,
        clock: Clock,
        program: Arc<Program>,
        witness: Arc<Witness>,
    ) -> Result<Self> {
        Ok(Self {
            log,
            clock,
            port: Port::reserve()?,
            program,
            peak: AtomicU64::new(0),
            witness,
            process: Mutex::new(None),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    fn spawn(&self) -> Result<Process> {
        let release = self.program.release();
        let mut serve = self.program.command(release, "serve");
        serve.env("PAYONCE__SERVER__LISTEN", self.address().to_string());
        self.clock.impose_on(&mut serve);
        let child = spawn_logged(&mut serve, &self.log)?;
        Ok(Process {
            id: child.id().context("no process id")?,
            child,
            release,
        })
    }

    /// A start may fail while the database is away, so it is tried again as a supervisor would.
    async fn launch(&self) -> Result<Process> {
        let began = Instant::now();
        let mut process = self.spawn()?;
        while self.greet().await.is_err() {
            ensure!(
                began.elapsed() < PATIENCE,
                "the service did not start:\n{}",
                log_tail(&self.log)
            );
            sleep(Duration::from_millis(5)).await;
            if process.child.try_wait()?.is_some() {
                sleep(Duration::from_millis(100)).await;
                process = self.spawn()?;
            }
        }
        Ok(process)
    }

    /// Its start can still fail once it listens, so only an answer counts.
    async fn greet(&self) -> Result<u8> {
        let mut socket = TcpStream::connect(self.address()).await?;
        socket.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").await?;
        Ok(timeout(PATIENCE, socket.read_u8()).await??)
    }

    /// The running process, for one fault at a time.
    async fn running(&self) -> Result<tokio::sync::MappedMutexGuard<'_, Process>> {
        let mut slot = self.process.lock().await;
        if let Some(exit) = slot
            .as_mut()
            .map(|process| process.child.try_wait())
            .transpose()?
            .flatten()
        {
            self.witness.surprise(format!(
                "an instance ended by itself, {exit}:\n{}",
                log_tail(&self.log)
            ));
            *slot = None;
        }
        let process = match slot.take() {
            Some(process) => process,
            None => self.launch().await?,
        };
        Ok(MutexGuard::map(slot, |slot| slot.insert(process)))
    }

    /// `None` while it runs, or a fault has hold of it.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.process
            .try_lock()
            .ok()?
            .as_mut()?
            .child
            .try_wait()
            .ok()?
    }

    pub async fn ensure_running(&self) -> Result<()> {
        self.running().await.map(drop)
    }

    pub async fn restart(&self, stop_signal: i32) -> Result<()> {
        let mut process = self.running().await?;
        self.note_peak(&process);
        signal(&process.child, stop_signal);
        timeout(PATIENCE, process.child.wait())
            .await
            .context("an instance did not end when told to")??;
        *process = self.launch().await?;
        Ok(())
    }

    /// Kills it, and its successor too at this age.
    pub async fn kill_twice(&self, age: Duration) -> Result<()> {
        let mut process = self.running().await?;
        self.note_peak(&process);
        process.child.kill().await?;
        *process = self.spawn()?;
        sleep(age).await;
        process.child.kill().await?;
        *process = self.launch().await?;
        Ok(())
    }

    pub async fn pause(&self, length: Duration) -> Result<()> {
        let process = self.running().await?;
        signal(&process.child, libc::SIGSTOP);
        sleep(length).await;
        signal(&process.child, libc::SIGCONT);
        // What it does with its stale beliefs is the point, so no kill may come first.
        sleep(Duration::from_millis(500)).await;
        Ok(())
    }

    pub async fn resident_megabytes(&self) -> Result<f64> {
        Ok(self.running().await?.kilobytes("VmRSS:")? as f64 / 1024.0)
    }

    /// The most that any of its processes of the current release has had.
    pub async fn peak_megabytes(&self) -> Result<u64> {
        self.note_peak(&*self.running().await?);
        Ok(self.peak.load(Relaxed).div_ceil(1024))
    }

    fn note_peak(&self, process: &Process) {
        if let (Release::Current, Ok(peak)) = (process.release, process.kilobytes("VmHWM:")) {
            self.peak.fetch_max(peak, Relaxed);
        }
    }
}
