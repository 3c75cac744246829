//! A PostgreSQL server of the storm's own, which it may stop, crash and copy.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sqlx::{Connection, PgConnection};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use super::clock::Clock;
use super::process::{self, Disk, log_tail, signal};
use crate::net::Port;
use crate::util::PATIENCE;

/// What all of a rig's servers share.
pub struct Machine {
    pub clock: Clock,
    pub log: PathBuf,
    programs: PathBuf,
    disk: Arc<Disk>,
    password: String,
}

impl Machine {
    pub fn new(folder: &Path, disk: Arc<Disk>, clock: Clock) -> Result<Arc<Self>> {
        let programs = std::env::var_os("PAYONCE_TEST_POSTGRES_BIN").context(
            "PAYONCE_TEST_POSTGRES_BIN must name the folder of initdb; scripts/test sets it",
        )?;
        Ok(Arc::new(Self {
            clock,
            log: folder.join("postgres.log"),
            programs: programs.into(),
            disk,
            password: uuid::Uuid::new_v4().simple().to_string(),
        }))
    }

    /// In the clear, so that the proxy can see commits.
    pub fn url(&self, address: SocketAddr) -> String {
        let password = &self.password;
        format!("postgres://storm:{password}@{address}/postgres?sslmode=disable")
    }
}

pub struct Server {
    machine: Arc<Machine>,
    port: Port,
    /// Whether its commits wait for a standby.
    is_replicated: bool,
    process: Option<Child>,
}

impl Server {
    /// A running server with an empty database.
    pub async fn create(machine: Arc<Machine>, is_replicated: bool) -> Result<Self> {
        let password_file = machine.log.with_file_name("password");
        std::fs::write(&password_file, &machine.password)?;
        let mut server = Self::new(machine, is_replicated)?;
        let mut initdb = server.program("initdb");
        initdb.args("-U storm --auth=password --encoding=UTF8 --locale=C --no-sync".split(' '));
        process::run(initdb.arg("--pwfile").arg(&password_file)).await?;
        std::fs::remove_file(password_file)?;
        server.start().await?;
        Ok(server)
    }

    /// A running standby of this server.
    pub async fn copy(&self) -> Result<Self> {
        let mut standby = Self::new(self.machine.clone(), true)?;
        let mut backup = standby.program("pg_basebackup");
        backup.args("--write-recovery-conf --checkpoint=fast --no-sync --no-manifest".split(' '));
        backup.arg("-D").arg(standby.folder());
        process::run(backup.arg("-d").arg(self.machine.url(self.address()))).await?;
        standby.start().await?;
        Ok(standby)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Past the proxy.
    pub async fn session(&self) -> Result<PgConnection> {
        Ok(PgConnection::connect(&self.machine.url(self.address())).await?)
    }

    /// SIGINT is a fast shutdown. SIGQUIT is a crash: what has not reached the log is lost.
    pub async fn stop(&mut self, stop_signal: i32) -> Result<()> {
        if let Some(running) = &mut self.process {
            signal(running, stop_signal);
            running.wait().await?;
        }
        Ok(())
    }

    pub async fn start(&mut self) -> Result<()> {
        let mut postgres = self.program("postgres");
        postgres.args(["-h", "127.0.0.1", "-k", "", "-p"]);
        postgres.arg(self.address().port().to_string());
        postgres.arg("--log_min_error_statement=panic");
        if self.is_replicated {
            postgres.args([
                "--synchronous_standby_names=*",
                "--wal_keep_size=256MB",
                "--wal_retrieve_retry_interval=100ms",
                // A leap of the clock would look like a lost peer.
                "--wal_sender_timeout=0",
                "--wal_receiver_timeout=0",
            ]);
        }
        self.machine.clock.impose_on(&mut postgres);
        let log = &self.machine.log;
        // Dropping stops it with a signal that takes its backends along.
        self.process = Some(process::spawn_logged(postgres.kill_on_drop(false), log)?);

        let began = Instant::now();
        while self.session().await.is_err() {
            let is_in_time = began.elapsed() < PATIENCE;
            ensure!(is_in_time, "PostgreSQL did not start:\n{}", log_tail(log));
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// Crashes it, and removes its files.
    pub async fn destroy(mut self) -> Result<()> {
        self.stop(libc::SIGQUIT).await?;
        process::run(self.machine.disk.command("rm").arg("-r").arg(self.folder())).await
    }

    fn new(machine: Arc<Machine>, is_replicated: bool) -> Result<Self> {
        Ok(Self {
            machine,
            port: Port::reserve()?,
            is_replicated,
            process: None,
        })
    }

    fn folder(&self) -> PathBuf {
        (self.machine.disk.folder).join(format!("server-{}", self.address().port()))
    }

    fn program(&self, name: &str) -> Command {
        let mut command = self.machine.disk.command(self.machine.programs.join(name));
        command.env("PGDATA", self.folder());
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(server) = &mut self.process {
            signal(server, libc::SIGQUIT);
            while matches!(server.try_wait(), Ok(None)) {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
