//! The process under strain: SIGTERM, a second process, and a disk that is full.

use super::*;

#[test]
fn sigterm_lets_a_running_apply_finish() {
    let app = TestApp::setup().config("[limits]\nshutdown_grace = '5m'").start();
    let stack = app.stack("drained");
    let request = stack.applying(json!([gate(&stack), config_map("after", "1").annotated("kubeplan/wave", "1")]));
    let client = std::thread::spawn(|| request.send());
    await_live(&stack, "ConfigMap/gate");
    app.terminate();
    eventually("it takes no more requests", || app.get("/readyz").try_send().is_err());

    open_gate(&stack);
    assert_eq!(outcomes(&client.join().unwrap().expect(200)), ["done ConfigMap/after", "done ConfigMap/gate"]);
    assert!(app.wait_for_exit().success());
}

#[test]
fn past_its_grace_an_apply_is_interrupted_and_on_record() {
    let app = TestApp::setup().config("[limits]\nshutdown_grace = '1s'").start();
    let stack = app.stack("cut");
    let manifests = json!([gate(&stack), config_map("after", "1").annotated("kubeplan/wave", "1")]);
    let (running, queued) = (detach(stack.applying(&manifests)), detach(stack.applying(config_map("never", "1"))));
    await_outcomes(&app, &running, &["done ConfigMap/gate", "pending ConfigMap/after"]);
    app.terminate();
    assert!(app.wait_for_exit().success());

    app.restart();
    assert_eq!(outcomes(&await_end(&app, &running, "interrupted")), ["done ConfigMap/gate", "skipped ConfigMap/after"]);
    await_end(&app, &queued, "interrupted");
    assert_eq!(changes(&stack.plan(manifests)), ["create ConfigMap/after"]);
}

#[test]
fn a_second_process_on_the_same_data_is_refused() {
    let app = TestApp::start();
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["rotate-key"]] {
        let refusal = output(app.command().args(command).arg("--data-dir").arg(app.data_dir())).unwrap_err();
        assert_contains(refusal, "another kubeplan is using");
    }
    app.get("/v1/stacks").send().expect(200);
}

/// A limit on the size of files stands in for the disk. Only Linux can change it for a running process.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_clear_error_before_the_cluster_is_touched() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let proxy = Proxy::to(&Cluster::shared());
    let app = TestApp::setup().through(&proxy).start();
    let stack = app.stack("full");
    stack.deploy(config_map("settings", "1"));
    let plan = stack.plan(config_map("settings", "2"));
    app.kill();
    let (folder, usual) = (scratch(), app.command());
    let service = kubeplan::sandbox::Process::spawn("sh", &folder.path().join("log"), |shell| {
        shell.env_clear().envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh", BINARY, "serve", "--listen"]);
        shell.arg(app.url().trim_start_matches("http://")).arg("--data-dir").arg(app.data_dir());
    });
    let service = service.unwrap();
    eventually("it has started", || app.get("/readyz").try_send().is_ok());
    let limit = |current| {
        let limit = Rlimit { current, ..getrlimit(Resource::Fsize) };
        prlimit(Pid::from_raw(service.id().cast_signed()), Resource::Fsize, limit).unwrap();
    };
    proxy.clear();

    // The log is on that disk too.
    limit(Some(1));
    for request in
        [app.apply(&plan), stack.applying(config_map("settings", "3")), stack.planning(config_map("settings", "3"))]
    {
        assert_contains(&request.send().problem(507, "storage-unavailable")["detail"], "Make room");
    }
    assert_eq!(proxy.writes(), [""; 0]);
    assert_eq!(stack.inventory().len(), 1);

    limit(getrlimit(Resource::Fsize).current);
    stack.apply(&plan, "");

    // It fills up between the write to the cluster and the record of it.
    let pid = Pid::from_raw(service.id().cast_signed());
    proxy.once(Call::is_write, move || {
        prlimit(pid, Resource::Fsize, Rlimit { current: Some(1), ..getrlimit(Resource::Fsize) }).unwrap();
        Fault::None
    });
    let manifests = json!([config_map("settings", "2"), config_map("late", "1")]);
    stack.applying(&manifests).send().problem(507, "storage-unavailable");
    drop(service);
    app.restart();
    assert_eq!(requires(&stack.plan(&manifests)), [""; 0]);
    assert_eq!(sorted(stack.inventory().iter().map(label)), ["ConfigMap/late", "ConfigMap/settings"]);
}
