//! An HTTP proxy on loopback between the service and the real API server. It records every request,
//! and does to each what the test's rule says.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpListener, sync::Notify, task::JoinHandle};
use tokio_util::task::TaskTracker;

use super::{Cluster, block_on, eventually, runtime, scratch};

/// What happens to one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// It is passed on late.
    Delay(Duration),
    /// It is answered with this status and never passed on. A 429 carries `Retry-After: 1`.
    Refuse(u16),
    /// The connection closes, and the API server never sees it.
    DropRequest,
    /// The API server carries it out, and the connection closes with no answer.
    DropReply,
}

/// One request from the service.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The API server's answer, if it has given one.
    pub status: Option<u16>,
}

impl Call {
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| pair == "watch=true" || pair == "watch=1")
    }

    pub fn is_dry_run(&self) -> bool {
        self.query.contains("dryRun=All") || self.method == Method::DELETE && self.json()["dryRun"][0] == "All"
    }

    /// Whether it would change the cluster. Access reviews are POSTs that do not.
    pub fn is_write(&self) -> bool {
        let is_review = self.path.contains("/authorization.k8s.io/") || self.path.contains("/authentication.k8s.io/");
        self.method != Method::GET && !self.is_dry_run() && !is_review
    }

    /// The end of the path of the object that it is about: `configmaps/settings`.
    pub fn target(&self) -> String {
        let mut parts: Vec<_> = self.path.split('/').map(str::to_owned).collect();
        if self.method == Method::POST {
            parts.extend(self.json()["metadata"]["name"].as_str().map(str::to_owned));
        }
        parts[parts.len().saturating_sub(2)..].join("/")
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

type Rule = Arc<dyn Fn(&Call) -> Fault + Send + Sync>;

struct Shared {
    cluster: Cluster,
    rule: Mutex<Option<Rule>>,
    calls: Mutex<Vec<Arc<Mutex<Call>>>>,
    in_flight: TaskTracker,
    cut: Notify,
}

pub struct Proxy {
    shared: Arc<Shared>,
    listening: JoinHandle<()>,
    url: String,
    folder: TempDir,
}

impl Proxy {
    /// Passes everything on until it is given a rule. Use it with `TestApp::setup().through(&proxy)`.
    pub fn to(cluster: &Cluster) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": url}}],
            "users": [{"name": "admin", "user": {"token": cluster.sandbox().admin_token()}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "admin"}}],
        });
        let (rule, calls, in_flight, cut) = Default::default();
        let shared = Arc::new(Shared { cluster: cluster.clone(), rule, calls, in_flight, cut });
        let proxy =
            Self { listening: runtime().spawn(listen(listener, shared.clone())), shared, url, folder: scratch() };
        std::fs::write(proxy.kubeconfig(), kubeconfig.to_string()).unwrap();
        proxy
    }

    pub fn cluster(&self) -> &Cluster {
        &self.shared.cluster
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// Decides the fate of each request from now on. The rule may block, which holds the request,
    /// and may act on the cluster or kill the service at just that moment.
    pub fn rule(&self, rule: impl Fn(&Call) -> Fault + Send + Sync + 'static) {
        *self.shared.rule.lock() = Some(Arc::new(rule));
    }

    /// A rule for the first request that `matches`. All others are passed on.
    pub fn once(
        &self,
        matches: impl Fn(&Call) -> bool + Send + Sync + 'static,
        act: impl FnOnce() -> Fault + Send + 'static,
    ) {
        let act = Mutex::new(Some(act));
        self.rule(move |call| {
            let act = act.lock().take_if(|_| matches(call));
            act.map_or(Fault::None, |act| act())
        });
    }

    /// Passes everything on again.
    pub fn mend(&self) {
        *self.shared.rule.lock() = None;
    }

    /// Closes every open connection, those of watches too.
    pub fn cut(&self) {
        self.shared.cut.notify_waiters();
    }

    /// Waits until each request that has come in is answered or dropped.
    pub fn settle(&self) {
        eventually("the proxy is idle", || self.shared.in_flight.is_empty());
    }

    /// The requests so far, in the order of their arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.lock().iter().map(|call| call.lock().clone()).collect()
    }

    /// The writes that were attempted, in order: `PATCH configmaps/settings`.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.calls().into_iter().filter(Call::is_write);
        writes.map(|call| format!("{} {}", call.method, call.target())).collect()
    }

    /// Forgets the requests so far.
    pub fn clear(&self) {
        self.shared.calls.lock().clear();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.abort();
        self.mend();
        self.cut();
    }
}

async fn listen(listener: TcpListener, shared: Arc<Shared>) {
    while let Ok((socket, _)) = listener.accept().await {
        let shared = shared.clone();
        let _ = socket.set_nodelay(true);
        tokio::spawn(async move {
            // As on a network, a request that is on its way arrives even if its sender has died.
            let service = service_fn(|request| async { shared.in_flight.spawn(relay(shared.clone(), request)).await? });
            tokio::select! {
                _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service) => {}
                () = shared.cut.notified() => {}
            }
        });
    }
}

/// An error closes the connection without an answer.
async fn relay(shared: Arc<Shared>, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let call = Call {
        method: head.method,
        path: head.uri.path().to_owned(),
        query: head.uri.query().unwrap_or_default().to_owned(),
        headers: head.headers,
        body: body.collect().await.map_err(io::Error::other)?.to_bytes(),
        status: None,
    };
    let record = Arc::new(Mutex::new(call.clone()));
    shared.calls.lock().push(record.clone());

    let (rule, judged) = (shared.rule.lock().clone(), call.clone());
    let fault = tokio::task::spawn_blocking(move || rule.map_or(Fault::None, |rule| rule(&judged))).await?;
    match fault {
        Fault::Refuse(status) => return Ok(refusal(status)),
        Fault::DropRequest => return Err(io::ErrorKind::ConnectionReset.into()),
        Fault::Delay(delay) => tokio::time::sleep(delay).await,
        Fault::None | Fault::DropReply => {}
    }

    let Call { method, mut headers, body, .. } = call;
    headers.remove(header::HOST);
    let upstream =
        shared.cluster.client().request(method, format!("{}{}", shared.cluster.sandbox().server(), head.uri));
    let answer = upstream.headers(headers).body(body).send().await.map_err(io::Error::other)?;
    record.lock().status = Some(answer.status().as_u16());
    if fault == Fault::DropReply {
        return Err(io::ErrorKind::ConnectionReset.into());
    }
    let mut response = Response::from(answer).map(Body::new);
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    Ok(response)
}

/// In the API server's own words, where clients go by them.
fn refusal(code: u16) -> Response<Body> {
    let (reason, message) = match code {
        403 => ("Forbidden", "forbidden by the test's proxy"),
        410 => ("Expired", "too old resource version"),
        429 => ("TooManyRequests", "Too many requests, please try again later."),
        503 => ("ServiceUnavailable", "the server is currently unable to handle the request"),
        504 => ("Timeout", "Timeout: request did not complete within the allotted timeout"),
        500 => ("InternalError", "Internal error occurred: etcdserver: leader changed"),
        _ => ("", "refused by the test's proxy"),
    };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message,
    });
    let mut response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    if code == 429 {
        response = response.header(header::RETRY_AFTER, "1");
    }
    response.body(status.to_string().into()).unwrap()
}
