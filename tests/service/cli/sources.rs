//! What `-f` reads. Whatever it left out would be deleted, so it never leaves anything out quietly.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn files_folders_links_and_standard_input_make_one_submission() {
    let app = TestApp::start();
    let stack = app.stack("sources");
    let shell = Shell::of(&stack);
    shell.write(".deploy/a.yaml", config_map("a", "1"));
    shell.write(".deploy/deep/b.JSON", config_map("b", "1"));
    shell.write(".deploy/.hidden/x.yaml", config_map("hidden", "1"));
    shell.write(".deploy/README.md", "No manifest.");
    shell.write("shared/c.yml", config_map("c", "1"));
    shell.write("rendered", config_map("d", "1"));
    symlink("../shared", shell.folder.path().join(".deploy/link")).unwrap();
    let plan =
        shell.pipe(config_map("e", "1"), "plan STACK -n STACK -f .deploy -f rendered -f - -o json").exits(0).json();
    assert_eq!(changes(&plan), ["a", "b", "c", "d", "e"].map(|name| format!("create ConfigMap/{name}")));

    shell.write("bundle.tgz", gzip(&tar(&[("f.yaml", &config_map("f", "1").to_string())])));
    assert_eq!(changes(&shell.run("plan STACK -f bundle.tgz -o json").exits(0).json()), ["create ConfigMap/f"]);
}

#[test]
fn a_source_that_is_missing_empty_or_wrong_is_named() {
    let app = TestApp::start();
    let stack = app.stack("faults");
    let shell = Shell::of(&stack);
    shell.write("good/a.yaml", config_map("a", "1"));
    shell.write("notes/README.md", "No manifest.");
    shell.write("bad/b.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: [\n");
    shell.write("overlay/kustomization.yaml", "resources: []\n");
    shell.run("plan STACK -f absent.yaml").fails("cannot read absent.yaml");
    shell.run("plan STACK -f good -f notes").fails("notes holds no .yaml");
    shell.pipe("\n", "plan STACK -f good -f -").fails("standard input is empty");
    shell.run("plan STACK -f good -f good/a.yaml").fails("given twice");
    shell.run("plan STACK -f bad").fails("bad/b.yaml:");
    shell.run("plan STACK -f overlay").fails("kubectl kustomize");
    symlink(".", shell.folder.path().join("good/loop")).unwrap();
    shell.run("plan STACK -f good").fails("a link to a folder that holds it");
}
