//! The routes that read, and the pages.

use std::time::Duration;

use anyhow::Result;
use reqwest::{Method, StatusCode};

use crate::{
    lab::Lab,
    report::Timings,
    service::{Answer, Service},
    subject::Subject,
};

const REQUESTS: usize = 15;
const JSON: &str = "application/json";
const HTML: &str = "text/html";

/// With the media type to ask for.
const ROUTES: &[(&str, &str)] = &[
    ("/v1/stacks", JSON),
    ("/v1/stacks/{stack}", JSON),
    ("/v1/stacks/{stack}/objects", JSON),
    ("/v1/stacks/{stack}/objects?revision=1", JSON),
    ("/v1/stacks/{stack}/objects", "application/yaml"),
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
    ("/v1/applies/{apply}/events", JSON),
    ("/v1/applies/{apply}/events", "text/event-stream"),
    ("/v1/audit", JSON),
    ("/v1/tokens", JSON),
    ("/v1/clusters", JSON),
    ("/v1/whoami", JSON),
    ("/v1/hooks", JSON),
    ("/v1/subscriptions", JSON),
    ("/readyz", JSON),
    ("/metrics", JSON),
    ("/openapi.json", JSON),
    ("/docs/", HTML),
    ("/ui", HTML),
    ("/ui/plans", HTML),
    ("/ui/plans/{plan}", HTML),
    ("/ui/plans/{plan}/changes/1", HTML),
    ("/ui/applies/{apply}", HTML),
    ("/ui/stacks/{stack}", HTML),
    ("/ui/stacks/{stack}/revisions/1", HTML),
    ("/ui/stacks/{stack}/revisions/2", HTML),
];

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let service = Service::start(lab, "service").await?;
    print(&service, "Routes that read, and pages", &Subject::small_and_large(lab, &service).await?, None).await
}

pub async fn print(service: &Service, title: &str, subjects: &[Subject], limit: Option<Duration>) -> Result<()> {
    let (cookie, mut timings) = (service.sign_in().await?, Timings::default());
    for (route, accept) in ROUTES {
        let job = if [JSON, HTML].contains(accept) { format!("`{route}`") } else { format!("`{route}` as {accept}") };
        for Subject { workload, plan, apply } in subjects {
            let path = route.replace("{stack}", &workload.name).replace("{plan}", plan).replace("{apply}", apply);
            for _ in 0..REQUESTS {
                let request = service.request(Method::GET, &path).header("accept", *accept).header("cookie", &cookie);
                timings.add(&job, workload.objects(), Answer::to(request).await?.with(StatusCode::OK)?);
            }
        }
    }
    timings.print(&format!("{title}: the median of {REQUESTS} requests"), limit);
    Ok(())
}
