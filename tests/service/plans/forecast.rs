//! What a plan says, and what it costs the cluster.

use super::observed;
use crate::support::*;

#[test]
fn a_first_plan_shows_whole_objects_and_writes_nothing() {
    let (proxy, app) = observed();
    let stack = app.stack("first");
    let manifests = json!([deployment("web", "web:1"), service("web", 80), secret("login", "CANARY-first")]);
    let reply = stack.planning(manifests).send();
    let plan = reply.expect(201);

    assert_eq!(changes(&plan), ["create Deployment/web", "create Secret/login", "create Service/web"]);
    assert_eq!(
        plan["summary"],
        json!({"create": 3, "update": 0, "replace": 0, "delete": 0, "release": 0, "unchanged": 0})
    );
    assert_eq!((text(&plan["status"]), text(&plan["cluster"])), ("pending", "default"));
    let web = about(&plan["changes"], "Deployment/web");
    assert_eq!(web["verified"], "server");
    assert_eq!(web["after"]["spec"]["strategy"]["type"], "RollingUpdate", "the server's defaults are forecast");
    assert_eq!((web["after"].get("status"), web["after"]["metadata"].get("managedFields")), (None, None));
    assert_eq!(about(&plan["changes"], "Secret/login")["after"]["data"], json!({"password": "(sensitive)"}));
    assert!(items(&about(&plan["changes"], "Service/web")["unknown"]).contains(&json!(".spec.clusterIP")));

    assert_eq!(app.get(reply.header("location")).send().expect(200), plan);
    assert_eq!(proxy.writes(), [""; 0]);
}

#[test]
fn an_unchanged_object_costs_no_dry_run_and_no_write() {
    let (proxy, app) = observed();
    let stack = app.stack("fast");
    let manifests = |last: &str| {
        Value::from_iter((0..30).map(|n| config_map(&format!("c{n}"), if n == 29 { last } else { "same" })))
    };
    let dry_runs = || {
        let mut targets = sorted(proxy.calls().iter().filter(|call| call.is_dry_run()).map(Call::target));
        targets.dedup();
        targets
    };
    stack.deploy(manifests("1"));

    proxy.clear();
    let plan = stack.plan(manifests("2"));
    assert_eq!((&plan["summary"]["update"], &plan["summary"]["unchanged"]), (&json!(1), &json!(29)));
    assert_eq!(dry_runs(), ["configmaps/c29"]);
    let single_reads =
        proxy.calls().into_iter().filter(|call| call.path.contains("/configmaps/") && !call.is_dry_run());
    assert!(single_reads.count() <= 1, "one list stands for all the reads");
    stack.apply(&plan, "");
    assert_eq!(proxy.writes(), ["PATCH configmaps/c29"]);

    proxy.clear();
    assert_eq!(changes(&stack.planning(manifests("2")).query("refresh", "full").send().expect(201)), [""; 0]);
    assert_eq!(dry_runs().len(), 30);
}

#[test]
fn an_edit_that_no_watch_has_seen_is_planned_together_with_the_changes() {
    let (proxy, app) = observed();
    let stack = app.stack("unseen");
    let manifests =
        |value| json!([config_map("changed", value), config_map("edited", "1"), config_map("deleted", "1")]);
    stack.deploy(manifests("1"));
    crate::drift::await_drift(&stack, &[]);
    proxy.rule(|call| if call.is_watch() { Fault::Refuse(503) } else { Fault::None });
    proxy.cut();
    crate::drift::await_unknown(&stack, "is down");
    // The watch keeps trying, and its lists must not find the edits either.
    proxy.rule(|call| if call.path == "/api/v1/configmaps" { Fault::Refuse(503) } else { Fault::None });
    crate::drift::edit_value(&stack, "edited", "2");
    crate::drift::remove(&stack, "ConfigMap/deleted");

    let plan = stack.plan(manifests("2"));
    assert_eq!(changes(&plan), ["create ConfigMap/deleted", "update ConfigMap/changed", "update ConfigMap/edited"]);
    assert_eq!(requires(&plan), ["overwrite ConfigMap/edited"]);
}

#[test]
fn each_field_says_why_it_changes() {
    let app = TestApp::start();
    let stack = app.stack("cause");
    stack.deploy(deployment("web", "web:1"));
    stack.kubectl("scale deployment web --replicas=5");

    let plan = stack.plan(deployment("web", "web:2"));
    let fields = json!([
        {"path": ".spec.replicas", "op": "change", "cause": "drift", "before": 5, "after": 1, "manager": "kubectl"},
        {"path": IMAGE, "op": "change", "cause": "manifest", "before": "web:1", "after": "web:2"},
    ]);
    assert_eq!(about(&plan["changes"], "Deployment/web")["fields"], fields);
    assert_eq!(requires(&plan), ["overwrite Deployment/web"]);
}

#[test]
fn one_item_inserted_in_a_list_without_keys_is_one_change() {
    let app = TestApp::start();
    let stack = app.stack("keyless");
    let web = |args: &[&str]| {
        let mut web = deployment("web", "web:1");
        web["spec"]["template"]["spec"]["containers"][0]["args"] = json!(args);
        web
    };
    stack.deploy(web(&["a", "b", "c"]));
    let plan = stack.plan(web(&["first", "a", "b", "c"]));
    let path = r#".spec.template.spec.containers[name="app"].args[0]"#;
    assert_eq!(
        plan["changes"][0]["fields"],
        json!([{"path": path, "op": "add", "cause": "manifest", "after": "first"}])
    );
}

#[test]
fn a_new_namespace_and_crd_are_planned_and_applied_with_their_contents() {
    let app = TestApp::start();
    let name = unique("whole");
    let (stack, group) = (app.stack_in(&name, &name), format!("{name}.example"));
    let manifests =
        json!([widget(&group, "one", json!({"size": 1})), config_map("c", "1"), widget_crd(&group), namespace(&name)]);

    let plan = stack.plan(&manifests);
    let verified = |label: &str| text(&about(&plan["changes"], label)["verified"]);
    assert_eq!(verified(&format!("Namespace/{name}")), "server");
    assert_eq!((verified("ConfigMap/c"), verified("Widget/one")), ("stand-in", "schema"));
    assert_eq!(about(&plan["changes"], "ConfigMap/c")["after"]["metadata"]["namespace"], *name);
    assert_eq!(app.cluster.get(&namespace(&name)), None);

    stack.apply(&plan, "");
    assert_came_true(&app.cluster, &plan);
    stack.assert_quiet(&manifests);
}

#[test]
fn the_api_servers_warnings_are_passed_on() {
    let app = TestApp::start();
    let stack = app.stack("warned");
    stack.kubectl(&format!("label namespace {} pod-security.kubernetes.io/warn=restricted", stack.namespace));
    let plan = stack.plan(deployment("web", "web:1"));
    assert_eq!(warnings(&plan), ["server Deployment/web"]);
    assert_contains(&plan["warnings"][0]["message"], "PodSecurity");
}

#[test]
fn a_plan_says_which_workloads_restart_their_pods() {
    let app = TestApp::start();
    let stack = app.stack("restarts");
    stack.deploy(json!([deployment("rolled", "web:1"), deployment("scaled", "web:1")]));
    let scaled = deployment("scaled", "web:1").with(json!({"spec": {"replicas": 2}}));
    let plan = stack.plan(json!([deployment("rolled", "web:2"), scaled]));
    assert_eq!(about(&plan["changes"], "Deployment/rolled")["effects"][0]["code"], "restarts-pods");
    assert!(items(&about(&plan["changes"], "Deployment/scaled")["effects"]).is_empty());
}

#[test]
fn a_field_that_is_newly_declared_at_its_default_is_unchanged_and_then_watched() {
    let app = TestApp::start();
    let stack = app.stack("declared");
    stack.deploy(deployment("web", "web:1"));
    let explicit = deployment("web", "web:1").with(json!({"spec": {"revisionHistoryLimit": 10}}));
    let plan = stack.plan(&explicit);
    assert_eq!(changes(&plan), [""; 0]);
    stack.apply(&plan, "");

    stack.edit("Deployment/web", "some-operator", json!({"spec": {"revisionHistoryLimit": 3}}));
    assert_eq!(paths(about(&stack.drift()["objects"], "Deployment/web")), [".spec.revisionHistoryLimit"]);
}

#[test]
fn a_new_api_version_is_the_same_object() {
    let app = TestApp::start();
    let stack = app.stack("version");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"});
    let scaler = |version: &str, most: u8| {
        manifest(version, "HorizontalPodAutoscaler", "web")
            .with(json!({"spec": {"scaleTargetRef": target, "maxReplicas": most}}))
    };
    stack.deploy(scaler("autoscaling/v1", 3));
    let plan = stack.plan(scaler("autoscaling/v2", 4));
    assert_eq!(changes(&plan), ["update HorizontalPodAutoscaler/web"]);
    assert_eq!(requires(&plan), [""; 0]);
    stack.apply(&plan, "");
    assert_came_true(&app.cluster, &plan);
    stack.assert_quiet(scaler("autoscaling/v2", 4));
}
