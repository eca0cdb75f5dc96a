//! Live drift: how soon an edit shows, how fast the query is, and what watching costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::StatusCode;

use crate::{
    lab::{Lab, until},
    report::{Figures, Samples, size, time},
    service::Service,
    workload::Workload,
};

const STACKS: usize = 10;

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let options = lab.options;
    let service = Service::start(lab, "service").await?;
    let stacks: Vec<_> = (0..STACKS).map(|n| Workload::new(format!("stack-{n}"), options.scaled(200), 10)).collect();
    for stack in &stacks {
        service.install(stack).await?;
        service.until_drift_is(&stack.name, "in-sync").await?;
    }
    let drifted = stacks[0].changing;
    let figures = Figures::new(&format!("Drift, with {} objects in {STACKS} stacks", STACKS * stacks[0].objects()));

    let mut visible = Samples::default();
    let edits = options.scaled(500).max(STACKS * drifted);
    for (edit, stack) in stacks.iter().cycle().take(edits).enumerate() {
        let (start, value) = (Instant::now(), format!("edit-{edit}."));
        lab.edit(&stack.name, edit / STACKS % drifted, "LOG_LEVEL", &value).await?;
        until("an edit shows", async || Ok(service.drift(&stack.name).await?.to_string().contains(&value))).await?;
        visible.push(start.elapsed());
    }
    let figure = format!("From sending an edit until it shows, p99 of {edits}");
    figures.time(&figure, visible.percentile(99), Duration::from_millis(250));
    figures.without_target("The same, median", &time(visible.median()));

    let mut query = Samples::default();
    let queries = options.scaled(2000);
    for stack in stacks.iter().cycle().take(queries) {
        let answer = service.get(&format!("/v1/stacks/{}/drift", stack.name)).await?;
        let found = answer.json(StatusCode::OK)?["objects"].as_array().map(Vec::len);
        ensure!(found == Some(drifted), "wanted {drifted} drifted objects: {:.1000}", answer.text);
        query.push(answer.took);
    }
    let figure = format!("A stack's drift query with {drifted} objects drifted, p99 of {queries}");
    figures.time(&figure, query.percentile(99), Duration::from_millis(5));
    figures.without_target("The same, median", &time(query.median()));

    let (before, idle) = (service.cluster_requests().await?, Duration::from_secs(options.scaled(30) as u64));
    tokio::time::sleep(idle).await;
    let figure = format!("Requests to the cluster in {idle:?} of idling, renewed watches included");
    figures.none(&figure, service.cluster_requests().await? - before);
    figures.size("Resident memory after all that", service.resident_bytes()?, 150);
    figures.without_target("Peak memory, the applies included", &size(service.peak_bytes()?));
    Ok(())
}
