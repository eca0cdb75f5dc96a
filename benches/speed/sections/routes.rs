//! The routes that read, each as the median of some requests.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode};

use crate::{
    lab::Lab,
    report::{Samples, row, table, time, verdict},
    service::Service,
    workload::Workload,
};

const REQUESTS: usize = 15;
const LIMIT: Duration = Duration::from_millis(50);
const JSON: &str = "application/json";

/// With the media type to ask for.
const ROUTES: &[(&str, &str)] = &[
    ("/v1/stacks", JSON),
    ("/v1/stacks/{stack}", JSON),
    ("/v1/stacks/{stack}/objects", JSON),
    ("/v1/stacks/{stack}/objects?revision=1", JSON),
    ("/v1/stacks/{stack}/revisions", JSON),
    ("/v1/stacks/{stack}/revisions/1", JSON),
    ("/v1/stacks/{stack}/revisions/2/diff", JSON),
    ("/v1/stacks/{stack}/history?object=Deployment/app-00000", JSON),
    ("/v1/stacks/{stack}/plans", JSON),
    ("/v1/stacks/{stack}/applies", JSON),
    ("/v1/stacks/{stack}/holds", JSON),
    ("/v1/stacks/{stack}/drift", JSON),
    ("/v1/stacks/{stack}/drift", "text/plain"),
    ("/v1/stacks/{stack}/drift?fresh=true", JSON),
    ("/v1/stacks/{stack}/drift/events", JSON),
    ("/v1/drift", JSON),
    ("/v1/drift?kind=ConfigMap&manager=kubectl-edit", JSON),
    ("/v1/drift/events", JSON),
    ("/v1/plans", JSON),
    ("/v1/plans?status=pending", JSON),
    ("/v1/plans/{plan}", JSON),
    ("/v1/plans/{plan}", "text/plain"),
    ("/v1/plans/{plan}", "text/markdown"),
    ("/v1/applies/{apply}", JSON),
    ("/v1/audit", JSON),
    ("/v1/tokens", JSON),
    ("/v1/clusters", JSON),
    ("/metrics", "*/*"),
    ("/openapi.json", JSON),
];

/// A stack to ask about, with the plan and the apply that created all of it.
pub struct Subject {
    workload: Workload,
    plan: String,
    apply: String,
}

impl Subject {
    /// Installs the workload, and gives it a second revision, a pending plan and some drift.
    pub async fn prepare(lab: &Lab<'_>, service: &Service, mut workload: Workload) -> Result<Self> {
        let answer = service.post(&format!("/v1/stacks/{}/applies", workload.name), workload.yaml()).await?;
        answer.applied(workload.objects())?;
        let first = answer.json(StatusCode::OK)?;
        let id = |field: &str| first[field].as_str().map(str::to_owned).context("an apply without its ids");
        service.update(workload.advance()).await?;
        service.plan(workload.advance(), "").await?;
        for app in 0..workload.changing {
            lab.edit(&workload.name, app, "LOG_LEVEL", "debug").await?;
        }
        service.until_drift_is(&workload.name, "drifted").await?;
        Ok(Self { workload, plan: id("plan")?, apply: id("id")? })
    }

    async fn time(&self, service: &Service, route: &str, accept: &str) -> Result<Duration> {
        let path = route.replace("{stack}", &self.workload.name);
        let path = path.replace("{plan}", &self.plan).replace("{apply}", &self.apply);
        let mut samples = Samples::default();
        for _ in 0..REQUESTS {
            let answer = service.send(Method::GET, &path, accept, String::new()).await?;
            ensure!(answer.status == StatusCode::OK, "{path} answered {}: {:.1000}", answer.status, answer.text);
            samples.push(answer.took);
        }
        Ok(samples.median())
    }
}

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let service = Service::start(lab, "service").await?;
    let small = Subject::prepare(lab, &service, Workload::new("small", 2, 1)).await?;
    let large = Subject::prepare(lab, &service, Workload::new("large", lab.options.scaled(200), 10)).await?;
    print(&service, "Routes that read", &[small, large]).await
}

pub async fn print(service: &Service, title: &str, subjects: &[Subject]) -> Result<()> {
    let sizes: Vec<_> = subjects.iter().map(|subject| format!("Stack of {}", subject.workload.objects())).collect();
    let columns = ["GET"].into_iter().chain(sizes.iter().map(String::as_str)).chain(["Under 50 ms"]);
    table(&format!("{title}: the median of {REQUESTS} requests"), &columns.collect::<Vec<_>>());
    for (route, accept) in ROUTES {
        let mut cells =
            vec![if accept.starts_with("text/") { format!("`{route}` as {accept}") } else { format!("`{route}`") }];
        let mut slowest = Duration::ZERO;
        for subject in subjects {
            let took = subject.time(service, route, accept).await?;
            cells.push(time(took));
            slowest = slowest.max(took);
        }
        row(&cells.iter().map(String::as_str).chain([verdict(slowest < LIMIT)]).collect::<Vec<_>>());
    }
    Ok(())
}
