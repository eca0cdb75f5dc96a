//! `kubeplan drift` and `kubeplan history`, which only read.

use std::{collections::BTreeSet, num::NonZeroUsize};

use anyhow::ensure;
use clap::Args;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{client::Client, output::Output, remote::Ending};
use crate::{
    object::StackName,
    view::{
        DriftStatus, DriftView, DriftedObject, Page, RevisionDiff,
        render::{self, Line, Tone},
    },
};

#[derive(Args)]
pub struct Drift {
    /// Without one, all stacks that the token may see
    stack: Option<StackName>,
    /// Read the cluster first, and do not rely on the service's watches
    #[arg(long, requires = "stack")]
    fresh: bool,
    /// Exit with 0 for no drift, 2 for drift and 1 for an error
    #[arg(long)]
    detailed_exitcode: bool,
}

/// A page of `GET /v1/drift`, or all of them together.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Everywhere {
    items: Vec<DriftedObject>,
    #[serde(skip_serializing)]
    next: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unknown_stacks: BTreeSet<StackName>,
}

impl Drift {
    /// Drift that cannot be known is an error, so that no script takes it for none.
    pub async fn run(self, client: &Client, output: Output) -> anyhow::Result<Ending> {
        let has_drift = if let Some(stack) = &self.stack {
            let request = client.get(&format!("/v1/stacks/{stack}/drift")).query(&[("fresh", self.fresh)]);
            let drift: DriftView = client.view(request).await?;
            output.result(&drift, render::drift)?;
            ensure!(drift.status != DriftStatus::Unknown, "the drift of {stack} cannot be known now");
            drift.status == DriftStatus::Drifted
        } else {
            let drift = everywhere(client).await?;
            output.result(&drift, |drift| render::drifted(&drift.items))?;
            let unknown: Vec<_> = drift.unknown_stacks.iter().map(StackName::as_str).collect();
            ensure!(unknown.is_empty(), "the drift of {} cannot be known now", unknown.join(", "));
            !drift.items.is_empty()
        };
        Ok(Ending::found_if(self.detailed_exitcode && has_drift))
    }
}

async fn everywhere(client: &Client) -> anyhow::Result<Everywhere> {
    let mut all = Everywhere::default();
    loop {
        let request = client.get("/v1/drift").query(&[("limit", Some("1000")), ("cursor", all.next.as_deref())]);
        let Everywhere { items, next, unknown_stacks } = client.view(request).await?;
        all.items.extend(items);
        all.unknown_stacks.extend(unknown_stacks);
        all.next = next;
        if all.next.is_none() {
            return Ok(all);
        }
    }
}

#[derive(Args)]
pub struct History {
    stack: StackName,
    /// What this revision changed
    #[arg(long, value_name = "NUMBER", group = "subject")]
    revision: Option<u32>,
    /// The changes to one object, as Kind/namespace/name or Kind/name
    #[arg(long, group = "subject")]
    object: Option<String>,
    /// When drift began, changed and ended
    #[arg(long, group = "subject")]
    drift: bool,
    /// How many entries, newest first
    #[arg(long, default_value = "20")]
    limit: NonZeroUsize,
}

impl History {
    pub async fn run(self, client: &Client, output: Output) -> anyhow::Result<Ending> {
        if let Some(number) = self.revision {
            let diff: RevisionDiff =
                client.view(client.get(&format!("/v1/stacks/{}/revisions/{number}/diff", self.stack))).await?;
            output.result(&diff, render::revision_diff)?;
        } else if self.object.is_some() {
            self.list(client, output, "history", render::object_changes).await?;
        } else if self.drift {
            self.list(client, output, "drift/events", render::drift_events).await?;
        } else {
            self.list(client, output, "revisions", render::revisions).await?;
        }
        Ok(Ending::Done)
    }

    async fn list<T: Serialize + DeserializeOwned>(
        &self,
        client: &Client,
        output: Output,
        route: &str,
        lines: fn(&[T]) -> Vec<Line>,
    ) -> anyhow::Result<()> {
        let request = || client.get(&format!("/v1/stacks/{}/{route}", self.stack)).query(&[("object", &self.object)]);
        let page: Page<T> = client.list(request, self.limit.get()).await?;
        let more = page.next.as_ref().map(|_| Tone::Note.at(0, "There is more: raise --limit."));
        output.result(&page, |page| lines(&page.items).into_iter().chain(more).collect())
    }
}
