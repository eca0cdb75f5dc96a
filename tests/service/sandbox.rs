//! The throwaway control plane, alone and under `serve --sandbox`.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
};

use kubeplan::sandbox::{Options, Process, Sandbox, free_port};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::*;

#[test]
fn the_tenant_is_known_and_has_no_rights() {
    let cluster = Cluster::shared();
    let secrets = cluster.request("GET", "/api/v1/secrets");
    assert_contains(secrets.clone().token(cluster.sandbox().tenant_token()).send().expect_text(403), "tenant");
    secrets.anonymous().send().expect(403);
}

#[test]
fn a_directory_holds_one_sandbox_at_a_time() {
    let cluster = Cluster::shared();
    let second = block_on(Sandbox::start(cluster.kubeconfig().parent().unwrap(), Options::default()));
    assert_contains(second.err().unwrap(), "another sandbox is running");
}

#[test]
fn a_program_that_cannot_start_is_quoted() {
    let options = Options { apiserver_flags: vec!["--no-such-flag".to_owned()], ..Options::default() };
    assert_contains(block_on(Sandbox::start(scratch().path(), options)).err().unwrap(), "unknown flag: --no-such-flag");
}

#[test]
fn the_proxy_loses_requests_and_replies_as_told() {
    let (cluster, name) = (Cluster::shared(), unique("proxied"));
    let proxy = Proxy::to(&cluster);
    let client = cluster.sandbox().client().unwrap().build().unwrap();
    let create = Request::new(&client, "POST", proxy.url() + "/api/v1/namespaces").json(namespace(&name));
    let create = |fault| {
        proxy.once(Call::is_write, move || fault);
        let reply = create.clone().token(cluster.sandbox().admin_token()).try_send();
        (reply.ok().map(|reply| reply.status), cluster.get(&namespace(&name)).is_some())
    };
    assert_eq!(create(Fault::Refuse(503)), (Some(503), false));
    assert_eq!(create(Fault::DropRequest), (None, false));
    assert_eq!(create(Fault::DropReply), (None, true));
    assert_eq!(create(Fault::None), (Some(409), true));
    assert_eq!(proxy.writes(), vec![format!("POST namespaces/{name}"); 4]);
}

/// `serve --sandbox` with no other set-up, and where its kubeconfig is.
fn serve(folder: &Path, port: u16) -> (Process, PathBuf) {
    let log = folder.join(unique("log"));
    let mut process = Process::spawn(BINARY, &log, |command| {
        command.args(["serve", "--sandbox", "--listen", &format!("127.0.0.1:{port}"), "--data-dir"]);
        command.arg(folder.join("data")).env("KUBECONFIG", folder.join("none")).env_remove("KUBEPLAN_ADMIN_TOKEN");
    })
    .unwrap();
    let printed = eventually_ok(|| {
        assert_eq!(process.exit_status(), None, "{}", process.last_words());
        let printed = fs::read_to_string(&log).unwrap();
        if printed.contains("curl ") { Ok(printed) } else { Err(printed) }
    });
    let mut words = printed.split(|c: char| c.is_whitespace() || "='\"".contains(c));
    let kubeconfig = words.find(|word| word.ends_with("/kubeconfig")).expect("the kubeconfig's path is printed");
    (process, kubeconfig.into())
}

fn api_server_listens(kubeconfig: &Path) -> bool {
    let config: Value = serde_json::from_slice(&fs::read(kubeconfig).unwrap()).unwrap();
    TcpStream::connect(text(&config["clusters"][0]["cluster"]["server"]).trim_start_matches("https://")).is_ok()
}

#[test]
fn the_sandbox_ends_with_the_service_and_comes_back_with_its_stacks() {
    // The shared cluster goes first, so that the programs are installed by now.
    let (cluster, folder, port) = (Cluster::shared(), scratch(), free_port().unwrap());
    let call = |method: &str, path: &str| {
        let token = fs::read_to_string(folder.path().join("data/admin-token")).unwrap();
        let client = cluster.sandbox().client().unwrap().build().unwrap();
        Request::new(&client, method, format!("http://127.0.0.1:{port}/v1/stacks/kept{path}")).token(token.trim())
    };
    let manifests = json!([config_map("settings", "1")]);

    let (service, kubeconfig) = serve(folder.path(), port);
    assert_eq!(call("POST", "/applies").body(&manifests).send().expect(200)["status"], "succeeded");
    assert!(api_server_listens(&kubeconfig));
    drop(service);
    eventually("kill -9 takes the API server along", || !api_server_listens(&kubeconfig));

    let (mut service, kubeconfig) = serve(folder.path(), port);
    assert_eq!(call("POST", "/plans").body(&manifests).send().expect(201)["summary"]["unchanged"], 1);
    assert_eq!(call("GET", "/drift?fresh=true").send().expect(200)["status"], "in-sync");

    // A terminal sends Ctrl-C to the whole foreground group.
    kill_process_group(Pid::from_raw(service.id().cast_signed()).unwrap(), Signal::INT).unwrap();
    assert!(eventually_ok(|| service.exit_status().ok_or("the service still runs")).success());
    assert!(!api_server_listens(&kubeconfig));
}
