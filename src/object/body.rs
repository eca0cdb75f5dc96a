//! Whole objects as untyped JSON.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{Path, Step};

/// JSON kept as text: a tenth of the memory of a tree, and shared on clone.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Packed(Arc<RawValue>);

impl Packed {
    /// Keys come out sorted, so equal values give equal bytes.
    pub fn of(value: &Value) -> Self {
        Self(serde_json::value::to_raw_value(value).unwrap_or_default().into())
    }

    pub fn from_text(json: String) -> serde_json::Result<Self> {
        Ok(Self(RawValue::from_string(json)?.into()))
    }

    pub fn from_raw(raw: &RawValue) -> Self {
        Self(raw.to_owned().into())
    }

    /// The tree. It is null for text nested deeper than the reader lets any manifest be.
    pub fn unpack(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }
}

/// A body may hold secrets, so it never prints.
impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Packed(..)")
    }
}

/// Reads an object's metadata.
pub trait Meta {
    fn uid(&self) -> &str;
    fn resource_version(&self) -> &str;
    fn annotation(&self, name: &str) -> Option<&str>;
    fn label(&self, name: &str) -> Option<&str>;
    fn is_terminating(&self) -> bool;
}

impl Meta for Value {
    fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap_or_default()
    }

    fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self["metadata"]["annotations"][name].as_str()
    }

    fn label(&self, name: &str) -> Option<&str> {
        self["metadata"]["labels"][name].as_str()
    }

    fn is_terminating(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }
}

pub(super) const SERVER_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

fn strip(object: &mut Value, metadata_fields: &[&str]) {
    let Some(map) = object.as_object_mut() else { return };
    map.remove("status");
    if let Some(Value::Object(metadata)) = map.get_mut("metadata") {
        metadata.retain(|name, _| !metadata_fields.contains(&name.as_str()));
    }
}

/// Removes `status` and all the metadata that the server sets.
pub fn strip_server_fields(object: &mut Value) {
    strip(object, &SERVER_METADATA);
}

/// Removes `status` and `managedFields`.
pub fn strip_for_display(object: &mut Value) {
    strip(object, &["managedFields"]);
}

/// `null`, `{}` or `[]`.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}

/// Visits every scalar and empty container, with its path by position.
pub fn walk<'v>(value: &'v Value, path: &mut Path, visit: &mut impl FnMut(&Path, &'v Value)) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (name, inner) in map {
                path.within(Step::field(name), |path| walk(inner, path, visit));
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, inner) in items.iter().enumerate() {
                path.within(Step::Index(index), |path| walk(inner, path, visit));
            }
        }
        _ => visit(path, value),
    }
}
