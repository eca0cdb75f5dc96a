//! Plans, applies and drift boiled down to sorted lines, so that one `assert_eq!` says it all.

use serde_json::Value;

/// The items of a list. An absent list has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    let Some(text) = value.as_str() else { panic!("wanted text, got {value}") };
    text
}

/// `Kind/name` of anything that has an `object`.
pub fn label(item: &Value) -> String {
    format!("{}/{}", text(&item["object"]["kind"]), text(&item["object"]["name"]))
}

/// The item of a list that is about `Kind/name`.
#[track_caller]
pub fn about<'v>(list: &'v Value, wanted: &str) -> &'v Value {
    let found = items(list).iter().find(|item| item.get("object").is_some() && label(item) == wanted);
    let Some(item) = found else { panic!("nothing is about {wanted} in {list:#}") };
    item
}

pub fn sorted<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values = Vec::from_iter(values);
    values.sort();
    values
}

fn lines(list: &Value, member: &str) -> Vec<String> {
    sorted(items(list).iter().map(|item| match item.get("object") {
        Some(_) => format!("{} {}", text(&item[member]), label(item)),
        None => text(&item[member]).to_owned(),
    }))
}

/// Of a plan: `update Deployment/web`.
#[track_caller]
pub fn changes(plan: &Value) -> Vec<String> {
    assert!(plan["changes"].is_array(), "this is no plan: {plan:#}");
    lines(&plan["changes"], "action")
}

/// Of a plan or a refusal: `overwrite Deployment/web`, or `mass-delete`.
pub fn requires(plan: &Value) -> Vec<String> {
    lines(&plan["requires"], "consent")
}

/// Of a plan: `hook-skipped Pod/smoke`.
pub fn warnings(plan: &Value) -> Vec<String> {
    lines(&plan["warnings"], "code")
}

/// Of an apply: `done Deployment/web`.
pub fn outcomes(apply: &Value) -> Vec<String> {
    lines(&apply["results"], "outcome")
}

/// Of a drift: `modified Deployment/web`.
#[track_caller]
pub fn drifted(drift: &Value) -> Vec<String> {
    assert!(drift["objects"].is_array(), "this is no drift: {drift:#}");
    lines(&drift["objects"], "state")
}

/// Of one change or one drifted object: the paths of its fields.
pub fn paths(item: &Value) -> Vec<String> {
    sorted(items(&item["fields"]).iter().map(|field| text(&field["path"]).to_owned()))
}

/// The value at a field path. This reads the documented syntax without kubeplan's own parser, so
/// that a fault there cannot hide itself.
pub fn value_at<'v>(value: &'v Value, path: &str) -> Option<&'v Value> {
    if path.is_empty() {
        return Some(value);
    }
    if let Some(rest) = path.strip_prefix('.') {
        let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        assert!(!name.is_empty() && name.chars().all(is_plain), "not a field path: {path}");
        return value_at(value.get(name)?, rest);
    }
    let mut rest = path.strip_prefix('[').unwrap_or_else(|| panic!("not a field path: {path}"));
    if rest.starts_with(|c: char| c == '"' || c.is_ascii_digit()) {
        let inner = match take_literal(&mut rest) {
            Value::String(name) => value.get(name),
            index => value.get(usize::try_from(index.as_u64()?).ok()?),
        };
        return value_at(inner?, &rest[1..]);
    }
    let mut candidates: Vec<_> = items(value).iter().collect();
    while let Some((key, after)) = rest.split_once('=').filter(|_| !rest.starts_with(']')) {
        rest = after;
        let (key, wanted) = (key.trim_start_matches(','), take_literal(&mut rest));
        candidates.retain(|item| wanted == *if key.is_empty() { item } else { &item[key] });
    }
    value_at(candidates.first()?, &rest[1..])
}

fn take_literal(rest: &mut &str) -> Value {
    let mut reader = serde_json::Deserializer::from_str(rest).into_iter();
    let literal = reader.next().and_then(Result::ok).unwrap_or_else(|| panic!("not a literal: {rest}"));
    *rest = &rest[reader.byte_offset()..];
    literal
}

#[test]
fn every_kind_of_step_is_followed() {
    let ports = serde_json::json!([{"port": 80, "protocol": "UDP"}, {"port": 80, "protocol": "TCP", "name": "web"}]);
    let object = serde_json::json!({"ports": ports, "notes": {"a.b/c]": ["x", "y"]}});
    assert_eq!(value_at(&object, r#".ports[port=80,protocol="TCP"].name"#).unwrap(), "web");
    assert_eq!(value_at(&object, ".ports[0].protocol").unwrap(), "UDP");
    assert_eq!(value_at(&object, r#".notes["a.b/c]"][="y"]"#).unwrap(), "y");
    assert_eq!(value_at(&object, ".ports[port=81].name"), None);
}
