//! `wait=true` and waves. There is no kubelet, so the tests write the status of pods themselves.

use super::*;

/// Gives a status to the pod that has this label, once a controller has made it.
fn run_pod(stack: &Stack, selector: &str, status: Value) {
    let pods = stack.app.cluster.request("GET", &format!("/api/v1/namespaces/{}/pods", stack.namespace));
    let pod = eventually_ok(|| {
        let list = pods.clone().query("labelSelector", selector).send().expect(200);
        items(&list["items"]).first().cloned().ok_or(format!("no pod has {selector}"))
    });
    stack.set_status(&format!("Pod/{}", text(&pod["metadata"]["name"])), status);
}

fn running() -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
}

fn ready_objects(apply: &Value) -> Vec<String> {
    sorted(items(&apply["results"]).iter().filter(|result| result["ready"] == true).map(label))
}

fn why_not_ready<'p>(problem: &'p Value, object: &str) -> &'p str {
    text(&about(&problem["apply"]["results"], object)["message"])
}

#[test]
fn built_in_kinds_are_waited_for_and_deletions_come_only_then() {
    let app = TestApp::start();
    let stack = app.stack("ready");
    stack.deploy(config_map("old", "1"));
    let database = deployment("db", "db:1").with(json!({"kind": "StatefulSet"}));
    let agent = deployment("agent", "agent:1").with(json!({"kind": "DaemonSet", "spec": {"replicas": null}}));
    let size = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": stack.name});
    let claim = manifest("v1", "PersistentVolumeClaim", "data")
        .with(json!({"spec": size.clone().with(json!({"resources": {"requests": {"storage": "1Gi"}}}))}));
    let manifests =
        json!([deployment("web", "web:1"), database, agent, job("migrate", "m:1"), claim, service("web", 80)]);
    let path = detach(stack.applying(manifests).query("wait", true));
    let ready = || ready_objects(&app.get(&path).send().expect(200));
    eventually_eq(ready, ["DaemonSet/agent", "Service/web"]);

    run_pod(&stack, "app=web", running());
    run_pod(&stack, "app=db", running());
    let backing = json!({"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}, "claimRef": {"namespace": stack.namespace, "name": "data"}});
    let volume = manifest("v1", "PersistentVolume", &stack.name).with(json!({"spec": size.with(backing)}));
    app.cluster.request("POST", "/api/v1/persistentvolumes").json(volume).send().expect(201);
    eventually_eq(
        ready,
        ["DaemonSet/agent", "Deployment/web", "PersistentVolumeClaim/data", "Service/web", "StatefulSet/db"],
    );
    assert!(stack.live("ConfigMap/old").is_object());

    run_pod(&stack, "job-name=migrate", json!({"phase": "Succeeded"}));
    assert_eq!(ready_objects(&await_end(&app, &path, "succeeded")).len(), 6);
    assert_eq!(stack.live("ConfigMap/old"), Value::Null);
}

#[test]
fn a_definite_failure_ends_the_wait_early_and_deletes_nothing() {
    let app = TestApp::start();
    let stack = app.stack("doomed");
    stack.deploy(config_map("old", "1"));
    let manifests =
        json!([job("migrate", "m:1").with(json!({"spec": {"backoffLimit": 0}})), deployment("web", "web:1")]);
    let path = detach(stack.applying(&manifests).query("wait", true).query("timeout", "1h"));
    run_pod(&stack, "job-name=migrate", json!({"phase": "Failed"}));

    let apply = await_end(&app, &path, "failed");
    assert_contains(&apply["error"]["detail"], "migrate will not become ready");
    assert_contains(&about(&apply["results"], "Job/migrate")["message"], "BackoffLimitExceeded");
    assert_eq!(outcomes(&apply), ["done Deployment/web", "done Job/migrate", "skipped ConfigMap/old"]);
    assert_eq!(changes(&stack.plan(manifests)), ["delete ConfigMap/old"]);
    assert_eq!(stack.read("/revisions/2")["outcome"], "partial");
    app.post(&stack.path("/plans?revision=2")).send().problem(400, "bad-request");
}

#[test]
fn a_timeout_names_the_object_its_pods_trouble_and_its_events() {
    let app = TestApp::start();
    let stack = app.stack("late");
    stack.deploy(deployment("web", "web:typo"));
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    let container =
        json!({"name": "app", "image": "web:typo", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
    run_pod(&stack, "app=web", json!({"containerStatuses": [container]}));
    eventually("there is an event", || stack.kubectl("get events").contains("ScalingReplicaSet"));

    // It is unchanged, and must count all the same, or trying again would turn red into green.
    let late = stack.applying(deployment("web", "web:typo")).query("wait", true).query("timeout", "2s").send();
    let problem = late.problem(422, "apply-failed");
    assert_contains(&problem["detail"], "web was not ready in time");
    for part in ["ImagePullBackOff: no such image", "Recent events: ScalingReplicaSet"] {
        assert_contains(why_not_ready(&problem, "Deployment/web"), part);
    }
    assert_eq!(about(&problem["apply"]["results"], "Deployment/web")["ready"], false);
}

#[test]
fn a_custom_resource_is_ready_by_a_condition_about_its_present_generation() {
    let app = TestApp::start();
    let stack = app.stack("custom");
    let group = format!("{}.example", stack.name);
    let manifests = |size| json!([widget_crd(&group), widget(&group, "main", json!({"size": size}))]);
    let report = |generation: u32| {
        let status = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": generation}]});
        app.cluster.patch(
            &manifests(0)[1].clone().in_namespace(&stack.namespace),
            "/status",
            "operator",
            json!({"status": status}),
        );
    };
    stack.applying(manifests(1)).query("wait", true).send().expect(200);
    report(1);
    let behind = stack.applying(manifests(2)).query("wait", true).query("timeout", "2s").send();
    assert_contains(why_not_ready(&behind.problem(422, "apply-failed"), "Widget/main"), "has not seen this version");

    let path = detach(stack.applying(manifests(3)).query("wait", true));
    await_outcomes(&app, &path, &["done Widget/main"]);
    report(3);
    assert_eq!(ready_objects(&await_end(&app, &path, "succeeded")), ["Widget/main"]);
}

#[test]
fn a_wave_begins_only_when_the_one_before_is_ready() {
    let app = TestApp::start();
    let stack = app.stack("waves");
    let wave = |name, number| config_map(name, "1").annotated("kubeplan/wave", number);
    let manifests = json!([wave("after", "10"), gate(&stack).annotated("kubeplan/wave", "2"), wave("before", "-1")]);
    let late = stack.applying(&manifests).query("timeout", "2s").send().problem(422, "apply-failed");
    assert_contains(why_not_ready(&late, "ConfigMap/gate"), r#".data.open is not "yes""#);
    assert_eq!(outcomes(&late["apply"]), ["done ConfigMap/before", "done ConfigMap/gate", "skipped ConfigMap/after"]);

    let path = detach(stack.applying(&manifests));
    await_outcomes(&app, &path, &["pending ConfigMap/after"]);
    assert_eq!(stack.live("ConfigMap/after"), Value::Null);
    open_gate(&stack);
    await_end(&app, &path, "succeeded");
    stack.assert_quiet(manifests);
}
