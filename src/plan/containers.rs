//! What a Namespace or a CRD holds, and so would take with it.

use std::{collections::HashMap, sync::Arc};

use futures::{FutureExt, future::join_all};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{
    cluster::{ClusterError, Discovery, Head, Resource, Selector, Session},
    manifest::{Crd, is_protected, quirks},
    model::Result,
    object::{ObjectKey, ObjectRef, Packed, StackName, kinds},
    store::{Holding, Store, Within},
};

/// One look at some containers. Each is listed once, however often it is asked about.
pub struct Containers<'c> {
    pub(super) session: &'c Session,
    store: &'c Store,
    discovery: OnceCell<Arc<Discovery>>,
    listed: Mutex<HashMap<ObjectKey, Arc<Contents>>>,
}

pub struct Contents {
    objects: Vec<(ObjectRef, Head)>,
    holders: Holding,
    /// Stacks whose latest writes are in no inventory yet.
    writing: Vec<StackName>,
    /// Kinds that the caller may not list, or whose API is down.
    pub unlisted: Vec<String>,
}

impl<'c> Containers<'c> {
    pub fn new(session: &'c Session, store: &'c Store) -> Self {
        Self { session, store, discovery: OnceCell::new(), listed: Mutex::default() }
    }

    /// Nothing unless `container` is a Namespace or a CRD.
    pub async fn contents(&self, container: &ObjectRef, live: &Packed) -> Result<Option<Arc<Contents>>> {
        if !container.is_any(kinds::CONTAINERS) {
            return Ok(None);
        }
        if let Some(contents) = self.listed.lock().get(&container.key()) {
            return Ok(Some(contents.clone()));
        }
        let contents = Arc::new(self.list(container, live).await?);
        self.listed.lock().insert(container.key(), contents.clone());
        Ok(Some(contents))
    }

    async fn list(&self, container: &ObjectRef, live: &Packed) -> Result<Contents> {
        let Self { session, store, .. } = *self;
        let discovery = self.discovery.get_or_try_init(|| session.fresh_discovery()).await?;
        let crd = container.is(kinds::CRD).then(|| Crd(live.unpack()));
        let (resources, namespace, within): (Vec<&Resource>, _, _) = match &crd {
            Some(crd) => {
                let (group, kind) = (crd.group(), crd.kind());
                (discovery.preferred(group, kind).into_iter().collect(), None, Within::Kind { group, kind })
            }
            None => {
                let resources = discovery.kinds().filter(|resource| resource.namespaced && resource.kind != "Event");
                (resources.collect(), Some(container.name.as_str()), Within::Namespace(&container.name))
            }
        };
        let mut contents = Contents {
            objects: Vec::new(),
            holders: store.holders_within(&session.cluster.name, within).await?,
            writing: store.stacks_in_doubt().await?,
            unlisted: Vec::new(),
        };
        let selector = Selector::within(namespace);
        let lists: Vec<_> =
            resources.iter().map(|resource| session.list::<Head>(resource, &selector).boxed()).collect();
        for (resource, list) in resources.iter().zip(join_all(lists).await) {
            match list {
                Ok((heads, _)) => contents
                    .objects
                    .extend(heads.into_iter().map(|head| (resource.object(head.namespace(), &head.name), head))),
                Err(ClusterError::NotServed) => {}
                Err(ClusterError::Refused(_)) => contents.unlisted.push(resource.plural.clone()),
                // What cannot be seen for the moment may be protected.
                Err(error) => return Err(error.into()),
            }
        }
        Ok(contents)
    }
}

impl Contents {
    /// Why the container must not be deleted, if it must not. `goes` says which of the stack's own objects do.
    pub fn reason_to_stay(&self, stack: &StackName, goes: impl Fn(&ObjectKey) -> bool) -> Option<String> {
        let mut protected =
            self.objects.iter().filter(|(_, head)| is_protected(|name| head.annotations.get(name).cloned()));
        // A controller may copy the annotation to what it makes, which goes with its owner anyway.
        if let Some((object, _)) = protected.find(|(_, head)| head.owner_references.is_empty()) {
            return Some(format!("it holds {object}, which is protected"));
        }
        let arriving =
            self.objects.iter().filter_map(|(_, head)| head.labelled_by()).filter(|other| self.writing.contains(other));
        if self.holders.values().cloned().chain(arriving).any(|holder| holder != *stack) {
            return Some("it holds objects of another stack".to_owned());
        }
        self.holders
            .keys()
            .filter(|key| !goes(key))
            .min()
            .map(|key| format!("it holds {}, which stays", key.at_version("")))
    }

    /// What controllers do not keep making and removing, so that a new one is news.
    pub fn lasting(&self) -> impl Iterator<Item = &ObjectRef> {
        let lasts = |(object, head): &&(ObjectRef, Head)| !is_derived(object, head) || object.is(kinds::CLAIM);
        self.objects.iter().filter(lasts).map(|(object, _)| object)
    }

    /// What would be lost, less what the cluster makes by itself and what `is_listed` says the plan shows anyway.
    pub fn losses(&self, is_listed: impl Fn(&ObjectKey) -> bool) -> Vec<&ObjectRef> {
        let matters = |(object, head): &&(ObjectRef, Head)| {
            (!is_derived(object, head)
                || object.is_any(&[kinds::CLAIM, kinds::SECRET])
                || object.group().contains('.') && object.kind != "EndpointSlice")
                && !is_listed(&object.key())
        };
        let mut losses: Vec<_> = self.objects.iter().filter(matters).map(|(object, _)| object).collect();
        losses.sort_by_key(|object| (!object.is(kinds::CLAIM), &object.kind, &object.name));
        losses
    }
}

fn is_derived(object: &ObjectRef, head: &Head) -> bool {
    !head.owner_references.is_empty() || object.kind == "Endpoints" || quirks::comes_with_namespace(object)
}
