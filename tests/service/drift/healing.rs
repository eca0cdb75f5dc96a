//! Self-heal: what it restores, what it leaves, and when it gives way.

use super::{
    holds::{holding, lift},
    *,
};

fn heal_after(stack: &Stack, delay: &str) {
    stack.configure(json!({"selfHeal": {"after": delay, "token": "healer"}}));
}

/// Waits until the drift of an object says why self-heal leaves it.
#[track_caller]
fn await_note(stack: &Stack, object: &str, part: &str) {
    eventually_ok(|| {
        let drift = stack.watched_drift();
        let says =
            |item: &Value| label(item) == object && item["selfHeal"].as_str().is_some_and(|note| note.contains(part));
        if items(&drift["objects"]).iter().any(says) { Ok(()) } else { Err(format!("{drift:#}")) }
    });
}

#[test]
fn it_restores_what_drifted_and_nothing_that_is_held_or_not_its_own() {
    let app = TestApp::start();
    token_with_role(&app, "healer", "apply");
    let (stack, off, patient) = (app.stack("healed"), app.stack("off"), app.stack("patient"));
    for bystander in [&off, &patient] {
        bystander.deploy(config_map("edited", "1"));
        edit_value(bystander, "edited", "2");
    }
    heal_after(&patient, "1h");
    stack.deploy(json!(["edited", "deleted", "held", "extended", "again", "locked"].map(|name| config_map(name, "1"))));
    let hold = holding(&stack, Some("held"), "1h").send().expect(201);
    ["edited", "held"].iter().for_each(|name| edit_value(&stack, name, "2"));
    ["ConfigMap/deleted", "ConfigMap/again"].iter().for_each(|object| remove(&stack, object));
    stack.kubectl("create configmap again --from-literal value=theirs");
    stack.edit("ConfigMap/extended", "kubectl-edit", json!({"data": {"debug": "on"}}));
    let locked = stack.edit("ConfigMap/locked", "kubectl-edit", json!({"data": {"value": "2"}, "immutable": true}));
    stack.drift();

    stack.configure(json!({"allow": ["replace", "adopt"], "requireApprovals": 1}));
    heal_after(&stack, "1s");
    let left = [
        "modified ConfigMap/extended",
        "modified ConfigMap/held",
        "modified ConfigMap/locked",
        "recreated ConfigMap/again",
    ];
    await_drift(&stack, &left);
    await_note(&stack, "ConfigMap/locked", "for a person to decide");
    assert_eq!(["edited", "deleted", "held", "again"].map(|name| live_value(&stack, name)), ["1", "1", "2", "theirs"]);
    assert_eq!(stack.live("ConfigMap/locked")["metadata"]["uid"], locked["metadata"]["uid"]);
    assert_within(
        "the revision",
        &json!({"appliedBy": "healer", "via": "self-heal"}),
        &stack.read("/revisions/current"),
    );
    assert_eq!([&off, &patient].map(|stack| live_value(stack, "edited")), ["2", "2"]);
    assert_eq!(column(&stack.read("/plans?status=pending"), "id"), [""; 0], "self-heal fills the review inbox");

    lift(&stack, &hold);
    eventually_eq(|| live_value(&stack, "held"), "1");
}

#[test]
fn it_backs_off_from_another_writer_and_stops_with_its_token() {
    let app = TestApp::start();
    let stack = app.stack("contested");
    stack.deploy(json!([config_map("fought", "1"), config_map("later", "1")]));
    stack.configuring(json!({"selfHeal": {"after": "1s", "token": "healer"}})).send().problem(400, "bad-request");
    token_with_role(&app, "healer", "apply");
    heal_after(&stack, "0s");
    let undo = || stack.edit("ConfigMap/fought", "rival", json!({"data": {"value": "theirs"}}));
    for _ in 0..3 {
        undo();
        eventually_eq(|| live_value(&stack, "fought"), "1");
    }
    undo();
    await_note(&stack, "ConfigMap/fought", "Another writer has undone self-heal 3 times");
    assert_eq!(column(&app.get("/v1/audit?action=self-heal-backed-off").send().expect(200), "stack"), [&*stack.name]);

    app.delete("/v1/tokens/healer").send().expect(204);
    edit_value(&stack, "later", "2");
    await_note(&stack, "ConfigMap/later", "The token healer does not exist");
    assert_eq!(live_value(&stack, "later"), "2");
}
