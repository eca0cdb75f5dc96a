//! From documents to items: each one's kind, namespace and identity.

use std::collections::{HashMap, HashSet};

use super::{Context, Draft, Item};
use crate::{
    cluster::{Discovery, Resource, Unresolved},
    manifest::{Crd, Document, Flaw, Hook, nearest},
    model::{Code, Result, WarningCode},
    object::{ObjectKey, ObjectRef, Path, kinds},
};

impl Context<'_> {
    pub(super) async fn resolve(
        &mut self,
        documents: Vec<Document>,
        namespace: &str,
        draft: &mut Draft,
    ) -> Result<Vec<Item>> {
        let (skipped, documents): (Vec<_>, Vec<_>) =
            documents.into_iter().partition(|document| matches!(document.hook, Some(Hook::Skipped(_))));
        for Document { object, hook, .. } in &skipped {
            if let Some(Hook::Skipped(events)) = hook {
                let message =
                    format!("{object} is skipped: it is a Helm hook for `{events}`, which an apply never reaches.");
                draft.warnings.push(WarningCode::HookSkipped.about(object, message));
            }
        }
        let mut examples = HashMap::new();
        for Document { object, .. } in &documents {
            examples.entry((&object.api_version, &object.kind)).or_insert(object);
        }
        if examples.values().any(|object| self.may_be_outdated(object, namespace)) {
            self.discovery = self.session.fresh_discovery().await?;
        }
        let mut resources = HashMap::new();
        for object in examples.into_values() {
            resources.insert(
                (object.api_version.clone(), object.kind.clone()),
                resolve_kind(&self.discovery, object, &documents)?,
            );
        }

        let mut items: Vec<Item> = Vec::with_capacity(documents.len());
        let mut places: HashMap<ObjectKey, usize> = HashMap::with_capacity(documents.len());
        for mut document in documents {
            let resource = match resources.get(&(document.object.api_version.clone(), document.object.kind.clone())) {
                Some(Ok(resource)) => resource.clone(),
                unresolved => {
                    draft.findings.extend(document.findings(unresolved.and_then(|result| result.clone().err())));
                    continue;
                }
            };
            let written = document.object.namespace.take();
            document.object.namespace = resource.namespaced.then(|| written.unwrap_or_else(|| namespace.to_owned()));
            let key = document.object.key();
            if let Some(first) = places.get(&key).and_then(|place| items.get(*place)) {
                // Locating costs a parse, so only the first few say where.
                let place = first.document.place().filter(|_| draft.findings.len() < 20);
                let place = place.map(|place| format!(" The first is at {place}.")).unwrap_or_default();
                draft.findings.extend(
                    document.findings([Flaw::whole(format!("This object is in the submission twice.{place}"))]),
                );
                continue;
            }
            places.insert(key.clone(), items.len());
            let (digest, held) =
                (self.store.digest(document.manifest.text().as_bytes()), self.inventory.objects.get(&key).cloned());
            items.push(Item { document, key, resource, digest, held, may_skip: false });
        }
        if !self.refresh {
            mark_skippable(&mut items);
        }
        Ok(items)
    }

    /// Cached discovery is trusted for built-in kinds, and for those that the stack already uses.
    fn may_be_outdated(&self, object: &ObjectRef, namespace: &str) -> bool {
        let Ok(resource) = self.discovery.resolve(&object.api_version, &object.kind) else { return true };
        let key = resource.object(object.namespace.as_deref().or(Some(namespace)), &object.name).key();
        resource.crd_name().is_some()
            && self.inventory.objects.get(&key).is_none_or(|held| held.plural != resource.plural)
    }
}

fn mark_skippable(items: &mut [Item]) {
    let changing_crds = items.iter().filter(|item| item.object().is(kinds::CRD) && !item.has_same_manifest());
    let changing_crds: HashSet<_> = changing_crds.map(|item| item.object().name.clone()).collect();
    for item in items {
        item.may_skip =
            item.has_same_manifest() && item.resource.crd_name().is_none_or(|name| !changing_crds.contains(&name));
    }
}

fn resolve_kind(discovery: &Discovery, object: &ObjectRef, documents: &[Document]) -> Result<Result<Resource, Flaw>> {
    let (api_version, kind) = (&object.api_version, &object.kind);
    let unresolved = match discovery.resolve(api_version, kind) {
        Ok(resource) => return Ok(Ok(resource.clone())),
        Err(unresolved) => unresolved,
    };
    let of_group = |document: &&Document| {
        document.object.is(kinds::CRD)
            && document.object.name.split_once('.').is_some_and(|(_, group)| group == object.group())
    };
    let crds: Vec<Crd> = documents.iter().filter(of_group).map(|document| Crd(document.manifest.unpack())).collect();
    let flaw = |field: &str, message: String| Ok(Err(Flaw::at(&Path::fields(&[field]), message)));
    if let Some(crd) = crds.iter().find(|crd| crd.kind() == kind) {
        let (api_version, kind, plural) = (api_version.clone(), kind.clone(), crd.plural().to_owned());
        return Ok(unserved(crd, object)
            .map_or_else(|| Ok(Resource { api_version, kind, plural, namespaced: crd.is_namespaced() }), Err));
    }
    match unresolved {
        Unresolved::Unavailable => Err(Code::ClusterUnavailable
            .because(format!("The API {api_version} is registered in the cluster, and does not answer."))),
        Unresolved::NotTrackable => {
            flaw("kind", format!("A {kind} cannot be read back and watched, so a stack cannot hold one."))
        }
        Unresolved::OtherVersions(versions) => flaw(
            "apiVersion",
            format!("The cluster does not serve {kind} as {api_version}. Use {}.", versions.join(" or ")),
        ),
        Unresolved::Unknown => {
            let known = discovery.kinds().map(|resource| resource.kind.as_str()).chain(crds.iter().map(Crd::kind));
            let hint =
                nearest(kind, known).map(|near| match discovery.kinds().find(|resource| resource.kind == near) {
                    Some(resource) => format!("Did you mean {near} in {}?", resource.api_version),
                    None => format!("Did you mean {near}?"),
                });
            let hint = hint.unwrap_or_else(|| "Install its CRD, or add that to the submission.".to_owned());
            flaw("kind", format!("The cluster has no kind {kind} in {api_version}. {hint}"))
        }
    }
}

/// The fault of an object whose version a submitted CRD does not serve.
pub(super) fn unserved(crd: &Crd, object: &ObjectRef) -> Option<Flaw> {
    let served: Vec<&str> = crd.served_versions().collect();
    let message =
        format!("The CRD in this submission does not serve {}. It serves: {}.", object.version(), served.join(", "));
    (!served.contains(&object.version())).then(|| Flaw::at(&Path::fields(&["apiVersion"]), message))
}
