//! What an apply has done so far, in the form in which it enters the inventory.

use std::{collections::HashMap, sync::Arc};

use crate::{
    cluster::{Live, Resource},
    drift::Written,
    model::{Action, Basis, Held, Inventory, Plan, PlanStep, Summary},
    object::{FieldChange, Managers, ObjectKey, Packed, Shape, diff, kinds},
    store::{Commit, Entry, Extent, Store},
};

#[derive(Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    removed: Vec<ObjectKey>,
    actions: Vec<Action>,
    /// The objects as the server returned them from a write. The monitor reads the others itself.
    pub written: Vec<Written>,
    /// The stamps of the CRDs that this apply wrote, by name.
    schemas: HashMap<String, String>,
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.actions.is_empty()
    }

    fn basis(&self, step: &PlanStep) -> Basis {
        let written = Resource::from(step).crd_name().and_then(|name| self.schemas.get(&name));
        Basis { schema: written.or(step.basis.schema.as_ref()).cloned(), rules: step.basis.rules }
    }

    /// `is_certain` is false for an object that was only found to have been written.
    pub fn add(&mut self, store: &Store, step: &PlanStep, live: Live, is_certain: bool) {
        if step.object.is(kinds::CRD) {
            self.schemas.insert(step.object.name.clone(), live.head.stamp());
        }
        let held = Held {
            object: step.object.clone(),
            plural: step.plural.clone(),
            uid: live.head.uid.clone(),
            resource_version: live.head.resource_version.clone(),
            manifest: store.digest(step.manifest.text().as_bytes()),
            snapshot: store.digest(live.body.text().as_bytes()),
            basis: is_certain.then(|| self.basis(step)),
        };
        let entry = Entry { held: Arc::new(held), bodies: Some((step.manifest.clone(), live.body.clone())) };
        self.written.extend(is_certain.then(|| Written { key: step.object.key(), entry: entry.clone(), live }));
        self.entries.push(entry);
        self.actions.push(step.action);
    }

    pub fn rebase(&mut self, step: &PlanStep, inventory: &Inventory) {
        if let Some(held) = inventory.objects.get(&step.object.key()) {
            self.entries.push(Entry {
                held: Arc::new(Held { basis: Some(self.basis(step)), ..Held::clone(held) }),
                bodies: None,
            });
            self.actions.push(step.action);
        }
    }

    pub fn remove(&mut self, step: &PlanStep) {
        self.removed.push(step.object.key());
        self.actions.push(if step.action == Action::Replace { Action::Delete } else { step.action });
    }

    pub fn commit<'c>(&'c self, plan: &'c Plan, extent: Extent) -> Commit<'c> {
        let summary = Summary { unchanged: plan.summary.unchanged, ..Summary::of(self.actions.iter().copied()) };
        Commit { plan, entries: &self.entries, removed: &self.removed, summary, extent }
    }
}

/// Where the stored object differs from the forecast, other than in what was unknown or what had
/// already changed before the write.
pub fn deviations(step: &PlanStep, before: Option<&Packed>, stored: &Packed) -> Vec<FieldChange> {
    let Some(forecast) = step.forecast.as_ref().map(Packed::unpack) else { return Vec::new() };
    let (before, stored) = (before.map(Packed::unpack), stored.unpack());
    let managers = Managers::of(&stored);
    let mut changes = diff(&forecast, &stored, &Shape::of(&[&managers]));
    changes.retain(|change| !managers.is_status(&change.path));
    changes.retain(|change| {
        let is_unknown = step.unknown.iter().any(|unknown| unknown.stable_prefix().overlaps(&change.path));
        let is_planned = step.fields.iter().any(|field| field.change.path.overlaps(&change.path));
        !is_unknown
            && (is_planned || before.as_ref().is_none_or(|before| change.path.get(before) != change.after.as_ref()))
    });
    changes
}
