//! A primary and perhaps its synchronous standby, behind the one address that the service knows.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sqlx::Executor;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::postgres::{Machine, Server};
use super::proxy::Proxy;
use crate::tally::{Fault, Tally};
use crate::util::{PATIENCE, stamp};

pub struct Cluster {
    pub proxy: Proxy,
    /// Each fault has them to itself.
    servers: Mutex<Servers>,
    pub machine: Arc<Machine>,
    tally: Arc<Tally>,
}

struct Servers {
    primary: Server,
    standby: Option<Server>,
}

impl Servers {
    fn standby(&mut self) -> Result<&mut Server> {
        self.standby.as_mut().context("there is no standby")
    }

    /// Waits until the standby has all that the primary has now.
    async fn catch_up(&self) -> Result<()> {
        let mut session = self.primary.session().await?;
        let commit = session.execute("SELECT pg_logical_emit_message(true, 'storm', '')");
        timeout(PATIENCE, commit)
            .await
            .context("the standby did not catch up")??;
        Ok(())
    }
}

impl Cluster {
    pub async fn start(
        machine: Arc<Machine>,
        has_standby: bool,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let primary = Server::create(machine.clone(), has_standby).await?;
        let standby = match has_standby {
            true => Some(primary.copy().await?),
            false => None,
        };
        Ok(Self {
            proxy: Proxy::start(primary.address(), tally.clone())?,
            servers: Mutex::new(Servers { primary, standby }),
            machine,
            tally,
        })
    }

    pub fn url(&self) -> String {
        self.machine.url(self.proxy.address())
    }

    /// The primary's.
    pub async fn restart(&self, stop_signal: i32) -> Result<()> {
        let primary = &mut self.servers.lock().await.primary;
        primary.stop(stop_signal).await?;
        primary.start().await
    }

    /// The address leads to the standby for a while. Connections made meanwhile stay there.
    pub async fn read_only_spell(&self, length: Duration) -> Result<()> {
        let mut servers = self.servers.lock().await;
        self.proxy.lead_to(servers.standby()?.address());
        self.proxy.cut_all();
        sleep(length).await;
        self.proxy.lead_to(servers.primary.address());
        Ok(())
    }

    pub async fn lose_standby(&self, length: Duration) -> Result<()> {
        let mut servers = self.servers.lock().await;
        servers.standby()?.stop(libc::SIGINT).await?;
        sleep(length).await;
        servers.standby()?.start().await
    }

    /// The worst failover that the promises allow: the primary is lost with commits that can be
    /// read, and that the standby never had. Gives the time in which it showed those.
    pub async fn fail_over(&self, alone_for: Duration) -> Result<Range<u32>> {
        let mut servers = self.servers.lock().await;
        let began = stamp();
        servers.catch_up().await?;
        servers.standby()?.stop(libc::SIGINT).await?;
        self.end_waits(&servers.primary, alone_for).await?;

        let successor = servers.standby.take().context("there is no standby")?;
        std::mem::replace(&mut servers.primary, successor)
            .destroy()
            .await?;
        let lost_time = began..stamp();
        servers.primary.start().await?;
        self.proxy.lead_to(servers.primary.address());
        // The service finds it read-only first.
        sleep(Duration::from_millis(300)).await;
        let promoted: bool = sqlx::query_scalar("SELECT pg_promote()")
            .fetch_one(&mut servers.primary.session().await?)
            .await?;
        ensure!(promoted, "the standby was not promoted");
        servers.standby = Some(servers.primary.copy().await?);
        Ok(lost_time)
    }

    /// As an administrator might. A commit whose wait is ended can be read on the primary.
    async fn end_waits(&self, primary: &Server, length: Duration) -> Result<()> {
        let (mut session, began) = (primary.session().await?, Instant::now());
        // One in four is cancelled, which tells the client nothing but a warning.
        let end = "SELECT CASE WHEN pid % 4 = 0 THEN pg_cancel_backend(pid)
                   ELSE pg_terminate_backend(pid) END
                   FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        while began.elapsed() < length {
            for _ in session.fetch_all(end).await? {
                self.tally.fire(Fault::WaitEnded);
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }
}
