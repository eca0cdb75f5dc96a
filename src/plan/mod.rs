//! Planning: gather, then decide without I/O. It never writes to the cluster.

mod change;
mod containers;
mod decide;
mod draft;
mod effects;
mod forecast;
mod kinds;
mod look;
mod losses;
mod planner;
mod prepare;
mod probe;
mod refusal;
mod rehearsal;
mod removal;
mod resolve;
mod slips;
mod source;
mod submitted;
mod work;

use std::{collections::HashSet, sync::Arc};

pub use containers::Containers;
use draft::Draft;
pub use losses::{Loss, Losses};
pub use planner::{Planner, Policy, Request};
pub use refusal::describe as describe_refusal;
pub use source::{Source, only_match};

use crate::{
    cluster::{Discovery, Live, Resource, Session},
    manifest::Document,
    model::{Basis, Digest, Held, Hold, Inventory, Stack},
    object::{Managers, ObjectKey, ObjectRef, StackName},
    store::Store,
};

/// What every part of one plan works from.
struct Context<'c> {
    store: &'c Store,
    policy: &'c Policy,
    session: &'c Session,
    stack: &'c Stack,
    /// The stack's field manager.
    us: String,
    inventory: Arc<Inventory>,
    holds: Vec<Hold>,
    /// Other stacks with an apply that is running, or not settled. What they wrote is in no inventory yet.
    writing: Vec<StackName>,
    discovery: Arc<Discovery>,
    containers: Containers<'c>,
    refresh: bool,
    revert: bool,
    /// The other stacks that the caller may take objects from.
    reachable: &'c (dyn Fn(&StackName) -> bool + Sync),
}

impl Context<'_> {
    /// Whether another stack's apply has just made or taken this object.
    fn is_being_taken(&self, live: &Live) -> bool {
        live.head.labelled_by().is_some_and(|other| {
            self.writing.contains(&other) && Managers::of(&live.body.unpack()).has(&other.manager())
        })
    }
}

/// A submitted object whose kind is known.
struct Item {
    document: Document,
    key: ObjectKey,
    resource: Resource,
    digest: Digest,
    held: Option<Arc<Held>>,
    /// Neither its manifest nor its CRD changes here, and no full refresh was asked for.
    may_skip: bool,
}

impl Item {
    fn object(&self) -> &ObjectRef {
        &self.document.object
    }

    fn has_basis(&self, basis: &Basis) -> bool {
        self.held.as_ref().is_some_and(|held| held.basis.as_ref() == Some(basis))
    }

    fn has_same_manifest(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.manifest == self.digest)
    }
}

type Keys = HashSet<ObjectKey>;

/// Up to ten of them by name, and how many more there are.
fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(10).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
