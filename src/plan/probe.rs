//! Skipping what needs no dry run. This is where the speed comes from.
//!
//! An object whose manifest is as it was is only probed for its version. If the monitor has
//! already judged that version, nothing more is read.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::FutureExt;

use super::{Context, Draft, Item, look::Seen};
use crate::{
    cluster::{ClusterError, Head, Live, Lookup, Resource},
    drift::{Known, Monitor, Verdict},
    model::{Basis, Digest, Result, WarningCode},
    object::{Rule, kinds},
};

/// What marks the present schema of each custom kind, by the name of its CRD.
pub(super) type Stamps = HashMap<String, String>;

#[derive(Default)]
struct Sorted<'i> {
    /// Those that need nothing more if they still have the version that the monitor knows.
    probed: Vec<(&'i Item, Known)>,
    unread: Vec<&'i Item>,
    /// Those of `unread` that the monitor knows to be just as they were applied.
    undisturbed: Vec<(&'i Item, Known)>,
}

impl Context<'_> {
    /// The objects that need a dry run. Usually this takes one round trip, and has made those dry runs too.
    pub(super) async fn survey<'i>(
        &self,
        monitor: &Monitor,
        items: &'i [Item],
        draft: &mut Draft,
    ) -> Result<Vec<Seen<'i>>> {
        let Sorted { probed, mut unread, undisturbed } = self.sort_out(monitor, items, draft);
        let (probed, known): (Vec<_>, Vec<_>) = probed.into_iter().unzip();
        let (mut rehearsals, mut lives, heads, mut stamps) = tokio::try_join!(
            biased;
            self.rehearse(&undisturbed).map(Ok),
            self.read::<Live>(&unread),
            self.read::<Head>(&probed),
            self.unprobed_stamps(items, &probed)
        )?;
        let crds = probed.iter().zip(&heads).filter(|(item, _)| item.object().is(kinds::CRD));
        stamps.extend(crds.flat_map(|(_, head)| head).flatten().map(|head| (head.name.clone(), head.stamp())));

        let mut moved = Vec::new();
        for ((item, known), head) in probed.into_iter().zip(known).zip(heads) {
            let is_known = matches!(head, Ok(Some(head)) if head.resource_version == known.version);
            match is_known && item.has_basis(&self.basis(item, &stamps)) {
                true => draft.remark(item.object(), &known.verdict),
                false => moved.push(item),
            }
        }
        lives.extend(self.read::<Live>(&moved).await?);
        unread.extend(moved);
        let mut seen = self.look(unread.into_iter().zip(lives).collect(), &stamps, draft).await?;
        seen.iter_mut().for_each(|seen| seen.rehearsal = rehearsals.remove(&seen.item.key));
        Ok(seen)
    }

    /// An object on hold is left out.
    fn sort_out<'i>(&self, monitor: &Monitor, items: &'i [Item], draft: &mut Draft) -> Sorted<'i> {
        let (mut sorted, mut held) = (Sorted::default(), Vec::new());
        for item in items {
            let object = item.object();
            match (self.holds.iter().find(|hold| hold.names(object)), item.held.as_deref()) {
                (Some(hold), _) => {
                    let message = format!("{object} is left as it is, {}", hold.describe());
                    draft.warnings.push(WarningCode::Held.about(object, message));
                }
                (None, Some(stored)) => held.push((item, stored)),
                (None, None) => sorted.unread.push(item),
            }
        }
        let known = monitor.known(self.stack, held.iter().map(|(item, held)| (&item.key, *held)));
        for ((item, _), known) in held.into_iter().zip(known) {
            match known {
                Some(known) if item.may_skip && self.leaves_alone(&known.verdict) => sorted.probed.push((item, known)),
                known => {
                    let is_undisturbed = |known: &Known| known.verdict.is_quiet() && self.rules(item).is_none();
                    sorted.undisturbed.extend(known.filter(is_undisturbed).map(|known| (item, known)));
                    sorted.unread.push(item);
                }
            }
        }
        sorted
    }

    /// A large CRD costs the server as much as a hundred other objects, so one that is probed is not read here too.
    async fn unprobed_stamps(&self, items: &[Item], probed: &[&Item]) -> Result<Stamps, ClusterError> {
        let (resources, crds) = (items.iter().map(|item| &item.resource).collect::<HashSet<_>>(), Resource::crds());
        let mut names: BTreeSet<String> = resources.into_iter().filter_map(Resource::crd_name).collect();
        for item in probed.iter().filter(|item| item.object().is(kinds::CRD)) {
            names.remove(&item.object().name);
        }
        let objects: Vec<_> = names.iter().map(|name| crds.object(None, name)).collect();
        let lookups: Vec<_> =
            objects.iter().map(|object| Lookup { object, plural: &crds.plural, stack: None }).collect();
        let heads = self.session.as_service().read::<Head>(&lookups, 0).await?;
        Ok(heads.into_iter().flatten().flatten().map(|head| (head.name.clone(), head.stamp())).collect())
    }

    pub(super) fn basis(&self, item: &Item, stamps: &Stamps) -> Basis {
        Basis { rules: self.rules(item), schema: item.resource.crd_name().and_then(|name| stamps.get(&name).cloned()) }
    }

    fn rules(&self, item: &Item) -> Option<Digest> {
        let rules = Rule::paths(&self.stack.settings.ignore, item.object());
        let text = || rules.iter().map(|path| format!("{path}\n")).collect::<String>();
        (!rules.is_empty()).then(|| self.store.digest(text().as_bytes()))
    }

    /// Whether this plan would undo none of the object's drift.
    pub(super) fn leaves_alone(&self, verdict: &Verdict) -> bool {
        verdict.drift.as_ref().is_none_or(|drift| !drift.is_declared() && !self.revert)
    }
}
