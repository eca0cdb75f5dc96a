//! Accepting connections, and closing those that say nothing.

use std::{pin::pin, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Connections {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    /// How long the headers of the next request are waited for.
    pub idle_timeout: Duration,
    pub stopping: CancellationToken,
}

impl Connections {
    /// Returns once it is `stopping` and every open request has been answered.
    pub async fn serve(self, mut listener: TcpListener) {
        let open = TaskTracker::new();
        while let Some((stream, _)) = self.stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
            open.spawn(self.clone().greet(stream));
        }
        drop(listener);
        open.close();
        open.wait().await;
    }

    /// A connection that fails has nobody to tell.
    async fn greet(self, stream: TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let Some(tls) = &self.tls else { return self.answer(stream).await };
        self.answer(tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?.ok()?).await
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> Option<()> {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.idle_timeout);
        let service = TowerToHyperService::new(self.router.clone());
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        if let Some(ended) = self.stopping.run_until_cancelled(&mut connection).await {
            return ended.ok();
        }
        connection.as_mut().graceful_shutdown();
        connection.await.ok()
    }
}
