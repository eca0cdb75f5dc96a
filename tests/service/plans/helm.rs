//! The output of `helm template` means what it means to Helm.

use super::observed;
use crate::support::*;

fn hook(manifest: Value, events: &str, weight: &str) -> Value {
    manifest.annotated("helm.sh/hook", events).annotated("helm.sh/hook-weight", weight)
}

#[test]
fn hooks_run_around_the_rest_by_weight() {
    let (proxy, app) = observed();
    let stack = app.stack("hooks");
    let manifests = json!([
        hook(config_map("after", "1"), "post-install,post-upgrade", "-100"),
        config_map("main", "1"),
        hook(config_map("second", "1"), "pre-install,pre-upgrade", "10"),
        hook(config_map("first", "1"), "pre-install", "2"),
        hook(config_map("smoke", "1"), "test", "0"),
        hook(config_map("undo", "1"), "pre-rollback", "0"),
    ]);
    let plan = stack.plan(&manifests);
    assert_eq!(warnings(&plan), ["hook-skipped ConfigMap/smoke", "hook-skipped ConfigMap/undo"]);
    stack.apply(&plan, "");
    assert_eq!(proxy.writes(), ["first", "second", "main", "after"].map(|name| format!("PATCH configmaps/{name}")));
    stack.assert_quiet(&manifests);
}

/// Finishes the Job with this image, as its pod would have.
fn complete(stack: &Stack, image: &str) {
    let pod = eventually_ok(|| {
        let pods = stack.app.cluster.read(&format!("/api/v1/namespaces/{}/pods", stack.namespace)).unwrap();
        let pod = items(&pods["items"]).iter().find(|pod| pod["spec"]["containers"][0]["image"] == image);
        pod.map(|pod| format!("Pod/{}", text(&pod["metadata"]["name"]))).ok_or("the Job has no pod")
    });
    stack.set_status(&pod, json!({"phase": "Succeeded"}));
}

#[test]
fn a_changed_hook_is_made_again_without_consent_and_finishes_before_the_rest() {
    let app = TestApp::start();
    let stack = app.stack("migrates");
    let manifests =
        |image| json!([hook(job("migrate", image), "pre-install,pre-upgrade", "0"), config_map("main", image)]);
    for (image, action) in [("job:1", "create"), ("job:2", "replace")] {
        let plan = stack.plan(manifests(image));
        assert_eq!(about(&plan["changes"], "Job/migrate")["action"], action);
        assert_eq!(requires(&plan), [""; 0]);
        std::thread::scope(|scope| {
            scope.spawn(|| stack.apply(&plan, ""));
            eventually("the hook runs", || value_at(&stack.live("Job/migrate"), IMAGE) == Some(&json!(image)));
            assert_ne!(stack.live("ConfigMap/main")["data"]["value"], image);
            complete(&stack, image);
        });
        assert_eq!(stack.live("ConfigMap/main")["data"]["value"], image);
        stack.assert_quiet(manifests(image));
    }
}

#[test]
fn a_claim_that_is_a_hook_is_still_not_replaced_unasked() {
    let app = TestApp::start();
    let stack = app.stack("hook-claim");
    let claim = |mode: &str| {
        let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        hook(manifest("v1", "PersistentVolumeClaim", "data").with(json!({"spec": spec})), "post-install", "0")
    };
    stack.deploy(claim("ReadWriteOnce"));
    let plan = stack.plan(claim("ReadWriteMany"));
    assert!(requires(&plan).contains(&"delete-data PersistentVolumeClaim/data".to_owned()), "{plan:#}");
}
