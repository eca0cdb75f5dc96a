//! From a kubeconfig to a pool of kept-alive connections.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use hyper_util::{
    client::legacy::{Client as Pool, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::Deserialize;
use tower::{BoxError, ServiceBuilder};

use super::{Cluster, ClusterError};

/// Where a cluster's address and credentials come from. With neither member, it is the usual
/// one: `KUBECONFIG`, `~/.kube/config`, or in-cluster.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Clone)]
pub(super) struct Connection {
    pub client: Client,
    /// Whether the kubeconfig itself impersonates someone.
    pub impersonates: bool,
    pub made: Instant,
}

impl Cluster {
    pub(super) async fn connection(&self) -> Result<Connection, ClusterError> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let unusable = |error: BoxError| self.unusable(&error);
        let config = self.source.load().await.map_err(unusable)?;
        let impersonates = config.auth_info.impersonate.is_some();
        // Building a client runs the exec plugin, if there is one.
        let built = tokio::task::spawn_blocking(|| build(config)).await.map_err(|error| unusable(error.into()))?;
        Ok(slot.insert(Connection { client: built.map_err(unusable)?, impersonates, made: Instant::now() }).clone())
    }

    fn unusable(&self, error: &BoxError) -> ClusterError {
        ClusterError::Unavailable(format!("the kubeconfig for {} cannot be used: {error}", self.name))
    }

    /// Reads the kubeconfig, and connects to nothing.
    pub async fn check_source(&self) -> Result<(), ClusterError> {
        self.source.load().await.map(drop).map_err(|error| self.unusable(&error))
    }

    /// Makes the next call read the kubeconfig and run its exec plugin again.
    pub(super) async fn reconnect(&self, failed: &Connection) {
        self.connection.lock().await.take_if(|current| current.made == failed.made);
    }
}

impl Source {
    async fn load(&self) -> Result<Config, BoxError> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        // kube's errors for a malformed file quote it, credentials and all.
        let unreadable = || match &self.kubeconfig {
            Some(path) => format!("{} is missing or malformed", path.display()),
            None => "it is missing or malformed; set KUBECONFIG, or name a kubeconfig in the configuration".to_owned(),
        };
        let file = match (&self.kubeconfig, &self.context) {
            (None, None) => return Ok(Config::infer().await.map_err(|_| unreadable())?),
            (None, Some(_)) => Kubeconfig::read(),
            (Some(path), _) => Kubeconfig::read_from(path),
        };
        Ok(Config::from_custom_kubeconfig(file.map_err(|_| unreadable())?, &options).await?)
    }
}

fn build(mut config: Config) -> Result<Client, BoxError> {
    config.default_retry = false;
    if config.proxy_url.is_some() && !is_exempt_from_proxy(&config) {
        return Ok(Client::try_from(config)?);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(5)));
    // A watch on a dead connection is silent; this finds out within half a minute.
    tcp.set_keepalive(Some(Duration::from_secs(15)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));
    let pool: Pool<_, Body> = Pool::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, config.default_namespace))
}

/// kube takes `HTTPS_PROXY` for every address, where kubectl spares loopback and `NO_PROXY`.
fn is_exempt_from_proxy(config: &Config) -> bool {
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let from_environment = ["HTTPS_PROXY", "https_proxy"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.parse().ok() == config.proxy_url));
    let is_loopback =
        host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    let is_listed = hyper_util::client::proxy::matcher::Matcher::from_env().intercept(&config.cluster_url).is_none();
    from_environment && (is_loopback || is_listed)
}
