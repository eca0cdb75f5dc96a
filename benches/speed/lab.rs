//! One section's control plane and scratch folder, and what the benchmark does to the cluster itself.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use kubeplan::sandbox::{self, Sandbox};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Options, workload::Workload};

/// The longest that any one request, command or wait may take.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Lab<'o> {
    pub options: &'o Options,
    pub sandbox: Sandbox,
    client: Client,
    /// Declared last, so that it is removed after the control plane has ended.
    folder: TempDir,
}

impl<'o> Lab<'o> {
    /// Controllers would spend the same cores on ReplicaSets and Pods, during whichever run came next.
    pub async fn start(options: &'o Options) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("kubeplan-bench-").tempdir()?;
        let without_controllers = sandbox::Options { controllers: false, ..sandbox::Options::default() };
        let sandbox = Sandbox::start(&folder.path().join("cluster"), without_controllers).await?;
        Ok(Self { options, client: sandbox.client()?.timeout(PATIENCE).build()?, sandbox, folder })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        fs::write(&path, content)?;
        Ok(path)
    }

    pub fn request(&self, method: Method, url: String) -> RequestBuilder {
        self.client.request(method, url).bearer_auth(self.sandbox.admin_token())
    }

    /// Sets a key of an app's ConfigMap, as `kubectl edit` would.
    pub async fn edit(&self, namespace: &str, app: usize, key: &str, value: &str) -> Result<()> {
        let (server, name) = (self.sandbox.server(), Workload::app_name(app));
        let url = format!("{server}/api/v1/namespaces/{namespace}/configmaps/{name}?fieldManager=kubectl-edit");
        let request = self.request(Method::PATCH, url).header("content-type", "application/merge-patch+json");
        request.body(json!({"data": {key: value}}).to_string()).send().await?.error_for_status()?.bytes().await?;
        Ok(())
    }

    /// Whatever a tool said, the cluster has to hold this version of the workload.
    pub async fn confirm(&self, workload: &Workload) -> Result<()> {
        let url = format!("{}/apis/apps/v1/namespaces/{}/deployments", self.sandbox.server(), workload.name);
        let list: Value = self.request(Method::GET, url).send().await?.error_for_status()?.json().await?;
        let items = list["items"].as_array().context("a list without items")?;
        let is_current = |item: &Value| {
            let image = item["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
            image.is_some_and(|image| image.ends_with(&format!(":{}", workload.tag())))
        };
        ensure!(
            items.len() == workload.apps && items.iter().take(workload.changing).all(is_current),
            "the cluster does not hold version {} of {}",
            workload.version,
            workload.name
        );
        Ok(())
    }
}

/// Asks every millisecond until the answer is yes.
pub async fn until(what: &str, mut check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !check().await? {
        ensure!(start.elapsed() < PATIENCE / 5, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}
