//! One plan, from its request to its record.

use std::sync::Arc;

use serde_json::json;

use super::{Containers, Context, Draft, Losses, Source};
use crate::{
    cluster::Session,
    drift::Monitor,
    manifest::Finding,
    model::{
        Action, Actor, Digest, Id, Labels, Period, Plan, PlanBody, PlanStep, Result, Settings, Stack, Summary, Time,
        Warning, WarningCode,
    },
    object::{ClusterName, DEFAULT_NAMESPACE, ManagerList, StackName},
    store::Store,
};

/// What the service's configuration says about planning.
#[derive(Clone)]
pub struct Policy {
    pub stand_in_namespace: String,
    pub by_hand: ManagerList,
    pub deployers: ManagerList,
    /// How long a plan can be applied.
    pub lifetime: Period,
}

pub struct Planner {
    pub store: Arc<Store>,
    pub monitor: Arc<Monitor>,
    pub policy: Policy,
}

pub struct Request {
    pub source: Source,
    /// For objects that name none, in place of the one that the stack remembers.
    pub namespace: Option<String>,
    /// Dry-run every object, even one that would be skipped.
    pub refresh: bool,
    /// Remove what was added by hand.
    pub revert: bool,
    pub labels: Labels,
    pub author: Actor,
}

impl Planner {
    /// `reachable` says which other stacks the caller may take objects from.
    pub async fn plan(
        &self,
        session: &Session,
        stack: &Stack,
        request: Request,
        reachable: &(dyn Fn(&StackName) -> bool + Sync),
    ) -> Result<(Plan, PlanBody)> {
        let Request { source, namespace, refresh, revert, labels, author } = request;
        let (store, namespace) = (&*self.store, namespace.or_else(|| stack.namespace.clone()));
        let drafted = async {
            let (inventory, holds, mut writing) =
                tokio::try_join!(store.inventory(stack), store.holds(Some(&stack.name)), store.stacks_in_doubt())?;
            writing.retain(|other| *other != stack.name);
            let context = Context {
                store,
                policy: &self.policy,
                session,
                stack,
                us: stack.name.manager(),
                inventory,
                holds,
                writing,
                discovery: session.discovery().await?,
                containers: Containers::new(session, store),
                refresh,
                revert,
                reachable,
            };
            context.draft(&self.monitor, source, namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)).await
        };
        // Another cluster under the same name explains any other error.
        let (drafted, cluster_uid) =
            tokio::join!(biased; drafted, session.confirm_cluster(stack.cluster_uid.as_deref()));
        let (cluster_uid, Drafted { body, submitted, whole }) = (cluster_uid?, drafted?);

        let mut summary = Summary::of(body.steps.iter().map(|step| step.action));
        summary.unchanged = submitted - summary.create - summary.update - summary.replace;
        let (cluster, created_at) = (session.cluster.name.clone(), Time::now());
        let plan = Plan {
            id: Id::generate(),
            stack: stack.name.clone(),
            digest: self.digest(&stack.name, &cluster, &body.steps),
            cluster,
            cluster_uid,
            namespace,
            base_revision: stack.revision,
            rules: self.rules_digest(&stack.settings),
            labels,
            created_at,
            expires_at: created_at.plus(self.policy.lifetime),
            author,
            summary,
            whole,
        };
        Ok((plan, body))
    }

    pub fn rules_digest(&self, settings: &Settings) -> Digest {
        self.store.digest(json!(settings.ignore).to_string().as_bytes())
    }

    /// Equal for two plans exactly when they show the same changes.
    fn digest(&self, stack: &StackName, cluster: &ClusterName, steps: &[PlanStep]) -> Digest {
        let mut text = format!("{stack} {cluster}\n");
        for step in steps.iter().filter(|step| step.action != Action::Unchanged) {
            let changes: Vec<_> = step.fields.iter().map(|field| &field.change).collect();
            let made_anew = matches!(step.action, Action::Create | Action::Replace)
                .then(|| self.store.digest(step.manifest.text().as_bytes()));
            let effects: Vec<_> = step.effects.iter().map(|effect| &effect.message).collect();
            text += &json!([step.object, step.action, step.adopted, step.moved_from, made_anew, changes, effects])
                .to_string();
        }
        self.store.digest(text.as_bytes())
    }
}

struct Drafted {
    body: PlanBody,
    /// How many objects the submission has.
    submitted: usize,
    whole: bool,
}

impl Context<'_> {
    async fn draft(mut self, monitor: &Monitor, source: Source, namespace: &str) -> Result<Drafted> {
        let is_destroy = matches!(source, Source::Destroy);
        let (submission, scope) = source.load(self.store, self.stack, &self.inventory).await?;
        let mut draft = Draft { findings: submission.findings, ..Draft::default() };
        draft.warn_of_skipped_files(&submission.skipped_files);
        let items = self.resolve(submission.documents, namespace, &mut draft).await?;
        if items.is_empty() && draft.findings.is_empty() && !draft.warnings.is_empty() {
            return Err(Finding::general(None, "The submission holds nothing but Helm hooks that are skipped.").into());
        }
        self.warn_of_slips(&items, &mut draft);
        let seen = self.survey(monitor, &items, &mut draft).await?;
        self.plan_submitted(seen, &mut draft).await?;
        self.guard_replaced_containers(&items, &mut draft).await?;
        // A submission with errors is not whole, so what it lacks means nothing.
        if draft.findings.is_empty() {
            let leaving = self.find_leaving(&items, scope.as_ref()).await?;
            self.plan_leaving(leaving, &items, is_destroy, &mut draft).await?;
        }
        draft.refuse_if_flawed()?;
        Losses::new(&self.containers).require_consent(&mut draft).await?;
        draft.warnings.extend(self.holds.iter().filter(|hold| hold.object.is_none()).map(|hold| Warning {
            code: WarningCode::Held,
            object: None,
            message: format!("Nothing can be applied while the stack is {}", hold.describe()),
        }));
        Ok(Drafted { body: draft.finish(&items), submitted: items.len(), whole: scope.is_none() })
    }
}
