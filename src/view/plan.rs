//! The public form of a plan.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::is_false;
use crate::{
    model::{
        Action, Approval, Cause, Digest, Effect, Id, Labels, PlanBody, PlanStatus, PlanStep, PlannedField, Requirement,
        Summary, Time, Verified, Warning, WarningCode,
    },
    object::{
        ClusterName, Mask, ObjectRef, Packed, Path, Rule, Shown, StackName, strip_for_display, strip_server_fields,
    },
    store::StoredPlan,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Plan)]
pub struct PlanView {
    pub id: Id,
    pub stack: StackName,
    pub cluster: ClusterName,
    pub base_revision: u32,
    pub status: PlanStatus,
    /// Equal for two plans with the same changes. Give it to an apply as `expect`.
    pub digest: Digest,
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    pub created_at: Time,
    pub created_by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    pub expires_at: Time,
    /// Its apply, once it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apply: Option<Id>,
    pub summary: Summary,
    /// Unchanged objects are left out. Absent in lists, as are `requires` and `warnings`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires: Option<Vec<Requirement>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warnings: Option<Vec<Warning>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    /// How many approvals it needs, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub required_approvals: Option<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub object: ObjectRef,
    pub action: Action,
    pub verified: Verified,
    #[serde(default, skip_serializing_if = "is_false")]
    pub adopted: bool,
    /// The stack that loses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<StackName>,
    /// For an update or a replacement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<PlanField>>,
    /// The whole object, for a deletion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = false)]
    pub before: Option<Value>,
    /// The whole object, for a creation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = false)]
    pub after: Option<Value>,
    /// What a creation cannot know yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<Path>,
    /// What follows from the change, beyond the object itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanField {
    #[serde(flatten)]
    pub change: Shown,
    pub cause: Cause,
    /// Whose value it replaces, if not the stack's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// The new value, or part of it, is not known yet, and `after` is left out.
    #[serde(default, skip_serializing_if = "is_false")]
    pub known_after_apply: bool,
    /// The part of such a value that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = false)]
    pub known: Option<Value>,
}

impl PlanView {
    /// As it stands in a list.
    pub fn brief(StoredPlan { plan, status, apply }: StoredPlan) -> Self {
        Self {
            id: plan.id,
            stack: plan.stack,
            cluster: plan.cluster,
            base_revision: plan.base_revision,
            status,
            digest: plan.digest,
            labels: plan.labels,
            created_at: plan.created_at,
            created_by: plan.author.name,
            via: plan.author.via,
            expires_at: plan.expires_at,
            apply,
            summary: plan.summary,
            changes: None,
            requires: None,
            warnings: None,
            approvals: Vec::new(),
            required_approvals: None,
        }
    }

    pub fn whole(
        stored: StoredPlan,
        PlanBody { steps, requires, mut warnings, .. }: PlanBody,
        sensitive: &[Rule],
    ) -> Self {
        // A rule may be newer than the plan.
        for warning in
            warnings.iter_mut().filter(|warning| warning.code == WarningCode::Server && !sensitive.is_empty())
        {
            if let Some(step) = steps.iter().find(|step| Some(&step.object) == warning.object.as_ref()) {
                warning.message = step.scrub(&warning.message, sensitive);
            }
        }
        let changes =
            steps.into_iter().filter(|step| step.action != Action::Unchanged).map(|step| Change::of(step, sensitive));
        Self {
            changes: Some(changes.collect()),
            requires: Some(requires),
            warnings: Some(warnings),
            ..Self::brief(stored)
        }
    }

    pub fn missing_approvals(&self) -> usize {
        usize::from(self.required_approvals.unwrap_or(0)).saturating_sub(self.approvals.len())
    }

    pub fn changes(&self) -> &[Change] {
        self.changes.as_deref().unwrap_or_default()
    }

    pub fn requires(&self) -> &[Requirement] {
        self.requires.as_deref().unwrap_or_default()
    }

    pub fn warnings(&self) -> &[Warning] {
        self.warnings.as_deref().unwrap_or_default()
    }
}

impl PlanStep {
    /// A message about this step, less whatever `sensitive` hides in its object.
    pub(super) fn scrub(&self, message: &str, sensitive: &[Rule]) -> String {
        let bodies: Vec<Value> =
            [&self.manifest].into_iter().chain(&self.live).chain(&self.forecast).map(Packed::unpack).collect();
        Mask::new(&self.object, &self.secrecy, sensitive).scrub(message, &bodies.iter().collect::<Vec<_>>())
    }
}

impl Change {
    fn of(step: PlanStep, sensitive: &[Rule]) -> Self {
        let mask = Mask::new(&step.object, &step.secrecy, sensitive);
        let show = |body: &Packed, strip: fn(&mut Value)| {
            let mut object = body.unpack();
            strip(&mut object);
            mask.object(object)
        };
        let field = |field: &PlannedField| {
            let mut change = mask.change(&field.change);
            let known = change.after.take_if(|_| field.known_after_apply);
            PlanField {
                change,
                cause: field.cause,
                manager: field.manager.clone(),
                known_after_apply: field.known_after_apply,
                known,
            }
        };
        let is_create = step.action == Action::Create;
        Self {
            fields: matches!(step.action, Action::Update | Action::Replace)
                .then(|| step.fields.iter().map(field).collect()),
            before: step
                .live
                .as_ref()
                .filter(|_| step.action == Action::Delete)
                .map(|live| show(live, strip_for_display)),
            after: step
                .forecast
                .as_ref()
                .or(step.write.request())
                .filter(|_| is_create)
                .map(|made| show(made, strip_server_fields)),
            unknown: step.unknown.iter().filter(|_| is_create).map(|path| mask.path(path)).collect(),
            object: step.object,
            action: step.action,
            verified: step.verified,
            adopted: step.adopted,
            moved_from: step.moved_from,
            effects: step.effects,
        }
    }

    pub fn fields(&self) -> &[PlanField] {
        self.fields.as_deref().unwrap_or_default()
    }
}
