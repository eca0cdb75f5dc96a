//! A Namespace or a CRD takes along only what its plan named, and nothing that is another's.

use crate::support::*;

#[test]
fn consent_to_delete_a_namespace_does_not_cover_what_is_put_there_later() {
    let app = TestApp::start();
    let name = unique("doomed");
    let stack = app.stack_in(&name, &name);
    stack.deploy(json!([namespace(&name), config_map("own", "1")]));
    stack.kubectl("create configmap known");
    stack.kubectl("create configmap passing");
    let destroy = || app.post(&stack.path("/plans?destroy=true")).send().expect(201);
    let plan = destroy();

    stack.kubectl("create secret generic later");
    assert_contains(app.apply(&plan).allow("delete-data").send().problem(409, "stale-plan"), "later");
    assert!(stack.live("ConfigMap/own").is_object());

    // Less to lose is no reason to refuse.
    let plan = destroy();
    stack.kubectl("delete configmap passing");
    stack.apply(&plan, "delete-data");
}

#[test]
fn a_crd_is_not_replaced_while_it_holds_another_stacks_objects() {
    let app = TestApp::start();
    let (platform, team) = (app.stack("platform"), app.stack("team"));
    let group = format!("{}.example", platform.name);
    platform.deploy(widget_crd(&group));
    let rescoped = widget_crd(&group).with(json!({"spec": {"scope": "Cluster"}}));
    let plan = platform.plan(&rescoped);
    assert_eq!(changes(&plan), [format!("replace CustomResourceDefinition/widgets.{group}")]);
    eventually_eq(|| team.applying(widget(&group, "main", json!({}))).send().status, 200);

    let stale = app.apply(&plan).allow("replace,delete-data").send().problem(409, "stale-plan");
    assert_contains(stale, "another stack");
    assert_contains(platform.planning(&rescoped).send().problem(422, "invalid-manifest"), "another stack");
    assert_eq!(team.drift()["status"], "in-sync");
}
