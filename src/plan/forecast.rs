//! Asking the API server what a write would do.

use serde_json::Value;

use super::{
    Context, Item,
    kinds::Kinds,
    prepare::{Existing, Prepared},
    refusal,
    rehearsal::Rehearsal,
};
use crate::{
    cluster::{ClusterError, Head, Live, Mode, Refusal, RefusalCause, Target, Written},
    manifest::{put_body, quirks, undeclared, wanted},
    model::{Edit, Handover, Time},
    object::{Managers, ObjectRef, Op, Path, Shape, Step, diff, unstable_paths},
};

/// With more dry runs than this, it pays to ask which kinds have mutating webhooks.
const FEW_DRY_RUNS: usize = 16;

pub(super) struct Forecast {
    pub object: Value,
    /// Values in `object` that the real write will not repeat.
    pub unknown: Vec<Path>,
    pub warnings: Vec<String>,
}

impl Forecast {
    pub fn local(object: Value) -> Self {
        Self { object, unknown: Vec::new(), warnings: Vec::new() }
    }
}

/// What the server says about changing an object that exists.
pub(super) enum Change {
    /// With the handover, if it takes the update path.
    InPlace(Forecast, Option<Handover>),
    /// It answered 422 both to an apply and to an update.
    Refused(Box<Refusal>),
}

/// One dry run, which may have to be sent twice.
enum Attempt<'a> {
    Apply(&'a Value, Option<&'a Head>),
    Update(&'a Value),
}

pub(super) struct Forecaster<'f> {
    pub context: &'f Context<'f>,
    pub kinds: &'f Kinds,
    pub item: &'f Item,
    pub rehearsal: Option<&'f Rehearsal>,
    pub dry_runs: usize,
}

impl Forecaster<'_> {
    fn target<'t>(&'t self, object: &'t ObjectRef) -> Target<'t> {
        self.context.session.target(object, &self.item.resource.plural, &self.context.us, Mode::DryRun)
    }

    async fn send(&self, object: &ObjectRef, attempt: &Attempt<'_>) -> Result<Written, ClusterError> {
        match attempt {
            Attempt::Apply(request, over) => self.target(object).apply((*request).clone(), *over).await,
            Attempt::Update(body) => self.target(object).update(body).await,
        }
    }

    async fn send_first(&self, object: &ObjectRef, attempt: &Attempt<'_>) -> Result<Written, ClusterError> {
        if let (Attempt::Apply(request, Some(over)), Some(rehearsal)) = (attempt, self.rehearsal)
            && let Some(answer) = rehearsal.answer_to(request, over)
        {
            return answer;
        }
        self.send(object, attempt).await
    }

    /// A second dry run shows what was invented. It is spared where nothing can have been.
    async fn run(
        &self,
        object: &ObjectRef,
        attempt: Attempt<'_>,
        request: &Value,
        live: Option<&Value>,
    ) -> Result<Forecast, ClusterError> {
        let first = self.send_first(object, &attempt).await?;
        let forecast = first.object.body.unpack();
        let shape = Shape::of(&[&Managers::of(&forecast)]);
        let mut unknown = quirks::allocated(object, request, live, &forecast);
        unknown.extend(clock_stamps(request, live, &forecast));
        let is_explained = live.is_some_and(|live| {
            diff(live, &forecast, &shape)
                .iter()
                .all(|change| change.op == Op::Remove || change.path.get(request) == change.after.as_ref())
        });
        let may_differ = !is_explained
            && (quirks::is_randomised(object)
                || self.dry_runs <= FEW_DRY_RUNS
                || self.kinds.may_be_mutated(self.context.session, &self.item.resource).await);
        if may_differ {
            unknown.extend(unstable_paths(&forecast, &self.send(object, &attempt).await?.object.body.unpack(), &shape));
        }
        unknown.sort();
        unknown.dedup();
        Ok(Forecast { object: forecast, unknown, warnings: first.warnings })
    }

    pub async fn create(&self, request: &Value) -> Result<Forecast, ClusterError> {
        self.run(self.item.object(), Attempt::Apply(request, None), request, None).await
    }

    /// Checks a create in another namespace. Only its errors and warnings mean anything.
    pub async fn stand_in(&self, request: &Value) -> Result<Vec<String>, ClusterError> {
        let namespace = &self.context.policy.stand_in_namespace;
        let object = ObjectRef { namespace: Some(namespace.clone()), ..self.item.object().clone() };
        let mut request = request.clone();
        Path::fields(&["metadata", "namespace"]).set(&mut request, namespace.as_str().into());
        Ok(self.target(&object).apply(request, None).await?.warnings)
    }

    pub async fn change(
        &self,
        existing: &Existing<'_>,
        prepared: &Prepared,
        live: &Live,
    ) -> Result<Change, ClusterError> {
        let (object, request) = (self.item.object(), &prepared.request);
        let apply = Attempt::Apply(request, Some(&live.head));
        // The update path ends in an apply, and a PUT would accept the duplicate keys that that refuses.
        let applied = match prepared.needs_update_path {
            true if !prepared.handover.retired.is_empty() => Ok(None),
            true => self.send_first(object, &apply).await.map(|_| None),
            false => self.run(object, apply, request, Some(existing.live)).await.map(Some),
        };
        match applied {
            Ok(Some(forecast)) => return Ok(Change::InPlace(forecast, None)),
            Err(error) if !error.is(422) => return Err(error),
            _ => {}
        }
        let refusal = match self.update(existing, request, prepared.handover.clone()).await? {
            Change::Refused(refusal) => refusal,
            in_place => return Ok(in_place),
        };
        // A field that nobody declares may stand in the way: lose those at the refusal's path, then around it.
        let (refused, shape) = (wanted(existing.live, request, &prepared.handover), Shape::of(&[&existing.managers]));
        let paths: Vec<Path> =
            refusal::paths(&refusal, &refused).iter().map(|path| shape.keyed(path, &refused).stable_prefix()).collect();
        let mut handover = prepared.handover.clone();
        for widening in 0..=2 {
            let scopes = paths.iter().map(|path| path.prefix(path.0.len().saturating_sub(widening)));
            let scopes = scopes.filter(|scope| {
                scope.0.first().is_some_and(|first| !first.is_field("metadata") && !first.is_field("status"))
            });
            let losses = scopes.flat_map(|scope| undeclared(&scope, request, existing.live, &shape));
            let edits = losses.filter(|path| !existing.is_protected(path)).map(|path| Edit { path, value: None });
            let known = handover.edits.len();
            for edit in edits {
                if !handover.edits.contains(&edit) {
                    handover.edits.push(edit);
                }
            }
            if handover.edits.len() > known
                && let in_place @ Change::InPlace(..) = self.update(existing, request, handover.clone()).await?
            {
                return Ok(in_place);
            }
        }
        Ok(Change::Refused(refusal))
    }

    async fn update(
        &self,
        existing: &Existing<'_>,
        request: &Value,
        handover: Handover,
    ) -> Result<Change, ClusterError> {
        let body = put_body(existing.live, request, &handover, existing.us);
        match self.run(self.item.object(), Attempt::Update(&body), request, Some(existing.live)).await {
            Ok(forecast) => Ok(Change::InPlace(forecast, Some(handover))),
            Err(ClusterError::Refused(refusal)) if refusal.code == 422 => Ok(Change::Refused(refusal)),
            Err(error) => Err(error),
        }
    }

    /// Whether the server would accept the request as a create, once the old object is gone. If it
    /// only collides with that object, this cannot be known, and the answer is `false`.
    pub async fn is_valid_as_create(&self, request: &Value, live: &Value) -> Result<bool, ClusterError> {
        let held_by_old = |cause: &RefusalCause| {
            let claims = quirks::exclusive_claims(self.item.object(), live);
            let wanted = quirks::exclusive_claims(self.item.object(), request);
            cause.message.contains("already allocated")
                && wanted.iter().any(|(_, claim)| claims.iter().any(|(_, old)| old == claim))
        };
        match self.target(self.item.object()).create(request).await {
            Err(ClusterError::Refused(refusal)) => match refusal.code {
                409 => Ok(true),
                403 if refusal.mentions("exceeded quota") || refusal.mentions("already marked as default") => Ok(false),
                422 if !refusal.details.causes.is_empty() && refusal.details.causes.iter().all(held_by_old) => {
                    Ok(false)
                }
                _ => Err(ClusterError::Refused(refusal)),
            },
            other => other.map(|_| true),
        }
    }

    /// What a replacement will be, from a create under another name. Nothing if that is refused.
    pub async fn replacement(&self, request: &Value) -> Result<Option<Forecast>, ClusterError> {
        let name = &self.item.object().name;
        let stem = name[..name.floor_char_boundary(40)].trim_end_matches(['.', '-']);
        let other =
            ObjectRef { name: format!("{stem}-{}", &self.item.digest.to_string()[..8]), ..self.item.object().clone() };
        let mut request = request.clone();
        Path::fields(&["metadata", "name"]).set(&mut request, other.name.as_str().into());
        match self.run(&other, Attempt::Apply(&request, None), &request, None).await {
            Ok(forecast) => {
                let renamed = forecast
                    .object
                    .to_string()
                    .replace(&other.name, Value::from(name.as_str()).to_string().trim_matches('"'));
                Ok(serde_json::from_str(&renamed).ok().map(|object| Forecast { object, ..forecast }))
            }
            Err(ClusterError::Refused(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Annotations in which a webhook wrote the time. Two dry runs within a second would agree on them.
fn clock_stamps(request: &Value, live: Option<&Value>, forecast: &Value) -> Vec<Path> {
    let now = Time::now().millis() / 1000;
    let is_now = |text: &str| {
        let seconds = text.parse::<Time>().map(|time| time.millis() / 1000).ok().or_else(|| text.parse().ok());
        seconds.is_some_and(|seconds: i64| seconds.abs_diff(now) < 300)
    };
    let mut paths = Path::fields(&["metadata", "annotations"]).join(Step::Any).expand(forecast);
    paths.retain(|path| {
        let value = path.get(forecast);
        value.and_then(Value::as_str).is_some_and(is_now)
            && value != path.get(request)
            && value != live.and_then(|live| path.get(live))
    });
    paths
}
