//! The list of stacks, and a stack's drift, holds and timeline.

use super::*;

#[test]
fn drift_is_found_held_and_reverted() {
    let app = TestApp::start();
    let (stack, calm, visitor) = (app.stack("drifting"), app.stack("calm"), Visitor::with(&app, ADMIN_TOKEN));
    calm.deploy(json!([config_map("a", "1")]));
    stack.deploy(json!([config_map("a", "1"), config_map("b", "1")]));
    for label in ["ConfigMap/a", "ConfigMap/b"] {
        stack.edit(label, "kubectl-edit", json!({"data": {"value": "2", "extra": "x"}}));
    }
    let home = format!("/ui/stacks/{}", stack.name);
    assert_contains(visitor.read(&format!("{home}?fresh=true")), "by <b>kubectl-edit</b>");
    for list in ["/ui?drift=drifted", "/ui?search=DRIFT"] {
        let page = visitor.read(list);
        assert!(page.contains(&stack.name) && !page.contains(&calm.name), "{page}");
    }

    let [a, b] = ["ConfigMap/a", "ConfigMap/b"].map(|label| stack.object(label).to_string());
    let preview = visitor.submit(&format!("{home}/hold"), &[("object", &a), ("reason", "hot-fix"), ("ttl", "1h")]);
    let preview = visitor.read(&preview);
    assert!(preview.contains("The hold is in place") && preview.contains("<b>1</b> to update"), "{preview}");
    visitor.apply(&visitor.submit(&format!("{home}/revert"), &[("object", &b)]), &[("allow", "overwrite")]);
    assert_eq!(stack.live("ConfigMap/b")["data"], json!({"value": "1"}));
    assert_eq!(stack.live("ConfigMap/a")["data"]["value"], "2");

    visitor.submit(&format!("{home}/lift"), &[("hold", between(&visitor.read(&home), r#"name="hold" value=""#, "\""))]);
    visitor.apply(&visitor.submit(&format!("{home}/revert"), &[]), &[("allow", "overwrite")]);
    assert_contains(visitor.read(&format!("{home}?fresh=true")), "Nothing has drifted");

    visitor.submit(&format!("{home}/hold"), &[("reason", "release"), ("ttl", "1d")]);
    assert_contains(visitor.read(&home), "The whole stack is frozen");
    visitor.post(&format!("{home}/revert"), &[("object", "{")]).expect_text(400);
}

#[test]
fn the_timeline_has_revisions_and_drift_in_order_across_pages() {
    let app = TestApp::start();
    let (stack, visitor) = (app.stack("timeline"), Visitor::with(&app, ADMIN_TOKEN));
    stack.deploy(json!([config_map("settings", "0")]));
    stack.edit("ConfigMap/settings", "kubectl-edit", json!({"data": {"value": "by hand"}}));
    stack.drift();
    for number in 2..=31 {
        stack.applying(json!([config_map("settings", &number.to_string())])).allow("overwrite").send().expect(200);
    }
    let newer = visitor.read(&format!("/ui/stacks/{}", stack.name));
    let older = visitor.read(&between(&newer, r#"rel="next" href=""#, "#").replace("&amp;", "&"));
    assert!(!older.contains(">Older<"));
    let both = newer + &older;
    let place = |words: &str| {
        assert_eq!(both.matches(words).count(), 1, "{words}");
        both.find(words)
    };
    let revisions = (2..=31).rev().map(|number| place(&format!(">Revision {number}<")));
    assert!(revisions.chain([place("Drift began"), place(">Revision 1<")]).is_sorted());
}
