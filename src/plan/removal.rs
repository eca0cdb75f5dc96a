//! Objects that left the submission: deleted, or released.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Context, Draft, Item, Keys, effects, refusal};
use crate::{
    cluster::{Backoff, CONCURRENCY, ClusterError, Found, Live, Lookup, Mode, Propagation, Resource},
    manifest::{Crd, Document, Flaw, is_protected},
    model::{Action, Consent, Held, PlanStep, Requirement, Result, Verified, WarningCode, Write},
    object::{Mask, Meta, ObjectKey, Packed, Secrecy, kinds},
};

/// A held object that the submission no longer has.
pub(super) struct Leaving<'l> {
    held: &'l Held,
    manifest: Packed,
    live: Found<Live>,
}

impl Context<'_> {
    pub(super) async fn find_leaving(&self, items: &[Item], scope: Option<&Keys>) -> Result<Vec<Leaving<'_>>> {
        let submitted: std::collections::HashSet<_> = items.iter().map(|item| &item.key).collect();
        let leaves = |key: &ObjectKey| !submitted.contains(key) && scope.is_none_or(|scope| scope.contains(key));
        let held: Vec<&Held> =
            self.inventory.objects.iter().filter(|(key, _)| leaves(key)).map(|(_, held)| &**held).collect();
        let lookups: Vec<_> = held.iter().map(|held| Lookup::held(held, &self.stack.name)).collect();
        let lives = self.session.read::<Live>(&lookups, self.inventory.objects.len()).await?;
        let manifests = self.store.bodies(held.iter().map(|held| held.manifest).collect::<Vec<_>>()).await?;
        held.into_iter()
            .zip(lives)
            .map(|(held, live)| Ok(Leaving { held, manifest: manifests.get(&held.manifest)?.clone(), live }))
            .collect()
    }

    pub(super) async fn plan_leaving(
        &self,
        leaving: Vec<Leaving<'_>>,
        items: &[Item],
        is_destroy: bool,
        draft: &mut Draft,
    ) -> Result<()> {
        let mut steps = Vec::new();
        for Leaving { held, manifest, live } in leaving {
            let object = &held.object;
            match (self.holds.iter().find(|hold| hold.names(object)), live) {
                (Some(hold), _) => draft
                    .warnings
                    .push(WarningCode::Held.about(object, format!("{object} is not deleted, {}", hold.describe()))),
                (None, Ok(live)) => {
                    let mut step = leave(held, manifest, live.as_ref(), draft);
                    if step.action == Action::Delete && live.as_ref().is_some_and(|live| self.is_being_taken(live)) {
                        release(&mut step, "another stack is taking it", draft);
                    }
                    steps.push((step, live));
                }
                (None, Err(error)) => {
                    let flaw =
                        Flaw::whole(format!("It left the submission, and the cluster refused to read it: {error}"));
                    draft.findings.extend(Document::stored(object.clone(), manifest).findings([flaw]));
                }
            }
        }
        let goes: Keys = steps.iter().filter(|(step, _)| step.is_going()).map(|(step, _)| step.object.key()).collect();
        for (step, live) in steps.iter_mut().filter(|(step, _)| step.action == Action::Delete) {
            let Some(live) = live else { continue };
            let Some(contents) = self.containers.contents(&step.object, &live.body).await? else {
                continue;
            };
            let reason = submitted_inside(step, live, items)
                .or_else(|| contents.reason_to_stay(&self.stack.name, |key| goes.contains(key)));
            if let Some(reason) = reason {
                release(step, &reason, draft);
            }
        }
        let checks: Vec<_> = steps.into_iter().map(|(step, live)| self.verify_deletion(step, live).boxed()).collect();
        let parts: Vec<Draft> = stream::iter(checks).buffer_unordered(CONCURRENCY).try_collect().await?;
        parts.into_iter().for_each(|part| draft.absorb(part));

        let (deleted, held) =
            (draft.steps.iter().filter(|step| step.action == Action::Delete).count(), self.inventory.objects.len());
        if !is_destroy && (deleted > 5 && deleted * 2 > held || deleted == held && held > 1) {
            let message =
                format!("This deletes {deleted} of the stack's {held} objects. Check that the submission is whole.");
            draft.requires.push(Requirement { consent: Consent::MassDelete, object: None, message });
        }
        Ok(())
    }

    /// A replacement cannot be released as a deletion is, so what would keep its container is an error.
    pub(super) async fn guard_replaced_containers(&self, items: &[Item], draft: &mut Draft) -> Result<()> {
        for step in draft.steps.iter().filter(|step| step.action == Action::Replace) {
            let Some(live) = &step.live else { continue };
            let Some(contents) = self.containers.contents(&step.object, live).await? else { continue };
            let is_free = |key: &ObjectKey| !self.holds.iter().any(|hold| hold.names(&key.at_version("")));
            if let Some(reason) = contents.reason_to_stay(&self.stack.name, is_free)
                && let Some(item) = items.iter().find(|item| *item.object() == step.object)
            {
                let message = format!("This change needs it to be deleted and made again, and {reason}.");
                draft.findings.extend(item.document.findings([Flaw::whole(message)]));
            }
        }
        Ok(())
    }

    async fn verify_deletion(&self, mut step: PlanStep, mut live: Option<Live>) -> Result<Draft> {
        let (mut draft, object) = (Draft::default(), step.object.clone());
        let (target, mut backoff) =
            (self.session.target(&object, &step.plural, &self.us, Mode::DryRun), Backoff::new(self.session.patience));
        while let Some(over) =
            live.take().filter(|live| step.action == Action::Delete && !live.body.unpack().is_terminating())
        {
            match target.delete(&over, Propagation::Background).await {
                Ok(()) => {}
                Err(error) if error.is(409) && backoff.wait().await => {
                    live = self.session.get(&Resource::from(&step), &object).await?
                }
                Err(ClusterError::Refused(refusal)) if refusal.code != 409 && !refusal.is_webhook_failure() => {
                    let mask = Mask::new(&object, &step.secrecy, &self.stack.settings.sensitive);
                    let cause = refusal::describe(&refusal, &over.body.unpack(), &mask, None);
                    let flaw =
                        Flaw::whole(format!("It left the submission, and the cluster refuses to delete it: {cause}"));
                    draft.findings = Document::stored(object.clone(), step.manifest.clone()).findings([flaw]);
                }
                // The webhook that does not answer may be among the first things to go.
                Err(ClusterError::Refused(_) | ClusterError::NotServed) => {
                    step.verified = Verified::None;
                    draft.warnings.push(
                        WarningCode::NotVerified
                            .about(&object, format!("The API server could not check the deletion of {object}.")),
                    );
                }
                Err(error) => return Err(error.into()),
            }
        }
        draft.steps.push(step);
        Ok(draft)
    }
}

fn leave(held: &Held, manifest: Packed, live: Option<&Live>, draft: &mut Draft) -> PlanStep {
    let (object, declared) = (&held.object, manifest.unpack());
    let mut step = PlanStep {
        object: object.clone(),
        plural: held.plural.clone(),
        action: Action::Delete,
        write: Write::Delete,
        wave: Document::stored(object.clone(), manifest.clone()).wave.unwrap_or_default(),
        verified: Verified::Server,
        adopted: false,
        moved_from: None,
        fields: Vec::new(),
        unknown: Vec::new(),
        effects: Vec::new(),
        loses: None,
        secrecy: Secrecy::of(object, &declared),
        manifest,
        basis: Default::default(),
        held: Some(held.snapshot),
        live: live.map(|live| live.body.clone()),
        forecast: None,
    };
    let Some(live) = live else {
        draft.warnings.push(
            WarningCode::AlreadyGone
                .about(object, format!("{object} is already gone. The apply takes it out of the inventory.")),
        );
        return PlanStep { action: Action::Unchanged, write: Write::Forget, ..step };
    };
    if live.head.uid != held.uid {
        release(&mut step, "someone else has made it anew", draft);
    } else if is_protected(|name| {
        live.head.annotations.get(name).cloned().or_else(|| declared.annotation(name).map(str::to_owned))
    }) {
        release(&mut step, "an annotation protects it", draft);
    } else {
        // Where its version is retired, it was read at another, and is deleted at that one.
        let body = live.body.unpack();
        step.object.api_version = body["apiVersion"].as_str().unwrap_or(&object.api_version).to_owned();
        step.effects = effects::of(&step, &body);
    }
    step
}

fn release(step: &mut PlanStep, reason: &str, draft: &mut Draft) {
    (step.action, step.write, step.live, step.effects) = (Action::Release, Write::Forget, None, Vec::new());
    let message = format!("{} is left in place and forgotten, because {reason}.", step.object);
    draft.warnings.push(WarningCode::Released.about(&step.object, message));
}

fn submitted_inside(container: &PlanStep, live: &Live, items: &[Item]) -> Option<String> {
    let crd = container.object.is(kinds::CRD).then(|| Crd(live.body.unpack()));
    let is_inside = |item: &&Item| match &crd {
        Some(crd) => item.object().kind == crd.kind() && item.object().group() == crd.group(),
        None => item.object().namespace.as_ref() == Some(&container.object.name),
    };
    items.iter().find(is_inside).map(|item| format!("it holds {}, which is submitted", item.object()))
}
