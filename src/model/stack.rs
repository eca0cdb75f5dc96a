//! Stacks, what they hold, and their revisions.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Actor, Digest, Id, Labels, Settings, Summary, Time};
use crate::object::{ClusterName, ObjectKey, ObjectRef, StackName};

#[derive(Clone, Debug)]
pub struct Stack {
    pub name: StackName,
    /// Absent until the first plan.
    pub cluster: Option<ClusterName>,
    /// The uid of that cluster's `kube-system`, if the service may read it.
    pub cluster_uid: Option<String>,
    /// For objects that name no namespace.
    pub namespace: Option<String>,
    /// Zero until the first apply.
    pub revision: u32,
    pub settings: Settings,
    pub settings_version: u32,
    pub created_at: Time,
}

impl Stack {
    pub fn new(name: StackName) -> Self {
        let (cluster, cluster_uid, namespace, settings) = Default::default();
        Self {
            name,
            cluster,
            cluster_uid,
            namespace,
            revision: 0,
            settings,
            settings_version: 0,
            created_at: Time::now(),
        }
    }
}

/// What, beside its manifest, an object's last forecast depended on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    /// The `ignore` rules that select it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<Digest>,
    /// The uid and generation of its CRD.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
}

/// One object in an inventory.
#[derive(Clone, Debug)]
pub struct Held {
    pub object: ObjectRef,
    pub plural: String,
    pub uid: String,
    pub resource_version: String,
    pub manifest: Digest,
    pub snapshot: Digest,
    /// Absent if its write may not have been finished. The next apply writes it again.
    pub basis: Option<Basis>,
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub revision: u32,
    pub objects: HashMap<ObjectKey, Arc<Held>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RevisionOutcome {
    /// Its apply succeeded.
    Complete,
    /// Its apply failed or was interrupted. It is never a target for rollback or self-heal.
    Partial,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    pub created_at: Time,
    pub actor: Actor,
    pub labels: Labels,
    pub outcome: RevisionOutcome,
    pub plan: Id,
    pub apply: Id,
    pub summary: Summary,
}
