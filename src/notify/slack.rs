//! An event as the message of a Slack incoming webhook. It names what changed and shows no values.
//!
//! Names, reasons and errors are other people's text. Formatting is off, and the three characters
//! with which Slack writes links and mentions are escaped, so all of it stays text.

use serde_json::{Value, json};

use super::payload::{Drifted, Payload, Subject};
use crate::model::{EventType, Failure, Labels, Summary};

const MAX_ITEMS: usize = 10;
const MAX_LINE_CHARS: usize = 300;

pub fn message(payload: &Payload) -> Value {
    let lines: Vec<_> = lines(payload).iter().chain(&payload.data.url).map(|line| escape(line)).collect();
    json!({"text": lines.join("\n"), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

fn escape(line: &str) -> String {
    let cut = if line.chars().count() > MAX_LINE_CHARS { "…" } else { "" };
    let line = format!("{line:.MAX_LINE_CHARS$}{cut}").replace(char::is_control, " ");
    line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn lines(Payload { r#type, data, .. }: &Payload) -> Vec<String> {
    let (stack, mut lines) = (&data.stack, Vec::new());
    match &data.subject {
        Subject::Plan { plan, requires } => {
            lines.push(format!("{stack}: a plan by {} awaits review ({}).", plan.created_by, counts(&plan.summary)));
            lines.extend(commit(&plan.labels));
            lines.extend(plan.required_approvals.map(|count| format!("Approvals needed: {count}")));
            let consents = requires.iter().map(|needed| format!("needs {}: {}", needed.consent, needed.message));
            lines.extend(list(consents, requires.len()));
            lines.push(format!("Plan {}", plan.id));
        }
        Subject::Apply { apply, summary, labels } => {
            let summary = summary.map(|summary| format!(" ({})", counts(&summary))).unwrap_or_default();
            lines.push(format!("{stack}: apply by {} {}{summary}.", apply.applied_by, apply.status));
            lines.extend(commit(labels));
            lines.extend(apply.error.iter().flat_map(failure));
        }
        Subject::Drift { count, objects } => {
            let verb = if *r#type == EventType::DriftBegan { "began" } else { "ended" };
            lines.push(format!("{stack}: drift {verb} on {count} object{}.", if *count == 1 { "" } else { "s" }));
            lines.extend(list(objects.iter().map(drifted), *count));
        }
        Subject::Hold { hold } => {
            let what = hold.object.as_ref().map_or("the whole stack".to_owned(), ToString::to_string);
            lines.push(format!("{stack}: the hold on {what} expires at {}.", hold.expires_at));
            lines.push(format!("Placed by {}: {}", hold.created_by, hold.reason));
        }
        Subject::Delivery { delivery } => {
            lines.push(format!("{stack}: a delivery to the hook {} failed, and changed nothing.", delivery.hook));
            lines.extend(delivery.commit.as_ref().map(|commit| format!("Commit {commit}")));
            lines.extend(delivery.error.iter().flat_map(|error| failure(&error.0)));
        }
    }
    lines
}

fn list(items: impl Iterator<Item = String>, count: usize) -> impl Iterator<Item = String> {
    let more = (count > MAX_ITEMS).then(|| format!("and {} more", count - MAX_ITEMS));
    items.take(MAX_ITEMS).chain(more).map(|item| format!("• {item}"))
}

fn commit(labels: &Labels) -> Option<String> {
    labels.get("commit").map(|commit| format!("Commit {commit}"))
}

fn failure(failure: &Failure) -> Vec<String> {
    let faults = list(failure.errors.iter().map(|issue| issue.message.clone()), failure.errors.len());
    [failure.detail.clone()].into_iter().chain(faults).collect()
}

fn counts(summary: &Summary) -> String {
    let some: Vec<_> = summary.counts().map(|(action, count)| format!("{action} {count}")).collect();
    if some.is_empty() { "no changes".to_owned() } else { some.join(", ") }
}

fn drifted(Drifted { object, state, fields, .. }: &Drifted) -> String {
    let fields = fields.iter().map(|field| match &field.manager {
        Some(manager) => format!(", {} by {manager}", field.change.path),
        None => format!(", {}", field.change.path),
    });
    format!("{object} {state}{}", fields.collect::<String>())
}
