//! Reading submitted objects whole, and comparing them with what the stack stored.

use std::{collections::HashMap, sync::Arc};

use rayon::prelude::*;

use super::{Context, Draft, Item, probe::Stamps, rehearsal::Rehearsal};
use crate::{
    cluster::{ClusterError, Found, Live, Lookup},
    cpu,
    drift::{Baseline, Verdict},
    manifest::Flaw,
    model::{Basis, Held, Result},
    object::Packed,
};

/// A submitted object that needs a closer look.
pub(super) struct Seen<'i> {
    pub item: &'i Item,
    pub basis: Basis,
    pub live: Option<Live>,
    /// Present if the stack holds it.
    pub past: Option<Past>,
    pub rehearsal: Option<Rehearsal>,
}

pub(super) struct Past {
    pub manifest: Packed,
    pub snapshot: Packed,
    pub verdict: Verdict,
}

impl Context<'_> {
    /// Leaves out the objects that turn out to need no dry run.
    pub(super) async fn look<'i>(
        &self,
        read: Vec<(&'i Item, Found<Live>)>,
        stamps: &Stamps,
        draft: &mut Draft,
    ) -> Result<Vec<Seen<'i>>> {
        let mut seen = Vec::new();
        for (item, live) in read {
            match live {
                Ok(live) => {
                    seen.push(Seen { item, basis: self.basis(item, stamps), live, past: None, rehearsal: None })
                }
                Err(error) => draft.findings.extend(item.document.findings([Flaw::whole(format!(
                    "The cluster refused to read it: {error}. Its RBAC must let that identity manage this object."
                ))])),
            }
        }
        self.recall(&mut seen).await?;
        seen.retain(|Seen { item, basis, past, .. }| {
            let settled = past.as_ref().filter(|past| match past.verdict.expired {
                true => item.has_same_manifest(),
                false => item.may_skip && item.has_basis(basis) && self.leaves_alone(&past.verdict),
            });
            settled.map(|past| draft.remark(item.object(), &past.verdict)).is_none()
        });
        Ok(seen)
    }

    pub(super) async fn read<T: crate::cluster::Item>(&self, items: &[&Item]) -> Result<Vec<Found<T>>, ClusterError> {
        let lookups = items.iter().map(|item| Lookup {
            object: item.object(),
            plural: &item.resource.plural,
            stack: item.held.as_ref().map(|_| &self.stack.name),
        });
        self.session.read(&lookups.collect::<Vec<_>>(), self.inventory.objects.len()).await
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
        let lookups: Vec<_> = converted.iter().map(|held| Lookup::held(held, &self.stack.name)).collect();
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
            let (declared, stored) = (manifest.unpack(), snapshot.unpack());
            let baseline = Baseline::new(self.stack, &held.object, &declared, &stored, &self.policy.by_hand);
            seen.past = Some(Past { verdict: baseline.compare(live.as_ref()), manifest, snapshot });
            Ok(())
        };
        match seen.len() > cpu::FEW_OBJECTS {
            true => cpu::for_objects(seen.len(), || seen.par_iter_mut().try_for_each(recall)),
            false => seen.iter_mut().try_for_each(recall),
        }
    }
}
