//! The real `kubeplan serve`, as a child process with a data directory of its own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
};

use kubeplan::sandbox::{Process, free_port};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Cluster, Proxy, Request, Stack, eventually_ok, find_secret, request::Transcript, scratch, text, unique};

pub const BINARY: &str = env!("CARGO_BIN_EXE_kubeplan");
pub const ADMIN_TOKEN: &str = "admin-token-of-the-tests-0123456789abcdef";

/// How to start a [`TestApp`] that is not the usual one.
#[derive(Default)]
#[must_use]
pub struct Setup {
    cluster: Option<Cluster>,
    kubeconfig: Option<PathBuf>,
    config: Option<String>,
}

impl Setup {
    /// In place of the shared cluster.
    pub fn cluster(self, cluster: &Cluster) -> Self {
        Self { cluster: Some(cluster.clone()), ..self }
    }

    /// The service reaches its cluster through the proxy. The test still reaches it directly.
    pub fn through(self, proxy: &Proxy) -> Self {
        self.cluster(proxy.cluster()).kubeconfig(&proxy.kubeconfig())
    }

    /// The service's `KUBECONFIG`, in place of the cluster admin's.
    pub fn kubeconfig(self, file: &Path) -> Self {
        Self { kubeconfig: Some(file.to_owned()), ..self }
    }

    /// The text of the file for `--config`.
    pub fn config(self, text: &str) -> Self {
        Self { config: Some(text.to_owned()), ..self }
    }

    #[track_caller]
    pub fn start(self) -> TestApp {
        let cluster = self.cluster.unwrap_or_else(Cluster::shared);
        let client = cluster.sandbox().client().unwrap().redirect(reqwest::redirect::Policy::none());
        let app = TestApp {
            process: Arc::default(),
            kubeconfig: self.kubeconfig.unwrap_or_else(|| cluster.kubeconfig().to_owned()),
            // With no idle connections, a request after a restart never meets a dead one.
            client: client.pool_max_idle_per_host(0).build().unwrap(),
            cluster,
            port: free_port().unwrap(),
            transcript: Transcript::default(),
            folder: scratch(),
        };
        if let Some(config) = self.config {
            fs::write(app.config_file(), config).unwrap();
        }
        app.restart();
        app
    }
}

/// When it is dropped, it checks that the service never panicked and that no canary left it.
pub struct TestApp {
    process: Arc<Mutex<Option<Process>>>,
    pub cluster: Cluster,
    kubeconfig: PathBuf,
    port: u16,
    client: reqwest::Client,
    transcript: Transcript,
    folder: TempDir,
}

impl TestApp {
    /// A new service with an empty database, on the shared cluster.
    #[track_caller]
    pub fn start() -> Self {
        Self::setup().start()
    }

    pub fn setup() -> Setup {
        Setup::default()
    }

    /// The same across restarts, and with no slash at its end.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Passed as `--config` whenever it exists, so a test may rewrite it before a restart.
    pub fn config_file(&self) -> PathBuf {
        self.folder.path().join("config.toml")
    }

    /// Standard output and error, of every run so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap_or_default()).into_owned()
    }

    /// A request with the admin token. The path may have a query.
    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(&self.client, method, self.url() + path).token(ADMIN_TOKEN).recorded_in(&self.transcript)
    }

    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    pub fn post(&self, path: &str) -> Request {
        self.request("POST", path)
    }

    pub fn delete(&self, path: &str) -> Request {
        self.request("DELETE", path)
    }

    /// The request that applies a stored plan.
    pub fn apply(&self, plan: &Value) -> Request {
        self.post(&format!("/v1/plans/{}/apply", text(&plan["id"])))
    }

    /// The request that reads a stored plan.
    pub fn show(&self, plan: &Value) -> Request {
        self.get(&format!("/v1/plans/{}", text(&plan["id"])))
    }

    /// A stack with a unique name, whose default namespace has the same name and exists.
    pub fn stack(&self, prefix: &str) -> Stack<'_> {
        let name = unique(prefix);
        self.cluster.create_namespace(&name);
        self.stack_in(&name, &name)
    }

    /// A stack with exactly this name and default namespace. Nothing is created.
    pub fn stack_in(&self, name: &str, namespace: &str) -> Stack<'_> {
        Stack { app: self, name: name.to_owned(), namespace: namespace.to_owned() }
    }

    /// The binary with no arguments yet, in this service's environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new(BINARY);
        self.prepare(command.stdin(Stdio::null()));
        command
    }

    fn prepare(&self, command: &mut Command) {
        // Nothing of the user's comes along: not a kubeconfig, a proxy, a git identity or a token.
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LLVM_PROFILE_FILE"));
        command.env("HOME", self.folder.path()).env("KUBECONFIG", &self.kubeconfig);
        command.env("KUBEPLAN_ADMIN_TOKEN", ADMIN_TOKEN);
    }

    /// Starts the service on the same data and port, after a `kill -9` if it still runs.
    #[track_caller]
    pub fn restart(&self) {
        self.kill();
        let serve = |command: &mut Command| {
            self.prepare(command);
            command.args(["serve", "--listen", &format!("127.0.0.1:{}", self.port), "--data-dir"]).arg(self.data_dir());
            if self.config_file().exists() {
                command.arg("--config").arg(self.config_file());
            }
        };
        *self.process.lock() = Some(Process::spawn(BINARY, &self.folder.path().join("log"), serve).unwrap());
        eventually_ok(|| {
            assert_eq!(self.exit_status(), None, "the service ended:\n{}", self.log());
            let reply = self.get("/readyz").anonymous().try_send().map_err(|error| error.to_string())?;
            if reply.status == 200 { Ok(()) } else { Err(reply.text) }
        });
    }

    /// `kill -9`.
    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    /// Does [`Self::kill`] from anywhere, such as a proxy's rule.
    pub fn killer(&self) -> impl Fn() + Send + Sync + use<> {
        let process = self.process.clone();
        move || *process.lock() = None
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().as_ref().expect("a running service").id()
    }

    /// Sends SIGTERM and does not wait.
    pub fn terminate(&self) {
        assert_eq!(self.exit_status(), None, "the service has ended already");
        kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), Signal::TERM).unwrap();
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        eventually_ok(|| self.exit_status().ok_or("the service still runs"))
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.process.lock().as_mut()?.exit_status()
    }

    /// Asserts that no canary is in any reply so far, in the log or in the data directory.
    #[track_caller]
    pub fn assert_no_secret_leaked(&self) {
        assert_eq!(find_secret(&self.transcript.lock()), None, "a secret is in a reply");
        let mut places = vec![self.folder.path().join("log"), self.data_dir()];
        while let Some(place) = places.pop() {
            match fs::read_dir(&place) {
                Ok(entries) => places.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => {
                    let found = find_secret(&fs::read(&place).unwrap_or_default());
                    assert_eq!(found, None, "a secret is in {}", place.display());
                }
            }
        }
    }
}

impl Drop for TestApp {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            let tail: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(12)).collect();
            eprintln!("The end of the service's log:\n{}", tail.join("\n"));
        } else {
            assert!(!log.contains("panicked at"), "the service panicked:\n{log}");
            self.assert_no_secret_leaked();
        }
    }
}
