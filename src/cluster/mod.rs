//! The only code that talks to Kubernetes.

mod connect;
mod discovery;
mod error;
mod read;
mod resource;
mod retry;
mod session;
mod watch;
mod wire;
mod write;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use connect::Source;
pub use discovery::{Discovery, Unresolved, changed as describe_changed_cluster};
pub use error::{ClusterError, Refusal, RefusalCause};
pub use read::{Found, Lookup, Selector};
pub use resource::Resource;
pub use retry::Backoff;
pub use session::Session;
use tokio::sync::{Mutex, Semaphore};
pub use watch::WatchEvent;
pub use wire::{Head, Item, Live};
pub use write::{Mode, Propagation, Target, Written};

use crate::{
    model::{ActAs, Code, Result},
    object::ClusterName,
};

/// How many calls one plan or apply has in flight. It is half of what a cluster gets in all, and
/// turns are taken in order, so a huge stack cannot starve a small one.
pub const CONCURRENCY: usize = 64;

pub struct Cluster {
    pub name: ClusterName,
    source: Source,
    /// Built on first use, and again when its credentials stop working.
    connection: Mutex<Option<connect::Connection>>,
    discovery: Mutex<Option<Arc<Discovery>>>,
    turns: Semaphore,
}

impl Cluster {
    /// Calls as `act_as`, or as the service itself. Passing faults are retried for `patience`.
    pub fn session(self: &Arc<Self>, act_as: Option<&ActAs>, patience: Duration) -> Session {
        Session::new(self.clone(), act_as.cloned(), patience)
    }
}

pub struct Clusters(BTreeMap<ClusterName, Arc<Cluster>>);

impl Clusters {
    /// Connects to none of them yet.
    pub fn new(sources: impl IntoIterator<Item = (ClusterName, Source)>) -> Self {
        let cluster = |(name, source): (ClusterName, Source)| {
            let (connection, discovery, turns) = (Mutex::default(), Mutex::default(), Semaphore::new(2 * CONCURRENCY));
            (name.clone(), Arc::new(Cluster { name, source, connection, discovery, turns }))
        };
        Self(sources.into_iter().map(cluster).collect())
    }

    pub fn get(&self, name: &ClusterName) -> Result<&Arc<Cluster>> {
        let unknown = || format!("No cluster named {name} is configured. GET /v1/clusters lists those that are.");
        self.0.get(name).ok_or_else(|| Code::BadRequest.because(unknown()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.0.values()
    }
}
