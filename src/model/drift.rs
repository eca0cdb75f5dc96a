//! Drift, its history, and holds.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Time};
use crate::object::{FieldChange, ObjectRef, Secrecy, StackName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DriftState {
    Modified,
    Deleted,
    Recreated,
    Terminating,
}

/// From the snapshot to the live object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftField {
    pub change: FieldChange,
    /// False for a field that was added by hand.
    pub declared: bool,
    pub manager: Option<String>,
    pub at: Option<Time>,
}

/// How one object has drifted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub object: ObjectRef,
    pub state: DriftState,
    pub fields: Vec<DriftField>,
    pub secrecy: Secrecy,
}

impl Drift {
    /// Whether an ordinary plan would undo any of it.
    pub fn is_declared(&self) -> bool {
        self.state != DriftState::Modified || self.fields.iter().any(|field| field.declared)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Transition {
    Began,
    Changed,
    Ended,
}

#[derive(Clone, Debug)]
pub struct DriftEvent {
    /// Later events have higher numbers, across stacks.
    pub id: i64,
    pub stack: StackName,
    pub at: Time,
    pub transition: Transition,
    /// The drift after the event or, when it ended, before.
    pub drift: Drift,
}

/// Keeps plans and self-heal off one object or, without one, freezes the stack.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub id: Id,
    pub stack: StackName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    pub reason: String,
    pub created_at: Time,
    pub created_by: String,
    pub expires_at: Time,
}

impl Hold {
    pub fn names(&self, object: &ObjectRef) -> bool {
        self.object.as_ref().is_some_and(|held| held.name == object.name && held.key() == object.key())
    }

    pub fn covers(&self, object: &ObjectRef) -> bool {
        self.object.is_none() || self.names(object)
    }

    pub fn describe(&self) -> String {
        format!("held by {} until {}: {}", self.created_by, self.expires_at, self.reason)
    }
}
