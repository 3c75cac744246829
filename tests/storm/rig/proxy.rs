//! The wire to PostgreSQL. It reads enough of the protocol to cut a connection at a commit.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::net::Port;
use crate::tally::{Fault, Tally};

/// ReadyForQuery, outside any transaction.
const READY_AND_IDLE: &[u8] = b"Z\0\0\0\x05I";

/// The severity field of an ErrorResponse.
const ERROR: &[u8] = b"\0VERROR\0";

pub struct Proxy {
    port: Port,
    wire: Arc<Wire>,
    _accepting: JoinSet<()>,
}

struct Wire {
    server: Mutex<SocketAddr>,
    tally: Arc<Tally>,
    cut: Notify,
    /// Each waits for the next commit, with the time to hold that back.
    traps: Mutex<Vec<(Fault, Duration)>>,
}

impl Proxy {
    pub fn start(server: SocketAddr, tally: Arc<Tally>) -> Result<Self> {
        let port = Port::reserve()?;
        let listener = port.listen()?;
        let wire = Arc::new(Wire {
            server: Mutex::new(server),
            tally,
            cut: Notify::new(),
            traps: Mutex::default(),
        });
        let shared = wire.clone();
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    continue;
                };
                let wire = shared.clone();
                tokio::spawn(async move {
                    tokio::select! {
                        _ = wire.relay(client) => {}
                        () = wire.cut.notified() => {}
                    }
                });
            }
        });
        Ok(Self {
            port,
            wire,
            _accepting: accepting,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Connections that are open stay where they are.
    pub fn lead_to(&self, server: SocketAddr) {
        *self.wire.server.lock().unwrap() = server;
    }

    pub fn cut_all(&self) {
        self.wire.cut.notify_waiters();
    }

    pub fn set_trap(&self, fault: Fault, delay: Duration) {
        self.wire.traps.lock().unwrap().push((fault, delay));
    }

    pub fn clear_traps(&self) {
        self.wire.traps.lock().unwrap().clear();
    }
}

impl Wire {
    async fn relay(&self, mut client: TcpStream) -> Result<()> {
        let address = *self.server.lock().unwrap();
        let mut server = TcpStream::connect(address).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let mut session = Session::default();
        let (mut asked, mut answered) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
        loop {
            tokio::select! {
                read = client.read_buf(&mut asked) => {
                    ensure!(read? > 0, "the client left");
                    let (whole, commit) = session.scan(&asked);
                    if commit && let Some(trap) = self.take_trap() {
                        return self.spring(trap, &asked[..whole], client, server).await;
                    }
                    server.write_all(&asked[..whole]).await?;
                    asked.drain(..whole);
                }
                read = server.read_buf(&mut answered) => {
                    ensure!(read? > 0, "the server left");
                    client.write_all(&answered).await?;
                    answered.clear();
                }
            }
        }
    }

    fn take_trap(&self) -> Option<(Fault, Duration)> {
        let mut traps = self.traps.lock().unwrap();
        (!traps.is_empty()).then(|| traps.remove(0))
    }

    /// Lets the commit happen, and the client not learn of it.
    async fn spring(
        &self,
        (fault, delay): (Fault, Duration),
        commit: &[u8],
        client: TcpStream,
        mut server: TcpStream,
    ) -> Result<()> {
        if matches!(fault, Fault::WriteDelayed) {
            // A client that looks at once finds nothing, and the commit still lands.
            drop(client);
            tokio::time::sleep(delay).await;
        }
        server.write_all(commit).await?;
        let mut answer = Vec::new();
        while !answer.ends_with(READY_AND_IDLE) {
            ensure!(server.read_buf(&mut answer).await? > 0, "the server left");
        }
        let refused = answer.windows(ERROR.len()).any(|bytes| bytes == ERROR);
        if refused {
            // Nothing was committed, so the trap has yet to do its work.
            self.traps.lock().unwrap().push((fault, delay));
        } else {
            self.tally.fire(fault);
        }
        Ok(())
    }
}

/// What a client has said so far.
#[derive(Default)]
struct Session {
    greeted: bool,
    /// The names of prepared statements.
    batches: HashSet<Vec<u8>>,
}

impl Session {
    /// How many of these bytes are whole messages, and whether those commit something.
    fn scan(&mut self, bytes: &[u8]) -> (usize, bool) {
        let (mut whole, mut commit) = (0, false);
        loop {
            // Only the first message has no type byte before its length.
            let start = whole + usize::from(self.greeted);
            let Some(length) = bytes.get(start..).and_then(<[u8]>::first_chunk) else {
                break;
            };
            let end = start + u32::from_be_bytes(*length) as usize;
            let Some(body) = bytes.get(start + 4..end) else {
                break;
            };
            if self.greeted {
                commit |= self.follow(bytes[whole], body) == Some(true);
            }
            (self.greeted, whole) = (true, end);
        }
        (whole, commit)
    }

    /// Whether this message runs a batch of the writer's. Each is one statement, and commits itself.
    fn follow(&mut self, message_type: u8, body: &[u8]) -> Option<bool> {
        let mut texts = body.split(|byte| *byte == 0);
        match message_type {
            b'B' => Some(self.batches.contains(texts.nth(1)?)),
            b'P' => {
                let (name, sql) = (texts.next()?, texts.next()?);
                if sql.starts_with(b"WITH step0") {
                    self.batches.insert(name.to_vec());
                }
                None
            }
            _ => None,
        }
    }
}
