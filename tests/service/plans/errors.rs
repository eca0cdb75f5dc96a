//! A user's mistakes come back together, each with its place, and never as a 5xx.

use super::observed;
use crate::support::*;

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replcas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: web}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  ports:
    - name: http
      port: 70000
      targetPort: http
";

const OTHERS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: fine}
---
apiVersion: apps/v1
kind: Deploymnet
metadata: {name: typo}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: typed}
data:
  port: 8080
";

fn errors(request: Request) -> Value {
    request.send().problem(422, "invalid-manifest")["errors"].take()
}

#[test]
fn all_errors_come_in_one_answer_with_file_line_object_and_path() {
    let app = TestApp::start();
    let stack = app.stack("errors");
    let broken = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n\tname: tabbed\n";
    let errors =
        errors(stack.planning(tar(&[("web.yaml", WEB), ("more/others.yaml", OTHERS), ("broken.yml", broken)])));

    let wanted = [
        ("Deployment/web", json!({"file": "web.yaml", "line": 5, "path": ".spec.replcas"}), "replicas"),
        ("Service/web", json!({"file": "web.yaml", "line": 18}), "65535"),
        ("Deploymnet/typo", json!({"file": "more/others.yaml", "line": 6, "path": ".kind"}), "Deployment"),
        ("ConfigMap/typed", json!({"file": "more/others.yaml", "line": 13, "path": ".data.port"}), ""),
    ];
    for (object, place, says) in wanted {
        assert_within(object, &place, about(&errors, object));
        assert_contains(text(&about(&errors, object)["message"]), says);
    }
    assert!(items(&errors).iter().any(|error| error["file"] == "broken.yml" && error["line"] == 4), "{errors:#}");
    assert!(!errors.to_string().contains(r#""fine""#), "{errors:#}");
    assert_eq!(app.get("/v1/plans").send().expect(200)["items"], json!([]));
}

#[test]
fn a_mistake_that_the_server_calls_a_500_is_not_sent_again() {
    let (proxy, app) = observed();
    let stack = app.stack("once");
    errors(stack.planning(deployment("web", "web:1").with(json!({"spec": {"replicas": "two"}}))));
    assert_eq!(proxy.calls().iter().filter(|call| call.status == Some(500)).count(), 1);
}

#[test]
fn a_missing_namespace_and_a_retired_version_say_what_to_do() {
    let app = TestApp::start();
    let retired = deployment("old", "web:1").with(json!({"apiVersion": "apps/v1beta1"}));
    let errors =
        errors(app.stack("absent").planning(json!([config_map("lost", "1").in_namespace("nowhere"), retired])));
    assert_contains(&about(&errors, "ConfigMap/lost")["message"], "nowhere");
    assert_contains(text(&about(&errors, "Deployment/old")["message"]).replace("apps/v1beta1", ""), "apps/v1");
}

#[test]
fn a_resource_is_checked_against_a_crd_in_the_same_submission() {
    let app = TestApp::start();
    let stack = app.stack("schema");
    let group = format!("{}.example", stack.name);
    let mut crd = widget_crd(&group);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = json!({
        "type": "object",
        "required": ["owner", "tier"],
        "properties": {
            "owner": {"type": "string"}, "tier": {"type": "string"}, "colour": {"type": "string"}, "size": {"type": "integer"},
        },
    });
    let errors = errors(stack.planning(json!([crd, widget(&group, "one", json!({"color": "red", "size": "big"}))])));
    let paths = sorted(items(&errors).iter().map(|error| text(&error["path"])));
    assert_eq!(paths, [".spec.color", ".spec.owner", ".spec.size", ".spec.tier"]);
    assert_contains(&errors, "colour");
}

#[test]
fn a_kind_that_cannot_be_read_back_is_refused() {
    let app = TestApp::start();
    let review = manifest("authentication.k8s.io/v1", "TokenReview", "who").with(json!({"spec": {"token": "none"}}));
    assert_eq!(label(&errors(app.stack("review").planning(review))[0]), "TokenReview/who");
}

#[test]
fn an_invalid_change_to_a_live_object_is_an_error_and_never_a_replacement() {
    let app = TestApp::start();
    let stack = app.stack("typo");
    stack.deploy(job("migrate", "job:1"));
    let invalid = job("migrate", "job:2").with(json!({"spec": {"backoffLimit": -1}}));
    assert_contains(errors(stack.applying(invalid).allow("replace")), "backoffLimit");
    stack.assert_quiet(job("migrate", "job:1"));
}

#[test]
fn errors_render_as_text_and_markdown() {
    let app = TestApp::start();
    let request = app.stack("readable").planning(tar(&[("web.yaml", WEB)]));
    for form in ["text/plain", "text/markdown"] {
        let reply = request.clone().accept(form).send();
        assert!(reply.header("content-type").starts_with(form));
        for part in ["web.yaml:5", "web.yaml:18", "replicas"] {
            assert_contains(reply.expect_text(422), part);
        }
    }
}
