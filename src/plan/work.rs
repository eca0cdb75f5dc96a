//! Planning one submitted object: its checks, its creation, and what a refusal means for it.

use serde_json::Value;

use super::{
    Draft, effects,
    forecast::{Forecast, Forecaster},
    kinds::Definition,
    look::Seen,
    refusal, resolve,
    submitted::Round,
};
use crate::{
    cluster::{ClusterError, Head, Resource},
    manifest::{Flaw, quirks},
    model::{Action, Code, Consent, Error, PlanStep, Verified, WarningCode, Write},
    object::{Mask, ObjectRef, Packed, Path, Secrecy},
};

/// Why one object has no step.
pub(super) enum Stop {
    /// It changed between being read and its dry run.
    Moved,
    Flawed(Vec<Flaw>),
    Fatal(Error),
}

/// One object on its way to a step.
pub(super) struct Work<'w> {
    pub round: &'w Round<'w>,
    pub forecaster: Forecaster<'w>,
    pub seen: &'w Seen<'w>,
    pub manifest: Value,
    pub secrecy: Secrecy,
    pub draft: Draft,
}

impl<'w> Work<'w> {
    pub fn object(&self) -> &'w ObjectRef {
        self.seen.item.object()
    }

    pub fn definition(&self) -> Option<&'w Definition> {
        self.round.kinds.definition(&self.seen.item.resource)
    }

    pub fn mask(&self) -> Mask<'_> {
        Mask::new(self.object(), &self.secrecy, &self.round.context.stack.settings.sensitive)
    }

    pub async fn plan(&mut self) -> Result<(), Stop> {
        let (object, context) = (self.object(), self.round.context);
        let schema = self.definition().and_then(|definition| definition.schema(object));
        let declared = quirks::declare(object, self.manifest.clone(), schema).map_err(Stop::Flawed)?;
        if let Some(Definition::Submitted(crd)) = self.definition() {
            let flaws: Vec<_> = resolve::unserved(crd, object)
                .into_iter()
                .chain(schema.into_iter().flat_map(|schema| schema.check(&declared)))
                .collect();
            if !flaws.is_empty() {
                return Err(Stop::Flawed(flaws));
            }
        }
        let holder = self.round.holders.get(&self.seen.item.key);
        if self
            .seen
            .live
            .as_ref()
            .is_some_and(|live| holder != live.head.labelled_by().as_ref() && context.is_being_taken(live))
        {
            let detail =
                format!("An apply of another stack has just written {object}. Plan again when that apply has ended.");
            return Err(Stop::Fatal(Code::Conflict.because(detail)));
        }
        if let Some(holder) = holder {
            if !(context.reachable)(holder) {
                return Err(Stop::Flawed(vec![Flaw::whole(
                    "Another stack holds this object, and your token has no rights to that stack.",
                )]));
            }
            self.draft.require(Consent::Move, object, format!("The stack {holder} holds {object}, and would lose it."));
        }
        let request = quirks::request(object, &declared, &context.stack.name);
        let step = match &self.seen.live {
            None => Some(self.create(request).await?),
            Some(live) => self.change(&declared, request, live).await?,
        };
        self.draft.steps.extend(step);
        Ok(())
    }

    pub fn step(&self, action: Action, write: Write, verified: Verified) -> PlanStep {
        let item = self.seen.item;
        PlanStep {
            object: item.object().clone(),
            plural: item.resource.plural.clone(),
            action,
            write,
            wave: item.document.wave.unwrap_or_default(),
            verified,
            adopted: false,
            moved_from: self.round.holders.get(&item.key).cloned(),
            fields: Vec::new(),
            unknown: Vec::new(),
            effects: Vec::new(),
            loses: None,
            secrecy: self.secrecy.clone(),
            manifest: item.document.manifest.clone(),
            basis: self.seen.basis.clone(),
            held: item.held.as_ref().map(|held| held.snapshot),
            live: self.seen.live.as_ref().map(|live| live.body.clone()),
            forecast: None,
        }
    }

    pub fn attach(&mut self, step: &mut PlanStep, mut forecast: Forecast) {
        self.pass_on(&forecast.warnings, &forecast.object);
        step.effects = effects::of(step, &forecast.object);
        // Later paths first, so that removing one does not move another.
        forecast.unknown.iter().rev().for_each(|path| drop(path.remove(&mut forecast.object)));
        (step.unknown, step.forecast) = (forecast.unknown, Some(Packed::of(&forecast.object)));
    }

    fn pass_on(&mut self, warnings: &[String], body: &Value) {
        for warning in warnings {
            let message = format!("{}: {}", self.object(), self.mask().scrub(warning, &[&self.manifest, body]));
            self.draft.warnings.push(WarningCode::Server.about(self.object(), message));
        }
    }

    pub fn not_verified(&mut self, why: &str) -> Verified {
        let message =
            format!("{} could not be checked by the API server, and may be refused at apply: {why}.", self.object());
        self.draft.warnings.push(WarningCode::NotVerified.about(self.object(), message));
        Verified::None
    }

    /// A failed dry run stops the object, unless it failed for want of something in the submission.
    pub async fn excuse(
        &mut self,
        error: ClusterError,
        request: &Value,
        live: Option<&Value>,
    ) -> Result<Verified, Stop> {
        let (context, item) = (self.round.context, self.seen.item);
        let refusal = match error {
            ClusterError::Refused(refusal) => refusal,
            ClusterError::NotServed => {
                return Err(Stop::Flawed(vec![Flaw::whole(format!(
                    "The cluster no longer serves this kind as {}.",
                    item.object().api_version
                ))]));
            }
            error => return Err(Stop::Fatal(error.into())),
        };
        if refusal.code == 409 {
            return Err(Stop::Moved);
        }
        if let Some(needed) = self.round.prerequisite(self.object(), &refusal) {
            return Ok(self.not_verified(&format!("it depends on {needed}, which this plan changes")));
        }
        if refusal.is_webhook_failure() {
            let cause = self.mask().scrub(&refusal.message, &[request]);
            return Err(Stop::Fatal(
                Code::ClusterUnavailable
                    .because(format!("An admission webhook for {} does not answer: {cause}", self.object())),
            ));
        }
        if refusal.code == 404 && refusal.details.kind == "namespaces" {
            return Err(self.missing_namespace());
        }
        let mut flaws = refusal::flaws(&refusal, request, &self.mask(), live);
        if refusal.mentions("not declared in schema") || refusal.mentions("unknown field") {
            let unknown =
                self.round.kinds.unknown_fields(context.session, &item.resource, item.object(), request).await;
            flaws.retain(|flaw| {
                !unknown.iter().any(|field| flaw.path.0.is_empty() || field.path.0.last() == flaw.path.0.last())
            });
            flaws.extend(unknown);
        }
        Err(Stop::Flawed(flaws))
    }

    fn missing_namespace(&self) -> Stop {
        let namespace = self.object().namespace.as_deref().unwrap_or_default();
        let message =
            format!("The namespace {namespace} does not exist. Create it, or add a Namespace to the submission.");
        Stop::Flawed(vec![Flaw::at(&Path::fields(&["metadata", "namespace"]), message)])
    }

    async fn create(&mut self, request: Value) -> Result<PlanStep, Stop> {
        let mut step = self.step(Action::Create, Write::Create { request: Packed::of(&request) }, Verified::Server);
        let namespace = self.object().namespace.as_ref();
        let is_in_new_namespace = namespace.is_some_and(|namespace| self.round.new_namespaces.contains(namespace));
        if matches!(self.definition(), Some(Definition::Submitted(_))) {
            if let Some(namespace) = namespace.filter(|_| !is_in_new_namespace) {
                let namespaces = Resource::namespaces();
                if let Ok(None) =
                    self.round.context.session.get::<Head>(&namespaces, &namespaces.object(None, namespace)).await
                {
                    return Err(self.missing_namespace());
                }
            }
            step.verified = Verified::Schema;
        } else if is_in_new_namespace {
            step.verified = match self.forecaster.stand_in(&request).await {
                Ok(warnings) => {
                    self.pass_on(&warnings, &request);
                    Verified::StandIn
                }
                Err(error)
                    if error.is(403)
                        || error.is(409)
                        || error.refusal().is_some_and(|refusal| refusal.details.kind == "namespaces") =>
                {
                    let stand_in = &self.round.context.policy.stand_in_namespace;
                    self.not_verified(&format!(
                        "its Namespace is new, and the stand-in namespace, {stand_in}, would not take it"
                    ))
                }
                Err(error) => self.excuse(error, &request, None).await?,
            };
        } else {
            match self.forecaster.create(&request).await {
                Ok(forecast) => self.attach(&mut step, forecast),
                Err(error) => step.verified = self.excuse(error, &request, None).await?,
            }
        }
        Ok(step)
    }
}
