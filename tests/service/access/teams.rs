//! Tokens that act as a team's Kubernetes identity, against the cluster's real RBAC.

use crate::support::*;

/// A stack, and a token for it that has these verbs in its namespace only.
fn team<'a>(app: &'a TestApp, verbs: &[&str]) -> (Stack<'a>, String) {
    let stack = app.stack("team");
    grant_in_namespace(&app.cluster, &stack.namespace, &stack.name, verbs);
    let request = json!({"name": stack.name, "role": "apply", "stacks": [stack.name], "actAs": {"user": stack.name}});
    let token = issue_token(app, request);
    (stack, token)
}

#[test]
fn a_team_plans_and_applies_in_its_namespace_even_without_list_and_watch() {
    let app = TestApp::start();
    let (stack, token) = team(&app, &["get", "create", "patch", "update", "delete"]);
    let maps = |count: usize| {
        json!(
            (0..count)
                .map(|n| config_map(&format!("map-{n}"), &count.to_string()))
                .chain([service("web", 80)])
                .collect::<Vec<_>>()
        )
    };
    for count in [12, 11] {
        let apply = stack.applying(maps(count)).query("wait", true).token(&token).send().expect(200);
        assert_eq!(apply["appliedBy"], *stack.name);
    }
    assert_eq!(stack.live("ConfigMap/map-11"), Value::Null);
    assert_eq!(changes(&stack.planning(maps(11)).token(&token).send().expect(201)), [""; 0]);

    let refusal = stack.applying(namespace(&unique("grabbed"))).token(&token).send();
    assert!(matches!(refusal.status, 403 | 422) && refusal.text.contains("forbidden"), "{refusal:#?}");
}

#[test]
fn a_team_learns_nothing_of_anothers_objects_and_cannot_borrow_an_admins_plan() {
    let app = TestApp::start();
    let ((ours, token), theirs) = (team(&app, &["*"]), app.stack("theirs"));
    theirs.deploy(json!([config_map("exists", "their-value"), secret("exists", "CANARY-theirs")]));
    crate::drift::await_drift(&theirs, &[]);

    for make in [config_map, secret] {
        let probe = |name: &str, value: &str| {
            let reply = ours.planning(make(name, value).in_namespace(&theirs.namespace)).token(&token).send();
            assert!(matches!(reply.status, 403 | 422), "{reply:#?}");
            reply.text.replace(name, "NAME")
        };
        assert_eq!(probe("exists", "guess"), probe("absent", "guess"));
        assert_eq!(probe("exists", "their-value"), probe("absent", "guess"));
    }

    let foreign = config_map("planted", "1").in_namespace(&theirs.namespace);
    let reply = app.apply(&ours.plan(&foreign)).token(&token).send();
    assert!(reply.status >= 400 && reply.status < 500, "{reply:#?}");
    assert_eq!(theirs.live("ConfigMap/planted"), Value::Null);

    // An object that the monitor knows to be in sync is still read as the caller.
    ours.deploy(&foreign);
    crate::drift::await_drift(&ours, &[]);
    let reply = ours.planning(&foreign).token(&token).send();
    assert!(matches!(reply.status, 403 | 422), "{reply:#?}");
}

#[test]
fn an_object_is_not_moved_from_a_stack_that_the_token_cannot_reach() {
    let app = TestApp::start();
    let (ours, token) = team(&app, &["*"]);
    let platform = app.stack_in(&unique("platform"), &ours.namespace);
    platform.deploy(config_map("policy", "1"));
    let reply = ours.applying(config_map("policy", "2")).allow("move,adopt,overwrite").token(&token).send();
    assert!(matches!(reply.status, 403 | 422), "{reply:#?}");
    platform.assert_quiet(config_map("policy", "1"));
}

#[test]
fn a_token_is_shown_once_stored_as_a_hash_and_ends_by_expiry_or_revocation() {
    let app = TestApp::start();
    let whoami = |token: &str| app.get("/v1/whoami").token(token).send();
    let (lasting, brief) =
        (token_with_role(&app, "ci", "plan"), issue_token(&app, json!({"name": "brief", "role": "read", "ttl": "1s"})));
    assert_eq!(whoami(&lasting).expect(200)["role"], "plan");
    let refuse = |request: Value, status, code| app.post("/v1/tokens").json(request).send().problem(status, code);
    refuse(json!({"name": "vague", "role": "apply"}), 400, "bad-request");
    refuse(json!({"name": "ci", "role": "read"}), 409, "conflict");
    let confined = issue_token(&app, json!({"name": "confined", "role": "admin", "actAs": {"user": "someone"}}));
    app.post("/v1/tokens")
        .token(&confined)
        .json(json!({"name": "free", "role": "admin"}))
        .send()
        .problem(403, "forbidden");

    let files = ["kubeplan.db", "kubeplan.db-wal"].map(|name| std::fs::read(app.data_dir().join(name)).unwrap());
    let places = [json!(page_by_page(app.get("/v1/tokens"))).to_string(), app.get("/v1/audit").send().text, app.log()];
    assert!(!places.concat().contains(&lasting) && !String::from_utf8_lossy(&files.concat()).contains(&lasting));

    eventually_eq(|| whoami(&brief).status, 401);
    app.delete("/v1/tokens/ci").send().expect(204);
    assert_eq!(whoami(&lasting).header("www-authenticate"), "Bearer");
}
