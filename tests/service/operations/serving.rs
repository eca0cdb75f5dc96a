//! The server itself: its configuration, TLS, CORS, limits and metrics.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    time::Duration,
};

use kubeplan::sandbox::{Process, free_port};

use super::*;
use crate::applies::{await_end, detach, gate, open_gate};

#[test]
fn a_configuration_with_an_unknown_key_or_an_unsafe_value_is_refused() {
    let app = TestApp::start();
    let open_grant = "[[oidc]]\nissuer = 'i'\naudiences = ['a']\ngrants = [{ claims = {}, role = 'read' }]";
    for (config, complaint) in [
        ("lisen = '127.0.0.1:1'", "lisen"),
        ("[limits]\nbody_byts = 1", "body_byts"),
        ("[clusters.edge]\nkubecfg = 'x'", "kubecfg"),
        ("[retention]\nplans = 'long'", "plans"),
        ("cors_origins = ['*']", "cors_origins"),
        (open_grant, "needs claims"),
    ] {
        fs::write(app.config_file(), config).unwrap();
        assert_contains(refusal_to_start(&app, &["--config", app.config_file().to_str().unwrap()]), complaint);
    }
}

#[test]
fn it_serves_tls_with_a_token_of_its_own_and_flags_beat_the_environment_and_the_file() {
    let folder = scratch();
    let at = |name: &str| folder.path().join(name);
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(at("cert.pem"), identity.cert.pem()).unwrap();
    fs::write(at("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    let config = "listen = '127.0.0.1:0'\ndata_dir = 'by-file'\ntls = { cert_file = 'cert.pem', key_file = 'key.pem' }";
    fs::write(at("config.toml"), config).unwrap();
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let _service = Process::spawn(BINARY, &at("log"), |command| {
        command.current_dir(folder.path()).env_clear().env("HOME", folder.path()).args(["serve", "--listen", &address]);
        command.envs([
            ("KUBEPLAN_CONFIG", "config.toml"),
            ("KUBEPLAN_DATA_DIR", "by-env"),
            ("KUBEPLAN_LISTEN", "127.0.0.1:0"),
        ]);
    })
    .unwrap();

    kubeplan::crypto::install_provider();
    let authority = reqwest::Certificate::from_pem(identity.cert.pem().as_bytes()).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    let get = |scheme: &str, path: &str| Request::new(&client, "GET", format!("{scheme}://{address}{path}"));
    eventually_ok(|| get("https", "/readyz").try_send());
    let _silent = TcpStream::connect(&address).unwrap();
    assert!(get("http", "/readyz").try_send().is_err());
    let token = fs::read_to_string(at("by-env/admin-token")).unwrap();
    assert_eq!(get("https", "/v1/whoami").token(token.trim()).send().expect(200)["role"], "admin");
    for file in ["admin-token", "key", "kubeplan.db"] {
        assert_eq!(fs::metadata(at("by-env").join(file)).unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
    assert!(!at("by-file").exists());
}

#[test]
fn a_key_a_token_and_a_configuration_work_as_windows_saves_them() {
    let app = TestApp::start();
    app.stack("saved").deploy(config_map("settings", "1"));
    let (key, token) = (app.data_dir().join("key"), app.config_file().with_file_name("token"));
    fs::write(&key, format!("\u{feff}{}\r\n", fs::read_to_string(&key).unwrap().trim())).unwrap();
    let utf16 =
        |text: &str| format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    fs::write(app.config_file(), utf16("[limits]\r\nobjects = 1")).unwrap();
    fs::write(&token, utf16(ADMIN_TOKEN)).unwrap();
    app.restart();

    let two = json!([config_map("a", "1"), config_map("b", "1")]);
    app.stack_in("two", "default").planning(two).send().problem(413, "too-large");
    eventually_ok(|| output(app.command().args(["drift", "--url", &app.url(), "--token-file"]).arg(&token)));
}

#[test]
fn only_listed_origins_may_call_from_a_browser() {
    let portal = "https://portal.example.com";
    let app = TestApp::setup().config(&format!("cors_origins = ['{portal}']")).start();
    let preflight =
        app.request("OPTIONS", "/v1/stacks/shop").anonymous().header("access-control-request-method", "PATCH");
    let preflight = preflight.header("access-control-request-headers", "authorization");
    for request in [preflight.clone(), app.get("/v1/stacks"), app.get("/v1/stacks").anonymous()] {
        let allowed =
            |origin| request.clone().header("origin", origin).send().header("access-control-allow-origin").to_owned();
        assert_eq!([allowed(portal), allowed("https://other.example.com")], [portal, ""]);
    }
    assert_eq!(preflight.header("origin", portal).send().header("access-control-allow-headers"), "authorization");
}

#[test]
fn past_its_bounds_it_answers_overloaded_and_then_recovers() {
    let app =
        TestApp::setup().config("[limits]\nconcurrent_work = 2\nbody_bytes = 100000\nbuffered_bytes = 100000").start();
    let (stack, other) = (app.stack("busy"), app.stack("other"));
    let large = config_map("large", &"x".repeat(60_000));
    let first = detach(stack.applying(json!([gate(&stack), large])).query("wait", true));
    let refusal = other.planning(&large).send();
    refusal.problem(503, "overloaded");
    assert_ne!(refusal.header("retry-after"), "");
    other.plan(config_map("small", "1"));

    let second = detach(stack.applying(config_map("gate", "1")));
    other.planning(config_map("small", "1")).send().problem(503, "overloaded");
    app.get("/v1/stacks").send().expect(200);
    open_gate(&stack);
    [first, second].iter().for_each(|path| _ = await_end(&app, path, "succeeded"));
    other.plan(&large);
}

#[test]
fn a_connection_that_sends_no_request_is_closed_and_one_that_waits_for_its_answer_is_not() {
    let app = TestApp::setup().config("[limits]\nidle_timeout = '1s'").start();
    for said in ["", "GET /healthz HTTP/1.1\r\n", "GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n"] {
        let mut connection = TcpStream::connect(app.url().trim_start_matches("http://")).unwrap();
        connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        connection.write_all(said.as_bytes()).unwrap();
        assert!(connection.read_to_end(&mut Vec::new()).is_ok(), "still open after {said:?}");
    }
    let stack = app.stack("patient");
    stack.applying(gate(&stack)).query("wait", true).query("timeout", "2s").send().problem(422, "apply-failed");
}

#[test]
fn a_request_ends_at_its_deadline() {
    let proxy = Proxy::to(&Cluster::shared());
    proxy.rule(|_| Fault::Delay(Duration::from_secs(600)));
    let app = TestApp::setup().through(&proxy).config("[limits]\nrequest_timeout = '2s'").start();
    let late = app.stack_in("late", "default").planning(config_map("settings", "1")).send();
    assert_contains(&late.problem(503, "overloaded")["detail"], "within 2s");
}

#[test]
fn metrics_count_what_happened_and_have_all_that_the_alerts_use() {
    let app = TestApp::start();
    let stack = app.stack("counted");
    stack.deploy(config_map("settings", "1"));
    crate::drift::edit_value(&stack, "settings", "2");
    crate::drift::await_drift(&stack, &["modified ConfigMap/settings"]);
    let metrics = app.get("/metrics").send().expect_text(200);
    for line in [
        r#"kubeplan_http_requests_total{method="POST",route="/v1/stacks/{stack}/plans",status="201"} 1"#,
        r#"kubeplan_applies_total{cluster="default",status="succeeded"} 1"#,
        r#"kubeplan_watches{cluster="default",health="up"} 1"#,
        r#"kubeplan_cluster_requests_total{cluster="default",method="PATCH",status="201"}"#,
        // A counter that first appears at 1 has no increase, so its first failure would raise no alert.
        r#"kubeplan_applies_total{cluster="default",status="failed"} 0"#,
        &format!(r#"kubeplan_drifted_objects{{cluster="default",stack="{}"}} 1"#, stack.name),
    ] {
        assert_contains(&metrics, line);
    }

    let alerts: Value =
        serde_saphyr::from_str(&fs::read_to_string(in_repository("examples/alerts.yaml")).unwrap()).unwrap();
    let words = items(&alerts["groups"][0]["rules"])
        .iter()
        .flat_map(|rule| text(&rule["expr"]).split(|c: char| !c.is_alphanumeric() && c != '_'));
    let used: Vec<_> = words.filter(|word| word.starts_with("kubeplan_")).collect();
    assert!(used.len() >= 5);
    used.iter().for_each(|name| assert_contains(&metrics, &format!("\n{name}{{")));
}
