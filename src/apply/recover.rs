//! Finding out, by reading the cluster, what an apply did whose answers were lost.

use std::collections::HashMap;

use serde_json::Value;

use super::ledger::Ledger;
use crate::{
    cluster::{Live, Lookup, Mode, Resource, Session},
    manifest::keep_live,
    model::{Inventory, Outcome, PlanStep, PlannedField, Progress, Result, Write},
    object::{Managers, Meta, Op, Packed, Path, Shape, StackName, diff},
    store::Store,
};

/// What a step's object shows of it.
enum Trace {
    None,
    Written,
    Deleted,
    /// The old object of a replacement is gone, and the new one is not there.
    HalfReplaced,
}

fn trace(step: &PlanStep, live: Option<&Value>, us: &str) -> Trace {
    let planned = step.live.as_ref().map(|live| live.unpack());
    let is_same = |live: &Value| planned.as_ref().is_some_and(|planned| planned.uid() == live.uid());
    let managers = live.map(Managers::of).unwrap_or_default();
    match (&step.write, live) {
        (Write::Delete, live) if live.is_none_or(|live| !is_same(live) || live.is_terminating()) => Trace::Deleted,
        (Write::Replace { .. }, None) => Trace::HalfReplaced,
        (Write::Create { .. } | Write::Replace { .. }, Some(live)) if !is_same(live) && managers.has(us) => {
            Trace::Written
        }
        (Write::Apply { .. } | Write::Update { .. }, Some(live)) if is_same(live) && managers.has(us) => {
            // A write is atomic, so one of its changes shows that all were made.
            let forecast = step.forecast.as_ref().map(Packed::unpack);
            let shows = |field: &PlannedField| {
                let path = field.change.path.stable_prefix();
                let is_by_key = path == field.change.path && field.change.op != Op::Reorder;
                let wanted = if is_by_key {
                    field.change.after.as_ref()
                } else {
                    forecast.as_ref().and_then(|forecast| path.get(forecast))
                };
                !field.known_after_apply && path.get(live) == wanted
            };
            let was_ours = planned.as_ref().is_some_and(|planned| Managers::of(planned).has(us));
            let ownership = |object: &Value| Managers::of(object).fields(|manager| manager.name == us);
            let took_more = planned
                .as_ref()
                .is_some_and(|planned| !ownership(live).without(&ownership(planned)).children.is_empty());
            let is_mid_update = managers.0.iter().any(|manager| manager.name == us && !manager.applies);
            let is_reset = matches!(step.write, Write::Update { .. }) && step.fields.is_empty();
            if !was_ours || took_more || is_mid_update || is_reset || step.fields.iter().any(shows) {
                Trace::Written
            } else {
                Trace::None
            }
        }
        _ => Trace::None,
    }
}

/// Enters in `ledger` and `progress` whichever of these steps turn out to have been carried out.
/// Says whether all of them could be read.
pub async fn inspect(
    session: &Session,
    store: &Store,
    stack: &StackName,
    inventory: &Inventory,
    steps: &[(usize, &PlanStep)],
    ledger: &mut Ledger,
    progress: &mut Progress,
) -> Result<bool> {
    // An object that a later apply has recorded is no longer this one's to record.
    let is_open = |step: &PlanStep| {
        step.write.touches_cluster() && inventory.objects.get(&step.object.key()).map(|held| held.snapshot) == step.held
    };
    let steps: Vec<_> = steps.iter().filter(|(_, step)| is_open(step)).collect();
    let keys: Vec<_> = steps.iter().map(|(_, step)| step.object.key()).collect();
    let holders = store.holders(&session.cluster.name, &keys.iter().collect::<Vec<_>>()).await?;
    let (us, mut lives) = (stack.manager(), read(session, stack, &steps).await?);
    let is_whole = lives.len() == steps.len();
    for ((index, step), key) in steps.iter().zip(&keys) {
        let Some(live) = lives.remove(index) else { continue };
        let is_taken =
            holders.get(key).is_some_and(|holder| holder != stack && Some(holder) != step.moved_from.as_ref());
        let (outcome, message) = match (trace(step, live.as_ref().map(|live| live.body.unpack()).as_ref(), &us), live) {
            (Trace::Written, Some(live)) if !is_taken => {
                ledger.add(store, step, as_written(session, step, &us, live).await, false);
                (Outcome::Done, None)
            }
            (Trace::Deleted, _) => {
                ledger.remove(step);
                (Outcome::Done, None)
            }
            (Trace::HalfReplaced, _) => {
                ledger.remove(step);
                let earlier =
                    progress.results.get(*index).and_then(|result| result.message.as_deref()).unwrap_or_default();
                (
                    Outcome::Failed,
                    Some(
                        format!("The old object was deleted, and the new one was not made. {earlier}")
                            .trim_end()
                            .to_owned(),
                    ),
                )
            }
            _ => continue,
        };
        progress
            .report(*index, |result| (result.outcome, result.message) = (outcome, message.or(result.message.take())));
    }
    Ok(is_whole)
}

/// The steps' objects by their place in the plan. A kind that cannot be read is left out, so that
/// it does not lock the stack, unless the whole cluster is down.
async fn read(
    session: &Session,
    stack: &StackName,
    steps: &[&(usize, &PlanStep)],
) -> Result<HashMap<usize, Option<Live>>> {
    let mut by_kind: HashMap<Resource, (Vec<usize>, Vec<Lookup<'_>>)> = HashMap::new();
    for (index, step) in steps {
        let (indices, lookups) = by_kind.entry(Resource::from(*step)).or_default();
        indices.push(*index);
        lookups.push(Lookup { object: &step.object, plural: &step.plural, stack: Some(stack) });
    }
    let mut lives = HashMap::new();
    for (resource, (indices, lookups)) in by_kind {
        match session.read::<Live>(&lookups, 0).await {
            Ok(found) => {
                lives.extend(indices.into_iter().zip(found).filter_map(|(index, live)| Some((index, live.ok()?))))
            }
            Err(error) => {
                session.cluster_uid().await?;
                tracing::warn!(%stack, kind = resource.kind, %error, "writes of an earlier apply cannot be checked");
            }
        }
    }
    Ok(lives)
}

/// The object as the write left it. Someone may have edited it since, and that must show as drift,
/// so the server is asked what the same write would make of it now.
async fn as_written(session: &Session, step: &PlanStep, us: &str, live: Live) -> Live {
    let (Some(mut request), body) = (step.write.request().map(Packed::unpack), live.body.unpack()) else { return live };
    keep_live(&mut request, step.write.kept(), &body);
    let Ok(again) = session.target(&step.object, &step.plural, us, Mode::DryRun).apply(request, Some(&live.head)).await
    else {
        return live;
    };
    let mut restored = again.object.body.unpack();
    if diff(&body, &restored, &Shape::unknown()).is_empty() {
        return live;
    }
    // No object has this version, so the monitor will compare and not take the two for equal.
    Path::fields(&["metadata", "resourceVersion"]).set(&mut restored, "0".into());
    Live::stored(&Packed::of(&restored)).unwrap_or(live)
}
