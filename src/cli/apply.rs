//! `kubeplan apply`, `rollback` and `destroy`. Each gets a plan in its own way; then the plan is
//! shown, confirmed, applied and followed in the same way.

use std::{
    collections::HashSet,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use clap::{Args, ValueHint};
use http::Method;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::RequestBuilder;

use super::{
    client::{Client, Refusal},
    output::{Format, Output},
    plan::{self, Planning},
    prompt::Prompt,
    remote::Ending,
    sources::is_stdin,
};
use crate::{
    model::{Code, Id, Outcome, Period, PlanStatus, Requirement, RevisionOutcome},
    object::StackName,
    view::{
        ApplyEventView, ApplyView, Page, PlanView, RevisionView,
        render::{self, Tone},
    },
};

/// Between these, a running apply is asked about after a tenth of the time that it has taken.
const FIRST_POLL: Duration = Duration::from_millis(2);
const LONGEST_POLL: Duration = Duration::from_millis(150);
/// An apply that is over sooner shows no bar.
const QUICK: Duration = Duration::from_millis(500);
/// How long the service may be out of reach while an apply is followed.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Apply {
    /// The stack. Its first plan makes it
    #[arg(required_unless_present = "plan")]
    stack: Option<StackName>,
    /// A file, a folder, or - for standard input. Repeat it for more
    #[arg(short = 'f', long = "file", value_name = "PATH", required_unless_present = "plan", value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Apply this stored plan, in place of manifests
    #[arg(long, value_name = "ID", conflicts_with_all = ["files", "namespace", "cluster", "refresh", "revert", "labels"])]
    plan: Option<Id>,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    applying: Applying,
}

#[derive(Args)]
pub struct Rollback {
    stack: StackName,
    /// The revision to go back to [default: the last complete one before the current]
    #[arg(long, value_name = "REVISION")]
    to: Option<u32>,
    /// Only this object, as Kind/namespace/name or Kind/name. Repeat it for more
    #[arg(long = "target", value_name = "OBJECT")]
    targets: Vec<String>,
    /// Label the plan and its revision. Repeat it for more
    #[arg(short, long = "label", value_name = "NAME=VALUE")]
    labels: Vec<String>,
    #[command(flatten)]
    applying: Applying,
}

#[derive(Args)]
pub struct Destroy {
    stack: StackName,
    #[command(flatten)]
    applying: Applying,
}

#[derive(Args)]
struct Applying {
    /// Do not ask. This gives no consent
    #[arg(short, long)]
    yes: bool,
    /// Consents, for all objects or for one: adopt,replace:Job/migrate
    #[arg(long, value_name = "CONSENTS")]
    allow: Vec<String>,
    /// Wait until the objects are ready, and delete only then
    #[arg(long)]
    wait: bool,
    /// For all waiting together [default: 5m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Period>,
}

impl Apply {
    pub async fn run(self, client: &Client, output: Output) -> anyhow::Result<Ending> {
        let mut run = self.applying.begin(client, output, self.files.iter().any(|file| is_stdin(file)))?;
        let Some(id) = self.plan else {
            let stack = self.stack.context("name a stack, or give --plan")?;
            return run.plan_and_apply(self.planning.request(client, &stack, &self.files)?, "yes").await;
        };
        let plan: PlanView = client.view(client.get(&format!("/v1/plans/{id}"))).await?;
        if let Some(stack) = self.stack.filter(|stack| *stack != plan.stack) {
            bail!("the plan {id} is for the stack {}, not {stack}", plan.stack);
        }
        match run.review(&plan, "yes").await? {
            Some(apply) => run.follow(&plan, apply).await,
            None => bail!("nothing was applied, and the plan is still pending"),
        }
    }
}

impl Rollback {
    pub async fn run(self, client: &Client, output: Output) -> anyhow::Result<Ending> {
        let mut run = self.applying.begin(client, output, false)?;
        let revision = match self.to {
            Some(revision) => revision,
            None => previous_revision(client, &self.stack).await?,
        };
        output.say(format!("Rolling {} back to revision {revision}.", self.stack));
        let targets: Vec<_> = self.targets.iter().map(|target| ("target", target)).collect();
        let request = plan::request(client, &self.stack, &self.labels).query(&[("revision", revision)]).query(&targets);
        run.plan_and_apply(request, "yes").await
    }
}

async fn previous_revision(client: &Client, stack: &StackName) -> anyhow::Result<u32> {
    let newest: Page<RevisionView> = client.list(|| client.get(&format!("/v1/stacks/{stack}/revisions")), 1000).await?;
    let previous = newest.items.iter().skip(1).find(|revision| revision.outcome == RevisionOutcome::Complete);
    Ok(previous
        .with_context(|| format!("the stack {stack} has no earlier complete revision to roll back to"))?
        .revision)
}

impl Destroy {
    pub async fn run(self, client: &Client, output: Output) -> anyhow::Result<Ending> {
        let request = plan::request(client, &self.stack, &[]).query(&[("destroy", true)]);
        self.applying.begin(client, output, false)?.plan_and_apply(request, self.stack.as_str()).await
    }
}

struct Run<'c> {
    client: &'c Client,
    output: Output,
    options: Applying,
    /// Absent with `--yes`.
    prompt: Option<Prompt>,
}

impl Applying {
    /// Fails before anything is planned if nobody could be asked.
    fn begin(self, client: &Client, output: Output, stdin_is_taken: bool) -> anyhow::Result<Run<'_>> {
        let prompt = (!self.yes).then(|| Prompt::open(stdin_is_taken)).transpose()?;
        Ok(Run { client, output, options: self, prompt })
    }
}

impl Run<'_> {
    /// `word` is what has to be typed to go on.
    async fn plan_and_apply(&mut self, request: RequestBuilder, word: &str) -> anyhow::Result<Ending> {
        let plan: PlanView = self.client.view(request).await?;
        if let Some(apply) = self.review(&plan, word).await? {
            return self.follow(&plan, apply).await;
        }
        self.client.text(self.client.request(Method::DELETE, &format!("/v1/plans/{}", plan.id))).await?;
        bail!("nothing was applied, and the plan is discarded")
    }

    /// Shows the plan and starts its apply, unless the person declines.
    async fn review(&mut self, plan: &PlanView, word: &str) -> anyhow::Result<Option<Id>> {
        // Of any other plan the service has the last word: its earlier apply, or why there can be none.
        if plan.status == PlanStatus::Pending {
            let lines = render::plan_for_review(plan);
            match self.output.format == Format::Text && self.prompt.is_none() {
                true => self.output.result(plan, |_| lines.into_iter().chain([render::Line::blank()]).collect())?,
                false => self.output.remark(&lines),
            }
            if let Some(prompt) = self.prompt.as_mut().filter(|_| plan.summary.changes() > 0)
                && !prompt.confirms(&format!("Apply this to {} on {}?", plan.stack, plan.cluster), word)?
            {
                return Ok(None);
            }
        }
        let started = self.start(plan.id).await;
        let refusal = started.as_ref().err().and_then(|error| error.downcast_ref::<Refusal>());
        let failure = refusal.map(|refusal| &refusal.0.failure).filter(|failure| failure.code == Code::ConsentRequired);
        let Some((consents, prompt)) =
            failure.map(|failure| Requirement::allow(&failure.requires)).zip(self.prompt.as_mut())
        else {
            return started.map(Some);
        };
        if !prompt.confirms(&format!("It needs your consent to: {consents}."), "yes")? {
            return Ok(None);
        }
        self.options.allow.push(consents);
        self.start(plan.id).await.map(Some)
    }

    async fn start(&self, plan: Id) -> anyhow::Result<Id> {
        let Applying { allow, wait, timeout, .. } = &self.options;
        let request = (self.client.post(&format!("/v1/plans/{plan}/apply")).header("prefer", "respond-async"))
            .query(&[("allow", allow.join(",")), ("wait", wait.to_string())])
            .query(&[("timeout", timeout)]);
        Ok(self.client.view::<ApplyView>(request).await?.id)
    }

    async fn follow(&self, plan: &PlanView, apply: Id) -> anyhow::Result<Ending> {
        let style = ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {elapsed} {wide_msg}")?;
        let bar = ProgressBar::new(plan.summary.changes() as u64).with_style(style);
        let watched = tokio::select! {
            watched = self.watch(apply, &bar) => watched,
            Ok(()) = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
        };
        bar.finish_and_clear();
        if watched.is_err() {
            self.output
                .say(format!("The apply is not cancelled. Follow it again: kubeplan apply --plan {} --yes", plan.id));
            self.output
                .say(format!("Or watch it, and stop it, at {}", self.client.url(&format!("/ui/applies/{apply}"))));
        }
        watched?;
        let apply: ApplyView = self.client.view(self.client.get(&format!("/v1/applies/{apply}"))).await?;
        self.output.result(&apply.into_answer().map_err(Refusal)?, render::apply).map(|()| Ending::Done)
    }

    /// Returns when the apply has ended. Short requests get through any proxy, and survive a restart.
    async fn watch(&self, apply: Id, bar: &ProgressBar) -> anyhow::Result<()> {
        let (began, mut answered) = (Instant::now(), Instant::now());
        let (mut cursor, mut finished, mut latest) = ("0".to_owned(), HashSet::new(), String::new());
        loop {
            let request = self.client.get(&format!("/v1/applies/{apply}/events")).timeout(PATIENCE);
            match self.client.view(request.query(&[("cursor", &*cursor), ("limit", "1000")])).await {
                Ok(Page::<ApplyEventView> { next: None, .. }) => return Ok(()),
                Ok(Page { items, next: Some(next) }) => {
                    (cursor, answered) = (next, Instant::now());
                    finished.extend(
                        items.iter().filter(|event| event.outcome != Outcome::Pending).map(|event| event.object.key()),
                    );
                    latest = items.last().map_or(latest, |event| describe(event, self.options.wait));
                }
                Err(error) if error.is::<Refusal>() || answered.elapsed() > PATIENCE => return Err(error),
                Err(_) => "waiting for the service".clone_into(&mut latest),
            }
            if began.elapsed() > QUICK {
                bar.set_position(finished.len() as u64);
                bar.set_message(latest.clone());
                bar.tick();
            }
            tokio::time::sleep((began.elapsed() / 10).clamp(FIRST_POLL, LONGEST_POLL)).await;
        }
    }
}

fn describe(event: &ApplyEventView, waits: bool) -> String {
    let news = match (&event.message, event.ready) {
        (Some(message), _) => message.clone(),
        (None, Some(true)) => "ready; waiting for the rest".to_owned(),
        (None, _) if waits && event.outcome == Outcome::Done => "done; waiting for readiness".to_owned(),
        (None, _) => event.outcome.to_string(),
    };
    Tone::Plain.at(0, format!("{}: {news}", event.object)).text
}
