//! A real control plane, and the ways in which someone other than kubeplan acts on it.

use std::{
    ffi::OsString,
    io::{Seek, Write},
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, LazyLock},
};

use kubeplan::sandbox::{Options, Sandbox};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Body, Request, block_on, scratch, webhook};

/// Clones mean the same cluster. It ends with the last of them.
#[derive(Clone)]
pub struct Cluster(Arc<Running>);

struct Running {
    sandbox: Sandbox,
    client: reqwest::Client,
    folder: TempDir,
}

impl Cluster {
    /// The cluster of the whole run, with controllers and the mutating webhook. Tests keep out of
    /// each other's way with [`super::unique`] names, and need not clean up.
    pub fn shared() -> Self {
        static SHARED: LazyLock<Result<Cluster, String>> = LazyLock::new(|| {
            let cluster = Cluster::try_start(Options::default()).map_err(|error| format!("{error:#}"))?;
            webhook::install(&cluster);
            Ok(cluster)
        });
        SHARED.clone().unwrap_or_else(|error| panic!("there is no control plane: {error}"))
    }

    /// An empty cluster with no controllers. It costs seconds, so it is for tests that restart the
    /// API server or need a second cluster.
    pub fn bare() -> Self {
        Self::start(Options { controllers: false, ..Options::default() })
    }

    pub fn start(options: Options) -> Self {
        Self::try_start(options).unwrap_or_else(|error| panic!("there is no control plane: {error:#}"))
    }

    fn try_start(options: Options) -> anyhow::Result<Self> {
        let folder = scratch();
        let sandbox = block_on(Sandbox::start(folder.path(), options))?;
        let client = sandbox.client()?.redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self(Arc::new(Running { sandbox, client, folder })))
    }

    /// For its address, authority, tokens and the tenant's kubeconfig.
    pub fn sandbox(&self) -> &Sandbox {
        &self.0.sandbox
    }

    pub fn kubeconfig(&self) -> &Path {
        self.sandbox().kubeconfig()
    }

    pub fn stop_api_server(&self) {
        self.sandbox().stop_api_server();
    }

    /// Starts it again on the same port, after a stop or in place of the running one.
    pub fn start_api_server(&self) {
        block_on(self.sandbox().start_api_server()).unwrap();
    }

    pub(super) fn client(&self) -> &reqwest::Client {
        &self.0.client
    }

    /// A request straight to the API server, as its admin.
    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(self.client(), method, self.sandbox().server() + path).token(self.sandbox().admin_token())
    }

    /// The API path of an object, given as a manifest or as kubeplan's `object`. None if its kind
    /// is not served.
    pub fn path_of(&self, object: &Value) -> Option<String> {
        let version = object["apiVersion"].as_str().expect("an apiVersion");
        let root = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let discovery = self.read(&root)?;
        let resources = discovery["resources"].as_array()?.iter().filter(|resource| resource["kind"] == object["kind"]);
        let plural = resources.filter_map(|resource| resource["name"].as_str()).find(|name| !name.contains('/'))?;
        let names = object.get("metadata").unwrap_or(object);
        let scope = names["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        Some(format!("{root}{scope}/{plural}/{}", names["name"].as_str().expect("a name")))
    }

    /// What is at an API path, or None for a 404.
    #[track_caller]
    pub fn read(&self, path: &str) -> Option<Value> {
        let reply = self.request("GET", path).send();
        if reply.status == 404 { None } else { Some(reply.expect(200)) }
    }

    /// The live form of a manifest, or of kubeplan's `object`.
    pub fn get(&self, object: &Value) -> Option<Value> {
        self.read(&self.path_of(object)?)
    }

    /// A merge patch by the given field manager. `subresource` is "", "/status" or "/scale".
    #[track_caller]
    pub fn patch(&self, object: &Value, subresource: &str, manager: &str, patch: Value) -> Value {
        let path = self.path_of(object).expect("a served kind") + subresource;
        let request = self.request("PATCH", &path).query("fieldManager", manager).body(patch);
        request.header("content-type", "application/merge-patch+json").send().expect(200)
    }

    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        self.request("POST", "/api/v1/namespaces").json(json!({"metadata": {"name": name}})).send().expect(201);
    }

    /// Runs `kubectl ARGUMENTS` through the shell, so quote as you would there. It must succeed.
    /// `input` is for `-f -`.
    #[track_caller]
    pub fn kubectl_with(&self, arguments: &str, input: impl Body) -> String {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&input.into_bytes()).and_then(|()| file.rewind()).unwrap();
        match output(self.shell(&format!("kubectl {arguments}")).stdin(file)) {
            Ok(text) => text,
            Err(error) => panic!("kubectl {arguments}: {error}"),
        }
    }

    /// A bash script that stops at its first failure, and whose kubectl means this cluster.
    pub fn shell(&self, script: &str) -> Command {
        let mut bash = Command::new("bash");
        bash.args(["-ec", script]).stdin(Stdio::null()).env("KUBECONFIG", self.kubeconfig());
        bash.env("PATH", self.search_path()).env("KUBECACHEDIR", self.0.folder.path().join("kubectl-cache"));
        bash.env("KUBERC", "off").env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        bash
    }

    fn search_path(&self) -> OsString {
        let usual = std::env::var_os("PATH").unwrap_or_default();
        let own = self.sandbox().kubectl().parent().map(Path::to_owned);
        std::env::join_paths(own.into_iter().chain(std::env::split_paths(&usual))).unwrap()
    }
}

/// Runs a command to its end: what it printed, or why it failed.
pub fn output(command: &mut Command) -> Result<String, String> {
    let done = command.output().map_err(|error| error.to_string())?;
    let [stdout, stderr] = [done.stdout, done.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if done.status.success() { Ok(stdout) } else { Err(format!("{}\n{stdout}{stderr}", done.status)) }
}
