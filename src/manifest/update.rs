//! The update path: for an object that must lose, or keep, a field that the stack does not own,
//! which server-side apply can neither forecast nor do. A PUT of the wanted object can.

use serde_json::{Value, json};

use crate::{
    model::Handover,
    object::{FieldSet, Managers, Path, STACK_LABEL, Shape, Step, is_blank, merge},
};

/// Makes `request` say at `kept` what the live object says.
pub fn keep_live(request: &mut Value, kept: &[Path], live: &Value) {
    for path in kept {
        match path.get(live) {
            Some(value) => path.set(request, value.clone()),
            None => drop(path.remove(request)),
        }
    }
}

/// The live object, edited as `handover` says, with the request merged on.
pub fn wanted(live: &Value, request: &Value, handover: &Handover) -> Value {
    let mut wanted = live.clone();
    for edit in &handover.edits {
        match &edit.value {
            Some(value) => edit.path.set(&mut wanted, value.clone()),
            None => drop(edit.path.remove(&mut wanted)),
        }
    }
    merge(&mut wanted, request, &Shape::of(&[&Managers::of(live)]));
    wanted
}

/// The wanted object, with the stack's ownership cut down to its label. The server-side apply that
/// follows then has nothing to remove, so only the PUT changes values and pods roll once.
pub fn put_body(live: &Value, request: &Value, handover: &Handover, us: &str) -> Value {
    let api_version = &request["apiVersion"];
    let stays = |entry: &&Value| !handover.drops(entry) && (entry["manager"] != us || entry["subresource"].is_string());
    let mut entries: Vec<Value> =
        live["metadata"]["managedFields"].as_array().into_iter().flatten().filter(stays).cloned().collect();
    for entry in &mut entries {
        if handover.retired.iter().any(|retired| entry["apiVersion"] == *retired) {
            Path::fields(&["apiVersion"]).set(entry, api_version.clone());
        }
    }
    let label = json!({"f:metadata": {"f:labels": {format!("f:{STACK_LABEL}"): {}}}});
    entries.push(json!({"manager": us, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": label}));
    let mut body = wanted(live, request, handover);
    Path::fields(&["metadata", "managedFields"]).set(&mut body, entries.into());
    body
}

/// The fields of `owned` that are live, that `request` does not declare, and that `stay` does not hold.
pub fn abandoned(owned: &FieldSet, stay: &FieldSet, request: &Value, live: &Value) -> Vec<Path> {
    let mut found = Vec::new();
    find_abandoned(&mut Path::default(), owned, Some(stay), Some(request), live, &mut found);
    found
}

fn find_abandoned(
    path: &mut Path,
    owned: &FieldSet,
    stay: Option<&FieldSet>,
    request: Option<&Value>,
    live: &Value,
    found: &mut Vec<Path>,
) {
    for (step, node) in &owned.children {
        let Some(live) = step.get(live).filter(|_| !path.is_keyed_by(step)) else { continue };
        let (stay, request) =
            (stay.and_then(|stay| stay.children.get(step)), request.and_then(|request| step.get(request)));
        path.within(step.clone(), |path| {
            let goes_whole = match step {
                // Others' fields inside a list item do not keep it alive.
                Step::Keys(_) => node.member && !stay.is_some_and(|stay| stay.member),
                _ => stay.is_none() && !path.is_label_map(),
            };
            match request.is_none() && goes_whole {
                true => found.push(path.clone()),
                false => find_abandoned(path, node, stay, request, live, found),
            }
        });
    }
}

/// Everything live at `path` that `request` does not declare, whoever owns it.
pub fn undeclared(path: &Path, request: &Value, live: &Value, shape: &Shape) -> Vec<Path> {
    fn visit(
        path: &mut Path,
        request: Option<&Value>,
        live: &Value,
        shape: &Shape,
        scope: &Path,
        found: &mut Vec<Path>,
    ) {
        if !path.overlaps(scope) {
            return;
        }
        if request.is_none_or(|request| request.is_null() && !is_blank(live)) && path.starts_with(scope) {
            return found.push(path.clone());
        }
        let children: Vec<(Step, &Value, &Shape)> = match live {
            Value::Object(map) => {
                map.iter().map(|(name, value)| (Step::field(name), value, shape.field(name))).collect()
            }
            Value::Array(items) => {
                shape.steps(items).into_iter().flatten().zip(items).map(|(step, v)| (step, v, shape.item())).collect()
            }
            _ => Vec::new(),
        };
        for (step, live, shape) in children {
            let request = request.and_then(|request| step.get(request));
            if !path.is_keyed_by(&step) {
                path.within(step, |path| visit(path, request, live, shape, scope, found));
            }
        }
    }
    let mut found = Vec::new();
    visit(&mut Path::default(), Some(request), live, shape, path, &mut found);
    found
}
