//! The service with everything around it, all on loopback and in one temporary folder.

mod clock;
mod instance;
mod postgres;
mod process;
mod proxy;
pub mod settings;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures_util::future::try_join_all;
use tempfile::TempDir;

use crate::api::Api;
use crate::gateway::ledger::Ledger;
use crate::gateway::{ABORTLESS, Gateway, KEYLESS, MAIN, Weather};
use crate::receiver::Receiver;
use crate::tally::{Counter, Tally};
use crate::witness::Witness;
use clock::Clock;
use instance::{Instance, Launcher};
use postgres::Postgres;
use process::Disk;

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
            small_disk: false,
            gateway_settings: settings::HASTY,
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
    pub postgres: Option<Postgres>,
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
        let gateways = [MAIN, KEYLESS, ABORTLESS]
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
            Database::Postgres => Some(
                Postgres::start(
                    folder.path(),
                    disk.clone(),
                    clock("postgres")?,
                    tally.clone(),
                )
                .await?,
            ),
            Database::Sqlite => None,
        };
        let database_url = match &postgres {
            Some(postgres) => postgres.url(),
            None => format!("sqlite://{}/payonce.db", disk.folder.display()),
        };

        let config = folder.path().join("payonce.toml");
        let text = settings::toml(
            &database_url,
            &receiver.server.url(),
            &gateways,
            layout.gateway_settings,
        );
        std::fs::write(&config, text)?;
        std::fs::set_permissions(&config, Permissions::from_mode(0o600))?;
        let launcher = launcher(layout, config, disk.clone());
        let instances = (1..=layout.instances)
            .map(|number| format!("instance-{number}"))
            .map(|name| {
                Instance::new(
                    file(&name, "log"),
                    clock(&name)?,
                    launcher.clone(),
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
            instances,
            postgres,
            disk,
            _folder: folder,
        }))
    }

    pub fn next_order(&self) -> String {
        format!("order-{}", self.orders.bump())
    }

    /// How each process answers now, and the end of its log.
    pub async fn last_words(&self) -> String {
        let mut words = format!("{} broke off.", self.layout.database);
        for instance in &self.instances {
            let ready = self.api.readiness(instance.address()).await;
            let log = process::log_tail(&instance.log);
            words += &format!("\nAn instance, whose /readyz gives {ready}:\n{log}");
        }
        if let Some(postgres) = &self.postgres {
            words += &format!("\nPostgreSQL:\n{}", process::log_tail(&postgres.log));
        }
        words
    }

    /// The clock that the service goes by.
    pub fn clock(&self) -> &Clock {
        match &self.postgres {
            Some(postgres) => &postgres.clock,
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

fn launcher(layout: Layout, config: PathBuf, disk: Arc<Disk>) -> Launcher {
    let binary = std::env::var_os("PAYONCE_STORM_BINARY");
    let binary = binary.unwrap_or(env!("CARGO_BIN_EXE_payonce").into());
    Arc::new(move || {
        let mut serve = match layout.database {
            Database::Sqlite => disk.command(&binary),
            Database::Postgres => process::command(&binary),
        };
        serve.arg("serve").arg("--config").arg(&config);
        serve.env("RUST_LOG", "warn");
        serve
    })
}
