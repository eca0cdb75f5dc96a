//! Reading the cluster, and skipping what needs no dry run.
//!
//! An object whose manifest is as it was is only probed for its version. If the monitor has
//! already judged that version, nothing more is read. This is where the speed comes from.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use rayon::prelude::*;

use super::{Context, Draft, Item, some_of};
use crate::{
    cluster::{ClusterError, Found, Head, Live, Lookup, Resource},
    drift::{Baseline, Monitor, Verdict},
    manifest::Flaw,
    model::{Basis, Held, Result, WarningCode},
    object::{ObjectRef, Packed, Rule, kinds},
};

/// A submitted object that needs a closer look.
pub(super) struct Seen<'i> {
    pub item: &'i Item,
    pub basis: Basis,
    pub live: Option<Live>,
    /// Present if the stack holds it.
    pub past: Option<Past>,
}

pub(super) struct Past {
    pub manifest: Packed,
    pub snapshot: Packed,
    pub verdict: Verdict,
}

impl Context<'_> {
    pub(super) async fn look<'i>(
        &self,
        monitor: &Monitor,
        items: &'i [Item],
        draft: &mut Draft,
    ) -> Result<Vec<Seen<'i>>> {
        let changing_crds: HashSet<&str> = items
            .iter()
            .filter(|item| item.object().is(kinds::CRD) && !item.has_same_manifest())
            .map(|item| item.object().name.as_str())
            .collect();
        let may_skip = |item: &Item| {
            !self.refresh
                && item.has_same_manifest()
                && (changing_crds.is_empty()
                    || !item.resource.crd_name().is_some_and(|name| changing_crds.contains(name.as_str())))
        };
        let (mut probed, mut unread) = (Vec::new(), Vec::new());
        for item in items {
            match (
                self.holds.iter().find(|hold| hold.names(item.object())),
                item.held.as_deref().filter(|_| may_skip(item)),
            ) {
                (Some(hold), _) => draft.warnings.push(
                    WarningCode::Held
                        .about(item.object(), format!("{} is left as it is, {}", item.object(), hold.describe())),
                ),
                (None, Some(held)) => probed.push((item, held)),
                (None, None) => unread.push(item),
            }
        }
        let known = monitor.known(self.stack, probed.iter().map(|(item, held)| (&item.key, *held)));
        let (probed, unjudged): (Vec<_>, Vec<_>) =
            probed.into_iter().map(|(item, _)| item).zip(known).partition(|(_, known)| known.is_some());
        unread.extend(unjudged.into_iter().map(|(item, _)| item));

        let probes: Vec<&Item> = probed.iter().map(|(item, _)| *item).collect();
        let (heads, mut lives, stamps) =
            tokio::try_join!(self.read::<Head>(&probes), self.read::<Live>(&unread), self.crd_stamps(items))?;
        let mut moved = Vec::new();
        for ((item, known), head) in probed.into_iter().zip(heads) {
            let current =
                known.filter(|known| matches!(&head, Ok(Some(head)) if head.resource_version == known.version));
            match current.filter(|known| self.is_settled(item, &self.basis(item, &stamps), &known.verdict)) {
                Some(known) => remark(item.object(), &known.verdict, draft),
                None => moved.push(item),
            }
        }
        lives.extend(self.read::<Live>(&moved).await?);
        unread.extend(moved);

        let mut seen = Vec::new();
        for (item, live) in unread.into_iter().zip(lives) {
            match live {
                Ok(live) => seen.push(Seen { item, basis: self.basis(item, &stamps), live, past: None }),
                Err(error) => draft.findings.extend(item.document.findings([Flaw::whole(format!(
                    "The cluster refused to read it: {error}. Its RBAC must let that identity manage this object."
                ))])),
            }
        }
        self.recall(&mut seen).await?;
        seen.retain(|seen| {
            let settled = seen.past.as_ref().filter(|past| match past.verdict.expired {
                true => seen.item.has_same_manifest(),
                false => may_skip(seen.item) && self.is_settled(seen.item, &seen.basis, &past.verdict),
            });
            settled.map(|past| remark(seen.item.object(), &past.verdict, draft)).is_none()
        });
        Ok(seen)
    }

    async fn read<T: crate::cluster::Item>(&self, items: &[&Item]) -> Result<Vec<Found<T>>, ClusterError> {
        let lookups = items.iter().map(|item| Lookup {
            object: item.object(),
            plural: &item.resource.plural,
            stack: item.held.as_ref().map(|_| &self.stack.name),
        });
        self.session.read(&lookups.collect::<Vec<_>>(), self.inventory.objects.len()).await
    }

    /// What marks the present schema of each custom kind, by the name of its CRD.
    async fn crd_stamps(&self, items: &[Item]) -> Result<HashMap<String, String>, ClusterError> {
        let (resources, crds) = (items.iter().map(|item| &item.resource).collect::<HashSet<_>>(), Resource::crds());
        let names: BTreeSet<String> = resources.into_iter().filter_map(Resource::crd_name).collect();
        let objects: Vec<_> = names.iter().map(|name| crds.object(None, name)).collect();
        let lookups: Vec<_> =
            objects.iter().map(|object| Lookup { object, plural: &crds.plural, stack: None }).collect();
        let heads = self.session.as_service().read::<Head>(&lookups, 0).await?;
        Ok(heads.into_iter().flatten().flatten().map(|head| (head.name.clone(), head.stamp())).collect())
    }

    fn basis(&self, item: &Item, stamps: &HashMap<String, String>) -> Basis {
        let rules = Rule::paths(&self.stack.settings.ignore, item.object());
        let rules = (!rules.is_empty())
            .then(|| self.store.digest(rules.iter().map(|path| format!("{path}\n")).collect::<String>().as_bytes()));
        Basis { rules, schema: item.resource.crd_name().and_then(|name| stamps.get(&name).cloned()) }
    }

    fn is_settled(&self, item: &Item, basis: &Basis, verdict: &Verdict) -> bool {
        item.held.as_ref().is_some_and(|held| held.basis.as_ref() == Some(basis))
            && verdict.drift.as_ref().is_none_or(|drift| !drift.is_declared() && !self.revert)
    }

    /// Loads what the stack stored of each held object, and compares.
    pub(super) async fn recall(&self, seen: &mut [Seen<'_>]) -> Result<()> {
        let held = || seen.iter().filter_map(|seen| seen.item.held.as_deref().map(|held| (seen, held)));
        let bodies =
            self.store.bodies(held().flat_map(|(_, held)| [held.manifest, held.snapshot]).collect::<Vec<_>>()).await?;
        // Drift is read at the snapshot's version.
        let converted: Vec<&Held> = held()
            .filter(|(seen, held)| held.object.api_version != seen.item.object().api_version)
            .map(|(_, held)| held)
            .collect();
        let lookups: Vec<_> = converted
            .iter()
            .map(|held| Lookup { object: &held.object, plural: &held.plural, stack: Some(&self.stack.name) })
            .collect();
        let found = self.session.read::<Live>(&lookups, self.inventory.objects.len()).await?;
        let converted: HashMap<_, Arc<Live>> = converted
            .iter()
            .zip(found)
            .filter_map(|(held, live)| Some((held.object.key(), live.ok()??.into())))
            .collect();
        let recall = |seen: &mut Seen<'_>| {
            let Some(held) = &seen.item.held else { return Ok(()) };
            let (manifest, snapshot) = (bodies.get(&held.manifest)?.clone(), bodies.get(&held.snapshot)?.clone());
            let live =
                converted.get(&seen.item.key).map(|live| &**live).or(seen.live.as_ref()).map(|live| live.body.unpack());
            let baseline = Baseline {
                object: &held.object,
                us: &self.us,
                manifest: &manifest.unpack(),
                snapshot: &snapshot.unpack(),
                ignore: &Rule::paths(&self.stack.settings.ignore, &held.object),
                by_hand: &self.policy.by_hand,
            };
            seen.past = Some(Past { verdict: baseline.compare(live.as_ref()), manifest, snapshot });
            Ok(())
        };
        match seen.len() > 32 {
            true => tokio::task::block_in_place(|| seen.par_iter_mut().try_for_each(recall)),
            false => seen.iter_mut().try_for_each(recall),
        }
    }
}

/// What there is to say about an object that the plan leaves alone.
fn remark(object: &ObjectRef, verdict: &Verdict, draft: &mut Draft) {
    if verdict.expired {
        let message =
            format!("{object} has finished and its TTL has removed it. It runs again only when its manifest changes.");
        draft.warnings.push(WarningCode::JobFinished.about(object, message));
    }
    if verdict.scaled {
        draft.warn_of_scaling(object);
    }
    draft.warn_of_additions(object, verdict.fields().iter().filter_map(|field| field.manager.as_deref()));
}

impl Draft {
    pub(super) fn warn_of_scaling(&mut self, object: &ObjectRef) {
        let message = format!(
            "{object} keeps its live replica count, which an autoscaler set. Take the count out of the manifest."
        );
        self.warnings.push(WarningCode::ReplicasKept.about(object, message));
    }

    /// The paths are left to the drift report, which masks them by the rules of the day.
    pub(super) fn warn_of_additions<'m>(&mut self, object: &ObjectRef, managers: impl Iterator<Item = &'m str>) {
        let managers: BTreeSet<&str> = managers.collect();
        if !managers.is_empty() {
            let message = format!(
                "{object} has fields that were added by hand ({}). They stay, and count as drift: declare them, ignore them, \
                 or plan with revert=true.",
                some_of(managers)
            );
            self.warnings.push(WarningCode::AddedByHand.about(object, message));
        }
    }
}
