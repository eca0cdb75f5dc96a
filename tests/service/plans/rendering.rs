//! Plans as people read them: plain text in a terminal, Markdown in a pull request.

use crate::support::*;

/// The stored plan in this form, with what differs between runs made constant.
fn rendered(stack: &Stack, plan: &Value, form: &str) -> String {
    let reply = stack.app.show(plan).accept(form).send();
    assert!(reply.header("content-type").starts_with(form), "{}", reply.header("content-type"));
    let text = reply.expect_text(200).replace(&stack.name, "shop");
    let members = ["id", "digest", "createdAt", "expiresAt"].into_iter();
    members.fold(text, |text, member| match plan[member].as_str() {
        Some(value) => text.replace(value, &format!("[{member}]")),
        None => text,
    })
}

fn properties(size: u8) -> String {
    String::from_iter(
        (0..20).map(|n| if n == 10 { format!("cache.size={size}\n") } else { format!("line.{n}=same\n") }),
    )
}

#[test]
fn a_plan_with_every_action_reads_well() {
    let app = TestApp::start();
    let stack = app.stack("every-action");
    let frozen = |value| config_map("frozen", value).with(json!({"immutable": true}));
    stack.deploy(json!([
        deployment("web", "web:1"),
        config_map("properties", &properties(1)),
        secret("login", "CANARY-old"),
        frozen("1"),
        config_map("obsolete", "1"),
        config_map("protected", "1").annotated("kubeplan/prune", "false"),
        config_map("same", "1"),
    ]));
    stack.kubectl("scale deployment web --replicas=2");
    let plan = stack.plan(json!([
        deployment("web", "web:2"),
        config_map("properties", &properties(2)),
        secret("login", "CANARY-new"),
        frozen("2"),
        service("web", 80),
        config_map("same", "1"),
    ]));
    insta::assert_snapshot!("text", rendered(&stack, &plan, "text/plain"));
    insta::assert_snapshot!("markdown", rendered(&stack, &plan, "text/markdown"));
}

#[test]
fn the_post_renders_as_the_stored_plan_does() {
    let app = TestApp::start();
    let stack = app.stack("posted");
    for form in ["text/plain", "text/markdown"] {
        let posted = stack.planning(config_map("settings", "1")).accept(form).send();
        assert_eq!(posted.expect_text(201), app.get(posted.header("location")).accept(form).send().expect_text(200));
    }
}

#[test]
fn an_empty_plan_says_so() {
    let app = TestApp::start();
    let stack = app.stack("empty");
    stack.deploy(config_map("settings", "1"));
    let plan = stack.plan(config_map("settings", "1"));
    for form in ["text/plain", "text/markdown"] {
        assert_contains(rendered(&stack, &plan, form).to_lowercase(), "no changes");
    }
}

#[test]
fn a_config_map_renamed_by_its_hash_is_one_diff() {
    let app = TestApp::start();
    let stack = app.stack("hashed");
    stack.deploy(config_map("settings-8mbdf7882g", &properties(1)));
    let plan = stack.plan(config_map("settings-t5h6c29k4d", &properties(2)));
    assert_eq!(changes(&plan), ["create ConfigMap/settings-t5h6c29k4d", "delete ConfigMap/settings-8mbdf7882g"]);
    for form in ["text/plain", "text/markdown"] {
        let text = rendered(&stack, &plan, form);
        for part in ["settings-8mbdf7882g", "settings-t5h6c29k4d", "cache.size=1", "cache.size=2"] {
            assert_contains(&text, part);
        }
        assert!(!text.contains("line.0=same"), "what stays the same is left out:\n{text}");
    }
}

#[test]
fn a_value_cannot_pass_for_part_of_the_rendering() {
    let app = TestApp::start();
    let stack = app.stack("literal");
    let plan = stack.plan(config_map("notes", "```\n</details>\n\u{1b}[2Jcleared\r\n````\n"));
    assert!(!rendered(&stack, &plan, "text/plain").contains(['\u{1b}', '\r']));

    // A fence is closed by a line of at least as many backticks, indented by at most three spaces.
    let (markdown, mut fence) = (rendered(&stack, &plan, "text/markdown"), None);
    for line in markdown.lines() {
        let unindented = line.trim_start_matches(' ');
        let ticks = unindented.len() - unindented.trim_start_matches('`').len();
        let is_fence = ticks >= 3 && line.len() - unindented.len() <= 3;
        match fence {
            None if is_fence => fence = Some(ticks),
            Some(opened) if is_fence && ticks >= opened && unindented.trim_end().len() == ticks => fence = None,
            _ => assert!(fence.is_some() || !line.contains("cleared"), "{markdown}"),
        }
    }
    assert_eq!(fence, None, "{markdown}");
}
