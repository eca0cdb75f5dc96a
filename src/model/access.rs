//! Tokens and what they may do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Name, Time};
use crate::object::ClusterName;

/// Each role may do all that the ones before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Read,
    Plan,
    Apply,
    Admin,
}

/// The Kubernetes identity that plans and applies impersonate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActAs {
    pub user: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rights {
    pub role: Role,
    /// Patterns of stack names, in which `*` stands for anything.
    pub stacks: Vec<String>,
    /// The clusters that it may reach. Absent means all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Vec<ClusterName>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub act_as: Option<ActAs>,
    /// It acts with the service's own rights in the cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unrestricted: bool,
    /// It may name the person that it acts for, in `Kubeplan-Actor`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delegate: bool,
}

impl Token {
    pub fn is_valid(&self) -> bool {
        self.expires_at.is_none_or(|expiry| expiry > Time::now())
    }
}

/// A token, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: Name,
    #[serde(flatten)]
    pub rights: Rights,
    pub created_at: Time,
    pub created_by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
}
