//! What a plan needs to know about kinds, fetched once and only when an object needs it.

use std::collections::{BTreeSet, HashMap};

use futures::{FutureExt, future::try_join_all};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use crate::{
    cluster::{ClusterError, Live, Resource, Selector, Session},
    manifest::{Crd, Flaw, Schema},
    object::{ObjectRef, kinds},
};

/// Where the schema of a custom kind comes from.
pub(super) enum Definition {
    Live(Crd),
    /// The CRD is new or changes in this submission, so the server cannot check against it yet.
    Submitted(Crd),
    /// The service may not read CRDs, so this is the OpenAPI document of the kind's version.
    Published(Value),
}

impl Definition {
    pub fn crd(&self) -> Option<&Crd> {
        match self {
            Self::Live(crd) | Self::Submitted(crd) => Some(crd),
            Self::Published(_) => None,
        }
    }

    pub fn schema(&self, object: &ObjectRef) -> Option<Schema<'_>> {
        match self {
            Self::Live(crd) | Self::Submitted(crd) => crd.schema(object.version()),
            Self::Published(document) => Schema::published(document, &object.kind),
        }
    }
}

#[derive(Default)]
pub(super) struct Kinds {
    definitions: HashMap<Resource, Definition>,
    published: Mutex<HashMap<String, Value>>,
    mutators: OnceCell<Option<Vec<Value>>>,
}

impl Kinds {
    /// `submitted` gives a CRD by its name if it changes in this submission.
    pub async fn load(
        session: &Session,
        resources: BTreeSet<&Resource>,
        submitted: impl Fn(&str) -> Option<Crd>,
    ) -> Result<Self, ClusterError> {
        let custom = resources.into_iter().filter_map(|resource| Some((resource, resource.crd_name()?)));
        let loads = custom.map(|(resource, name)| {
            let (submitted, crds) = (submitted(&name), Resource::crds());
            async move {
                let definition = match submitted {
                    Some(crd) => Some(Definition::Submitted(crd)),
                    None => match session.as_service().get::<Live>(&crds, &crds.object(None, &name)).await {
                        Err(error) if error.is(403) => {
                            session.published_schemas(&resource.api_version).await.ok().map(Definition::Published)
                        }
                        found => found?.map(|live| Definition::Live(Crd(live.body.unpack()))),
                    },
                };
                Ok::<_, ClusterError>(definition.map(|definition| (resource.clone(), definition)))
            }
            .boxed()
        });
        let loads: Vec<_> = loads.collect();
        Ok(Self { definitions: try_join_all(loads).await?.into_iter().flatten().collect(), ..Self::default() })
    }

    pub fn definition(&self, resource: &Resource) -> Option<&Definition> {
        self.definitions.get(resource)
    }

    /// Every unknown field of a manifest, each with the nearest known one. The server names only the first.
    pub async fn unknown_fields(
        &self,
        session: &Session,
        resource: &Resource,
        object: &ObjectRef,
        manifest: &Value,
    ) -> Vec<Flaw> {
        if let Some(schema) = self.definition(resource).and_then(|definition| definition.schema(object)) {
            return schema.unknown_fields(manifest);
        }
        let mut published = self.published.lock().await;
        if !published.contains_key(&object.api_version) {
            published.insert(
                object.api_version.clone(),
                session.published_schemas(&object.api_version).await.unwrap_or_default(),
            );
        }
        let schema = published.get(&object.api_version).and_then(|document| Schema::published(document, &object.kind));
        schema.map(|schema| schema.unknown_fields(manifest)).unwrap_or_default()
    }

    /// Whether a webhook or a policy may rewrite this kind. If that cannot be told, it may.
    pub async fn may_be_mutated(&self, session: &Session, resource: &Resource) -> bool {
        let Some(rules) = self.mutators.get_or_init(|| mutating_rules(session.as_service())).await else { return true };
        let lists = |list: &Value, name: &str| {
            list.as_array().into_iter().flatten().any(|entry| entry == name || entry == "*" || entry == "*/*")
        };
        rules
            .iter()
            .any(|rule| lists(&rule["apiGroups"], resource.group()) && lists(&rule["resources"], &resource.plural))
    }
}

async fn mutating_rules(session: Session) -> Option<Vec<Value>> {
    let discovery = session.discovery().await.ok()?;
    let list = async |kind: crate::object::GroupKind| match discovery.preferred(kind.0, kind.1) {
        Some(resource) => session.list::<Live>(resource, &Selector::default()).await.ok().map(|(items, _)| items),
        None => Some(Vec::new()),
    };
    let (policies, configurations) = tokio::join!(list(kinds::MUTATING_POLICY_BINDING), list(kinds::MUTATING_WEBHOOKS));
    policies.filter(Vec::is_empty)?;
    let elements = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let webhooks = configurations?.into_iter().flat_map(|live| elements(&live.body.unpack()["webhooks"]));
    Some(webhooks.flat_map(|webhook| elements(&webhook["rules"])).collect())
}
