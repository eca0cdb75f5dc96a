//! The request for an object that exists: what it must keep of the live object, and what must be
//! handed over for the rest to go. No I/O.

use serde_json::Value;

use super::Policy;
use crate::{
    manifest::{abandoned, keep_live, quirks},
    model::{DriftField, Edit, Handover},
    object::{FieldSet, Manager, Managers, Op, Path, Shape, Step, is_blank, same_amount},
};

/// An object that exists, as the plan finds it.
pub(super) struct Existing<'e> {
    pub policy: &'e Policy,
    pub us: &'e str,
    pub live: &'e Value,
    pub managers: Managers,
    /// What the manifest declares now, and what it did at the last apply; nothing at adoption.
    pub declared: &'e Value,
    pub previous: Option<Value>,
    /// The stack's fields in the snapshot.
    pub owned_then: FieldSet,
    pub drift: &'e [DriftField],
    pub ignore: Vec<Path>,
    pub revert: bool,
    /// Its last write may have stopped between two steps.
    pub is_unfinished: bool,
    pub is_custom: bool,
    pub replicas: Option<Path>,
    pub blanks: Vec<Path>,
    /// API versions in its `managedFields` that its CRD no longer serves.
    pub retired: Vec<String>,
}

pub(super) struct Prepared {
    pub request: Value,
    /// Sent as they are live at the moment of the write.
    pub kept: Vec<Path>,
    /// For the update path, whether or not that is known to be needed.
    pub handover: Handover,
    pub needs_update_path: bool,
    /// An autoscaler's count is kept against the manifest's.
    pub keeps_count: bool,
}

impl Existing<'_> {
    pub fn is_adopted(&self) -> bool {
        self.previous.is_none()
    }

    /// Whether the manifest changed at `path`, or anywhere in the list without keys around it.
    pub fn manifest_changed_at(&self, path: &Path) -> bool {
        let path = path.stable_prefix();
        path.get(self.declared) != self.previous.as_ref().and_then(|previous| path.get(previous))
    }

    pub fn drift_at(&self, path: &Path) -> Option<&DriftField> {
        let path = path.stable_prefix();
        self.drift.iter().find(|field| match field.change.op {
            Op::Reorder => field.change.path.stable_prefix().starts_with(&path),
            _ => field.change.path.stable_prefix().overlaps(&path),
        })
    }

    fn is_taken_over(&self, manager: &Manager) -> bool {
        let is_leftover = self.is_unfinished && manager.name == "before-first-apply";
        manager.subresource.is_none()
            && match manager.name == self.us {
                true => !manager.applies,
                false => {
                    is_leftover
                        || (self.is_adopted() || self.is_unfinished && self.owned_then.children.is_empty())
                            && self.policy.deployers.contains(&manager.name)
                }
            }
    }

    /// Whether `path` must stay as it is, whatever else is lost.
    pub fn is_protected(&self, path: &Path) -> bool {
        let outlives = self.is_adopted() && quirks::outlives_deployers().iter().any(|kept| path.starts_with(kept));
        outlives
            || self.replicas.iter().chain(&self.blanks).any(|kept| path.starts_with(kept))
            || self.ignore.iter().any(|rule| rule.governs(path, &[self.live]))
    }

    pub fn prepare(&self, mut request: Value) -> Prepared {
        let shape = Shape::of(&[&self.managers]);
        let losing = self.managers.fields(|manager| manager.name == self.us || self.is_taken_over(manager));
        if let Some(previous) = &self.previous {
            let mut respelt = Vec::new();
            self.find_respelt(&mut Path::default(), [self.declared, previous, self.live], &shape, &mut respelt);
            keep_live(&mut request, &respelt, self.live);
        }
        let mut kept = self.managers.scaled(&self.policy.by_hand);
        kept.retain(|path| path.get(&request).is_some() && (self.is_adopted() || !self.manifest_changed_at(path)));
        let keeps_count = kept.iter().any(|path| path.get(&request) != path.get(self.live));
        kept.extend(self.ignored(&request, &shape, &losing));
        keep_live(&mut request, &kept, self.live);

        let managers: Vec<_> = self
            .managers
            .0
            .iter()
            .filter(|manager| self.is_taken_over(manager))
            .map(|manager| manager.name.clone())
            .collect();
        let mut losses = self.losses(&request, &losing);
        let aliases: Vec<_> = losses
            .iter()
            .filter_map(quirks::alias_of)
            .filter(|alias| !self.is_custom && !losses.contains(alias))
            .collect();
        losses.extend(aliases);
        let others = self.managers.fields(|manager| manager.name != self.us);
        let is_shared = losses.iter().any(|path| others.touches(path));
        let drops_count =
            self.replicas.as_ref().is_some_and(|path| path.get(&request).is_none() && losing.node(path).is_some());
        let reverts = self.reverts();
        let needs_update_path =
            is_shared || drops_count || !managers.is_empty() || !reverts.is_empty() || !self.retired.is_empty();
        let edits = losses.into_iter().map(|path| Edit { path, value: None }).chain(reverts).collect();
        Prepared {
            request,
            kept,
            handover: Handover { edits, managers, retired: self.retired.clone() },
            needs_update_path,
            keeps_count,
        }
    }

    /// What is not drift is not undone: a value that a controller respelt, or an empty one that it dropped.
    fn find_respelt(
        &self,
        path: &mut Path,
        [declared, previous, live]: [&Value; 3],
        shape: &Shape,
        found: &mut Vec<Path>,
    ) {
        let children: Vec<(Step, &Shape)> = match (declared, live) {
            (Value::Object(map), Value::Object(_)) => {
                map.keys().map(|name| (Step::field(name), shape.field(name))).collect()
            }
            (Value::Array(items), Value::Array(live)) => {
                let by_position = || {
                    (declared == previous && items.len() == live.len())
                        .then(|| (0..items.len()).map(Step::Index).collect())
                };
                shape.steps(live).or_else(by_position).into_iter().flatten().map(|step| (step, shape.item())).collect()
            }
            _ if declared == previous && same_amount(declared, live) && self.drift_at(path).is_none() => {
                return found.push(path.clone());
            }
            _ => Vec::new(),
        };
        for (step, shape) in children {
            let (Some(declared), Some(previous)) = (step.get(declared), step.get(previous)) else { continue };
            let live = step.get(live);
            path.within(step, |path| match live {
                Some(live) => self.find_respelt(path, [declared, previous, live], shape, found),
                // Built-in kinds never store these, and sending them keeps them declared.
                None if self.is_custom
                    && declared == previous
                    && is_blank(declared)
                    && !declared.is_object()
                    && self.drift_at(path).is_none() =>
                {
                    found.push(path.clone());
                }
                None => {}
            });
        }
    }

    /// The places under an `ignore` rule that the write would otherwise touch.
    fn ignored(&self, request: &Value, shape: &Shape, losing: &FieldSet) -> Vec<Path> {
        let mut paths = Vec::new();
        for rule in &self.ignore {
            // A new list item has no live value to keep.
            let is_in_live_item = |path: &Path| {
                let item = path.0.iter().rposition(|step| !matches!(step, Step::Field(_)));
                item.is_none_or(|depth| depth + 1 == path.0.len() || path.prefix(depth + 1).get(self.live).is_some())
            };
            paths.extend(rule.expand(request).iter().map(|path| shape.keyed(path, request)).filter(is_in_live_item));
            paths.extend(
                rule.expand(self.live)
                    .iter()
                    .map(|path| shape.keyed(path, self.live))
                    .filter(|path| losing.touches(path)),
            );
        }
        paths.sort();
        paths.dedup();
        paths
    }

    /// What the stack and earlier deployers set, and the request no longer has.
    fn losses(&self, request: &Value, losing: &FieldSet) -> Vec<Path> {
        let is_other = |manager: &Manager| manager.name != self.us && !self.is_taken_over(manager);
        // Only another applier's claim on a declared field is deliberate; the rest merely wrote it back.
        let shares = |manager: &Manager| manager.applies && !self.policy.deployers.contains(&manager.name);
        let claims = self.managers.fields(|manager| is_other(manager) && shares(manager));
        let rest = self.managers.fields(|manager| is_other(manager) && !shares(manager)).without(&self.owned_then);
        let mut losses = abandoned(
            &FieldSet::union([losing, &self.owned_then]),
            &FieldSet::union([&claims, &rest]),
            request,
            self.live,
        );
        let has_drifted =
            |path: &Path| self.drift.iter().any(|field| path.starts_with(&field.change.path.stable_prefix()));
        losses.retain(|path| !self.is_protected(path) && (losing.touches(path) || !has_drifted(path)));
        losses
    }

    fn reverts(&self) -> Vec<Edit> {
        let dropped = |field: &DriftField| {
            field.change.after.is_some() && field.change.path.stable_prefix().get(self.declared).is_none()
        };
        let by_hand =
            |field: &DriftField| field.manager.as_ref().is_some_and(|manager| self.policy.by_hand.contains(manager));
        let edit = |field: &DriftField| match field.declared {
            true => Edit { path: field.change.path.stable_prefix(), value: None },
            false => Edit { path: field.change.path.clone(), value: field.change.before.clone() },
        };
        self.drift
            .iter()
            .filter(|field| self.revert && (!field.declared || dropped(field) && by_hand(field)))
            .map(edit)
            .collect()
    }
}
