//! The pages in headless Chromium, against the real service and a real control plane.
//!
//! It needs `chromium` and `chromedriver` on PATH, so it runs only by name: `cargo test --test browser`.

mod driver;
#[path = "../service/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "this test needs only part of the harness")]
mod support;

use driver::{Browser, ENTER};
use support::*;

const MARKUP: &str = r#"</span><img src=x onerror="window.ran=true"><script>window.ran=true</script>"#;

fn shop(version: u32) -> Value {
    let (timeout, gzip) = if version == 1 { (30, "") } else { (60, "  gzip on;\n") };
    let nginx =
        format!("server {{\n  listen 8080;\n{gzip}  location / {{\n    proxy_read_timeout {timeout}s;\n  }}\n}}\n");
    let mut objects = vec![
        manifest("v1", "ConfigMap", "proxy").with(json!({"data": {"nginx.conf": nginx}})),
        deployment("web", &format!("shop/web:1.{version}.0")).with(json!({"spec": {"replicas": 2}})),
        secret("payments", &format!("CANARY-{version}")),
        service("web", 80),
    ];
    objects.extend((version > 1).then(|| service("metrics", 9090)));
    objects.into()
}

fn sign_in(browser: &Browser, token: &str) {
    browser.sees("Sign in");
    browser.type_into("[name=token]", &format!("{token}{ENTER}"));
}

#[test]
fn a_plan_is_reviewed_and_applied_then_drift_is_seen_and_the_stack_rolled_back() {
    let (app, browser) = (TestApp::start(), Browser::start());
    let request = json!({"name": "maria", "role": "apply", "unrestricted": true});
    let token = app.post("/v1/tokens").json(request).send().expect(201);
    browser.open(&app.url());
    browser.inspect("sign-in");
    sign_in(&browser, text(&token["token"]));
    browser.sees("No stacks yet");
    browser.inspect("no-stacks");
    assert_eq!(browser.evaluate("document.cookie"), "");

    app.cluster.create_namespace("shop");
    let stack = app.stack_in("shop", "shop");
    let image = || stack.live("Deployment/web")["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    app.stack_in("billing", "default").deploy(json!([config_map("settings", "1")]));
    stack.deploy(shop(1));
    stack.edit("Deployment/web", "kubectl-edit", json!({"spec": {"replicas": 5}}));
    stack.planning(shop(2)).query("label", "pr=42").send().expect(201);
    browser.open(&app.url());
    browser.inspect("stacks");
    browser.click("Plan for shop");
    browser.sees(r#""shop/web:1.1.0" -> "shop/web:1.2.0""#);
    browser.sees("proxy_read_timeout 60s;");
    browser.inspect("plan");
    browser.click("Unfold all");
    browser.sees("port: 9090");
    browser.click("Approve");
    browser.sees("Approved by maria");

    // The browser keeps the form until the consent is ticked, which the keyboard alone can do.
    assert_eq!(browser.evaluate("document.getElementById('apply').form.checkValidity()"), false);
    browser.tab_to("[value=overwrite]");
    browser.press(" ");
    browser.tab_to("#apply");
    browser.press(ENTER);
    browser.sees("It left the stack at revision 2");
    browser.inspect("apply");
    assert_eq!(image(), "shop/web:1.2.0");

    stack.kubectl("set image deployment/web app=shop/web:hot-fix");
    stack.kubectl("delete service metrics");
    eventually_eq(|| drifted(&stack.watched_drift()).len(), 2);
    browser.click("Go to the stack");
    browser.sees("by kubectl-set");
    browser.inspect("stack");
    browser.click("Hold…");
    browser.type_into("article [open] [name=reason]", "Incident 311");
    browser.inspect("hold");
    browser.press(ENTER);
    browser.sees("The hold is in place");
    browser.inspect("preview");
    browser.open(&format!("{}/changes/1", text(&browser.evaluate("location.origin + location.pathname"))));
    browser.sees("port: 9090");
    browser.inspect("change");
    browser.click("plan for shop");
    browser.click("shop");
    browser.sees("Incident 311");
    browser.inspect("held");
    browser.click("Lift");
    eventually("the hold to go", || items(&stack.read("/holds")["items"]).is_empty());
    browser.open(&format!("{}/ui/stacks/shop/revisions/2", app.url()));
    browser.inspect("revision");

    browser.click("shop");
    browser.click("Roll back to 1");
    browser.click("Overwrite");
    browser.click("Apply");
    browser.sees("It left the stack at revision 3");
    assert_eq!(image(), "shop/web:1.1.0");
    browser.click("Go to the stack");
    browser.sees("Nothing has drifted");
    browser.open(&format!("{}/ui/plans", app.url()));
    browser.inspect("plans");
    browser.open(&format!("{}/ui/stacks/absent", app.url()));
    browser.inspect("error");
}

#[test]
fn progress_is_live_markup_stays_text_and_a_revoked_token_is_signed_out() {
    let (app, browser) = (TestApp::start(), Browser::start());
    let request = json!({"name": "sam", "role": "apply", "unrestricted": true});
    let token = app.post("/v1/tokens").json(request).send().expect(201);
    let stack = app.stack("markup");
    let is_inert = || browser.evaluate("!window.ran && !document.querySelector('main img, main script')") == true;
    stack.configure(json!({"waitFor": [{"kind": "ConfigMap", "path": ".data.ready"}]}));
    let plan = stack.plan(json!([config_map("banner", &format!("{MARKUP}\n"))]));

    browser.open(&format!("{}/ui/plans/{}", app.url(), text(&plan["id"])));
    sign_in(&browser, text(&token["token"]));
    browser.sees(MARKUP);
    assert!(is_inert());
    browser.click("Wait until ready");
    browser.click("Apply");
    browser.sees("Waiting for readiness");
    browser.inspect("applying");
    browser.evaluate("window.isSamePage = true");
    stack.edit("ConfigMap/banner", "operator", json!({"data": {"ready": "yes"}}));
    browser.sees("succeeded");
    assert_eq!(browser.evaluate("window.isSamePage"), true);

    stack.edit("ConfigMap/banner", "kubectl-edit", json!({"data": {"value": format!("{MARKUP}\nmore\n")}}));
    browser.click("Go to the stack");
    browser.click("Check now");
    browser.sees(MARKUP);
    assert!(is_inert());

    // No node runs the pods, so these applies wait until they are stopped.
    let start_waiting = |image: &str| {
        let plan = stack.plan(json!([deployment("web", image)]));
        browser.open(&format!("{}/ui/plans/{}", app.url(), text(&plan["id"])));
        browser.click("Wait until ready");
        browser.click("Apply");
        browser.sees("1 of 2 objects done");
    };
    start_waiting("web:1");
    browser.click("Stop");
    browser.sees("interrupted");
    browser.inspect("stopped");
    start_waiting("web:2");
    app.delete("/v1/tokens/sam").send().expect(204);
    browser.sees("Sign in");
}
