//! Kustomizations and charts, by the real programs, and the bounds of a checkout.

use std::{fs, os::unix::fs::symlink};

use super::{forge::Forge, *};

const CHART: &str = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";

#[track_caller]
fn assert_refused(delivery: &Value, cause: &str) {
    assert_status(delivery, "failed");
    assert_contains(text(&delivery["error"]["detail"]), cause);
}

#[test]
fn a_kustomization_is_built_with_its_base_patches_and_generators() {
    let (app, forge) = (TestApp::start(), Forge::start());
    let stack = app.stack("kustomize");
    let hook = Hook::on(&stack, forge.hook("github"));
    let overlay = "\
resources: [../base]
patches: [{path: patch.yaml}]
generatorOptions: {disableNameSuffixHash: true}
configMapGenerator: [{name: link, literals: ['value=https://shop.example/'], files: [motd=motd.txt]}]
transformers:
- labels.yaml
- |
  apiVersion: builtin
  kind: AnnotationsTransformer
  metadata: {name: notes}
  annotations: {example.com/team: a}
  fieldSpecs: [{path: metadata/annotations, create: true}]
";
    let labels = "apiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: l}\nlabels: {tier: web}\n\
                  fieldSpecs: [{path: metadata/labels, create: true}]\n";
    let commit = forge.push(&[
        ("base/kustomization.yaml", "resources: [settings.yaml]"),
        ("base/settings.yaml", &config_map("settings", "base").to_string()),
        ("deploy/kustomization.yaml", overlay),
        ("deploy/patch.yaml", &config_map("settings", "patched").to_string()),
        (
            "deploy/labels.yaml",
            &format!("{labels}---\n{}", labels.replace("{name: l}", "{name: m}").replace("tier", "part")),
        ),
        ("deploy/motd.txt", "Hello"),
    ]);
    assert_status(&hook.push(&commit), "applied");
    assert_eq!(value_of(&stack, "settings"), "patched");
    let link = stack.live("ConfigMap/link");
    assert_eq!(link["data"], json!({"value": "https://shop.example/", "motd": "Hello"}));
    let metadata = &link["metadata"];
    assert_eq!([&metadata["labels"]["tier"], &metadata["labels"]["part"]], ["web", "web"]);
    assert_eq!(metadata["annotations"]["example.com/team"], "a");

    // kustomize quotes an object that has no name, values and all.
    let nameless = secret("login", "CANARY").with(json!({"metadata": {"name": null}}));
    let commit = forge.push(&[("base/settings.yaml", &nameless.to_string())]);
    assert_refused(&hook.push(&commit), "`kustomize build` failed");
    assert_eq!(value_of(&stack, "settings"), "patched");
}

#[test]
fn a_kustomization_reaches_no_address_no_plugin_and_nothing_outside() {
    let (app, forge, outside) = (TestApp::start(), Forge::start(), scratch());
    let stack = app.stack("confined");
    let hook = Hook::on(&stack, forge.hook("github"));
    fs::write(outside.path().join("kustomization.yaml"), "configMapGenerator: [{name: outside}]").unwrap();
    let (url, folder) = (format!("{}/remote.yaml", forge.origin), outside.path().display().to_string());
    let climb = format!("{}{folder}", "../".repeat(30));
    let built_in = json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "p"}, "path": url});
    let plugin =
        manifest("example.com/v1", "Plugin", "p").annotated("config.kubernetes.io/function", "exec: {path: ./p}");
    let cases = [
        (json!({"resources": [url]}), "remote address"),
        (json!({"Resources": [url]}), "remote address"),
        (json!({"components": ["../base"]}), "base/kustomization.yaml: it names a remote address"),
        (json!({"patches": [{"path": url}]}), "remote address"),
        (json!({"patchesStrategicMerge": [format!("{url}#\n")]}), "where a path belongs"),
        (json!({"openapi": {"path": url}}), "remote address"),
        (json!({"configMapGenerator": [{"name": "a", "files": [format!("key={url}")]}]}), "remote address"),
        (json!({"transformers": [built_in.to_string()]}), "remote address"),
        (json!({"<<": {"resources": [url]}}), "`<<`"),
        (json!({"resources": [folder]}), "not in the repository"),
        (json!({"resources": [climb]}), "not in the repository"),
        (json!({"resources": ["../link"]}), "not in the repository"),
        (json!({"generators": [plugin.to_string()]}), "plugins are not run"),
        (json!({"transformers": ["../base"]}), "is a folder"),
        (json!({"helmCharts": [{"name": "shop", "repo": forge.origin}]}), "not inflated"),
    ];
    symlink(outside.path(), forge.work().join("link")).unwrap();
    forge.push(&[("base/kustomization.yaml", &json!({"crds": [url]}).to_string())]);
    for (kustomization, cause) in cases {
        let commit = forge.push(&[("deploy/kustomization.yaml", &kustomization.to_string())]);
        assert_refused(&hook.push(&commit), cause);
    }
    forge.assert_only_the_repository_was_asked_for();
    app.get(&stack.path("")).send().problem(404, "not-found");
}

#[test]
fn a_chart_is_rendered_with_its_values_for_the_real_cluster() {
    let (app, forge) = (TestApp::start(), Forge::start());
    let stack = app.stack("helm");
    let chart = json!({"repository": {"values": ["../values/all.yaml", "production.yaml"], "release": "web"}});
    let hook = Hook::on(&stack, forge.hook("gitlab").with(chart));
    let template = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: '{{ .Release.Name }}'}
data:
  value: '{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Release.Namespace }}'
  cluster: '{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has \"apps/v1/Deployment\" }}'
";
    let commit = forge.push(&[
        ("deploy/Chart.yaml", CHART),
        ("deploy/values.yaml", "{a: chart, b: chart, c: chart, password: CANARY}"),
        ("deploy/values.schema.json", &json!({"$ref": format!("{}/schema.json", forge.origin)}).to_string()),
        ("values/all.yaml", "{b: all, c: all}"),
        ("deploy/production.yaml", "{c: production}"),
        ("deploy/templates/settings.yaml", template),
    ]);
    assert_status(&hook.push(&commit), "applied");
    let (value, version) = (format!("chart all production {}", stack.namespace), app.cluster.read("/version").unwrap());
    let data = json!({"value": value, "cluster": format!("{} true", text(&version["minor"]))});
    assert_eq!(stack.live("ConfigMap/web")["data"], data);
    forge.assert_only_the_repository_was_asked_for();

    let commit = forge.push(&[("deploy/templates/settings.yaml", "\n{{ fail .Values.password }}")]);
    assert_refused(&hook.push(&commit), "at deploy/templates/settings.yaml:2: a `required` or `fail`");
    let commit = forge.push(&[("deploy/templates/settings.yaml", "")]);
    assert_eq!(hook.push(&commit)["error"]["code"], "invalid-manifest");
    assert_eq!(stack.live("ConfigMap/web")["data"], data);
}

#[test]
fn links_are_followed_inside_the_repository_only() {
    let (app, forge, outside) = (TestApp::start(), Forge::start(), scratch());
    let stack = app.stack("links");
    let hook = Hook::on(&stack, forge.hook("github"));
    assert_refused(&hook.push(&forge.push(&[("shared.yaml", &config_map("shared", "1").to_string())])), "no folder");

    let (deploy, file) = (forge.work().join("deploy"), outside.path().join("outside.yaml"));
    fs::create_dir(&deploy).and_then(|()| symlink("../shared.yaml", deploy.join("inside.yaml"))).unwrap();
    assert_status(&hook.push(&forge.push(&[])), "applied");

    fs::write(&file, config_map("outside", "CANARY").to_string()).unwrap();
    symlink(file, deploy.join("outside.yaml")).unwrap();
    assert_refused(&hook.push(&forge.push(&[])), "deploy/outside.yaml is a link");
    let commit = forge.push(&[("deploy/Chart.yaml", CHART)]);
    assert_refused(&hook.push(&commit), "deploy/outside.yaml is a link");

    fs::create_dir(deploy.join("vendor")).unwrap();
    forge.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},deploy/vendor")]);
    assert_refused(&hook.push(&forge.push(&[])), "deploy/vendor is a submodule");
    assert_eq!(stack.inventory().iter().map(label).collect::<Vec<_>>(), ["ConfigMap/shared"]);
    assert_eq!(fs::read_dir(app.data_dir().join("checkouts")).unwrap().count(), 0);
}
