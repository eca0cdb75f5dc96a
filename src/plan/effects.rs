//! What follows from a change, for a reviewer to know. No I/O.

use serde_json::Value;

use crate::{
    manifest::quirks,
    model::{Action, Effect, EffectCode, PlanStep, Write},
    object::kinds::*,
};

/// `object` is what the step leaves, or for a deletion what it removes.
pub(super) fn of(step: &PlanStep, object: &Value) -> Vec<Effect> {
    let effect = |code, message: &str| vec![Effect { code, message: message.to_owned() }];
    let spec = &object["spec"];
    let runs_pods = step.object.is_any(WORKLOADS);
    let template = quirks::pod_template(&step.object);
    let rolls = step.object.is_any(&[DEPLOYMENT, STATEFUL_SET, DAEMON_SET])
        && template.is_some_and(|template| step.fields.iter().any(|field| field.change.path.overlaps(&template)))
        && spec["updateStrategy"]["type"] != "OnDelete"
        && spec["paused"] != true
        && spec["replicas"] != 0;
    match step.action {
        Action::Replace if step.object.is(JOB) => effect(EffectCode::RunsAgain, "The Job runs again."),
        Action::Replace if runs_pods && matches!(step.write, Write::Replace { orphan: false, .. }) => {
            effect(EffectCode::RestartsPods, "All its pods are deleted at once, and new ones start.")
        }
        Action::Update if rolls && spec["strategy"]["type"] == "Recreate" => {
            effect(EffectCode::RestartsPods, "Its pods restart, all at once.")
        }
        Action::Update | Action::Replace if rolls => {
            effect(EffectCode::RestartsPods, "Its pods restart, in a rolling update.")
        }
        Action::Delete if runs_pods || step.object.is(JOB) => {
            effect(EffectCode::DeletesDependents, "Its pods are deleted with it.")
        }
        Action::Delete if step.object.is(CRON_JOB) => {
            effect(EffectCode::DeletesDependents, "Its Jobs and their pods are deleted with it.")
        }
        Action::Delete | Action::Replace if step.object.is(SERVICE) && spec["type"] == "LoadBalancer" => {
            effect(EffectCode::DeletesDependents, "Its load balancer is removed, and its external address may be lost.")
        }
        _ => Vec::new(),
    }
}
