//! The public form of an apply, and of an error.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    model::{Action, Apply, ApplyStatus, Code, Error, Failure, Id, Outcome, PlanStep, Progress, Time, Warning},
    object::{Mask, ObjectRef, Rule, Shown, StackName},
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Apply)]
pub struct ApplyView {
    pub id: Id,
    /// Absent while a one-call apply has not planned yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Id>,
    pub stack: StackName,
    pub status: ApplyStatus,
    /// The stack's revision afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    pub applied_by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    pub started_at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Why it did not succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// Absent in lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<ResultView>>,
    /// What its plan warned of, such as an object that a hold kept as it was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ObjectResult)]
pub struct ResultView {
    pub object: ObjectRef,
    pub action: Action,
    pub outcome: Outcome,
    /// Whether it became ready, if the apply waited for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Where the stored object (`after`) differs from the forecast (`before`).
    pub deviations: Vec<Shown>,
}

/// What became of one object, at one moment of an apply.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ApplyEvent)]
pub struct ApplyEventView {
    /// Counts up within the apply. Resume after it with `Last-Event-ID` or `cursor`.
    pub id: usize,
    pub at: Time,
    pub object: ObjectRef,
    pub action: Action,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// An object that was written only to record ownership is no news, unless that went wrong.
fn is_news(action: Action, message: &Option<String>) -> bool {
    action != Action::Unchanged || message.is_some()
}

/// `steps` are needed only to hide what a rule newer than the apply names.
fn scrubbed(message: &Option<String>, step: Option<&PlanStep>, sensitive: &[Rule]) -> Option<String> {
    message.as_ref().map(|message| step.map_or_else(|| message.clone(), |step| step.scrub(message, sensitive)))
}

impl ApplyView {
    /// As it stands in a list.
    pub fn brief(apply: Apply) -> Self {
        let Apply { id, stack, plan, status, revision, actor, started_at, finished_at, error } = apply;
        let (applied_by, via, error) = (actor.name, actor.via, error.map(|error| *error.0));
        Self {
            id,
            plan,
            stack,
            status,
            revision,
            applied_by,
            via,
            started_at,
            finished_at,
            error,
            results: None,
            warnings: Vec::new(),
        }
    }

    pub fn whole(apply: &Apply, progress: &Progress, steps: &[PlanStep], sensitive: &[Rule]) -> Self {
        let news = progress.results.iter().enumerate().filter(|(_, result)| is_news(result.action, &result.message));
        let results = news.map(|(index, result)| {
            let mask = Mask::new(&result.object, &result.secrecy, sensitive);
            ResultView {
                object: result.object.clone(),
                action: result.action,
                outcome: result.outcome,
                ready: result.ready,
                message: scrubbed(&result.message, steps.get(index), sensitive),
                deviations: result.deviations.iter().map(|change| mask.change(change)).collect(),
            }
        });
        Self { results: Some(results.collect()), warnings: progress.warnings.clone(), ..Self::brief(apply.clone()) }
    }

    pub fn results(&self) -> &[ResultView] {
        self.results.as_deref().unwrap_or_default()
    }

    /// An apply that has ended, as the answer to the request for it.
    pub fn into_answer(self) -> Result<Self, Box<Problem>> {
        match self.error.clone() {
            None => Ok(self),
            Some(failure) => Err(Box::new(Problem {
                apply: (failure.code == Code::ApplyFailed).then_some(self),
                ..Error(failure.into()).into()
            })),
        }
    }
}

impl ApplyEventView {
    /// Those after the first `seen`.
    pub fn after(seen: usize, progress: &Progress, steps: &[PlanStep], sensitive: &[Rule]) -> Vec<Self> {
        let view = |(event, id): (&crate::model::ApplyEvent, usize)| {
            let result = progress.results.get(event.result).filter(|result| is_news(result.action, &event.message))?;
            let message = scrubbed(&event.message, steps.get(event.result), sensitive);
            Some(Self {
                id,
                at: event.at,
                object: result.object.clone(),
                action: result.action,
                outcome: event.outcome,
                ready: event.ready,
                message,
            })
        };
        progress.events.iter().zip(1..).skip(seen).filter_map(view).collect()
    }
}

/// An error, as RFC 9457 describes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    #[serde(flatten)]
    pub failure: Failure,
    /// The apply that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apply: Option<ApplyView>,
}

impl From<Error> for Problem {
    /// The one place where errors get their HTTP status.
    fn from(Error(failure): Error) -> Self {
        let (status, title) = match failure.code {
            Code::BadRequest => (400, "Bad request"),
            Code::Unauthenticated => (401, "Not authenticated"),
            Code::Forbidden => (403, "Forbidden"),
            Code::NotFound => (404, "Not found"),
            Code::MethodNotAllowed => (405, "Method not allowed"),
            Code::RequestTimeout => (408, "Request timed out"),
            Code::Conflict => (409, "Conflict"),
            Code::ConsentRequired => (409, "Consent required"),
            Code::StalePlan => (409, "Stale plan"),
            Code::ApprovalRequired => (409, "Approval required"),
            Code::Held => (409, "Held"),
            Code::Terminating => (409, "Object is being deleted"),
            Code::ClusterChanged => (409, "Cluster changed"),
            Code::PreconditionFailed => (412, "Precondition failed"),
            Code::TooLarge => (413, "Too large"),
            Code::InvalidManifest => (422, "Invalid manifest"),
            Code::IdempotencyMismatch => (422, "Idempotency key reused"),
            Code::ApplyFailed => (422, "Apply failed"),
            Code::Internal => (500, "Internal error"),
            Code::FetchFailed => (502, "Fetch failed"),
            Code::ClusterUnavailable => (503, "Cluster unavailable"),
            Code::Overloaded => (503, "Overloaded"),
            Code::StorageUnavailable => (507, "Storage unavailable"),
        };
        Self {
            r#type: format!("urn:kubeplan:{}", failure.code),
            title: title.to_owned(),
            status,
            failure: *failure,
            apply: None,
        }
    }
}
