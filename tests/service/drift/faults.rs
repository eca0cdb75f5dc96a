//! The watches through every way of losing sight. Drift is then `unknown`, and afterwards what
//! happened meanwhile is found.

use super::*;

#[test]
fn a_lost_watch_reads_unknown_and_an_expired_one_lists_again() {
    let proxy = Proxy::to(&Cluster::shared());
    let app = TestApp::setup().through(&proxy).start();
    let stack = app.stack("gone");
    stack.deploy(json!([config_map("first", "1"), config_map("second", "1")]));
    edit_value(&stack, "first", "2");
    await_drift(&stack, &["modified ConfigMap/first"]);

    proxy.rule(|call| if call.is_watch() { Fault::Refuse(503) } else { Fault::None });
    proxy.cut();
    let blind = await_unknown(&stack, "The watch of configmaps on default is down");
    assert_eq!(drifted(&blind), ["modified ConfigMap/first"]);
    assert_eq!(stack.read("")["drift"], "unknown");
    assert_eq!(app.get("/v1/drift").send().expect(200)["unknownStacks"], json!([stack.name]));
    assert_contains(app.get(&stack.path("/drift")).accept("text/plain").send().text, "is down");
    assert_contains(app.get("/metrics").send().text, r#"kubeplan_watches{cluster="default",health="down"} 1"#);

    let (cluster, second) = (app.cluster.clone(), stack.object("ConfigMap/second"));
    proxy.once(Call::is_watch, move || {
        cluster.patch(&second, "", "kubectl-edit", json!({"data": {"value": "2"}}));
        Fault::Refuse(410)
    });
    await_drift(&stack, &["modified ConfigMap/first", "modified ConfigMap/second"]);
    assert_eq!(history(&stack), ["began ConfigMap/first", "began ConfigMap/second"]);
}

#[test]
fn a_restarted_service_finds_what_happened_meanwhile_and_repeats_nothing() {
    let app = TestApp::start();
    let stack = app.stack("meanwhile");
    stack.deploy(json!(["lasting", "mended", "edited", "deleted"].map(|name| config_map(name, "1"))));
    edit_value(&stack, "lasting", "2");
    edit_value(&stack, "mended", "2");
    let before = await_drift(&stack, &["modified ConfigMap/lasting", "modified ConfigMap/mended"]);

    app.kill();
    edit_value(&stack, "mended", "1");
    edit_value(&stack, "edited", "2");
    remove(&stack, "ConfigMap/deleted");
    app.restart();
    let wanted = ["deleted ConfigMap/deleted", "modified ConfigMap/edited", "modified ConfigMap/lasting"];
    let first = stack.watched_drift();
    assert!(first["status"] == "unknown" || drifted(&first) == wanted, "a stale answer: {first:#}");
    let after = await_drift(&stack, &wanted);
    assert_eq!(about(&after["objects"], "ConfigMap/lasting"), about(&before["objects"], "ConfigMap/lasting"));
    assert_eq!(
        sorted(history(&stack).split_off(2)),
        ["began ConfigMap/deleted", "began ConfigMap/edited", "ended ConfigMap/mended"]
    );
}

#[test]
fn a_service_with_rights_in_one_namespace_watches_there() {
    let (cluster, name) = (Cluster::shared(), unique("confined"));
    cluster.create_namespace(&name);
    let account = Account::new(&cluster, &name, "kubeplan");
    grant_in_namespace(&cluster, &name, &account.user, &["get", "list", "create", "patch", "delete"]);
    let kubeconfig = account.kubeconfig();
    let app = TestApp::setup().kubeconfig(&kubeconfig.path).start();
    let stack = app.stack_in(&name, &name);
    stack.deploy(config_map("settings", "1"));
    await_unknown(&stack, "forbidden");
    assert_eq!(stack.drift()["status"], "in-sync");

    grant_in_namespace(&cluster, &name, &account.user, &["watch"]);
    stack.deploy(config_map("settings", "2"));
    await_drift(&stack, &[]);
    edit_value(&stack, "settings", "3");
    await_drift(&stack, &["modified ConfigMap/settings"]);
}

#[test]
fn a_kind_is_followed_to_its_next_version_out_of_the_cluster_and_back() {
    let app = TestApp::start();
    let stack = app.stack("kinds");
    let group = format!("{}.example", stack.name);
    let (crd, main) = (widget_crd(&group), widget(&group, "main", json!({"size": 1})));
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let install = || {
        app.cluster.request("POST", crds).json(crd.clone()).send().expect(201);
        eventually("the kind is served", || app.cluster.path_of(&main).is_some());
    };
    install();
    eventually_eq(|| stack.applying(&main).send().status, 200);
    await_drift(&stack, &[]);

    let v1 = &crd["spec"]["versions"][0];
    let versions =
        [v1.clone().with(json!({"served": false, "storage": false})), v1.clone().with(json!({"name": "v2"}))];
    app.cluster.patch(&crd, "", "operator", json!({"spec": {"versions": versions}}));
    let at_v2 = main.clone().with(json!({"apiVersion": format!("{group}/v2")})).in_namespace(&stack.namespace);
    eventually("v2 is served", || app.cluster.get(&at_v2).is_some());
    app.cluster.patch(&at_v2, "", "kubectl-edit", json!({"spec": {"size": 2}}));
    assert_eq!(paths(&await_drift(&stack, &["modified Widget/main"])["objects"][0]), [".spec.size"]);

    app.cluster.request("DELETE", &format!("{crds}/widgets.{group}")).send().expect(200);
    eventually("the CRD is gone", || app.cluster.get(&crd).is_none());
    await_drift(&stack, &["deleted Widget/main"]);

    install();
    eventually_eq(|| stack.applying(&main).send().status, 200);
    await_drift(&stack, &[]);
    app.cluster.patch(&main.in_namespace(&stack.namespace), "", "kubectl-edit", json!({"spec": {"size": 3}}));
    await_drift(&stack, &["modified Widget/main"]);
}

#[test]
fn watches_are_one_for_each_kind_and_end_when_it_leaves() {
    let app = TestApp::start();
    let (first, second) = (app.stack("one"), app.stack("two"));
    let await_watches = |count: usize| {
        let line = format!("kubeplan_watches{{cluster=\"default\",health=\"up\"}} {count}\n");
        eventually_ok(|| Some(app.get("/metrics").send().text).filter(|text| text.contains(&line)).ok_or(&line));
    };
    first.deploy(json!([config_map("settings", "1"), secret("login", "CANARY-watch")]));
    second.deploy(config_map("settings", "1"));
    await_watches(2);
    first.deploy(config_map("settings", "1"));
    await_watches(1);
    [first, second].iter().for_each(|stack| _ = app.delete(&stack.path("")).send().expect(204));
    await_watches(0);
}
