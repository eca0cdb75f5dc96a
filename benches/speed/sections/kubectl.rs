//! Plan and apply beside `kubectl --server-side`, and beside the API server's own limit. The three take
//! turns, each in namespaces of its own.

use std::{fs, path::Path};

use anyhow::{Context, Result};

use crate::{
    bare::Bare,
    lab::Lab,
    report::{Heat, Race},
    service::Service,
    tools::Kubectl,
    workload::Workload,
};

/// A small plan is quick and varies more, so it is run this many times as often.
const MORE_SMALL_RUNS: u32 = 5;

pub struct Rivals<'l> {
    pub service: Service,
    pub kubectl: Kubectl<'l>,
    pub bare: Bare<'l>,
}

#[derive(Clone, Copy)]
enum Job {
    Plan,
    Update,
    PlanInFull,
}

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let rivals =
        Rivals { service: Service::start(lab, "service").await?, kubectl: Kubectl::new(lab), bare: Bare::new(lab) };
    let (runs, apps) = (lab.options.runs, lab.options.scaled(200));
    let (mut large, mut small) = (rivals.install("large", apps, 10).await?, rivals.install("small", 2, 1).await?);
    let (objects, changed) = (large[0].objects(), large[0].changing);
    let race = Race::new(&format!("Beside kubectl: the median of {runs} runs, and their range"));

    let heat = rivals.race(Job::Plan, &mut large, runs).await?;
    race.row(&format!("Plan {objects} objects, {changed} changed"), "diff", &heat, 50.0);
    race.row("Plan and apply the same", "apply", &rivals.race(Job::Update, &mut large, runs).await?, 20.0);
    for workload in &large {
        lab.confirm(workload).await?;
    }
    let heat = rivals.race(Job::PlanInFull, &mut large, runs).await?;
    race.row("The same plan with `refresh=full`", "diff --concurrency 16", &heat, 3.5);
    let heat = rivals.race(Job::Plan, &mut small, runs * MORE_SMALL_RUNS).await?;
    race.row("Plan 11 objects, 1 changed", "diff", &heat, 10.0);
    let [both, apply] = rivals.first_installs(runs, apps).await?;
    race.row(&format!("First plan and apply of {objects} objects"), "apply", &both, 1.5);
    race.row("That apply alone", "apply", &apply, 2.0);

    // It comes last because its webhooks and APIServices have no pods to answer for them.
    match &lab.options.bundle {
        Some(file) => rivals.bundle(&race, file, runs).await?,
        None => println!("\nThe row for a large bundle was skipped. Give one with --bundle FILE."),
    }
    Ok(())
}

impl Rivals<'_> {
    /// The same workload for each rival. This also fills their caches and opens their connections.
    pub async fn install(&self, name: &str, apps: usize, changing: usize) -> Result<[Workload; 3]> {
        let workloads = ["a", "b", "c"].map(|side| Workload::new(format!("{name}-{side}"), apps, changing));
        let [ours, theirs, bare] = &workloads;
        self.service.install(ours).await?;
        self.kubectl.apply(theirs).await?;
        self.bare.first_apply(bare).await?;
        Ok(workloads)
    }

    async fn race(&self, job: Job, workloads: &mut [Workload; 3], runs: u32) -> Result<Heat> {
        let (Self { service, kubectl, bare }, mut heat) = (self, Heat::default());
        for _ in 0..runs {
            let [a, b, c] = workloads.each_mut().map(Workload::advance);
            let (ours, theirs, least) = match job {
                Job::Plan => (service.plan(a, "").await?, kubectl.diff(b, &[]).await?, bare.plan(c).await?),
                Job::Update => (service.update(a).await?, kubectl.apply(b).await?, bare.update(c).await?),
                Job::PlanInFull => (
                    service.plan(a, "?refresh=full").await?,
                    kubectl.diff(b, &["--concurrency=16"]).await?,
                    bare.plan_in_full(c).await?,
                ),
            };
            heat.push(ours, theirs, least);
        }
        Ok(heat)
    }

    /// The plan with its apply, and the apply alone. kubectl only applies.
    pub async fn first_installs(&self, runs: u32, apps: usize) -> Result<[Heat; 2]> {
        let [mut both, mut apply]: [Heat; 2] = Default::default();
        for run in 0..runs {
            let [a, b, c] = ["a", "b", "c"].map(|side| Workload::new(format!("first-{run}-{side}"), apps, 0));
            let ours = self.service.install(&a).await?;
            self.bare.lab.confirm(&a).await?;
            let theirs = self.kubectl.apply(&b).await?;
            let (dry_runs, writes) = (self.bare.first_plan(&c).await?, self.bare.first_apply(&c).await?);
            both.push(ours.total(), theirs, dry_runs + writes);
            apply.push(ours.apply, theirs, writes);
        }
        Ok([both, apply])
    }

    /// A bundle's CRDs can exist only once, so all three look at the objects that kubeplan made.
    async fn bundle(&self, race: &Race, file: &Path, runs: u32) -> Result<()> {
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let objects = self.service.post("/v1/stacks/bundle/applies", text.clone()).await?.written()?;
        let diff = async |body: &str| self.kubectl.run("diff", &["--force-conflicts"], body).await;
        // The new kinds make kubectl's discovery cache stale.
        diff(&text).await?;
        let mut heat = Heat::default();
        for run in 0..runs {
            let body = format!("{}{text}", "\n".repeat(run as usize + 1));
            let plan = self.service.post("/v1/stacks/bundle/plans", body.clone()).await?;
            plan.planned(0, 0, objects)?;
            heat.push(plan.took, diff(&body).await?.took, self.bare.look(&body).await?);
        }
        let name = file.file_stem().unwrap_or_default().display();
        race.row(&format!("Plan {name} ({:.1} MB), unchanged", text.len() as f64 / 1e6), "diff", &heat, 20.0);
        Ok(())
    }
}
