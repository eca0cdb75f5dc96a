//! Keeping an apply's own writes from showing as drift, and watching its objects again afterwards.

use std::{collections::HashSet, iter, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::MutexGuard;

use super::{
    Sight,
    state::ordinal,
    tracker::{BATCH, Sighting, Tracker, Witness},
};
use crate::{
    cluster::Live,
    model::Result,
    object::{ObjectKey, StackName},
    store::Entry,
};

/// While it lasts, nothing that happens to its objects is drift. It must be resumed.
#[must_use]
pub struct Pause {
    tracker: Option<Arc<Tracker>>,
    stack: StackName,
    keys: Mutex<HashSet<ObjectKey>>,
}

/// An object as the server returned it from the stack's own write.
pub struct Written {
    pub key: ObjectKey,
    pub entry: Entry,
    pub live: Live,
}

impl Pause {
    pub(super) fn new(tracker: Option<Arc<Tracker>>, stack: StackName) -> Self {
        Self { tracker, stack, keys: Mutex::default() }
    }

    /// Adds objects that are about to be written.
    pub fn extend(&self, keys: Vec<ObjectKey>) {
        let Some(tracker) = &self.tracker else { return };
        let (mut own, mut state) = (self.keys.lock(), tracker.state.lock());
        for key in keys.into_iter().filter(|key| own.insert(key.clone())) {
            state.paused.entry(key).or_default().applies += 1;
        }
    }

    /// Ends the pause for some objects while the apply goes on, so that an edit to one of them shows.
    pub async fn lift(&self, written: Vec<Written>) -> Result<()> {
        let Some(tracker) = &self.tracker else { return Ok(()) };
        let turn = tracker.turn.lock().await;
        let entries = written.iter().map(|written| (written.key.clone(), written.entry.clone()));
        tracker.state.lock().unstored.entry(self.stack.clone()).or_default().extend(entries);
        let keys = written.iter().filter_map(|written| self.keys.lock().take(&written.key)).collect();
        tracker.hand_over(turn, &[&self.stack], written, keys).await
    }

    /// Takes in the stack's new inventory, and those of the `losers` that it took objects from.
    pub async fn resume(self, losers: &[StackName], written: Vec<Written>) -> Result<()> {
        let Self { tracker: Some(tracker), stack, keys } = self else { return Ok(()) };
        let turn = tracker.turn.lock().await;
        tracker.state.lock().unstored.remove(&stack);
        let stacks: Vec<_> = losers.iter().chain(iter::once(&stack)).collect();
        tracker.hand_over(turn, &stacks, written, keys.into_inner().into_iter().collect()).await
    }
}

impl Tracker {
    /// Follows `stacks` as they are now, and ends one pause of each object in `paused`.
    pub(super) async fn hand_over(
        self: &Arc<Self>,
        turn: MutexGuard<'_, ()>,
        stacks: &[&StackName],
        written: Vec<Written>,
        paused: Vec<ObjectKey>,
    ) -> Result<()> {
        let mut unread = HashSet::new();
        let synced = async {
            for stack in stacks {
                unread.extend(self.sync(&turn, stack).await?);
            }
            for Written { key, .. } in &written {
                unread.remove(key);
            }
            let sighting = |Written { key, live, .. }| Sighting { key, live: Some(live), by: Witness::Write };
            let mut sightings = written.into_iter().map(sighting).peekable();
            while sightings.peek().is_some() {
                self.take_in(&turn, sightings.by_ref().take(BATCH).collect()).await?;
            }
            Ok(())
        };
        let synced = synced.await;

        let mut state = self.state.lock();
        for key in paused {
            let Some(mut paused) = state.paused.remove(&key) else { continue };
            paused.applies -= 1;
            let version = state.objects.get(&key).map(|tracked| ordinal(&tracked.version));
            if paused.applies > 0 {
                state.paused.insert(key, paused);
            } else if version.is_some_and(|version| paused.seen > version || synced.is_err()) {
                unread.insert(key);
            }
        }
        let followed = stacks.iter().filter_map(|stack| state.stacks.get(*stack));
        let scopes: HashSet<_> = followed.flat_map(|followed| state.scopes_of(followed)).collect();
        // The apply may have brought back a kind, or the right to watch it.
        state
            .watches
            .retain(|scope, watch| !scopes.contains(scope) || !watch.is_dormant && watch.sight <= Sight::Starting);
        self.reconcile(&mut state);
        drop((state, turn));
        if !unread.is_empty() {
            tokio::spawn(self.clone().read_or_relist(unread.into_iter().collect()));
        }
        synced
    }

    /// If the objects cannot be read, the watches start over, and are blind until they can.
    async fn read_or_relist(self: Arc<Self>, keys: Vec<ObjectKey>) {
        if self.refresh(&keys).await.is_err() {
            let mut state = self.state.lock();
            state.watches.clear();
            self.reconcile(&mut state);
        }
    }
}
