//! Applies as they are stored.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Action, Actor, AuditAction, AuditEntry, Error, Id, Time, Warning};
use crate::object::{FieldChange, ObjectRef, Secrecy, StackName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ApplyStatus {
    Running,
    Succeeded,
    Failed,
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Pending,
    Done,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Apply {
    pub id: Id,
    pub stack: StackName,
    /// Absent while a one-call apply has not planned yet.
    pub plan: Option<Id>,
    pub status: ApplyStatus,
    pub revision: Option<u32>,
    pub actor: Actor,
    pub started_at: Time,
    pub finished_at: Option<Time>,
    pub error: Option<Error>,
}

impl Apply {
    pub fn end_entry(&self) -> AuditEntry {
        AuditAction::ApplyEnded.by(&self.actor, Some(&self.stack), self.id).saying(self.status)
    }
}

/// The part of an apply that grows with its plan.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// One for each step of the plan, in its order.
    pub results: Vec<ObjectResult>,
    pub events: Vec<ApplyEvent>,
    /// The plan's own, less the server's, which need masking. A one-call apply shows no plan.
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObjectResult {
    pub object: ObjectRef,
    pub action: Action,
    pub outcome: Outcome,
    /// Whether it became ready, if the apply waited for it.
    pub ready: Option<bool>,
    pub message: Option<String>,
    /// From the forecast to the stored object.
    pub deviations: Vec<FieldChange>,
    pub secrecy: Secrecy,
}

/// A result as it stood at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApplyEvent {
    pub at: Time,
    /// Its place in `results`.
    pub result: usize,
    pub outcome: Outcome,
    pub ready: Option<bool>,
    pub message: Option<String>,
}
