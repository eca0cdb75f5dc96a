//! Small manifests as JSON. They name no namespace, and an array of them is a submission.

use serde_json::{Value, json};

/// The path of the image in a [`deployment`].
pub const IMAGE: &str = r#".spec.template.spec.containers[name="app"].image"#;

pub trait Manifest {
    /// With a JSON merge patch applied.
    fn with(self, patch: Value) -> Value;
    fn annotated(self, name: &str, value: &str) -> Value;
    fn in_namespace(self, namespace: &str) -> Value;
}

impl Manifest for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn annotated(self, name: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"annotations": {name: value}}}))
    }

    fn in_namespace(self, namespace: &str) -> Value {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }
}

pub fn manifest(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn namespace(name: &str) -> Value {
    manifest("v1", "Namespace", name)
}

/// With one key, `value`.
pub fn config_map(name: &str, value: &str) -> Value {
    manifest("v1", "ConfigMap", name).with(json!({"data": {"value": value}}))
}

/// With one key, `password`. Put `CANARY` in it, and a leak fails the test.
pub fn secret(name: &str, password: &str) -> Value {
    manifest("v1", "Secret", name).with(json!({"stringData": {"password": password}}))
}

pub fn service(name: &str, port: u16) -> Value {
    let spec = json!({"selector": {"app": name}, "ports": [{"name": "http", "port": port}]});
    manifest("v1", "Service", name).with(json!({"spec": spec}))
}

/// One replica of one container, `app`.
pub fn deployment(name: &str, image: &str) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": image}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template});
    manifest("apps/v1", "Deployment", name).with(json!({"spec": spec}))
}

/// A new image means a replacement.
pub fn job(name: &str, image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": image}]});
    manifest("batch/v1", "Job", name).with(json!({"spec": {"template": {"spec": pod}}}))
}

/// The namespaced kind `Widget` in `GROUP/v1`, with any `spec` and a status subresource. On the
/// shared cluster the group must be unique, as `format!("{}.example", stack.name)` is.
pub fn widget_crd(group: &str) -> Value {
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything, "status": anything}}},
    });
    let names = json!({"kind": "Widget", "plural": "widgets"});
    manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("widgets.{group}"))
        .with(json!({"spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}}))
}

pub fn widget(group: &str, name: &str, spec: Value) -> Value {
    let mut widget = manifest(&format!("{group}/v1"), "Widget", name);
    widget["spec"] = spec;
    widget
}

/// A tar of these files, by name and content.
pub fn tar(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
