//! The program under measurement, and a client that times each request and checks its answer.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use kubeplan::sandbox::{Process, free_port};
use reqwest::{Client, Method, StatusCode};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    lab::{Lab, PATIENCE, until},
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
    pub fn json(&self, status: StatusCode) -> Result<Value> {
        ensure!(self.status == status, "wanted {status}, and got {}: {:.1000}", self.status, self.text);
        Ok(serde_json::from_str(&self.text)?)
    }

    /// The id of a plan that has just these changes.
    pub fn planned(&self, create: usize, update: usize, unchanged: usize) -> Result<String> {
        let plan = self.json(StatusCode::CREATED)?;
        let wanted = json!({
            "create": create, "update": update, "replace": 0, "delete": 0, "release": 0, "unchanged": unchanged,
        });
        ensure!(plan["summary"] == wanted, "wanted the plan {wanted}, and got {}", plan["summary"]);
        Ok(plan["id"].as_str().context("a plan without an id")?.to_owned())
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
        let (url, token) = (format!("http://{address}"), uuid::Uuid::new_v4().simple().to_string());
        let client = lab.sandbox.client()?.timeout(PATIENCE).build()?;
        let start = Instant::now();
        let mut process = Process::spawn(&lab.options.binary, &lab.path(&format!("{name}.log")), |command| {
            // The caller's own configuration may name real clusters.
            command.env_clear().env("KUBECONFIG", kubeconfig).env("KUBEPLAN_ADMIN_TOKEN", &token);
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

    pub async fn send(&self, method: Method, path: &str, accept: &str, body: String) -> Result<Answer> {
        let request = self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token);
        let start = Instant::now();
        let response = request.header("accept", accept).body(body).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        Ok(Answer { status, text, took: start.elapsed() })
    }

    pub async fn get(&self, path: &str) -> Result<Answer> {
        self.send(Method::GET, path, "*/*", String::new()).await
    }

    pub async fn post(&self, path: &str, body: String) -> Result<Answer> {
        self.send(Method::POST, path, "*/*", body).await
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
