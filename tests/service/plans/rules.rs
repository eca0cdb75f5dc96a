//! The `ignore` and `sensitive` rules in a stack's settings. A canary in any reply, log line or
//! stored file fails a test as it ends.

use crate::{
    applies::{await_end, detach},
    support::*,
};

fn replicas_ignored() -> Value {
    json!({"ignore": [{"kind": "Deployment", "name": "web", "path": ".spec.replicas"}]})
}

#[test]
fn an_ignored_field_is_no_drift_and_survives_an_update() {
    let app = TestApp::start();
    let stack = app.stack("ignore");
    let manifests = |image| json!([deployment("web", image), deployment("other", "web:1")]);
    stack.configure(replicas_ignored());
    stack.deploy(manifests("web:1"));
    assert_eq!(stack.live("Deployment/web")["spec"]["replicas"], 1, "a new object gets the manifest's value");

    stack.kubectl("scale deployment web other --replicas=3");
    assert_eq!(drifted(&stack.drift()), ["modified Deployment/other"]);
    let plan = stack.plan(manifests("web:2"));
    assert_eq!(paths(about(&plan["changes"], "Deployment/web")), [IMAGE]);
    assert_eq!(requires(&plan), ["overwrite Deployment/other"]);

    stack.kubectl("scale deployment web --replicas=2");
    stack.apply(&plan, "overwrite");
    assert_eq!(stack.live("Deployment/web")["spec"]["replicas"], 2, "the value at the time of the write is kept");
    stack.assert_quiet(manifests("web:2"));
}

#[test]
fn an_ignored_field_keeps_its_value_at_adoption() {
    let app = TestApp::start();
    let stack = app.stack("ignore-adopt");
    stack.kubectl_with("apply -f -", deployment("web", "web:1").with(json!({"spec": {"replicas": 3}})));
    stack.configure(replicas_ignored());
    stack.apply(&stack.plan(deployment("web", "web:1")), "adopt");
    assert_eq!(stack.live("Deployment/web")["spec"]["replicas"], 3);
    stack.assert_quiet(deployment("web", "web:1"));
}

#[test]
fn without_its_rule_an_ignored_edit_is_restored() {
    let app = TestApp::start();
    let stack = app.stack("unignore");
    stack.configure(json!({"ignore": [{"path": ".spec.template.spec.containers[*].image"}]}));
    stack.deploy(deployment("web", "web:1"));
    stack.kubectl("set image deployment/web app=web:auto");
    let annotated = deployment("web", "web:1").annotated("note", "new");
    stack.deploy(&annotated);
    assert_eq!(value_at(&stack.live("Deployment/web"), IMAGE).unwrap(), "web:auto");

    stack.configure(json!({"ignore": null}));
    let plan = stack.plan(&annotated);
    assert_eq!(paths(about(&plan["changes"], "Deployment/web")), [IMAGE]);
    stack.apply(&plan, "overwrite");
    assert_eq!(value_at(&stack.live("Deployment/web"), IMAGE).unwrap(), "web:1");
}

#[test]
fn a_rule_that_cannot_work_is_refused() {
    let app = TestApp::start();
    let stack = app.stack("bad-rule");
    let patches = [
        json!({"ignore": [{"path": ".spec.ports[port"}]}),
        json!({"ignore": [{"path": ".metadata.name"}]}),
        json!({"ignore": [{"kind": "Deployment"}]}),
        json!({"sensitive": [{"knid": "ConfigMap", "path": ".data"}]}),
        json!({"ingore": []}),
    ];
    for patch in patches {
        stack.configuring(patch).send().problem(400, "bad-request");
    }
}

/// Reads everything that the stack has stored, in every form, for the canary scan.
fn read_everything(stack: &Stack, plan: &Value) {
    for form in ["application/json", "text/plain", "text/markdown"] {
        stack.app.show(plan).accept(form).send().expect_text(200);
    }
    for route in ["/objects", "/objects?revision=1", "/revisions", "/plans", "/applies", "/drift/events", "/drift"] {
        stack.read(route);
    }
    stack.app.get(&stack.path("/drift?fresh=true")).accept("text/plain").send().expect_text(200);
    stack.app.get("/metrics").send().expect_text(200);
    stack.app.assert_no_secret_leaked();
}

#[test]
fn a_sensitive_rule_masks_plans_snapshots_and_drift() {
    let app = TestApp::start();
    let stack = app.stack("sensitive");
    let group = format!("{}.example", stack.name);
    let manifests = |spec| json!([widget_crd(&group), widget(&group, "db", spec)]);
    stack.configure(json!({"sensitive": [{"kind": "Widget", "path": ".spec.values.auth"}]}));
    stack.deploy(manifests(json!({"size": 1})));

    let plan = stack.plan(manifests(json!({"size": 1, "values": {"auth": {"password": "CANARY-1"}, "port": 5432}})));
    assert_contains(&plan["changes"], "5432");
    stack.apply(&plan, "");
    read_everything(&stack, &plan);

    let plan = stack.plan(manifests(json!({"size": 1, "values": {"auth": {"password": "CANARY-2"}, "port": 5432}})));
    let field = &about(&plan["changes"], "Widget/db")["fields"][0];
    assert_eq!((&field["sensitive"], field.get("before"), field.get("after")), (&json!(true), None, None));
    stack.apply(&plan, "");

    stack.kubectl(&format!(
        r#"patch widgets.{group} db --type=merge -p '{{"spec":{{"values":{{"auth":{{"password":"CANARY-3"}}}}}}}}'"#
    ));
    assert_eq!(about(&stack.drift()["objects"], "Widget/db")["fields"][0]["sensitive"], true);
    read_everything(&stack, &plan);
    read_everything(&stack, &stack.plan(widget_crd(&group)));
}

#[test]
fn a_new_sensitive_rule_masks_what_was_stored_before_it() {
    let app = TestApp::start();
    let stack = app.stack("later");
    let plan = stack.plan(config_map("settings", "shown-at-first"));
    assert_contains(&plan, "shown-at-first");
    stack.apply(&plan, "");

    stack.configure(json!({"sensitive": [{"kind": "ConfigMap", "path": ".data.value"}]}));
    assert_eq!(app.show(&plan).send().expect(200)["changes"][0]["after"]["data"]["value"], "(sensitive)");
    assert_eq!(stack.inventory()[0]["snapshot"]["data"]["value"], "(sensitive)");
}

#[test]
fn a_new_sensitive_rule_reaches_the_errors_of_earlier_applies() {
    let app = TestApp::start();
    let stack = app.stack("errors");
    let host = |name| {
        manifest("v1", "Service", name)
            .with(json!({"spec": {"type": "ExternalName", "externalName": format!("{name} host")}}))
    };
    let failed = detach(stack.applying(json!([host("private"), host("public")])));
    assert_contains(await_end(&app, &failed, "failed"), "private host");

    stack.configure(json!({"sensitive": [{"name": "private", "path": ".spec.externalName"}]}));
    for path in [failed, stack.path("/applies")] {
        let shown = app.get(&path).send().expect_text(200);
        assert!(shown.contains("public host") && !shown.contains("private host"), "{shown}");
    }
}

#[test]
fn a_guard_that_is_misspelt_is_warned_of_and_a_plural_is_no_slip() {
    let app = TestApp::start();
    let stack = app.stack("slips");
    stack.configure(json!({
        "sensitive": [{"kind": "configmaps", "path": ".data.value"}, {"kind": "Secret", "group": "v1", "path": ".type"}],
        "ignore": [{"kind": "Deploymnt", "path": ".spec.replicas"}, {"kind": "Job", "path": ".spec.suspend"}],
    }));
    let annotated = |name, key, value| config_map(name, "CANARY").annotated(key, value);
    let plan = stack.plan(json!([
        annotated("value", "kubeplan/prune", "no"),
        annotated("key", "kubeplan/prun", "false"),
        annotated("right", "kubeplan/prune", "False"),
    ]));
    assert_eq!(warnings(&plan), ["no-effect", "no-effect", "no-effect ConfigMap/key", "no-effect ConfigMap/value"]);
    assert_contains(&plan["warnings"], "Did you mean Deployment");
}

#[test]
fn the_servers_complaint_about_a_sensitive_value_does_not_repeat_it() {
    let app = TestApp::start();
    let stack = app.stack("complaint");
    stack.configure(json!({"sensitive": [{"kind": "Service", "path": ".spec.externalName"}]}));
    let spec = json!({"type": "ExternalName", "externalName": "CANARY is no host name"});
    let refused = stack.planning(manifest("v1", "Service", "db").with(json!({"spec": spec}))).send();
    assert_eq!(refused.problem(422, "invalid-manifest")["errors"][0]["path"], ".spec.externalName");
    app.assert_no_secret_leaked();
}

#[test]
fn a_secrets_keys_show_and_its_values_never_do() {
    let app = TestApp::start();
    let stack = app.stack("keys");
    let login = |data: Value| manifest("v1", "Secret", "login").with(json!({"stringData": data}));
    stack.deploy(login(json!({"same": "CANARY-0", "changed": "CANARY-1", "removed": "CANARY-2"})));
    let plan = stack.plan(login(json!({"same": "CANARY-0", "changed": "CANARY-3", "added": "CANARY-4"})));
    let masked = |path, op| json!({"path": path, "op": op, "cause": "manifest", "sensitive": true});
    let wanted = [masked(".data.added", "add"), masked(".data.changed", "change"), masked(".data.removed", "remove")];
    assert_eq!(plan["changes"][0]["fields"], json!(wanted));
    stack.apply(&plan, "");

    let edit = json!({"stringData": {"same": "CANARY-5"}, "metadata": {"annotations": {"copy": "CANARY-5"}}});
    stack.edit("Secret/login", "kubectl-edit", edit);
    assert_eq!(paths(&stack.drift()["objects"][0]), [".data.same", ".metadata.annotations.copy"]);
    read_everything(&stack, &plan);
}
