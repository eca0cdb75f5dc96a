//! Many clients at once, for a long time, while someone edits their objects by hand.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use reqwest::StatusCode;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    lab::Lab,
    report::{Figures, Samples, row, size, time, verdict},
    service::{Answer, Service},
    workload::Workload,
};

const APPS: usize = 10;
const BETWEEN_EDITS: Duration = Duration::from_millis(100);
/// By how much memory may rise from the second quarter of the run to the last, and be called flat.
const FLAT: f64 = 1.1;

#[derive(Default)]
struct Tally {
    cycles: Vec<Duration>,
    overloaded: usize,
    faults: Vec<String>,
}

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let service = Service::start(lab, "service").await?;
    let stacks: Vec<_> = (0..lab.options.scaled(32)).map(|n| Workload::new(format!("stack-{n}"), APPS, 1)).collect();
    for stack in &stacks {
        service.install(stack).await?;
        service.until_drift_is(&stack.name, "in-sync").await?;
    }
    let length = Duration::from_secs(lab.options.soak_seconds);
    let end = Instant::now() + length;
    let clients = try_join_all(stacks.iter().map(|stack| client(&service, stack.clone(), end)));
    let (tallies, edits, memory) = tokio::try_join!(clients, editor(lab, &stacks, end), memory(&service, length))?;

    // The last edit is given time to arrive.
    sleep(Duration::from_secs(2)).await;
    let mut lost = 0;
    for (stack, values) in stacks.iter().zip(&edits) {
        let history = history(&service, &stack.name).await?;
        lost += values.iter().filter(|value| !history.contains(*value)).count();
    }

    let mut cycles = Samples::default();
    tallies.iter().flat_map(|tally| &tally.cycles).for_each(|cycle| cycles.push(*cycle));
    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let figures = Figures::new(&format!("{} clients planning and applying for {length:?}", stacks.len()));
    figures.without_target("Plans made and applied", &total(|tally| tally.cycles.len()).to_string());
    let spread = format!("{}, {}", time(cycles.median()), time(cycles.percentile(99)));
    figures.without_target("One plan and its apply: median, p99", &spread);
    figures.without_target("Answers of `overloaded`", &total(|tally| tally.overloaded).to_string());
    figures.none("Other 5xx answers", total(|tally| tally.faults.len()));
    figures.none(&format!("Edits missing from the drift history, of {}", edits.concat().len()), lost);
    let [_, early, _, late] = memory;
    let (measured, target) = (format!("{}, then {}", size(early), size(late)), format!("at most {FLAT} times"));
    row(&[
        "Mean memory in the second quarter and the last",
        &measured,
        &target,
        verdict(late as f64 <= early as f64 * FLAT),
    ]);
    let fault = tallies.iter().flat_map(|tally| &tally.faults).next();
    ensure!(fault.is_none(), "the first 5xx was {:.1000}", fault.map_or("", String::as_str));
    Ok(())
}

async fn client(service: &Service, mut workload: Workload, end: Instant) -> Result<Tally> {
    let mut tally = Tally::default();
    while Instant::now() < end {
        let plan = service.post(&format!("/v1/stacks/{}/plans", workload.name), workload.advance().yaml()).await?;
        if tally.backs_off(&plan).await {
            continue;
        }
        let id = plan.planned(0, 1, workload.objects() - 1)?;
        let apply = service.post(&format!("/v1/plans/{id}/apply"), String::new()).await?;
        if !tally.backs_off(&apply).await {
            tally.cycles.push(plan.took + apply.applied(1)?);
        }
    }
    Ok(tally)
}

impl Tally {
    /// Counts a 5xx, and waits as a client would.
    async fn backs_off(&mut self, answer: &Answer) -> bool {
        if !answer.status.is_server_error() {
            return false;
        }
        match answer.json(StatusCode::SERVICE_UNAVAILABLE).is_ok_and(|problem| problem["code"] == "overloaded") {
            true => self.overloaded += 1,
            false => self.faults.push(answer.text.clone()),
        }
        sleep(Duration::from_secs(1)).await;
        true
    }
}

/// The values that were written to each stack. They go to a key that no manifest declares, which
/// is drift and which no apply undoes, so every one of them has to reach the history.
async fn editor(lab: &Lab<'_>, stacks: &[Workload], end: Instant) -> Result<Vec<Vec<String>>> {
    let mut written = vec![Vec::new(); stacks.len()];
    for edit in (0..).take_while(|_| Instant::now() < end) {
        let (stack, value) = (edit % stacks.len(), format!("edit-{edit}."));
        lab.edit(&stacks[stack].name, edit / stacks.len() % APPS, "BY_HAND", &value).await?;
        written[stack].push(value);
        sleep(BETWEEN_EDITS).await;
    }
    Ok(written)
}

/// The mean resident memory in each quarter of the run.
async fn memory(service: &Service, length: Duration) -> Result<[u64; 4]> {
    const SAMPLES: u32 = 25;
    let mut means = [0; 4];
    for mean in &mut means {
        for _ in 0..SAMPLES {
            sleep(length / (4 * SAMPLES)).await;
            *mean += service.resident_bytes()? / u64::from(SAMPLES);
        }
    }
    Ok(means)
}

/// Every page of a stack's drift history, as text.
async fn history(service: &Service, stack: &str) -> Result<String> {
    let (mut text, mut query) = (String::new(), String::new());
    for _ in 0..10_000 {
        let page = service.get(&format!("/v1/stacks/{stack}/drift/events{query}")).await?;
        text += &page.text;
        let Value::String(cursor) = &page.json(StatusCode::OK)?["next"] else { break };
        query = format!("?cursor={}", form_urlencoded::byte_serialize(cursor.as_bytes()).collect::<String>());
    }
    Ok(text)
}
