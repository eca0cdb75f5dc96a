//! Hooks, which turn a signed request into a plan or an apply, and their deliveries.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Failure, Id, Name, Period, Role, Time};
use crate::object::{ClusterName, StackName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HookKind {
    Generic,
    Github,
    Gitlab,
    Gitea,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HookMode {
    Plan,
    Apply,
}

impl HookMode {
    /// What the hook's token must have.
    pub fn role(self) -> Role {
        match self {
            Self::Plan => Role::Plan,
            Self::Apply => Role::Apply,
        }
    }
}

/// A hook, without its secrets.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub name: Name,
    pub kind: HookKind,
    /// Where deliveries are sent.
    pub path: String,
    pub stack: StackName,
    pub mode: HookMode,
    /// The name of the token that it runs as.
    pub token: Name,
    pub wait: bool,
    pub timeout: Period,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// For every kind but `generic`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<Repository>,
    pub created_at: Time,
    pub created_by: String,
}

impl Hook {
    /// What plans, applies and the audit log say that its token acted through.
    pub fn via(&self) -> String {
        format!("hook/{}", self.name)
    }
}

/// Where a hook's manifests are.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Repository {
    /// An `https`, `http` or `git` address, with no credentials in it.
    pub url: String,
    #[serde(default = "main_branch")]
    #[schema(default = "main")]
    pub branch: String,
    /// The folder: plain manifests, a Kustomization or a Helm chart. The top one by default.
    #[serde(default)]
    pub path: String,
    /// A chart's values files, relative to `path`. Later ones win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// A chart's release name. The stack's name by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub release: Option<StackName>,
}

fn main_branch() -> String {
    "main".to_owned()
}

/// For HTTP basic authentication. An access token goes in `password`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GitCredentials {
    pub username: String,
    pub password: String,
}

/// The part of a hook that is stored encrypted. It has no `Debug`, so it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct HookSecrets {
    pub secret: String,
    pub credentials: Option<GitCredentials>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeliveryStatus {
    Queued,
    Running,
    /// It was not a push to the hook's branch.
    Ignored,
    /// A later push came before its turn, and fetches the same branch.
    Superseded,
    /// A hook in `plan` mode made its plan.
    Planned,
    /// The plan needs more than the hook may give, and waits for a person. `error` says what.
    Pending,
    Applied,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub id: Id,
    pub hook: Name,
    pub status: DeliveryStatus,
    /// The id that its sender gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender_id: Option<String>,
    /// The delivery that it runs again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun_of: Option<Id>,
    pub received_at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// How many tries have ended.
    pub attempts: u32,
    /// Why it was ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The branch's head when it was fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apply: Option<Id>,
    /// Why its last try did not succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Failure>)]
    pub error: Option<Error>,
}

impl Delivery {
    /// How far a signed timestamp may be from now, either way.
    pub const REPLAY_WINDOW: Period = Period::seconds(300);

    pub fn queued(hook: Name) -> Self {
        let (sender_id, rerun_of, finished_at, reason, commit, plan, apply, error) = Default::default();
        Self {
            id: Id::generate(),
            hook,
            status: DeliveryStatus::Queued,
            sender_id,
            rerun_of,
            received_at: Time::now(),
            finished_at,
            attempts: 0,
            reason,
            commit,
            plan,
            apply,
            error,
        }
    }
}
