//! Every route of the OpenAPI document, against a table of who may use it.

use crate::support::*;

const ROLES: [&str; 4] = ["read", "plan", "apply", "admin"];

/// The least role for each route. A `signed` route takes a signature, and no token helps.
const TABLE: &str = "
    anyone  GET     /healthz
    anyone  GET     /readyz
    read    GET     /metrics
    read    GET     /v1/whoami
    read    GET     /v1/clusters
    read    GET     /v1/drift
    read    GET     /v1/drift/events
    read    GET     /v1/plans
    read    GET     /v1/plans/{id}
    plan    DELETE  /v1/plans/{id}
    apply   POST    /v1/plans/{id}/apply
    apply   POST    /v1/plans/{id}/approvals
    read    GET     /v1/applies/{id}
    read    GET     /v1/applies/{id}/events
    apply   POST    /v1/applies/{id}/cancel
    read    GET     /v1/stacks
    read    GET     /v1/stacks/{stack}
    admin   PATCH   /v1/stacks/{stack}
    admin   DELETE  /v1/stacks/{stack}
    read    GET     /v1/stacks/{stack}/plans
    plan    POST    /v1/stacks/{stack}/plans
    read    GET     /v1/stacks/{stack}/applies
    apply   POST    /v1/stacks/{stack}/applies
    read    GET     /v1/stacks/{stack}/drift
    read    GET     /v1/stacks/{stack}/drift/events
    read    GET     /v1/stacks/{stack}/holds
    apply   POST    /v1/stacks/{stack}/holds
    apply   DELETE  /v1/stacks/{stack}/holds/{id}
    read    GET     /v1/stacks/{stack}/objects
    read    GET     /v1/stacks/{stack}/history
    read    GET     /v1/stacks/{stack}/revisions
    read    GET     /v1/stacks/{stack}/revisions/{revision}
    read    GET     /v1/stacks/{stack}/revisions/{revision}/diff
    admin   GET     /v1/audit
    admin   GET     /v1/tokens
    admin   POST    /v1/tokens
    admin   DELETE  /v1/tokens/{name}
    admin   GET     /v1/hooks
    admin   POST    /v1/hooks
    admin   GET     /v1/hooks/{name}
    admin   DELETE  /v1/hooks/{name}
    signed  POST    /v1/hooks/{name}/deliveries
    read    GET     /v1/hooks/{name}/deliveries
    read    GET     /v1/hooks/{name}/deliveries/{id}
    admin   POST    /v1/hooks/{name}/deliveries/{id}/rerun
    admin   GET     /v1/subscriptions
    admin   POST    /v1/subscriptions
    admin   GET     /v1/subscriptions/{name}
    admin   DELETE  /v1/subscriptions/{name}
    admin   GET     /v1/subscriptions/{name}/messages
";

#[track_caller]
fn least_role(method: &str, route: &str) -> &'static str {
    let mut rows = TABLE.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| row.get(1..) == Some(&[method, route][..]));
    row.unwrap_or_else(|| panic!("say in the table who may {method} {route}"))[0]
}

/// A well-formed request about things that exist, so that only access can be why it is refused.
fn request(stack: &Stack, [plan, apply]: [&Value; 2], method: &str, route: &str) -> Request {
    let subject = if route.starts_with("/v1/applies") { apply } else { plan };
    let id = text(&subject["id"]);
    let path = route.replace("{stack}", &stack.name).replace("{id}", id).replace("{revision}", "1");
    let request = stack.app.request(method, &path.replace("{name}", "walked"));
    match (method, route.rsplit('/').next().unwrap()) {
        ("GET", "history") => request.query("object", "ConfigMap/settings"),
        ("PATCH", _) => request.json(json!({})),
        ("POST", "plans" | "applies") => request.body(config_map("settings", "1")),
        ("POST", "holds") => request.json(json!({"reason": "walking", "ttl": "1s"})),
        ("POST", "tokens") => request.json(json!({"name": "walked", "role": "read"})),
        ("POST", "hooks") => request
            .json(json!({"name": "walked", "kind": "generic", "stack": stack.name, "mode": "plan", "token": "plan"})),
        ("POST", "subscriptions") => request.json(json!({"name": "walked", "url": stack.app.url() + "/healthz"})),
        _ => request,
    }
}

#[test]
fn each_route_admits_the_roles_of_the_table_and_no_other_team() {
    let app = TestApp::start();
    let stack = app.stack("walked");
    let (apply, plan) = (stack.deploy(config_map("settings", "1")), stack.plan(config_map("settings", "2")));
    crate::drift::edit_value(&stack, "settings", "3");
    stack.drift();
    let tokens = ROLES.map(|role| token_with_role(&app, role.replace("admin", "second-admin").as_str(), role));
    let outsiders = [
        issue_token(&app, json!({"name": "other-stacks", "role": "admin", "stacks": ["other-*"]})),
        issue_token(&app, json!({"name": "no-clusters", "role": "admin", "clusters": []})),
    ];

    let document = app.get("/openapi.json").anonymous().send().expect(200);
    let mut routes = Vec::new();
    for (route, item) in document["paths"].as_object().unwrap() {
        routes.extend(item.as_object().unwrap().keys().map(|method| (method.to_uppercase(), route.as_str())));
    }
    // Things are made first and removed last.
    routes.sort_by_key(|(method, route)| (*method == "DELETE", *method != "POST", *route == "/v1/stacks/{stack}"));
    assert!(routes.len() >= 37);
    for (method, route) in routes {
        let (least, request) = (least_role(&method, route), request(&stack, [&plan, &apply], &method, route));
        if least == "anyone" {
            request.anonymous().send().expect_text(200);
            continue;
        }
        for stranger in [request.clone().anonymous(), request.clone().token("kp_guessed")] {
            stranger.send().problem(401, "unauthenticated");
        }
        let Some(least) = ROLES.iter().position(|role| *role == least) else {
            request.send().problem(401, "unauthenticated");
            continue;
        };
        for outsider in &outsiders {
            let reply = request.clone().token(outsider).send();
            let is_filtered =
                reply.status == 200 && method == "GET" && !route.contains('{') && !reply.text.contains(&stack.name);
            let is_empty = reply.status == 200 && reply.text == r#"{"items":[]}"#;
            assert!(is_filtered || is_empty || matches!(reply.status, 403 | 404), "an outsider got {reply:#?}");
        }
        for (rank, token) in tokens.iter().enumerate() {
            let reply = request.clone().token(token).send();
            let wanted: &[u16] = if rank < least { &[403] } else { &[200, 201, 202, 204, 404, 409] };
            assert!(wanted.contains(&reply.status), "the role {} got {reply:#?}", ROLES[rank]);
        }
    }
}

#[test]
fn the_committed_document_is_the_served_one_and_its_pages_need_no_other_host() {
    let app = TestApp::start();
    let printed = output(app.command().arg("openapi")).unwrap();
    let committed = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/openapi/openapi.json")).unwrap();
    assert!(printed == committed, "run: cargo run -- openapi > openapi/openapi.json");
    let get = |path: &str| app.get(path).anonymous().send();
    assert!(get("/openapi.json").expect(200) == serde_json::from_str::<Value>(&printed).unwrap());

    assert_eq!(get("/docs").header("location"), "/docs/");
    let page = get("/docs/").expect_text(200);
    let links = ["src=\"", "href=\""].into_iter().flat_map(|start| page.split(start).skip(1));
    let links: Vec<_> = links.map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(links.len() >= 3, "{page}");
    for link in links {
        assert!(!link.contains("//"), "{link} is on another host");
        get(&format!("/docs/{link}")).expect_text(200);
    }
    assert_contains(get("/docs/swagger-initializer.js").text, r#""validatorUrl": "none""#);
}
