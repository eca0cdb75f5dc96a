//! From a pull request to a merge: the life of a plan, and applying only what was reviewed.

use crate::support::*;

#[test]
fn the_inbox_lists_plans_by_status_and_label() {
    let app = TestApp::start();
    let (shop, blog) = (app.stack("shop"), app.stack("blog"));
    let plan = |stack: &Stack, pr: &str| {
        let request = stack.planning(config_map("settings", pr)).query("label", format!("pr={pr}"));
        request.query("label", "team=a=b").send().expect(201)
    };
    let (applied, superseded, discarded, pending) =
        (plan(&shop, "1"), plan(&shop, "2"), plan(&blog, "3"), plan(&blog, "4"));
    assert_eq!(pending["labels"], json!({"pr": "4", "team": "a=b"}));
    shop.apply(&applied, "");
    let discard = |plan: &Value| app.delete(&format!("/v1/plans/{}", text(&plan["id"]))).send();
    discard(&discarded).expect(204);
    discard(&applied).problem(409, "conflict");
    app.apply(&discarded).send().problem(409, "stale-plan");

    let listed = |query: &str| column(&app.get(&format!("/v1/plans?{query}")).send().expect(200), "id");
    for (status, plan) in
        [("applied", &applied), ("superseded", &superseded), ("discarded", &discarded), ("pending", &pending)]
    {
        assert_eq!(listed(&format!("status={status}")), [text(&plan["id"])], "{status}");
        assert_eq!(app.show(plan).send().expect(200)["status"], status);
    }
    assert_eq!(listed("label=pr=2&label=team=a=b"), [text(&superseded["id"])]);
    assert_eq!(listed("label=pr=2&status=pending"), [""; 0]);
    assert_eq!(page_by_page(app.get("/v1/plans")).len(), 4);
    assert_eq!(page_by_page(app.get(&blog.path("/plans"))).len(), 2);
}

#[test]
fn a_plan_asks_for_approval_exactly_when_its_apply_would() {
    let app = TestApp::start();
    let stack = app.stack("asks");
    let web = deployment("web", "web:1");
    stack.deploy(&web);
    stack.configure(json!({"requireApprovals": 1}));
    let empty = stack.plan(&web);
    assert_eq!(empty.get("requiredApprovals"), None);
    stack.apply(&empty, "");

    // No value changes, and the apply would still write, to own one more field.
    let plan = stack.plan(web.with(json!({"spec": {"revisionHistoryLimit": 10}})));
    assert_eq!(changes(&plan), [""; 0]);
    assert_contains(app.show(&plan).accept("text/plain").send().text, "Approvals still needed: 1");
    app.apply(&plan).send().problem(409, "approval-required");
}

#[test]
fn a_plan_expires() {
    let app = TestApp::setup().config("[plan]\nlifetime = '1s'").start();
    let stack = app.stack("expiring");
    let plan = stack.plan(config_map("settings", "1"));
    eventually_eq(|| column(&stack.read("/plans?status=expired"), "id"), [text(&plan["id"])]);
    assert_contains(&app.apply(&plan).send().problem(409, "stale-plan")["detail"], "expired");
    assert_eq!(stack.live("ConfigMap/settings"), Value::Null);
}

#[test]
fn a_merge_applies_what_was_reviewed_or_nothing() {
    let app = TestApp::start();
    let stack = app.stack("merged");
    let manifests = |version: &str| {
        json!([
            deployment("web", &format!("web:{version}")),
            service("web", 80),
            job("once", "once:1"),
            secret("login", &format!("CANARY-{version}"))
        ])
    };
    let review = |manifests: Value| stack.planning(manifests).query("speculative", true).send().expect(201);
    let merge = |manifests: Value, plan: &Value| stack.applying(manifests).query("expect", text(&plan["digest"]));
    let first = review(manifests("1"));
    assert_eq!(first["status"], "speculative");
    app.get(&stack.path("")).send().problem(404, "not-found");
    app.apply(&first).send().problem(409, "conflict");

    let mut other_secret = manifests("1");
    other_secret[3] = secret("login", "CANARY-other");
    merge(other_secret, &first).send().problem(409, "stale-plan");
    assert_eq!(stack.live("Deployment/web"), Value::Null);
    merge(manifests("1"), &first).send().expect(200);

    let second = review(manifests("2"));
    stack.kubectl("set image deployment/web app=web:hotfix");
    let refusal = merge(manifests("2"), &second).allow("overwrite").send().problem(409, "stale-plan");
    let instead = app.get(&format!("/v1/plans/{}", text(&refusal["plan"]))).send().expect(200);
    assert_eq!(requires(&instead), ["overwrite Deployment/web"]);
    stack.edit("Deployment/web", "some-controller", json!({"metadata": {"annotations": {"seen": "yes"}}}));
    merge(manifests("2"), &instead).allow("overwrite").send().expect(200);
}

#[test]
fn markdown_fits_a_comment_and_keeps_the_summary_and_the_consents() {
    let app = TestApp::start();
    let stack = app.stack("long");
    stack.kubectl("create configmap theirs");
    let lines: String = (0..300).map(|n| format!("line {n} of a long `file` in Übersee\n")).collect();
    let maps = (0..20).map(|n| config_map(&format!("file-{n}"), &lines)).chain([config_map("theirs", "1")]);
    let plan = stack.plan(json!(maps.collect::<Vec<_>>()));
    assert!(app.show(&plan).accept("text/plain").send().text.len() > 200_000);

    let comment = app.show(&plan).accept("text/markdown");
    for (request, limit) in [(comment.clone(), 65_536), (comment.query("maxLength", 2000), 2000)] {
        let markdown = request.send().expect_text(200);
        assert!(markdown.chars().count() <= limit, "{} characters", markdown.chars().count());
        ["20 to create", "allow=adopt", "did not fit", text(&plan["digest"])]
            .iter()
            .for_each(|part| assert_contains(&markdown, part));
        assert_eq!(markdown.matches("<details>").count(), markdown.matches("</details>").count());
        assert_eq!(markdown.lines().filter(|line| line.starts_with("```")).count() % 2, 0);
    }
}
