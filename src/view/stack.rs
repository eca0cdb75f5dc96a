//! The public form of stacks, their inventories and their history.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::DriftStatus;
use crate::{
    model::{Action, Id, Labels, Revision, RevisionOutcome, Rights, Settings, Summary, Time, Token},
    object::{ClusterName, ObjectRef, Shown, StackName},
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Stack)]
pub struct StackView {
    pub name: StackName,
    /// Absent until the first plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    /// For objects that name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub revision: u32,
    /// How many objects it holds.
    pub objects: usize,
    pub drift: DriftStatus,
    /// Why its drift is `unknown`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift_reason: Option<String>,
    pub drifted_objects: u32,
    pub settings: Settings,
    /// The `ETag` of the settings.
    pub settings_version: u32,
    pub created_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = InventoryObject)]
pub struct ObjectView {
    pub object: ObjectRef,
    /// As it was submitted.
    pub manifest: Value,
    /// As the server returned it from the write.
    pub snapshot: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Revision)]
pub struct RevisionView {
    pub revision: u32,
    pub created_at: Time,
    pub applied_by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    pub outcome: RevisionOutcome,
    pub plan: Id,
    pub apply: Id,
    pub summary: Summary,
}

impl From<Revision> for RevisionView {
    fn from(Revision { number, created_at, actor, labels, outcome, plan, apply, summary }: Revision) -> Self {
        Self {
            revision: number,
            created_at,
            applied_by: actor.name,
            via: actor.via,
            labels,
            outcome,
            plan,
            apply,
            summary,
        }
    }
}

/// How one object differs between two revisions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ObjectChange {
    pub object: ObjectRef,
    /// `delete` means that it left the stack, whether deleted or released.
    pub action: Action,
    pub fields: Vec<Shown>,
    /// In an object's history, the revision that made this change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<RevisionView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RevisionDiff {
    pub stack: StackName,
    pub from: u32,
    pub to: u32,
    pub changes: Vec<ObjectChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Cluster)]
pub struct ClusterView {
    pub name: ClusterName,
    pub reachable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Why it cannot be reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    #[serde(flatten)]
    pub details: Token,
    /// The secret. It is shown only here.
    pub token: String,
}

/// Who a request is from.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(flatten)]
    pub rights: Rights,
}
