//! Several clusters, one that goes down or becomes another, and credentials that rotate.

use std::{fs, time::Duration};

use crate::{
    drift::{await_drift, await_unknown, edit_value},
    support::*,
};

/// One test, because a second control plane and its restart are the dearest things in the suite.
#[test]
fn a_cluster_that_is_down_slow_or_swapped_affects_only_its_own_stacks() {
    let (shared, edge) = (Cluster::shared(), Cluster::bare());
    let slow = Proxy::to(&shared);
    let config = |edge: &Cluster| {
        let (main, edge, slow) = (shared.kubeconfig(), edge.kubeconfig(), slow.kubeconfig());
        format!("[clusters]\ndefault.kubeconfig = {main:?}\nedge.kubeconfig = {edge:?}\nslow.kubeconfig = {slow:?}")
    };
    let app = TestApp::setup().config(&config(&edge)).start();
    let near = app.stack("near");
    edge.create_namespace(&near.namespace);
    let (far, manifest) = (app.stack_in("far", &near.namespace), config_map("settings", "1"));
    near.deploy(&manifest);
    far.applying(&manifest).query("cluster", "edge").send().expect(200);
    far.planning(&manifest).query("cluster", "default").send().problem(400, "bad-request");
    let local =
        issue_token(&app, json!({"name": "local", "role": "plan", "unrestricted": true, "clusters": ["default"]}));
    assert_eq!(column(&app.get("/v1/stacks").token(&local).send().expect(200), "name"), [&*near.name]);
    app.stack_in("new", "default")
        .planning(&manifest)
        .query("cluster", "edge")
        .token(&local)
        .send()
        .problem(403, "forbidden");
    await_drift(&far, &[]);

    slow.rule(|_| Fault::Delay(Duration::from_secs(600)));
    let stuck = app.stack_in("stuck", "default").planning(&manifest).query("cluster", "slow");
    let stuck = std::thread::spawn(|| stuck.try_send());
    edge.stop_api_server();
    await_unknown(&far, "on edge is down");
    let refused = far.planning(&manifest);
    let refused = std::thread::spawn(|| refused.send());
    near.deploy(config_map("settings", "2"));
    await_drift(&near, &[]);
    let clusters = app.get("/v1/clusters").send().expect(200);
    assert_eq!(column(&clusters, "reachable")[1..], ["false", "false"]);
    let refused = refused.join().unwrap();
    refused.problem(503, "cluster-unavailable");
    assert_ne!(refused.header("retry-after"), "");

    edge.start_api_server();
    edge.patch(&far.object("ConfigMap/settings"), "", "kubectl-edit", json!({"data": {"value": "2"}}));
    await_drift(&far, &["modified ConfigMap/settings"]);
    let plan = far.plan(&manifest);
    edge.stop_api_server();
    app.restart();
    drop(stuck.join());
    edit_value(&near, "settings", "3");
    await_drift(&near, &["modified ConfigMap/settings"]);
    assert_eq!(far.watched_drift()["status"], "unknown");

    fs::write(app.config_file(), config(&shared)).unwrap();
    app.restart();
    assert_eq!(drifted(&await_unknown(&far, "another cluster")), ["modified ConfigMap/settings"]);
    assert_eq!(far.drift()["status"], "unknown");
    far.planning(&manifest).send().problem(409, "cluster-changed");
    app.apply(&plan).allow("overwrite").send().problem(409, "cluster-changed");
    assert_eq!(near.live("ConfigMap/settings")["data"]["value"], "3");
}

#[test]
fn a_token_file_and_an_exec_plugin_keep_working_when_their_token_is_replaced() {
    let (cluster, name, folder) = (Cluster::shared(), unique("rotated"), scratch());
    cluster.create_namespace(&name);
    let account = Account::new(&cluster, &name, "kubeplan");
    grant_in_namespace(&cluster, &name, &account.user, &["*"]);
    let (proxy, file, plugin) = (Proxy::to(&cluster), folder.path().join("token"), folder.path().join("plugin"));
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}});
    fs::write(&plugin, format!("printf '{credential}' \"$(cat {file:?})\"")).unwrap();
    let exec = json!({"exec": {"apiVersion": version, "command": "sh", "args": [plugin], "interactiveMode": "Never"}});
    let [by_file, by_plugin] =
        [json!({"tokenFile": file}), exec].map(|user| Kubeconfig::new(&cluster, &proxy.url(), user));
    let config = format!("[clusters]\nfile.kubeconfig = {:?}\nplugin.kubeconfig = {:?}", by_file.path, by_plugin.path);
    let app = TestApp::setup().config(&config).start();

    for round in ["1", "2"] {
        let token = account.token(&[]);
        fs::write(&file, &token).unwrap();
        let wanted = format!("Bearer {token}");
        proxy.rule(move |call| if call.headers["authorization"] == *wanted { Fault::None } else { Fault::Refuse(401) });
        proxy.cut();
        for source in ["file", "plugin"] {
            let stack = app.stack_in(source, &name);
            stack.applying(config_map(source, round)).query("cluster", source).send().expect(200);
            await_drift(&stack, &[]);
        }
        assert!(!app.log().contains(&token));
    }
}
