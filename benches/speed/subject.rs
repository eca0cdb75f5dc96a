//! A stack with some history, to ask about.

use anyhow::Result;

use crate::{lab::Lab, service::Service, workload::Workload};

pub struct Subject {
    pub workload: Workload,
    /// The plan and the apply that created all of it.
    pub plan: String,
    pub apply: String,
}

impl Subject {
    /// Installs the workload, and gives it a second revision, a pending plan and some drift that no plan undoes.
    pub async fn prepare(lab: &Lab<'_>, service: &Service, mut workload: Workload) -> Result<Self> {
        let first = service.post(&format!("/v1/stacks/{}/applies", workload.name), workload.yaml()).await?;
        first.applied(workload.objects())?;
        service.update(workload.advance()).await?;
        service.plan(workload.advance(), "").await?;
        for app in 0..workload.changing {
            lab.edit(&workload.name, app, "BY_HAND", "yes").await?;
        }
        service.until_drift_is(&workload.name, "drifted").await?;
        Ok(Self { workload, plan: first.member("plan")?, apply: first.member("id")? })
    }

    pub async fn small_and_large(lab: &Lab<'_>, service: &Service) -> Result<[Self; 2]> {
        let small = Self::prepare(lab, service, Workload::new("small", 2, 1)).await?;
        Ok([small, Self::prepare(lab, service, Workload::new("large", lab.options.scaled(200), 10)).await?])
    }
}
