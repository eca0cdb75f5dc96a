//! Executing a plan: wave by wave, tier by tier, and concurrently within a tier.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    Run,
    ledger::{Ledger, deviations},
    order::{self, Tier},
    preflight,
    readiness::takes_time,
    wait::{Awaited, Waiter},
    write::{Failure, Writer, describe_staleness},
};
use crate::{
    cluster::{Backoff, CONCURRENCY, Head, Live, Lookup, Session},
    drift::Pause,
    model::{Action, Hold, Inventory, ObjectResult, Outcome, Plan, PlanBody, PlanStep, Stack, Wave, Write},
    object::{ObjectRef, kinds},
    plan::Containers,
    store::Store,
};

/// How long new CRDs are given to be served, whether or not the apply waits.
const ESTABLISHING: Duration = Duration::from_secs(10);

/// What has been written is handed to the monitor when nothing more has been for one `LULL`, or at the
/// latest after `LONGEST_PAUSE`. A quick apply hands it over only once, at its end.
const LULL: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Execution<'e> {
    pub store: &'e Store,
    pub session: &'e Session,
    pub stack: &'e Stack,
    pub inventory: &'e Inventory,
    pub holds: &'e [Hold],
    pub plan: &'e Plan,
    pub body: &'e PlanBody,
    /// Each step's object before its write.
    pub lives: &'e [Option<Live>],
    pub pause: Pause,
    pub run: &'e Run,
    pub wait: bool,
    /// For all waiting together.
    pub deadline: Instant,
    pub ledger: Mutex<Ledger>,
    /// Steps that failed, and may have written all the same.
    pub in_doubt: Mutex<Vec<usize>>,
}

/// Why an apply did not get to its end.
pub enum Halt {
    Failed(String),
    Cancelled,
}

type Numbered<'s> = (usize, &'s PlanStep);

fn grouped<'s, K: Ord>(
    steps: impl Iterator<Item = Numbered<'s>>,
    key: impl Fn(&PlanStep) -> K,
) -> BTreeMap<K, Vec<Numbered<'s>>> {
    let mut groups: BTreeMap<K, Vec<_>> = BTreeMap::new();
    steps.for_each(|numbered| groups.entry(key(numbered.1)).or_default().push(numbered));
    groups
}

impl Execution<'_> {
    pub async fn run(&self) -> Result<(), Halt> {
        let ended = CancellationToken::new();
        let steps = self.carry_out_all().inspect(|_| ended.cancel());
        tokio::join!(steps, self.keep_drift_current(&ended)).0
    }

    /// An apply may wait for hours, and an edit in that time must show.
    async fn keep_drift_current(&self, ended: &CancellationToken) {
        // These are another stack's until the apply is recorded.
        let moving = self.body.steps.iter().filter(|step| step.moved_from.is_some());
        let moving: HashSet<_> = moving.map(|step| step.object.key()).collect();
        let (mut count, mut lifted_at) = (0, Instant::now());
        while ended.run_until_cancelled(tokio::time::sleep(LULL)).await.is_some() {
            let earlier = std::mem::replace(&mut count, self.ledger.lock().written.len());
            if count != earlier && lifted_at.elapsed() < LONGEST_PAUSE {
                continue;
            }
            let written: Vec<_> =
                self.ledger.lock().written.extract_if(.., |written| !moving.contains(&written.key)).collect();
            lifted_at = Instant::now();
            if !written.is_empty()
                && let Err(error) = self.pause.lift(written).await
            {
                tracing::warn!(%error, "drift could not be brought up to date during an apply");
            }
        }
    }

    async fn carry_out_all(&self) -> Result<(), Halt> {
        let is_removal = |(_, step): &Numbered<'_>| matches!(step.write, Write::Delete | Write::Forget);
        let (removals, writes): (Vec<_>, Vec<_>) = self.body.steps.iter().enumerate().partition(is_removal);
        let waves: BTreeSet<Wave> =
            writes.iter().map(|(_, step)| step.wave).chain(self.body.earlier.iter().map(|(_, wave)| *wave)).collect();
        for wave in &waves {
            let in_wave = writes.iter().copied().filter(|(_, step)| step.wave == *wave);
            for (tier, steps) in grouped(in_wave.clone(), order::for_writing) {
                self.carry_out(&steps).await?;
                if tier == Tier::Containers {
                    self.let_crds_establish(&steps).await;
                }
            }
            if waves.last() != Some(wave) {
                let standing =
                    self.body.earlier.iter().filter(|(_, earlier)| earlier == wave).map(|(object, _)| object);
                self.await_ready(in_wave, standing).await?;
            }
        }
        if self.wait {
            // Unchanged objects count too, or applying again would turn a timeout into a success.
            let planned: HashSet<_> = self.body.steps.iter().map(|step| step.object.key()).collect();
            let standing = self
                .inventory
                .objects
                .iter()
                .filter(|(key, _)| self.plan.whole && !planned.contains(key))
                .map(|(_, held)| &held.object);
            self.await_ready(writes.iter().copied().filter(|(_, step)| Some(&step.wave) == waves.last()), standing)
                .await?;
        }
        let is_container = |step: &PlanStep| order::for_deleting(step) == Tier::Containers;
        for steps in
            grouped(removals.into_iter(), |step| (is_container(step), Reverse((step.wave, order::for_deleting(step)))))
                .values()
        {
            self.carry_out(steps).await?;
            if self.wait {
                self.await_gone(steps).await?;
            }
        }
        Ok(())
    }

    /// A failure lets the rest of its tier go on, unless the cluster is down.
    async fn carry_out(&self, steps: &[Numbered<'_>]) -> Result<(), Halt> {
        // A hold may have been placed since the apply began.
        let holds = self.store.holds(Some(&self.stack.name)).await.map_err(|error| Halt::Failed(error.to_string()))?;
        if let Some((hold, step)) =
            holds.iter().find_map(|hold| Some((hold, steps.iter().find(|(_, step)| hold.covers(&step.object))?.1)))
        {
            return Err(Halt::Failed(format!("{} is now {}.", step.object, hold.describe())));
        }
        self.pause.extend(
            steps.iter().filter(|(_, step)| step.write.touches_cluster()).map(|(_, step)| step.object.key()).collect(),
        );
        let (us, new_namespaces, stop) =
            (self.stack.name.manager(), preflight::new_namespaces(&self.body.steps), self.run.cancelled.child_token());
        let work: Vec<_> = steps
            .iter()
            .map(|(index, step)| self.carry_out_one(*index, step, &us, &new_namespaces, &stop).boxed())
            .collect();
        let failures: Vec<String> =
            stream::iter(work).buffer_unordered(CONCURRENCY).filter_map(std::future::ready).collect().await;
        match failures.as_slice() {
            [] if self.run.cancelled.is_cancelled() => Err(Halt::Cancelled),
            [] => Ok(()),
            [only] => Err(Halt::Failed(only.clone())),
            [first, more @ ..] => Err(Halt::Failed(format!("{first} (and {} more failed)", more.len()))),
        }
    }

    /// Returns what went wrong, if anything did.
    async fn carry_out_one(
        &self,
        index: usize,
        step: &PlanStep,
        us: &str,
        new_namespaces: &HashSet<&str>,
        stop: &CancellationToken,
    ) -> Option<String> {
        if stop.is_cancelled() {
            return None;
        }
        let before = self.lives.get(index).cloned().flatten();
        let writer = Writer {
            session: self.session,
            us,
            sensitive: &self.stack.settings.sensitive,
            step,
            is_in_new_namespace: step
                .object
                .namespace
                .as_deref()
                .is_some_and(|namespace| new_namespaces.contains(namespace)),
            timeout: self.deadline.saturating_duration_since(Instant::now()).max(self.session.patience),
        };
        let written = async {
            let refuse = |message| Failure { message, in_doubt: false, is_outage: false };
            match preflight::must_stay(&Containers::new(self.session, self.store), self.plan, &self.body.steps, step)
                .await
            {
                Ok(None) if step.write.touches_cluster() => writer.write(before.clone()).await,
                Ok(None) => Ok(None),
                Ok(Some(staleness)) => Err(refuse(describe_staleness(&staleness))),
                Err(error) => Err(refuse(error.to_string())),
            }
        };
        // A write that is in flight gets a moment to answer. One that is cut short is settled by reading.
        let cut_short = self.run.cancelled.cancelled().then(|()| tokio::time::sleep(Duration::from_secs(2)));
        let written = tokio::select! {
            written = written => written,
            () = cut_short => {
                self.in_doubt.lock().push(index);
                return None;
            }
        };
        match written {
            Ok(stored) => {
                let deviations = stored
                    .as_ref()
                    .map(|stored| deviations(step, before.as_ref().map(|live| &live.body), &stored.body));
                match (stored, &step.write) {
                    (Some(stored), _) => self.ledger.lock().add(self.store, step, stored, true),
                    (None, Write::Record) => self.ledger.lock().rebase(step, self.inventory),
                    (None, _) => self.ledger.lock().remove(step),
                }
                self.run.report(index, |result| {
                    (result.outcome, result.deviations) = (Outcome::Done, deviations.unwrap_or_default())
                });
                None
            }
            Err(Failure { message, in_doubt, is_outage }) => {
                self.in_doubt.lock().extend(in_doubt.then_some(index));
                if is_outage {
                    stop.cancel();
                }
                self.run.report(index, |result| (result.outcome, result.message) = (Outcome::Failed, Some(message)));
                Some(format!("{} could not be written.", step.object))
            }
        }
    }

    async fn let_crds_establish(&self, steps: &[Numbered<'_>]) {
        let is_new_crd = |(_, step): &&Numbered<'_>| {
            step.object.is(kinds::CRD) && matches!(step.action, Action::Create | Action::Replace)
        };
        let crds: Vec<_> = steps
            .iter()
            .filter(is_new_crd)
            .map(|(_, step)| Awaited { object: &step.object, plural: &step.plural, result: None })
            .collect();
        // One that is not served by then makes the writes of its objects fail, with the reason.
        let _ = tokio::time::timeout(ESTABLISHING, Waiter::new(self.session, self.stack, &crds, &|_| {}).wait()).await;
    }

    async fn await_ready<'a>(
        &'a self,
        written: impl Iterator<Item = Numbered<'a>>,
        standing: impl Iterator<Item = &'a ObjectRef>,
    ) -> Result<(), Halt> {
        let written =
            written.map(|(index, step)| Awaited { object: &step.object, plural: &step.plural, result: Some(index) });
        let standing = standing.filter(|object| !self.holds.iter().any(|hold| hold.names(object)));
        let standing = standing.filter_map(|object| {
            Some(Awaited { object, plural: &self.inventory.objects.get(&object.key())?.plural, result: None })
        });
        let awaited: Vec<_> = written
            .chain(standing)
            .filter(|awaited| takes_time(awaited.object, awaited.plural, &self.stack.settings.wait_for))
            .collect();
        let on_ready = |awaited: &Awaited<'_>| {
            awaited.result.into_iter().for_each(|index| self.run.report(index, |result| result.ready = Some(true)))
        };
        let waiter = Waiter::new(self.session, self.stack, &awaited, &on_ready);
        let is_late = tokio::select! {
            () = waiter.wait() => false,
            () = tokio::time::sleep_until(self.deadline.max(Instant::now() + Duration::from_secs(1))) => true,
            () = self.run.cancelled.cancelled() => return Err(Halt::Cancelled),
        };
        let unready = waiter.unready().await;
        let Some((first, _)) = unready.first() else { return Ok(()) };
        let summary = format!(
            "{} {}; its result says why.",
            first.object,
            if is_late { "was not ready in time" } else { "will not become ready" }
        );
        for (awaited, message) in unready {
            let index = awaited.result.unwrap_or_else(|| self.add_result(awaited.object));
            self.run.report(index, |result| (result.ready, result.message) = (Some(false), Some(message)));
        }
        Err(Halt::Failed(summary))
    }

    fn add_result(&self, object: &ObjectRef) -> usize {
        let (ready, message, deviations, secrecy) = Default::default();
        let result = ObjectResult {
            object: object.clone(),
            action: Action::Unchanged,
            outcome: Outcome::Done,
            ready,
            message,
            deviations,
            secrecy,
        };
        self.run.update(|_, progress| progress.results.push(result));
        self.run.read(|_, progress| progress.results.len() - 1)
    }

    async fn await_gone(&self, steps: &[Numbered<'_>]) -> Result<(), Halt> {
        let mut left: Vec<_> = steps.iter().filter(|(_, step)| matches!(step.write, Write::Delete)).collect();
        let mut backoff = Backoff::new(self.deadline.saturating_duration_since(Instant::now()));
        loop {
            let lookups: Vec<_> = left
                .iter()
                .map(|(_, step)| Lookup { object: &step.object, plural: &step.plural, stack: None })
                .collect();
            if let Ok(found) = self.session.read::<Head>(&lookups, 0).await {
                let is_old = |index: usize, head: &Head| {
                    self.lives.get(index).and_then(Option::as_ref).is_some_and(|old| old.head.uid == head.uid)
                };
                let remaining = left
                    .into_iter()
                    .zip(found)
                    .filter(|((index, _), found)| matches!(found, Ok(Some(head)) if is_old(*index, head)));
                left = remaining.map(|(step, _)| step).collect();
            }
            let Some((index, step)) = left.first() else { return Ok(()) };
            if !self.run.cancelled.run_until_cancelled(backoff.wait()).await.ok_or(Halt::Cancelled)? {
                self.run.report(*index, |result| {
                    result.message = Some("It is still being deleted. A finalizer may hold it.".to_owned())
                });
                return Err(Halt::Failed(format!("{} was deleted, and was not gone in time.", step.object)));
            }
        }
    }
}
