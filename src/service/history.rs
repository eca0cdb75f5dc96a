//! Inventories, revisions, and what changed between them.

use std::{collections::BTreeSet, sync::Arc};

use super::{RevisionChoice, Service};
use crate::{
    auth::Caller,
    cpu,
    model::{Action, Code, Held, Inventory, Result, Role, Stack},
    object::{Managers, Mask, Path, Secrecy, Shape, StackName, diff},
    plan::only_match,
    store::{Bodies, Window},
    view::{ObjectChange, ObjectView, Page, RevisionDiff, RevisionView},
};

impl Service {
    pub async fn get_revision(
        &self,
        caller: &Caller,
        name: &StackName,
        revision: RevisionChoice,
    ) -> Result<RevisionView> {
        let stack = self.existing_stack(caller, Role::Read, name).await?;
        self.revision(&stack, revision.of(&stack)).await
    }

    async fn revision(&self, stack: &Stack, number: u32) -> Result<RevisionView> {
        let missing = || {
            Code::NotFound
                .because(format!("The stack {} has no revision {number}, or it is no longer kept.", stack.name))
        };
        self.store.revision(&stack.name, number).await?.map(Into::into).ok_or_else(missing)
    }

    /// Revision 0 is the empty stack.
    async fn inventory_at(&self, stack: &Stack, number: u32) -> Result<Arc<Inventory>> {
        match number {
            0 => Ok(Arc::default()),
            _ if number == stack.revision => self.store.inventory(stack).await,
            _ => {
                self.revision(stack, number).await?;
                Ok(self.store.inventory_at(&stack.name, number).await?.into())
            }
        }
    }

    pub async fn list_revisions(
        &self,
        caller: &Caller,
        name: &StackName,
        window: &Window,
    ) -> Result<Page<RevisionView>> {
        self.existing_stack(caller, Role::Read, name).await?;
        Ok(Page::of(self.store.revisions(name, &window.peeking()).await?, window, |revision| {
            revision.number.to_string()
        })
        .map(Into::into))
    }

    /// `only` names objects as `Kind/name` or `Kind/namespace/name`.
    pub async fn list_objects(
        &self,
        caller: &Caller,
        name: &StackName,
        revision: RevisionChoice,
        only: Option<&str>,
        window: &Window,
    ) -> Result<Page<ObjectView>> {
        let stack = self.existing_stack(caller, Role::Read, name).await?;
        let inventory = self.inventory_at(&stack, revision.of(&stack)).await?;
        let mut all: Vec<_> =
            inventory.objects.iter().filter(|(_, held)| only.is_none_or(|only| held.object.is_named(only))).collect();
        all.sort_unstable_by_key(|(key, _)| *key);
        let Page { items, next } = Page::cut(all, window, |(key, _)| key.as_str().to_owned());
        let bodies = self.bodies_of(items.iter().map(|(_, held)| &***held)).await?;
        let view = |(_, held): (_, &Arc<Held>)| {
            let mut manifest = bodies.get(&held.manifest)?.unpack();
            if let Some(namespace) = &held.object.namespace {
                Path::fields(&["metadata", "namespace"]).set(&mut manifest, namespace.as_str().into());
            }
            let secrecy = Secrecy::of(&held.object, &manifest);
            let mask = Mask::new(&held.object, &secrecy, &stack.settings.sensitive);
            Ok(ObjectView {
                object: held.object.clone(),
                manifest: mask.object(manifest),
                snapshot: mask.object(bodies.get(&held.snapshot)?.unpack()),
            })
        };
        Ok(Page { items: cpu::for_objects(items.len(), || items.into_iter().map(view).collect::<Result<_>>())?, next })
    }

    fn bodies_of<'h>(&self, held: impl Iterator<Item = &'h Held>) -> impl Future<Output = Result<Bodies>> {
        self.store.bodies(held.flat_map(|held| [held.manifest, held.snapshot]).collect::<Vec<_>>())
    }

    /// From `from`, or else from the revision before.
    pub async fn diff_revisions(
        &self,
        caller: &Caller,
        name: &StackName,
        from: Option<RevisionChoice>,
        to: RevisionChoice,
    ) -> Result<RevisionDiff> {
        let stack = self.existing_stack(caller, Role::Read, name).await?;
        let to = to.of(&stack);
        let from = from.map_or(to.saturating_sub(1), |from| from.of(&stack));
        let (old, new) = tokio::try_join!(self.inventory_at(&stack, from), self.inventory_at(&stack, to))?;
        let keys: BTreeSet<_> = old.objects.keys().chain(new.objects.keys()).collect();
        let pairs = keys
            .into_iter()
            .map(|key| (old.objects.get(key).map(|held| &**held), new.objects.get(key).map(|held| &**held)));
        let pairs: Vec<_> =
            pairs.filter(|(old, new)| old.map(|held| held.snapshot) != new.map(|held| held.snapshot)).collect();
        let compared: Vec<_> = pairs.iter().filter_map(|(old, new)| old.zip(*new)).flat_map(<[_; 2]>::from).collect();
        let bodies = self.bodies_of(compared.into_iter()).await?;
        let changes = pairs.into_iter().filter_map(|(old, new)| change(&stack, &bodies, old, new).transpose());
        Ok(RevisionDiff { stack: name.clone(), from, to, changes: changes.collect::<Result<_>>()? })
    }

    /// The changes to one object in the revisions that are kept, newest first.
    pub async fn object_history(
        &self,
        caller: &Caller,
        name: &StackName,
        object: &str,
        window: &Window,
    ) -> Result<Page<ObjectChange>> {
        let stack = self.existing_stack(caller, Role::Read, name).await?;
        let mut versions = self.store.object_versions(name, object.rsplit('/').next().unwrap_or_default()).await?;
        let key = only_match(object, versions.iter().map(|version| &version.held.object))?.key();
        versions.retain(|version| version.held.object.key() == key);
        let mut events = Vec::new();
        for (index, version) in versions.iter().enumerate() {
            let earlier = index
                .checked_sub(1)
                .and_then(|index| versions.get(index))
                .filter(|earlier| earlier.until == Some(version.since));
            events.push((version.since, earlier.map(|earlier| &*earlier.held), Some(&*version.held)));
            let ended = version.until.filter(|until| versions.get(index + 1).is_none_or(|next| next.since != *until));
            events.extend(ended.map(|until| (until, Some(&*version.held), None)));
        }
        let Page { items, next } =
            Page::cut(events.into_iter().rev(), window, |(number, ..)| format!("{:010}", u32::MAX - number));
        let compared: Vec<_> = items.iter().flat_map(|(_, old, new)| old.iter().chain(new).copied()).collect();
        let (bodies, mut changes) = (self.bodies_of(compared.into_iter()).await?, Vec::new());
        for (number, old, new) in items {
            if let Some(revision) = self.store.revision(name, number).await? {
                changes.extend(
                    change(&stack, &bodies, old, new)?
                        .map(|change| ObjectChange { revision: Some(revision.into()), ..change }),
                );
            }
        }
        Ok(Page { items: changes, next })
    }
}

/// Nothing if the two snapshots differ only in what is never a change.
fn change(stack: &Stack, bodies: &Bodies, old: Option<&Held>, new: Option<&Held>) -> Result<Option<ObjectChange>> {
    let (held, action, fields) = match (old, new) {
        (None, None) => return Ok(None),
        (None, Some(new)) => (new, Action::Create, Vec::new()),
        (Some(old), None) => (old, Action::Delete, Vec::new()),
        (Some(old), Some(new)) => {
            let (before, after) = (bodies.get(&old.snapshot)?.unpack(), bodies.get(&new.snapshot)?.unpack());
            let secrecy = Secrecy::of(&new.object, &bodies.get(&new.manifest)?.unpack());
            let mask = Mask::new(&new.object, &secrecy, &stack.settings.sensitive);
            let (us, managers) = (stack.name.manager(), [&Managers::of(&before), &Managers::of(&after)]);
            let mut changes = diff(&before, &after, &Shape::of(&managers));
            // What others wrote between two applies is in the snapshots, and is no revision's doing.
            changes.retain(|change| {
                let all = managers.iter().flat_map(|managers| &managers.0);
                let writers: Vec<_> = all.filter(|manager| manager.fields.touches(&change.path)).collect();
                writers.is_empty() || writers.iter().any(|manager| manager.name == us)
            });
            (
                new,
                if old.uid == new.uid { Action::Update } else { Action::Replace },
                changes.iter().map(|change| mask.change(change)).collect(),
            )
        }
    };
    Ok((action != Action::Update || !fields.is_empty()).then(|| ObjectChange {
        object: held.object.clone(),
        action,
        fields,
        revision: None,
    }))
}
