//! Drift as the watches see it, and what can be done about it.

mod applying;
mod faults;
mod healing;
mod holds;
mod queries;
mod revisions;
mod table;

use crate::support::*;

/// Waits until the watches report exactly this drift, with no fresh read to help them.
#[track_caller]
pub fn await_drift(stack: &Stack, wanted: &[&str]) -> Value {
    let status = if wanted.is_empty() { "in-sync" } else { "drifted" };
    eventually_ok(|| {
        let drift = stack.watched_drift();
        if drift["status"] == status && drifted(&drift) == wanted { Ok(drift) } else { Err(format!("{drift:#}")) }
    })
}

/// Waits until the drift is unknown, and returns the reason.
#[track_caller]
pub fn await_unknown(stack: &Stack, because: &str) -> Value {
    eventually_ok(|| {
        let drift = stack.watched_drift();
        let is_explained = drift["reason"].as_str().is_some_and(|reason| reason.contains(because));
        if drift["status"] == "unknown" && is_explained { Ok(drift) } else { Err(format!("{drift:#}")) }
    })
}

/// Changes the value of a [`config_map`], as `kubectl edit` would.
#[track_caller]
pub fn edit_value(stack: &Stack, name: &str, value: &str) {
    stack.edit(&format!("ConfigMap/{name}"), "kubectl-edit", json!({"data": {"value": value}}));
}

pub fn live_value(stack: &Stack, name: &str) -> Value {
    stack.live(&format!("ConfigMap/{name}"))["data"]["value"].clone()
}

#[track_caller]
pub fn remove(stack: &Stack, label: &str) {
    let cluster = &stack.app.cluster;
    cluster.request("DELETE", &cluster.path_of(&stack.object(label)).unwrap()).send().expect(200);
}

/// Oldest first: `began ConfigMap/settings`.
fn history(stack: &Stack) -> Vec<String> {
    let events = stack.read("/drift/events");
    items(&events["items"]).iter().rev().map(|event| format!("{} {}", text(&event["type"]), label(event))).collect()
}

/// The request that plans a revision again.
fn replanning(stack: &Stack, revision: &str) -> Request {
    stack.app.post(&stack.path("/plans")).query("revision", revision)
}
