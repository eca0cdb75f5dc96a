//! The manifests in `deploy/`. No pod runs here, so the service runs beside the cluster, with the
//! rights, configuration and probes that its pod would have.

use std::fs;

use super::*;
use crate::drift::{await_drift, edit_value};

#[test]
fn the_manifests_apply_and_their_service_account_has_the_rights_that_the_service_needs() {
    let installer = TestApp::start();
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all(".", in_repository("deploy")).unwrap();
    let (manifests, own) = (archive.into_inner().unwrap(), installer.stack_in("kubeplan", "kubeplan"));
    own.deploy(manifests.clone());
    own.assert_quiet(manifests);
    // The namespace enforces the restricted Pod Security standard, so a pod is proof of meeting it.
    eventually("its pod is admitted", || own.kubectl("get pods -o name").contains("pod/kubeplan-0"));

    let pod = &own.live("Pod/kubeplan-0")["spec"];
    let kubeconfig = Account::new(&installer.cluster, "kubeplan", text(&pod["serviceAccountName"])).kubeconfig();
    let config = own.live("ConfigMap/kubeplan")["data"]["config.toml"].clone();
    let app = TestApp::setup().kubeconfig(&kubeconfig.path).config(text(&config)).start();
    for probe in ["livenessProbe", "readinessProbe"] {
        app.get(text(&pod["containers"][0][probe]["httpGet"]["path"])).anonymous().send().expect_text(200);
    }

    let stack = app.stack("tenant");
    grant_in_namespace(&app.cluster, &stack.namespace, &stack.name, &["*"]);
    let token =
        issue_token(&app, json!({"name": "team", "role": "apply", "actAs": {"user": stack.name, "groups": ["teams"]}}));
    stack
        .applying(json!([config_map("settings", "1"), secret("login", "CANARY-tenant")]))
        .token(&token)
        .send()
        .expect(200);
    edit_value(&stack, "settings", "2");
    await_drift(&stack, &["modified ConfigMap/settings"]);
    assert_contains(stack.planning(config_map("own", "1")).send().text, "forbidden");
}

#[test]
fn the_compose_file_and_the_manifests_start_the_image_as_it_expects() {
    let read = |path| fs::read_to_string(in_repository(path)).unwrap();
    let compose: Value = serde_saphyr::from_str(&read("docker-compose.yml")).unwrap();
    let set: Vec<Value> = serde_saphyr::from_multiple(&read("deploy/kubeplan.yaml")).unwrap();
    let pod = &set.iter().find(|object| object["kind"] == "StatefulSet").unwrap()["spec"]["template"]["spec"];
    assert_contains(read("Dockerfile"), &format!("USER {}", pod["securityContext"]["runAsUser"]));

    let help = output(std::process::Command::new(BINARY).args(["serve", "--help"])).unwrap();
    let in_compose = compose["services"]["kubeplan"]["environment"].as_object().unwrap().keys().map(String::as_str);
    let in_pod = items(&pod["containers"][0]["env"]).iter().map(|variable| text(&variable["name"]));
    in_compose.chain(in_pod).filter(|name| name.starts_with("KUBEPLAN_")).for_each(|name| assert_contains(&help, name));
}
