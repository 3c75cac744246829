//! The service with everything around it, all on loopback and in one temporary folder.

mod clock;
mod cluster;
mod instance;
mod postgres;
mod process;
mod program;
mod proxy;
pub mod settings;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures_util::future::try_join_all;
use tempfile::TempDir;

use crate::api::Api;
use crate::gateway::ledger::Ledger;
use crate::gateway::{Gateway, PROFILES, Weather};
use crate::receiver::Receiver;
use crate::tally::{Counter, Tally};
use crate::witness::Witness;
use clock::Clock;
use cluster::Cluster;
use instance::Instance;
use process::Disk;
use program::Program;

#[derive(Clone, Copy, PartialEq, strum::Display, clap::ValueEnum)]
pub enum Database {
    #[strum(serialize = "SQLite")]
    Sqlite,
    #[strum(serialize = "PostgreSQL")]
    Postgres,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub database: Database,
    pub seed: u64,
    pub instances: usize,
    /// Runs the instances and PostgreSQL under libfaketime.
    pub false_clocks: bool,
    /// Gives PostgreSQL a synchronous standby.
    pub standby: bool,
    /// Begins with the release that wrote format version 1.
    pub upgrades: bool,
    /// Puts the database on a disk that can be filled.
    pub small_disk: bool,
    /// TOML for each gateway's table.
    pub gateway_settings: &'static str,
}

impl Layout {
    pub fn new(database: Database, seed: u64) -> Self {
        Self {
            database,
            seed,
            instances: if database == Database::Postgres { 3 } else { 1 },
            false_clocks: false,
            standby: false,
            upgrades: false,
            small_disk: false,
            gateway_settings: settings::HASTY,
        }
    }

    pub fn with_every_fault(self) -> Self {
        Self {
            false_clocks: true,
            standby: true,
            upgrades: true,
            ..self
        }
    }
}

pub struct Rig {
    // Dropped in this order: processes before the ports and files that they use.
    pub instances: Vec<Instance>,
    pub layout: Layout,
    pub api: Arc<Api>,
    pub tally: Arc<Tally>,
    pub witness: Arc<Witness>,
    pub ledger: Arc<Mutex<Ledger>>,
    /// The main one first.
    pub gateways: Vec<Gateway>,
    pub receiver: Receiver,
    orders: Counter,
    is_current: AtomicBool,
    pub program: Arc<Program>,
    pub postgres: Option<Cluster>,
    pub disk: Arc<Disk>,
    _folder: TempDir,
}

impl Rig {
    pub async fn start(layout: Layout) -> Result<Arc<Self>> {
        let folder = tempfile::Builder::new()
            .prefix("payonce-storm.")
            .tempdir()?;
        // PostgreSQL may run as another user, who must get through.
        std::fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
        let tally = Arc::new(Tally::new());
        let witness = Arc::new(Witness::default());
        let ledger = Arc::<Mutex<Ledger>>::default();
        let gateways = PROFILES
            .into_iter()
            .map(|profile| Gateway::start(profile, layout.seed, ledger.clone(), tally.clone()))
            .collect::<Result<Vec<_>>>()?;
        let receiver = Receiver::start(layout.seed, witness.clone(), tally.clone())?;

        let mut disk = Disk::new(
            folder.path().join("disk"),
            layout.database == Database::Postgres,
        )?;
        if layout.small_disk {
            disk.shrink(128).await?;
        }
        let disk = Arc::new(disk);
        let file = |name: &str, extension| folder.path().join(name).with_extension(extension);
        let clock = |name: &str| Clock::new(file(name, "clock"), layout.false_clocks);
        let postgres = match layout.database {
            Database::Postgres => {
                let machine =
                    postgres::Machine::new(folder.path(), disk.clone(), clock("postgres")?)?;
                Some(Cluster::start(machine, layout.standby, tally.clone()).await?)
            }
            Database::Sqlite => None,
        };
        let database_url = match &postgres {
            Some(postgres) => postgres.url(),
            None => format!("sqlite://{}/payonce.db", disk.folder.display()),
        };

        let settings = |release| {
            let (receiver_url, each_gateway) = (receiver.server.url(), layout.gateway_settings);
            settings::toml(
                &database_url,
                &receiver_url,
                &gateways,
                each_gateway,
                release,
            )
        };
        let program = Arc::new(Program::install(
            layout,
            folder.path(),
            disk.clone(),
            settings,
        )?);
        let instances = (1..=layout.instances)
            .map(|number| format!("instance-{number}"))
            .map(|name| {
                Instance::new(
                    file(&name, "log"),
                    clock(&name)?,
                    program.clone(),
                    witness.clone(),
                )
            })
            .collect::<Result<Vec<_>>>()?;
        try_join_all(instances.iter().map(Instance::ensure_running)).await?;

        let api = Api::new(
            instances.iter().map(Instance::address).collect(),
            witness.clone(),
        )?;
        let orders = Counter::default();
        Ok(Arc::new(Self {
            layout,
            api: Arc::new(api),
            tally,
            witness,
            ledger,
            gateways,
            receiver,
            orders,
            is_current: AtomicBool::new(!layout.upgrades),
            program,
            instances,
            postgres,
            disk,
            _folder: folder,
        }))
    }

    pub fn next_order(&self) -> String {
        format!("order-{}", self.orders.bump())
    }

    /// Whether every instance has the current release, so that its features may be used.
    pub fn is_current(&self) -> bool {
        self.is_current.load(Relaxed)
    }

    /// Harsher than the manual asks: instances are killed, and old ones run on beside the new.
    pub async fn upgrade(&self) -> Result<()> {
        self.program.upgrade();
        for instance in &self.instances {
            instance.restart(libc::SIGKILL).await?;
        }
        self.is_current.store(true, Relaxed);
        Ok(())
    }

    /// How each process answers now, and the end of its log.
    pub async fn last_words(&self) -> String {
        let mut words = format!("{} broke off.", self.layout.database);
        for instance in &self.instances {
            let ready = self.api.readiness(instance.address()).await;
            let log = process::log_tail(&instance.log);
            words += &match instance.exit_status() {
                Some(exit) => format!("\nAn instance that has ended, {exit}:\n{log}"),
                None => format!("\nAn instance, whose /readyz gives {ready}:\n{log}"),
            };
        }
        if let Some(postgres) = &self.postgres {
            words += &format!(
                "\nPostgreSQL:\n{}",
                process::log_tail(&postgres.machine.log)
            );
        }
        words
    }

    /// The clock that the service goes by.
    pub fn clock(&self) -> &Clock {
        match &self.postgres {
            Some(postgres) => &postgres.machine.clock,
            None => &self.instances[0].clock,
        }
    }

    /// Ends the faults that run by themselves, and lets every late request land.
    pub fn calm(&self) {
        for gateway in &self.gateways {
            gateway.set(Weather::Calm);
        }
        self.receiver.faulty.store(false, Relaxed);
        self.ledger.lock().unwrap().release_all();
        if let Some(postgres) = &self.postgres {
            postgres.proxy.clear_traps();
        }
    }
}
