//! A throwaway Kubernetes control plane on loopback, for `serve --sandbox` and for the tests: etcd,
//! kube-apiserver and kube-controller-manager. There is no kubelet, so pods never run.
//!
//! Everything that it keeps is in one directory. Starting in the same directory again brings the
//! same cluster back.

mod credentials;
mod process;
mod programs;

use std::{
    fs::{self, DirBuilder, File},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use credentials::{ACCOUNT_KEY, ACCOUNT_PUBLIC_KEY, CERTIFICATE, Credentials, SERVING_KEY, TOKENS, write_kubeconfig};
use parking_lot::Mutex;
pub use process::Process;
use programs::Programs;

/// etcd asks for no credentials, so it listens on sockets in the private directory and not on
/// ports. It insists that their file names look like `host:port`.
const ETCD_CLIENTS: &str = "unix://etcd-clients:0";
const ETCD_PEERS: &str = "unix://etcd-peers:0";

const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Debug)]
pub struct Options {
    /// Whether to run kube-controller-manager.
    pub controllers: bool,
    /// More flags for kube-apiserver.
    pub apiserver_flags: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { controllers: true, apiserver_flags: Vec::new() }
    }
}

/// The running programs, in the order in which they end.
#[derive(Default)]
struct Running {
    controller_manager: Option<Process>,
    api_server: Option<Process>,
    etcd: Option<Process>,
}

/// A running control plane. Dropping it ends its processes and leaves its directory.
pub struct Sandbox {
    running: Mutex<Running>,
    directory: PathBuf,
    kubeconfig: PathBuf,
    tenant_kubeconfig: PathBuf,
    port: u16,
    options: Options,
    programs: Programs,
    credentials: Credentials,
    _lock: File,
}

impl Sandbox {
    /// Returns once the cluster takes requests and its controllers are at work.
    pub async fn start(directory: &Path, options: Options) -> Result<Self> {
        let programs = Programs::find().await?;
        let directory = std::path::absolute(directory)?;
        let lock = claim(&directory)?;
        let sandbox = Self {
            running: Mutex::default(),
            kubeconfig: directory.join("kubeconfig"),
            tenant_kubeconfig: directory.join("tenant.kubeconfig"),
            port: keep_port(&directory.join("port"))?,
            credentials: Credentials::keep_in(&directory)?,
            directory,
            options,
            programs,
            _lock: lock,
        };
        write_kubeconfig(&sandbox.kubeconfig, &sandbox.server(), sandbox.admin_token())?;
        write_kubeconfig(&sandbox.tenant_kubeconfig, &sandbox.server(), sandbox.tenant_token())?;
        sandbox.start_etcd()?;
        sandbox.start_api_server().await?;
        if sandbox.options.controllers {
            sandbox.start_controller_manager().await?;
        }
        Ok(sandbox)
    }

    /// The kubeconfig of a cluster admin.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The kubeconfig of the user `tenant`, who starts with no rights.
    pub fn tenant_kubeconfig(&self) -> &Path {
        &self.tenant_kubeconfig
    }

    /// The kubectl program, which may not be on `PATH`.
    pub fn kubectl(&self) -> &Path {
        &self.programs.kubectl
    }

    /// The API server's URL.
    pub fn server(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The certificate to trust, as PEM.
    pub fn certificate_authority(&self) -> &str {
        &self.credentials.certificate
    }

    pub fn admin_token(&self) -> &str {
        &self.credentials.admin_token
    }

    pub fn tenant_token(&self) -> &str {
        &self.credentials.tenant_token
    }

    /// An HTTP client that trusts the API server, and nothing else. It sends no token.
    pub fn client(&self) -> Result<reqwest::ClientBuilder> {
        crate::crypto::install_provider();
        let authority = reqwest::Certificate::from_pem(self.certificate_authority().as_bytes())?;
        Ok(reqwest::Client::builder().no_proxy().tls_certs_only([authority]))
    }

    /// Ends the API server at once, as a crash would.
    pub fn stop_api_server(&self) {
        self.running.lock().api_server = None;
    }

    /// Starts the API server at its usual address, in place of one that still runs.
    pub async fn start_api_server(&self) -> Result<()> {
        self.stop_api_server();
        let mut flags = vec![
            format!("--etcd-servers={ETCD_CLIENTS}"),
            format!("--secure-port={}", self.port),
            format!("--tls-cert-file={CERTIFICATE}"),
            format!("--tls-private-key-file={SERVING_KEY}"),
            format!("--token-auth-file={TOKENS}"),
            format!("--service-account-key-file={ACCOUNT_PUBLIC_KEY}"),
            format!("--service-account-signing-key-file={ACCOUNT_KEY}"),
        ];
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--allow-privileged",
            // With these two, a webhook or APIService that names a Service fails at once for want of
            // endpoints, and no address off this machine is dialled.
            "--service-cluster-ip-range=127.96.0.0/16",
            "--enable-aggregator-routing",
        ];
        flags.extend(fixed.map(String::from));
        flags.extend_from_slice(&self.options.apiserver_flags);
        self.running.lock().api_server = Some(self.spawn("kube-apiserver", &self.programs.api_server, &flags)?);
        // The first namespaces are made a moment after the server calls itself ready.
        for path in ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"] {
            self.wait_for(path).await?;
        }
        Ok(())
    }

    fn start_etcd(&self) -> Result<()> {
        for url in [ETCD_CLIENTS, ETCD_PEERS] {
            // A killed etcd leaves its sockets behind. If one cannot be removed, etcd says so.
            let _ = fs::remove_file(self.directory.join(url.trim_start_matches("unix://")));
        }
        let flags = [
            "--data-dir=etcd".to_owned(),
            format!("--listen-client-urls={ETCD_CLIENTS}"),
            format!("--advertise-client-urls={ETCD_CLIENTS}"),
            format!("--listen-peer-urls={ETCD_PEERS}"),
            format!("--initial-advertise-peer-urls={ETCD_PEERS}"),
            format!("--initial-cluster=default={ETCD_PEERS}"),
        ];
        self.running.lock().etcd = Some(self.spawn("etcd", &self.programs.etcd, &flags)?);
        Ok(())
    }

    async fn start_controller_manager(&self) -> Result<()> {
        let flags = [
            "--kubeconfig=kubeconfig".to_owned(),
            "--leader-elect=false".to_owned(),
            "--secure-port=0".to_owned(),
            // The default is a system folder, which it would try to create.
            "--flex-volume-plugin-dir=volume-plugins".to_owned(),
            format!("--service-account-private-key-file={ACCOUNT_KEY}"),
            format!("--root-ca-file={CERTIFICATE}"),
        ];
        let process = self.spawn("kube-controller-manager", &self.programs.controller_manager, &flags)?;
        self.running.lock().controller_manager = Some(process);
        self.wait_for("/api/v1/namespaces/default/serviceaccounts/default").await
    }

    fn spawn(&self, name: &str, program: &Path, flags: &[String]) -> Result<Process> {
        let log = self.directory.join(format!("{name}.log"));
        File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        let started = Process::spawn(program, &log, |command| {
            // The caller's proxy settings, ETCD_* variables and cluster must not reach these programs.
            command.current_dir(&self.directory).env_clear().args(flags);
            command.envs(["PATH", "HOME", "TMPDIR"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            if cfg!(target_arch = "aarch64") {
                // etcd 3.4 runs on Arm only when told to.
                command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
            }
        });
        started.with_context(|| format!("cannot start {}", program.display()))
    }

    async fn wait_for(&self, path: &str) -> Result<()> {
        let (client, start) = (self.client()?.timeout(Duration::from_secs(5)).build()?, Instant::now());
        loop {
            let request = client.get(self.server() + path).bearer_auth(self.admin_token());
            let answer = request.send().await.and_then(reqwest::Response::error_for_status);
            self.check_running()?;
            let Err(error) = answer else { return Ok(()) };
            let logs = self.directory.display();
            ensure!(start.elapsed() < PATIENCE, "the sandbox did not become ready ({error}). Its logs are in {logs}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn check_running(&self) -> Result<()> {
        let Running { controller_manager, api_server, etcd } = &mut *self.running.lock();
        for process in [etcd, api_server, controller_manager].into_iter().flatten() {
            if let Some(status) = process.exit_status() {
                bail!("a program of the sandbox ended ({status}). {}", process.last_words());
            }
        }
        Ok(())
    }
}

fn claim(directory: &Path) -> Result<File> {
    let shown = directory.display();
    let made = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    let lock = made.and_then(|()| File::create(directory.join("lock")));
    let lock = lock.with_context(|| format!("cannot write to {shown}"))?;
    lock.try_lock().with_context(|| format!("another sandbox is running in {shown}"))?;
    Ok(lock)
}

/// The port of the last start if it is still free, so that copies of the kubeconfig stay good.
fn keep_port(file: &Path) -> Result<u16> {
    let last = fs::read_to_string(file).ok().and_then(|text| text.trim().parse().ok());
    let port = last.filter(|port| is_free(*port)).map_or_else(free_port, Ok)?;
    fs::write(file, port.to_string()).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(port)
}

/// A free loopback port for a child to listen on. It is below the range that the kernel hands to
/// outgoing connections, so none of those takes it before the child does, or during a restart.
pub fn free_port() -> Result<u16> {
    let draw = |_| u16::try_from(12_000 + getrandom::u32().ok()? % 20_000).ok();
    (0..100).filter_map(draw).find(|port| is_free(*port)).context("there is no free port on 127.0.0.1")
}

fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}
