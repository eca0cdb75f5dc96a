//! Subscriptions, from what happens in the cluster to what a receiver is sent.

mod receiver;

use receiver::{Mood, Receiver};

use crate::{hooks::Hook, support::*};

fn types(messages: &[Value]) -> Vec<&str> {
    messages.iter().map(|message| text(&message["type"])).collect()
}

#[test]
fn each_event_is_sent_signed_to_those_who_asked_for_it() {
    let app = TestApp::setup().config("public_url = 'https://kubeplan.example'").start();
    let (stack, other) = (app.stack("told"), app.stack("other"));
    other.deploy(config_map("before", "1"));
    let receiver = Receiver::of(&app, json!({"stacks": ["told-*"]}));
    let applies = Receiver::of(&app, json!({"events": ["apply.ended"]}));
    other.applying(config_map("before", "2")).send().expect(200);

    let manifests = json!([config_map("settings", "1"), secret("login", "CANARY")]);
    stack.planning(&manifests).query("speculative", true).send().expect(201);
    let plan = stack.plan(&manifests);
    let pending = &receiver.wait_for(1)[0]["data"];
    assert_eq!((&pending["plan"]["id"], &pending["plan"]["summary"]["create"]), (&plan["id"], &json!(2)));
    assert_eq!(pending["url"], format!("https://kubeplan.example/ui/plans/{}", text(&plan["id"])));
    let apply = stack.apply(&plan, "");
    assert_eq!(receiver.wait_for(2)[1]["data"]["apply"]["id"], apply["id"]);
    stack.plan(&manifests);

    stack.edit("Secret/login", "kubectl-edit", json!({"stringData": {"password": "CANARY-2"}}));
    let field = &receiver.wait_for(3)[2]["data"]["objects"][0]["fields"][0];
    assert_eq!((text(&field["path"]), text(&field["manager"])), (".data.password", "kubectl-edit"));
    stack.edit("Secret/login", "kubectl-edit", json!({"stringData": {"password": "CANARY"}}));
    receiver.wait_for(4);

    app.post(&stack.path("/holds")).json(json!({"reason": "far off", "ttl": "1d"})).send().expect(201);
    let hold = app.post(&stack.path("/holds")).json(json!({"reason": "soon", "ttl": "8s"})).send().expect(201);
    assert_eq!(receiver.wait_for(5)[4]["data"]["hold"]["id"], hold["id"]);
    Hook::on(&stack, json!({})).submit(json!({"kind": "ConfigMap"}));
    let all = ["plan.pending", "apply.ended", "drift.began", "drift.ended", "hold.expiring", "delivery.failed"];
    assert_eq!(types(&receiver.wait_for(6)), all);
    let stacks: Vec<_> = applies.wait_for(2).iter().map(|message| message["data"]["stack"].clone()).collect();
    assert_eq!(stacks, [other.name.as_str(), stack.name.as_str()]);
}

#[test]
fn nothing_is_lost_to_downtime_or_a_crash_and_a_dead_receiver_delays_no_other() {
    let app = TestApp::start();
    let stack = app.stack("outbox");
    let [dead, down, up] = [(); 3].map(|()| Receiver::of(&app, json!({"events": ["apply.ended"]})));
    dead.set(Mood::Hangs);
    down.set(Mood::Answers(503));
    let apply = |value| stack.applying(config_map("settings", value)).send().expect(200);
    apply("1");
    apply("2");
    up.wait_for(2);
    // Its first try is still hanging.
    assert_eq!(dead.outbox()[0]["attempts"], 0);
    eventually("a try has failed", || down.outbox().first().is_some_and(|it| it["error"].to_string().contains("503")));

    apply("3");
    app.restart();
    down.set(Mood::Up);
    for receiver in [&down, &up] {
        let messages = receiver.wait_for(3);
        assert_eq!(messages.iter().map(|it| it["data"]["apply"]["revision"].clone()).collect::<Vec<_>>(), [1, 2, 3]);
    }
    eventually_eq(|| down.outbox().iter().map(|message| message["status"].clone()).collect::<Vec<_>>(), ["sent"; 3]);
}

#[test]
fn a_burst_of_drift_is_one_message_masked_by_the_rules_of_the_moment() {
    let app = TestApp::setup().config("[notifications]\ndrift_quiet = '4s'").start();
    let stack = app.stack("burst");
    stack.deploy(Value::from_iter((0..60).map(|n| config_map(&format!("c{n:02}"), "1"))));
    let receiver = Receiver::of(&app, json!({}));
    receiver.set(Mood::Answers(503));
    for n in 0..60 {
        stack.edit(
            &format!("ConfigMap/c{n:02}"),
            "kubectl-edit",
            json!({"data": {"value": if n == 0 { "CANARY" } else { "2" }}}),
        );
    }
    eventually("the message is waiting", || receiver.tries() > 0);
    stack.configure(json!({"sensitive": [{"kind": "ConfigMap", "name": "c00", "path": ".data.value"}]}));
    let tries = receiver.tries();
    eventually("no try from before the rule is under way", || receiver.tries() > tries);
    receiver.set(Mood::Up);

    let data = &receiver.wait_for(1)[0]["data"];
    assert_eq!((&data["count"], items(&data["objects"]).len()), (&json!(60), 50));
    assert_eq!(data["objects"][0]["fields"][0]["sensitive"], true);
    assert_eq!(data["objects"][1]["fields"][0]["after"], "2");
    assert_eq!(types(&receiver.outbox()), ["drift.began"]);
}

#[test]
fn in_slack_other_peoples_text_stays_text() {
    let app = TestApp::start();
    let stack = app.stack("slack");
    stack.deploy(config_map("settings", "1"));
    let receiver = Receiver::of(&app, json!({"format": "slack"}));
    let hold = json!({"reason": "<!channel> & <https://a.example|b>\nnext", "ttl": "8s"});
    app.post(&stack.path("/holds")).json(hold).send().expect(201);
    let message = &receiver.wait_for(1)[0];
    assert_contains(
        text(&message["text"]),
        "\nPlaced by admin: &lt;!channel&gt; &amp; &lt;https://a.example|b&gt; next",
    );
    assert_eq!(message["mrkdwn"], false);

    stack.edit("ConfigMap/settings", "kubectl-edit", json!({"data": {"value": "CANARY"}}));
    let drift = text(&receiver.wait_for(2)[1]["text"]).to_owned();
    assert_contains(&drift, &format!("{}: drift began on 1 object.", stack.name));
    assert_contains(&drift, "modified, .data.value by kubectl-edit");
}

#[test]
fn a_redirect_is_not_followed_and_what_was_given_up_is_pruned() {
    let config = "[notifications]\ngive_up_after = '1s'\n[retention]\ndelivery_count = 1\ninterval = '1s'";
    let app = TestApp::setup().config(config).start();
    let stack = app.stack("redirect");
    let receiver = Receiver::of(&app, json!({"events": ["apply.ended"]}));
    receiver.set(Mood::Redirects);
    stack.deploy(config_map("settings", "1"));
    eventually("it is given up", || receiver.outbox().first().is_some_and(|message| message["status"] == "failed"));
    assert_contains(&receiver.outbox()[0]["error"], "Redirects are not followed");
    assert!(receiver.tries() > 0);

    receiver.set(Mood::Up);
    stack.deploy(config_map("settings", "2"));
    eventually_eq(|| receiver.outbox().iter().map(|message| message["status"].clone()).collect::<Vec<_>>(), ["sent"]);
}

#[test]
fn subscriptions_are_checked_when_they_are_made() {
    let app = TestApp::start();
    let name = Receiver::of(&app, json!({})).name;
    let (path, good) = (format!("/v1/subscriptions/{name}"), json!({"name": name, "url": "https://chat.example/in"}));
    let faults = [
        json!({"url": "ftp://chat.example"}),
        json!({"events": []}),
        json!({"events": ["drift"]}),
        json!({"stacks": ["A"]}),
        json!({"secret": "x"}),
    ];
    for patch in faults {
        app.post("/v1/subscriptions").json(good.clone().with(patch)).send().problem(400, "bad-request");
    }
    app.post("/v1/subscriptions").json(good).send().problem(409, "conflict");
    let shown = app.get(&path).send().expect(200);
    assert!(text(&shown["receiver"]).starts_with("http://127.0.0.1:") && shown.get("secret").is_none());
    app.delete(&path).send().expect(204);
    assert_eq!(app.get("/v1/subscriptions").send().expect(200)["items"], json!([]));
}
