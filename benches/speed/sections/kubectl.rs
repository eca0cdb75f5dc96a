//! Plan and apply beside `kubectl --server-side`, and beside the API server's own limit. The three take
//! turns, each in namespaces of its own.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};

use crate::{
    bare::Bare,
    lab::Lab,
    report::{Heat, Race, Rival},
    service::{Installed, Service},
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
        for rival in (0..runs).flat_map(Rival::in_turn) {
            let workload = workloads[rival as usize].advance();
            let took = match (rival, job) {
                (Rival::Kubeplan, Job::Plan) => service.plan(workload, "").await,
                (Rival::Kubeplan, Job::Update) => service.update(workload).await,
                (Rival::Kubeplan, Job::PlanInFull) => service.plan(workload, "?refresh=full").await,
                (Rival::Kubectl, Job::Plan) => kubectl.diff(workload, &[]).await,
                (Rival::Kubectl, Job::Update) => kubectl.apply(workload).await,
                (Rival::Kubectl, Job::PlanInFull) => kubectl.diff(workload, &["--concurrency=16"]).await,
                (Rival::Bare, Job::Plan) => bare.plan(workload).await,
                (Rival::Bare, Job::Update) => bare.update(workload).await,
                (Rival::Bare, Job::PlanInFull) => bare.plan_in_full(workload).await,
            };
            heat.push(rival, took?);
        }
        Ok(heat)
    }

    /// The plan with its apply, and the apply alone. kubectl only applies.
    pub async fn first_installs(&self, runs: u32, apps: usize) -> Result<[Heat; 2]> {
        let [mut both, mut apply]: [Heat; 2] = Default::default();
        for (number, rival) in (0..runs).flat_map(Rival::in_turn).enumerate() {
            let workload = &Workload::new(format!("first-{number}"), apps, 0);
            let took = match rival {
                Rival::Kubeplan => self.service.install(workload).await?,
                Rival::Kubectl => Installed { plan: Duration::ZERO, apply: self.kubectl.apply(workload).await? },
                Rival::Bare => Installed {
                    plan: self.bare.first_plan(workload).await?,
                    apply: self.bare.first_apply(workload).await?,
                },
            };
            self.bare.lab.confirm(workload).await?;
            both.push(rival, took.total());
            apply.push(rival, took.apply);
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
        for (number, rival) in (0..runs).flat_map(Rival::in_turn).enumerate() {
            let body = format!("{}{text}", "\n".repeat(number + 1));
            let took = match rival {
                Rival::Kubeplan => {
                    let plan = self.service.post("/v1/stacks/bundle/plans", body).await?;
                    plan.planned(0, 0, objects).map(|_| plan.took)?
                }
                Rival::Kubectl => diff(&body).await?.took,
                Rival::Bare => self.bare.look(&body).await?,
            };
            heat.push(rival, took);
        }
        let name = file.file_stem().unwrap_or_default().display();
        race.row(&format!("Plan {name} ({:.1} MB), unchanged", text.len() as f64 / 1e6), "diff", &heat, 20.0);
        Ok(())
    }
}
