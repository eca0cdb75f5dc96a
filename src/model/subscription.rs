//! Subscriptions, the events that they ask for, and the messages that carry those.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Apply, Delivery, Drift, Hold, Id, Name, Plan, Requirement, Time};
use crate::object::{Rule, StackName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::VariantArray)]
pub enum EventType {
    #[serde(rename = "plan.pending")]
    PlanPending,
    #[serde(rename = "apply.ended")]
    ApplyEnded,
    #[serde(rename = "drift.began")]
    DriftBegan,
    #[serde(rename = "drift.ended")]
    DriftEnded,
    #[serde(rename = "hold.expiring")]
    HoldExpiring,
    #[serde(rename = "delivery.failed")]
    DeliveryFailed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageFormat {
    #[default]
    Json,
    Slack,
}

/// A subscription, without its secrets.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subscription {
    pub name: Name,
    /// The scheme, host and port of its URL. The rest may be a secret, as Slack's is.
    pub receiver: String,
    pub format: MessageFormat,
    pub events: Vec<EventType>,
    /// Patterns of stack names, in which `*` stands for anything.
    pub stacks: Vec<String>,
    pub created_at: Time,
    pub created_by: String,
}

impl Subscription {
    pub fn wants(&self, event: EventType, stack: &StackName) -> bool {
        self.events.contains(&event) && stack.fits(&self.stacks)
    }
}

/// The part of a subscription that is stored encrypted. It has no `Debug`, so it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Receiver {
    pub url: String,
    pub secret: String,
}

/// Something that happened, as the outbox keeps it: not yet masked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    PlanPending { plan: Plan, requires: Vec<Requirement>, approvals: u8 },
    ApplyEnded { apply: Apply, plan: Option<Plan> },
    DriftBegan(Burst),
    DriftEnded(Burst),
    HoldExpiring(Hold),
    DeliveryFailed { stack: StackName, delivery: Delivery },
}

/// Objects of one stack whose drift began, or ended, at about the same time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Burst {
    pub stack: StackName,
    pub count: usize,
    /// The first few of them.
    pub drifts: Vec<Drift>,
    /// The stack's rules at the time, which still hold if it is forgotten before the message is sent.
    pub sensitive: Vec<Rule>,
}

impl Event {
    pub fn about(&self) -> (EventType, &StackName) {
        match self {
            Self::PlanPending { plan, .. } => (EventType::PlanPending, &plan.stack),
            Self::ApplyEnded { apply, .. } => (EventType::ApplyEnded, &apply.stack),
            Self::DriftBegan(burst) => (EventType::DriftBegan, &burst.stack),
            Self::DriftEnded(burst) => (EventType::DriftEnded, &burst.stack),
            Self::HoldExpiring(hold) => (EventType::HoldExpiring, &hold.stack),
            Self::DeliveryFailed { stack, .. } => (EventType::DeliveryFailed, stack),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MessageStatus {
    Pending,
    Sent,
    Failed,
}

/// How the sending of one event to one subscription stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// Its `webhook-id`, the same on every try.
    pub id: Id,
    pub r#type: EventType,
    pub stack: StackName,
    pub status: MessageStatus,
    /// When the event happened.
    pub at: Time,
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_attempt_at: Option<Time>,
    /// Why its last try failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
