//! Where a plan's manifests come from.

use std::collections::HashMap;

use super::Keys;
use crate::{
    manifest::{Document, Submission},
    model::{Code, Inventory, Result, RevisionOutcome, Stack},
    object::ObjectRef,
    store::Store,
};

pub enum Source {
    Submission(Submission),
    /// The manifests of a revision again, by default the current one: of all objects, or of those that `targets` name.
    Revision {
        number: Option<u32>,
        targets: Vec<String>,
    },
    Destroy,
}

impl Source {
    /// The manifests and, if the plan is for some objects only, which.
    pub(super) async fn load(
        self,
        store: &Store,
        stack: &Stack,
        current: &Inventory,
    ) -> Result<(Submission, Option<Keys>)> {
        let (number, targets) = match self {
            Self::Submission(submission) => return Ok((submission, None)),
            Self::Destroy => return Ok((Submission::default(), None)),
            Self::Revision { number, targets } => (number.unwrap_or(stack.revision), targets),
        };
        let missing = || {
            format!("The stack {} has no revision {number}. GET its /revisions for those that are kept.", stack.name)
        };
        let revision = store.revision(&stack.name, number).await?.ok_or_else(|| Code::NotFound.because(missing()))?;
        if revision.outcome == RevisionOutcome::Partial {
            let detail = format!(
                "Revision {number} is what a failed apply left behind. Name a complete one, or send the manifests."
            );
            return Err(Code::BadRequest.because(detail));
        }
        let then = store.inventory_at(&stack.name, number).await?;
        let scope = (!targets.is_empty()).then(|| find(&targets, [&then, current])).transpose()?;
        let mut held: Vec<_> =
            then.objects.iter().filter(|(key, _)| scope.as_ref().is_none_or(|scope| scope.contains(key))).collect();
        held.sort_unstable_by_key(|(key, _)| *key);
        let bodies = store.bodies(held.iter().map(|(_, held)| held.manifest).collect::<Vec<_>>()).await?;
        let documents = held
            .into_iter()
            .map(|(_, held)| Ok(Document::stored(held.object.clone(), bodies.get(&held.manifest)?.clone())));
        Ok((Submission { documents: documents.collect::<Result<_>>()?, ..Submission::default() }, scope))
    }
}

fn find(targets: &[String], inventories: [&Inventory; 2]) -> Result<Keys> {
    // Self-heal may name every object of a large stack.
    let mut by_name: HashMap<&str, Vec<&ObjectRef>> = HashMap::new();
    for held in inventories.into_iter().flat_map(|inventory| inventory.objects.values()) {
        by_name.entry(&held.object.name).or_default().push(&held.object);
    }
    let named =
        |target: &str| target.rsplit('/').next().and_then(|name| by_name.get(name)).into_iter().flatten().copied();
    targets.iter().map(|target| Ok(only_match(target, named(target))?.key())).collect()
}

/// The one object that `Kind/name` or `Kind/namespace/name` means.
pub fn only_match<'o>(target: &str, objects: impl Iterator<Item = &'o ObjectRef>) -> Result<&'o ObjectRef> {
    let mut matches = objects.filter(|object| object.is_named(target));
    let unknown = || format!("The stack holds no object {target}. Name one as Kind/namespace/name, or Kind/name.");
    let first = matches.next().ok_or_else(|| Code::NotFound.because(unknown()))?;
    match matches.find(|other| other.key() != first.key()) {
        Some(other) => Err(Code::BadRequest.because(format!(
            "{target} could be {first} ({}) or {other} ({}). Write it as Kind.group/namespace/name.",
            first.api_version, other.api_version
        ))),
        None => Ok(first),
    }
}
