//! Whether ten times the objects in one stack cost about ten times as much.

use anyhow::Result;

use crate::{
    lab::Lab,
    report::{Samples, row, size, table, time, verdict},
    service::Service,
    workload::Workload,
};

const MOST: f64 = 12.0;
const WORKS: [&str; 4] = ["First plan, once", "First apply, once", "Plan, 10 changed", "Plan and apply, 10 changed"];

struct Cost {
    objects: usize,
    times: [std::time::Duration; WORKS.len()],
    peak_bytes: u64,
}

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let apps = lab.options.scaled(200);
    let (small, large) = (cost(lab, "small", apps).await?, cost(lab, "large", apps * 10).await?);
    let [few, many] = [&small, &large].map(|cost| format!("{} objects", cost.objects));
    table("One stack, at two sizes", &["Work", &few, &many, "Times as much", "Target", "Met"]);
    let compare = |work: &str, few: String, many: String, ratio: f64| {
        row(&[work, &few, &many, &format!("{ratio:.1}"), &format!("at most {MOST}"), verdict(ratio <= MOST)]);
    };
    for (work, (few, many)) in WORKS.into_iter().zip(small.times.into_iter().zip(large.times)) {
        compare(work, time(few), time(many), many.div_duration_f64(few));
    }
    let (few, many) = (small.peak_bytes, large.peak_bytes);
    compare("Peak memory", size(few), size(many), many as f64 / few as f64);
    Ok(())
}

/// Each size has a service to itself, so that the peak is its own.
async fn cost(lab: &Lab<'_>, name: &str, apps: usize) -> Result<Cost> {
    let service = Service::start(lab, name).await?;
    service.install(&Workload::new(format!("warm-{name}"), 1, 0)).await?;
    let mut workload = Workload::new(name, apps, 10);
    let first = service.install(&workload).await?;
    let (mut plan, mut update) = (Samples::default(), Samples::default());
    for _ in 0..lab.options.runs {
        plan.push(service.plan(workload.advance(), "").await?);
        update.push(service.update(workload.advance()).await?);
    }
    lab.confirm(&workload).await?;
    let times = [first.plan, first.apply, plan.median(), update.median()];
    Ok(Cost { objects: workload.objects(), times, peak_bytes: service.peak_bytes()? })
}
