//! A plan's page, and what can be done on it.

use super::*;

#[test]
fn a_plan_is_applied_only_with_its_consents_and_approvals() {
    let app = TestApp::start();
    let stack = app.stack("review");
    stack.kubectl("create configmap settings --from-literal value=1");
    stack.configure(json!({"requireApprovals": 1}));
    let page = page_of(&stack.plan(json!([config_map("settings", "2")])));
    let author = Visitor::with(&app, ADMIN_TOKEN);
    assert_contains(author.read("/ui"), &page);
    assert_contains(author.read(&page), r#"name="allow" value="adopt""#);
    assert_contains(author.read(&page), "0 of 1 approval");

    let (apply, approve, adopt) = (format!("{page}/apply"), format!("{page}/approve"), [("allow", "adopt")]);
    assert_contains(author.post(&apply, &[]).expect_text(409), "Consent required");
    assert_contains(author.post(&apply, &adopt).expect_text(409), "Approval required");
    assert_contains(author.post(&approve, &[]).expect_text(403), "by its author");
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "1");

    Visitor::with(&app, &token(&app, json!({"name": "lead", "role": "apply", "unrestricted": true})))
        .submit(&approve, &[]);
    assert_contains(author.read(&page), "Approved by <b>lead</b>");
    assert_contains(author.apply(&page, &adopt), "1 of 1 object done");
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "2");
    assert_contains(author.read("/ui"), "No plan awaits review");
}

#[test]
fn a_stale_plan_says_what_changed_and_can_be_discarded() {
    let app = TestApp::start();
    let (stack, visitor) = (app.stack("stale"), Visitor::with(&app, ADMIN_TOKEN));
    stack.deploy(json!([config_map("settings", "1")]));
    let plan = stack.plan(json!([config_map("settings", "2")]));
    stack.edit("ConfigMap/settings", "kubectl-edit", json!({"data": {"value": "3"}}));
    let ended = visitor.apply(&page_of(&plan), &[]);
    assert!(ended.contains("Stale plan") && ended.contains(".data.value"), "{ended}");
    visitor.submit(&(page_of(&plan) + "/discard"), &[]);
    assert_eq!(app.show(&plan).send().expect(200)["status"], "discarded");
}

#[test]
fn the_pages_allow_no_more_than_the_token_does() {
    let app = TestApp::start();
    let (ours, theirs) = (app.stack("ours"), app.stack("theirs"));
    let apply = theirs.deploy(json!([config_map("settings", "1")]));
    ours.deploy(json!([config_map("settings", "1")]));
    let [own, hidden] = [&ours, &theirs].map(|stack| page_of(&stack.plan(json!([config_map("settings", "2")]))));
    let reader = Visitor::with(&app, &token(&app, json!({"name": "reader", "role": "read", "stacks": ["ours-*"]})));

    for list in ["/ui", "/ui/plans"] {
        let page = reader.read(list);
        assert!(page.contains(&ours.name) && !page.contains(&theirs.name), "{page}");
    }
    reader.get(&hidden).expect_text(404);
    reader.get(&format!("{hidden}/changes/1")).expect_text(404);
    reader.get(&format!("/ui/applies/{}", text(&apply["id"]))).expect_text(404);
    reader.get(&format!("/ui/stacks/{}", theirs.name)).expect_text(403);
    assert!(!reader.read(&own).contains(r#"id="apply""#));
    for action in ["apply", "approve", "discard"] {
        reader.post(&format!("{own}/{action}"), &[]).expect_text(403);
    }
    for action in ["revert", "roll-back", "hold"] {
        let fields = [("revision", "1"), ("reason", "why"), ("ttl", "1h")];
        reader.post(&format!("/ui/stacks/{}/{action}", ours.name), &fields).expect_text(403);
    }
}

#[test]
fn markup_stays_text_and_secrets_stay_masked() {
    let app = TestApp::start();
    let (stack, visitor) = (app.stack("markup"), Visitor::with(&app, ADMIN_TOKEN));
    let manifests = |value: &str| json!([config_map("settings", value), secret("login", &format!("CANARY{value}"))]);
    stack.deploy(manifests("<marquee>é\u{202e}"));
    let plan = stack.planning(manifests("\"><marquee>")).query("label", "by=<marquee>").send().expect(201);
    assert_contains(visitor.read(&page_of(&plan)), r"<del>&quot;&lt;marquee&gt;é\u{202e}&quot;</del> -&gt; <ins>");
    stack.apply(&plan, "");
    stack.edit("ConfigMap/settings", "<marquee>", json!({"data": {"value": "<marquee>"}}));
    stack.edit("Secret/login", "kubectl-edit", json!({"stringData": {"password": "CANARY-by-hand"}}));
    let home = format!("/ui/stacks/{}", stack.name);
    for path in [page_of(&plan), format!("{home}?fresh=true"), format!("{home}/revisions/2"), "/ui/plans".to_owned()] {
        let page = visitor.read(&path);
        assert!(page.contains("&lt;marquee&gt;") && !page.contains("<marquee") && !page.contains('\u{202e}'), "{page}");
    }
    app.assert_no_secret_leaked();
}

#[test]
fn a_plan_of_5000_changes_is_cut_into_small_pages() {
    let app = TestApp::start();
    let (stack, visitor) = (app.stack("large"), Visitor::with(&app, ADMIN_TOKEN));
    // Objects of a CRD that is new need no dry run, which keeps this test short.
    let group = format!("{}.example", stack.name);
    let long: String = (0..1000).map(|number| format!("line-{number}\n")).collect();
    let widgets = (0..4998).map(|number| widget(&group, &format!("w-{number:04}"), json!({"size": number})));
    let page = page_of(&stack.plan(Value::from_iter(widgets.chain([widget_crd(&group), config_map("long", &long)]))));

    let first = visitor.read(&page);
    assert!(first.contains("<b>5000</b> to create") && first.contains("Page 1 of 50"));
    assert!(first.len() < 200_000, "the page has {} bytes", first.len());
    assert_contains(visitor.read(&format!("{page}?page=999")), "Page 50 of 50");
    assert_eq!(visitor.read(&format!("{page}?search=W-4997")).matches("will be created").count(), 1);
    assert_contains(visitor.read(&format!("{page}?action=delete")), "No change matches");

    let cut = visitor.read(&format!("{page}?search=long"));
    assert!(cut.contains(r#"<details class="card change">"#) && !cut.contains("line-999"), "it is not folded and cut");
    assert_contains(visitor.read(&format!("{page}/changes/{}", between(&cut, "/changes/", "\""))), "line-999");
    visitor.get(&format!("{page}/changes/0")).expect_text(404);
}
