//! `kubeplan plan`, and the request for a plan, which other commands make too.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use http::{Method, header};
use reqwest::RequestBuilder;

use super::{
    client::Client,
    output::{Format, Output, print},
    remote::Ending,
    sources,
};
use crate::{
    model::{PlanStatus, Requirement},
    object::{ClusterName, StackName},
    view::{PlanView, render},
};

#[derive(Args)]
pub struct Plan {
    /// The stack. Its first plan makes it
    stack: StackName,
    /// A file, a folder, or - for standard input. Repeat it for more
    #[arg(short = 'f', long = "file", value_name = "PATH", required = true, value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    planning: Planning,
    /// For pull requests: the plan can never be applied, and makes no stack
    #[arg(long)]
    speculative: bool,
    /// Exit with 0 for no changes, 2 for changes and 1 for an error
    #[arg(long)]
    detailed_exitcode: bool,
}

#[derive(Args)]
pub struct Planning {
    /// For objects that name none. The stack remembers it
    #[arg(short, long)]
    namespace: Option<String>,
    /// Fixed by the stack's first plan
    #[arg(long)]
    cluster: Option<ClusterName>,
    /// Dry-run every object, even those that have not changed
    #[arg(long)]
    refresh: bool,
    /// Also remove the fields that were added by hand
    #[arg(long)]
    revert: bool,
    /// Label the plan and its revision. Repeat it for more
    #[arg(short, long = "label", value_name = "NAME=VALUE")]
    labels: Vec<String>,
}

pub fn request(client: &Client, stack: &StackName, labels: &[String]) -> RequestBuilder {
    let labels: Vec<_> = labels.iter().map(|label| ("label", label)).collect();
    client.post(&format!("/v1/stacks/{stack}/plans")).query(&labels)
}

impl Planning {
    pub fn request(&self, client: &Client, stack: &StackName, files: &[PathBuf]) -> anyhow::Result<RequestBuilder> {
        let query = [
            ("namespace", self.namespace.as_deref()),
            ("cluster", self.cluster.as_ref().map(ClusterName::as_str)),
            ("refresh", self.refresh.then_some("full")),
            ("revert", self.revert.then_some("true")),
        ];
        Ok(request(client, stack, &self.labels).query(&query).body(sources::body(files)?))
    }
}

impl Plan {
    pub async fn run(self, client: &Client, output: Output) -> anyhow::Result<Ending> {
        let request = self.planning.request(client, &self.stack, &self.files)?;
        let plan: PlanView = client.view(request.query(&[("speculative", self.speculative)])).await?;
        if output.format == Format::Markdown {
            // The service knows the address under which people reach its pages.
            let comment = client.request(Method::GET, &format!("/v1/plans/{}", plan.id));
            print(&client.text(comment.header(header::ACCEPT, "text/markdown")).await?)?;
        } else {
            output.result(&plan, render::plan_for_review)?;
        }
        let has_changes = plan.summary.changes() > 0;
        if has_changes && output.format == Format::Text {
            output.say(format!("Review: {}", client.url(&format!("/ui/plans/{}", plan.id))));
            if plan.status == PlanStatus::Pending {
                let allow = if plan.requires().is_empty() {
                    String::new()
                } else {
                    format!(" --allow {}", Requirement::allow(plan.requires()))
                };
                output.say(format!("Apply:  kubeplan apply --plan {}{allow}", plan.id));
            }
        }
        Ok(Ending::found_if(self.detailed_exitcode && has_changes))
    }
}
