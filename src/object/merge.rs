//! A manifest laid over a live object, as server-side apply would lay it.

use std::collections::VecDeque;

use serde_json::Value;

use super::Shape;

/// Merges maps by name and keyed lists by key. Everything else in `manifest` replaces what is there.
pub fn merge(live: &mut Value, manifest: &Value, shape: &Shape) {
    match (&mut *live, manifest) {
        (Value::Object(map), Value::Object(wanted)) if !shape.is_atomic() => {
            for (name, value) in wanted {
                merge(map.entry(name).or_insert(Value::Null), value, shape.field(name));
            }
        }
        // A null declares nothing inside a map or list that others have fields in.
        (Value::Object(_), Value::Null) if !shape.is_atomic() => {}
        (Value::Array(items), Value::Null) if shape.steps(items).is_some() => {}
        (Value::Array(items), Value::Array(wanted)) => match merge_keyed(items, wanted, shape) {
            Some(merged) => *items = merged,
            None => items.clone_from(wanted),
        },
        _ => *live = manifest.clone(),
    }
}

/// The manifest's items come in the manifest's order, and the others keep their places among them.
fn merge_keyed(items: &[Value], wanted: &[Value], shape: &Shape) -> Option<Vec<Value>> {
    let positions: Vec<Option<usize>> = shape.steps(items)?.iter().map(|step| step.position(wanted)).collect();
    let mut queue: VecDeque<(bool, Value)> = wanted.iter().map(|item| (false, item.clone())).collect();
    for (item, position) in items.iter().zip(&positions) {
        if let Some((exists, slot)) = position.and_then(|position| queue.get_mut(position)) {
            let declared = std::mem::replace(slot, item.clone());
            merge(slot, &declared, shape.item());
            *exists = true;
        }
    }
    let mut merged = Vec::new();
    for (item, position) in items.iter().zip(&positions) {
        if position.is_none() {
            merged.push(item.clone());
            continue;
        }
        while let Some((exists, next)) = queue.pop_front() {
            merged.push(next);
            if exists {
                break;
            }
        }
    }
    merged.extend(queue.into_iter().map(|(_, item)| item));
    Some(merged)
}
