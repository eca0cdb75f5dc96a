//! Turns sightings of objects into stored drift, for one cluster.
//!
//! Watches, fresh reads and applies all report here, in any order. One turn at a time compares and
//! stores, and a sighting that is older than what is known is dropped or read again.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
    time::Instant,
};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex as Turn, MutexGuard, watch};

use super::{
    Baseline, Verdict,
    state::{State, ordinal},
};
use crate::{
    cluster::{Live, Lookup, Session},
    model::{Code, Drift, Held, Result, Stack, Transition},
    object::{ManagerList, Meta, ObjectKey, Path, STACK_LABEL, StackName},
    store::{DriftFilter, DriftUpdate, Store},
};

/// How many objects are compared and stored in one turn.
pub const BATCH: usize = 256;

static QUIET: LazyLock<Arc<Verdict>> = LazyLock::new(Arc::default);

pub struct Tracker {
    pub store: Arc<Store>,
    pub session: Session,
    pub by_hand: ManagerList,
    pub state: Mutex<State>,
    pub turn: Turn<()>,
    /// Wakes when any watch's sight changes.
    pub sight_changed: watch::Sender<()>,
}

pub struct Sighting {
    pub key: ObjectKey,
    pub live: Option<Live>,
    pub by: Witness,
}

#[derive(Clone, Copy)]
pub enum Witness {
    Watch,
    /// A consistent read that began at this moment.
    Read(Instant),
    /// The answer to the stack's own write.
    Write,
}

/// A sighting that is news, with what it is to be compared with.
struct Case {
    key: ObjectKey,
    live: Option<Live>,
    stack: Arc<Stack>,
    held: Arc<Held>,
    fingerprint: Option<u64>,
    verdict: Option<Arc<Verdict>>,
    is_labelled: Option<bool>,
}

impl Tracker {
    /// Brings a stack's entries in line with the store, and returns those that must be read again.
    pub async fn sync(self: &Arc<Self>, _turn: &MutexGuard<'_, ()>, name: &StackName) -> Result<Vec<ObjectKey>> {
        let stack = self
            .store
            .stack(name)
            .await?
            .filter(|stack| stack.cluster.as_ref() == Some(&self.session.cluster.name))
            .map(Arc::new);
        let inventory = match &stack {
            Some(stack) => self.store.inventory(stack).await?,
            None => Arc::default(),
        };
        let inventory = self.state.lock().with_unstored(name, inventory);
        let open = self.store.open_drift(&DriftFilter::stack(name), None).await?;
        let (still_open, ended): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|open| inventory.objects.contains_key(&open.drift.object.key()));
        if !ended.is_empty() {
            let updates =
                ended.iter().map(|open| DriftUpdate { stack: name, transition: Transition::Ended, drift: &open.drift });
            self.store.record_drift(&updates.collect::<Vec<_>>()).await?;
        }
        let recorded = still_open.into_iter().map(|open| (open.drift.object.key(), Box::new(open.drift))).collect();

        Ok(self.state.lock().follow(name, stack, inventory, recorded))
    }

    /// Takes sightings in, and reads again the objects that they leave in doubt.
    pub async fn absorb(self: &Arc<Self>, mut sightings: Vec<Sighting>) -> Result<()> {
        while !sightings.is_empty() {
            let mut doubtful = Vec::new();
            let mut rest = sightings.into_iter().peekable();
            while rest.peek().is_some() {
                let batch = rest.by_ref().take(BATCH).collect();
                doubtful.extend(self.take_in(&self.turn.lock().await, batch).await?);
            }
            sightings = self.read(&doubtful).await?;
        }
        Ok(())
    }

    pub async fn refresh(self: &Arc<Self>, keys: &[ObjectKey]) -> Result<()> {
        self.absorb(self.read(keys).await?).await
    }

    async fn read(&self, keys: &[ObjectKey]) -> Result<Vec<Sighting>> {
        let (wanted, population) = {
            let state = self.state.lock();
            let tracked = keys.iter().filter_map(|key| {
                state.objects.get(key).map(|tracked| (key, tracked.stack.clone(), tracked.held.clone()))
            });
            let wanted: Vec<_> = tracked.collect();
            let one_stack = wanted
                .first()
                .map(|first| &first.1.name)
                .filter(|name| wanted.iter().all(|other| other.1.name == **name));
            let population = one_stack
                .and_then(|name| state.stacks.get(name))
                .map_or(state.objects.len(), |followed| followed.inventory.objects.len());
            (wanted, population)
        };
        let lookups: Vec<_> = wanted.iter().map(|(_, stack, held)| Lookup::held(held, &stack.name)).collect();
        let by = Witness::Read(Instant::now());
        let found = self.session.read::<Live>(&lookups, population).await?;
        let sighting = |((key, ..), found): (&(&ObjectKey, _, _), crate::cluster::Found<Live>)| match found {
            Ok(live) => Ok(Sighting { key: (*key).clone(), live, by }),
            Err(error) => {
                Err(Code::ClusterUnavailable.because(format!("The service may not read a held object: {error}")))
            }
        };
        wanted.iter().zip(found).map(sighting).collect()
    }

    /// One turn. Returns the objects that must be read again.
    pub async fn take_in(
        self: &Arc<Self>,
        _turn: &MutexGuard<'_, ()>,
        sightings: Vec<Sighting>,
    ) -> Result<Vec<ObjectKey>> {
        let (mut cases, doubtful) = self.admit(sightings);
        if cases.is_empty() {
            return Ok(doubtful);
        }
        let tracker = self.clone();
        cases =
            tokio::task::spawn_blocking(move || cases.into_iter().map(|case| tracker.shortcut(case)).collect()).await?;
        let open = cases.iter().filter(|case| case.verdict.is_none());
        let digests: Vec<_> = open.clone().flat_map(|case| [case.held.manifest, case.held.snapshot]).collect();
        let mut bodies = self.store.bodies(digests).await?;
        for case in open {
            if let Some(entry) = self.state.lock().unstored.get(&case.stack.name).and_then(|all| all.get(&case.key)) {
                bodies.include(entry);
            }
        }
        let tracker = self.clone();
        let judge = move |mut case: Case| {
            if case.verdict.is_none() {
                let (manifest, snapshot) =
                    (bodies.get(&case.held.manifest)?.unpack(), bodies.get(&case.held.snapshot)?.unpack());
                case.verdict = Some(tracker.compare(&case, &manifest, &snapshot));
            }
            Ok(case)
        };
        let cases =
            tokio::task::spawn_blocking(move || cases.into_iter().map(judge).collect::<Result<Vec<_>>>()).await??;
        self.record(cases).await?;
        Ok(doubtful)
    }

    fn admit(&self, sightings: Vec<Sighting>) -> (Vec<Case>, Vec<ObjectKey>) {
        let mut state = self.state.lock();
        let (mut cases, mut doubtful) = (Vec::new(), Vec::new());
        for Sighting { key, live, by } in sightings {
            let version = live.as_ref().map_or(u64::MAX, |live| ordinal(&live.head.resource_version));
            if let Some(paused) = state.paused.get_mut(&key).filter(|_| !matches!(by, Witness::Write)) {
                paused.seen = paused.seen.max(version);
                continue;
            }
            let Some(tracked) = state.objects.get(&key).filter(|tracked| state.is_home_of(&tracked.stack)) else {
                continue;
            };
            let is_current = matches!(by, Witness::Write) || matches!(by, Witness::Read(asked) if asked > tracked.at);
            let is_newer = version > ordinal(&tracked.version) || version == u64::MAX;
            if !is_current && (live.is_none() || tracked.is_gone && is_newer || tracked.verdict.is_none() && !is_newer)
            {
                doubtful.push(key);
            } else if is_current || is_newer {
                let (stack, held, verdict) = (tracked.stack.clone(), tracked.held.clone(), tracked.verdict.clone());
                cases.push(Case {
                    key,
                    live,
                    stack,
                    held,
                    fingerprint: tracked.fingerprint,
                    verdict,
                    is_labelled: None,
                });
            }
        }
        (cases, doubtful)
    }

    /// Leaves a verdict in the case only if it holds without a comparison.
    fn shortcut(&self, case: Case) -> Case {
        let Some(live) = &case.live else {
            return Case { fingerprint: None, verdict: None, is_labelled: Some(false), ..case };
        };
        if live.head.resource_version == case.held.resource_version && !self.has_notable_managers(live) {
            return Case { fingerprint: None, verdict: Some(QUIET.clone()), is_labelled: Some(true), ..case };
        }
        let object = live.body.unpack();
        let is_labelled = Some(object.label(STACK_LABEL).is_some());
        let fingerprint = Some(fingerprint(object));
        Case { verdict: case.verdict.filter(|_| fingerprint == case.fingerprint), fingerprint, is_labelled, ..case }
    }

    /// Whether even the snapshot itself may have something to report.
    fn has_notable_managers(&self, live: &Live) -> bool {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Outline {
            metadata: Option<Box<Outline>>,
            managed_fields: Vec<Outline>,
            manager: String,
            subresource: String,
        }
        let metadata = serde_json::from_str::<Outline>(live.body.text()).ok().and_then(|object| object.metadata);
        metadata.is_none_or(|metadata| {
            metadata
                .managed_fields
                .iter()
                .any(|entry| entry.subresource == "scale" || self.by_hand.contains(&entry.manager))
        })
    }

    fn compare(&self, case: &Case, manifest: &Value, snapshot: &Value) -> Arc<Verdict> {
        let live = case.live.as_ref().map(|live| live.body.unpack());
        match Baseline::new(&case.stack, &case.held.object, manifest, snapshot, &self.by_hand).compare(live.as_ref()) {
            verdict if verdict.is_quiet() => QUIET.clone(),
            verdict => Arc::new(verdict),
        }
    }

    async fn record(self: &Arc<Self>, cases: Vec<Case>) -> Result<()> {
        let mut latest: HashMap<&ObjectKey, Option<Drift>> = HashMap::new();
        let mut events = Vec::new();
        for case in &cases {
            let stored =
                || self.state.lock().objects.get(&case.key).and_then(|tracked| tracked.recorded.as_deref().cloned());
            let before = latest.remove(&case.key).unwrap_or_else(stored);
            let mut after = case.verdict.as_ref().and_then(|verdict| verdict.drift.clone());
            if let Some((before, after)) = before.as_ref().zip(after.as_mut()) {
                keep_times(before, after);
            }
            events.extend(match (before, &after) {
                (None, Some(after)) => Some((case, Transition::Began, after.clone())),
                (Some(before), Some(after)) if before != *after => Some((case, Transition::Changed, after.clone())),
                (Some(before), None) => Some((case, Transition::Ended, before)),
                _ => None,
            });
            latest.insert(&case.key, after);
        }
        if !events.is_empty() {
            let updates = events.iter().map(|(case, transition, drift)| DriftUpdate {
                stack: &case.stack.name,
                transition: *transition,
                drift,
            });
            self.store.record_drift(&updates.collect::<Vec<_>>()).await?;
        }
        let mut state = self.state.lock();
        let mut strays_changed = false;
        for case in &cases {
            let Some(tracked) = state.objects.get_mut(&case.key) else { continue };
            if let Some(live) = &case.live {
                tracked.version.clone_from(&live.head.resource_version);
            }
            (tracked.at, tracked.is_gone, tracked.fingerprint) =
                (Instant::now(), case.live.is_none(), case.fingerprint);
            tracked.verdict.clone_from(&case.verdict);
            tracked.recorded = latest.get(&case.key).cloned().flatten().map(Box::new);
            strays_changed |= match case.is_labelled == Some(false)
                && !case.verdict.as_ref().is_some_and(|verdict| verdict.expired)
            {
                true => state.strays.insert(case.key.clone()),
                false => state.strays.remove(&case.key),
            };
        }
        if strays_changed {
            self.reconcile(&mut state);
        }
        Ok(())
    }
}

/// A manager has one time for all its fields, so a later edit would move the time of earlier ones.
fn keep_times(before: &Drift, after: &mut Drift) {
    for field in &mut after.fields {
        if let Some(earlier) =
            before.fields.iter().find(|earlier| earlier.change == field.change && earlier.manager == field.manager)
        {
            field.at = earlier.at;
        }
    }
}

/// Equal for two versions that differ only in their status.
fn fingerprint(mut object: Value) -> u64 {
    Path::fields(&["status"]).remove(&mut object);
    Path::fields(&["metadata", "resourceVersion"]).remove(&mut object);
    if let Some(Value::Array(entries)) = Path::fields(&["metadata", "managedFields"]).get_mut(&mut object) {
        entries.retain(|entry| entry["subresource"] != "status");
    }
    let mut hasher = DefaultHasher::new();
    object.hash(&mut hasher);
    hasher.finish()
}
