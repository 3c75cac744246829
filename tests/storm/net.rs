//! Loopback ports, and an HTTP server that can misbehave and go down.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::body::{Body, Bytes};
use axum::http::{Request, Response, request::Parts};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;

/// A port that stays ours while its server is down: connections are refused, and no other program
/// is handed the number and with it our traffic.
pub struct Port {
    pub address: SocketAddr,
    _reservation: TcpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let socket = bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self {
            address: socket.local_addr()?,
            _reservation: socket,
        })
    }

    pub fn listen(&self) -> Result<TcpListener> {
        Ok(bind(self.address)?.listen(4096)?)
    }
}

fn bind(address: SocketAddr) -> Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

pub enum Answer {
    Reply(u16, String),
    /// With one more header.
    With(&'static str, &'static str, Box<Answer>),
    After(Duration, Box<Answer>),
    Reset,
    /// Says nothing until the caller gives up.
    Stall,
}

impl Answer {
    async fn give(mut self) -> Result<Response<Body>> {
        let mut head = Response::builder().header("content-type", "application/json");
        loop {
            match self {
                Self::Reply(status, body) => return Ok(head.status(status).body(body.into())?),
                Self::With(name, value, answer) => {
                    (head, self) = (head.header(name, value), *answer)
                }
                Self::After(delay, answer) => {
                    sleep(delay).await;
                    self = *answer;
                }
                Self::Reset => return Err(anyhow!("reset on purpose")),
                Self::Stall => std::future::pending().await,
            }
        }
    }
}

/// Not async, so that a caller who hangs up cannot stop a request's effect half way.
type Handler = Arc<dyn Fn(&Parts, &Bytes) -> Answer + Send + Sync>;

pub struct Server {
    port: Port,
    handler: Handler,
    accepting: Mutex<JoinSet<()>>,
}

impl Server {
    pub fn start(
        handler: impl Fn(&Parts, &Bytes) -> Answer + Send + Sync + 'static,
    ) -> Result<Self> {
        let port = Port::reserve()?;
        let handler: Handler = Arc::new(handler);
        let mut accepting = JoinSet::new();
        accepting.spawn(accept(port.listen()?, handler.clone()));
        Ok(Self {
            port,
            handler,
            accepting: Mutex::new(accepting),
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address)
    }

    /// Resets every connection, and refuses new ones for a while.
    pub async fn outage(&self, length: Duration) -> Result<()> {
        let mut accepting = self.accepting.lock().await;
        accepting.shutdown().await;
        sleep(length).await;
        // A process that is just being started holds the old listener until its exec.
        crate::util::until("the port to close", || bind(self.port.address).is_ok()).await?;
        accepting.spawn(accept(self.port.listen()?, self.handler.clone()));
        Ok(())
    }
}

async fn accept(listener: TcpListener, handler: Handler) {
    let mut connections = JoinSet::new();
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            connections.spawn(converse(stream, handler.clone()));
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn converse(stream: TcpStream, handler: Handler) -> Result<()> {
    stream.set_nodelay(true)?;
    // Closing then sends a reset.
    stream.set_zero_linger()?;
    let service = service_fn(move |request: Request<Incoming>| {
        let handler = handler.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(Body::new(body), 1 << 20).await?;
            handler(&head, &body).give().await
        }
    });
    Ok(http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}
