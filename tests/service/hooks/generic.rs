//! Generic hooks, and what all kinds share: rights, consent, repeats and administration.

use kubeplan::config::Config;

use super::*;

#[test]
fn a_signed_delivery_applies_once_however_often_it_comes() {
    let app = TestApp::start();
    let stack = app.stack("hook");
    let hook = Hook::on(&stack, json!({}));
    let body = json!([config_map("settings", "1"), secret("login", "CANARY")]).to_string();
    let first = hook.outcome(hook.signed("msg_1", 0, &body));
    assert_status(&first, "applied");
    assert_eq!(plan_of(&app, &first)["via"], format!("hook/{}", stack.name));
    assert_status(&hook.submit(config_map("settings", "2")), "applied");

    app.restart();
    assert_eq!(hook.outcome(hook.signed("msg_1", 10, &body))["id"], first["id"]);
    assert_eq!((value_of(&stack, "settings"), items(&stack.read("/applies")["items"]).len()), (json!("2"), 2));

    let again = hook.outcome(hook.rerunning(&first));
    assert_status(&again, "applied");
    assert_eq!((&again["rerunOf"], value_of(&stack, "settings")), (&first["id"], json!("1")));
}

#[test]
fn a_forged_old_or_oversized_delivery_does_nothing() {
    let app = TestApp::setup().config("[hooks]\nbody_bytes = 2000").start();
    let stack = app.stack("hook");
    let hook = Hook::on(&stack, json!({}));
    let body = config_map("settings", "1").to_string();
    let refused = [
        hook.posting(&body),
        hook.posting(&body).token(ADMIN_TOKEN),
        hook.signed("a", 0, "other").body(&body),
        hook.signed("a", 0, &body).header("webhook-id", "b"),
        hook.signed("a", 0, &body).header("webhook-signature", "v1,"),
        hook.signed("a", 0, &body).header("webhook-timestamp", &i64::MIN.to_string()),
        hook.signed("a", 400, &body),
        hook.signed("a", -400, &body),
    ];
    for request in refused {
        request.send().problem(401, "unauthenticated");
    }
    let large = config_map("settings", &"x".repeat(2000)).to_string();
    assert_eq!(hook.signed("a", 0, &large).send().problem(413, "too-large")["limit"], 2000);
    app.post("/v1/hooks/unknown/deliveries").anonymous().send().problem(404, "not-found");
    assert!(hook.statuses().is_empty() && stack.live("ConfigMap/settings").is_null());
}

#[test]
fn deliveries_are_answered_at_once_and_survive_a_crash_in_their_order() {
    let app = TestApp::start();
    let stack = app.stack("hook");
    let hook = Hook::on(&stack, json!({"wait": true}));
    stack.configure(json!({"waitFor": [{"kind": "ConfigMap", "name": "gate", "path": ".data.open", "equals": "yes"}]}));
    let slow = json!([config_map("gate", "0"), config_map("settings", "0")]).to_string();
    let first = hook.signed("slow", 0, &slow).send().expect(202);
    eventually("the first apply is waiting", || !stack.live("ConfigMap/gate").is_null());
    for value in 1..=5 {
        hook.signed(&unique("msg"), 0, &config_map("settings", &value.to_string()).to_string()).send().expect(202);
    }
    assert_eq!(sorted(hook.statuses()), ["queued", "queued", "queued", "queued", "queued", "running"]);

    app.restart();
    stack.edit("ConfigMap/gate", "some-controller", json!({"data": {"open": "yes"}}));
    eventually_eq(|| hook.statuses(), ["applied"; 6]);
    assert!(hook.ended(&first)["attempts"].as_u64() > Some(1));
    assert_eq!(value_of(&stack, "settings"), "5");
    assert!(stack.live("ConfigMap/gate").is_null());
}

#[test]
fn a_plan_that_needs_consent_or_approval_waits_for_a_person() {
    let app = TestApp::start();
    let stack = app.stack("hook");
    let hook = Hook::on(&stack, json!({}));
    stack.kubectl("create configmap settings --from-literal=value=0");
    let refused = hook.submit(config_map("settings", "1"));
    assert_status(&refused, "pending");
    assert_eq!(refused["error"]["requires"][0]["consent"], "adopt");
    assert_eq!(
        (plan_of(&app, &refused)["status"].clone(), value_of(&stack, "settings")),
        (json!("pending"), json!("0"))
    );

    stack.configure(json!({"allow": ["adopt"], "requireApprovals": 1}));
    let unapproved = hook.submit(config_map("settings", "2"));
    assert_eq!(unapproved["error"]["code"], "approval-required");
    assert_eq!(plan_of(&app, &refused)["status"], "discarded");

    app.post(&format!("/v1/plans/{}/approvals", text(&unapproved["plan"]))).send();
    assert_status(&hook.outcome(hook.rerunning(&unapproved)), "applied");
    assert_eq!(value_of(&stack, "settings"), "2");
}

#[test]
fn a_hook_in_plan_mode_writes_nothing_and_a_revoked_token_stops_it() {
    let app = TestApp::start();
    let stack = app.stack("hook");
    let hook = Hook::on(&stack, json!({"mode": "plan"}));
    let planned = hook.submit(config_map("settings", "1"));
    assert_status(&planned, "planned");
    assert_eq!(changes(&plan_of(&app, &planned)), ["create ConfigMap/settings"]);
    assert!(stack.live("ConfigMap/settings").is_null());

    assert_eq!(hook.submit(json!({"kind": "ConfigMap"}))["error"]["code"], "invalid-manifest");
    app.delete(&format!("/v1/tokens/{}", stack.name)).send().expect(204);
    let stopped = hook.submit(config_map("settings", "1"));
    assert_status(&stopped, "failed");
    assert_eq!(stopped["error"]["code"], "forbidden");
}

#[test]
fn hooks_are_checked_when_they_are_made_and_are_for_admins() {
    let app = TestApp::start();
    let stack = app.stack("hook");
    let hook = Hook::on(&stack, json!({}));
    let good = json!({"name": "b", "kind": "github", "stack": stack.name, "mode": "apply", "token": stack.name})
        .with(json!({"repository": {"url": "https://git.example/shop.git"}}));
    let faults = [
        (json!({"repository": null}), "needs a `repository`"),
        (json!({"kind": "generic"}), "takes no `repository`"),
        (json!({"repository": {"url": "file:///srv/shop.git"}}), "starts with https://"),
        (json!({"repository": {"url": "https://robot:CANARY@git.example/shop.git"}}), "Use `credentials`"),
        (json!({"repository": {"branch": "main:other"}}), "one branch"),
        (json!({"repository": {"path": "../up"}}), "inside the repository"),
        (json!({"credentials": {"username": "robot", "password": "a\nb"}}), "control characters"),
        (json!({"secret": "short"}), "at least 16"),
        (json!({"token": "nobody"}), "does not exist"),
        (json!({"stack": "another"}), "needs the role `apply`"),
    ];
    for (patch, remedy) in faults {
        let problem = app.post("/v1/hooks").json(good.clone().with(patch)).send().problem(400, "bad-request");
        assert_contains(&problem["detail"], remedy);
    }
    app.post("/v1/hooks").json(good.with(json!({"name": stack.name}))).send().problem(409, "conflict");
    assert!(!app.get("/v1/hooks").send().expect_text(200).contains(&hook.secret));

    let reader = |name: &str, pattern: &str| {
        let token = json!({"name": name, "role": "read", "stacks": [pattern]});
        text(&app.post("/v1/tokens").json(token).send().expect(201)["token"]).to_owned()
    };
    let (own, other, delivery) =
        (reader("own", &stack.name), reader("other", "other"), hook.submit(config_map("a", "1")));
    app.get(&hook.path).token(&own).send().expect(200);
    app.get(&hook.path).token(&other).send().problem(404, "not-found");
    app.get(&hook.path).anonymous().send().problem(401, "unauthenticated");
    hook.rerunning(&delivery).token(&own).send().problem(403, "forbidden");

    app.delete(&format!("/v1/hooks/{}", stack.name)).send().expect(204);
    hook.signed("late", 0, "{}").send().problem(404, "not-found");
}

#[test]
fn the_manuals_script_and_defaults_are_right() {
    let manual = include_str!("../../../docs/webhooks.md");
    let block = |language: &str| manual.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let documented: Config = toml::from_str(block("toml")).unwrap();
    assert_eq!(format!("{documented:?}"), format!("{:?}", Config::default()));

    let (app, folder) = (TestApp::start(), scratch());
    let stack = app.stack("manual");
    let hook = Hook::on(&stack, json!({"name": "shop"}));
    std::fs::write(folder.path().join("shop.yaml"), config_map("settings", "1").to_string()).unwrap();
    let mut script = app.cluster.shell(block("sh"));
    let receipt = output(script.current_dir(folder.path()).env("SECRET", &hook.secret).env("KUBEPLAN_URL", app.url()));
    assert_status(&hook.ended(&serde_json::from_str(&receipt.unwrap()).unwrap()), "applied");
}
