//! Each command as CI runs it: with no terminal.

use kubeplan::sandbox::{Process, free_port};

use super::*;

#[test]
fn exit_codes_tell_nothing_from_changes_from_errors() {
    let app = TestApp::start();
    let stack = app.stack("codes");
    let shell = Shell::of(&stack);
    shell.write("app.json", json!([config_map("settings", "1"), secret("login", "CANARY")]));
    let plan = "plan STACK -n STACK -f app.json --detailed-exitcode";
    assert_contains(shell.run(plan).exits(2).stdout, "Plan: 2 to create");
    shell.run("plan STACK -f app.json").exits(0);
    shell.run("apply STACK -f app.json").fails("give --yes");
    assert_contains(shell.run("apply STACK -f app.json --yes").exits(0).stdout, "is at revision 1");
    shell.run(plan).exits(0);
    shell.run("drift STACK --fresh --detailed-exitcode").exits(0);

    stack.edit("ConfigMap/settings", "kubectl-edit", json!({"data": {"value": "2"}}));
    assert_contains(shell.run("drift STACK --fresh --detailed-exitcode").exits(2).stdout, "by kubectl-edit");
    assert_eq!(shell.run("drift STACK -o json").exits(0).json()["status"], "drifted");
    assert_eq!(shell.run("drift --detailed-exitcode -o json").exits(2).json()["items"][0]["stack"], *stack.name);
    assert_contains(shell.run("history STACK --drift").exits(0).stdout, "drift began");

    shell.run("drift absent --detailed-exitcode").fails("There is no stack absent");
    shell.run("plan STACK --detailed-exitcode --no-such-flag").fails("--no-such-flag");
    Ran::of(shell.command(plan).env("KUBEPLAN_TOKEN", "wrong")).fails("KUBEPLAN_TOKEN");
    Ran::of(shell.command(plan).env_remove("KUBEPLAN_TOKEN")).fails("there is no token");
    Ran::of(shell.command(plan).env("KUBEPLAN_URL", "kubeplan")).fails("must be a plain address");
    shell.write("token", format!("{ADMIN_TOKEN}\n"));
    Ran::of(shell.command("history STACK --token-file token").env_remove("KUBEPLAN_TOKEN")).exits(0);
    app.kill();
    shell.run(plan).fails("no answer from");
}

#[test]
fn drift_that_cannot_be_known_is_an_error() {
    let proxy = Proxy::to(&Cluster::shared());
    let app = TestApp::setup().through(&proxy).start();
    let stack = app.stack("blind");
    stack.deploy(json!([config_map("settings", "1")]));
    proxy.rule(|_| Fault::Refuse(403));
    proxy.cut();
    eventually_eq(|| stack.watched_drift()["status"].clone(), "unknown");
    Shell::of(&stack).run("drift STACK --detailed-exitcode").fails("cannot be known now");
    Shell::of(&stack).run("drift").fails("cannot be known now");
}

#[test]
fn a_stored_plan_is_applied_once_and_only_with_its_consents() {
    let app = TestApp::start();
    let stack = app.stack("stored");
    let shell = Shell::of(&stack);
    stack.kubectl("create configmap settings --from-literal value=1");
    let planning = "plan STACK -n STACK -f - -l pr=42 -o json";
    let plan = shell.pipe(config_map("settings", "2"), planning).exits(0).json();
    assert_eq!(plan, app.show(&plan).send().expect(200));
    assert_eq!(plan["labels"]["pr"], "42");

    let apply = format!("apply --plan {} --yes -o json", text(&plan["id"]));
    let refused = shell.run(&apply).exits(1);
    assert_eq!(refused.json()["code"], "consent-required");
    assert_contains(refused.stderr, "--allow adopt");
    shell.run(&format!("{apply} other")).fails("is for the stack");
    let first = shell.run(&format!("{apply} --allow adopt --wait")).exits(0).json();
    assert_eq!(outcomes(&first).len(), 1);
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "2");
    assert_eq!(shell.run(&apply).exits(0).json()["id"], first["id"]);

    let comment = shell.pipe(config_map("settings", "3"), "plan STACK -f - --speculative -o markdown").exits(0).stdout;
    assert!(comment.starts_with("### Plan for") && comment.contains("(speculative)"), "{comment}");
}

#[test]
fn history_rollback_and_destroy() {
    let app = TestApp::start();
    let stack = app.stack("history");
    let (shell, value) = (Shell::of(&stack), || stack.live("ConfigMap/settings")["data"]["value"].clone());
    stack.deploy(json!([config_map("settings", "1")]));
    shell.run("rollback STACK --yes").fails("no earlier complete revision");
    stack.deploy(json!([config_map("settings", "2")]));
    stack.deploy(json!([config_map("settings", "3")]));

    let newest = shell.run("history STACK --limit 2").exits(0).stdout;
    assert!(newest.starts_with("Revision 3") && !newest.contains("Revision 1") && newest.contains("raise --limit"));
    assert_contains(shell.run("history STACK --revision 2").exits(0).stdout, r#""1" -> "2""#);
    assert_eq!(items(&shell.run("history STACK --object ConfigMap/settings -o json").json()["items"]).len(), 3);
    shell.run("rollback STACK --yes").exits(0);
    assert_eq!(value(), "2");
    shell.run("rollback STACK --to 1 --target ConfigMap/settings --yes").exits(0);
    assert_eq!(value(), "1");
    shell.run("destroy STACK").fails("give --yes");
    shell.run("destroy STACK --yes").exits(0);
    assert_eq!(value(), Value::Null);
}

#[test]
fn an_apply_that_does_not_become_ready_fails_with_its_results() {
    let app = TestApp::start();
    let stack = app.stack("unready");
    let apply = "apply STACK -n STACK -f - --yes --wait --timeout 1s -o json";
    let ran = Shell::of(&stack).pipe(deployment("web", "web:1"), apply).exits(1);
    assert_eq!(ran.json()["apply"]["results"][0]["ready"], false);
    assert_contains(ran.stderr, "not ready");
}

#[test]
fn a_manifests_text_cannot_steer_the_terminal() {
    let app = TestApp::start();
    let stack = app.stack("escapes");
    let run = |flags: &str| {
        let manifest = config_map("settings", "\u{1b}[2J\u{9b}2J\r").to_string().replace('\u{9b}', "\\u009b");
        Shell::of(&stack).pipe(manifest, &format!("plan STACK -n STACK -f - {flags}")).exits(0)
    };
    for flags in ["", "-o json", "-o markdown"] {
        let printed = run(flags).stdout;
        assert!(printed.contains("2J") && !printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    }
    let coloured = run("--color always").stdout;
    assert!(coloured.contains("\u{1b}[32m") && !coloured.contains("\u{1b}[2J"), "{coloured:?}");
}

#[test]
fn completions_are_printed_for_each_shell() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Ran::of(Command::new(BINARY).args(["completions", shell])).exits(0).stdout;
        assert!(script.contains("rollback") && script.contains("detailed-exitcode"), "{shell}");
    }
}

#[test]
fn a_private_certificate_is_trusted_only_when_it_is_named() {
    let (folder, port) = (scratch(), free_port().unwrap());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config = "tls = { cert_file = 'cert.pem', key_file = 'key.pem' }".to_owned();
    for (name, text) in
        [("cert.pem", made.cert.pem()), ("key.pem", made.signing_key.serialize_pem()), ("config", config)]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let prepare = |command: &mut Command| {
        command.current_dir(&folder).env_clear().env("KUBECONFIG", Cluster::shared().kubeconfig());
        command.env("KUBEPLAN_ADMIN_TOKEN", ADMIN_TOKEN).env("KUBEPLAN_TOKEN", ADMIN_TOKEN);
        command.env("KUBEPLAN_URL", format!("https://127.0.0.1:{port}"));
    };
    let _service = Process::spawn(BINARY, &folder.path().join("log"), |serve| {
        prepare(serve.args(["serve", "--config", "config", "--listen", &format!("127.0.0.1:{port}")]));
    })
    .unwrap();
    let drift = |flags: &[&str]| {
        let mut command = Command::new(BINARY);
        prepare(command.arg("drift").args(flags));
        Ran::of(&mut command)
    };
    eventually_eq(|| drift(&["--ca-file", "cert.pem"]).stdout, "No drift is known.\n");
    drift(&[]).fails("certificate");
    drift(&["--ca-file", "config"]).fails("holds no PEM certificate");
}
