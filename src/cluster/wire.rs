//! The two forms in which objects are read: whole, as JSON, or as metadata alone, in protobuf.
//! The second costs the API server a fraction of the first.

use std::collections::BTreeMap;

use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ClusterError, Refusal, Resource, session::JSON};
use crate::object::{Packed, STACK_LABEL, StackName};

/// The part of `ObjectMeta` that kubeplan decides by.
#[derive(Clone, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Head {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(string, tag = "5")]
    pub uid: String,
    #[prost(string, tag = "6")]
    pub resource_version: String,
    #[prost(int64, tag = "7")]
    pub generation: i64,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    pub annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "13")]
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub uid: String,
    #[prost(string, tag = "5")]
    pub api_version: String,
}

impl Head {
    /// As much as a write's precondition needs.
    pub fn of_version(uid: &str, resource_version: &str) -> Self {
        Self { uid: uid.to_owned(), resource_version: resource_version.to_owned(), ..Self::default() }
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }

    /// The stack whose label it has, which need not be one that holds it.
    pub fn labelled_by(&self) -> Option<StackName> {
        self.labels.get(STACK_LABEL)?.parse().ok()
    }

    /// Changes whenever the object's spec does.
    pub fn stamp(&self) -> String {
        format!("{}/{}", self.uid, self.generation)
    }
}

/// A whole object.
#[derive(Clone)]
pub struct Live {
    pub head: Head,
    pub body: Packed,
}

/// A form in which objects can be read.
pub trait Item: Sized + Send {
    const ACCEPT_ONE: &'static str;
    const ACCEPT_LIST: &'static str;

    fn decode(bytes: &[u8], resource: &Resource) -> Result<Self, ClusterError>;
    /// The items, and the list's `resourceVersion`.
    fn decode_list(bytes: &[u8], resource: &Resource) -> Result<(Vec<Self>, String), ClusterError>;
    /// This form, if metadata is enough to make it.
    fn from_head(head: Head) -> Option<Self>;
    fn head(&self) -> &Head;
}

/// The decoder's own message would quote the body.
pub(super) fn garbled<E>(_: E) -> ClusterError {
    ClusterError::Unavailable("it sent an answer that is not a Kubernetes object".to_owned())
}

#[derive(Deserialize, Message)]
struct Partial {
    #[prost(message, required, tag = "1")]
    metadata: Head,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    #[prost(string, tag = "2")]
    resource_version: String,
}

#[derive(Message)]
struct PartialList {
    #[prost(message, required, tag = "1")]
    metadata: ListMeta,
    #[prost(message, repeated, tag = "2")]
    items: Vec<Partial>,
}

#[derive(Deserialize)]
struct JsonList<T> {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

/// What Kubernetes wraps every protobuf answer in.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

fn protobuf<M: Message + Default>(bytes: &[u8]) -> Option<Result<M, ClusterError>> {
    let envelope = Envelope::decode(bytes.strip_prefix(b"k8s\0")?);
    Some(envelope.and_then(|envelope| M::decode(envelope.raw.as_slice())).map_err(garbled))
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = "3")]
    message: String,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(message, required, tag = "5")]
    details: StatusDetails,
}

#[derive(Message)]
struct StatusDetails {
    #[prost(string, tag = "1")]
    name: String,
}

/// The refusal of a call that asked for protobuf; empty if `bytes` are something else.
pub(super) fn status(bytes: &[u8]) -> Refusal {
    let Status { message, reason, details } = protobuf(bytes).and_then(Result::ok).unwrap_or_default();
    let mut refusal = Refusal { message, reason, ..Refusal::default() };
    refusal.details.name = details.name;
    refusal
}

impl Item for Head {
    const ACCEPT_ONE: &'static str =
        "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
    const ACCEPT_LIST: &'static str =
        "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

    fn decode(bytes: &[u8], _: &Resource) -> Result<Self, ClusterError> {
        protobuf::<Partial>(bytes)
            .unwrap_or_else(|| serde_json::from_slice(bytes).map_err(garbled))
            .map(|partial| partial.metadata)
    }

    fn decode_list(bytes: &[u8], _: &Resource) -> Result<(Vec<Self>, String), ClusterError> {
        let list = protobuf(bytes).unwrap_or_else(|| {
            let list: JsonList<Partial> = serde_json::from_slice(bytes).map_err(garbled)?;
            Ok(PartialList { metadata: list.metadata, items: list.items.unwrap_or_default() })
        })?;
        Ok((list.items.into_iter().map(|partial| partial.metadata).collect(), list.metadata.resource_version))
    }

    fn from_head(head: Head) -> Option<Self> {
        Some(head)
    }

    fn head(&self) -> &Head {
        self
    }
}

impl Live {
    /// An object that was read earlier.
    pub fn stored(body: &Packed) -> Option<Self> {
        serde_json::from_str::<Partial>(body.text())
            .ok()
            .map(|partial| Self { head: partial.metadata, body: body.clone() })
    }

    pub(super) fn from_raw(raw: &RawValue, resource: &Resource) -> Result<Self, ClusterError> {
        #[derive(Deserialize)]
        struct Outline {
            kind: Option<serde::de::IgnoredAny>,
            metadata: Head,
        }
        let outline: Outline = serde_json::from_str(raw.get()).map_err(garbled)?;
        // The items of a built-in list do not say what they are.
        let body = match raw.get().strip_prefix('{').filter(|_| outline.kind.is_none()) {
            Some(members) => {
                let (version, kind) = (serde_json::json!(resource.api_version), serde_json::json!(resource.kind));
                Packed::from_text(format!(r#"{{"kind":{kind},"apiVersion":{version},{members}"#)).map_err(garbled)?
            }
            None => Packed::from_raw(raw),
        };
        Ok(Self { head: outline.metadata, body })
    }
}

impl Item for Live {
    const ACCEPT_ONE: &'static str = JSON;
    const ACCEPT_LIST: &'static str = JSON;

    fn decode(bytes: &[u8], resource: &Resource) -> Result<Self, ClusterError> {
        Self::from_raw(serde_json::from_slice(bytes).map_err(garbled)?, resource)
    }

    fn decode_list(bytes: &[u8], resource: &Resource) -> Result<(Vec<Self>, String), ClusterError> {
        let list: JsonList<&RawValue> = serde_json::from_slice(bytes).map_err(garbled)?;
        let items = list.items.into_iter().flatten().map(|raw| Self::from_raw(raw, resource));
        Ok((items.collect::<Result<_, _>>()?, list.metadata.resource_version))
    }

    fn from_head(_: Head) -> Option<Self> {
        None
    }

    fn head(&self) -> &Head {
        &self.head
    }
}
