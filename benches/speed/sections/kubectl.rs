//! Plan and apply beside `kubectl --server-side`. The two take turns, each in namespaces of its own.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};

use crate::{
    lab::Lab,
    report::{Race, Samples},
    service::Service,
    tools::Kubectl,
    workload::Workload,
};

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let (service, kubectl) = (Service::start(lab, "service").await?, Kubectl::new(lab));
    let (runs, apps) = (lab.options.runs, lab.options.scaled(200));
    let mut large = Pair::install(&service, &kubectl, "large", apps, 10).await?;
    let mut small = Pair::install(&service, &kubectl, "small", 2, 1).await?;
    let (objects, changed) = (large.ours.objects(), large.ours.changing);
    let race = Race::new(&format!("Beside kubectl: the median of {runs} runs, and their range"));

    let [ours, theirs] =
        large.race(runs, async |w| service.plan(w, "").await, async |w| kubectl.diff(w, &[]).await).await?;
    race.row(&format!("Plan {objects} objects, {changed} changed"), &ours, "diff", &theirs, 50.0);

    let [ours, theirs] = large.race(runs, async |w| service.update(w).await, async |w| kubectl.apply(w).await).await?;
    lab.confirm(&large.ours).await?;
    race.row("Plan and apply the same", &ours, "apply", &theirs, 20.0);

    let in_full = async |workload: &Workload| service.plan(workload, "?refresh=full").await;
    let [ours, theirs] = large.race(runs, in_full, async |w| kubectl.diff(w, &["--concurrency=16"]).await).await?;
    race.row("The same plan with `refresh=full`", &ours, "diff --concurrency 16", &theirs, 3.5);

    let [ours, theirs] =
        small.race(runs, async |w| service.plan(w, "").await, async |w| kubectl.diff(w, &[]).await).await?;
    race.row("Plan 11 objects, 1 changed", &ours, "diff", &theirs, 10.0);

    let [both, apply, theirs] = first_installs(&service, &kubectl, runs, apps).await?;
    race.row(&format!("First plan and apply of {objects} objects"), &both, "apply", &theirs, 1.5);
    race.row("That apply alone", &apply, "apply", &theirs, 2.0);

    // It comes last because its webhooks and APIServices have no pods to answer for them.
    match &lab.options.bundle {
        Some(file) => bundle(&service, &kubectl, &race, file).await?,
        None => println!("\nThe row for a large bundle was skipped. Give one with --bundle FILE."),
    }
    Ok(())
}

/// The same workload twice.
struct Pair {
    ours: Workload,
    theirs: Workload,
}

impl Pair {
    /// This also fills each tool's discovery and schema caches.
    async fn install(
        service: &Service,
        kubectl: &Kubectl<'_>,
        name: &str,
        apps: usize,
        changing: usize,
    ) -> Result<Self> {
        let [ours, theirs] = ["a", "b"].map(|side| Workload::new(format!("{name}-{side}"), apps, changing));
        service.install(&ours).await?;
        kubectl.apply(&theirs).await?;
        Ok(Self { ours, theirs })
    }

    async fn race(
        &mut self,
        runs: u32,
        kubeplan: impl AsyncFn(&Workload) -> Result<Duration>,
        kubectl: impl AsyncFn(&Workload) -> Result<Duration>,
    ) -> Result<[Samples; 2]> {
        let (mut ours, mut theirs) = (Samples::default(), Samples::default());
        for _ in 0..runs {
            ours.push(kubeplan(self.ours.advance()).await?);
            theirs.push(kubectl(self.theirs.advance()).await?);
        }
        Ok([ours, theirs])
    }
}

/// kubeplan's plan and apply, its apply alone, and kubectl's apply.
pub async fn first_installs(service: &Service, kubectl: &Kubectl<'_>, runs: u32, apps: usize) -> Result<[Samples; 3]> {
    let [mut both, mut apply, mut theirs]: [Samples; 3] = Default::default();
    for run in 0..runs {
        let workload = Workload::new(format!("first-{run}-a"), apps, 0);
        let installed = service.install(&workload).await?;
        kubectl.lab.confirm(&workload).await?;
        both.push(installed.total());
        apply.push(installed.apply);
        theirs.push(kubectl.apply(&Workload::new(format!("first-{run}-b"), apps, 0)).await?);
    }
    Ok([both, apply, theirs])
}

/// A bundle's CRDs can exist only once, so both tools look at the objects that kubeplan made.
async fn bundle(service: &Service, kubectl: &Kubectl<'_>, race: &Race, file: &Path) -> Result<()> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let objects = service.post("/v1/stacks/bundle/applies", text.clone()).await?.written()?;
    let diff = async |body: &str| kubectl.run("diff", &["--force-conflicts"], body).await;
    // The new kinds make kubectl's discovery cache stale.
    diff(&text).await?;
    let (mut ours, mut theirs) = (Samples::default(), Samples::default());
    for run in 0..kubectl.lab.options.runs {
        let body = format!("{}{text}", "\n".repeat(run as usize + 1));
        theirs.push(diff(&body).await?.took);
        let plan = service.post("/v1/stacks/bundle/plans", body).await?;
        plan.planned(0, 0, objects)?;
        ours.push(plan.took);
    }
    let name = file.file_stem().unwrap_or_default().display();
    race.row(&format!("Plan {name} ({:.1} MB), unchanged", text.len() as f64 / 1e6), &ours, "diff", &theirs, 20.0);
    Ok(())
}
