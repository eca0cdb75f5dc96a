//! A plan that no longer holds is refused before the first write, and one that still holds is not.

use super::observed;
use crate::support::*;

fn shop(image: &str) -> Value {
    json!([config_map("settings", image), deployment("web", image)])
}

/// Applies the plan, which must be refused on account of `label` with no write at all.
#[track_caller]
fn assert_stale(proxy: &Proxy, stack: &Stack, plan: &Value, label: &str) -> Value {
    proxy.clear();
    let problem = stack.app.apply(plan).allow("adopt,overwrite,replace").send().problem(409, "stale-plan");
    assert_eq!(proxy.writes(), [""; 0]);
    about(&problem["changed"], label).clone()
}

#[test]
fn a_hand_edit_of_a_declared_field_makes_the_plan_stale() {
    let (proxy, app) = observed();
    let stack = app.stack("stale");
    stack.deploy(shop("web:1"));
    let plan = stack.plan(shop("web:2"));
    stack.kubectl("scale deployment web --replicas=3");

    assert_eq!(assert_stale(&proxy, &stack, &plan, "Deployment/web")["paths"], json!([".spec.replicas"]));
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "web:1");
    stack.apply(&stack.plan(shop("web:2")), "overwrite");
}

#[test]
fn a_status_update_and_a_controllers_additions_do_not() {
    let app = TestApp::start();
    let stack = app.stack("fresh");
    stack.deploy(shop("web:1"));
    let plan = stack.plan(shop("web:2"));
    stack.set_status("Deployment/web", json!({"collisionCount": 1}));
    stack.edit("Deployment/web", "some-operator", json!({"metadata": {"labels": {"seen": "yes"}}}));

    stack.apply(&plan, "");
    assert_came_true(&app.cluster, &plan);
    assert_eq!(stack.live("Deployment/web")["metadata"]["labels"]["seen"], "yes");
}

#[test]
fn an_edit_of_an_object_that_the_plan_leaves_alone_is_drift_and_not_staleness() {
    let app = TestApp::start();
    let stack = app.stack("aside");
    stack.deploy(json!([config_map("planned", "1"), config_map("aside", "1")]));
    let plan = stack.plan(json!([config_map("planned", "2"), config_map("aside", "1")]));
    stack.edit("ConfigMap/aside", "kubectl-edit", json!({"data": {"value": "hotfix"}}));

    stack.apply(&plan, "");
    assert_eq!(stack.live("ConfigMap/aside")["data"]["value"], "hotfix");
    assert_eq!(drifted(&stack.drift()), ["modified ConfigMap/aside"]);
}

#[test]
fn someone_elses_value_in_a_field_that_the_plan_adds_makes_it_stale() {
    let (proxy, app) = observed();
    let stack = app.stack("touched");
    stack.deploy(config_map("settings", "1"));
    let plan = stack.plan(config_map("settings", "1").with(json!({"data": {"new": "ours"}})));
    stack.edit("ConfigMap/settings", "some-operator", json!({"data": {"new": "theirs"}}));
    assert_eq!(assert_stale(&proxy, &stack, &plan, "ConfigMap/settings")["paths"], json!([".data.new"]));
}

#[test]
fn an_object_that_appeared_went_or_was_made_again_makes_it_stale() {
    let (proxy, app) = observed();
    let stack = app.stack("moved-on");
    let plan = stack.plan(shop("web:1"));
    stack.kubectl("create configmap settings");
    assert_stale(&proxy, &stack, &plan, "ConfigMap/settings");

    stack.apply(&stack.plan(shop("web:1")), "adopt");
    let (first, second) = (stack.plan(shop("web:2")), stack.plan(shop("web:2")));
    stack.kubectl("delete configmap settings");
    assert_stale(&proxy, &stack, &first, "ConfigMap/settings");
    stack.kubectl("create configmap settings --from-literal=value=web:1");
    assert_stale(&proxy, &stack, &second, "ConfigMap/settings");
}

#[test]
fn a_newer_revision_supersedes_the_plan() {
    let (proxy, app) = observed();
    let stack = app.stack("superseded");
    stack.deploy(config_map("a", "1"));
    let older = stack.plan(json!([config_map("a", "1"), config_map("b", "1")]));
    stack.deploy(json!([config_map("a", "1"), config_map("c", "1")]));

    proxy.clear();
    app.apply(&older).send().problem(409, "stale-plan");
    assert_eq!(app.show(&older).send().expect(200)["status"], "superseded");
    assert_eq!(proxy.writes(), [""; 0]);
}

/// Edits `ConfigMap/settings` just as the service's first write is on its way.
fn edit_during_the_write(proxy: &Proxy, stack: &Stack, patch: Value) {
    let (cluster, object) = (stack.app.cluster.clone(), stack.object("ConfigMap/settings"));
    proxy.once(Call::is_write, move || {
        cluster.patch(&object, "", "some-operator", patch);
        Fault::None
    });
}

#[test]
fn an_edit_that_lands_during_the_apply_is_not_lost() {
    let (proxy, app) = observed();
    let stack = app.stack("raced");
    stack.deploy(config_map("settings", "1"));
    let plan = stack.plan(config_map("settings", "2"));
    edit_during_the_write(&proxy, &stack, json!({"data": {"value": "hotfix"}}));

    let problem = app.apply(&plan).send().problem(422, "apply-failed");
    assert_eq!(outcomes(&problem["apply"]), ["failed ConfigMap/settings"]);
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "hotfix");
}

#[test]
fn a_harmless_edit_during_the_apply_costs_only_a_retry() {
    let (proxy, app) = observed();
    let stack = app.stack("retried");
    stack.deploy(config_map("settings", "1"));
    let plan = stack.plan(config_map("settings", "2"));
    edit_during_the_write(&proxy, &stack, json!({"data": {"theirs": "kept"}}));

    stack.apply(&plan, "");
    assert_eq!(stack.live("ConfigMap/settings")["data"], json!({"value": "2", "theirs": "kept"}));
}

#[test]
fn an_object_that_is_protected_just_as_it_is_deleted_survives() {
    let (proxy, app) = observed();
    let stack = app.stack("saved");
    stack.deploy(json!([config_map("settings", "1"), config_map("other", "1")]));
    let plan = stack.plan(config_map("other", "1"));
    edit_during_the_write(&proxy, &stack, json!({"metadata": {"annotations": {"kubeplan/prune": "false"}}}));

    let reply = app.apply(&plan).send();
    assert!(reply.status < 500, "{}", reply.text);
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "1");
}
