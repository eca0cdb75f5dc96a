//! A plan as lines.

use std::collections::HashMap;

use serde_json::Value;

use super::lines::{Line, Tone, field, whole};
use crate::{
    model::{Action, Cause, PlanStatus, Requirement, Summary, Verified},
    object::{Mask, Path, Secrecy, Shape, diff, kinds, strip_server_fields},
    view::{Change, PlanField, PlanView},
};

/// One object's part of a plan.
pub struct Block<'b> {
    pub change: &'b Change,
    pub heading: Line,
    /// The deletion that it also stands for, of the object that this one succeeds under a new name.
    pub renames: Option<&'b Change>,
}

impl Block<'_> {
    /// The diff. It is most of the cost of a block, and a page shows few of them.
    pub fn body(&self) -> Vec<Line> {
        self.renames.map_or_else(|| body(self.change), |old| body_of_rename(old, self.change))
    }
}

pub fn summary(summary: &Summary) -> String {
    let parts: Vec<_> = summary.counts().map(|(action, count)| format!("{count} to {action}")).collect();
    let unchanged = summary.unchanged;
    if parts.is_empty() {
        format!("no changes, {unchanged} unchanged")
    } else {
        format!("{}, {unchanged} unchanged", parts.join(", "))
    }
}

pub fn plan(plan: &PlanView) -> Vec<Line> {
    let mut lines = plan_for_review(plan);
    lines.push(Tone::Plain.at(0, next_step(plan)));
    lines
}

/// Without the next step, which each front end words in its own way.
pub fn plan_for_review(plan: &PlanView) -> Vec<Line> {
    let mut lines = vec![Tone::Heading.at(
        0,
        format!("Plan for the stack {} on {}, against revision {}", plan.stack, plan.cluster, plan.base_revision),
    )];
    for block in blocks(plan) {
        let body = block.body();
        lines.extend([Line::blank(), block.heading].into_iter().chain(body));
    }
    lines.extend(remarks(plan));
    lines.extend([Line::blank(), Tone::Heading.at(0, format!("Plan: {}.", summary(&plan.summary)))]);
    lines
}

/// Warnings, then consents.
fn remarks(plan: &PlanView) -> Vec<Line> {
    let warnings: Vec<_> = plan.warnings().iter().map(|warning| Tone::Warning.at(1, &warning.message)).collect();
    [("Warnings:", warnings), ("Needs consent:", consents(plan.requires()))]
        .into_iter()
        .filter(|(_, lines)| !lines.is_empty())
        .flat_map(|(title, lines)| [Line::blank(), Tone::Heading.at(0, title)].into_iter().chain(lines))
        .collect()
}

pub(super) fn consents(requires: &[Requirement]) -> Vec<Line> {
    requires
        .iter()
        .map(|requirement| Tone::Warning.at(1, format!("{}: {}", requirement.consent, requirement.message)))
        .collect()
}

fn next_step(plan: &PlanView) -> String {
    let allow = Some(Requirement::allow(plan.requires()))
        .filter(|allow| !allow.is_empty())
        .map(|allow| format!("?allow={allow}"))
        .unwrap_or_default();
    let missing = plan.missing_approvals();
    match plan.status {
        PlanStatus::Pending if missing > 0 => {
            format!("Approvals still needed: {missing}. To give one: POST /v1/plans/{}/approvals", plan.id)
        }
        PlanStatus::Pending => format!("To apply it: POST /v1/plans/{}/apply{allow}", plan.id),
        status => format!("Plan {} is {status}. Its digest is {}.", plan.id, plan.digest),
    }
}

pub fn blocks(plan: &PlanView) -> Vec<Block<'_>> {
    let mut by_stem: HashMap<_, Vec<&Change>> = HashMap::new();
    for change in plan.changes().iter().filter(|change| matches!(change.action, Action::Create | Action::Delete)) {
        if let Some(stem) = stem(change) {
            by_stem.entry((&change.object.kind, &change.object.namespace, stem)).or_default().push(change);
        }
    }
    let block = |change| match stem(change)
        .and_then(|stem| by_stem.get(&(&change.object.kind, &change.object.namespace, stem)))
        .map(Vec::as_slice)
    {
        Some([a, b]) if a.action != b.action && matches!(change.action, Action::Create | Action::Delete) => {
            (change.action == Action::Create).then(|| renamed(if a.action == Action::Delete { a } else { b }, change))
        }
        _ => Some(block(change)),
    };
    plan.changes().iter().filter_map(block).collect()
}

/// The name less a suffix that looks like a hash of the content, as Kustomize and charts append.
fn stem(change: &Change) -> Option<&str> {
    let (stem, suffix) =
        change.object.name.rsplit_once('-').filter(|_| change.object.is_any(&[kinds::CONFIG_MAP, kinds::SECRET]))?;
    let is_hex = suffix.bytes().all(|byte| byte.is_ascii_hexdigit()) && suffix.len() >= 6;
    let is_encoded = suffix.len() == 10 && !suffix.contains(['a', 'e', 'i', 'o', 'u']);
    (is_hex || is_encoded).then_some(stem)
}

fn renamed<'b>(old: &'b Change, new: &'b Change) -> Block<'b> {
    let heading = Tone::Changed.at(0, format!("{} will be created, and {} deleted", new.object, old.object.name));
    Block { change: new, heading, renames: Some(old) }
}

fn body_of_rename(old: &Change, new: &Change) -> Vec<Line> {
    let comparable = |body: &Option<Value>| {
        let mut body = body.clone().unwrap_or_default();
        strip_server_fields(&mut body);
        Path::fields(&["metadata", "name"]).remove(&mut body);
        body
    };
    let secrecy = Secrecy::default();
    let mask = Mask::new(&new.object, &secrecy, &[]);
    let changes = diff(&comparable(&old.before), &comparable(&new.after), &Shape::unknown());
    let mut body: Vec<_> = changes.iter().flat_map(|change| field(&mask.change(change), None, "", 1)).collect();
    body.extend(new.object.is(kinds::SECRET).then(|| Tone::Note.at(1, "Its values are masked, and may differ too.")));
    body
}

fn block(change: &Change) -> Block<'_> {
    let (tone, verb) = match change.action {
        Action::Create => (Tone::Added, "will be created"),
        Action::Update if change.adopted => (Tone::Changed, "will be adopted"),
        Action::Update | Action::Unchanged => (Tone::Changed, "will be updated in place"),
        Action::Replace => (Tone::Warning, "must be replaced: deleted, then created"),
        Action::Delete => (Tone::Removed, "will be deleted"),
        Action::Release => (Tone::Note, "will be released: forgotten, and left in place"),
    };
    let from = change.moved_from.as_ref().map(|stack| format!(", from the stack {stack}")).unwrap_or_default();
    let checked = match change.verified {
        Verified::Server => "",
        Verified::StandIn => " (checked in a stand-in namespace)",
        Verified::Schema => " (checked against the submitted CRD)",
        Verified::None => " (not checked)",
    };
    Block { change, heading: tone.at(0, format!("{} {verb}{from}{checked}", change.object)), renames: None }
}

fn body(change: &Change) -> Vec<Line> {
    let mut body: Vec<_> = change.effects.iter().map(|effect| Tone::Note.at(1, &effect.message)).collect();
    // What was asked for comes before what merely follows from it.
    let (following, asked): (Vec<_>, Vec<_>) = change.fields().iter().partition(|field| field.cause == Cause::Server);
    body.extend(asked.into_iter().chain(following).flat_map(planned));
    for (object, tone) in [(&change.after, Tone::Added), (&change.before, Tone::Removed)] {
        body.extend(object.iter().flat_map(|object| whole(&without_identity(object), tone, 1)));
    }
    body.extend(change.unknown.iter().map(|path| Tone::Added.at(1, format!("{path}: (known after apply)"))));
    body
}

/// The heading says these already.
fn without_identity(object: &Value) -> Value {
    let mut object = object.clone();
    strip_server_fields(&mut object);
    for fields in [&["kind"][..], &["metadata", "name"], &["metadata", "namespace"]] {
        Path::fields(fields).remove(&mut object);
    }
    object
}

fn planned(planned: &PlanField) -> Vec<Line> {
    let remark = match (planned.cause, &planned.manager) {
        (Cause::Drift, Some(manager)) => format!("undoes {manager}"),
        (Cause::Drift, None) => "undoes drift".to_owned(),
        (Cause::Manifest, Some(manager)) => format!("overrides {manager}"),
        (Cause::Manifest, None) => String::new(),
        (Cause::Server, _) => "by the server".to_owned(),
    };
    field(&planned.change, planned.known_after_apply.then_some(planned.known.as_ref()), &remark, 1)
}
