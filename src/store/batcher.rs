//! Commits are the cost, so single-row writes share them. Whatever has queued up while one commit
//! was in progress goes into the next: nothing waits for company, and nobody goes on before their
//! own write is durable.

use std::{io, sync::Arc, time::Duration};

use tokio::sync::{mpsc, oneshot};

use super::{Result, StoreError, connection::Connection, on_own_thread, pool::Pool, statements};
use crate::domain::Write;

const QUEUE: usize = 2048;
const BATCH: usize = 256;
/// Giving a connection back costs a round trip, so one is kept while commits follow closely.
const KEEP_FOR: Duration = Duration::from_millis(10);

pub struct Batcher(mpsc::Sender<Job>);

struct Job {
    write: Arc<Write>,
    /// Told whether the row was written. Dropped if the batch failed, or had no room for it.
    done: oneshot::Sender<bool>,
}

impl Batcher {
    /// It gets a thread of its own. As a task, it would queue behind the very requests that it has
    /// just answered, and the database would stand idle until they were all back.
    pub fn start(pool: Pool, timeout: Duration) -> io::Result<Batcher> {
        let (sender, queue) = mpsc::channel(QUEUE);
        on_own_thread("batcher", run(queue, pool, timeout))?;
        Ok(Batcher(sender))
    }

    /// Whether the row was written, or `None` if the caller must try again alone. That is how one
    /// bad or locked row is kept from failing its neighbours.
    pub async fn submit(&self, write: Arc<Write>) -> Result<Option<bool>> {
        // New work is turned away under overload; the result of a gateway call waits its turn.
        let place = match write.is_new() {
            true => self.0.try_reserve().ok(),
            false => self.0.reserve().await.ok(),
        };
        let (done, written) = oneshot::channel();
        place
            .ok_or(StoreError::QueueFull)?
            .send(Job { write, done });
        Ok(written.await.ok())
    }
}

async fn run(mut queue: mpsc::Receiver<Job>, pool: Pool, timeout: Duration) {
    let (mut jobs, mut kept) = (Vec::with_capacity(BATCH), None);
    loop {
        tokio::select! {
            biased;
            taken = queue.recv_many(&mut jobs, BATCH) => if taken == 0 { return },
            () = tokio::time::sleep(KEEP_FOR), if kept.is_some() => {
                kept = None;
                continue;
            }
        }
        match tokio::time::timeout(timeout, commit(&mut jobs, &mut queue, &pool, &mut kept)).await {
            Ok(Ok(written)) => {
                for (job, written) in jobs.drain(..).zip(written) {
                    let _ = job.done.send(written);
                }
            }
            Ok(Err(error)) => tracing::debug!(%error, "a batch failed; its rows go one by one"),
            Err(_) => tracing::debug!("a batch timed out"),
        }
        jobs.clear();
    }
}

async fn commit(
    jobs: &mut Vec<Job>,
    queue: &mut mpsc::Receiver<Job>,
    pool: &Pool,
    kept: &mut Option<Connection>,
) -> Result<Vec<bool>> {
    let mut connection = match kept.take() {
        Some(connection) => connection,
        None => pool.writer().await?,
    };
    let latecomers = std::iter::from_fn(|| queue.try_recv().ok());
    jobs.extend(latecomers.take(BATCH - jobs.len()));
    // A caller who has given up has answered 503, and should not find its row written later.
    jobs.retain(|job| !job.done.is_closed());
    // Instances that take their locks in one order seldom deadlock.
    jobs.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
    jobs.dedup_by(|a, b| a.write.row.id == b.write.row.id);
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    connection.block_this_thread();
    let writes = jobs.iter().map(|job| job.write.clone()).collect();
    let written = statements::commit(&mut connection, writes).await?;
    *kept = pool.can_spare_a_writer().then_some(connection);
    Ok(written)
}

fn order(job: &Job) -> (&str, &str) {
    (&job.write.row.order_id, &job.write.row.id)
}
