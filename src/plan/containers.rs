//! What a Namespace or a CRD holds, and so would take with it.

use futures::{FutureExt, future::join_all};

use crate::{
    cluster::{ClusterError, Head, Resource, Selector, Session},
    manifest::{Crd, is_protected, quirks},
    model::Result,
    object::{ObjectKey, ObjectRef, Packed, StackName, kinds},
    store::{Holding, Store},
};

pub struct Contents {
    objects: Vec<(ObjectRef, Head)>,
    holders: Holding,
    /// Stacks whose latest writes are in no inventory yet.
    writing: Vec<StackName>,
    /// Kinds that the caller may not list, or whose API is down.
    pub unlisted: Vec<String>,
}

impl Contents {
    /// Nothing unless `container` is a Namespace or a CRD.
    pub async fn of(session: &Session, store: &Store, container: &ObjectRef, live: &Packed) -> Result<Option<Self>> {
        if !container.is_any(&[kinds::NAMESPACE, kinds::CRD]) {
            return Ok(None);
        }
        let discovery = session.fresh_discovery().await?;
        let (resources, namespace, pattern): (Vec<&Resource>, _, _) = if container.is(kinds::CRD) {
            let crd = Crd(live.unpack());
            (
                discovery.preferred(crd.group(), crd.kind()).into_iter().collect(),
                None,
                ObjectKey::pattern(None, Some((crd.group(), crd.kind()))),
            )
        } else {
            let resources = discovery.kinds().filter(|resource| resource.namespaced && resource.kind != "Event");
            (resources.collect(), Some(container.name.as_str()), ObjectKey::pattern(Some(&container.name), None))
        };
        let mut contents = Self {
            objects: Vec::new(),
            holders: store.holders_like(&session.cluster.name, &pattern).await?,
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
        Ok(Some(contents))
    }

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

    /// What would be lost, less what the cluster makes by itself and what `is_listed` says the plan shows anyway.
    pub fn losses(&self, is_listed: impl Fn(&ObjectKey) -> bool) -> Vec<&ObjectRef> {
        let matters = |(object, head): &&(ObjectRef, Head)| {
            let is_derived =
                !head.owner_references.is_empty() || object.kind == "Endpoints" || quirks::comes_with_namespace(object);
            (!is_derived
                || object.is_any(&[kinds::CLAIM, kinds::SECRET])
                || object.group().contains('.') && object.kind != "EndpointSlice")
                && !is_listed(&object.key())
        };
        let mut losses: Vec<_> = self.objects.iter().filter(matters).map(|(object, _)| object).collect();
        losses.sort_by_key(|object| (!object.is(kinds::CLAIM), &object.kind, &object.name));
        losses
    }
}
