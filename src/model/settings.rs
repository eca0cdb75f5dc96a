//! A stack's settings.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Code, Consent, Name, Period, Result};
use crate::object::{ObjectRef, Path, Rule, Step};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Settings {
    /// Consents that are given for good: `adopt`, `overwrite` or `replace`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Consent>,
    /// Fields that are never drift, and whose live value an apply keeps.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<Rule>,
    /// Fields that are masked like a Secret's values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<Rule>,
    /// When an object counts as ready, in place of the built-in rules.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wait_for: Vec<WaitRule>,
    /// How many people other than its author must approve a plan.
    #[serde(skip_serializing_if = "is_zero")]
    pub require_approvals: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_heal: Option<SelfHeal>,
}

fn is_zero(count: &u8) -> bool {
    *count == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitRule {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub path: Path,
    /// The value to wait for. If absent, any value will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = false)]
    pub equals: Option<Value>,
}

impl WaitRule {
    pub fn selects(&self, object: &ObjectRef) -> bool {
        object.fits([&self.group, &self.kind, &self.namespace, &self.name])
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SelfHeal {
    /// How long drift may stand before it is undone.
    pub after: Period,
    /// The name of the token that it runs as.
    pub token: Name,
}

impl SelfHeal {
    /// What its plans and applies say that the token acted through.
    pub const VIA: &str = "self-heal";
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        if let Some(consent) = self.allow.iter().find(|consent| !consent.can_stand()) {
            let detail = format!("`{consent}` cannot be given for good. Give it with each apply, as allow={consent}.");
            return Err(Code::BadRequest.because(detail));
        }
        let identity =
            [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"], &["metadata", "uid"]];
        let takes_identity = |rule: &&Rule| {
            rule.path.0.first() == Some(&Step::Any)
                || rule.path.0.starts_with(&[Step::field("metadata"), Step::Any])
                || identity.iter().any(|fields| Path::fields(fields).starts_with(&rule.path))
        };
        match self.ignore.iter().find(takes_identity) {
            Some(rule) => Err(Code::BadRequest.because(format!(
                "The ignore rule for {} covers what identifies an object. Name a field inside it.",
                rule.path
            ))),
            None => Ok(()),
        }
    }
}
