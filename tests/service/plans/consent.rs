//! Nothing is taken, undone or destroyed unasked. The case folders cover when each consent is
//! required; these cover how it is given, and what takes more than one stack or tool.

use super::observed;
use crate::support::*;

#[test]
fn a_consent_for_one_object_covers_no_other() {
    let (proxy, app) = observed();
    let stack = app.stack("one");
    stack.deploy(json!([job("migrate", "job:1"), job("seed", "job:1"), config_map("settings", "1")]));
    let manifests = json!([job("migrate", "job:2"), job("seed", "job:2"), config_map("settings", "2")]);
    let plan = stack.plan(&manifests);
    assert_eq!(requires(&plan), ["replace Job/migrate", "replace Job/seed"]);

    proxy.clear();
    for given in
        ["replace:Job/migrate", "replace:Job/migrate,overwrite:Job/seed", "replace:Job/migrate,replace:Pod/seed"]
    {
        let problem = app.apply(&plan).allow(given).send().problem(409, "consent-required");
        assert_eq!((requires(&problem), &problem["plan"]), (vec!["replace Job/seed".to_owned()], &plan["id"]));
    }
    assert_eq!(proxy.writes(), [""; 0]);

    let old = stack.live("Job/seed");
    stack.apply(&plan, "replace:Job/migrate,replace:Job/seed");
    assert_ne!(stack.live("Job/seed")["metadata"]["uid"], old["metadata"]["uid"]);
    stack.assert_quiet(&manifests);
}

#[test]
fn a_misspelt_consent_is_a_400_that_lists_the_real_ones() {
    let app = TestApp::start();
    let stack = app.stack("misspelt");
    let plan = stack.plan(config_map("settings", "1"));
    assert_contains(app.apply(&plan).allow("overwite").send().problem(400, "bad-request"), "overwrite");
    app.apply(&plan).allow("replace:").send().problem(400, "bad-request");
    assert_eq!(stack.live("ConfigMap/settings"), Value::Null);
}

#[test]
fn a_refused_one_call_apply_leaves_a_plan_to_review_and_apply() {
    let app = TestApp::start();
    let stack = app.stack("one-call");
    stack.kubectl("create configmap settings --from-literal=value=1");
    let problem = stack.applying(config_map("settings", "1")).send().problem(409, "consent-required");

    let plan = app.show(&json!({"id": problem["plan"]})).send().expect(200);
    assert_eq!(changes(&plan), ["update ConfigMap/settings"]);
    assert_eq!((&plan["changes"][0]["adopted"], paths(&plan["changes"][0]).len()), (&json!(true), 0));
    stack.apply(&plan, "adopt");
    stack.assert_quiet(config_map("settings", "1"));
}

#[test]
fn settings_give_only_the_milder_consents_for_good() {
    let app = TestApp::start();
    let stack = app.stack("standing");
    for grave in ["move", "delete-data", "mass-delete"] {
        assert_contains(stack.configuring(json!({"allow": [grave]})).send().problem(400, "bad-request"), grave);
    }
    stack.configure(json!({"allow": ["overwrite"]}));
    stack.deploy(config_map("settings", "1"));
    stack.edit("ConfigMap/settings", "kubectl-edit", json!({"data": {"value": "hotfix"}}));

    let plan = stack.plan(config_map("settings", "1"));
    assert_eq!(requires(&plan), ["overwrite ConfigMap/settings"], "a plan always tells the whole truth");
    stack.apply(&plan, "");
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "1");
}

#[test]
fn an_object_moves_between_stacks_without_being_made_again() {
    let app = TestApp::start();
    let old = app.stack("old");
    let new = app.stack_in(&unique("new"), &old.namespace);
    let wider = config_map("moves", "1").with(json!({"data": {"leftover": "1"}}));
    old.deploy(json!([wider, config_map("stays", "1")]));
    let uid = old.live("ConfigMap/moves")["metadata"]["uid"].clone();

    let plan = new.plan(config_map("moves", "1"));
    assert_eq!(requires(&plan), ["move ConfigMap/moves"]);
    assert_contains(&plan["requires"], &old.name);
    app.apply(&plan).allow("adopt,overwrite").send().problem(409, "consent-required");
    new.apply(&plan, "move");
    assert_came_true(&app.cluster, &plan);
    new.assert_quiet(config_map("moves", "1"));

    let plan = old.plan(config_map("stays", "1"));
    assert_eq!(plan["summary"]["delete"], 0);
    old.apply(&plan, "");
    old.assert_quiet(config_map("stays", "1"));
    assert_eq!(Vec::from_iter(old.inventory().iter().map(label)), ["ConfigMap/stays"]);
    let live = new.live("ConfigMap/moves");
    assert_eq!((&live["metadata"]["uid"], &live["data"]), (&uid, &json!({"value": "1"})));
    assert_eq!(live["metadata"]["labels"]["kubeplan/stack"], *new.name);
}

#[test]
fn a_deletion_that_was_planned_before_a_move_does_not_happen_after_it() {
    let app = TestApp::start();
    let old = app.stack("old");
    let new = app.stack_in(&unique("new"), &old.namespace);
    old.deploy(json!([config_map("moves", "1"), config_map("stays", "1")]));
    let deletion = old.plan(config_map("stays", "1"));
    new.apply(&new.plan(config_map("moves", "1")), "move");

    let reply = app.apply(&deletion).send();
    assert!([200, 409].contains(&reply.status), "{}", reply.text);
    new.assert_quiet(config_map("moves", "1"));
}

#[test]
fn two_stacks_that_planned_the_same_object_cannot_both_have_it() {
    let app = TestApp::start();
    let first = app.stack("first");
    let second = app.stack_in(&unique("second"), &first.namespace);
    first.kubectl("create configmap wanted --from-literal=value=1");
    let plans = [&first, &second].map(|stack| stack.plan(config_map("wanted", "1")));

    first.apply(&plans[0], "adopt");
    app.apply(&plans[1]).allow("adopt").send().problem(409, "stale-plan");
    first.assert_quiet(config_map("wanted", "1"));
}

#[test]
fn adoption_takes_over_from_each_earlier_deployer_and_leaves_controllers_alone() {
    let app = TestApp::start();
    let stack = app.stack("adopts");
    let deployers = [
        ("create", "create"),
        ("client", "apply"),
        ("server", "apply --server-side"),
        ("helm", "create --field-manager=helm"),
        ("terraform", "apply --server-side --field-manager=Terraform"),
        ("flux", "apply --server-side --field-manager=kustomize-controller"),
        ("argo", "apply --server-side --field-manager=argocd-controller"),
    ];
    for (name, command) in deployers {
        let theirs = config_map(name, "1").with(json!({"data": {"dropped": "1", "later": "1"}}));
        stack.kubectl_with(&format!("{command} -f -"), theirs);
        stack.edit(&format!("ConfigMap/{name}"), "some-operator", json!({"data": {"injected": "1"}}));
    }
    let ours = |more: Value| json!(deployers.map(|(name, _)| config_map(name, "1").with(more.clone())));

    let plan = stack.plan(ours(json!({"data": {"later": "1"}})));
    assert_eq!(requires(&plan), sorted(deployers.map(|(name, _)| format!("adopt ConfigMap/{name}"))));
    for change in items(&plan["changes"]) {
        assert!(paths(change).contains(&".data.dropped".to_owned()), "{change:#}");
    }
    stack.apply(&plan, "adopt");
    assert_came_true(&app.cluster, &plan);

    stack.deploy(ours(json!({})));
    for (name, _) in deployers {
        assert_eq!(stack.live(&format!("ConfigMap/{name}"))["data"], json!({"value": "1", "injected": "1"}), "{name}");
    }
    stack.assert_quiet(ours(json!({})));
}

#[test]
fn forgetting_a_stack_touches_no_object_and_frees_them_for_adoption() {
    let (proxy, app) = observed();
    let stack = app.stack("forgotten");
    stack.deploy(config_map("settings", "1"));
    proxy.clear();
    assert!(app.delete(&stack.path("")).send().status < 300);
    app.get(&stack.path("")).send().problem(404, "not-found");
    assert_eq!(proxy.writes(), [""; 0]);

    let heir = app.stack_in(&unique("heir"), &stack.namespace);
    assert_eq!(requires(&heir.plan(config_map("settings", "1"))), ["adopt ConfigMap/settings"]);
}
