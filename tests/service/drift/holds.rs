//! Holds keep plans off a hot-fix, and freeze a stack.

use super::*;

pub fn holding(stack: &Stack, name: Option<&str>, ttl: &str) -> Request {
    let object = name.map(|name| json!({"kind": "ConfigMap", "name": name}));
    stack
        .app
        .post(&stack.path("/holds"))
        .json(json!({"reason": "incident 7", "ttl": ttl}).with(json!({"object": object})))
}

pub fn lift(stack: &Stack, hold: &Value) {
    stack.app.delete(&stack.path(&format!("/holds/{}", text(&hold["id"])))).send().expect(204);
}

#[test]
fn a_held_object_is_neither_changed_nor_deleted_until_the_hold_is_lifted() {
    let app = TestApp::start();
    let stack = app.stack("held");
    let manifests = |value| json!([config_map("fixed", value), config_map("other", value)]);
    stack.deploy(manifests("1"));
    edit_value(&stack, "fixed", "hot");
    let earlier = stack.plan(manifests("2"));
    let hold = holding(&stack, Some("fixed"), "12h").send().expect(201);
    assert_eq!(stack.read("/holds")["items"], json!([hold]));
    assert_contains(&app.apply(&earlier).allow("overwrite").send().problem(409, "held")["detail"], "incident 7");

    for submission in [manifests("2"), config_map("other", "3")] {
        let plan = stack.plan(submission);
        assert_eq!(changes(&plan), ["update ConfigMap/other"]);
        assert_eq!(warnings(&plan), ["held ConfigMap/fixed"]);
        stack.apply(&plan, "");
        assert_eq!(live_value(&stack, "fixed"), "hot");
    }
    let held = &await_drift(&stack, &["modified ConfigMap/fixed"])["objects"][0];
    assert_eq!((&held["held"], &held["hold"]), (&json!(true), &hold));

    lift(&stack, &hold);
    stack.applying(manifests("4")).allow("overwrite").send().expect(200);
    assert_eq!(live_value(&stack, "fixed"), "4");
}

#[test]
fn a_freeze_stops_every_apply_and_a_hold_expires() {
    let app = TestApp::start();
    let stack = app.stack("frozen");
    stack.deploy(config_map("settings", "1"));
    holding(&stack, Some("nothing"), "1h").send().problem(404, "not-found");
    holding(&stack, None, "0s").send().problem(400, "bad-request");

    let freeze = holding(&stack, None, "1h").send().expect(201);
    let plan = stack.plan(config_map("settings", "2"));
    assert_eq!(warnings(&plan), ["held"]);
    app.apply(&plan).send().problem(409, "held");
    app.post(&stack.path("/applies?destroy=true")).send().problem(409, "held");
    assert_eq!(live_value(&stack, "settings"), "1");

    holding(&stack, None, "1s").send().expect(201);
    lift(&stack, &freeze);
    eventually_eq(|| stack.read("/holds")["items"].clone(), json!([]));
    stack.apply(&plan, "");
}
