//! The same three jobs done by kubeplan, kubectl, Helm and Terraform's `kubernetes_manifest`.

use std::time::Duration;

use anyhow::Result;

use crate::{
    lab::Lab,
    report::{Samples, row, table, time},
    service::Service,
    tools::{Helm, Kubectl, Terraform},
    workload::Workload,
};

enum Tool<'l> {
    Kubeplan(Box<Service>),
    Kubectl(Kubectl<'l>),
    Helm(Helm<'l>),
    Terraform(Terraform<'l>),
}

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Install,
    Plan,
    Update,
}

impl Tool<'_> {
    async fn title(&self) -> Result<String> {
        Ok(match self {
            Self::Kubeplan(_) => "kubeplan".to_owned(),
            Self::Kubectl(_) => "kubectl".to_owned(),
            Self::Helm(helm) => format!("Helm {}", helm.version().await?),
            Self::Terraform(terraform) => format!("Terraform {}", terraform.version().await?),
        })
    }

    async fn time(&self, job: Job, workload: &Workload) -> Result<Duration> {
        match (self, job) {
            (Self::Kubeplan(service), Job::Install) => Ok(service.install(workload).await?.total()),
            (Self::Kubeplan(service), Job::Plan) => service.plan(workload, "").await,
            (Self::Kubeplan(service), Job::Update) => service.update(workload).await,
            (Self::Kubectl(kubectl), Job::Plan) => kubectl.diff(workload, &[]).await,
            (Self::Kubectl(kubectl), _) => kubectl.apply(workload).await,
            (Self::Helm(helm), Job::Plan) => helm.dry_run(workload).await,
            (Self::Helm(helm), _) => helm.apply(workload).await,
            (Self::Terraform(terraform), Job::Install) => terraform.install(workload).await,
            (Self::Terraform(terraform), Job::Plan) => terraform.plan(workload).await,
            (Self::Terraform(terraform), Job::Update) => terraform.apply(workload).await,
        }
    }
}

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let service = Service::start(lab, "service").await?;
    let mut tools = vec![Tool::Kubeplan(Box::new(service)), Tool::Kubectl(Kubectl::new(lab))];
    for (name, tool) in
        [("Helm", Helm::find(lab).map(Tool::Helm)), ("Terraform", Terraform::find(lab).map(Tool::Terraform))]
    {
        match tool {
            Ok(tool) => tools.push(tool),
            Err(reason) => println!("\n{name} was skipped: {reason}."),
        }
    }
    let mut columns = vec!["Work".to_owned()];
    for (number, tool) in tools.iter().enumerate() {
        columns.push(tool.title().await?);
        // No tool is timed on filling its caches.
        tool.time(Job::Install, &Workload::new(format!("warm-{number}"), 1, 0)).await?;
    }
    let title = format!("Beside other tools: the median of {} runs", lab.options.slow_runs());
    table(&title, &columns);
    compare(lab, &tools, "small", lab.options.scaled(20)).await?;
    // Terraform would take minutes over each of these.
    tools.retain(|tool| !matches!(tool, Tool::Terraform(_)));
    compare(lab, &tools, "large", lab.options.scaled(200)).await?;
    println!(
        "\nA plan is `kubectl diff --server-side`, `helm upgrade --dry-run=server` (which shows no difference) or \
         `terraform plan`. Helm runs with its rate limit lifted, and Terraform with `-parallelism=16`."
    );
    Ok(())
}

async fn compare(lab: &Lab<'_>, tools: &[Tool<'_>], label: &str, apps: usize) -> Result<()> {
    let workload = |name: String| Workload::new(name, apps, 10);
    let mut samples: [Vec<Samples>; 3] = std::array::from_fn(|_| vec![Samples::default(); tools.len()]);
    for run in 0..lab.options.slow_runs() {
        for (number, tool) in tools.iter().enumerate() {
            let mut workload = workload(format!("{label}-{run}-{number}"));
            for (job, samples) in [Job::Install, Job::Plan, Job::Update].into_iter().zip(&mut samples) {
                samples[number].push(tool.time(job, workload.advance()).await?);
                if job != Job::Plan {
                    lab.confirm(&workload).await?;
                }
            }
        }
    }
    let sized = workload(String::new());
    let (objects, changed) = (sized.objects(), sized.changing);
    let works = [
        format!("First plan and apply of {objects} objects"),
        format!("Plan {objects} objects, {changed} changed"),
        format!("Plan and apply {objects} objects, {changed} changed"),
    ];
    for (work, samples) in works.into_iter().zip(samples) {
        let ours = samples[0].median();
        let theirs = samples[1..].iter().map(Samples::median);
        let theirs = theirs.map(|theirs| format!("{} ({:.1} times)", time(theirs), theirs.div_duration_f64(ours)));
        let cells: Vec<_> = [work, time(ours)].into_iter().chain(theirs).collect();
        row(&cells);
    }
    Ok(())
}
