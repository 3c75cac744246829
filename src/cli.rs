//! The commands.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use url::Url;

use crate::{
    app,
    audit::{self, Verdict},
    check,
    config::{self, LogFormat, Preset, Settings},
    copy, dev,
    http::server,
    logging, reports, sandbox,
    store::{Access, Database},
    window::Bounds,
};

const SANDBOX_READ_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Parser)]
#[command(version, about)]
pub struct Cli {
    /// A TOML file of settings. Variables such as PAYONCE__DATABASE__URL override it
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try it out: the service and two sandbox gateways on loopback, with no keys
    Dev,
    /// Migrate the database, then run the service
    Serve,
    /// Migrate the database and exit
    Migrate,
    /// Check the settings, the database and each gateway's credentials. Exits 0, or 1 if one fails
    Check(check::Options),
    /// Copy a stopped SQLite deployment into an empty PostgreSQL database, and retire the file
    Copy {
        /// The new database, as postgres://USER@HOST/NAME. PGPASSWORD can hold its password
        #[arg(long, value_name = "URL")]
        to: String,
    },
    /// Run the sandbox gateway alone. If PAYONCE_SANDBOX_SECRET is set, callers must send it
    Sandbox {
        /// The host and port to listen on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9090", value_parser = address)]
        listen: SocketAddr,
        /// Keep the ledger in this file, so that it survives a restart
        #[arg(long, value_name = "FILE")]
        ledger: Option<PathBuf>,
        /// Where browsers reach it, if that is not where the service does
        #[arg(long, value_name = "URL", value_parser = web_url)]
        public_url: Option<Url>,
        /// The service's /gateways/NAME/webhook, to tell of a challenge, a dispute or a refund
        #[arg(long, value_name = "URL", value_parser = web_url)]
        webhook_url: Option<Url>,
    },
    /// Compare our records with the gateways'. Exits 0 if clean, 1 if they differ, 2 if it could not finish
    Audit(audit::Options),
    /// Print what was charged, refunded and disputed, by day or month
    Report(reports::ReportOptions),
    /// Print every charge, refund and dispute as CSV
    Export(Bounds),
}

impl Cli {
    pub async fn run(self) -> ExitCode {
        let failure = match self.command {
            // An audit's 1 means that the books differ.
            Command::Audit(_) => ExitCode::from(Verdict::CouldNotFinish as u8),
            _ => ExitCode::FAILURE,
        };
        let ended = self.command.run(self.config.as_deref()).await;
        logging::finish(
            ended
                .as_ref()
                .err()
                .map(|error| format!("error: {error:#}")),
        );
        ended.unwrap_or(failure)
    }
}

impl Command {
    async fn run(self, settings_file: Option<&Path>) -> Result<ExitCode> {
        match self {
            Command::Dev => dev::run(settings_file).await?,
            Command::Serve => app::serve(start_as_given(settings_file)?).await?,
            Command::Migrate => {
                Database::open(&start_as_given(settings_file)?.database, Access::Install).await?;
                tracing::info!("the database is up to date");
            }
            Command::Check(options) => return check::run(settings_file, &options).await,
            Command::Copy { to } => copy::run(&start_as_given(settings_file)?, &to).await?,
            Command::Sandbox {
                listen,
                ledger,
                public_url,
                webhook_url,
            } => {
                let secret = std::env::var("PAYONCE_SANDBOX_SECRET").ok();
                let options = sandbox::Options {
                    secret: secret.filter(|secret| !secret.is_empty()),
                    public_url,
                    webhook_url,
                };
                run_sandbox(listen, ledger.as_deref(), options).await?
            }
            Command::Report(options) => reports::report(start(settings_file)?, &options).await?,
            Command::Export(bounds) => reports::export(start(settings_file)?, &bounds).await?,
            Command::Audit(options) => {
                let verdict = audit::run(start(settings_file)?, &options).await?;
                return Ok(ExitCode::from(verdict as u8));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// For a command that only asks and reports. With no settings, it is about a `dev` that runs here.
fn start(settings_file: Option<&Path>) -> Result<Settings> {
    match dev::settings_to_join(settings_file)? {
        Some(settings) => start_logging(settings),
        None => start_as_given(settings_file),
    }
}

fn start_as_given(settings_file: Option<&Path>) -> Result<Settings> {
    start_logging(config::load(settings_file, Preset::default())?)
}

fn start_logging(settings: Settings) -> Result<Settings> {
    logging::start(settings.log_format)?;
    settings.log_warnings();
    Ok(settings)
}

async fn run_sandbox(
    address: SocketAddr,
    ledger: Option<&Path>,
    options: sandbox::Options,
) -> Result<()> {
    logging::start(LogFormat::Text)?;
    let ledger = ledger.map(sandbox::Ledger::open).transpose()?;
    let router = sandbox::router(ledger.unwrap_or_default(), options);
    let (stop, listener) = (app::stop_on_signal()?, app::listen(address)?);
    tracing::info!(address = %listener.local_addr()?, "listening");
    // A gateway that stalls on purpose is not waited for.
    let serving = server::serve(
        listener,
        router,
        SANDBOX_READ_TIMEOUT,
        server::UNBOUNDED,
        stop.clone(),
    );
    stop.run_until_cancelled(serving).await;
    Ok(())
}

fn web_url(text: &str) -> Result<Url> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("expected a URL, such as http://127.0.0.1:9090")
}

fn address(text: &str) -> Result<SocketAddr> {
    let found = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    found.context("expected a host and port, such as 127.0.0.1:9090")
}
