//! Each folder of `tests/fixtures` has a database that one version made, its key, and what that
//! version answered from it. Every later version must give those answers, and may add to them.
//!
//! A release adds a folder and never changes one:
//! `KUBEPLAN_NEW_FIXTURE=1 cargo test --test service upgrades`

use std::{collections::BTreeMap, fs};

use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use super::*;
use crate::{applies::gate, drift::*};

const STACK: &str = "shop";
/// Nothing expires or is pruned, however old a fixture becomes.
const FOR_GOOD: &str =
    "plan.lifetime = '3650d'\nretention = { plans = '3650d', drift_events = '3650d', audit = '3650d' }";

/// Stores some of everything, and returns the secret of a token.
pub fn populate(stack: &Stack) -> String {
    let app = stack.app;
    let token = issue_token(app, json!({"name": "ci", "role": "apply", "unrestricted": true, "delegate": true}));
    issue_token(
        app,
        json!({"name": "team", "role": "plan", "stacks": ["team-*"], "clusters": ["default"], "actAs": {"user": "team", "groups": ["all"]}}),
    );
    let rule = |path| json!([{"kind": "ConfigMap", "path": path}]);
    stack.configure(json!({"allow": ["adopt"], "ignore": rule(".data.noise"), "sensitive": rule(".data.pin"), "selfHeal": {"after": "3650d", "token": "ci"}}));
    let common = |version: &str| {
        vec![
            deployment("web", &format!("web:{version}")),
            job("migrate", &format!("migrate:{version}")),
            secret("login", &format!("CANARY-{version}")),
        ]
    };
    let leaving = vec![config_map("old", "1"), config_map("kept", "1").annotated("kubeplan/prune", "false")];
    stack.deploy(json!([common("1"), leaving].concat()));

    stack.kubectl("create configmap theirs --from-literal value=0");
    let second = [common("2"), vec![config_map("new", "1"), config_map("theirs", "1")]].concat();
    let plan = stack.planning(json!(second)).query("label", "pr=42").send().expect(201);
    let approval = app.post(&format!("/v1/plans/{}/approvals", text(&plan["id"])));
    approval.token(&token).header("kubeplan-actor", "ann").send().expect(201);
    stack.apply(&plan, "replace");
    let third = json!([second, vec![gate(stack), config_map("after", "1").annotated("kubeplan/wave", "1")]].concat());
    stack.applying(&third).query("timeout", "1s").header("idempotency-key", "3").send().problem(422, "apply-failed");

    edit_value(stack, "new", "2");
    await_drift(stack, &["modified ConfigMap/new"]);
    edit_value(stack, "new", "1");
    remove(stack, "ConfigMap/theirs");
    stack.edit("Secret/login", "k9s", json!({"stringData": {"password": "CANARY-edited"}}));
    await_drift(stack, &["deleted ConfigMap/theirs", "modified Secret/login"]);
    stack.plan(&third);
    stack.planning(config_map("new", "2")).query("speculative", true).send().expect(201);
    let hold = json!({"object": {"kind": "Secret", "name": "login"}, "reason": "incident 7"});
    app.post(&stack.path("/holds")).json(hold).send().expect(201);
    let hook = json!({"name": "push", "kind": "generic", "stack": stack.name, "mode": "plan", "token": "ci"});
    app.post("/v1/hooks").json(hook).send().expect(201);
    // It matches no stack, so that no copy of the database ever has a message to send.
    let subscription = json!({"name": "chat", "url": app.url(), "stacks": ["none"]});
    app.post("/v1/subscriptions").json(subscription).send().expect(201);
    token
}

/// All that is stored about a stack, by the path that reads it.
pub fn answers(app: &TestApp, stack: &str) -> BTreeMap<String, Value> {
    let get = |path: &str| app.get(path).accept("application/json").send().expect(200);
    let root = format!("/v1/stacks/{stack}");
    let mut paths = Vec::from(["/v1/tokens", "/v1/audit", "/v1/hooks", "/v1/subscriptions", &root].map(str::to_owned));
    let lists = ["plans", "applies", "revisions", "drift", "drift/events", "holds", "history?object=Deployment/web"];
    paths.extend(lists.map(|list| format!("{root}/{list}")));
    paths.extend(column(&get(&format!("{root}/plans")), "id").iter().map(|id| format!("/v1/plans/{id}")));
    for id in column(&get(&format!("{root}/applies")), "id") {
        paths.extend([format!("/v1/applies/{id}"), format!("/v1/applies/{id}/events")]);
    }
    for number in column(&get(&format!("{root}/revisions")), "revision") {
        paths.extend([format!("{root}/objects?revision={number}"), format!("{root}/revisions/{number}/diff")]);
    }
    let stored = |path: String| {
        let of_the_moment = match path.strip_prefix(&root) {
            Some("") => json!({"drift": null, "driftReason": null}),
            Some("/drift") => json!({"status": null, "reason": null, "checkedAt": null}),
            _ => json!({}),
        };
        let answer = get(&path).with(of_the_moment);
        (path, answer)
    };
    paths.into_iter().map(stored).collect()
}

/// A service on a copy of a fixture. Its cluster has no kubeconfig, so nothing stored is updated.
fn open(fixture: &Path) -> TestApp {
    let app = TestApp::setup().config(&format!("{FOR_GOOD}\nclusters.default.kubeconfig = 'missing'")).start();
    app.kill();
    fs::remove_dir_all(app.data_dir()).unwrap();
    fs::create_dir(app.data_dir()).unwrap();
    ["kubeplan.db", "key"].iter().for_each(|file| _ = fs::copy(fixture.join(file), app.data_dir().join(file)).unwrap());
    app.restart();
    app
}

fn record(fixture: &Path) {
    let app = TestApp::setup().config(FOR_GOOD).start();
    let token = populate(&app.stack_in(STACK, &app.stack("fixture").namespace));
    fs::create_dir_all(fixture).unwrap();
    let database = fixture.join("kubeplan.db");
    output(app.command().arg("backup").arg(&database).arg("--data-dir").arg(app.data_dir())).unwrap();
    fs::copy(app.data_dir().join("key"), fixture.join("key")).unwrap();
    // No request can make a hold that outlasts 90 days.
    block_on(async {
        let mut connection = SqliteConnectOptions::new().filename(&database).connect().await.unwrap();
        sqlx::query("UPDATE holds SET expires_at = expires_at * 2").execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    });
    let recorded = json!({"token": token, "answers": answers(&open(fixture), STACK)});
    fs::write(fixture.join("answers.json"), format!("{recorded}\n")).unwrap();
}

#[test]
fn every_earlier_database_opens_whole() {
    if setting("KUBEPLAN_NEW_FIXTURE", 0) == 1 {
        record(&in_repository(concat!("tests/fixtures/", env!("CARGO_PKG_VERSION"))));
    }
    let folders = fs::read_dir(in_repository("tests/fixtures")).unwrap().map(|entry| entry.unwrap().path());
    let fixtures: Vec<_> = folders.filter(|folder| folder.join("kubeplan.db").exists()).collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let recorded: Value = serde_json::from_slice(&fs::read(fixture.join("answers.json")).unwrap()).unwrap();
        let app = open(&fixture);
        let now = json!(answers(&app, STACK));
        assert_within(&fixture.display().to_string(), &recorded["answers"], &now);
        assert_eq!(app.get("/v1/whoami").token(text(&recorded["token"])).send().expect(200)["name"], "ci");

        let plans = now.as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1/plans/"));
        let actions = plans.flat_map(|(_, plan)| items(&plan["changes"])).map(|change| text(&change["action"]));
        let actions: std::collections::BTreeSet<_> = actions.collect();
        assert_eq!(Vec::from_iter(actions), ["create", "delete", "release", "replace", "update"]);
        for list in ["holds", "drift/events", "revisions"] {
            assert!(!items(&now[format!("/v1/stacks/{STACK}/{list}")]["items"]).is_empty(), "there are no {list}");
        }
    }
}
