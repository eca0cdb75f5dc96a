//! Self-heal: after a stack's delay, applies its current revision to what has drifted.
//!
//! It only creates and updates. An object that drifts again soon after, or cannot be restored, is
//! tried at doubling intervals, and its drift says so.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::Instant;

use crate::{
    drift::Sight,
    model::{Actor, AuditAction, Consent, DriftState, Result, SelfHeal},
    object::{ObjectKey, ObjectRef, StackName},
    service::{ApplyOptions, Manifests, PlanOptions, RevisionChoice, Service},
    store::DriftFilter,
};

const TICK: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
/// After this many tries in a row, someone else is taken to be undoing it.
const CONTESTED: u32 = 3;
/// An object that stays in sync this long, beyond its backoff, starts afresh.
const FORGIVEN: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Patient {
    /// Since when it has had drift that self-heal would undo.
    drifted: Option<Instant>,
    tries: u32,
    last_try: Option<Instant>,
    failure: Option<String>,
}

impl Patient {
    fn delay(&self, heal: &SelfHeal) -> Duration {
        let backoff =
            self.tries.checked_sub(1).map(|doublings| FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(doublings)));
        heal.after.duration() + backoff.unwrap_or_default().min(LONGEST_BACKOFF)
    }

    fn note(&self, heal: &SelfHeal) -> Option<String> {
        let next =
            format!("Self-heal is backing off, and waits {}s before it tries again.", self.delay(heal).as_secs());
        let contested =
            || format!("Another writer has undone self-heal {} times. Stop it, or add an ignore rule.", self.tries);
        self.failure.clone().or_else(|| (self.tries >= CONTESTED).then(contested)).map(|why| format!("{why} {next}"))
    }
}

type Treated = (StackName, Vec<ObjectKey>, Option<String>);

struct Healer {
    service: Arc<Service>,
    patients: HashMap<(StackName, ObjectKey), Patient>,
    busy: HashSet<StackName>,
    treatments: FuturesUnordered<BoxFuture<'static, Treated>>,
}

pub async fn run(service: Arc<Service>) {
    let mut healer =
        Healer { service, patients: HashMap::new(), busy: HashSet::new(), treatments: FuturesUnordered::new() };
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => if let Err(error) = healer.make_rounds().await {
                tracing::warn!(%error, "self-heal could not look at drift");
            },
            Some((stack, keys, failure)) = healer.treatments.next() => {
                for key in keys {
                    let patient = healer.patients.entry((stack.clone(), key)).or_default();
                    *patient = Patient { drifted: None, tries: patient.tries + 1, last_try: Some(Instant::now()), failure: failure.clone() };
                }
                healer.busy.remove(&stack);
            }
        }
    }
}

impl Healer {
    async fn make_rounds(&mut self) -> Result<()> {
        let (store, mut notes, mut ailing) = (self.service.store.clone(), HashMap::new(), HashSet::new());
        for stack in store.drifted_stacks_that_heal().await? {
            let Some(heal) = stack.settings.self_heal.clone() else { continue };
            let (holds, mut due) = (store.holds(Some(&stack.name)).await?, Vec::new());
            for open in store.open_drift(&DriftFilter::stack(&stack.name), None).await? {
                let is_curable =
                    open.drift.is_declared() && matches!(open.drift.state, DriftState::Modified | DriftState::Deleted);
                if !is_curable || holds.iter().any(|hold| hold.covers(&open.drift.object)) {
                    continue;
                }
                let id = (stack.name.clone(), open.drift.object.key());
                let patient = self.patients.entry(id.clone()).or_default();
                let is_news = patient.drifted.is_none() && patient.note(&heal).is_some();
                if patient.drifted.get_or_insert_with(Instant::now).elapsed() >= patient.delay(&heal) {
                    due.push((patient.failure.is_some(), open.drift.object.clone()));
                }
                if let Some(note) = patient.note(&heal) {
                    if is_news {
                        let actor = Actor { name: heal.token.to_string(), via: Some(SelfHeal::VIA.to_owned()) };
                        store
                            .record(
                                AuditAction::SelfHealBackedOff
                                    .by(&actor, Some(&stack.name), &open.drift.object)
                                    .saying(&note),
                            )
                            .await?;
                    }
                    notes.insert(id.clone(), note);
                }
                ailing.insert(id);
            }
            // What failed is tried alone, so that it holds up no other object.
            due.sort_by_key(|(has_failed, _)| *has_failed);
            due.truncate(due.iter().filter(|(has_failed, _)| !has_failed).count().max(1));
            if !due.is_empty()
                && self.service.monitor.sight(&stack) == Sight::Clear
                && self.busy.insert(stack.name.clone())
            {
                let treatment = tokio::spawn(treat(
                    self.service.clone(),
                    stack.name.clone(),
                    heal,
                    due.into_iter().map(|(_, object)| object).collect(),
                ));
                self.treatments
                    .push(treatment.map(|treated| treated.unwrap_or((stack.name, Vec::new(), None))).boxed());
            }
        }
        self.patients.retain(|id, patient| {
            patient.drifted.take_if(|_| !ailing.contains(id));
            ailing.contains(id) || patient.last_try.is_some_and(|last| last.elapsed() < FORGIVEN)
        });
        *self.service.heal_notes.lock() = notes;
        Ok(())
    }
}

async fn treat(service: Arc<Service>, stack: StackName, heal: SelfHeal, objects: Vec<ObjectRef>) -> Treated {
    let target = |object: &ObjectRef| {
        format!("{}.{}/{}/{}", object.kind, object.group(), object.namespace.as_deref().unwrap_or(""), object.name)
    };
    let manifests =
        Manifests::Revision { revision: RevisionChoice::Current, targets: objects.iter().map(target).collect() };
    let options = ApplyOptions { allow: vec![Consent::Overwrite.into()], heals: true, ..ApplyOptions::default() };
    let applied = async {
        let caller = service.auth.named(&heal.token, SelfHeal::VIA).await?;
        let following = service.plan_and_apply(&caller, &stack, manifests, PlanOptions::default(), options).await?;
        Result::<_>::Ok(following.ended().await.error.map(|failure| failure.detail))
    };
    let failure = applied.await.unwrap_or_else(|error| Some(error.to_string()));
    (stack, objects.iter().map(ObjectRef::key).collect(), failure)
}
