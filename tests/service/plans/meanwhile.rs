//! What happens between a plan and its apply, or while an apply waits, never costs data unasked.

use crate::support::*;

fn annotated(mut object: Value, name: &str, value: &str) -> Value {
    object["metadata"]["annotations"] = json!({name: value});
    object
}

/// Starts an apply that writes its first wave and then waits for a Deployment that no kubelet runs.
fn start_waiting(stack: &Stack<'_>, first: Value, consents: &str) -> String {
    let manifests =
        json!([first, deployment("slow", "web:1"), annotated(config_map("late", "1"), "kubeplan/wave", "1")]);
    let apply = stack.applying(manifests).allow(consents).header("Prefer", "respond-async").send().expect(202);
    eventually("the first wave is written", || !stack.live("Deployment/slow").is_null());
    format!("/v1/applies/{}", text(&apply["id"]))
}

fn finish_rollout(stack: &Stack<'_>) {
    let scale = json!({"spec": {"replicas": 0}});
    stack.edit("Deployment/slow", "tester", scale);
}

#[test]
fn an_object_that_a_running_apply_has_taken_is_neither_deleted_nor_adopted() {
    let app = TestApp::start();
    let old = app.stack("old");
    old.deploy(json!([config_map("shared", "1"), config_map("own", "1")]));
    let [new, third] = ["new", "third"].map(|prefix| app.stack_in(&unique(prefix), &old.namespace));
    let running = start_waiting(&new, config_map("shared", "1"), "move");

    assert_eq!(changes(&old.plan(config_map("own", "1"))), ["release ConfigMap/shared"]);
    third.planning(deployment("slow", "web:1")).send().problem(409, "conflict");
    app.post(&format!("{running}/cancel")).send().expect(200);
    assert_eq!(requires(&third.plan(deployment("slow", "web:1"))), ["move Deployment/slow"]);
}

#[test]
fn a_freeze_stops_an_apply_before_its_next_wave() {
    let app = TestApp::start();
    let stack = app.stack("freeze");
    let running = start_waiting(&stack, config_map("early", "1"), "");
    app.post(&stack.path("/holds")).json(json!({"reason": "an incident"})).send().expect(201);
    finish_rollout(&stack);

    eventually_eq(|| app.get(&running).send().expect(200)["status"].clone(), "failed");
    assert_contains(&app.get(&running).send().expect(200)["error"], "an incident");
    assert_eq!(stack.live("ConfigMap/late"), Value::Null);
}

#[test]
fn a_queued_apply_does_not_outlive_its_token() {
    let app = TestApp::start();
    let stack = app.stack("revoked");
    let running = start_waiting(&stack, config_map("early", "1"), "");
    let token =
        app.post("/v1/tokens").json(json!({"name": "ci", "role": "apply", "unrestricted": true})).send().expect(201);
    let queued =
        stack.applying(config_map("queued", "1")).token(text(&token["token"])).header("Prefer", "respond-async");
    let queued = format!("/v1/applies/{}", text(&queued.send().expect(202)["id"]));
    assert_eq!(app.delete("/v1/tokens/ci").send().status, 204);
    app.post(&format!("{running}/cancel")).send().expect(200);

    eventually_eq(|| app.get(&queued).send().expect(200)["error"]["code"].clone(), "unauthenticated");
    assert_eq!(stack.live("ConfigMap/queued"), Value::Null);
}

#[test]
fn an_edit_made_while_the_service_was_down_is_drift_after_recovery() {
    let app = TestApp::start();
    let stack = app.stack("downtime");
    start_waiting(&stack, config_map("early", "1"), "");
    app.kill();
    stack.edit("ConfigMap/early", "script", json!({"data": {"value": "2"}}));
    app.restart();

    eventually_eq(|| drifted(&stack.read("/drift")), ["modified ConfigMap/early"]);
    assert!(
        requires(&stack.plan(json!([config_map("early", "1"), deployment("slow", "web:1")])))
            .contains(&"overwrite ConfigMap/early".to_owned())
    );
}

#[test]
fn a_claim_that_appears_after_the_plan_makes_it_stale() {
    let app = TestApp::start();
    let stack = app.stack("claims");
    stack.deploy(json!([config_map("database", "1"), config_map("other", "1")]));
    let plan = stack.plan(config_map("other", "1"));
    assert_eq!(requires(&plan), [""; 0]);
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "database", "uid": stack.live("ConfigMap/database")["metadata"]["uid"]});
    let mut claim = manifest("v1", "PersistentVolumeClaim", "data");
    claim["metadata"]["ownerReferences"] = json!([owner]);
    claim["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    stack.kubectl_with("create -f -", claim);

    assert_contains(app.apply(&plan).send().problem(409, "stale-plan"), "PersistentVolumeClaim");
    assert_eq!(requires(&stack.plan(config_map("other", "1"))), ["delete-data ConfigMap/database"]);
}

#[test]
fn a_hand_edit_to_a_helm_hook_needs_consent_to_undo() {
    let app = TestApp::start();
    let stack = app.stack("hook");
    let hook = annotated(config_map("setup", "1"), "helm.sh/hook", "pre-install");
    stack.deploy(&hook);
    stack.edit("ConfigMap/setup", "kubectl-edit", json!({"data": {"value": "fixed"}}));

    let plan = stack.plan(&hook);
    assert_eq!(
        (changes(&plan), requires(&plan)),
        (vec!["update ConfigMap/setup".to_owned()], vec!["overwrite ConfigMap/setup".to_owned()])
    );
}

#[test]
fn a_write_is_put_down_to_the_latest_interrupted_apply() {
    let app = TestApp::start();
    let stack = app.stack("twice");
    // The first never reaches `late`; the second makes it, with another value.
    start_waiting(&stack, config_map("early", "1"), "");
    app.kill();
    app.restart();
    let manifests = json!([config_map("early", "1"), deployment("slow", "web:1"), config_map("late", "2")]);
    stack.applying(&manifests).query("wait", true).header("Prefer", "respond-async").send().expect(202);
    eventually("the second apply has written", || !stack.live("ConfigMap/late").is_null());
    app.kill();
    app.restart();

    assert_eq!(changes(&stack.plan(&manifests)), [""; 0]);
    assert_eq!(drifted(&stack.drift()), [""; 0]);
}
