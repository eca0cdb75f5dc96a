//! Applies, drift and history as lines.

use super::{
    lines::{Line, Tone, field},
    plan::summary,
};
use crate::{
    model::{Action, ApplyStatus, DriftState, Outcome, RevisionOutcome, Transition},
    view::{
        ApplyView, DriftEventView, DriftFieldView, DriftView, DriftedObject, ObjectChange, RevisionDiff, RevisionView,
    },
};

fn tone_of(action: Action) -> Tone {
    match action {
        Action::Create => Tone::Added,
        Action::Delete => Tone::Removed,
        Action::Update | Action::Replace => Tone::Changed,
        Action::Release | Action::Unchanged => Tone::Note,
    }
}

pub fn apply(apply: &ApplyView) -> Vec<Line> {
    let mut lines = Vec::new();
    for result in apply.results() {
        let tone = if result.outcome == Outcome::Failed || result.ready == Some(false) {
            Tone::Warning
        } else {
            tone_of(result.action)
        };
        let ready = result.ready.map_or("", |ready| if ready { ", ready" } else { ", not ready" });
        lines.push(tone.at(0, format!("{} {}: {}{ready}", result.action, result.object, result.outcome)));
        lines.extend(result.message.iter().map(|message| Tone::Plain.at(1, message)));
        lines.extend(result.deviations.iter().flat_map(|change| field(change, None, "not as forecast", 1)));
    }
    lines.extend(apply.warnings.iter().map(|warning| Tone::Warning.at(0, &warning.message)));
    lines.extend((!lines.is_empty()).then(Line::blank));
    let revision =
        apply.revision.map(|number| format!(" The stack {} is at revision {number}.", apply.stack)).unwrap_or_default();
    let verb = if matches!(apply.status, ApplyStatus::Running) {
        "is "
    } else if matches!(apply.status, ApplyStatus::Interrupted) {
        "was "
    } else {
        ""
    };
    lines.push(Tone::Heading.at(0, format!("Apply {} {verb}{}.{revision}", apply.id, apply.status)));
    lines
}

pub fn drift_fields(fields: &[DriftFieldView]) -> impl Iterator<Item = Line> {
    fields.iter().flat_map(|drift| {
        let by = drift.manager.as_ref().map(|manager| format!("by {manager}"));
        let parts: Vec<_> = by.into_iter().chain(drift.at.map(|at| format!("at {at}"))).collect();
        field(&drift.change, None, &parts.join(" "), 1)
    })
}

fn drifted_object(object: &DriftedObject, place: &str) -> Vec<Line> {
    let tone = if object.state == DriftState::Modified { Tone::Changed } else { Tone::Warning };
    let mut lines = vec![tone.at(0, format!("{}{place}: {} since {}", object.object, object.state, object.since))];
    lines.extend(
        object
            .hold
            .iter()
            .map(|hold| hold.describe())
            .chain(object.self_heal.clone())
            .map(|note| Tone::Note.at(1, note)),
    );
    lines.extend(drift_fields(&object.fields));
    lines
}

pub fn drift(drift: &DriftView) -> Vec<Line> {
    let mut lines =
        vec![Tone::Heading.at(0, format!("Stack {}, revision {}: {}", drift.stack, drift.revision, drift.status))];
    lines.extend(drift.reason.iter().map(|reason| Tone::Warning.at(0, reason)));
    lines.extend(
        drift.objects.iter().flat_map(|object| std::iter::once(Line::blank()).chain(drifted_object(object, ""))),
    );
    lines
}

fn or_else(lines: impl Iterator<Item = Line>, empty: &str) -> Vec<Line> {
    Some(lines.collect::<Vec<_>>()).filter(|lines| !lines.is_empty()).unwrap_or_else(|| vec![Tone::Plain.at(0, empty)])
}

/// How to get the next page of a list, if it has one.
pub fn more(next: &Option<String>) -> Option<Line> {
    let cursor = |next: &String| form_urlencoded::byte_serialize(next.as_bytes()).collect::<String>();
    next.as_ref().map(|next| Tone::Note.at(0, format!("There is more: add cursor={}", cursor(next))))
}

pub fn drifted(objects: &[DriftedObject]) -> Vec<Line> {
    or_else(
        objects.iter().flat_map(|object| drifted_object(object, &format!(" in the stack {}", object.stack))),
        "No drift is known.",
    )
}

pub fn drift_events(events: &[DriftEventView]) -> Vec<Line> {
    let lines = |event: &DriftEventView| {
        let head = Tone::Heading.at(
            0,
            format!("{}  {}  {}: drift {} ({})", event.at, event.stack, event.object, event.r#type, event.state),
        );
        std::iter::once(head)
            .chain(drift_fields(&event.fields).filter(|_| event.r#type != Transition::Ended))
            .collect::<Vec<_>>()
    };
    or_else(events.iter().flat_map(lines), "No drift has been recorded.")
}

fn revision(revision: &RevisionView) -> String {
    let partial = if revision.outcome == RevisionOutcome::Partial { " (partial)" } else { "" };
    let via = revision.via.as_ref().map(|via| format!(" via {via}")).unwrap_or_default();
    let labels: String = revision.labels.iter().map(|(name, value)| format!("  {name}={value}")).collect();
    format!("Revision {}{partial}  {}  by {}{via}{labels}", revision.revision, revision.created_at, revision.applied_by)
}

pub fn revisions(revisions: &[RevisionView]) -> Vec<Line> {
    let lines = |one: &RevisionView| [Tone::Heading.at(0, revision(one)), Tone::Plain.at(1, summary(&one.summary))];
    or_else(revisions.iter().flat_map(lines), "Nothing has been applied yet.")
}

/// A heading that leads with the object, and the fields under it.
pub fn object_change(change: &ObjectChange) -> (Line, Vec<Line>) {
    let verb = match change.action {
        Action::Create => "joined the stack",
        Action::Delete | Action::Release => "left the stack",
        Action::Replace => "was replaced",
        Action::Update | Action::Unchanged => "was updated",
    };
    let fields = change.fields.iter().flat_map(|change| field(change, None, "", 1)).collect();
    (tone_of(change.action).at(0, format!("{} {verb}", change.object)), fields)
}

pub const SAME_SNAPSHOTS: &str = "The objects are as they were in the revision before. An apply that only undoes drift, or records ownership, leaves them so; its plan has what it wrote.";

pub fn revision_diff(diff: &RevisionDiff) -> Vec<Line> {
    match diff.changes.is_empty() && diff.from.checked_add(1) == Some(diff.to) {
        true => vec![Tone::Plain.at(0, format!("No changes. {SAME_SNAPSHOTS}"))],
        false => object_changes(&diff.changes),
    }
}

pub fn object_changes(changes: &[ObjectChange]) -> Vec<Line> {
    let lines = |change: &ObjectChange| {
        let mut lines = Vec::from_iter(change.revision.iter().map(|made_by| Tone::Heading.at(0, revision(made_by))));
        lines.push(tone_of(change.action).at(0, format!("{} {}", change.action, change.object)));
        lines.extend(object_change(change).1);
        lines
    };
    or_else(changes.iter().flat_map(lines), "No changes.")
}
