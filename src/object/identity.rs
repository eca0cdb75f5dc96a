//! Names: of stacks, of clusters and of objects.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

use super::string_form;

#[derive(Debug, thiserror::Error)]
#[error("a {0} name has 1 to 63 lowercase letters, digits and hyphens, and starts and ends with a letter or digit")]
pub struct InvalidName(pub &'static str);

/// Defines a name that is known to be a DNS label.
macro_rules! dns_label {
    ($(#[$doc:meta])* $type:ident, $what:literal, $example:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(Arc<str>);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                is_dns_label(text).then(|| Self(text.into())).ok_or(InvalidName($what))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        string_form!($type, $example, pattern = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$");
    };
}

dns_label!(
    /// The name of a set of objects that are planned and applied together.
    StackName, "stack", "shop"
);
dns_label!(
    /// The name that the configuration gives to a cluster.
    ClusterName, "cluster", "default"
);

pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

impl StackName {
    /// Whether it matches one of `patterns`, in which `*` stands for anything.
    pub fn fits(&self, patterns: &[String]) -> bool {
        patterns.iter().any(|pattern| WildMatch::new(pattern).matches(self.as_str()))
    }

    /// The field manager that this stack writes as.
    pub fn manager(&self) -> String {
        format!("kubeplan/{self}")
    }
}

impl Default for ClusterName {
    fn default() -> Self {
        Self("default".into())
    }
}

/// A kind, whatever its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupKind(pub &'static str, pub &'static str);

/// The kinds that kubeplan treats in a way of their own.
pub mod kinds {
    use super::GroupKind;

    /// The kinds, in lower case, that a word may mean to kubectl: a kind, a plural or a common short name.
    pub fn meant_by(word: &str) -> Vec<String> {
        let short = [
            ("cj", CRON_JOB),
            ("cm", CONFIG_MAP),
            ("crd", CRD),
            ("deploy", DEPLOYMENT),
            ("ds", DAEMON_SET),
            ("ns", NAMESPACE),
            ("pv", VOLUME),
            ("pvc", CLAIM),
            ("sa", SERVICE_ACCOUNT),
            ("sts", STATEFUL_SET),
            ("svc", SERVICE),
        ];
        let word = word.to_lowercase();
        let singulars = [("", ""), ("s", ""), ("es", ""), ("ies", "y")]
            .into_iter()
            .filter_map(|(plural, singular)| Some(word.strip_suffix(plural)?.to_owned() + singular));
        singulars.chain(short.iter().filter(|(name, _)| *name == word).map(|(_, kind)| kind.1.to_lowercase())).collect()
    }

    const RBAC: &str = "rbac.authorization.k8s.io";
    const ADMISSION: &str = "admissionregistration.k8s.io";

    pub const API_SERVICE: GroupKind = GroupKind("apiregistration.k8s.io", "APIService");
    pub const CLAIM: GroupKind = GroupKind("", "PersistentVolumeClaim");
    pub const CLUSTER_ROLE: GroupKind = GroupKind(RBAC, "ClusterRole");
    pub const CLUSTER_ROLE_BINDING: GroupKind = GroupKind(RBAC, "ClusterRoleBinding");
    pub const CONFIG_MAP: GroupKind = GroupKind("", "ConfigMap");
    pub const CRD: GroupKind = GroupKind("apiextensions.k8s.io", "CustomResourceDefinition");
    pub const CRON_JOB: GroupKind = GroupKind("batch", "CronJob");
    pub const DAEMON_SET: GroupKind = GroupKind("apps", "DaemonSet");
    pub const DEPLOYMENT: GroupKind = GroupKind("apps", "Deployment");
    pub const INGRESS_CLASS: GroupKind = GroupKind("networking.k8s.io", "IngressClass");
    pub const JOB: GroupKind = GroupKind("batch", "Job");
    pub const LIMIT_RANGE: GroupKind = GroupKind("", "LimitRange");
    pub const MUTATING_POLICY_BINDING: GroupKind = GroupKind(ADMISSION, "MutatingAdmissionPolicyBinding");
    pub const MUTATING_WEBHOOKS: GroupKind = GroupKind(ADMISSION, "MutatingWebhookConfiguration");
    pub const NAMESPACE: GroupKind = GroupKind("", "Namespace");
    pub const POD: GroupKind = GroupKind("", "Pod");
    pub const POD_TEMPLATE: GroupKind = GroupKind("", "PodTemplate");
    pub const PRIORITY_CLASS: GroupKind = GroupKind("scheduling.k8s.io", "PriorityClass");
    pub const QUOTA: GroupKind = GroupKind("", "ResourceQuota");
    pub const REPLICA_SET: GroupKind = GroupKind("apps", "ReplicaSet");
    pub const REPLICATION_CONTROLLER: GroupKind = GroupKind("", "ReplicationController");
    pub const ROLE: GroupKind = GroupKind(RBAC, "Role");
    pub const ROLE_BINDING: GroupKind = GroupKind(RBAC, "RoleBinding");
    pub const RUNTIME_CLASS: GroupKind = GroupKind("node.k8s.io", "RuntimeClass");
    pub const SECRET: GroupKind = GroupKind("", "Secret");
    pub const SERVICE: GroupKind = GroupKind("", "Service");
    pub const SERVICE_ACCOUNT: GroupKind = GroupKind("", "ServiceAccount");
    pub const STATEFUL_SET: GroupKind = GroupKind("apps", "StatefulSet");
    pub const STORAGE_CLASS: GroupKind = GroupKind("storage.k8s.io", "StorageClass");
    pub const VALIDATING_POLICY_BINDING: GroupKind = GroupKind(ADMISSION, "ValidatingAdmissionPolicyBinding");
    pub const VALIDATING_WEBHOOKS: GroupKind = GroupKind(ADMISSION, "ValidatingWebhookConfiguration");
    pub const VOLUME: GroupKind = GroupKind("", "PersistentVolume");

    /// Deleting one of these deletes the objects in it.
    pub const CONTAINERS: &[GroupKind] = &[NAMESPACE, CRD];
    /// These keep pods running.
    pub const WORKLOADS: &[GroupKind] = &[DEPLOYMENT, STATEFUL_SET, DAEMON_SET, REPLICA_SET, REPLICATION_CONTROLLER];
}

/// An object as a manifest names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

/// An object's identity on one cluster. The API version is no part of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey(Arc<str>);

/// The group and the version of an `apiVersion`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl ObjectRef {
    pub fn group(&self) -> &str {
        split_api_version(&self.api_version).0
    }

    pub fn version(&self) -> &str {
        split_api_version(&self.api_version).1
    }

    pub fn is(&self, kind: GroupKind) -> bool {
        self.kind == kind.1 && self.group() == kind.0
    }

    pub fn is_any(&self, kinds: &[GroupKind]) -> bool {
        kinds.iter().any(|kind| self.is(*kind))
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(self.group(), &self.kind, self.namespace.as_deref(), &self.name)
    }

    /// Whether `word` is its kind in any case, or that kind's plural or short name.
    pub fn is_meant_by(&self, word: &str) -> bool {
        kinds::meant_by(word).iter().any(|kind| kind.eq_ignore_ascii_case(&self.kind))
    }

    /// Whether `Kind/name` or `Kind/namespace/name` means this object. The kind
    /// may carry its group, as in `Certificate.cert-manager.io`.
    pub fn is_named(&self, text: &str) -> bool {
        let Some((kind, rest)) = text.split_once('/') else { return false };
        let (kind, group) = kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
        let named = match rest.split_once('/') {
            Some((namespace, name)) => name == self.name && namespace == self.namespace.as_deref().unwrap_or(""),
            None => rest == self.name,
        };
        named && self.is_meant_by(kind) && group.is_none_or(|group| group == self.group())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}

impl ObjectKey {
    /// No part can hold a slash, so the joined form is unambiguous. It is also the stored form.
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self([namespace.unwrap_or(""), kind, group, name].join("/").into())
    }

    pub fn of(kind: GroupKind, namespace: Option<&str>, name: &str) -> Self {
        Self::new(kind.0, kind.1, namespace, name)
    }

    pub fn at_version(&self, version: &str) -> ObjectRef {
        let mut parts = self.0.splitn(4, '/').map(str::to_owned);
        let [namespace, kind, group, name] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        let api_version = if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") };
        ObjectRef { api_version, kind, namespace: Some(namespace).filter(|namespace| !namespace.is_empty()), name }
    }

    pub fn from_stored(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
