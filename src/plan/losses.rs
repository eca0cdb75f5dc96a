//! Data that a plan would destroy, and the `delete-data` consent for it.

use std::collections::{BTreeSet, HashMap};

use super::{Containers, Draft, Keys, some_of};
use crate::{
    cluster::{ClusterError, Head, Live, Resource, Selector, Session},
    manifest::{Crd, quirks},
    model::{Action, Consent, Effect, EffectCode, PlanStep, PlannedField, Result, Write},
    object::{Meta, ObjectRef, Op, Packed, Path, Step, is_blank, kinds, split_api_version},
};

/// How far up from a claim its owners are followed: a pod, its set, an operator's resource, and one more.
const MAX_OWNERS: usize = 4;

#[derive(Default)]
struct Owned {
    /// By the uid of each object that they would be collected with.
    claims: HashMap<String, BTreeSet<String>>,
    /// Where the caller may not see all claims and their owners. `None` is the whole cluster.
    unseen: BTreeSet<Option<String>>,
}

impl Owned {
    fn seen<T>(&mut self, namespace: &Option<String>, read: Result<T, ClusterError>) -> Result<Option<T>> {
        match read {
            Ok(found) => return Ok(Some(found)),
            Err(ClusterError::Refused(_)) => self.unseen.extend([namespace.clone()]),
            Err(ClusterError::NotServed) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }
}

fn destroys(step: &PlanStep) -> bool {
    matches!(step.write, Write::Delete | Write::Replace { orphan: false, .. })
}

/// What one step would destroy.
pub struct Loss {
    pub message: String,
    /// Every name that the message stands for. Consent to the loss covers these and no others.
    pub names: BTreeSet<String>,
}

impl Loss {
    fn of(message: String, names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { message, names: names.into_iter().map(|name| name.to_string()).collect() }
    }

    fn unnamed(message: String) -> Self {
        Self { message, names: BTreeSet::new() }
    }
}

/// Looks for what steps would destroy: when they are planned, and again before they are applied.
pub struct Losses<'l> {
    session: &'l Session,
    containers: &'l Containers<'l>,
}

impl<'l> Losses<'l> {
    pub fn new(containers: &'l Containers<'l>) -> Self {
        Self { session: containers.session, containers }
    }

    pub(super) async fn require_consent(&self, draft: &mut Draft) -> Result<()> {
        for (index, Loss { message, names }) in self.find(&draft.steps).await? {
            let Some(step) = draft.steps.get_mut(index) else { continue };
            step.effects.push(Effect { code: EffectCode::DeletesDependents, message: message.clone() });
            step.loses = Some(names);
            let object = step.object.clone();
            draft.require(Consent::DeleteData, &object, message);
        }
        Ok(())
    }

    /// What each step would lose, by its place in `steps`.
    pub async fn find(&self, steps: &[PlanStep]) -> Result<Vec<(usize, Loss)>> {
        let deleted: Keys =
            steps.iter().filter(|step| step.action == Action::Delete).map(|step| step.object.key()).collect();
        let (owned, mut losses) = (self.owned_claims(steps).await?, Vec::new());
        for (index, step) in steps.iter().enumerate() {
            let Some(live) = &step.live else { continue };
            let loss = match destroys(step) {
                true => self.lost_with(step, live, &deleted, &owned).await?,
                false => self.lost_by_change(step, live).await?,
            };
            losses.extend(loss.map(|loss| (index, loss)));
        }
        Ok(losses)
    }

    async fn lost_with(&self, step: &PlanStep, live: &Packed, deleted: &Keys, owned: &Owned) -> Result<Option<Loss>> {
        let object = &step.object;
        if let Some(contents) = self.containers.contents(object, live).await? {
            let losses = contents.losses(|key| deleted.contains(key));
            let mut message = match losses.is_empty() {
                true => {
                    format!("Deleting {object} deletes all that it holds. Nothing was found there beyond this plan.")
                }
                false => format!("Deleting {object} also deletes {}.", some_of(losses)),
            };
            if !contents.unlisted.is_empty() {
                message += &format!(" These could not be listed: {}.", some_of(&contents.unlisted));
            }
            return Ok(Some(Loss::of(message, contents.lasting().filter(|object| !deleted.contains(&object.key())))));
        }
        if quirks::holds_data(object) {
            return Ok(Some(Loss::unnamed(format!("Deleting {object} may delete its volume, with the data on it."))));
        }
        let live = live.unpack();
        if let Some(claims) = owned.claims.get(live.uid()) {
            let message = format!("Deleting {object} also deletes {}, with the data there.", some_of(claims));
            return Ok(Some(Loss::of(message, claims)));
        }
        let may_own_claims = Resource::from(step).crd_name().is_some()
            || live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
                && !is_blank(&live["spec"]["volumeClaimTemplates"]);
        let unseen = "may delete claims, with the data there. You may not read them, or their owners, to check.";
        Ok((may_own_claims && owned.unseen.contains(&object.namespace))
            .then(|| Loss::unnamed(format!("Deleting {object} {unseen}"))))
    }

    async fn owned_claims(&self, steps: &[PlanStep]) -> Result<Owned> {
        let may_own = |step: &&PlanStep| {
            destroys(step) && (step.object.namespace.is_some() || Resource::from(*step).crd_name().is_some())
        };
        let namespaces: BTreeSet<_> = steps.iter().filter(may_own).map(|step| &step.object.namespace).collect();
        let (claims, mut owned, mut owners_of) =
            (Resource::claims(), Owned::default(), HashMap::<String, Option<Head>>::new());
        for namespace in namespaces {
            let listed = self.session.list::<Head>(&claims, &Selector::within(namespace.as_deref())).await;
            for claim in owned.seen(namespace, listed)?.map(|(heads, _)| heads).unwrap_or_default() {
                let (discovery, mut generation) = (self.session.discovery().await?, claim.owner_references.clone());
                for _ in 0..MAX_OWNERS {
                    for owner in std::mem::take(&mut generation) {
                        owned
                            .claims
                            .entry(owner.uid.clone())
                            .or_default()
                            .insert(claims.object(claim.namespace(), &claim.name).to_string());
                        if !owners_of.contains_key(&owner.uid)
                            && let Some(resource) =
                                discovery.preferred(split_api_version(&owner.api_version).0, &owner.kind)
                        {
                            let head =
                                self.session.get(resource, &resource.object(claim.namespace(), &owner.name)).await;
                            owners_of.insert(owner.uid.clone(), owned.seen(namespace, head)?.flatten());
                        }
                        generation.extend(
                            owners_of
                                .get(&owner.uid)
                                .into_iter()
                                .flatten()
                                .flat_map(|head| head.owner_references.clone()),
                        );
                    }
                }
            }
        }
        Ok(owned)
    }

    async fn lost_by_change(&self, step: &PlanStep, live: &Packed) -> Result<Option<Loss>> {
        let object = &step.object;
        let Some(forecast) = step.forecast.as_ref().filter(|_| !step.fields.is_empty()) else { return Ok(None) };
        if object.is(kinds::STATEFUL_SET) {
            let claims = quirks::claims_lost_by_scaling(object, &live.unpack(), &forecast.unpack());
            let loss = format!("Scaling {object} deletes the claims {}, with the data there.", some_of(&claims));
            return Ok((!claims.is_empty()).then(|| Loss::of(loss, claims)));
        }
        let may_narrow = |field: &PlannedField| {
            let path = &field.change.path;
            let only_describes =
                field.change.op == Op::Change && path.0.last().is_some_and(|last| last.is_field("description"));
            path.starts_with(&Path::fields(&["spec", "versions"])) && !only_describes
        };
        if !object.is(kinds::CRD) || !step.fields.iter().any(may_narrow) {
            return Ok(None);
        }
        self.lost_properties(object, &Crd(live.unpack()), &Crd(forecast.unpack())).await
    }

    /// The next write of each object would erase a value that its new schema does not know.
    async fn lost_properties(&self, object: &ObjectRef, old: &Crd, new: &Crd) -> Result<Option<Loss>> {
        let (mut properties, mut users) = (BTreeSet::new(), BTreeSet::new());
        for version in old.served_versions() {
            let restored =
                new.storage_version().filter(|_| old.storage_version() == Some(version) && !new.converts_by_webhook());
            let schemas: Vec<_> =
                [Some(version), restored].into_iter().flatten().filter_map(|version| new.schema(version)).collect();
            let (kind, plural) = (old.kind().to_owned(), old.plural().to_owned());
            let resource = Resource {
                api_version: format!("{}/{version}", old.group()),
                kind,
                plural,
                namespaced: old.is_namespaced(),
            };
            let stored = match self.session.list::<Live>(&resource, &Selector::default()).await {
                Ok((stored, _)) => stored,
                Err(ClusterError::NotServed) => continue,
                Err(_) => {
                    return Ok(Some(Loss::unnamed(format!(
                        "{object} changes its schema, and its objects could not be listed to see whether they lose values."
                    ))));
                }
            };
            for live in stored {
                for lost in schemas.iter().flat_map(|schema| schema.prune(&mut live.body.unpack())) {
                    properties.insert(Path(
                        lost.path
                            .0
                            .into_iter()
                            .map(|step| if matches!(step, Step::Index(_)) { Step::Any } else { step })
                            .collect(),
                    ));
                    users.insert(resource.object(live.head.namespace(), &live.head.name).to_string());
                }
            }
        }
        let (lost, from) = (some_of(&properties), some_of(&users));
        let message = format!("{object} loses {lost}, and the values there are erased for good from {from}.");
        let names = properties.iter().map(ToString::to_string).chain(users);
        Ok((!properties.is_empty()).then(|| Loss::of(message, names)))
    }
}
