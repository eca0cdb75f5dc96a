//! Tokens and what they may do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Code, Name, Result, Time};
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

impl Rights {
    pub fn span_everything(&self) -> bool {
        self.clusters.is_none() && self.stacks.iter().any(|pattern| pattern == "*")
    }
}

/// A request's `stacks`, checked. By default it is all of them.
pub fn stack_patterns(asked: Option<Vec<String>>) -> Result<Vec<String>> {
    let is_pattern = |pattern: &String| {
        (1..=63).contains(&pattern.len())
            && pattern.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'*'))
    };
    Some(asked.unwrap_or_else(|| vec!["*".to_owned()]))
        .filter(|patterns| !patterns.is_empty() && patterns.iter().all(is_pattern))
        .ok_or_else(|| Code::BadRequest.because("`stacks` lists stack names, in which `*` stands for anything."))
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
