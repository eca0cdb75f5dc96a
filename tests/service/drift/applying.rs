//! Drift while an apply is still running.

use super::*;
use crate::applies::{await_end, await_live, detach, gate, open_gate};

#[test]
fn an_edit_shows_while_the_apply_that_wrote_its_object_still_waits() {
    let app = TestApp::start();
    let stack = app.stack("during");
    stack.deploy(json!([config_map("updated", "1"), config_map("quiet", "1")]));
    let manifests =
        json!([config_map("updated", "2"), config_map("quiet", "2"), secret("new", "CANARY"), gate(&stack)]);
    let running = detach(stack.applying(manifests).query("wait", true));
    await_live(&stack, "Secret/new");
    eventually_eq(|| live_value(&stack, "updated"), "2");

    edit_value(&stack, "updated", "by hand");
    remove(&stack, "Secret/new");
    let wanted = ["deleted Secret/new", "modified ConfigMap/updated"];
    let during = await_drift(&stack, &wanted);
    assert_eq!(about(&during["objects"], "ConfigMap/updated")["fields"][0]["before"], "2");
    // New settings make the monitor load the stored inventory, which has none of these writes yet.
    stack.configure(json!({"ignore": [{"path": ".data.noise"}]}));
    assert_eq!(drifted(&stack.drift()), wanted);
    assert_eq!(app.get(&running).send().expect(200)["status"], "running");

    open_gate(&stack);
    await_end(&app, &running, "succeeded");
    assert_eq!(stack.watched_drift()["objects"], during["objects"]);
    assert_eq!(sorted(history(&stack)), ["began ConfigMap/updated", "began Secret/new"]);
}

#[test]
fn drift_that_began_during_a_first_apply_outlasts_a_crash() {
    let app = TestApp::start();
    let stack = app.stack("crash");
    detach(stack.applying(json!([config_map("settings", "1"), gate(&stack)])).query("wait", true));
    await_live(&stack, "ConfigMap/settings");
    edit_value(&stack, "settings", "2");
    await_drift(&stack, &["modified ConfigMap/settings"]);

    app.restart();
    eventually_eq(|| stack.read("")["revision"].clone(), 1);
    assert_eq!(drifted(&stack.drift()), ["modified ConfigMap/settings"]);
    assert_eq!(history(&stack), ["began ConfigMap/settings"]);
}
