//! Data that a plan would destroy, and the `delete-data` consent for it.

use std::collections::{BTreeSet, HashMap};

use super::{Contents, Context, Draft, Keys, some_of};
use crate::{
    cluster::{ClusterError, Head, Live, Resource, Selector},
    manifest::{Crd, quirks},
    model::{Action, Consent, Effect, EffectCode, PlanStep, Result, Write},
    object::{ObjectRef, Op, Packed, Path, Step, is_blank, kinds, split_api_version},
};

/// How far up from a claim its owners are followed: a pod, its set, an operator's resource, and one more.
const MAX_OWNERS: usize = 4;

/// Claims by the uid of each object that they would be collected with.
type Owned = HashMap<String, Vec<ObjectRef>>;

fn destroys(step: &PlanStep) -> bool {
    matches!(step.write, Write::Delete | Write::Replace { orphan: false, .. })
}

impl Context<'_> {
    pub(super) async fn find_losses(&self, draft: &mut Draft) -> Result<()> {
        let deleted: Keys =
            draft.steps.iter().filter(|step| step.action == Action::Delete).map(|step| step.object.key()).collect();
        let owned = self.owned_claims(&draft.steps).await?;
        let mut steps = std::mem::take(&mut draft.steps);
        for step in &mut steps {
            let Some(live) = &step.live else { continue };
            let loss = match destroys(step) {
                true => self.lost_with(step, live, &deleted, owned.as_ref()).await?,
                false => self.lost_by_change(step, live).await?,
            };
            if let Some(message) = loss {
                step.effects.push(Effect { code: EffectCode::DeletesDependents, message: message.clone() });
                draft.require(Consent::DeleteData, &step.object, message);
            }
        }
        draft.steps = steps;
        Ok(())
    }

    async fn lost_with(
        &self,
        step: &PlanStep,
        live: &Packed,
        deleted: &Keys,
        owned: Option<&Owned>,
    ) -> Result<Option<String>> {
        let object = &step.object;
        if let Some(contents) = Contents::of(self.session, self.store, object, live).await? {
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
            return Ok(Some(message));
        }
        if quirks::holds_data(object) {
            return Ok(Some(format!("Deleting {object} may delete its volume, with the data on it.")));
        }
        let live = live.unpack();
        Ok(match owned {
            Some(owned) => (owned.get(crate::object::Meta::uid(&live)))
                .map(|claims| format!("Deleting {object} also deletes {}, with the data there.", some_of(claims))),
            None => (live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
                && !is_blank(&live["spec"]["volumeClaimTemplates"]))
            .then(|| format!("Deleting {object} also deletes its claims, with the data there.")),
        })
    }

    /// Nothing if the caller may not list claims.
    async fn owned_claims(&self, steps: &[PlanStep]) -> Result<Option<Owned>> {
        let may_own = |step: &&PlanStep| {
            destroys(step) && (step.object.namespace.is_some() || Resource::from(*step).crd_name().is_some())
        };
        let mut namespaces: BTreeSet<_> =
            steps.iter().filter(may_own).map(|step| step.object.namespace.as_deref()).collect();
        if namespaces.contains(&None) {
            namespaces = BTreeSet::from([None]);
        }
        let (claims, mut owned) = (Resource::claims(), Owned::new());
        let mut owners_of: HashMap<String, Option<Head>> = HashMap::new();
        for namespace in namespaces {
            let heads = match self.session.list::<Head>(&claims, &Selector::within(namespace)).await {
                Err(ClusterError::Refused(_)) => return Ok(None),
                listed => listed?.0,
            };
            for claim in heads {
                let mut generation = claim.owner_references.clone();
                for _ in 0..MAX_OWNERS {
                    for owner in std::mem::take(&mut generation) {
                        owned.entry(owner.uid.clone()).or_default().push(claims.object(claim.namespace(), &claim.name));
                        if !owners_of.contains_key(&owner.uid)
                            && let Some(resource) =
                                self.discovery.preferred(split_api_version(&owner.api_version).0, &owner.kind)
                        {
                            let head =
                                self.session.get(resource, &resource.object(claim.namespace(), &owner.name)).await;
                            owners_of.insert(owner.uid.clone(), head.ok().flatten());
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
        Ok(Some(owned))
    }

    async fn lost_by_change(&self, step: &PlanStep, live: &Packed) -> Result<Option<String>> {
        let object = &step.object;
        let Some(forecast) = step.forecast.as_ref().filter(|_| !step.fields.is_empty()) else { return Ok(None) };
        if object.is(kinds::STATEFUL_SET) {
            let claims = quirks::claims_lost_by_scaling(object, &live.unpack(), &forecast.unpack());
            let loss = format!("Scaling {object} deletes the claims {}, with the data there.", some_of(&claims));
            return Ok((!claims.is_empty()).then_some(loss));
        }
        let may_narrow = |field: &crate::model::PlannedField| {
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
    async fn lost_properties(&self, object: &ObjectRef, old: &Crd, new: &Crd) -> Result<Option<String>> {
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
                    return Ok(Some(format!(
                        "{object} changes its schema, and its objects could not be listed to see whether they lose values."
                    )));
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
        Ok((!properties.is_empty()).then(|| {
            format!(
                "{object} loses {}, and the values there are erased for good from {}.",
                some_of(properties),
                some_of(users)
            )
        }))
    }
}
