//! Calls to one cluster as one identity.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use kube::client::Body;

use super::{Backoff, Cluster, ClusterError, Refusal};
use crate::{metrics::METRICS, model::ActAs};

/// The API server gives up on a request after a minute.
const CALL_TIMEOUT: Duration = Duration::from_secs(65);
const USER_AGENT: &str = concat!("kubeplan/", env!("CARGO_PKG_VERSION"));
pub(super) const JSON: &str = "application/json";

#[derive(Clone)]
pub struct Session {
    pub cluster: Arc<Cluster>,
    act_as: Option<ActAs>,
    pub patience: Duration,
}

pub(super) struct Call {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
    /// Whether it changes the cluster, so that sending it twice is not the same as once.
    pub writes: bool,
}

impl Call {
    pub fn get(path: String, accept: &'static str) -> Self {
        Self { method: Method::GET, path, accept, body: None, writes: false }
    }
}

pub(super) struct Answer {
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// How one try failed.
pub(super) enum Failed {
    Final(ClusterError),
    /// It had no effect, and may work later.
    Again {
        cause: ClusterError,
        after: Duration,
    },
    /// It may have had its effect.
    Lost(String),
}

impl From<Failed> for ClusterError {
    fn from(failed: Failed) -> Self {
        match failed {
            Failed::Final(error) | Failed::Again { cause: error, .. } => error,
            Failed::Lost(cause) => Self::Unavailable(cause),
        }
    }
}

impl Session {
    pub(super) fn new(cluster: Arc<Cluster>, act_as: Option<ActAs>, patience: Duration) -> Self {
        Self { cluster, act_as, patience }
    }

    /// The same cluster as the service itself, for what any of its users may know: kinds and schemas.
    pub fn as_service(&self) -> Self {
        Self { act_as: None, ..self.clone() }
    }

    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub(super) async fn call(&self, call: &Call) -> Result<Answer, ClusterError> {
        let mut backoff = Backoff::new(self.patience);
        loop {
            let turn = self.cluster.turns.acquire().await;
            let attempt = async {
                let (parts, body) = self.open(call).await?.into_parts();
                let body = body.collect_bytes().await.map_err(|error| Failed::Lost(root_cause(&error)))?;
                Ok(Answer { headers: parts.headers, body })
            };
            let timeout = if call.writes { CALL_TIMEOUT } else { CALL_TIMEOUT.min(self.patience * 4) };
            let outcome = tokio::time::timeout(timeout, attempt).await;
            drop(turn);
            let (cause, after) =
                match outcome.unwrap_or_else(|_| Err(Failed::Lost("it did not answer in time".to_owned()))) {
                    Ok(answer) => return Ok(answer),
                    Err(Failed::Final(error)) => return Err(error),
                    Err(Failed::Lost(cause)) if call.writes => return Err(ClusterError::Uncertain(cause)),
                    Err(Failed::Lost(cause)) => (ClusterError::Unavailable(cause), Duration::ZERO),
                    Err(Failed::Again { cause, after }) => (cause, after),
                };
            if !backoff.wait_at_least(after).await {
                return Err(cause);
            }
        }
    }

    /// One try, up to the headers of a successful answer.
    pub(super) async fn open(&self, call: &Call) -> Result<Response<Body>, Failed> {
        let connection = self.cluster.connection().await.map_err(Failed::Final)?;
        if connection.impersonates && self.act_as.is_some() {
            let cause = "its kubeconfig impersonates a user, so a token's actAs cannot be honoured";
            return Err(Failed::Final(ClusterError::Unavailable(cause.to_owned())));
        }
        let request =
            self.request(call).map_err(|error| Failed::Final(ClusterError::Unavailable(error.to_string())))?;
        let sent = connection.client.send(request).await;
        let status = sent.as_ref().map_or(0, |response| response.status().as_u16());
        let labels = [
            ("cluster", self.cluster.name.to_string()),
            ("method", call.method.to_string()),
            ("status", status.to_string()),
        ];
        METRICS.cluster_requests.get_or_create(&labels).inc();
        let again = |cause: String| Failed::Again { cause: ClusterError::Unavailable(cause), after: Duration::ZERO };
        match sent {
            Ok(response) if response.status().is_success() => Ok(response),
            Ok(_) if status == 401 => {
                self.cluster.reconnect(&connection).await;
                Err(again("it does not accept the service's credentials".to_owned()))
            }
            Ok(response) => Err(classify(call, response).await),
            // An exec plugin's error repeats its output.
            Err(kube::Error::Auth(_)) => {
                self.cluster.reconnect(&connection).await;
                Err(again("the service's credentials could not be renewed".to_owned()))
            }
            Err(error) if never_connected(&error) => {
                self.cluster.reconnect(&connection).await;
                Err(again(root_cause(&error)))
            }
            Err(error) => Err(Failed::Lost(root_cause(&error))),
        }
    }

    fn request(&self, call: &Call) -> http::Result<Request<Body>> {
        let mut request = Request::builder().method(&call.method).uri(&call.path);
        request = request.header(header::ACCEPT, call.accept).header(header::USER_AGENT, USER_AGENT);
        if let Some(ActAs { user, groups }) = &self.act_as {
            request = request.header("impersonate-user", HeaderValue::from_bytes(user.as_bytes())?);
            for group in groups {
                request = request.header("impersonate-group", HeaderValue::from_bytes(group.as_bytes())?);
            }
        }
        match &call.body {
            Some((content_type, body)) => request.header(header::CONTENT_TYPE, *content_type).body(body.clone().into()),
            None => request.body(Body::empty()),
        }
    }
}

async fn classify(call: &Call, response: Response<Body>) -> Failed {
    let code = response.status().as_u16();
    let seconds =
        response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u16>().ok());
    let after = Duration::from_secs(seconds.unwrap_or(0).into());
    let body = response.into_body().collect_bytes().await.unwrap_or_default();
    let mut refusal = Refusal { code, ..serde_json::from_slice(&body).unwrap_or_else(|_| super::wire::status(&body)) };
    let blames_request = call.body.is_some() && refusal.blames_request();
    if refusal.message.is_empty() {
        refusal.message = format!("it answered HTTP {code}");
    }
    // The text of a fault is passed on only if no body was sent that it could repeat.
    let cause = || if call.body.is_none() { refusal.message.clone() } else { format!("it answered HTTP {code}") };
    match code {
        404 if refusal.details.name.is_empty() => Failed::Final(ClusterError::NotServed),
        429 => Failed::Again { cause: ClusterError::Unavailable("it is throttling requests".to_owned()), after },
        500 if refusal.is_webhook_failure() && call.writes => {
            Failed::Again { cause: ClusterError::Refused(refusal.into()), after }
        }
        500 if refusal.is_webhook_failure() || blames_request => Failed::Final(ClusterError::Refused(refusal.into())),
        500.. => Failed::Lost(cause()),
        _ => Failed::Final(ClusterError::Refused(refusal.into())),
    }
}

fn causes<'e>(
    error: &'e (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'e (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

fn never_connected(error: &kube::Error) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>())
        .any(|error| error.is_connect())
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}
