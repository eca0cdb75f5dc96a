//! Finding drift, and its history, for someone who knows little more than an object's name.

use super::*;

#[test]
fn drift_is_found_across_stacks_by_each_filter() {
    let app = TestApp::start();
    let (shop, blog) = (app.stack("shop"), app.stack("blog"));
    shop.deploy(json!([deployment("web", "web:1"), secret("login", "CANARY-before")]));
    blog.deploy(config_map("web", "1"));
    shop.kubectl("set env deployment/web DEBUG=1");
    shop.edit("Secret/login", "k9s", json!({"stringData": {"password": "CANARY-after"}}));
    await_drift(&shop, &["modified Deployment/web", "modified Secret/login"]);
    edit_value(&blog, "web", "2");
    let latest = await_drift(&blog, &["modified ConfigMap/web"])["objects"][0]["since"].clone();

    let all = ["ConfigMap/web", "Deployment/web", "Secret/login"];
    let filters: [(&str, &str, &[&str]); 9] = [
        ("name", "web", &all[..2]),
        ("kind", "deployment", &["Deployment/web"]),
        ("namespace", &blog.namespace, &["ConfigMap/web"]),
        ("manager", "kubectl-set", &["Deployment/web"]),
        ("manager", "kube", &[]),
        ("cluster", "default", &all),
        ("cluster", "elsewhere", &[]),
        ("since", "1h", &all),
        ("since", text(&latest), &["ConfigMap/web"]),
    ];
    for route in ["/v1/drift", "/v1/drift/events"] {
        assert_eq!(page_by_page(app.get(route)).len(), 3);
        for (name, value, wanted) in filters {
            let found = app.get(route).query(name, value).send().expect(200);
            assert_eq!(sorted(items(&found["items"]).iter().map(label)), wanted, "{route}?{name}={value}");
        }
        app.get(route).query("since", "yesterday").send().problem(400, "bad-request");
        let page = app.get(route).accept("text/plain").send().expect_text(200);
        [&shop.name, "Deployment", "DEBUG", "kubectl-set", "password"]
            .iter()
            .for_each(|part| assert_contains(&page, part));
    }
    assert_eq!(column(&app.get("/v1/stacks?drift=drifted&search=blog").send().expect(200), "name"), [&*blog.name]);
}

#[test]
fn history_tells_when_drift_began_changed_and_ended() {
    let app = TestApp::start();
    let stack = app.stack("story");
    stack.deploy(config_map("settings", "1"));
    edit_value(&stack, "settings", "2");
    let since = await_drift(&stack, &["modified ConfigMap/settings"])["objects"][0]["since"].clone();
    stack.edit("ConfigMap/settings", "k9s", json!({"data": {"debug": "on"}}));
    eventually_eq(|| history(&stack).len(), 2);
    assert_eq!(stack.watched_drift()["objects"][0]["since"], since);
    stack.edit("ConfigMap/settings", "k9s", json!({"data": {"value": "1", "debug": null}}));
    await_drift(&stack, &[]);

    let events = stack.read("/drift/events");
    assert_eq!(column(&events, "type"), ["ended", "changed", "began"]);
    assert_eq!(events["items"][2]["at"], since);
    let fields = items(&events["items"][1]["fields"]);
    let writers = fields.iter().map(|field| format!("{} {}", text(&field["path"]), text(&field["manager"])));
    assert_eq!(sorted(writers), [".data.debug k9s", ".data.value kubectl-edit"]);
    assert!(fields.iter().all(|field| text(&field["at"]).parse::<jiff::Timestamp>().is_ok()));
}

#[test]
fn retention_bounds_history_and_keeps_the_current_revision_and_open_drift() {
    let config = "[retention]\ninterval = '1s'\nrevision_count = 2\nplan_count = 1\ndrift_event_count = 1";
    let app = TestApp::setup().config(config).start();
    let stack = app.stack("retained");
    for round in 1..=4 {
        let manifests = json!([config_map("old", "1"), config_map("busy", &round.to_string())]);
        stack.applying(manifests).send().expect(200);
    }
    edit_value(&stack, "old", "2");
    for (value, wanted) in
        [("5", &["modified ConfigMap/busy", "modified ConfigMap/old"][..]), ("4", &["modified ConfigMap/old"])]
    {
        edit_value(&stack, "busy", value);
        await_drift(&stack, wanted);
    }

    eventually_eq(|| history(&stack), ["began ConfigMap/old", "ended ConfigMap/busy"]);
    eventually_eq(|| column(&stack.read("/revisions"), "revision"), ["4", "3"]);
    eventually_eq(|| ["/plans", "/applies"].map(|list| column(&stack.read(list), "id").len()), [1, 1]);
    replanning(&stack, "2").send().problem(404, "not-found");
    app.get(&stack.path("/revisions/3/diff")).send().problem(404, "not-found");
    let busy = stack.read("/history?object=ConfigMap/busy");
    assert_eq!(busy["items"][0]["fields"][0]["after"], "4");
    assert!(!column(&busy, "action").contains(&"create".to_owned()), "revision 3 did not create it: {busy:#}");

    app.restart();
    await_drift(&stack, &["modified ConfigMap/old"]);
    stack.apply(&replanning(&stack, "3").send().expect(201), "overwrite");
    assert_eq!([live_value(&stack, "old"), live_value(&stack, "busy")], ["1", "3"]);
}
