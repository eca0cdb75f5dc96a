//! People behind a portal's token, their approvals, and the audit log.

use crate::support::*;

#[test]
fn a_plan_needs_approvals_from_others_than_its_author_and_all_of_it_is_audited() {
    let app = TestApp::start();
    let stack = app.stack("reviewed");
    stack.configure(json!({"requireApprovals": 2}));
    let portal = issue_token(&app, json!({"name": "portal", "role": "apply", "unrestricted": true, "delegate": true}));
    let by = |person: &str, request: Request| request.token(&portal).header("kubeplan-actor", person).send();
    let approval = |id: &Value| app.post(&format!("/v1/plans/{}/approvals", text(id)));
    let plain = token_with_role(&app, "ci", "apply");
    app.get("/v1/whoami").token(&plain).header("kubeplan-actor", "ann").send().problem(403, "forbidden");

    let plan = by("ann", stack.planning(config_map("settings", "1"))).expect(201);
    assert_within("the plan", &json!({"createdBy": "ann", "via": "portal", "requiredApprovals": 2}), &plan);
    by("ann", approval(&plan["id"])).problem(403, "forbidden");
    for _ in 0..2 {
        by("bob", approval(&plan["id"])).expect(201);
        assert_contains(&by("ann", app.apply(&plan)).problem(409, "approval-required")["detail"], "1 of 2");
    }
    by("cy", approval(&plan["id"])).expect(201);
    assert_eq!(by("dee", app.apply(&plan)).expect(200)["appliedBy"], "dee");

    let audit = |query: &str| app.get(&format!("/v1/audit?stack={}&{query}", stack.name)).send().expect(200);
    assert_eq!(column(&audit("actor=dee"), "action"), ["apply-ended", "apply-started"]);
    assert_eq!(column(&audit("action=plan-created&since=1h"), "actor"), ["ann"]);
    assert_eq!(column(&audit("actor=cy"), "via"), ["portal"]);
    assert_eq!(column(&audit("since=2999-01-01T00:00:00Z"), "id"), [""; 0]);
    assert_eq!(page_by_page(app.get("/v1/audit")).last().unwrap()["action"], "settings-changed");
}

#[test]
fn approvals_bind_the_one_call_route_and_cover_only_what_was_approved() {
    let app = TestApp::start();
    let stack = app.stack("gated");
    stack.configure(json!({"requireApprovals": 1}));
    let ci = token_with_role(&app, "ci", "apply");
    let merge = |stack: &Stack, value| stack.applying(config_map("settings", value)).token(&ci).send();
    let refusal = merge(&stack, "1").problem(409, "approval-required");
    app.post(&format!("/v1/plans/{}/approvals", text(&refusal["plan"]))).send().expect(201);

    let twin = app.stack_in(&unique("twin"), &stack.namespace);
    twin.configure(json!({"requireApprovals": 1}));
    merge(&twin, "1").problem(409, "approval-required");
    merge(&stack, "2").problem(409, "approval-required");
    assert_eq!(stack.live("ConfigMap/settings"), Value::Null);
    merge(&stack, "1").expect(200);
    app.post(&stack.path("/applies?destroy=true")).token(&ci).send().problem(409, "approval-required");
}

#[test]
fn settings_are_changed_only_from_the_version_that_was_read() {
    let app = TestApp::start();
    let stack = app.stack_in("settled", "default");
    stack.configure(json!({"allow": ["adopt"]}));
    let tag = app.get(&stack.path("")).send().header("etag").to_owned();
    let change = stack.configuring(json!({"allow": null, "requireApprovals": 1})).header("if-match", &tag);
    assert_eq!(change.clone().send().expect(200)["settings"], json!({"requireApprovals": 1}));
    change.send().problem(412, "precondition-failed");
}
