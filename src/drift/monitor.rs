//! Keeps stored drift current for every stack, and says when it cannot.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    Known, Sight,
    state::ordinal,
    tracker::{BATCH, Sighting, Tracker, Witness},
};
use crate::{
    cluster::{Clusters, Live},
    metrics::METRICS,
    model::{Held, Result, Stack, Time},
    object::{ClusterName, ManagerList, ObjectKey, StackName},
    store::Store,
};

/// How long a read of the monitor's retries, and how long a query waits for a watch that is starting.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Monitor {
    trackers: BTreeMap<ClusterName, Arc<Tracker>>,
}

/// While it lasts, nothing that happens to its objects is drift. It must be resumed.
#[must_use]
pub struct Pause {
    tracker: Option<Arc<Tracker>>,
    keys: Mutex<Vec<ObjectKey>>,
}

impl Monitor {
    pub fn new(store: &Arc<Store>, clusters: &Clusters, by_hand: &ManagerList) -> Self {
        let tracker = |cluster: &Arc<crate::cluster::Cluster>| {
            let (state, turn, sight_changed) = Default::default();
            let (store, session, by_hand) = (store.clone(), cluster.session(None, PATIENCE), by_hand.clone());
            (cluster.name.clone(), Arc::new(Tracker { store, session, by_hand, state, turn, sight_changed }))
        };
        Self { trackers: clusters.iter().map(tracker).collect() }
    }

    fn tracker(&self, stack: &Stack) -> Option<&Arc<Tracker>> {
        self.trackers.get(stack.cluster.as_ref()?)
    }

    /// Loads stacks at start-up. Their watches then list, which finds what happened meanwhile.
    pub async fn start(&self, stacks: &[Stack]) -> Result<()> {
        for (name, tracker) in &self.trackers {
            let mut unread = Vec::new();
            for stack in stacks.iter().filter(|stack| stack.cluster.as_ref() == Some(name)) {
                unread.extend(tracker.sync(&tracker.turn.lock().await, &stack.name).await?);
            }
            let mut state = tracker.state.lock();
            // An early apply may have started watches that listed without these stacks.
            state.watches.retain(|_, _| unread.is_empty());
            tracker.reconcile(&mut state);
        }
        Ok(())
    }

    /// Takes in a change to a stack's settings or inventory, or that it was forgotten.
    pub async fn follow(&self, stack: &Stack) -> Result<()> {
        Pause { tracker: self.tracker(stack).cloned(), keys: Mutex::default() }
            .resume(std::slice::from_ref(&stack.name), Vec::new())
            .await
    }

    pub fn stop(&self) {
        self.trackers.values().for_each(|tracker| *tracker.state.lock() = Default::default());
    }

    pub fn pause(&self, cluster: &ClusterName) -> Pause {
        Pause { tracker: self.trackers.get(cluster).cloned(), keys: Mutex::default() }
    }

    /// The latest verdict on each object, where it was reached from this same baseline.
    pub fn known<'k>(
        &self,
        stack: &Stack,
        objects: impl Iterator<Item = (&'k ObjectKey, &'k Held)>,
    ) -> Vec<Option<Known>> {
        let state = self.tracker(stack).map(|tracker| tracker.state.lock());
        let known = |(key, held): (&ObjectKey, &Held)| {
            let tracked = state.as_ref()?.objects.get(key).filter(|tracked| !tracked.is_gone)?;
            let same = (tracked.held.snapshot, tracked.held.manifest) == (held.snapshot, held.manifest)
                && tracked.stack.settings_version == stack.settings_version;
            Some(Known { version: tracked.version.clone(), verdict: tracked.verdict.clone().filter(|_| same)? })
        };
        objects.map(known).collect()
    }

    pub fn sight(&self, stack: &Stack) -> Sight {
        match (&stack.cluster, self.tracker(stack)) {
            _ if stack.revision == 0 => Sight::Clear,
            (Some(cluster), Some(tracker)) => tracker.state.lock().sight(cluster, &stack.name),
            _ => {
                Sight::Blind { since: Time::now(), reason: "Its cluster is no longer in the configuration.".to_owned() }
            }
        }
    }

    /// The same, after giving watches that are starting a moment to list.
    pub async fn settled_sight(&self, stack: &Stack) -> Sight {
        if let Some(tracker) = self.tracker(stack) {
            let mut changes = tracker.sight_changed.subscribe();
            let settled = async { while self.sight(stack) == Sight::Starting && changes.changed().await.is_ok() {} };
            // Past the limit the answer is that they are still starting.
            let _ = tokio::time::timeout(PATIENCE, settled).await;
        }
        self.sight(stack)
    }

    /// Reads all of a stack's objects now, and stores their drift.
    pub async fn refresh(&self, stack: &Stack) -> Sight {
        if self.sight(stack) == Sight::Starting {
            self.settled_sight(stack).await;
        }
        let followed = self.tracker(stack).and_then(|tracker| {
            Some((
                tracker.clone(),
                tracker.state.lock().stacks.get(&stack.name)?.inventory.objects.keys().cloned().collect::<Vec<_>>(),
            ))
        });
        let Some((tracker, keys)) = followed else { return self.sight(stack) };
        let known_uid = stack.cluster_uid.clone();
        // A task of its own, so that a client that hangs up does not cut a turn short.
        let read = tokio::spawn(async move {
            let uid = tracker.session.confirm_cluster(known_uid.as_deref()).await?;
            tracker.state.lock().uid = Some(uid);
            tracker.refresh(&keys).await
        });
        match read.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(()) => Sight::Clear,
            Err(error) => Sight::Blind { since: Time::now(), reason: error.to_string() },
        }
    }

    pub fn update_metrics(&self) {
        for (cluster, tracker) in &self.trackers {
            let state = tracker.state.lock();
            let health = |sight: &Sight| match sight {
                Sight::Clear => "up",
                Sight::Starting => "starting",
                Sight::Blind { .. } => "down",
            };
            for label in ["up", "starting", "down"] {
                let count = state.watches.values().filter(|watch| health(&watch.sight) == label).count();
                METRICS
                    .watches
                    .get_or_create(&[("cluster", cluster.to_string()), ("health", label.to_owned())])
                    .set(count as i64);
            }
        }
    }
}

impl Pause {
    /// Adds objects that are about to be written.
    pub fn extend(&self, keys: Vec<ObjectKey>) {
        if let Some(mut state) = self.tracker.as_ref().map(|tracker| tracker.state.lock()) {
            keys.iter().for_each(|key| state.paused.entry(key.clone()).or_default().applies += 1);
            self.keys.lock().extend(keys);
        }
    }

    /// Takes in the new inventories of `stacks`, with the objects as they were written.
    pub async fn resume(self, stacks: &[StackName], written: Vec<(ObjectKey, Live)>) -> Result<()> {
        let Self { tracker: Some(tracker), keys } = self else { return Ok(()) };
        let turn = tracker.turn.lock().await;
        let mut unread = HashSet::new();
        let synced = async {
            for stack in stacks {
                unread.extend(tracker.sync(&turn, stack).await?);
            }
            for (key, _) in &written {
                unread.remove(key);
            }
            let mut sightings = written
                .into_iter()
                .map(|(key, live)| Sighting { key, live: Some(live), by: Witness::Write })
                .peekable();
            while sightings.peek().is_some() {
                tracker.take_in(&turn, sightings.by_ref().take(BATCH).collect()).await?;
            }
            Ok(())
        };
        let synced = synced.await;

        let mut state = tracker.state.lock();
        for key in keys.into_inner() {
            let Some(mut paused) = state.paused.remove(&key) else { continue };
            paused.applies -= 1;
            if paused.applies > 0 {
                state.paused.insert(key, paused);
            } else if state
                .objects
                .get(&key)
                .is_some_and(|tracked| paused.seen > ordinal(&tracked.version) || synced.is_err())
            {
                unread.insert(key);
            }
        }
        let scopes: HashSet<_> = stacks
            .iter()
            .filter_map(|stack| state.stacks.get(stack))
            .flat_map(|followed| state.scopes_of(followed))
            .collect();
        // The apply may have brought back a kind, or the right to watch it.
        state
            .watches
            .retain(|scope, watch| !scopes.contains(scope) || !watch.is_dormant && watch.sight <= Sight::Starting);
        tracker.reconcile(&mut state);
        drop((state, turn));
        if !unread.is_empty() {
            tokio::spawn(read_or_relist(tracker.clone(), unread.into_iter().collect()));
        }
        synced
    }
}

/// If the objects cannot be read, the watches start over, and are blind until they can.
async fn read_or_relist(tracker: Arc<Tracker>, keys: Vec<ObjectKey>) {
    if tracker.refresh(&keys).await.is_err() {
        let mut state = tracker.state.lock();
        state.watches.clear();
        tracker.reconcile(&mut state);
    }
}
