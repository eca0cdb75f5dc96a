//! The watches of one cluster: which there are, and the list-then-watch loop of each.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Sight,
    state::{Scope, State, Watch},
    tracker::{BATCH, Sighting, Tracker, Witness},
};
use crate::{
    cluster::{Backoff, ClusterError, Live, Resource, WatchEvent},
    model::{Error, Time},
    object::ObjectKey,
};

/// How often to look for a kind that the cluster no longer has, or that the service may not watch.
const SLOW_RETRY: Duration = Duration::from_secs(10);
const FOREVER: Duration = Duration::from_secs(100 * 365 * 86_400);

enum Interruption {
    Cluster(ClusterError),
    Other(Error),
}

impl From<ClusterError> for Interruption {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error)
    }
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Tracker {
    /// Starts the watches that the inventories need, and ends those that they do not.
    pub fn reconcile(self: &Arc<Self>, state: &mut State) {
        let wanted = state.wanted_scopes();
        state.watches.retain(|scope, _| wanted.contains(scope));
        for scope in wanted {
            state.watches.entry(scope.clone()).or_insert_with(|| {
                let task = AbortOnDropHandle::new(tokio::spawn(self.clone().keep_watching(scope).boxed()));
                Watch { sight: Sight::Starting, is_dormant: false, _task: task }
            });
        }
        self.sight_changed.send_replace(());
    }

    fn report(&self, scope: &Scope, sight: Sight, is_dormant: bool) {
        if let Some(watch) = self.state.lock().watches.get_mut(scope) {
            watch.sight = match (&watch.sight, sight) {
                (Sight::Blind { since, .. }, Sight::Blind { reason, .. }) => Sight::Blind { since: *since, reason },
                (_, sight) => sight,
            };
            watch.is_dormant = is_dormant;
        }
        self.sight_changed.send_replace(());
    }

    async fn keep_watching(self: Arc<Self>, scope: Scope) {
        let (mut served, mut backoff) = (scope.resource.clone(), Backoff::new(FOREVER));
        loop {
            let began = Instant::now();
            let Err(interruption) = self.list_and_watch(&scope, &served).await;
            if began.elapsed() > SLOW_RETRY {
                backoff = Backoff::new(FOREVER);
            }
            self.report_lapse(&scope);
            let fault = match interruption {
                Interruption::Cluster(error) if error.is(410) => None,
                Interruption::Cluster(error) if error.is(403) && scope.namespace.is_none() && served.namespaced => {
                    let mut state = self.state.lock();
                    state.by_namespace.insert(scope.resource);
                    return self.reconcile(&mut state);
                }
                Interruption::Cluster(ClusterError::NotServed) => self.follow_kind(&scope, &mut served).await.err(),
                interruption => Some(interruption),
            };
            if let Some(fault) = fault {
                let (cause, is_forbidden) = match fault {
                    Interruption::Cluster(error) => (error.to_string(), error.is(403)),
                    Interruption::Other(error) => (error.to_string(), false),
                };
                let reason =
                    format!("The watch of {} on {} is down: {cause}", scope.resource.plural, self.session.cluster.name);
                tracing::debug!(reason);
                self.report(&scope, Sight::Blind { since: Time::now(), reason }, false);
                if is_forbidden {
                    tokio::time::sleep(SLOW_RETRY).await;
                }
            }
            backoff.wait().await;
        }
    }

    /// A watch that was clear is no longer, though nothing is known to be wrong yet.
    fn report_lapse(&self, scope: &Scope) {
        if let Some(watch) =
            self.state.lock().watches.get_mut(scope).filter(|watch| watch.sight == Sight::Clear && !watch.is_dormant)
        {
            watch.sight = Sight::Starting;
        }
    }

    /// Moves to a version that is served or, if the kind is gone, records that its objects are.
    async fn follow_kind(self: &Arc<Self>, scope: &Scope, served: &mut Resource) -> Result<(), Interruption> {
        match self.session.successor(served).await? {
            Some(successor) => *served = successor,
            None => {
                self.refresh(&self.keys_in(scope)).await?;
                self.report(scope, Sight::Clear, true);
                tokio::time::sleep(SLOW_RETRY).await;
            }
        }
        Ok(())
    }

    fn keys_in(&self, scope: &Scope) -> Vec<ObjectKey> {
        let state = self.state.lock();
        state.objects.iter().filter(|(_, tracked)| scope.covers(&tracked.held)).map(|(key, _)| key.clone()).collect()
    }

    /// A sighting, unless the object is held at another version, which has a watch of its own.
    fn sighting(&self, scope: &Scope, live: Live, is_present: bool, by: Witness) -> Option<Sighting> {
        let key = scope.resource.object(live.head.namespace(), &live.head.name).key();
        let state = self.state.lock();
        let is_ours = state.paused.contains_key(&key)
            || state.objects.get(&key).is_some_and(|tracked| scope.covers(&tracked.held));
        is_ours.then(|| Sighting { key, live: is_present.then_some(live), by })
    }

    async fn list_and_watch(
        self: &Arc<Self>,
        scope: &Scope,
        served: &Resource,
    ) -> Result<std::convert::Infallible, Interruption> {
        let uid = self.session.cluster_uid().await?;
        self.state.lock().uid = Some(uid);
        let (selector, by) = (scope.selector(), Witness::Read(Instant::now()));
        let (items, mut version) = self.session.list::<Live>(served, &selector).await?;
        let mut events = self.session.watch(served, &selector, &version).await?;
        let sightings: Vec<_> = items.into_iter().filter_map(|live| self.sighting(scope, live, true, by)).collect();
        let listed: HashSet<_> = sightings.iter().map(|sighting| &sighting.key).collect();
        let unlisted: Vec<_> = self.keys_in(scope).into_iter().filter(|key| !listed.contains(key)).collect();
        self.detached(sightings, unlisted).await?;
        loop {
            self.report(scope, Sight::Clear, false);
            let (opened, mut batches) = (Instant::now(), events.ready_chunks(BATCH));
            while let Some(batch) = batches.next().await {
                let mut sightings = Vec::new();
                for event in batch {
                    let event = event?;
                    event.resource_version().clone_into(&mut version);
                    sightings.extend(match event {
                        WatchEvent::Changed(live) => self.sighting(scope, live, true, Witness::Watch),
                        WatchEvent::Left(live) => self.sighting(scope, live, false, Witness::Watch),
                        WatchEvent::Bookmark(_) => None,
                    });
                }
                self.detached(sightings, Vec::new()).await?;
            }
            self.report_lapse(scope);
            // A server that ends every watch at once must not be asked in a tight loop.
            tokio::time::sleep(Duration::from_millis(100).saturating_sub(opened.elapsed())).await;
            events = self.session.watch(served, &selector, &version).await?;
        }
    }

    /// A watch is ended by dropping it, which must not happen between the store and the state.
    async fn detached(self: &Arc<Self>, sightings: Vec<Sighting>, unread: Vec<ObjectKey>) -> Result<(), Error> {
        let tracker = self.clone();
        tokio::spawn(async move {
            tracker.absorb(sightings).await?;
            tracker.refresh(&unread).await
        })
        .await?
    }
}
