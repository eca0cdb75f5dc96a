//! The staleness test before the first write.

use std::collections::HashSet;

use super::stale::Check;
use crate::{
    cluster::{Head, Live, Lookup, Session},
    model::{Action, Code, Consent, Plan, PlanBody, PlanStep, Result, Stack, Staleness, Write},
    object::{ObjectKey, ObjectRef, kinds},
    plan::{Containers, Loss, Losses},
    store::Store,
};

/// Each step's object as the plan saw it.
pub fn as_planned(steps: &[PlanStep]) -> Vec<Option<Live>> {
    steps.iter().map(|step| step.live.as_ref().and_then(Live::stored)).collect()
}

pub fn new_namespaces(steps: &[PlanStep]) -> HashSet<&str> {
    let makes = |step: &&PlanStep| step.object.is(kinds::NAMESPACE) && step.action == Action::Create;
    steps.iter().filter(makes).map(|step| step.object.name.as_str()).collect()
}

/// Each step's object as it is now, unless the plan no longer holds.
pub async fn check(
    session: &Session,
    store: &Store,
    stack: &Stack,
    plan: &Plan,
    body: &PlanBody,
) -> Result<Vec<Option<Live>>> {
    let steps = &body.steps;
    let mut lives = as_planned(steps);
    let unmade = new_namespaces(steps);
    // What goes with a CRD that is replaced is planned as absent, and is still there.
    let replaces_crd = steps.iter().any(|step| step.object.is(kinds::CRD) && step.action == Action::Replace);
    let may_exist = |step: &PlanStep| {
        let is_in_unmade = step.object.namespace.as_deref().is_some_and(|namespace| unmade.contains(namespace));
        step.write.touches_cluster() && !is_in_unmade && !(replaces_crd && step.live.is_none() && step.held.is_some())
    };
    let checked: Vec<_> = steps.iter().zip(&mut lives).filter(|(step, _)| may_exist(step)).collect();
    fn lookup<'l>(step: &'l PlanStep, stack: &'l Stack) -> Lookup<'l> {
        Lookup { object: &step.object, plural: &step.plural, stack: step.held.map(|_| &stack.name) }
    }
    let lookups: Vec<_> = checked.iter().map(|(step, _)| lookup(step, stack)).collect();
    let (cluster, heads) =
        tokio::join!(session.confirm_cluster(plan.cluster_uid.as_deref()), session.read::<Head>(&lookups, steps.len()));
    cluster?;
    let mut moved = Vec::new();
    for ((step, planned), head) in checked.into_iter().zip(heads?) {
        if head?.map(|head| head.resource_version).as_ref() != planned.as_ref().map(|live| &live.head.resource_version)
        {
            moved.push((step, planned));
        }
    }
    let lookups: Vec<_> = moved.iter().map(|(step, _)| lookup(step, stack)).collect();
    let (us, mut changed) = (&stack.name.manager(), Vec::new());
    for ((step, slot), live) in
        moved.into_iter().zip(session.read::<Live>(&lookups, store.inventory(stack).await?.objects.len()).await?)
    {
        let known = std::mem::replace(slot, live?).map(|live| live.body.unpack());
        let check = Check { step, us, sensitive: &stack.settings.sensitive, may_have_written: false };
        changed.extend(check.between(known.as_ref(), slot.as_ref().map(|live| live.body.unpack()).as_ref()));
    }
    changed.extend(changed_hands(store, plan, steps).await?);
    let containers = Containers::new(session, store);
    for step in steps {
        changed.extend(must_stay(&containers, plan, steps, step).await?);
    }
    changed.extend(unforeseen_losses(&containers, body).await?);
    match changed.is_empty() {
        true => Ok(lives),
        false => Err(Code::StalePlan
            .because("The cluster has changed since the plan was made, so nothing was written. Plan again.")
            .with(|failure| failure.changed = changed)),
    }
}

async fn unforeseen_losses(containers: &Containers<'_>, body: &PlanBody) -> Result<Vec<Staleness>> {
    let consented = body.requires.iter().filter(|required| required.consent == Consent::DeleteData);
    let consented: HashSet<_> = consented.filter_map(|required| Some(required.object.as_ref()?.key())).collect();
    let unforeseen = |(index, Loss { message, names }): (usize, Loss)| {
        let step = body.steps.get(index)?;
        let is_foreseen =
            consented.contains(&step.object.key()) && step.loses.as_ref().is_none_or(|known| names.is_subset(known));
        (!is_foreseen)
            .then(|| staleness(&step.object, format!("would now lose data that the plan did not name. {message}")))
    };
    Ok(Losses::new(containers).find(&body.steps).await?.into_iter().filter_map(unforeseen).collect())
}

fn staleness(object: &ObjectRef, message: String) -> Staleness {
    Staleness { object: object.clone(), message, paths: Vec::new() }
}

async fn changed_hands(store: &Store, plan: &Plan, steps: &[PlanStep]) -> Result<Vec<Staleness>> {
    let entering: Vec<_> =
        steps.iter().filter(|step| step.held.is_none()).map(|step| (step.object.key(), step)).collect();
    let holders = store.holders(&plan.cluster, &entering.iter().map(|(key, _)| key).collect::<Vec<_>>()).await?;
    let changed = entering.iter().filter(|(key, step)| holders.get(key) != step.moved_from.as_ref());
    Ok(changed.map(|(_, step)| staleness(&step.object, "has entered or left another stack".to_owned())).collect())
}

/// The release rules again, for a Namespace or a CRD that is about to be deleted.
pub async fn must_stay(
    containers: &Containers<'_>,
    plan: &Plan,
    steps: &[PlanStep],
    step: &PlanStep,
) -> Result<Option<Staleness>> {
    let (Write::Delete | Write::Replace { .. }, Some(live)) = (&step.write, &step.live) else { return Ok(None) };
    let Some(contents) = containers.contents(&step.object, live).await? else { return Ok(None) };
    // Steps are in the order of their keys. What a replaced container held of the stack's is made again.
    let step_of = |key: &ObjectKey| steps.get(steps.binary_search_by_key(key, |step| step.object.key()).ok()?);
    let goes = |key: &ObjectKey| step.action == Action::Replace || step_of(key).is_some_and(PlanStep::is_going);
    let reason = contents.reason_to_stay(&plan.stack, goes);
    Ok(reason.map(|reason| staleness(&step.object, format!("must now stay: {reason}"))))
}
