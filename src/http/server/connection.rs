//! One connection, from its first byte to its close.

use std::{
    convert::Infallible,
    io,
    pin::{Pin, pin},
    sync::{Arc, Mutex, MutexGuard, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use axum::{
    body::{HttpBody, to_bytes},
    http::{HeaderValue, Request, Version, header::CONNECTION},
    response::IntoResponse,
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf},
    net::{TcpStream, tcp::ReadHalf},
    sync::{Semaphore, SemaphorePermit},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{Server, progress::Progress};
use crate::{http::Problem, metrics::Limit};

const MAX_HEAD: usize = 64 * 1024;
/// hyper enlarges a connection's buffer whenever a read fills it. Reads of this size never do.
const MAX_READ: usize = 4096;
/// While the server is full, how long a caller may keep its connection waiting.
const STALLED: Duration = Duration::from_millis(250);
const LINGER: Duration = Duration::from_secs(2);
const LINGER_BYTES: u64 = 16 << 20;

pub async fn serve(mut socket: TcpStream, server: &Server, stop: CancellationToken) {
    let _ = socket.set_nodelay(true);
    let progress = Arc::new(Progress::new());
    let serving = async {
        let ended = answer_requests(&mut socket, server, &progress, &stop).await;
        // Every reply is whole, so none needs a reset.
        if ended.is_ok() {
            let _ = SockRef::from(&socket).set_linger(None);
        }
        let is_refused = progress.is_head_refused();
        if is_refused {
            let _ = tokio::time::timeout(LINGER, Box::pin(refuse_head(&mut socket))).await;
        }
        if is_refused || progress.has_unread_body() || ended.is_err_and(|error| error.is_parse()) {
            let lingering = tokio::time::timeout(LINGER, Box::pin(linger(&mut socket)));
            stop.run_until_cancelled(lingering).await;
        }
    };
    let evicted = async {
        loop {
            server.evict.notified().await;
            if progress.has_waited(STALLED) {
                break;
            }
        }
    };
    tokio::select! {
        // A request that has just arrived is taken first.
        biased;
        () = serving => {}
        () = evicted => {}
        () = outlasts(server.timeouts.read, || progress.head_since()) => {}
    }
}

/// Ends once a phase has lasted for `limit`. `since` gives its start while the connection is in it.
/// hyper's own timer cannot tell an idle connection from a slow head.
async fn outlasts(limit: Duration, since: impl Fn() -> Option<Instant>) {
    let lasted = || since().map(|start| start.elapsed()).unwrap_or_default();
    while let Some(left) = limit.checked_sub(lasted()) {
        tokio::time::sleep(left).await;
    }
}

async fn answer_requests(
    socket: &mut TcpStream,
    server: &Server,
    progress: &Arc<Progress>,
    stop: &CancellationToken,
) -> hyper::Result<()> {
    let (socket, writer) = socket.split();
    let socket = &Mutex::new(socket);
    let reader = Reader {
        socket,
        progress,
        large_heads: &server.large_heads,
        large_head: None,
    };
    let mut writer = TimeoutWriter::new(writer);
    writer.set_timeout(Some(server.timeouts.read));
    let writer = pin!(writer);
    let service = service_fn(|request: Request<Incoming>| {
        // The buffer that took a large head is freed only with its connection.
        let had_large_head = progress.has_large_head();
        let is_http_10 = request.version() == Version::HTTP_10;
        let request = request.map(|body| progress.begin_request(body));
        let answering = server.router.clone().oneshot(request);
        async move {
            let Ok(mut response) = answering.await;
            progress.end_request();
            // What is left of a body cannot be told from the next request.
            if progress.has_unread_body() || had_large_head || server.is_full.load(Relaxed) {
                (response.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
            }
            // In HTTP/1.0 a close ends such a body, so only a reset shows that it was cut short.
            // Set ahead, this holds however the connection or the process ends.
            if is_http_10 && response.body().size_hint().exact().is_none() {
                let _ = lock(socket).as_ref().set_zero_linger();
            }
            Ok::<_, Infallible>(response)
        }
    });
    let connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(MAX_HEAD)
        // Otherwise each reply is copied to a buffer that never shrinks.
        .writev(true)
        .serve_connection(TokioIo::new(tokio::io::join(reader, writer)), service);
    let mut connection = pin!(connection);
    tokio::select! {
        biased;
        ended = &mut connection => return ended,
        () = stop.cancelled() => {}
        () = outlasts(server.timeouts.idle, || progress.idle_since()) => {}
    }
    // A reply that is still being written is finished first.
    connection.as_mut().graceful_shutdown();
    connection.await
}

/// hyper cannot answer a request whose head it has not read.
async fn refuse_head(socket: &mut TcpStream) -> io::Result<()> {
    let (head, body) = Problem::busy(Limit::Heads).into_response().into_parts();
    let body = to_bytes(body, usize::MAX).await.map_err(io::Error::other)?;
    let mut reply = format!("HTTP/1.1 {}\r\nconnection: close\r\n", head.status);
    for (name, value) in &head.headers {
        reply += &format!("{name}: {}\r\n", value.to_str().unwrap_or_default());
    }
    reply += &format!("content-length: {}\r\n\r\n", body.len());
    socket.write_all(&[reply.as_bytes(), &body].concat()).await
}

/// A lingering close. Closing a socket with unread input resets it, and a caller that is still
/// sending would lose the reply.
async fn linger(socket: &mut TcpStream) -> io::Result<u64> {
    let _ = socket.shutdown().await;
    tokio::io::copy(&mut socket.take(LINGER_BYTES), &mut tokio::io::sink()).await
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

/// Keeps a connection's read buffer small, except for a bounded number of large heads.
struct Reader<'a, 'socket> {
    socket: &'a Mutex<ReadHalf<'socket>>,
    progress: &'a Progress,
    large_heads: &'a Semaphore,
    large_head: Option<SemaphorePermit<'a>>,
}

impl AsyncRead for Reader<'_, '_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.large_head.is_none() && self.progress.has_large_head() {
            self.large_head = self.large_heads.try_acquire().ok();
            if self.large_head.is_none() {
                self.progress.refuse_head();
                return Poll::Ready(Err(io::ErrorKind::OutOfMemory.into()));
            }
        }
        let size = buffer.remaining().min(MAX_READ);
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(size));
        ready!(Pin::new(&mut *lock(self.socket)).poll_read(context, &mut part))?;
        let read = part.filled().len();
        buffer.advance(read);
        self.progress.count_input(read);
        Poll::Ready(Ok(()))
    }
}
