//! The audit log. An entry is written in the transaction of what it records.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Actor, Time};
use crate::object::StackName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AuditAction {
    PlanCreated,
    PlanApproved,
    PlanDiscarded,
    ApplyStarted,
    ApplyCancelled,
    ApplyEnded,
    SettingsChanged,
    StackForgotten,
    HoldPlaced,
    HoldLifted,
    TokenCreated,
    TokenRevoked,
    SelfHealBackedOff,
    HookCreated,
    HookDeleted,
    DeliveryRerun,
    DeliveryFailed,
    SubscriptionCreated,
    SubscriptionDeleted,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Later entries have higher numbers.
    pub id: i64,
    pub at: Time,
    pub action: AuditAction,
    pub actor: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<StackName>,
    /// The id or name of the plan, apply, hold, token, hook, delivery or subscription.
    pub subject: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl AuditAction {
    /// An entry that is yet to be stored, and numbered.
    pub fn by(self, actor: &Actor, stack: Option<&StackName>, subject: impl ToString) -> AuditEntry {
        AuditEntry {
            id: 0,
            at: Time::now(),
            action: self,
            actor: actor.name.clone(),
            via: actor.via.clone(),
            stack: stack.cloned(),
            subject: subject.to_string(),
            detail: String::new(),
        }
    }
}

impl AuditEntry {
    pub fn saying(self, detail: impl ToString) -> Self {
        Self { detail: detail.to_string(), ..self }
    }
}
