//! The service's configuration file. Flags and the environment override it.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::Deserialize;

use crate::{
    auth::IssuerConfig,
    cluster::Source,
    files::read_text,
    manifest,
    model::Period,
    object::{ClusterName, ManagerList},
    store::Retention,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    pub data_dir: PathBuf,
    /// The address under which people reach the service, for links.
    pub public_url: Option<String>,
    /// The data key, if it is not to be kept in the data directory.
    pub key_file: Option<PathBuf>,
    pub tls: Option<Tls>,
    /// Origins whose pages may call the API.
    pub cors_origins: Vec<String>,
    /// With none, there is the cluster `default`, from the usual kubeconfig.
    pub clusters: BTreeMap<ClusterName, Source>,
    pub oidc: Vec<IssuerConfig>,
    pub plan: Planning,
    pub limits: Limits,
    pub retention: Retention,
    pub hooks: Hooks,
    pub notifications: Notifications,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Planning {
    /// Where objects of a Namespace that does not exist yet are checked.
    pub stand_in_namespace: String,
    /// How long a plan can be applied.
    pub lifetime: Period,
    pub by_hand: ManagerList,
    pub deployers: ManagerList,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub body_bytes: usize,
    pub objects: usize,
    /// Plans and applies that are running or waiting.
    pub concurrent_work: usize,
    /// The submissions of all of those together.
    pub buffered_bytes: usize,
    /// For any request but an apply, which has its own `timeout`.
    pub request_timeout: Period,
    /// For the headers of a request, and so between two requests on one connection.
    pub idle_timeout: Period,
    /// How long running applies may go on after SIGTERM.
    pub shutdown_grace: Period,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    /// For one delivery.
    pub body_bytes: usize,
    /// For what is fetched of a repository, and for its files.
    pub checkout_bytes: usize,
    /// For each run of git, kustomize or helm.
    pub program_timeout: Period,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notifications {
    /// A burst of drift is over when there has been none for this long.
    pub drift_quiet: Period,
    /// How long before its end a hold is announced.
    pub hold_warning: Period,
    /// How long a message is tried.
    pub give_up_after: Period,
}

impl Default for Config {
    fn default() -> Self {
        let (public_url, key_file, tls, cors_origins, clusters, oidc, plan, limits, retention) = Default::default();
        let (hooks, notifications) = Default::default();
        let (listen, data_dir) = (SocketAddr::from(([127, 0, 0, 1], 8080)), "kubeplan-data".into());
        Self {
            listen,
            data_dir,
            public_url,
            key_file,
            tls,
            cors_origins,
            clusters,
            oidc,
            plan,
            limits,
            retention,
            hooks,
            notifications,
        }
    }
}

impl Default for Planning {
    fn default() -> Self {
        Self {
            stand_in_namespace: "default".to_owned(),
            lifetime: Period::days(7),
            by_hand: ManagerList::by_hand(),
            deployers: ManagerList::deployers(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let manifest::Limits { bytes, objects } = manifest::Limits::default();
        let (request_timeout, shutdown_grace) = (Period::seconds(600), Period::seconds(20));
        Self {
            body_bytes: bytes,
            objects,
            concurrent_work: 256,
            buffered_bytes: 2 * bytes,
            request_timeout,
            // Load balancers commonly give up after 60 s, and should be the side that closes.
            idle_timeout: Period::seconds(120),
            shutdown_grace,
        }
    }
}

impl Default for Hooks {
    fn default() -> Self {
        Self { body_bytes: 25 << 20, checkout_bytes: 512 << 20, program_timeout: Period::seconds(120) }
    }
}

impl Hooks {
    /// The bounds on deliveries that are still arriving.
    pub fn inbox(&self, limits: &Limits) -> Limits {
        let body_bytes = self.body_bytes.min(limits.body_bytes);
        Limits { body_bytes, buffered_bytes: body_bytes.saturating_mul(4).max(16 << 20), ..limits.clone() }
    }
}

impl Default for Notifications {
    fn default() -> Self {
        Self { drift_quiet: Period::seconds(2), hold_warning: Period::seconds(3600), give_up_after: Period::days(3) }
    }
}

impl Config {
    pub fn load(file: Option<&Path>) -> anyhow::Result<Self> {
        let Some(file) = file else { return Ok(Self::default()) };
        toml::from_str(&read_text(file)?).with_context(|| format!("{} is not a valid configuration", file.display()))
    }
}
