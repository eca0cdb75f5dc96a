//! Reading earlier revisions, and going back to them with ordinary plans.

use super::*;

/// From the first to the second, one object changes, one goes, one comes, and a Secret changes.
fn two_revisions(app: &TestApp) -> (Stack<'_>, Value) {
    let stack = app.stack("revised");
    let first = json!([deployment("web", "web:1"), config_map("old", "1"), secret("login", "CANARY-one")]);
    let second = json!([deployment("web", "web:2"), config_map("new", "1"), secret("login", "CANARY-two")]);
    stack.applying(&first).query("label", "commit=abc").send().expect(200);
    stack.applying(second).token(&token_with_role(app, "ci", "apply")).send().expect(200);
    (stack, first)
}

#[test]
fn revisions_show_who_changed_what() {
    let app = TestApp::start();
    let (stack, _) = two_revisions(&app);
    let wanted = json!([
        {"revision": 2, "appliedBy": "ci", "outcome": "complete", "summary": {"create": 1, "update": 2, "delete": 1}},
        {"revision": 1, "appliedBy": "admin", "labels": {"commit": "abc"}},
    ]);
    assert_within("the revisions", &wanted, &json!(page_by_page(app.get(&stack.path("/revisions")))));
    assert_eq!(stack.read("/revisions/current"), stack.read("/revisions/2"));
    app.get(&stack.path("/objects?revision=3")).send().problem(404, "not-found");

    let then = json!(page_by_page(app.get(&stack.path("/objects?revision=1"))));
    assert_eq!(value_at(&about(&then, "Deployment/web")["snapshot"], IMAGE).unwrap(), "web:1");
    let yaml = app.get(&stack.path("/objects?revision=1")).accept("application/yaml").send().expect_text(200);
    let snapshots: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
    assert_eq!(snapshots, items(&then).iter().map(|item| item["snapshot"].clone()).collect::<Vec<_>>());

    let diff = stack.read("/revisions/2/diff");
    assert_eq!(
        changes(&diff),
        ["create ConfigMap/new", "delete ConfigMap/old", "update Deployment/web", "update Secret/login"]
    );
    assert_eq!(paths(about(&diff["changes"], "Deployment/web")), [IMAGE]);
    assert_eq!(about(&diff["changes"], "Secret/login")["fields"][0]["sensitive"], true);
    let backwards = stack.read("/revisions/1/diff?from=2");
    assert_eq!(about(&backwards["changes"], "Deployment/web")["fields"][0]["after"], "web:1");

    let story = |object: &str| json!({"items": page_by_page(app.get(&stack.path("/history")).query("object", object))});
    assert_eq!(column(&story("Deployment/web"), "action"), ["update", "create"]);
    assert_eq!(column(&story("ConfigMap/old"), "action"), ["delete", "create"]);
    for (route, part) in
        [("/revisions", "commit=abc"), ("/revisions/2/diff", "web:2"), ("/history?object=Deployment/web", "ci")]
    {
        assert_contains(app.get(&stack.path(route)).accept("text/plain").send().expect_text(200), part);
    }
}

#[test]
fn a_rollback_restores_one_object_or_all_of_them() {
    let app = TestApp::start();
    let (stack, first) = two_revisions(&app);
    let one = replanning(&stack, "1").query("target", format!("Deployment/{}/web", stack.namespace)).send().expect(201);
    assert_eq!(changes(&one), ["update Deployment/web"]);
    assert_eq!(stack.apply(&one, "")["revision"], 3);
    assert_eq!(sorted(stack.inventory().iter().map(label)), ["ConfigMap/new", "Deployment/web", "Secret/login"]);
    replanning(&stack, "1").query("target", "Deployment/nothing").send().problem(404, "not-found");

    let all = replanning(&stack, "1").send().expect(201);
    assert_eq!(changes(&all), ["create ConfigMap/old", "delete ConfigMap/new", "update Secret/login"]);
    stack.apply(&all, "");
    assert_eq!(stack.kubectl("get secret login -o go-template='{{.data.password | base64decode}}'"), "CANARY-one");
    stack.assert_quiet(first);
}

#[test]
fn revert_and_destroy_need_consent_like_any_plan() {
    let app = TestApp::start();
    let stack = app.stack("undone");
    let kept = config_map("kept", "1").annotated("kubeplan/prune", "false");
    stack.deploy(json!([config_map("settings", "1"), kept, service("web", 80)]));
    stack.edit("ConfigMap/settings", "kubectl-edit", json!({"data": {"debug": "on"}}));
    await_drift(&stack, &["modified ConfigMap/settings"]);
    let mild = replanning(&stack, "current").send().expect(201);
    assert_eq!((changes(&mild).len(), warnings(&mild)), (0, vec!["added-by-hand ConfigMap/settings".to_owned()]));

    let revert = replanning(&stack, "current").query("revert", true).send().expect(201);
    app.apply(&revert).send().problem(409, "consent-required");
    stack.apply(&revert, "overwrite");
    assert_eq!(stack.live("ConfigMap/settings")["data"], json!({"value": "1"}));
    await_drift(&stack, &[]);

    let destroy = app.post(&stack.path("/plans?destroy=true")).send().expect(201);
    assert_eq!(changes(&destroy), ["delete ConfigMap/settings", "delete Service/web", "release ConfigMap/kept"]);
    stack.apply(&destroy, "");
    assert_came_true(&app.cluster, &destroy);
    assert_eq!(stack.inventory().len(), 0);
    await_drift(&stack, &[]);
    assert_eq!(history(&stack), ["began ConfigMap/settings", "ended ConfigMap/settings"]);

    stack.apply(&replanning(&stack, "1").send().expect(201), "adopt");
    assert_eq!(stack.inventory().len(), 3);
}
