//! Applying a plan: once, in order, and with a snapshot of what was written.

use super::observed;
use crate::support::*;

#[test]
fn plan_apply_snapshot_and_drift_work_end_to_end() {
    let app = TestApp::start();
    let stack = app.stack("shop");
    let manifests = json!([deployment("web", "web:1"), secret("login", "CANARY-shop")]);
    let plan = stack.plan(&manifests);
    let apply = stack.apply(&plan, "");
    assert_eq!((&apply["plan"], &apply["revision"]), (&plan["id"], &json!(1)));
    assert_eq!(outcomes(&apply), ["done Deployment/web", "done Secret/login"]);
    assert_eq!(app.show(&plan).send().expect(200)["status"], "applied");

    let live = stack.live("Deployment/web");
    assert_eq!(live["metadata"]["labels"]["kubeplan/stack"], *stack.name);
    assert_contains(
        stack.kubectl("get deployment web -o yaml --show-managed-fields"),
        &format!("manager: kubeplan/{}", stack.name),
    );
    let inventory = json!(stack.inventory());
    assert_eq!(about(&inventory, "Deployment/web")["snapshot"]["metadata"]["uid"], live["metadata"]["uid"]);
    assert_eq!(about(&inventory, "Secret/login")["snapshot"]["data"], json!({"password": "(sensitive)"}));

    stack.kubectl("set image deployment/web app=web:hotfix");
    app.restart();
    let drift = stack.drift();
    assert_eq!(drifted(&drift), ["modified Deployment/web"]);
    let field = &drift["objects"][0]["fields"][0];
    let wanted =
        json!({"path": IMAGE, "op": "change", "before": "web:1", "after": "web:hotfix", "manager": "kubectl-set"});
    assert_within("the drift", &wanted, field);
    text(&field["at"]).parse::<jiff::Timestamp>().unwrap();

    stack.applying(&manifests).allow("overwrite").send().expect(200);
    stack.assert_quiet(&manifests);
}

#[test]
fn a_repeat_returns_the_same_apply_and_writes_nothing() {
    let (proxy, app) = observed();
    let stack = app.stack("repeat");
    let plan = stack.plan(config_map("settings", "1"));
    let first = stack.apply(&plan, "");
    stack.kubectl("delete configmap settings");

    assert_eq!(stack.apply(&plan, ""), first);
    app.restart();
    assert_eq!(stack.apply(&plan, ""), first);
    assert_eq!(app.get(&format!("/v1/applies/{}", text(&first["id"]))).send().expect(200), first);
    assert_eq!(proxy.writes(), ["PATCH configmaps/settings"]);
}

#[test]
fn one_plan_sent_by_many_at_once_is_applied_once() {
    let (proxy, app) = observed();
    let stack = app.stack("crowd");
    let plan = stack.plan(config_map("settings", "1"));
    let applies = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| stack.apply(&plan, ""))).map(|sender| sender.join().unwrap())
    });
    assert!(applies.iter().all(|apply| *apply == applies[0]), "{applies:#?}");
    assert_eq!(proxy.writes(), ["PATCH configmaps/settings"]);
}

#[test]
fn writes_go_in_order_and_deletions_last_in_reverse() {
    let (proxy, app) = observed();
    let name = unique("order");
    let stack = app.stack_in(&name, &name);
    let rbac = "rbac.authorization.k8s.io/v1";
    let binding = manifest(rbac, "RoleBinding", "readers").with(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": name}],
    }));
    stack.deploy(json!([deployment("web", "web:1"), binding, manifest(rbac, "Role", "reader"), namespace(&name)]));
    let created = [&format!("namespaces/{name}"), "roles/reader", "rolebindings/readers", "deployments/web"];
    assert_eq!(proxy.writes(), created.map(|target| format!("PATCH {target}")));

    proxy.clear();
    let plan = stack.plan(json!([namespace(&name), service("new", 80)]));
    let before = &about(&plan["changes"], "Deployment/web")["before"];
    assert_eq!((value_at(before, IMAGE), before.get("status")), (Some(&json!("web:1")), None));
    stack.apply(&plan, "");
    let wanted = ["PATCH services/new", "DELETE deployments/web", "DELETE rolebindings/readers", "DELETE roles/reader"];
    assert_eq!(proxy.writes(), wanted);
}

#[test]
fn only_the_inventory_says_what_is_deleted() {
    let app = TestApp::start();
    let stack = app.stack("inventory");
    stack.deploy(json!([config_map("stays", "1"), config_map("goes", "1")]));
    stack.kubectl("create configmap lookalike");
    stack.kubectl(&format!("label configmap lookalike kubeplan/stack={}", stack.name));

    let plan = stack.plan(config_map("stays", "1"));
    assert_eq!(changes(&plan), ["delete ConfigMap/goes"]);
    stack.apply(&plan, "");
    assert_eq!(stack.kubectl("get configmaps -l kubeplan/stack -o name"), "configmap/lookalike\nconfigmap/stays\n");
}

#[test]
fn a_stack_remembers_its_default_namespace() {
    let app = TestApp::start();
    let stack = app.stack("remembers");
    stack.deploy(config_map("settings", "1"));
    let plan = app.post(&stack.path("/plans")).body(config_map("settings", "2")).send().expect(201);
    assert_eq!(changes(&plan), ["update ConfigMap/settings"]);
}

#[test]
fn a_plan_that_is_never_applied_does_not_move_a_stack_to_another_namespace() {
    let app = TestApp::start();
    let stack = app.stack("stays");
    let settings = config_map(&stack.name, "1");
    app.post(&stack.path("/applies")).body(&settings).send().expect(200);
    assert_eq!(changes(&stack.plan(&settings)).len(), 2);

    assert_eq!(changes(&app.post(&stack.path("/plans")).body(&settings).send().expect(201)), [""; 0]);
}

#[test]
fn a_value_that_differs_from_the_forecast_is_a_deviation_and_no_error() {
    let app = TestApp::start();
    let stack = app.stack("deviates");
    let claim = manifest("v1", "PersistentVolumeClaim", "data").with(json!({"spec": {
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    }}));
    let pod = manifest("v1", "Pod", "task").with(json!({"spec": {"containers": [{"name": "app", "image": "task:1"}]}}));
    eventually("the namespace has its account", || !stack.live("ServiceAccount/default").is_null());
    let plan = stack.plan(json!([claim, pod]));

    stack.edit("ServiceAccount/default", "platform", json!({"imagePullSecrets": [{"name": "registry"}]}));
    eventually("admission knows of the edit", || {
        stack.kubectl("run probe --image=task:1 --dry-run=server -o yaml").contains("imagePullSecrets")
    });
    let apply = stack.apply(&plan, "");
    let deviations = items(&about(&apply["results"], "Pod/task")["deviations"]);
    assert_eq!(Vec::from_iter(deviations.iter().map(|field| text(&field["path"]))), [".spec.imagePullSecrets"]);
    assert!(items(&about(&apply["results"], "PersistentVolumeClaim/data")["deviations"]).is_empty());
}

#[test]
fn what_does_not_exist_is_a_404() {
    let app = TestApp::start();
    let plan = app.stack("missing").plan(config_map("settings", "1"));
    let other = TestApp::start();
    other.show(&plan).send().problem(404, "not-found");
    other.apply(&plan).send().problem(404, "not-found");
    for path in ["/v1/stacks/nobody", "/v1/stacks/nobody/drift", "/v1/stacks/nobody/objects", "/v1/nothing"] {
        other.get(path).send().problem(404, "not-found");
    }
}
