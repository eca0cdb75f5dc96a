//! Many stacks in one service: its memory, its restart, and its lists.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::routes;
use crate::{
    lab::Lab,
    report::{Figures, size, time},
    service::Service,
    subject::Subject,
    workload::Workload,
};

const APPS: usize = 10;
const MEMORY_MIB: u64 = 400;

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let service = Service::start(lab, "service").await?;
    let subject = Subject::prepare(lab, &service, Workload::new("subject", APPS, 1)).await?;
    let stacks: Vec<_> = (1..lab.options.scaled(1000)).map(|n| Workload::new(format!("stack-{n}"), APPS, 0)).collect();
    let start = Instant::now();
    stream::iter(&stacks).map(|stack| service.install(stack)).buffer_unordered(4).try_collect::<Vec<_>>().await?;
    let (count, installing) = (stacks.len() + 1, start.elapsed());
    for stack in &stacks {
        service.until_drift_is(&stack.name, "in-sync").await?;
    }
    let figures =
        Figures::new(&format!("{count} stacks with {} objects", count * Workload::new("", APPS, 0).objects()));
    figures.without_target("Planning and applying them all, four at a time", &time(installing));
    figures.size("Resident memory after that", service.resident_bytes()?, MEMORY_MIB);
    service.stop().await?;

    // Drift is current only once it has what happened while the service was down.
    for stack in stacks.iter().step_by(10) {
        lab.edit(&stack.name, 0, "LOG_LEVEL", "debug").await?;
    }
    let start = Instant::now();
    let service = Service::start(lab, "service").await?;
    for (number, stack) in stacks.iter().enumerate() {
        service.until_drift_is(&stack.name, if number % 10 == 0 { "drifted" } else { "in-sync" }).await?;
    }
    let current = start.elapsed();
    figures.time("From a restart until it is ready", service.start_up, Duration::from_secs(1));
    figures.time("From a restart until every stack has shown current drift", current, Duration::from_secs(15));
    figures.size("Resident memory after the restart", service.resident_bytes()?, MEMORY_MIB);
    figures.without_target("Peak memory during the restart", &size(service.peak_bytes()?));
    // The inbox is full: each stack that has not drifted gets a plan that awaits review.
    for (_, stack) in stacks.iter().enumerate().filter(|(number, _)| number % 10 != 0) {
        service.plan(Workload { changing: 1, ..stack.clone() }.advance(), "").await?;
    }
    let title = format!("Routes that read, and pages, among {count} stacks");
    routes::print(&service, &title, &[subject], Some(Duration::from_millis(50))).await
}
