//! The difference between two versions of an object, field by field.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use similar::{Algorithm, DiffTag};
use utoipa::ToSchema;

use super::{Path, Shape, Step, body::SERVER_METADATA};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Add,
    Remove,
    Change,
    Reorder,
}

/// One difference, with its values unmasked.
///
/// In a list without keys, a removed item has its old position and every other its new one.
/// A `reorder` of a keyed list holds the keys of the items that both versions have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    pub path: Path,
    pub op: Op,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub after: Option<Value>,
    /// Where an item that is added to a keyed list comes to stand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
}

/// Keeps a `null` apart from an absent member.
pub fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl FieldChange {
    pub fn between(path: &Path, before: Option<&Value>, after: Option<&Value>) -> Self {
        let op = match (before, after) {
            (None, _) => Op::Add,
            (_, None) => Op::Remove,
            _ => Op::Change,
        };
        Self { path: path.clone(), op, before: before.cloned(), after: after.cloned(), index: None }
    }
}

/// Compares two objects. `status`, the API version and server-set metadata are never changes.
pub fn diff(before: &Value, after: &Value, shape: &Shape) -> Vec<FieldChange> {
    let mut differ =
        Differ { is_secret: after["kind"] == "Secret" && after["apiVersion"] == "v1", changes: Vec::new() };
    differ.value(&mut Path::default(), Some(before), Some(after), shape);
    differ.changes
}

fn is_bookkeeping(parent: &Path, name: &str) -> bool {
    match parent.0.as_slice() {
        [] => matches!(name, "status" | "apiVersion"),
        [metadata] => metadata.is_field("metadata") && SERVER_METADATA.contains(&name),
        _ => false,
    }
}

struct Differ {
    is_secret: bool,
    changes: Vec<FieldChange>,
}

impl Differ {
    fn value(&mut self, path: &mut Path, before: Option<&Value>, after: Option<&Value>, shape: &Shape) {
        match (before, after) {
            _ if before == after => {}
            (Some(Value::Object(old)), Some(Value::Object(new))) => self.map(path, old, new, shape),
            (Some(Value::Array(old)), Some(Value::Array(new))) => match (shape.steps(old), shape.steps(new)) {
                (Some(old_steps), Some(new_steps)) => self.keyed(path, (old, &old_steps), (new, &new_steps), shape),
                _ => self.keyless(path, old, new, shape.item()),
            },
            (None, Some(Value::Object(new))) if self.lists_each_key(path, new) => {
                self.map(path, &Map::new(), new, shape)
            }
            (Some(Value::Object(old)), None) if self.lists_each_key(path, old) => {
                self.map(path, old, &Map::new(), shape)
            }
            _ => self.changes.push(FieldChange::between(path, before, after)),
        }
    }

    fn lists_each_key(&self, path: &Path, map: &Map<String, Value>) -> bool {
        let secret_data = self.is_secret && matches!(path.0.as_slice(), [only] if only.is_field("data"));
        !map.is_empty() && (secret_data || path.is_label_map())
    }

    fn map(&mut self, path: &mut Path, old: &Map<String, Value>, new: &Map<String, Value>, shape: &Shape) {
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            if !is_bookkeeping(path, name) {
                path.within(Step::field(name), |path| {
                    self.value(path, old.get(name), new.get(name), shape.field(name))
                });
            }
        }
    }

    fn keyed(&mut self, path: &mut Path, old: (&[Value], &[Step]), new: (&[Value], &[Step]), shape: &Shape) {
        let old_by_step: HashMap<_, _> = old.1.iter().zip(old.0).collect();
        let new_by_step: HashMap<_, _> = new.1.iter().zip(new.0).collect();
        for (step, item) in old.1.iter().zip(old.0).filter(|(step, _)| !new_by_step.contains_key(step)) {
            self.changes.push(FieldChange::between(&path.join(step.clone()), Some(item), None));
        }
        let shared_order = |(items, steps): (&[Value], &[Step]), other: &HashMap<&Step, &Value>| -> Value {
            steps.iter().zip(items).filter(|(step, _)| other.contains_key(step)).map(|(_, v)| shape.key_of(v)).collect()
        };
        self.reorder(path, shared_order(old, &new_by_step), shared_order(new, &old_by_step));
        for (index, (step, item)) in new.1.iter().zip(new.0).enumerate() {
            path.within(step.clone(), |path| match old_by_step.get(step) {
                Some(earlier) => self.value(path, Some(earlier), Some(item), shape.item()),
                None => self
                    .changes
                    .push(FieldChange { index: Some(index), ..FieldChange::between(path, None, Some(item)) }),
            });
        }
    }

    fn reorder(&mut self, path: &Path, before: Value, after: Value) {
        if before != after {
            let (before, after) = (Some(before), Some(after));
            self.changes.push(FieldChange { path: path.clone(), op: Op::Reorder, before, after, index: None });
        }
    }

    fn keyless(&mut self, path: &mut Path, old: &[Value], new: &[Value], item_shape: &Shape) {
        let mut numbers = HashMap::new();
        let mut number = |item| {
            let next = numbers.len();
            *numbers.entry(item).or_insert(next)
        };
        let old_numbers: Vec<usize> = old.iter().map(&mut number).collect();
        let new_numbers: Vec<usize> = new.iter().map(&mut number).collect();
        let sorted = |numbers: &[usize]| {
            let mut numbers = numbers.to_vec();
            numbers.sort_unstable();
            numbers
        };
        if sorted(&old_numbers) == sorted(&new_numbers) {
            return self.reorder(path, old.into(), new.into());
        }
        // Past the deadline the alignment is coarser, and still right.
        let deadline = Instant::now() + Duration::from_secs(2);
        let (mut old_at, mut new_at) = (0, 0);
        for op in similar::capture_diff_slices_deadline(Algorithm::Myers, &old_numbers, &new_numbers, Some(deadline)) {
            let (removed, added) = (op.old_range().len(), op.new_range().len());
            for offset in (0..removed.max(added)).filter(|_| op.tag() != DiffTag::Equal) {
                let before = old.get(old_at + offset).filter(|_| offset < removed);
                let after = new.get(new_at + offset).filter(|_| offset < added);
                let index = offset + if after.is_some() { new_at } else { old_at };
                path.within(Step::Index(index), |path| self.value(path, before, after, item_shape));
            }
            (old_at, new_at) = (old_at + removed, new_at + added);
        }
    }
}

/// Where two forecasts of the same write disagree. List items are paired by position, since a
/// key may itself be invented.
pub fn unstable_paths(first: &Value, second: &Value, shape: &Shape) -> Vec<Path> {
    fn visit(path: &mut Path, a: &Value, b: Option<&Value>, shape: &Shape, found: &mut Vec<Path>) {
        match (a, b) {
            _ if Some(a) == b => {}
            (Value::Object(map), Some(other @ Value::Object(_))) => {
                for (name, inner) in map {
                    if !is_bookkeeping(path, name) {
                        path.within(Step::field(name), |path| {
                            visit(path, inner, other.get(name), shape.field(name), found)
                        });
                    }
                }
            }
            (Value::Array(items), Some(Value::Array(others))) if items.len() == others.len() => {
                let steps = shape.steps(items).zip(shape.steps(others));
                for (index, (item, other)) in items.iter().zip(others).enumerate() {
                    let keyed =
                        steps.as_ref().and_then(|(a, b)| a.get(index).filter(|step| b.get(index) == Some(step)));
                    let step = keyed.cloned().unwrap_or(Step::Index(index));
                    path.within(step, |path| visit(path, item, Some(other), shape.item(), found));
                }
            }
            _ => found.push(path.clone()),
        }
    }
    let mut found = Vec::new();
    visit(&mut Path::default(), first, Some(second), shape, &mut found);
    found
}
