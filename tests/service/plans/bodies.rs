//! Submissions in the forms in which people really send them, and bodies that are none.

use super::observed;
use crate::support::*;

const A: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  value: grün\n";
const B: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\ndata:\n  value: grün\n";

#[test]
fn every_form_of_a_submission_means_the_same() {
    let app = TestApp::start();
    let stack = app.stack("forms");
    let yaml = format!("{A}---\n{B}");
    let (a, b) = (config_map("a", "grün"), config_map("b", "grün"));
    let folder = tar(&[
        ("app/a.yaml", A),
        ("app/deeper/b.json", &b.to_string()),
        ("app/README.md", "# Not a manifest"),
        ("app/.github/ci.yaml", "on: push"),
    ]);
    let utf16 = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        ("CRLF", yaml.replace('\n', "\r\n").into_bytes()),
        ("a byte order mark", format!("\u{feff}{yaml}").into_bytes()),
        ("UTF-16", utf16),
        ("empty documents", format!("---\n# Source: none\n---\n{yaml}---\n").into_bytes()),
        ("a JSON stream", format!("{a}\n{b}").into_bytes()),
        ("a JSON array", json!([a, b]).into_bytes()),
        ("a List", json!({"apiVersion": "v1", "kind": "List", "items": [a, b]}).into_bytes()),
        ("a tar.gz", gzip(&folder)),
        ("a tar", folder),
    ];
    stack.deploy(&yaml);
    for (form, body) in forms {
        let plan = stack.plan(body);
        assert_eq!((changes(&plan).len(), &plan["summary"]["unchanged"]), (0, &json!(2)), "{form}");
    }
    for content_type in
        ["application/x-www-form-urlencoded", "application/json", "text/plain", "application/octet-stream"]
    {
        let plan = stack.planning(&yaml).header("content-type", content_type).send().expect(201);
        assert_eq!(plan["summary"]["unchanged"], 2, "{content_type}");
    }
}

#[test]
fn a_yaml_file_in_an_archive_that_is_no_manifest_is_named_in_a_warning() {
    let app = TestApp::start();
    let plan = app.stack("skips").plan(tar(&[("a.yaml", A), ("values.yaml", "replicas: 2\n")]));
    assert_eq!(changes(&plan), ["create ConfigMap/a"]);
    assert_eq!(warnings(&plan), ["file-skipped"]);
    assert_contains(&plan["warnings"], "values.yaml");
}

#[test]
fn a_body_that_is_no_submission_names_its_remedy_and_changes_nothing() {
    let (proxy, app) = observed();
    let stack = app.stack("junk");
    stack.deploy(A);
    let plans = stack.read("/plans");
    proxy.clear();

    let archive = tar(&[("a.yaml", A), ("b.yaml", B)]);
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-a\n";
    let bodies = [
        ("".into(), "destroy=true"),
        ("\n---\n# nothing\n---\n".into(), "destroy=true"),
        ("[]".into(), "destroy=true"),
        (json!({"apiVersion": "v1", "kind": "List", "items": []}).into_bytes(), "destroy=true"),
        (tar(&[("README.md", "# Empty")]), "destroy=true"),
        ("app.yaml".into(), "--data-binary"),
        (A.replace('\n', "").into_bytes(), "--data-binary"),
        (archive[..1024].to_vec(), "cut short"),
        (gzip(&archive)[..60].to_vec(), "cut short"),
        (template.into(), "helm template"),
        (tar(&[("shop/Chart.yaml", "name: shop\n"), ("shop/templates/a.yaml", template)]), "helm template"),
        (tar(&[("kustomization.yaml", "resources: [a.yaml]\n"), ("a.yaml", A)]), "kubectl kustomize"),
        (b"PK\x03\x04".to_vec(), "zip"),
        (vec![0x80, 0, 0xfe, 7], "UTF-8"),
    ];
    for (body, remedy) in bodies {
        assert_contains(stack.planning(body.clone()).send().problem(422, "invalid-manifest"), remedy);
        assert_contains(stack.applying(body).allow("mass-delete").send().problem(422, "invalid-manifest"), remedy);
    }
    assert_eq!(proxy.writes(), [""; 0]);
    assert_eq!(stack.read("/plans"), plans);
    stack.assert_quiet(A);
}

#[test]
fn a_body_past_a_limit_is_a_413_that_states_it() {
    let app = TestApp::start();
    let stack = app.stack("limits");
    let nested = format!("{A}deep: {}{}\n", "[".repeat(200), "]".repeat(200));
    let aliases = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", ")));
    let aliases = format!("{A}a0: &a0 [x]\n{}", String::from_iter(aliases));
    let unpacks_to_256_mib = gzip(&vec![b'\n'; 1 << 20]).repeat(256);
    for body in [nested.into_bytes(), aliases.into_bytes(), unpacks_to_256_mib] {
        assert!(stack.planning(body).send().problem(413, "too-large")["limit"].is_u64());
    }
    assert_eq!(changes(&stack.plan(A)), ["create ConfigMap/a"]);
}

#[test]
fn a_body_of_several_megabytes_is_taken() {
    let app = TestApp::start();
    let padded = format!("{}{A}", format!("# {}\n", "-".repeat(1000)).repeat(7000));
    assert_eq!(changes(&app.stack("large").plan(padded)), ["create ConfigMap/a"]);
}

#[test]
fn a_request_that_makes_no_sense_is_a_400() {
    let app = TestApp::start();
    let stack = app.stack("nonsense");
    assert_contains(stack.planning(A).query("refersh", "full").send().problem(400, "bad-request"), "refersh");
    for (name, value) in [("refresh", "sometimes"), ("revert", "perhaps"), ("destroy", "true"), ("revision", "1")] {
        stack.planning(A).query(name, value).send().problem(400, "bad-request");
    }
    app.stack_in("Not_A_Label", "default").planning(A).send().problem(400, "bad-request");
    stack.planning(A).anonymous().send().problem(401, "unauthenticated");
    assert_eq!(app.get("/v1/stacks").send().expect(200)["items"], json!([]));
}

#[test]
fn characters_that_yaml_refuses_or_folds_arrive_as_they_are() {
    let app = TestApp::start();
    let stack = app.stack("characters");
    let manifest =
        config_map("settings", "VALUE").to_string().replace("VALUE", r"é\u007f\u009b a\u0085b \u2028 \uffff");
    stack.deploy(&manifest);
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "é\u{7f}\u{9b} a\u{85}b \u{2028} \u{ffff}");
    stack.assert_quiet(&manifest);
}
