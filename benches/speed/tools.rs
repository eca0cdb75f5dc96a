//! kubectl, Helm and Terraform, each timed as a whole command and with its output checked.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use kubeplan::manifest::{Document, Limits, read};
use serde_json::{Map, Value, json};
use tokio::process::Command;

use crate::{
    lab::{Lab, PATIENCE},
    workload::Workload,
};

pub struct Output {
    pub text: String,
    pub took: Duration,
}

impl Output {
    /// The time, if the output says `words` just so often.
    pub fn saying(self, words: &str, times: usize) -> Result<Duration> {
        let found = self.text.matches(words).count();
        ensure!(found == times, "wanted {words:?} {times} times, and found it {found} times in: {:.1000}", self.text);
        Ok(self.took)
    }
}

/// A command that knows no cluster but the lab's, and keeps its caches there.
pub fn command(lab: &Lab, program: &Path, kubeconfig: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", lab.path("")).env("KUBECONFIG", kubeconfig).stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub async fn run(command: &mut Command, good_codes: &[i32]) -> Result<Output> {
    let start = Instant::now();
    let output = tokio::time::timeout(PATIENCE, command.output()).await??;
    let (took, program) = (start.elapsed(), command.as_std().get_program().display());
    let is_good = output.status.code().is_some_and(|code| good_codes.contains(&code));
    ensure!(is_good, "{program} failed ({}): {:.1000}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(Output { text: String::from_utf8(output.stdout)?, took })
}

pub struct Kubectl<'l> {
    pub lab: &'l Lab<'l>,
    pub kubeconfig: &'l Path,
}

impl<'l> Kubectl<'l> {
    pub fn new(lab: &'l Lab<'l>) -> Self {
        Self { lab, kubeconfig: lab.sandbox.kubeconfig() }
    }

    /// `diff` exits with 1 when something differs.
    pub async fn run(&self, verb: &str, flags: &[&str], manifests: &str) -> Result<Output> {
        let mut kubectl = command(self.lab, self.lab.sandbox.kubectl(), self.kubeconfig);
        kubectl.args([verb, "--server-side"]).args(flags).arg("-f").arg(self.lab.write("kubectl.yaml", manifests)?);
        run(&mut kubectl, if verb == "diff" { &[0, 1] } else { &[0] }).await
    }

    pub async fn diff(&self, workload: &Workload, flags: &[&str]) -> Result<Duration> {
        self.run("diff", flags, &workload.yaml()).await?.saying(&format!(":{}\n", workload.tag()), workload.changing)
    }

    pub async fn apply(&self, workload: &Workload) -> Result<Duration> {
        self.run("apply", &[], &workload.yaml()).await?.saying("serverside-applied", workload.objects())
    }
}

pub struct Helm<'l> {
    lab: &'l Lab<'l>,
    program: PathBuf,
}

impl<'l> Helm<'l> {
    pub fn find(lab: &'l Lab<'l>) -> Result<Self> {
        Ok(Self { lab, program: which::which("helm").ok().context("helm is not on PATH")? })
    }

    fn command(&self) -> Command {
        command(self.lab, &self.program, self.lab.sandbox.kubeconfig())
    }

    pub async fn version(&self) -> Result<String> {
        Ok(run(self.command().args(["version", "--template", "{{.Version}}"]), &[0]).await?.text)
    }

    async fn upgrade(&self, workload: &Workload, flags: &[&str]) -> Result<Output> {
        self.lab.write("chart/Chart.yaml", "apiVersion: v2\nname: apps\nversion: 1.0.0\n")?;
        self.lab.write("chart/templates/apps.yaml", workload.contents())?;
        let mut helm = self.command();
        helm.args(["upgrade", "--install", &workload.name]).arg(self.lab.path("chart"));
        // Its own rate limit is not what is being compared.
        helm.args(["--namespace", &workload.name, "--create-namespace", "--qps=10000", "--burst-limit=10000"]);
        run(helm.args(flags), &[0]).await
    }

    /// The nearest that Helm has to a plan. It prints the manifests, and no difference.
    pub async fn dry_run(&self, workload: &Workload) -> Result<Duration> {
        self.upgrade(workload, &["--dry-run=server"])
            .await?
            .saying(&format!(":{}\n", workload.tag()), workload.changing)
    }

    pub async fn apply(&self, workload: &Workload) -> Result<Duration> {
        self.upgrade(workload, &[]).await?.saying("STATUS: deployed", 1)
    }
}

pub struct Terraform<'l> {
    lab: &'l Lab<'l>,
    program: PathBuf,
    plugins: PathBuf,
}

impl<'l> Terraform<'l> {
    pub fn find(lab: &'l Lab<'l>) -> Result<Self> {
        let program = which::which("terraform").ok().context("terraform is not on PATH")?;
        let beside = || Some(program.parent()?.parent()?.join("plugins"));
        let plugins = lab.options.terraform_plugins.clone().or_else(beside).filter(|plugins| plugins.is_dir());
        let plugins = plugins.context("its kubernetes provider was not found; give --terraform-plugins")?;
        Ok(Self { lab, program, plugins: plugins.canonicalize()? })
    }

    fn command(&self) -> Command {
        let mut terraform = command(self.lab, &self.program, self.lab.sandbox.kubeconfig());
        terraform.env("CHECKPOINT_DISABLE", "1");
        terraform
    }

    pub async fn version(&self) -> Result<String> {
        let said = run(self.command().args(["version", "-json"]), &[0]).await?.text;
        Ok(serde_json::from_str::<Value>(&said)?["terraform_version"].as_str().unwrap_or("").to_owned())
    }

    async fn run(&self, workload: &Workload, arguments: &[&str]) -> Result<Output> {
        // One resource for each object, since a `for_each` may be worked out again for every instance.
        let mut resources = Map::new();
        for Document { object, manifest, .. } in read(workload.contents().as_bytes(), Limits::default())?.documents {
            let mut manifest = manifest.unpack();
            manifest["metadata"]["namespace"] = json!(object.namespace);
            resources.insert(format!("{}-{}", object.kind, object.name), json!({"manifest": manifest}));
        }
        let configuration = json!({
            "terraform": {"required_providers": {"kubernetes": {"source": "hashicorp/kubernetes"}}},
            "provider": {"kubernetes": {"config_path": self.lab.sandbox.kubeconfig()}},
            "resource": {"kubernetes_manifest": resources},
        });
        self.lab.write(&format!("{}/main.tf.json", workload.name), configuration.to_string())?;
        let mut terraform = self.command();
        terraform.current_dir(self.lab.path(&workload.name)).args(arguments).args(["-no-color", "-input=false"]);
        run(&mut terraform, &[0]).await
    }

    /// Neither `init` nor making the Namespace is timed.
    pub async fn install(&self, workload: &Workload) -> Result<Duration> {
        Kubectl::new(self.lab).run("apply", &[], &workload.namespace()).await?;
        self.run(workload, &["init", &format!("-plugin-dir={}", self.plugins.display())]).await?;
        self.apply_saying(workload, &format!(" {} added, 0 changed", workload.objects() - 1)).await
    }

    pub async fn plan(&self, workload: &Workload) -> Result<Duration> {
        let summary = format!("Plan: 0 to add, {} to change, 0 to destroy", workload.changing);
        self.run(workload, &["plan", "-parallelism=16"]).await?.saying(&summary, 1)
    }

    pub async fn apply(&self, workload: &Workload) -> Result<Duration> {
        self.apply_saying(workload, &format!(" 0 added, {} changed", workload.changing)).await
    }

    async fn apply_saying(&self, workload: &Workload, summary: &str) -> Result<Duration> {
        self.run(workload, &["apply", "-auto-approve", "-parallelism=16"]).await?.saying(summary, 1)
    }
}
