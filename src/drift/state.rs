//! What the monitor knows about one cluster. It is plain data, behind the tracker's lock.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use tokio_util::task::AbortOnDropHandle;

use super::Verdict;
use crate::{
    cluster::{Resource, Selector, describe_changed_cluster},
    model::{Drift, Held, Inventory, Stack, Time},
    object::{ClusterName, ObjectKey, StackName},
    store::Entry,
};

/// Objects that lost the stack label, or are gone, get a watch each, up to this many. The others
/// stay drifted as they were last seen, until a fresh read.
const MAX_SINGLE_WATCHES: usize = 64;

#[derive(Default)]
pub struct State {
    pub stacks: HashMap<StackName, Followed>,
    pub objects: HashMap<ObjectKey, Tracked>,
    /// Objects that an apply is writing.
    pub paused: HashMap<ObjectKey, Paused>,
    /// What running applies have finished writing. Until they end it is in no stored inventory.
    pub unstored: HashMap<StackName, HashMap<ObjectKey, Entry>>,
    pub watches: HashMap<Scope, Watch>,
    /// Kinds that the service may not watch across the cluster.
    pub by_namespace: HashSet<Resource>,
    /// Held objects that a labelled watch does not show.
    pub strays: HashSet<ObjectKey>,
    /// The cluster's uid at the latest list.
    pub uid: Option<Option<String>>,
}

pub struct Followed {
    pub stack: Arc<Stack>,
    pub inventory: Arc<Inventory>,
    pub places: HashSet<(Resource, Option<String>)>,
}

pub struct Tracked {
    pub stack: Arc<Stack>,
    pub held: Arc<Held>,
    /// The version that `verdict` is about, and when it was taken in.
    pub version: String,
    pub at: Instant,
    pub is_gone: bool,
    /// A hash of that version without its status.
    pub fingerprint: Option<u64>,
    pub verdict: Option<Arc<Verdict>>,
    /// What the store has.
    pub recorded: Option<Box<Drift>>,
}

#[derive(Default)]
pub struct Paused {
    pub applies: usize,
    /// The latest version that was passed over.
    pub seen: u64,
}

/// A verdict that holds for as long as the object has this version.
pub struct Known {
    pub version: String,
    pub verdict: Arc<Verdict>,
}

/// What one watch covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub resource: Resource,
    pub namespace: Option<String>,
    /// Set for the watch of one stray object.
    pub name: Option<String>,
}

impl Scope {
    pub fn selector(&self) -> Selector {
        let selector = Selector::within(self.namespace.as_deref());
        match &self.name {
            Some(name) => selector.field("metadata.name", name),
            None => selector.of_any_stack(),
        }
    }

    pub fn covers(&self, held: &Held) -> bool {
        let object = &held.object;
        object.kind == self.resource.kind
            && object.api_version == self.resource.api_version
            && (self.namespace.is_none() || self.namespace == object.namespace)
            && self.name.as_ref().is_none_or(|name| *name == object.name)
    }
}

pub struct Watch {
    pub sight: Sight,
    /// Its kind is not in the cluster, so it is only looking now and then.
    pub is_dormant: bool,
    pub _task: AbortOnDropHandle<()>,
}

/// Whether stored drift is current.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    Clear,
    Starting,
    Blind { since: Time, reason: String },
}

/// Versions are counters in every API server; one that is not counts as the newest.
pub fn ordinal(version: &str) -> u64 {
    version.parse().unwrap_or(u64::MAX)
}

impl State {
    fn scope_of(&self, (resource, namespace): &(Resource, Option<String>)) -> Scope {
        Scope {
            resource: resource.clone(),
            namespace: namespace.clone().filter(|_| self.by_namespace.contains(resource)),
            name: None,
        }
    }

    pub fn scopes_of<'s>(&'s self, followed: &'s Followed) -> impl Iterator<Item = Scope> {
        followed.places.iter().map(|place| self.scope_of(place))
    }

    pub fn wanted_scopes(&self) -> HashSet<Scope> {
        let mut strays: Vec<_> = self.strays.iter().collect();
        strays.sort_unstable();
        let single = strays.into_iter().filter_map(|key| self.objects.get(key)).take(MAX_SINGLE_WATCHES).map(
            |Tracked { held, .. }| Scope {
                resource: Resource::from(&**held),
                namespace: held.object.namespace.clone(),
                name: Some(held.object.name.clone()),
            },
        );
        self.stacks.values().flat_map(|followed| self.scopes_of(followed)).chain(single).collect()
    }

    /// Tracks `inventory` in place of what the stack held, or nothing if `stack` is gone. Returns the
    /// objects that have no verdict. `recorded` is the stack's drift in the store.
    pub fn follow(
        &mut self,
        name: &StackName,
        stack: Option<Arc<Stack>>,
        inventory: Arc<Inventory>,
        mut recorded: HashMap<ObjectKey, Box<Drift>>,
    ) -> Vec<ObjectKey> {
        let Self { stacks, objects, strays, .. } = self;
        let earlier = stacks.remove(name);
        for key in earlier
            .iter()
            .flat_map(|earlier| earlier.inventory.objects.keys())
            .filter(|key| !inventory.objects.contains_key(key))
        {
            if objects.get(key).is_some_and(|tracked| tracked.stack.name == *name) {
                objects.remove(key);
                strays.remove(key);
            }
        }
        let Some(stack) = stack else { return Vec::new() };
        let same_rules = earlier.is_some_and(|earlier| earlier.stack.settings.ignore == stack.settings.ignore);
        let mut unread = Vec::new();
        for (key, held) in &inventory.objects {
            let is_same = |tracked: &&mut Tracked| {
                same_rules && (tracked.held.snapshot, tracked.held.manifest) == (held.snapshot, held.manifest)
            };
            if let Some(tracked) = objects.get_mut(key).filter(is_same) {
                (tracked.stack, tracked.held) = (stack.clone(), held.clone());
                continue;
            }
            let (stack, held, version, recorded) =
                (stack.clone(), held.clone(), held.resource_version.clone(), recorded.remove(key));
            objects.insert(
                key.clone(),
                Tracked {
                    stack,
                    held,
                    version,
                    at: Instant::now(),
                    is_gone: false,
                    fingerprint: None,
                    verdict: None,
                    recorded,
                },
            );
            unread.push(key.clone());
        }
        let mut seen = HashSet::new();
        let distinct = inventory
            .objects
            .values()
            .filter(|held| seen.insert((&held.object.api_version, &held.object.kind, &held.object.namespace)));
        let places = distinct.map(|held| (Resource::from(&**held), held.object.namespace.clone())).collect();
        stacks.insert(name.clone(), Followed { stack, inventory, places });
        unread
    }

    /// The stored inventory, with what the stack's running apply has written since.
    pub fn with_unstored(&self, stack: &StackName, mut inventory: Arc<Inventory>) -> Arc<Inventory> {
        for (key, entry) in self.unstored.get(stack).into_iter().flatten() {
            Arc::make_mut(&mut inventory).objects.insert(key.clone(), entry.held.clone());
        }
        inventory
    }

    /// Whether what this cluster says is about the stack's objects at all.
    pub fn is_home_of(&self, stack: &Stack) -> bool {
        stack.cluster_uid.is_none() || self.uid.as_ref().is_none_or(|uid| *uid == stack.cluster_uid)
    }

    pub fn sight(&self, cluster: &ClusterName, name: &StackName) -> Sight {
        let Some(followed) = self.stacks.get(name) else { return Sight::Starting };
        if !self.is_home_of(&followed.stack) {
            return Sight::Blind {
                since: Time::now(),
                reason: describe_changed_cluster(cluster, self.uid != Some(None)),
            };
        }
        let of_watch = |scope: Scope| self.watches.get(&scope).map_or(Sight::Starting, |watch| watch.sight.clone());
        self.scopes_of(followed).map(of_watch).max().unwrap_or(Sight::Clear)
    }
}
