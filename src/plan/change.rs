//! Planning one submitted object that exists: unchanged, updated in place, or replaced.

use serde_json::Value;

use super::{
    decide,
    forecast::{Change, Forecast},
    kinds::Definition,
    prepare::{Existing, Prepared},
    refusal,
    work::{Stop, Work},
};
use crate::{
    cluster::Live,
    manifest::{Hook, keep_live, quirks, wanted},
    model::{Action, Consent, DriftField, PlanStep, Verified, Write},
    object::{Managers, Meta, Packed, Path, Rule},
};

impl<'w> Work<'w> {
    fn existing<'e>(&self, declared: &'e Value, live: &'e Value) -> Existing<'e>
    where
        'w: 'e,
    {
        let (object, context, held) = (self.object(), self.round.context, self.seen.item.held.as_ref());
        let past = self.seen.past.as_ref().filter(|_| held.is_some_and(|held| held.uid == live.uid()));
        let (crd, managers) = (self.definition().and_then(Definition::crd), Managers::of(live));
        let schema = self.definition().and_then(|definition| definition.schema(object));
        let is_retired = |api_version: &String| {
            crd.is_some_and(|crd| !crd.served_versions().any(|version| api_version.rsplit('/').next() == Some(version)))
        };
        Existing {
            policy: context.policy,
            us: &context.us,
            live,
            declared,
            previous: past.map(|past| quirks::declare(object, past.manifest.unpack(), schema).unwrap_or_default()),
            owned_then: past
                .map(|past| Managers::of(&past.snapshot.unpack()).fields(|manager| manager.name == context.us))
                .unwrap_or_default(),
            drift: past.map_or(&[], |past| past.verdict.fields()),
            ignore: Rule::paths(&context.stack.settings.ignore, object),
            revert: context.revert,
            is_unfinished: past.is_some() && held.is_some_and(|held| held.basis.is_none()),
            is_custom: self.definition().is_some(),
            replicas: quirks::replicas(object).or_else(|| crd?.replicas(object.version())),
            blanks: quirks::blanks(object, &self.manifest),
            retired: managers.0.iter().map(|manager| manager.api_version.clone()).filter(is_retired).collect(),
            managers,
        }
    }

    pub async fn change(&mut self, declared: &Value, request: Value, live: &Live) -> Result<Option<PlanStep>, Stop> {
        let (object, body) = (self.object(), live.body.unpack());
        if body.is_terminating() {
            self.draft.terminating.push(object.clone());
            return Ok(None);
        }
        let existing = self.existing(declared, &body);
        let prepared = existing.prepare(request);
        if prepared.keeps_count {
            self.draft.warn_of_scaling(object);
        }
        let (mut step, forecast) = self.choose(&existing, &prepared, live).await?;
        step.adopted = existing.is_adopted();
        step.fields = decide::fields(&existing, &forecast, step.action);
        if step.action == Action::Update && step.fields.is_empty() && !step.adopted {
            step.action = Action::Unchanged;
        }
        if step.action == Action::Update
            && !step.fields.is_empty()
            && self.is_changed_hook()
            && !step.adopted
            && step.verified == Verified::Server
        {
            let (replace, forecast) = self.replace(&existing, &prepared).await?;
            step = PlanStep { fields: decide::fields(&existing, &forecast, Action::Replace), ..replace };
            self.attach(&mut step, forecast);
        } else {
            self.attach(&mut step, forecast);
        }
        if step.action == Action::Replace && (step.adopted || !self.is_changed_hook()) {
            self.draft.require(
                Consent::Replace,
                object,
                format!("{object} cannot be changed in place. It is deleted and made again."),
            );
        }
        self.draft.require_for_change(&existing, &step, &prepared.handover.managers);
        let stays = |field: &&DriftField| {
            !field.declared
                && field.change.path.get(declared).is_none()
                && !step.fields.iter().any(|planned| field.change.path.starts_with(&planned.change.path))
        };
        self.draft.warn_of_additions(
            object,
            existing.drift.iter().filter(stays).filter_map(|field| field.manager.as_deref()),
        );

        let is_as_recorded = self.seen.item.has_same_manifest()
            && !existing.is_unfinished
            && !existing.drift.iter().any(|field| field.declared);
        if step.action != Action::Unchanged || !is_as_recorded {
            return Ok(Some(step));
        }
        let has_same_basis = step.verified == Verified::Server && self.seen.item.has_basis(&step.basis);
        Ok((!has_same_basis).then_some(PlanStep { write: Write::Record, live: None, forecast: None, ..step }))
    }

    /// A Helm hook is made again when its manifest changes. Drift in one is undone like any other.
    fn is_changed_hook(&self) -> bool {
        self.seen.item.document.hook == Some(Hook::Runs)
            && !self.seen.item.has_same_manifest()
            && !quirks::holds_data(self.object())
    }

    /// How the object is to be written, and what it will then be.
    async fn choose(
        &mut self,
        existing: &Existing<'_>,
        prepared: &Prepared,
        live: &Live,
    ) -> Result<(PlanStep, Forecast), Stop> {
        let Prepared { request, kept, handover, .. } = prepared;
        if quirks::is_ignored_by_server(self.object(), request, existing.live)
            && !existing.is_protected(&Path::fields(&["spec", "clusterIP"]))
        {
            return self.replace(existing, prepared).await;
        }
        let (verified, forecast, handover) = match self.definition() {
            Some(definition @ Definition::Submitted(_)) => {
                (Verified::Schema, self.merge_locally(existing, prepared, Some(definition)), Some(handover.clone()))
            }
            _ => match self.forecaster.change(existing, prepared, live).await {
                Ok(Change::InPlace(forecast, handover)) => (Verified::Server, forecast, handover),
                Ok(Change::Refused(refusal)) if self.is_refused_resize(existing, request, live).await => {
                    return Err(Stop::Flawed(refusal::flaws(&refusal, request, &self.mask(), Some(existing.live))));
                }
                Ok(Change::Refused(_)) => return self.replace(existing, prepared).await,
                Err(error) => (
                    self.excuse(error, request, Some(existing.live)).await?,
                    self.merge_locally(existing, prepared, None),
                    Some(handover.clone()),
                ),
            },
        };
        let (request, kept) = (Packed::of(request), kept.clone());
        let write = match handover {
            Some(handover) => Write::Update { request, kept, handover },
            None => Write::Apply { request, kept },
        };
        Ok((self.step(Action::Update, write, verified), forecast))
    }

    fn merge_locally(&self, existing: &Existing<'_>, prepared: &Prepared, definition: Option<&Definition>) -> Forecast {
        let is_as_applied =
            self.seen.item.has_same_manifest() && existing.drift.is_empty() && prepared.handover.edits.is_empty();
        if is_as_applied && !existing.is_adopted() {
            return Forecast::local(existing.live.clone());
        }
        let mut object = wanted(existing.live, &prepared.request, &prepared.handover);
        if let Some(schema) = definition.and_then(|definition| definition.schema(self.object())) {
            schema.prune(&mut object);
            schema.fill_defaults(&mut object);
        }
        Forecast::local(object)
    }

    /// Whether the size is all that the server objects to.
    async fn is_refused_resize(&self, existing: &Existing<'_>, request: &Value, live: &Live) -> bool {
        let Some(size) = quirks::size_of_claim(self.object()) else { return false };
        let mut same_size = request.clone();
        keep_live(&mut same_size, &[size], existing.live);
        matches!(self.forecaster.change(existing, &existing.prepare(same_size), live).await, Ok(Change::InPlace(..)))
    }

    async fn replace(&mut self, existing: &Existing<'_>, prepared: &Prepared) -> Result<(PlanStep, Forecast), Stop> {
        let (object, request) = (self.object(), &prepared.request);
        let verified = match self.forecaster.is_valid_as_create(request, existing.live).await {
            Ok(true) => Verified::Server,
            Ok(false) => self.not_verified("the new object collides with the old one, which is still there"),
            Err(error) => self.excuse(error, request, Some(existing.live)).await?,
        };
        let forecast =
            self.forecaster.replacement(request).await.map_err(|error| Stop::Fatal(error.into()))?.unwrap_or_else(
                || {
                    let merged = wanted(existing.live, request, &prepared.handover);
                    Forecast { unknown: quirks::allocated(object, request, None, &merged), ..Forecast::local(merged) }
                },
            );
        let write = Write::Replace {
            request: Packed::of(request),
            orphan: quirks::orphans_on_replace(object, request, existing.live),
        };
        Ok((self.step(Action::Replace, write, verified), forecast))
    }
}
