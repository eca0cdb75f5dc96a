//! One plan, from its request to its record.

use std::sync::Arc;

use serde_json::json;

use super::{Context, Draft, Item, Losses, Source, some_of};
use crate::{
    cluster::Session,
    drift::Monitor,
    manifest::Finding,
    model::{
        Action, Actor, Code, Digest, Id, Labels, Period, Plan, PlanBody, PlanStep, Result, Settings, Stack, Summary,
        Time, Warning, WarningCode,
    },
    object::{ClusterName, ManagerList, StackName, kinds},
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
        let (store, is_destroy) = (&*self.store, matches!(source, Source::Destroy));
        let namespace = namespace.or_else(|| stack.namespace.clone());
        let draft = async {
            let (inventory, holds, mut writing) =
                tokio::try_join!(store.inventory(stack), store.holds(Some(&stack.name)), store.stacks_in_doubt())?;
            writing.retain(|other| *other != stack.name);
            let (submission, scope) = source.load(store, stack, &inventory).await?;
            let (policy, us, discovery) = (&self.policy, stack.name.manager(), session.discovery().await?);
            let mut context = Context {
                store,
                policy,
                session,
                stack,
                us,
                inventory,
                holds,
                writing,
                discovery,
                refresh,
                revert,
                reachable,
            };
            let mut draft = Draft { findings: submission.findings, ..Draft::default() };
            note_skipped_files(&submission.skipped_files, &mut draft);
            let items =
                context.resolve(submission.documents, namespace.as_deref().unwrap_or("default"), &mut draft).await?;
            if items.is_empty() && draft.findings.is_empty() && !draft.warnings.is_empty() {
                return Err(
                    Finding::general(None, "The submission holds nothing but Helm hooks that are skipped.").into()
                );
            }
            let seen = context.look(&self.monitor, &items, &mut draft).await?;
            context.plan_submitted(seen, &mut draft).await?;
            // A submission with errors is not whole, so what it lacks means nothing.
            if draft.findings.is_empty() {
                let leaving = context.find_leaving(&items, scope.as_ref()).await?;
                context.plan_leaving(leaving, &items, is_destroy, &mut draft).await?;
            }
            refuse_if_flawed(&mut draft)?;
            Losses { session, store }.require_consent(&mut draft).await?;
            draft.warnings.extend(context.holds.iter().filter(|hold| hold.object.is_none()).map(|hold| Warning {
                code: WarningCode::Held,
                object: None,
                message: format!("Nothing can be applied while the stack is {}", hold.describe()),
            }));
            Ok((finish(draft, &items), items.len(), scope.is_none()))
        };
        // Another cluster under the same name explains any other error.
        let (cluster_uid, draft) = tokio::join!(session.confirm_cluster(stack.cluster_uid.as_deref()), draft);
        let (cluster_uid, (body, submitted, whole)): (_, (PlanBody, usize, bool)) =
            (cluster_uid?, (draft as Result<_>)?);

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

fn note_skipped_files(files: &[String], draft: &mut Draft) {
    if !files.is_empty() {
        let message = format!("These files hold no manifests, and were passed over: {}.", some_of(files));
        draft.warnings.push(Warning { code: WarningCode::FileSkipped, object: None, message });
    }
}

fn refuse_if_flawed(draft: &mut Draft) -> Result<()> {
    if !draft.terminating.is_empty() {
        let names = some_of(&draft.terminating);
        return Err(Code::Terminating.because(format!(
            "Being deleted: {names}. Plan again when that has finished; a finalizer may be holding it up."
        )));
    }
    match draft.findings.is_empty() {
        true => Ok(()),
        false => Err(Finding::report(std::mem::take(&mut draft.findings))),
    }
}

fn finish(draft: Draft, items: &[Item]) -> PlanBody {
    let Draft { mut steps, mut requires, mut warnings, .. } = draft;
    // Whatever is in an early wave needs its Namespace and its CRD by then.
    let first_wave =
        steps.iter().filter(|step| step.write.request().is_some()).map(|step| step.wave).min().unwrap_or_default();
    for item in items
        .iter()
        .filter(|item| item.object().is_any(&[kinds::NAMESPACE, kinds::CRD]) && item.document.wave.is_none())
    {
        if let Some(step) = steps.iter_mut().find(|step| step.object == *item.object()) {
            step.wave = step.wave.min(first_wave);
        }
    }
    steps.sort_by_cached_key(|step| step.object.key());
    requires.sort_by_cached_key(|requirement| {
        (requirement.consent, requirement.object.as_ref().map(|object| object.key()))
    });
    warnings
        .sort_by_cached_key(|warning| (warning.object.as_ref().map(|object| object.key()), warning.message.clone()));
    warnings.dedup_by(|a, b| a.message == b.message);
    let last_wave = steps.iter().filter(|step| step.write.request().is_some()).map(|step| step.wave).max();
    let waves = items.iter().map(|item| (item, item.document.wave.unwrap_or_default()));
    let is_earlier = |(item, wave): &(&Item, _)| {
        Some(*wave) < last_wave && steps.binary_search_by_key(&item.key, |step| step.object.key()).is_err()
    };
    let earlier = waves.filter(is_earlier).map(|(item, wave)| (item.object().clone(), wave)).collect();
    PlanBody { steps, requires, warnings, earlier }
}
