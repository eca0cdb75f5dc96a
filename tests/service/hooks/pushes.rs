//! Pushes to a real repository, announced as GitHub, GitLab and Gitea announce them.

use super::{
    forge::{Forge, push_payload},
    *,
};

#[test]
fn each_providers_push_applies_the_branch_and_nothing_else_does() {
    let (app, forge) = (TestApp::start(), Forge::start());
    let commit = forge.push(&[
        ("deploy/settings.json", &config_map("settings", "1").to_string()),
        ("deploy/more/login.yaml", &secret("login", "CANARY").to_string()),
        ("deploy/README.md", "Not a manifest"),
        ("other/elsewhere.yaml", &config_map("elsewhere", "1").to_string()),
    ]);
    for kind in ["github", "gitlab", "gitea"] {
        let stack = app.stack(kind);
        let hook = Hook::on(&stack, forge.hook(kind));
        let (payload, asked) = (push_payload(&commit), forge.asked().len());

        let forger =
            Hook { secret: "another-secret".to_owned(), kind: kind.to_owned(), path: hook.path.clone(), app: &app };
        forger.pushing(&commit).send().problem(401, "unauthenticated");
        hook.posting(&payload.to_string()).send().problem(401, "unauthenticated");
        hook.event("push", "not JSON").send().problem(400, "bad-request");
        hook.event("ping", "{}").send().expect(202);
        let others =
            [json!({"ref": "refs/heads/main-2"}), json!({"ref": "refs/tags/main"}), json!({"after": "0".repeat(40)})];
        for patch in others {
            hook.event("push", &payload.clone().with(patch).to_string()).send().expect(202);
        }
        assert_eq!(hook.statuses(), ["ignored"; 4]);
        assert_eq!(forge.asked().len(), asked);

        let elsewhere = format!("{}/elsewhere.git", forge.origin);
        let payload = payload.with(json!({"repository": {"clone_url": elsewhere, "git_http_url": elsewhere}}));
        let request = hook.event("push", &payload.to_string());
        let delivery = hook.outcome(request.clone());
        assert_status(&delivery, "applied");
        assert_eq!(plan_of(&app, &delivery)["labels"]["commit"], commit);
        assert_eq!(sorted(stack.inventory().iter().map(label)), ["ConfigMap/settings", "Secret/login"]);
        assert_eq!(value_of(&stack, "settings"), "1");
        assert_eq!(hook.outcome(request)["id"], delivery["id"]);
    }
    forge.assert_only_the_repository_was_asked_for();
}

#[test]
fn githubs_form_encoding_and_gitlabs_signing_token_work_too() {
    let (app, forge) = (TestApp::start(), Forge::start());
    let payload = push_payload(&forge.push_value("1")).to_string();
    let github = Hook::on(&app.stack("form"), forge.hook("github"));
    let form = form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload).finish();
    let request = github.event("push", &form).header("content-type", "application/x-www-form-urlencoded");
    assert_status(&github.outcome(request), "applied");

    let gitlab = Hook::on(&app.stack("signed"), forge.hook("gitlab"));
    let signed = |age| gitlab.signed("id", age, &payload).header("x-gitlab-event", "Push Hook");
    signed(400).send().problem(401, "unauthenticated");
    assert_status(&gitlab.outcome(signed(0)), "applied");
}

#[test]
fn two_pushes_that_gitlab_gives_one_event_id_are_both_taken() {
    let (app, forge) = (TestApp::start(), Forge::start());
    let hook = Hook::on(&app.stack("chain"), forge.hook("gitlab"));
    let send = |commit: &str| {
        let request = hook.pushing(commit).header("idempotency-key", "").header("x-gitlab-event-uuid", "shared");
        request.send().expect(202)["id"].clone()
    };
    let (first, second) = (forge.push_value("1"), forge.push_value("2"));
    assert_eq!(send(&first), send(&first));
    assert_ne!(send(&first), send(&second));
}

#[test]
fn a_host_of_static_files_can_be_fetched_from() {
    let (app, forge) = (TestApp::start(), Forge::start());
    let (stack, commit) = (app.stack("static"), forge.push_value("1"));
    forge.git(&["--git-dir=../shop.git", "update-server-info"]);
    let address = json!({"repository": {"url": format!("{}/static.git", forge.origin)}});
    assert_status(&Hook::on(&stack, forge.hook("gitea").with(address)).push(&commit), "applied");
    assert_eq!(value_of(&stack, "settings"), "1");
}

#[test]
fn a_burst_a_crash_and_a_late_push_all_end_at_the_head() {
    let (app, forge) = (TestApp::start(), Forge::start());
    let stack = app.stack("burst");
    let hook = Hook::on(&stack, forge.hook("github"));
    let commits = ["1", "2", "3", "4"].map(|value| forge.push_value(value));
    forge.stall(true);
    hook.pushing(&commits[0]).send().expect(202);
    eventually("the fetch has begun", || !forge.asked().is_empty());
    for commit in commits[1..].iter().rev() {
        hook.pushing(commit).send().expect(202);
    }
    app.kill();
    forge.stall(false);
    app.restart();
    eventually_eq(|| hook.statuses(), ["applied", "superseded", "superseded", "applied"]);
    assert_eq!(hook.push(&commits[0])["commit"], commits[3]);
    assert_eq!((value_of(&stack, "settings"), stack.read("")["revision"].clone()), (json!("4"), json!(1)));
}

#[test]
fn a_failed_fetch_changes_nothing_and_can_be_run_again() {
    let (app, forge) = (TestApp::start(), Forge::start());
    let commit = forge.push_value("1");
    let cases = [
        (json!({"credentials": {"password": "wrong-CANARY"}}), "credentials"),
        (json!({"repository": {"url": format!("{}/moved.git", forge.origin)}}), "302"),
        (json!({"repository": {"branch": "next"}}), "couldn't find remote ref"),
    ];
    let started = cases.map(|(patch, cause)| {
        let (stack, branch) = (app.stack("fetch"), patch["repository"]["branch"].as_str().unwrap_or("main").to_owned());
        let hook = Hook::on(&stack, forge.hook("gitea").with(patch));
        let payload = push_payload(&commit).with(json!({"ref": format!("refs/heads/{branch}")}));
        (hook.event("push", &payload.to_string()).send().expect(202), stack, hook, cause)
    });
    for (receipt, stack, hook, cause) in &started {
        let failed = hook.ended(receipt);
        assert_eq!((text(&failed["status"]), text(&failed["error"]["code"])), ("failed", "fetch-failed"));
        assert_contains(text(&failed["error"]["detail"]).split("Check").next().unwrap(), cause);
        assert!(stack.live("ConfigMap/settings").is_null());
    }
    let (receipt, stack, hook, _) = &started[2];
    forge.git(&["push", "../shop.git", "main:next"]);
    assert_status(&hook.outcome(hook.rerunning(receipt)), "applied");
    assert_eq!(value_of(stack, "settings"), "1");
}

#[test]
fn a_repository_that_is_too_large_or_too_slow_is_given_up() {
    let app = TestApp::setup().config("[hooks]\ncheckout_bytes = 5000\nprogram_timeout = '3s'").start();
    let (forge, stack) = (Forge::start(), app.stack("bounds"));
    let hook = Hook::on(&stack, forge.hook("github"));
    let commit = forge.push_value(&"x".repeat(6000));
    assert_eq!(hook.push(&commit)["error"]["code"], "too-large");

    let commit = forge.push_value("1");
    forge.stall(true);
    let receipt = hook.pushing(&commit).send().expect(202);
    eventually_eq(|| app.get(&hook.path).send().json()["items"][0]["error"]["code"].clone(), "request-timeout");
    forge.stall(false);
    assert_status(&hook.ended(&receipt), "applied");
}
