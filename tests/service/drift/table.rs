//! What is drift and what is not, as the watches alone report it, and what that costs.

use std::time::Duration;

use super::*;

#[test]
fn each_kind_of_drift_is_seen_by_the_watches_as_by_a_fresh_read() {
    let app = TestApp::start();
    let stack = app.stack("rows");
    let names = ["changed", "emptied", "extended", "unlabelled", "gone", "again", "stuck", "untouched"];
    stack.deploy(json!(names.map(|name| config_map(name, "1"))));

    stack.edit("ConfigMap/changed", "some-operator", json!({"data": {"value": "2"}}));
    stack.edit("ConfigMap/emptied", "kubectl-edit", json!({"data": {"value": null}}));
    stack.edit("ConfigMap/extended", "k9s", json!({"data": {"debug": "on"}}));
    stack.edit("ConfigMap/unlabelled", "kubectl-label", json!({"metadata": {"labels": {"kubeplan/stack": null}}}));
    stack.edit("ConfigMap/stuck", "some-operator", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    ["gone", "again", "stuck"].iter().for_each(|name| remove(&stack, &format!("ConfigMap/{name}")));
    stack.kubectl("create configmap again --from-literal value=1");

    let wanted = [
        "deleted ConfigMap/gone",
        "modified ConfigMap/changed",
        "modified ConfigMap/emptied",
        "modified ConfigMap/extended",
        "modified ConfigMap/unlabelled",
        "recreated ConfigMap/again",
        "terminating ConfigMap/stuck",
    ];
    let objects = await_drift(&stack, &wanted)["objects"].clone();
    assert_eq!(stack.drift()["objects"], objects);
    let field = |name: &str| &about(&objects, &format!("ConfigMap/{name}"))["fields"][0];
    assert_within("changed", &json!({"before": "1", "after": "2", "manager": "some-operator"}), field("changed"));
    assert_eq!(field("emptied")["op"], "remove");
    assert_within(
        "extended",
        &json!({"path": ".data.debug", "manager": "k9s", "addedByHand": true}),
        field("extended"),
    );

    // Without its label, it has left the watch of its kind.
    edit_value(&stack, "unlabelled", "2");
    eventually_eq(
        || paths(about(&stack.watched_drift()["objects"], "ConfigMap/unlabelled")),
        [".data.value", r#".metadata.labels["kubeplan/stack"]"#],
    );
}

#[test]
fn what_controllers_do_is_never_drift_and_survives_the_next_apply() {
    let app = TestApp::start();
    let stack = app.stack("quiet");
    let group = format!("{}.example", stack.name);
    let spec = |size| json!({"size": size, "every": "1h", "memory": "1024Mi", "zones": [], "owner": null, "noise": 1});
    let manifests = |size| {
        let sentinel = widget(&group, "sentinel", json!({"size": 1}));
        json!([widget_crd(&group), widget(&group, "main", spec(size)), sentinel, deployment("web", "web:1")])
    };
    stack.configure(json!({"ignore": [{"kind": "Widget", "path": ".spec.noise"}]}));
    stack.deploy(manifests(1));
    let object = |name| widget(&group, name, json!({})).in_namespace(&stack.namespace);

    let rewritten = json!({"every": "1h0m0s", "memory": "1Gi", "zones": null, "owner": null, "added": true});
    app.cluster.patch(&object("main"), "", "some-operator", json!({"spec": rewritten}));
    app.cluster.patch(&object("main"), "", "kubectl-edit", json!({"spec": {"noise": 2}}));
    app.cluster.patch(&stack.object("Deployment/web"), "/scale", "autoscaler", json!({"spec": {"replicas": 2}}));
    stack.kubectl("rollout restart deployment/web");
    // A watch delivers in order, so once these show, all that came before has been judged.
    app.cluster.patch(&object("sentinel"), "", "kubectl-edit", json!({"spec": {"size": 2}}));
    stack.edit("Deployment/web", "kubectl-label", json!({"metadata": {"labels": {"sentinel": "yes"}}}));
    let drift = await_drift(&stack, &["modified Deployment/web", "modified Widget/sentinel"]);
    assert_eq!(paths(about(&drift["objects"], "Deployment/web")), [".metadata.labels.sentinel"]);
    assert_eq!(sorted(history(&stack)), ["began Deployment/web", "began Widget/sentinel"]);

    stack.applying(manifests(5)).allow("overwrite").send().expect(200);
    let kept = json!({"size": 5, "every": "1h0m0s", "memory": "1Gi", "noise": 2, "added": true});
    assert_within("the widget", &kept, &app.cluster.get(&object("main")).unwrap()["spec"]);
    assert_eq!(stack.live("Deployment/web")["spec"]["replicas"], 2);
}

#[test]
fn a_stacks_own_applies_never_show_as_drift() {
    let app = TestApp::start();
    let (stack, other) = (app.stack("own"), unique("heir"));
    let manifests = |round: usize| {
        let maps = (round..round + 4).map(|n| config_map(&format!("map-{n}"), &round.to_string()));
        let rest = [config_map("sentinel", "1"), job("migrate", &format!("migrate:{round}"))];
        json!(maps.chain(rest).chain([deployment("web", &format!("web:{round}"))]).collect::<Vec<_>>())
    };
    for round in 0..6 {
        stack.applying(manifests(round)).allow("replace").send().expect(200);
        assert_eq!(drifted(&stack.watched_drift()), [""; 0]);
    }
    let heir = app.stack_in(&other, &stack.namespace);
    heir.applying(config_map("map-5", "moved")).allow("move").send().expect(200);

    edit_value(&stack, "sentinel", "2");
    await_drift(&stack, &["modified ConfigMap/sentinel"]);
    assert_eq!(history(&stack), ["began ConfigMap/sentinel"]);
    await_drift(&heir, &[]);
    assert_eq!(history(&heir), [""; 0]);
}

#[test]
fn status_churn_costs_no_write_and_no_request() {
    let proxy = Proxy::to(&Cluster::shared());
    let app = TestApp::setup().through(&proxy).start();
    let stack = app.stack("churn");
    stack.deploy(json!([service("calm", 80), service("edited", 80)]));
    stack.edit("Service/edited", "kubectl-edit", json!({"spec": {"selector": {"app": "other"}}}));
    await_drift(&stack, &["modified Service/edited"]);
    let files = || ["kubeplan.db", "kubeplan.db-wal"].map(|name| std::fs::read(app.data_dir().join(name)).unwrap());
    let before = files();
    proxy.clear();

    for round in 0..20 {
        let condition = json!({
            "type": "Busy", "status": "True", "reason": "Round", "message": round.to_string(),
            "lastTransitionTime": "2027-01-01T00:00:00Z",
        });
        stack.set_status("Service/calm", json!({"conditions": [condition]}));
        stack.set_status("Service/edited", json!({"conditions": [condition]}));
    }
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(drifted(&stack.watched_drift()), ["modified Service/edited"]);
    assert_eq!(proxy.calls().iter().filter(|call| !call.is_watch()).count(), 0, "{:#?}", proxy.calls());
    stack.drift();
    assert!(files() == before, "the database was written to");
}
