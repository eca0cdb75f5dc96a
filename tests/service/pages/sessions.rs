//! Signing in and out, and what keeps other sites from acting as the visitor.

use super::*;

#[test]
fn a_link_leads_through_sign_in_to_its_page() {
    let app = TestApp::start();
    assert_eq!(app.get("/").anonymous().send().header("location"), "/ui");
    // The API's header opens no page, and the cookie opens no route of the API.
    assert_eq!(app.get("/ui/plans").send().header("location"), "/ui/sign-in?next=%2Fui%2Fplans");
    Visitor::with(&app, ADMIN_TOKEN).get("/v1/stacks").problem(401, "unauthenticated");

    let reply = signing_in(&app, ADMIN_TOKEN, "/ui/plans");
    assert_eq!(reply.header("location"), "/ui/plans");
    assert_contains(reply.header("set-cookie"), "; HttpOnly; SameSite=Lax");
    assert!(!reply.header("set-cookie").contains(ADMIN_TOKEN));
    for elsewhere in ["https://example.invalid/ui/", "//example.invalid", "/v1/tokens", "/ui/\r\nx: y"] {
        assert_eq!(signing_in(&app, ADMIN_TOKEN, elsewhere).header("location"), "/ui");
    }
    let refused = signing_in(&app, "not-a-token", "").expect_text(403);
    assert!(refused.contains("unknown, revoked or expired") && !refused.contains("not-a-token"));
    assert!(!app.log().contains(ADMIN_TOKEN));
}

#[test]
fn behind_https_the_cookie_is_secure_and_bound_to_the_host() {
    let app = TestApp::setup().config(r#"public_url = "https://kubeplan.example.invalid""#).start();
    let reply = signing_in(&app, ADMIN_TOKEN, "");
    assert!(reply.header("set-cookie").starts_with("__Host-kubeplan-session="));
    assert!(reply.header("set-cookie").ends_with("; Secure"));
}

#[test]
fn a_session_ends_with_signing_out_and_with_its_token() {
    let app = TestApp::start();
    let leaving = Visitor::with(&app, ADMIN_TOKEN);
    leaving.submit("/ui/sign-out", &[]);
    assert_eq!(leaving.get("/ui").header("location"), "/ui/sign-in");

    let revoked = Visitor::with(&app, &token(&app, json!({"name": "reader", "role": "read"})));
    app.delete("/v1/tokens/reader").send().expect(204);
    token(&app, json!({"name": "reader", "role": "read"}));
    let reply = revoked.get("/ui");
    assert_eq!(reply.header("location"), "/ui/sign-in");
    assert_contains(reply.header("set-cookie"), "Max-Age=0");

    let expiring = Visitor::with(&app, &token(&app, json!({"name": "brief", "role": "read", "ttl": "5s"})));
    eventually("the session to end", || expiring.get("/ui").header("location") == "/ui/sign-in");
}

#[test]
fn a_form_that_is_not_the_sessions_own_does_nothing() {
    let app = TestApp::start();
    let plan = app.stack("forms").plan(json!([config_map("settings", "1")]));
    let (visitor, other) = (Visitor::with(&app, ADMIN_TOKEN), Visitor::with(&app, ADMIN_TOKEN));
    let path = page_of(&plan) + "/apply";
    posting(&app, &path, &visitor.cookie, &[]).send().expect_text(403);
    posting(&app, &path, &visitor.cookie, &[("csrf", &other.csrf)]).send().expect_text(403);
    let own = posting(&app, &path, &visitor.cookie, &[("csrf", &visitor.csrf)]);
    own.header("sec-fetch-site", "same-site").send().expect_text(403);
    assert_eq!(visitor.get(&path).status, 405);
    assert_eq!(app.show(&plan).send().expect(200)["status"], "pending");

    let unasked = posting(&app, "/ui/sign-in", "kubeplan-sign-in=", &[("token", ADMIN_TOKEN), ("csrf", "")]).send();
    assert_contains(unasked.expect_text(403), "out of date");
}

#[test]
fn every_page_and_error_is_html_under_a_strict_policy() {
    let app = TestApp::start();
    let visitor = Visitor::with(&app, ADMIN_TOKEN);
    for (path, status, words) in [
        ("/ui", 200, "No stacks yet"),
        ("/ui/plans", 200, "No plans here"),
        ("/ui/sign-in", 200, "Sign in"),
        ("/ui/nowhere", 404, "no such page"),
        ("/ui/plans/1", 404, "UUID"),
        ("/ui/stacks/absent", 404, "no stack absent"),
        ("/ui?drift=%3Cb%3E", 400, "&lt;b&gt;"),
    ] {
        let reply = visitor.get(path);
        assert_contains(reply.expect_text(status), words);
        assert_eq!(reply.header("content-type"), "text/html; charset=utf-8", "{path}");
        assert_eq!(reply.header("cache-control"), "no-store", "{path}");
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{path}: {policy}");
    }
    let page = visitor.read("/ui");
    for start in [r#"rel="stylesheet" href=""#, r#"script src=""#, r#"rel="icon" href=""#] {
        assert!(!app.get(between(&page, start, "\"")).anonymous().send().expect_text(200).is_empty());
    }
}
