//! What a cluster is, and which kinds it serves.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    ClusterError, Head, Resource, Session,
    resource::api_root,
    session::{Call, JSON},
    wire::garbled,
};
use crate::{
    model::{Code, Result},
    object::split_api_version,
};

/// Whatever a cached answer lacks or gets wrong is asked again at once, so it can be kept long.
const KEPT_FOR: Duration = Duration::from_secs(600);
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

pub struct Discovery {
    /// Each kind's preferred version comes first.
    served: Vec<Served>,
    /// Groups and versions whose API is registered and does not answer.
    stale: BTreeSet<String>,
    asked: Instant,
}

struct Served {
    resource: Resource,
    /// Whether it can be written, read back and watched.
    trackable: bool,
}

/// Why a kind cannot be used.
pub enum Unresolved {
    Unknown,
    OtherVersions(Vec<String>),
    NotTrackable,
    Unavailable,
}

impl Discovery {
    pub fn resolve(&self, api_version: &str, kind: &str) -> Result<&Resource, Unresolved> {
        let versions = || self.versions(split_api_version(api_version).0, kind);
        match versions().find(|served| served.resource.api_version == api_version) {
            Some(served) if served.trackable => Ok(&served.resource),
            Some(_) => Err(Unresolved::NotTrackable),
            None if self.stale.contains(api_version) => Err(Unresolved::Unavailable),
            None if versions().next().is_none() => Err(Unresolved::Unknown),
            None => {
                Err(Unresolved::OtherVersions(versions().map(|served| served.resource.api_version.clone()).collect()))
            }
        }
    }

    fn versions<'d>(&'d self, group: &str, kind: &str) -> impl Iterator<Item = &'d Served> {
        self.served.iter().filter(move |served| served.resource.kind == kind && served.resource.group() == group)
    }

    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.versions(group, kind).next().map(|served| &served.resource)
    }

    /// Every kind, at every version.
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.served.iter().map(|served| &served.resource)
    }

    /// Every kind that can be tracked, at its preferred version.
    pub fn kinds(&self) -> impl Iterator<Item = &Resource> {
        let mut seen = BTreeSet::new();
        let trackable = self.served.iter().filter(|served| served.trackable).map(|served| &served.resource);
        trackable.filter(move |resource| seen.insert((resource.group(), &resource.kind)))
    }

    fn add(&mut self, list: GroupList) {
        for group in list.items {
            for version in group.versions {
                let api_version =
                    format!("{}/{}", group.metadata.name, version.version).trim_start_matches('/').to_owned();
                if version.freshness == "Stale" {
                    self.stale.insert(api_version.clone());
                }
                self.served.extend(
                    version.resources.into_iter().map(|entry| Served {
                        trackable: ["get", "list", "watch", "patch"]
                            .iter()
                            .all(|verb| entry.verbs.iter().any(|have| have == verb)),
                        resource: Resource {
                            api_version: api_version.clone(),
                            kind: entry.response_kind.kind,
                            plural: entry.resource,
                            namespaced: entry.scope == "Namespaced",
                        },
                    }),
                );
            }
        }
    }
}

#[derive(Deserialize)]
struct GroupList {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Head,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    resource: String,
    response_kind: ResponseKind,
    scope: String,
    verbs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl Session {
    pub async fn discovery(&self) -> Result<Arc<Discovery>, ClusterError> {
        self.discover(|known| known.asked.elapsed() < KEPT_FOR).await
    }

    /// Discovery that was asked for after this call began.
    pub async fn fresh_discovery(&self) -> Result<Arc<Discovery>, ClusterError> {
        let now = Instant::now();
        self.discover(|known| known.asked >= now).await
    }

    async fn discover(&self, will_do: impl Fn(&Discovery) -> bool) -> Result<Arc<Discovery>, ClusterError> {
        if let Some(known) = self.cluster.discovery.lock().await.clone().filter(|known| will_do(known)) {
            return Ok(known);
        }
        let service = self.as_service();
        let mut discovery = Discovery { served: Vec::new(), stale: BTreeSet::new(), asked: Instant::now() };
        let [core, named] = ["/api", "/apis"].map(|path| Call::get(path.to_owned(), AGGREGATED));
        let (core, named) = tokio::try_join!(service.call(&core), service.call(&named))?;
        for answer in [core, named] {
            discovery.add(serde_json::from_slice(&answer.body).map_err(garbled)?);
        }
        Ok(self.cluster.discovery.lock().await.insert(Arc::new(discovery)).clone())
    }

    /// After `resource` was not served: where its objects are now, or nothing if its kind is gone.
    pub async fn successor(&self, resource: &Resource) -> Result<Option<Resource>, ClusterError> {
        let discovery = self.fresh_discovery().await?;
        let mut others =
            discovery.versions(resource.group(), &resource.kind).filter(|served| served.resource != *resource);
        if let Some(served) = others.next() {
            return Ok(Some(served.resource.clone()));
        }
        // Discovery lags, so only the absence of the CRD itself shows that the objects are gone.
        let is_defined = match resource.crd_name() {
            Some(name) => {
                match self.as_service().get::<Head>(&Resource::crds(), &Resource::crds().object(None, &name)).await {
                    Err(error) if error.is(403) => false,
                    found => found?.is_some(),
                }
            }
            None => false,
        };
        match is_defined || discovery.stale.contains(&resource.api_version) {
            true => Err(ClusterError::Unavailable(format!(
                "{} {} is not being served",
                resource.api_version, resource.kind
            ))),
            false => Ok(None),
        }
    }

    /// The OpenAPI document of one group and version.
    pub async fn published_schemas(&self, api_version: &str) -> Result<Value, ClusterError> {
        let answer = self.as_service().call(&Call::get(format!("/openapi/v3{}", api_root(api_version)), JSON)).await?;
        serde_json::from_slice(&answer.body).map_err(garbled)
    }

    pub async fn server_version(&self) -> Result<String, ClusterError> {
        let answer = self.as_service().call(&Call::get("/version".to_owned(), JSON)).await?;
        let version: Value = serde_json::from_slice(&answer.body).map_err(garbled)?;
        Ok(version["gitVersion"].as_str().unwrap_or_default().to_owned())
    }

    /// The uid of `kube-system`, which tells one cluster from another, if the service may read it.
    pub async fn cluster_uid(&self) -> Result<Option<String>, ClusterError> {
        let namespaces = Resource::namespaces();
        match self.as_service().get::<Head>(&namespaces, &namespaces.object(None, "kube-system")).await {
            Ok(Some(head)) => Ok(Some(head.uid)),
            Ok(None) => Err(ClusterError::Unavailable("it has no kube-system namespace yet".to_owned())),
            Err(error) if error.is(403) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Fails unless this is the cluster that had the uid `known`.
    pub async fn confirm_cluster(&self, known: Option<&str>) -> Result<Option<String>> {
        let uid = self.cluster_uid().await?;
        match known.is_none() || known == uid.as_deref() {
            true => Ok(uid),
            false => Err(Code::ClusterChanged.because(changed(&self.cluster.name, uid.is_some()))),
        }
    }
}

pub fn changed(cluster: &crate::object::ClusterName, is_certain: bool) -> String {
    match is_certain {
        true => format!(
            "The name {cluster} now means another cluster than the one this stack is on. Point it back, or \
             forget the stack (DELETE) and plan it again."
        ),
        false => format!(
            "kubeplan may no longer read the Namespace kube-system on {cluster}, so it cannot tell which cluster that is."
        ),
    }
}
