//! What the tests share: reading a body, packing an archive, and writing paths and field sets briefly.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use kubeplan::{
    manifest::{Finding, Limits, Submission, read},
    model::{Code, Error, Issue},
    object::{Managers, Path, Shape},
};
use serde_json::{Value, json};

/// Three lines.
pub fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n")
}

pub fn config_map_json(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

/// Reads as a plan does, where any finding is a refusal.
pub fn read_within(body: impl AsRef<[u8]>, limits: Limits) -> Result<Submission, Error> {
    let submission = read(body.as_ref(), limits)?;
    if submission.findings.is_empty() { Ok(submission) } else { Err(Finding::report(submission.findings)) }
}

#[track_caller]
pub fn accepted(body: impl AsRef<[u8]>) -> Submission {
    read_within(body, Limits::default()).unwrap()
}

#[track_caller]
pub fn names(body: impl AsRef<[u8]>) -> Vec<String> {
    accepted(body).documents.into_iter().map(|document| document.object.name).collect()
}

#[track_caller]
pub fn manifests(body: impl AsRef<[u8]>) -> Vec<Value> {
    accepted(body).documents.iter().map(|document| document.manifest.unpack()).collect()
}

#[track_caller]
pub fn issues(body: impl AsRef<[u8]>) -> Vec<Issue> {
    let error = read_within(body, Limits::default()).err().expect("the body should be refused");
    assert_eq!(error.code(), Code::InvalidManifest, "{error}");
    error.0.errors
}

/// The body has one fault, and its message has these words.
#[track_caller]
pub fn refused_with(body: impl AsRef<[u8]>, words: &str) -> Issue {
    let [issue] = issues(body).try_into().unwrap();
    assert!(issue.message.contains(words), "{issue:?}");
    issue
}

pub fn tar(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
pub fn path(text: &str) -> Path {
    text.parse().unwrap()
}

pub fn printed<'p>(paths: impl IntoIterator<Item = &'p Path>) -> Vec<String> {
    paths.into_iter().map(Path::to_string).collect()
}

/// The shape of an object whose one manager owns these fields.
pub fn shape(fields_v1: Value) -> Shape {
    Shape::of(&[&Managers::of(&json!({"metadata": {"managedFields": [{"fieldsV1": fields_v1}]}}))])
}
