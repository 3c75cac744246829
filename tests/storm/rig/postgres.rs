//! A PostgreSQL cluster of the storm's own, which it may restart and crash.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::clock::Clock;
use super::process::{self, Disk, log_tail, signal};
use super::proxy::Proxy;
use crate::net::Port;
use crate::tally::Tally;
use crate::util::PATIENCE;

pub struct Postgres {
    pub proxy: Proxy,
    pub clock: Clock,
    programs: PathBuf,
    disk: Arc<Disk>,
    port: Port,
    password: String,
    pub log: PathBuf,
    server: Mutex<Option<Child>>,
}

impl Postgres {
    pub async fn start(
        folder: &Path,
        disk: Arc<Disk>,
        clock: Clock,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let programs = std::env::var_os("PAYONCE_TEST_POSTGRES_BIN").context(
            "PAYONCE_TEST_POSTGRES_BIN must name the folder of initdb; scripts/test sets it",
        )?;
        let port = Port::reserve()?;
        let cluster = Self {
            proxy: Proxy::start(port.address, tally)?,
            clock,
            programs: programs.into(),
            disk,
            port,
            password: uuid::Uuid::new_v4().simple().to_string(),
            log: folder.join("postgres.log"),
            server: Mutex::new(None),
        };
        let password_file = folder.join("password");
        std::fs::write(&password_file, &cluster.password)?;
        let mut initdb = cluster.program("initdb");
        initdb.args([
            "-U",
            "storm",
            "--auth=password",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
            "--pwfile",
        ]);
        process::run(initdb.arg(&password_file)).await?;
        std::fs::remove_file(password_file)?;
        cluster.restart(libc::SIGINT).await?;
        Ok(cluster)
    }

    /// Through the proxy, and in the clear so that the proxy can see commits.
    pub fn url(&self) -> String {
        format!(
            "postgres://storm:{}@{}/postgres?sslmode=disable",
            self.password,
            self.proxy.address()
        )
    }

    fn program(&self, name: &str) -> Command {
        let mut command = self.disk.command(self.programs.join(name));
        command.env("PGDATA", self.disk.folder.join("cluster"));
        command
    }

    /// SIGINT is a fast shutdown. SIGQUIT is a crash: what has not reached the log is lost.
    pub async fn restart(&self, stop_signal: i32) -> Result<()> {
        let mut server = self.server.lock().await;
        if let Some(running) = server.as_mut() {
            signal(running, stop_signal);
            running.wait().await?;
        }
        let port = self.port.address.port().to_string();
        let mut postgres = self.program("postgres");
        postgres.args([
            "-h",
            "127.0.0.1",
            "-p",
            &port,
            "-k",
            "",
            "-c",
            "log_min_error_statement=panic",
        ]);
        self.clock.impose_on(&mut postgres);
        // Dropping stops it with a signal that takes its backends along.
        *server = Some(process::spawn_logged(
            postgres.kill_on_drop(false),
            &self.log,
        )?);

        let began = Instant::now();
        let is_ready = [
            "-h",
            "127.0.0.1",
            "-p",
            &port,
            "-U",
            "storm",
            "-d",
            "postgres",
        ];
        while process::run(self.program("pg_isready").args(is_ready))
            .await
            .is_err()
        {
            ensure!(
                began.elapsed() < PATIENCE,
                "PostgreSQL did not start:\n{}",
                log_tail(&self.log)
            );
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(server) = self.server.get_mut() {
            signal(server, libc::SIGQUIT);
            while matches!(server.try_wait(), Ok(None)) {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
