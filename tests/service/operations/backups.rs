//! Backing up while the service runs, restoring, and the key.

use std::fs;

use super::{
    upgrades::{answers, populate},
    *,
};

fn run(app: &TestApp, arguments: &[&str]) -> Result<String, String> {
    output(app.command().args(arguments).arg("--data-dir").arg(app.data_dir()))
}

#[test]
fn everything_survives_a_restore_and_two_rotations_and_opens_only_with_its_key() {
    let (app, folder) = (TestApp::start(), scratch());
    let stack = app.stack("kept");
    let token = populate(&stack);
    let before = answers(&app, &stack.name);
    let at = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    run(&app, &["backup", &at("backup.db")]).unwrap();
    assert_contains(run(&app, &["backup", &at("backup.db")]).unwrap_err(), "exists already");
    assert_eq!(find_secret(&fs::read(at("backup.db")).unwrap()), None);
    let assert_whole = || {
        app.restart();
        eventually_eq(|| stack.watched_drift()["status"].clone(), "drifted");
        assert_eq!(answers(&app, &stack.name), before);
        app.get("/v1/whoami").token(&token).send().expect(200);
        app.kill();
    };

    app.kill();
    let key = app.data_dir().join("key");
    fs::copy(&key, at("old-key")).unwrap();
    fs::remove_dir_all(app.data_dir()).unwrap();
    fs::create_dir(app.data_dir()).unwrap();
    fs::copy(at("backup.db"), app.data_dir().join("kubeplan.db")).unwrap();
    assert_contains(refusal_to_start(&app, &[]), "restore its key file");
    assert!(!key.exists());
    fs::copy(at("old-key"), &key).unwrap();
    assert_whole();

    run(&app, &["rotate-key"]).unwrap();
    assert_contains(refusal_to_start(&app, &["--key-file", &at("old-key")]), "not the key");
    assert_whole();

    fs::write(at("new-key"), "A".repeat(43) + "=").unwrap();
    run(&app, &["rotate-key", "--new-key-file", &at("new-key")]).unwrap();
    assert!(!key.exists());
    fs::write(app.config_file(), format!("key_file = {:?}", at("new-key"))).unwrap();
    assert_whole();
}
