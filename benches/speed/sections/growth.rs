//! What a revision that changes one object adds to the database.

use std::fs;

use anyhow::Result;

use crate::{
    lab::Lab,
    report::{Figures, size, time},
    service::Service,
    tools,
    workload::Workload,
};

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let mut workload = Workload::new("growing", lab.options.scaled(200), 1);
    let service = Service::start(lab, "service").await?;
    service.install(&workload).await?;
    let before = stored_bytes(service).await?;

    let (service, revisions) = (Service::start(lab, "service").await?, lab.options.scaled(100));
    for _ in 0..revisions {
        service.update(workload.advance()).await?;
    }
    lab.confirm(&workload).await?;
    let mut rotation = service.command(lab);
    let after = stored_bytes(service).await?;
    let rotated = tools::run(rotation.arg("rotate-key"), &[0]).await?.saying("new key", 1)?;

    let figures = Figures::new(&format!("The database, with a stack of {} objects", workload.objects()));
    figures.without_target("After the first apply", &size(before));
    figures.size(&format!("Growth over {revisions} revisions of one object"), after.saturating_sub(before), 5);
    figures.without_target("`kubeplan rotate-key` after that, once", &time(rotated));
    Ok(())
}

/// The service is stopped first, since its write-ahead log holds pages twice while it runs.
async fn stored_bytes(service: Service) -> Result<u64> {
    let data = service.data.clone();
    service.stop().await?;
    fs::read_dir(data)?.map(|file| Ok(file?.metadata()?.len())).sum()
}
