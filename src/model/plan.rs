//! Plans as they are stored: all that an apply needs, with nothing masked.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Actor, Basis, Digest, Id, Labels, Settings, Time};
use crate::object::{ClusterName, FieldChange, ObjectRef, Packed, Path, Secrecy, StackName, present};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub id: Id,
    pub stack: StackName,
    pub cluster: ClusterName,
    pub cluster_uid: Option<String>,
    pub namespace: Option<String>,
    pub base_revision: u32,
    /// The stack's `ignore` rules when it was made.
    pub rules: Digest,
    pub digest: Digest,
    pub labels: Labels,
    pub created_at: Time,
    pub expires_at: Time,
    pub author: Actor,
    pub summary: Summary,
    /// Whether it speaks for the whole stack, and not only for some objects.
    pub whole: bool,
}

/// What has been done with a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum PlanState {
    Open,
    Applied,
    Discarded,
    Speculative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PlanStatus {
    Pending,
    Applied,
    Superseded,
    Discarded,
    Expired,
    Speculative,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlanBody {
    /// Unchanged objects are here only if something must be written or recorded for them.
    pub steps: Vec<PlanStep>,
    pub requires: Vec<Requirement>,
    pub warnings: Vec<Warning>,
    /// Objects without a step, in a wave before one that has steps. They too must be ready first.
    pub earlier: Vec<(ObjectRef, Wave)>,
}

impl PlanBody {
    /// How many approvals it needs. A write that only records ownership counts as a change here.
    pub fn approvals_needed(&self, settings: &Settings) -> u8 {
        let acts = self.steps.iter().any(|step| step.action != Action::Unchanged || step.write.touches_cluster());
        if acts { settings.require_approvals } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub create: usize,
    pub update: usize,
    pub replace: usize,
    pub delete: usize,
    pub release: usize,
    pub unchanged: usize,
}

impl Summary {
    pub fn of(actions: impl IntoIterator<Item = Action>) -> Self {
        let mut summary = Self::default();
        for action in actions {
            *match action {
                Action::Create => &mut summary.create,
                Action::Update => &mut summary.update,
                Action::Replace => &mut summary.replace,
                Action::Delete => &mut summary.delete,
                Action::Release => &mut summary.release,
                Action::Unchanged => &mut summary.unchanged,
            } += 1;
        }
        summary
    }

    /// The kinds of change that occur, each with its count.
    pub fn counts(&self) -> impl Iterator<Item = (Action, usize)> + use<> {
        let counts = [
            (Action::Create, self.create),
            (Action::Update, self.update),
            (Action::Replace, self.replace),
            (Action::Delete, self.delete),
            (Action::Release, self.release),
        ];
        counts.into_iter().filter(|(_, count)| *count > 0)
    }

    pub fn changes(&self) -> usize {
        self.counts().map(|(_, count)| count).sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Release,
    Unchanged,
}

/// How a change was checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verified {
    Server,
    StandIn,
    Schema,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Cause {
    Manifest,
    Drift,
    Server,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedField {
    pub change: FieldChange,
    pub cause: Cause,
    /// Whose value it replaces, if not the stack's.
    pub manager: Option<String>,
    pub known_after_apply: bool,
}

/// What happens to one object.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanStep {
    pub object: ObjectRef,
    pub plural: String,
    pub action: Action,
    pub write: Write,
    pub wave: Wave,
    pub verified: Verified,
    pub adopted: bool,
    /// The stack that holds the object now, if another does.
    pub moved_from: Option<StackName>,
    pub fields: Vec<PlannedField>,
    /// What the forecast cannot know.
    pub unknown: Vec<Path>,
    pub effects: Vec<Effect>,
    /// The names of what it destroys, if it needs `delete-data`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loses: Option<BTreeSet<String>>,
    pub secrecy: Secrecy,
    /// The manifest as submitted or, for an object that leaves, as last applied.
    pub manifest: Packed,
    pub basis: Basis,
    /// The snapshot that the stack held when the plan was made.
    pub held: Option<Digest>,
    /// The object when the plan was made.
    pub live: Option<Packed>,
    /// The object after the write, where more is known than the request.
    pub forecast: Option<Packed>,
}

impl PlanStep {
    /// Whether its object is deleted, or is gone already. One that is released stays.
    pub fn is_going(&self) -> bool {
        matches!(self.write, Write::Delete | Write::Forget) && self.action != Action::Release
    }
}

/// How a step is carried out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "method", content = "with", rename_all = "lowercase")]
pub enum Write {
    Create {
        request: Packed,
    },
    /// Server-side apply. Values at `kept` are sent as they are live at that moment.
    Apply {
        request: Packed,
        kept: Vec<Path>,
    },
    /// A PUT that changes the values, then a server-side apply that records ownership.
    Update {
        request: Packed,
        kept: Vec<Path>,
        handover: Handover,
    },
    Replace {
        request: Packed,
        orphan: bool,
    },
    Delete,
    /// Leaves the inventory; the cluster is not touched.
    Forget,
    /// Only its basis is recorded; the cluster is not touched.
    Record,
}

impl Write {
    pub fn request(&self) -> Option<&Packed> {
        match self {
            Self::Create { request }
            | Self::Apply { request, .. }
            | Self::Update { request, .. }
            | Self::Replace { request, .. } => Some(request),
            Self::Delete | Self::Forget | Self::Record => None,
        }
    }

    pub fn kept(&self) -> &[Path] {
        match self {
            Self::Apply { kept, .. } | Self::Update { kept, .. } => kept,
            _ => &[],
        }
    }

    pub fn touches_cluster(&self) -> bool {
        !matches!(self, Self::Forget | Self::Record)
    }
}

/// What a PUT does that server-side apply cannot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Handover {
    /// Fields to lose or to set back, though the stack does not own them.
    pub edits: Vec<Edit>,
    /// Earlier deployers, whose `managedFields` entries are dropped.
    pub managers: Vec<String>,
    /// API versions that `managedFields` may no longer name.
    pub retired: Vec<String>,
}

impl Handover {
    /// Whether this `managedFields` entry is an earlier deployer's, which goes.
    pub fn drops(&self, entry: &Value) -> bool {
        !entry["subresource"].is_string() && self.managers.iter().any(|dropped| entry["manager"] == *dropped)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub path: Path,
    /// Absent removes the field.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub value: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Pre,
    #[default]
    Main,
    Post,
}

/// Helm's hooks run before or after the rest; within a phase, lower numbers go first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Wave {
    pub phase: Phase,
    pub number: i64,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Consent {
    Adopt,
    Overwrite,
    Replace,
    Move,
    DeleteData,
    MassDelete,
}

impl Consent {
    /// Whether a stack's settings may give it for good.
    pub fn can_stand(self) -> bool {
        matches!(self, Self::Adopt | Self::Overwrite | Self::Replace)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Requirement {
    pub consent: Consent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    pub message: String,
}

impl Requirement {
    /// The distinct consents, as `allow` takes them.
    pub fn allow(requires: &[Self]) -> String {
        let consents: BTreeSet<_> = requires.iter().map(|requirement| requirement.consent).collect();
        consents.iter().map(Consent::to_string).collect::<Vec<_>>().join(",")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WarningCode {
    AddedByHand,
    Adopted,
    AlreadyGone,
    FileSkipped,
    Held,
    HookSkipped,
    JobFinished,
    /// One of kubeplan's annotations, or a rule in the stack's settings, seems to be misspelt.
    NoEffect,
    NotVerified,
    Released,
    ReplicasKept,
    /// The API server's own warning.
    Server,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub code: WarningCode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    pub message: String,
}

impl WarningCode {
    pub fn about(self, object: &ObjectRef, message: impl Into<String>) -> Warning {
        Warning { code: self, object: Some(object.clone()), message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EffectCode {
    RestartsPods,
    DeletesDependents,
    RunsAgain,
}

/// Something that follows from a change, beyond the object itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Effect {
    pub code: EffectCode,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    pub at: Time,
}
