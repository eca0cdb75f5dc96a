//! Applies that take time: waiting for them, following them, reviewing them and surviving them.

mod following;
mod queueing;
mod review;
mod stopping;
mod waiting;

use crate::support::*;

/// A ConfigMap that is not ready until [`open_gate`], so an apply that waits for it stays running.
pub fn gate(stack: &Stack) -> Value {
    stack.configure(json!({"waitFor": [{"kind": "ConfigMap", "name": "gate", "path": ".data.open", "equals": "yes"}]}));
    config_map("gate", "1")
}

pub fn open_gate(stack: &Stack) {
    await_live(stack, "ConfigMap/gate");
    stack.edit("ConfigMap/gate", "some-controller", json!({"data": {"open": "yes"}}));
}

#[track_caller]
pub fn await_live(stack: &Stack, label: &str) -> Value {
    eventually_ok(|| Some(stack.live(label)).filter(Value::is_object).ok_or(format!("{label} does not exist")))
}

/// Sends an apply without waiting for its end, and returns its path.
#[track_caller]
pub fn detach(request: Request) -> String {
    let reply = request.header("prefer", "respond-async").send();
    let apply = reply.expect(202);
    assert_eq!(reply.header("location"), format!("/v1/applies/{}", text(&apply["id"])));
    reply.header("location").to_owned()
}

#[track_caller]
pub fn await_end(app: &TestApp, path: &str, status: &str) -> Value {
    let ended = eventually_ok(|| {
        let apply = app.get(path).send().expect(200);
        if apply["status"] == "running" { Err(format!("{apply:#}")) } else { Ok(apply) }
    });
    assert_eq!(ended["status"], status, "{ended:#}");
    ended
}

/// Waits until a running apply has got exactly this far.
#[track_caller]
fn await_outcomes(app: &TestApp, path: &str, wanted: &[&str]) {
    eventually_eq(|| outcomes(&app.get(path).send().expect(200)), wanted);
    assert_eq!(app.get(path).send().expect(200)["status"], "running");
}
