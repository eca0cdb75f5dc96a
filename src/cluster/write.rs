//! Writes, real and dry. Their preconditions travel in the body.

use http::{Method, header};
use serde_json::{Value, json};

use super::{
    ClusterError, Head, Item, Live, Resource, Session,
    resource::escape,
    session::{Call, JSON},
};
use crate::object::{ObjectRef, Path};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Real,
    DryRun,
}

#[derive(Clone, Copy)]
pub enum Propagation {
    Background,
    Orphan,
}

#[derive(Clone)]
pub struct Written {
    pub object: Live,
    /// They may repeat values from the request.
    pub warnings: Vec<String>,
}

/// One object, written as one field manager.
pub struct Target<'t> {
    session: &'t Session,
    resource: Resource,
    object: &'t ObjectRef,
    manager: &'t str,
    mode: Mode,
}

impl Session {
    pub fn target<'t>(&'t self, object: &'t ObjectRef, plural: &str, manager: &'t str, mode: Mode) -> Target<'t> {
        Target { session: self, resource: Resource::of(object, plural), object, manager, mode }
    }
}

impl Target<'_> {
    /// A forced server-side apply that answers 409 unless the object is still `over`, or still absent.
    pub async fn apply(&self, mut request: Value, over: Option<&Head>) -> Result<Written, ClusterError> {
        // No object has version 1, and the server ignores a version when it creates.
        let version = over.map_or("1", |head| &head.resource_version);
        Path::fields(&["metadata", "resourceVersion"]).set(&mut request, version.into());
        if let Some(head) = over {
            Path::fields(&["metadata", "uid"]).set(&mut request, head.uid.as_str().into());
        }
        self.send(Method::PATCH, "application/apply-patch+yaml", "&force=true", &request).await
    }

    /// A PUT. The uid and version in `body` are its preconditions.
    pub async fn update(&self, body: &Value) -> Result<Written, ClusterError> {
        self.send(Method::PUT, JSON, "", body).await
    }

    /// A POST, which validates before it looks for an object of the same name.
    pub async fn create(&self, body: &Value) -> Result<Written, ClusterError> {
        self.send(Method::POST, JSON, "", body).await
    }

    pub async fn set_managed_fields(&self, entries: Vec<Value>, over: &Live) -> Result<Written, ClusterError> {
        let metadata =
            json!({"managedFields": entries, "uid": over.head.uid, "resourceVersion": over.head.resource_version});
        self.send(Method::PATCH, "application/merge-patch+json", "", &json!({"metadata": metadata})).await
    }

    /// Answers 409 unless the object is still `over`. One that is already gone is no error.
    pub async fn delete(&self, over: &Live, propagation: Propagation) -> Result<(), ClusterError> {
        let policy = match propagation {
            Propagation::Background => "Background",
            Propagation::Orphan => "Orphan",
        };
        let options = json!({
            "preconditions": {"uid": over.head.uid, "resourceVersion": over.head.resource_version},
            "propagationPolicy": policy,
            "dryRun": Vec::from_iter((self.mode == Mode::DryRun).then_some("All")),
        });
        match self
            .session
            .call(&self.call(Method::DELETE, self.resource.object_path(self.object), JSON, &options))
            .await
        {
            Err(error) if !error.is(404) => Err(error),
            _ => Ok(()),
        }
    }

    fn call(&self, method: Method, path: String, content_type: &'static str, body: &Value) -> Call {
        let body = fit_for_yaml(serde_json::to_string(body).unwrap_or_default());
        Call { method, path, accept: JSON, body: Some((content_type, body.into())), writes: self.mode == Mode::Real }
    }

    async fn send(
        &self,
        method: Method,
        content_type: &'static str,
        flags: &str,
        body: &Value,
    ) -> Result<Written, ClusterError> {
        let path = match method {
            Method::POST => self.resource.collection_path(self.object.namespace.as_deref()),
            _ => self.resource.object_path(self.object),
        };
        let dry_run = if self.mode == Mode::DryRun { "&dryRun=All" } else { "" };
        // A server-side apply refuses unknown fields anyway, and strictness makes it parse twice.
        let validation = if method == Method::PATCH { "Ignore" } else { "Strict" };
        let path = format!("{path}?fieldManager={}&fieldValidation={validation}{flags}{dry_run}", escape(self.manager));
        let answer = self.session.call(&self.call(method, path, content_type, body)).await?;
        let warnings = answer.headers.get_all(header::WARNING).iter().filter_map(|warning| {
            let quoted = String::from_utf8_lossy(warning.as_bytes());
            serde_json::from_str(quoted.get(quoted.find('"')?..)?).ok()
        });
        let object =
            Live::decode(&answer.body, &self.resource).map_err(|error| ClusterError::Uncertain(error.to_string()))?;
        Ok(Written { object, warnings: warnings.collect() })
    }
}

/// The server reads an apply's JSON as YAML, which refuses some characters that JSON leaves bare and
/// takes others for line breaks. Escaped, they mean the same in both.
fn fit_for_yaml(json: String) -> String {
    let is_special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if json.is_ascii() && !json.contains('\u{7f}') {
        return json;
    }
    let mut fit = String::with_capacity(json.len());
    for c in json.chars() {
        if is_special(c) { fit += &format!("\\u{:04x}", u32::from(c)) } else { fit.push(c) }
    }
    fit
}
