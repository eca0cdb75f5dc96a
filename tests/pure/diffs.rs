//! A diff says all that differs, and says it briefly.

use kubeplan::object::{FieldChange, Op, Path, Shape, Step, diff, unstable_paths};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    generate::{object, object_shape, seeded, value},
    support::printed,
};

/// Follows a diff as a client would, knowing nothing but the changes.
fn patched(mut object: Value, changes: &[FieldChange]) -> Value {
    // Outer lists settle first, since inner paths count by new positions. Within a list, items go
    // from the back, the rest are put in order, and new ones come from the front.
    let mut changes: Vec<_> = changes.iter().collect();
    changes.sort_by_key(|change| {
        let depth = change.path.0.len();
        let position = if let Some(Step::Index(index)) = change.path.0.last() { *index as isize } else { 0 };
        match change.op {
            Op::Remove => (depth, 0, -position),
            Op::Reorder => (depth + 1, 1, 0),
            Op::Add => (depth, 2, position),
            Op::Change => (depth, 3, 0),
        }
    });
    for FieldChange { path, op, before, after, index } in changes {
        let after = after.clone().unwrap_or_default();
        match (op, path.0.last().unwrap(), index) {
            (Op::Remove, ..) => assert_eq!(&path.remove(&mut object), before),
            (Op::Reorder, ..) => reorder(list(path, &mut object), after.as_array().unwrap()),
            (Op::Add, Step::Index(at), _) | (Op::Add, _, Some(at)) => {
                list(&path.parent(), &mut object).insert(*at, after)
            }
            _ => {
                assert_eq!(path.get(&object), before.as_ref());
                path.set(&mut object, after);
            }
        }
    }
    object
}

fn list<'v>(path: &Path, object: &'v mut Value) -> &'v mut Vec<Value> {
    path.get_mut(object).and_then(Value::as_array_mut).unwrap()
}

/// `order` holds whole items, or the keys of those in a keyed list.
fn reorder(items: &mut Vec<Value>, order: &[Value]) {
    let mut rest = std::mem::take(items);
    for wanted in order {
        let is_it = |item: &Value| item == wanted || wanted.get("name").is_some_and(|name| item["name"] == *name);
        items.push(rest.remove(rest.iter().position(is_it).unwrap()));
    }
    assert!(rest.is_empty());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn applying_a_diff_to_before_gives_after(before in object(value()), after in object(value())) {
        for shape in [object_shape(), Shape::unknown()] {
            prop_assert_eq!(&patched(before.clone(), &diff(&before, &after, &shape)), &after);
            prop_assert_eq!(diff(&after, &after, &shape), []);
        }
    }
}

fn summary(before: Value, after: Value) -> Vec<String> {
    diff(&before, &after, &object_shape()).iter().map(|change| format!("{:?} {}", change.op, change.path)).collect()
}

fn in_spec(field: &str, before: Value, after: Value) -> Vec<String> {
    summary(json!({"spec": {field: before}}), json!({"spec": {field: after}}))
}

#[test]
fn one_item_inserted_in_a_list_without_keys_is_one_change() {
    assert_eq!(in_spec("keyless", json!(["a", "b", "c"]), json!(["a", "new", "b", "c"])), ["Add .spec.keyless[1]"]);
}

#[test]
fn the_same_items_in_a_new_order_are_a_reorder() {
    let (a, b) = (json!({"name": "a"}), json!({"name": "b"}));
    for field in ["keyed", "set", "keyless"] {
        assert_eq!(in_spec(field, json!([a, b]), json!([b, a])), [format!("Reorder .spec.{field}")]);
    }
}

#[test]
fn items_are_named_by_key_unless_two_share_one() {
    let item = |value: u8| json!({"name": "a", "value": value});
    assert_eq!(in_spec("keyed", json!([item(1)]), json!([item(2)])), [r#"Change .spec.keyed[name="a"].value"#]);
    assert_eq!(in_spec("keyed", json!([item(1)]), json!([item(1), item(2)])), ["Add .spec.keyed[1]"]);
}

#[test]
fn absent_null_and_empty_all_differ() {
    let changes = summary(json!({"a": null, "b": {}}), json!({"b": null, "c": []}));
    assert_eq!(changes, ["Remove .a", "Change .b", "Add .c"]);
}

#[test]
fn labels_and_secret_keys_are_listed_one_by_one_and_other_subtrees_whole() {
    let before = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {}});
    let two = json!({"a": "1", "b": "2"});
    let after = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"labels": two}, "data": two, "other": two});
    assert_eq!(
        summary(before, after),
        ["Add .data.a", "Add .data.b", "Add .metadata.labels.a", "Add .metadata.labels.b", "Add .other"]
    );
}

#[test]
fn what_the_server_keeps_for_itself_is_no_change() {
    let version = |n: u8| json!({"apiVersion": n, "metadata": {"generation": n}, "status": n, "spec": {"status": n}});
    assert_eq!(summary(version(1), version(2)), ["Change .spec.status"]);
}

#[test]
fn two_forecasts_disagree_only_where_a_value_is_invented() {
    let forecast = |stamp: &str| json!({"metadata": {"uid": stamp}, "spec": {"keyed": [{"name": "a", "value": stamp}, {"name": stamp}]}});
    let unstable = unstable_paths(&forecast("x"), &forecast("y"), &object_shape());
    assert_eq!(printed(&unstable), [r#".spec.keyed[name="a"].value"#, ".spec.keyed[1].name"]);
}
