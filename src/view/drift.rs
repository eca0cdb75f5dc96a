//! The public form of drift.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_false;
use crate::{
    drift::Sight,
    model::{Drift, DriftEvent, DriftState, Hold, Time, Transition},
    object::{ClusterName, Mask, ObjectRef, Rule, Shown, StackName},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DriftStatus {
    InSync,
    Drifted,
    Unknown,
}

impl DriftStatus {
    /// The status and, if that is unknown, why.
    pub fn of(sight: Sight, has_drift: bool) -> (Self, Option<String>) {
        match sight {
            Sight::Clear => (if has_drift { Self::Drifted } else { Self::InSync }, None),
            Sight::Starting => (Self::Unknown, Some("The watches are starting.".to_owned())),
            Sight::Blind { reason, .. } => (Self::Unknown, Some(reason)),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Drift)]
pub struct DriftView {
    pub stack: StackName,
    pub revision: u32,
    pub status: DriftStatus,
    /// Why the status is `unknown`. `objects` is then what was last seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub checked_at: Time,
    pub objects: Vec<DriftedObject>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DriftedObject {
    pub stack: StackName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    pub object: ObjectRef,
    pub state: DriftState,
    pub since: Time,
    pub fields: Vec<DriftFieldView>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub held: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// Why self-heal has not undone it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_heal: Option<String>,
}

/// `before` is the snapshot's value, and `after` the live one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = DriftField)]
pub struct DriftFieldView {
    #[serde(flatten)]
    pub change: Shown,
    /// The manifest does not declare it, so only a plan with `revert=true` undoes it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub added_by_hand: bool,
    /// The tool that wrote it. Kubernetes does not record who removed a field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
}

impl DriftFieldView {
    pub fn all(drift: &Drift, sensitive: &[Rule]) -> Vec<Self> {
        let mask = Mask::new(&drift.object, &drift.secrecy, sensitive);
        let view = |field: &crate::model::DriftField| Self {
            change: mask.change(&field.change),
            added_by_hand: !field.declared,
            manager: field.manager.clone(),
            at: field.at,
        };
        drift.fields.iter().map(view).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = DriftEvent)]
pub struct DriftEventView {
    pub id: i64,
    pub stack: StackName,
    pub at: Time,
    pub r#type: Transition,
    pub object: ObjectRef,
    /// The drift after the event or, when it ended, before.
    pub state: DriftState,
    pub fields: Vec<DriftFieldView>,
}

impl DriftEventView {
    pub fn of(DriftEvent { id, stack, at, transition, drift }: DriftEvent, sensitive: &[Rule]) -> Self {
        Self {
            id,
            stack,
            at,
            r#type: transition,
            fields: DriftFieldView::all(&drift, sensitive),
            object: drift.object,
            state: drift.state,
        }
    }
}
