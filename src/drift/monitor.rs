//! Keeps stored drift current for every stack, and says when it cannot.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{Known, Pause, Sight, tracker::Tracker};
use crate::{
    cluster::{Cluster, Clusters},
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

impl Monitor {
    pub fn new(store: &Arc<Store>, clusters: &Clusters, by_hand: &ManagerList) -> Self {
        let tracker = |cluster: &Arc<Cluster>| {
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
    /// Returns the stacks that could not be loaded.
    pub async fn start(&self, stacks: &[Stack]) -> Vec<Stack> {
        let mut failed = Vec::new();
        for (name, tracker) in &self.trackers {
            let mut has_unread = false;
            for stack in stacks.iter().filter(|stack| stack.cluster.as_ref() == Some(name)) {
                match tracker.sync(&tracker.turn.lock().await, &stack.name).await {
                    Ok(unread) => has_unread |= !unread.is_empty(),
                    Err(_) => failed.push(stack.clone()),
                }
            }
            let mut state = tracker.state.lock();
            // An early apply may have started watches that listed without these stacks.
            state.watches.retain(|_, _| !has_unread);
            tracker.reconcile(&mut state);
        }
        failed
    }

    /// Takes in a change to a stack's settings or inventory, or that it was forgotten.
    pub async fn follow(&self, stack: &Stack) -> Result<()> {
        match self.tracker(stack) {
            Some(tracker) => tracker.hand_over(tracker.turn.lock().await, &[&stack.name], Vec::new(), Vec::new()).await,
            None => Ok(()),
        }
    }

    pub fn stop(&self) {
        self.trackers.values().for_each(|tracker| *tracker.state.lock() = Default::default());
    }

    pub fn pause(&self, cluster: &ClusterName, stack: &StackName) -> Pause {
        Pause::new(self.trackers.get(cluster).cloned(), stack.clone())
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
        let state = self.tracker(stack).map(|tracker| tracker.state.lock());
        match (&stack.cluster, state) {
            (Some(cluster), Some(state)) if stack.revision > 0 || state.unstored.contains_key(&stack.name) => {
                state.sight(cluster, &stack.name)
            }
            _ if stack.revision == 0 => Sight::Clear,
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
