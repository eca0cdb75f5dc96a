//! The program under measurement, and a client that times each request and checks its answer.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use kubeplan::sandbox::{Process, free_port};
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    lab::{Lab, PATIENCE, until},
    tools,
    workload::Workload,
};

pub struct Service {
    process: Process,
    url: String,
    token: String,
    client: Client,
    pub data: PathBuf,
    /// From starting the program until `/readyz` said yes.
    pub start_up: Duration,
}

pub struct Answer {
    pub status: StatusCode,
    pub text: String,
    /// From sending the request to the last byte of the answer.
    pub took: Duration,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Result<Self> {
        let start = Instant::now();
        let response = request.send().await?;
        let (status, text) = (response.status(), response.text().await?);
        Ok(Self { status, text, took: start.elapsed() })
    }

    /// The time, if the status is this one.
    pub fn with(&self, status: StatusCode) -> Result<Duration> {
        ensure!(self.status == status, "wanted {status}, and got {}: {:.1000}", self.status, self.text);
        Ok(self.took)
    }

    /// A text member of the answer.
    pub fn member(&self, name: &str) -> Result<String> {
        let text = serde_json::from_str::<Value>(&self.text)?[name].as_str().map(str::to_owned);
        text.with_context(|| format!("no {name} in {:.1000}", self.text))
    }

    pub fn json(&self, status: StatusCode) -> Result<Value> {
        self.with(status)?;
        Ok(serde_json::from_str(&self.text)?)
    }

    /// The id of a plan that has just these changes.
    pub fn planned(&self, create: usize, update: usize, unchanged: usize) -> Result<String> {
        let plan = self.json(StatusCode::CREATED)?;
        let wanted = json!({
            "create": create, "update": update, "replace": 0, "delete": 0, "release": 0, "unchanged": unchanged,
        });
        ensure!(plan["summary"] == wanted, "wanted the plan {wanted}, and got {}", plan["summary"]);
        self.member("id")
    }

    /// How many objects an apply that succeeded has written.
    pub fn written(&self) -> Result<usize> {
        let apply = self.json(StatusCode::OK)?;
        ensure!(apply["status"] == "succeeded", "the apply did not succeed: {:.1000}", self.text);
        let is_write = |result: &&Value| result["outcome"] == "done" && result["action"] != "unchanged";
        Ok(apply["results"].as_array().into_iter().flatten().filter(is_write).count())
    }

    pub fn applied(&self, objects: usize) -> Result<Duration> {
        let written = self.written()?;
        ensure!(written == objects, "wanted {objects} objects written, and got {written}");
        Ok(self.took)
    }
}

/// The two requests of a first deployment.
pub struct Installed {
    pub plan: Duration,
    pub apply: Duration,
}

impl Installed {
    pub fn total(&self) -> Duration {
        self.plan + self.apply
    }
}

impl Service {
    /// The same `name` again opens the same data directory.
    pub async fn start(lab: &Lab<'_>, name: &str) -> Result<Self> {
        Self::start_with(lab, name, lab.sandbox.kubeconfig()).await
    }

    pub async fn start_with(lab: &Lab<'_>, name: &str, kubeconfig: &Path) -> Result<Self> {
        let (address, data) = (format!("127.0.0.1:{}", free_port()?), lab.path(name));
        let (url, token) = (format!("http://{address}"), uuid::Uuid::now_v7().simple().to_string());
        let client = lab.sandbox.client()?.timeout(PATIENCE).redirect(redirect::Policy::none()).build()?;
        let start = Instant::now();
        let mut process = Process::spawn(&lab.options.binary, &lab.path(&format!("{name}.log")), |command| {
            // The caller's own configuration may name real clusters.
            command.env_clear().env("KUBECONFIG", kubeconfig).env("KUBEPLAN_ADMIN_TOKEN", &token);
            command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            command.args(["serve", "--listen", &address, "--data-dir"]).arg(&data);
        })?;
        until("the service is ready", async || {
            if let Some(status) = process.exit_status() {
                bail!("the service ended ({status}). {}", process.last_words());
            }
            Ok(client.get(format!("{url}/readyz")).send().await.is_ok_and(|answer| answer.status().is_success()))
        })
        .await?;
        Ok(Self { process, url, token, client, data, start_up: start.elapsed() })
    }

    /// Shuts it down in order, as a service manager would.
    pub async fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_raw(self.process.id().try_into()?).context("no process id")?, Signal::TERM)?;
        until("the service has ended", async || Ok(self.process.exit_status().is_some())).await
    }

    /// A request with the admin token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.token)
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub async fn get(&self, path: &str) -> Result<Answer> {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Result<Answer> {
        Answer::to(self.request(Method::POST, path).body(body.to_string())).await
    }

    /// The `Cookie` header of a browser that has signed in.
    pub async fn sign_in(&self) -> Result<String> {
        let form = self.anonymous(Method::POST, "/ui/sign-in").header("cookie", "kubeplan-sign-in=00");
        let answer = form.body(format!("token={}&csrf=00", self.token)).send().await?;
        let cookie = answer.headers().get("set-cookie").and_then(|cookie| cookie.to_str().ok()?.split(';').next());
        Ok(cookie.filter(|_| answer.status().is_redirection()).context("could not sign in")?.to_owned())
    }

    /// The program as a client of this service, and of its data directory.
    pub fn command(&self, lab: &Lab<'_>) -> Command {
        let mut command = tools::command(lab, &lab.options.binary, lab.sandbox.kubeconfig());
        command.env("KUBEPLAN_URL", &self.url).env("KUBEPLAN_TOKEN", &self.token).env("KUBEPLAN_DATA_DIR", &self.data);
        command
    }

    pub async fn install(&self, workload: &Workload) -> Result<Installed> {
        let plan = self.post(&format!("/v1/stacks/{}/plans", workload.name), workload.yaml()).await?;
        let id = plan.planned(workload.objects(), 0, 0)?;
        let apply = self.post(&format!("/v1/plans/{id}/apply"), String::new()).await?;
        Ok(Installed { plan: plan.took, apply: apply.applied(workload.objects())? })
    }

    /// Plans a new version. `query` is empty, or starts with `?`.
    pub async fn plan(&self, workload: &Workload, query: &str) -> Result<Duration> {
        let plan = self.post(&format!("/v1/stacks/{}/plans{query}", workload.name), workload.yaml()).await?;
        plan.planned(0, workload.changing, workload.objects() - workload.changing)?;
        Ok(plan.took)
    }

    /// Plans and applies a new version in one request.
    pub async fn update(&self, workload: &Workload) -> Result<Duration> {
        self.post(&format!("/v1/stacks/{}/applies", workload.name), workload.yaml()).await?.applied(workload.changing)
    }

    pub async fn drift(&self, stack: &str) -> Result<Value> {
        self.get(&format!("/v1/stacks/{stack}/drift")).await?.json(StatusCode::OK)
    }

    pub async fn until_drift_is(&self, stack: &str, status: &str) -> Result<()> {
        until(&format!("{stack} is {status}"), async || Ok(self.drift(stack).await?["status"] == status)).await
    }

    /// How many requests it has sent to the API server since it started.
    pub async fn cluster_requests(&self) -> Result<usize> {
        let metrics = self.get("/metrics").await?;
        let counters = metrics.text.lines().filter(|line| line.starts_with("kubeplan_cluster_requests_total"));
        let total = counters.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum();
        ensure!(total > 0, "/metrics counts no requests to the cluster ({})", metrics.status);
        Ok(total)
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        self.memory("VmRSS:")
    }

    pub fn peak_bytes(&self) -> Result<u64> {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()));
        let status = status.context("memory is measured on Linux only")?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(kib.context("the service has ended")?.parse::<u64>()? << 10)
    }
}
