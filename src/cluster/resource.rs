//! A kind at one version, and its URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    model::{Held, PlanStep},
    object::{GroupKind, ObjectRef, kinds, split_api_version},
};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

pub(super) fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, SEGMENT)
}

/// `/api/v1`, or `/apis/GROUP/VERSION`.
pub(super) fn api_root(api_version: &str) -> String {
    match split_api_version(api_version) {
        ("", version) => format!("/api/{}", escape(version)),
        (group, version) => format!("/apis/{}/{}", escape(group), escape(version)),
    }
}

impl Resource {
    pub fn of(object: &ObjectRef, plural: &str) -> Self {
        let (api_version, kind) = (object.api_version.clone(), object.kind.clone());
        Self { api_version, kind, plural: plural.to_owned(), namespaced: object.namespace.is_some() }
    }

    fn v1(GroupKind(group, kind): GroupKind, plural: &str, namespaced: bool) -> Self {
        let api_version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
        Self { api_version, kind: kind.to_owned(), plural: plural.to_owned(), namespaced }
    }

    pub fn namespaces() -> Self {
        Self::v1(kinds::NAMESPACE, "namespaces", false)
    }

    pub fn crds() -> Self {
        Self::v1(kinds::CRD, "customresourcedefinitions", false)
    }

    pub fn claims() -> Self {
        Self::v1(kinds::CLAIM, "persistentvolumeclaims", true)
    }

    pub fn events() -> Self {
        Self::v1(GroupKind("", "Event"), "events", true)
    }

    pub fn pods() -> Self {
        Self::v1(kinds::POD, "pods", true)
    }

    pub fn group(&self) -> &str {
        split_api_version(&self.api_version).0
    }

    /// The name of the CRD that would define this kind, unless Kubernetes itself does.
    pub fn crd_name(&self) -> Option<String> {
        const BUILT_IN: [&str; 16] = [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "internal.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
            "storagemigration",
        ];
        let group = self.group();
        let built_in =
            !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name));
        (!built_in).then(|| format!("{}.{group}", self.plural))
    }

    pub fn object(&self, namespace: Option<&str>, name: &str) -> ObjectRef {
        let namespace = namespace.filter(|_| self.namespaced).map(str::to_owned);
        ObjectRef { api_version: self.api_version.clone(), kind: self.kind.clone(), namespace, name: name.to_owned() }
    }

    pub(super) fn collection_path(&self, namespace: Option<&str>) -> String {
        let (root, plural) = (api_root(&self.api_version), escape(&self.plural));
        match namespace {
            Some(namespace) => format!("{root}/namespaces/{}/{plural}", escape(namespace)),
            None => format!("{root}/{plural}"),
        }
    }

    pub(super) fn object_path(&self, object: &ObjectRef) -> String {
        format!("{}/{}", self.collection_path(object.namespace.as_deref()), escape(&object.name))
    }
}

impl From<&Held> for Resource {
    fn from(held: &Held) -> Self {
        Self::of(&held.object, &held.plural)
    }
}

impl From<&PlanStep> for Resource {
    fn from(step: &PlanStep) -> Self {
        Self::of(&step.object, &step.plural)
    }
}
