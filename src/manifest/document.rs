//! One object of a submission.

use serde_json::Value;

use super::{
    Finding, Flaw,
    archive::{CHART_REMEDY, KUSTOMIZE_REMEDY},
    finding::Origin,
    quirks,
};
use crate::{
    model::{Phase, Wave},
    object::{Meta, ObjectRef, Packed, Path, Step},
};

const WAVE: &str = "kubeplan/wave";
const PRUNE: &str = "kubeplan/prune";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";

/// What a Helm hook annotation makes of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hook {
    /// It runs around an install or an upgrade.
    Runs,
    /// It runs only at these other events, which kubeplan does not have.
    Skipped(String),
}

pub struct Document {
    /// The namespace is as written. Whether it applies depends on the kind.
    pub object: ObjectRef,
    /// The manifest, less its namespace and whatever only an export from a cluster would have.
    pub manifest: Packed,
    /// Absent unless an annotation sets it.
    pub wave: Option<Wave>,
    pub hook: Option<Hook>,
    /// What is wrong with annotations that are meant for kubeplan, and that do nothing.
    pub slips: Vec<String>,
    origin: Option<Origin>,
}

/// Whether an object must outlive its place in the stack.
pub fn is_protected(annotation: impl Fn(&str) -> Option<String>) -> bool {
    let is = |name: &str, value: &str| annotation(name).is_some_and(|text| text.trim().eq_ignore_ascii_case(value));
    is(PRUNE, "false") || is("helm.sh/resource-policy", "keep")
}

impl Document {
    pub(super) fn new(mut value: Value, origin: Origin) -> Result<Self, Box<Finding>> {
        let fail = |object: Option<&ObjectRef>, flaw: Flaw| {
            let origin = Origin { path: Path([origin.path.0.as_slice(), &flaw.path.0].concat()), ..origin.clone() };
            Box::new(Finding::new(Some(origin), object, flaw))
        };
        let object = identify(&value).map_err(|flaw| fail(None, flaw))?;
        quirks::clean(&object, &mut value);
        let (wave, hook) = schedule(&value).map_err(|flaw| fail(Some(&object), flaw))?;
        Ok(Self { object, manifest: Packed::of(&value), wave, hook, slips: slips(&value), origin: Some(origin) })
    }

    /// A manifest from an earlier revision.
    pub fn stored(object: ObjectRef, manifest: Packed) -> Self {
        let scheduled = [WAVE, HELM_HOOK].iter().any(|annotation| manifest.text().contains(annotation));
        let (wave, hook) = scheduled.then(|| schedule(&manifest.unpack()).ok()).flatten().unwrap_or_default();
        Self { object, manifest, wave, hook, slips: Vec::new(), origin: None }
    }

    pub fn place(&self) -> Option<String> {
        self.origin.as_ref().map(Origin::describe)
    }

    pub fn findings(&self, flaws: impl IntoIterator<Item = Flaw>) -> Vec<Finding> {
        let manifest = self.manifest.unpack();
        let finding = |flaw: Flaw| {
            let origin = self.origin.clone().map(|mut origin| {
                origin.path.0.extend(by_position(&flaw.path, &manifest));
                origin
            });
            Finding::new(origin, Some(&self.object), flaw)
        };
        flaws.into_iter().map(finding).collect()
    }
}

fn by_position(path: &Path, manifest: &Value) -> Vec<Step> {
    let position = |(depth, step): (usize, &Step)| {
        let items = path.prefix(depth).get(manifest).and_then(Value::as_array);
        items.and_then(|items| step.position(items)).map_or_else(|| step.clone(), Step::Index)
    };
    path.0.iter().enumerate().map(position).collect()
}

fn identify(value: &Value) -> Result<ObjectRef, Flaw> {
    if !value.is_object() {
        return Err(Flaw::whole(
            "This is not a Kubernetes object, which is a map with apiVersion, kind and metadata. \
             To send a file with curl, use --data-binary @FILE.",
        ));
    }
    if value["apiVersion"].as_str().is_some_and(|version| version.starts_with("kustomize.config.k8s.io/")) {
        return Err(Flaw::whole(KUSTOMIZE_REMEDY));
    }
    if value.get("kind").is_none() && ["apiVersion", "name", "version"].iter().all(|field| value.get(field).is_some()) {
        return Err(Flaw::whole(CHART_REMEDY));
    }
    let text = |fields: &[&str]| {
        let path = Path::fields(fields);
        match path.get(value) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            Some(_) => Err(Flaw::at(&path, format!("{} must be text. Put quotes around it.", fields.join(".")))),
        }
    };
    let required = |fields: &[&str]| {
        text(fields)?.ok_or_else(|| Flaw::at(&Path::fields(fields), format!("{} is missing.", fields.join("."))))
    };
    let (api_version, kind) = (required(&["apiVersion"])?, required(&["kind"])?);
    if api_version.len() + kind.len() > 1024 {
        return Err(Flaw::at(&Path::fields(&["kind"]), "No apiVersion and kind are this long."));
    }
    if text(&["metadata", "name"])?.is_none() && value["metadata"].get("generateName").is_some() {
        let message =
            format!("This {kind} has generateName and no name, so it cannot be tracked. Give it a metadata.name.");
        return Err(Flaw::at(&Path::fields(&["metadata", "generateName"]), message));
    }
    let object = ObjectRef {
        api_version,
        kind,
        name: required(&["metadata", "name"])?,
        namespace: text(&["metadata", "namespace"])?,
    };
    for (field, name) in [("name", Some(&object.name)), ("namespace", object.namespace.as_ref())] {
        if name.is_some_and(|name| name == "." || name == ".." || name.contains(['/', '%']) || name.len() > 1024) {
            let message = format!("A {field} cannot be `.` or `..`, contain `/` or `%`, or be this long.");
            return Err(Flaw::at(&Path::fields(&["metadata", field]), message));
        }
    }
    Ok(object)
}

fn slips(manifest: &Value) -> Vec<String> {
    let is_flag = |text: &str| ["true", "false"].iter().any(|flag| text.trim().eq_ignore_ascii_case(flag));
    let slip = |(name, value): (&String, &Value)| match name.as_str() {
        WAVE => None,
        PRUNE if value.as_str().is_some_and(is_flag) => None,
        PRUNE => Some(format!("{PRUNE} protects it only with the value \"false\".")),
        _ if name.starts_with("kubeplan/") => {
            Some(format!("the annotation {name:.100} does nothing. There are {PRUNE} and {WAVE}."))
        }
        _ => None,
    };
    manifest["metadata"]["annotations"].as_object().into_iter().flatten().filter_map(slip).collect()
}

fn schedule(manifest: &Value) -> Result<(Option<Wave>, Option<Hook>), Flaw> {
    let number = |name: &str| manifest.annotation(name).map(|text| text.trim().parse::<i64>());
    let wave = number(WAVE).transpose().map_err(|_| {
        Flaw::at(
            &Path::fields(&["metadata", "annotations", WAVE]),
            "A wave is a whole number in quotes, such as \"1\".",
        )
    })?;
    let Some(events) = manifest.annotation(HELM_HOOK) else {
        return Ok((wave.map(|number| Wave { phase: Phase::Main, number }), None));
    };
    let runs_at =
        |wanted: [&str; 2]| events.split(',').any(|event| wanted.contains(&event.trim().to_lowercase().as_str()));
    let phase = match (runs_at(["pre-install", "pre-upgrade"]), runs_at(["post-install", "post-upgrade"])) {
        (true, _) => Phase::Pre,
        (_, true) => Phase::Post,
        _ => return Ok((None, Some(Hook::Skipped(events.to_owned())))),
    };
    // Helm reads a weight that is no number as zero.
    let number = wave.or_else(|| number(HELM_WEIGHT)?.ok()).unwrap_or(0);
    Ok((Some(Wave { phase, number }), Some(Hook::Runs)))
}
