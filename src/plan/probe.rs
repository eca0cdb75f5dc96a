//! Skipping what needs no dry run. This is where the speed comes from.
//!
//! An object whose manifest is as it was is only probed for its version. If the monitor has
//! already judged that version, nothing more is read.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures::{FutureExt, TryFutureExt};

use super::{Context, Draft, Item};
use crate::{
    cluster::{ClusterError, Found, Head, Lookup, Resource},
    drift::{Known, Monitor, Verdict},
    model::{Basis, Digest, Error, Result, WarningCode},
    object::{Rule, kinds},
};

/// What marks the present schema of each custom kind, by the name of its CRD.
pub(super) type Stamps = Arc<HashMap<String, String>>;

/// The probes' answers, in the order of their objects.
type Heads = Arc<Vec<Found<Head>>>;

/// Why the probes did not bear out what the monitor knew.
enum Upset<'i> {
    Moved(Vec<&'i Item>),
    Failed(Error),
}

impl Context<'_> {
    /// The probes almost always pass, so the other objects are planned beside them. If one does not,
    /// that work is dropped and done again with its object, on which the others may depend.
    pub(super) async fn plan_items(&self, monitor: &Monitor, items: &[Item], draft: &mut Draft) -> Result<()> {
        let (known, mut unread) = self.sort_out(monitor, items, draft);
        let (probed, known): (Vec<_>, Vec<_>) = known.into_iter().unzip();
        let heads = self.read::<Head>(&probed).map_ok(Arc::new).boxed().shared();
        let stamps = self.stamps(items, &probed, heads.clone()).boxed().shared();
        let plan = async |unread: Vec<&Item>| {
            let mut part = Draft::default();
            let seen = self.look(&unread, stamps.clone(), &mut part).await?;
            self.plan_submitted(seen, &mut part).await.map(|()| part)
        };
        let probe = async {
            let (heads, stamps) =
                tokio::try_join!(heads, stamps.clone()).map_err(|error| Upset::Failed(error.into()))?;
            let mut moved = Vec::new();
            for ((item, known), head) in probed.iter().zip(&known).zip(heads.iter()) {
                let is_known = matches!(head, Ok(Some(head)) if head.resource_version == known.version);
                match is_known && item.has_basis(&self.basis(item, &stamps)) {
                    true => draft.remark(item.object(), &known.verdict),
                    false => moved.push(*item),
                }
            }
            if moved.is_empty() { Ok(()) } else { Err(Upset::Moved(moved)) }
        };
        // Even an error waits for the probes, since an object that has moved may excuse it.
        let part = match tokio::try_join!(biased; plan(unread.clone()).map(Ok), probe) {
            Ok((part, ())) => part,
            Err(Upset::Failed(error)) => Err(error),
            Err(Upset::Moved(moved)) => {
                unread.extend(moved);
                plan(unread).await
            }
        };
        part.map(|part| draft.absorb(part))
    }

    /// The objects that a probe may settle, and those that must be read. One on hold is neither.
    fn sort_out<'i>(
        &self,
        monitor: &Monitor,
        items: &'i [Item],
        draft: &mut Draft,
    ) -> (Vec<(&'i Item, Known)>, Vec<&'i Item>) {
        let (mut candidates, mut probed, mut unread) = (Vec::new(), Vec::new(), Vec::new());
        for item in items {
            let object = item.object();
            match (self.holds.iter().find(|hold| hold.names(object)), item.held.as_deref()) {
                (Some(hold), _) => {
                    let message = format!("{object} is left as it is, {}", hold.describe());
                    draft.warnings.push(WarningCode::Held.about(object, message));
                }
                (None, Some(held))
                    if item.may_skip && held.basis.as_ref().is_some_and(|basis| basis.rules == self.rules(item)) =>
                {
                    candidates.push((item, held));
                }
                (None, _) => unread.push(item),
            }
        }
        let known = monitor.known(self.stack, candidates.iter().map(|(item, held)| (&item.key, *held)));
        for ((item, _), known) in candidates.into_iter().zip(known) {
            match known.filter(|known| self.leaves_alone(&known.verdict)) {
                Some(known) => probed.push((item, known)),
                None => unread.push(item),
            }
        }
        (probed, unread)
    }

    /// A large CRD costs the server as much as a hundred other objects, so one that is probed is not read again.
    async fn stamps(
        &self,
        items: &[Item],
        probed: &[&Item],
        heads: impl Future<Output = Result<Heads, ClusterError>>,
    ) -> Result<Stamps, ClusterError> {
        let (resources, crds) = (items.iter().map(|item| &item.resource).collect::<HashSet<_>>(), Resource::crds());
        let mut names: BTreeSet<String> = resources.into_iter().filter_map(Resource::crd_name).collect();
        let is_needed =
            |item: &Item, names: &mut BTreeSet<_>| item.object().is(kinds::CRD) && names.remove(&item.object().name);
        let places: Vec<_> =
            (0..).zip(probed).filter(|(_, item)| is_needed(item, &mut names)).map(|(place, _)| place).collect();
        let objects: Vec<_> = names.iter().map(|name| crds.object(None, name)).collect();
        let lookups: Vec<_> =
            objects.iter().map(|object| Lookup { object, plural: &crds.plural, stack: None }).collect();
        let read = self.session.as_service().read::<Head>(&lookups, 0).await?;
        let heads = if places.is_empty() { Heads::default() } else { heads.await? };
        let found = places.into_iter().filter_map(|place: usize| heads.get(place)).chain(&read);
        Ok(Arc::new(found.flatten().flatten().map(|head| (head.name.clone(), head.stamp())).collect()))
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
