//! Nothing that a mask hides shows in an object, a change, a path or a message.

use kubeplan::object::{LAST_APPLIED, MASKED, Mask, ObjectRef, Rule, Secrecy, Shape, diff};
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{
    generate::{object, object_shape, seeded, value},
    support::path,
};

fn mask<'s>(kind: &str, secrecy: &'s Secrecy, paths: &[&str]) -> Mask<'s> {
    let rule = |path: &&str| serde_json::from_value(json!({"path": path})).unwrap();
    Mask::new(&named(kind), secrecy, &paths.iter().map(rule).collect::<Vec<Rule>>())
}

fn named(kind: &str) -> ObjectRef {
    ObjectRef { api_version: "v1".into(), kind: kind.into(), namespace: None, name: "a".into() }
}

/// Both objects and the changes between them, as a caller would get them.
fn all_that_shows(mask: &Mask, before: &Value, after: &Value, shape: &Shape) -> String {
    let changes: Vec<_> = diff(before, after, shape).iter().map(|change| mask.change(change)).collect();
    json!([mask.object(before.clone()), mask.object(after.clone()), changes]).to_string()
}

/// Marks each scalar in `value`, keeping different ones different.
fn mark(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(mark),
        Value::Array(items) => items.iter_mut().for_each(mark),
        _ => *value = format!("hunter2 {value}").into(),
    }
}

const RULES: &[&str] = &[
    ".spec",
    ".spec.map",
    ".spec.map.a",
    ".spec.map[*].b",
    ".spec.set",
    ".spec.set[*]",
    ".spec.keyed",
    ".spec.keyed[*].name",
    ".spec.keyed[*].value",
    ".spec.keyed[1].value",
    r#".spec.keyed[name="a"].value"#,
    r#".spec.keyed[name="a"].value[*]"#,
    ".spec.keyless[1]",
    ".spec.keyless[2].a",
    ".spec.keyless[*][0]",
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_value_under_a_rule_shows(mut before in object(value()), mut after in object(value()), rule in select(RULES)) {
        for object in [&mut before, &mut after] {
            for hidden in path(rule).expand(object) {
                mark(hidden.get_mut(object).unwrap());
            }
        }
        let secrecy = Secrecy::default();
        for shape in [object_shape(), Shape::unknown()] {
            let shown = all_that_shows(&mask("T", &secrecy, &[rule]), &before, &after, &shape);
            prop_assert!(!shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn no_value_of_a_secret_shows_whatever_its_type(mut data in [value(), value()]) {
        data.iter_mut().for_each(mark);
        let [before, after] = data.map(|data| {
            let metadata = json!({"annotations": {"copy": data, LAST_APPLIED: data}});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data, "stringData": data})
        });
        let secrecy = Secrecy::default();
        for before in [before, json!({})] {
            let shown = all_that_shows(&mask("Secret", &secrecy, &[]), &before, &after, &Shape::unknown());
            prop_assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}

#[test]
fn a_secret_shows_its_key_names_and_declared_annotations() {
    let secrecy = Secrecy::of(&named("Secret"), &json!({"metadata": {"annotations": {"owner": "shop"}}}));
    let secret = |hidden: &str| json!({"metadata": {"annotations": {"owner": "shop", "copy": hidden}}, "data": {"password": hidden}});
    assert_eq!(mask("Secret", &secrecy, &[]).object(secret("hunter2")), secret(MASKED));
}

#[test]
fn a_rule_hides_its_own_item_and_leaves_the_others() {
    let version =
        |value: u8| json!({"spec": {"keyed": [{"name": "a", "value": value}, {"name": "b", "value": value}]}});
    let secrecy = Secrecy::default();
    let mask = mask("T", &secrecy, &[r#".spec.keyed[name="a"].value"#]);
    let shown: Vec<_> = diff(&version(1), &version(2), &object_shape()).iter().map(|one| mask.change(one)).collect();
    let wanted = json!([
        {"path": r#".spec.keyed[name="a"].value"#, "op": "change", "sensitive": true},
        {"path": r#".spec.keyed[name="b"].value"#, "op": "change", "before": 1, "after": 2},
    ]);
    assert_eq!(json!(shown), wanted);
}

#[test]
fn a_hidden_value_stays_hidden_when_its_position_shifts() {
    let before = json!({"args": ["--password", "hunter2"]});
    let after = json!({"args": ["--verbose", "--password", "other"]});
    let secrecy = Secrecy::default();
    let shown = all_that_shows(&mask("T", &secrecy, &[".args[1]"]), &before, &after, &Shape::unknown());
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[test]
fn managed_fields_do_not_give_away_a_hidden_key() {
    let fields = json!({"f:users": {r#"k:{"token":"hunter2"}"#: {}}});
    let object = json!({"metadata": {"managedFields": [{"fieldsV1": fields}]}, "users": [{"token": "hunter2"}]});
    let secrecy = Secrecy::default();
    for rule in [".users", ".users[*]", ".users[*].token"] {
        let shown = mask("T", &secrecy, &[rule]).object(object.clone()).to_string();
        assert!(!shown.contains("hunter2"), "{rule}: {shown}");
    }
}

#[test]
fn a_message_loses_a_secret_in_each_spelling() {
    let secret = json!({"data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "two\nlines", "c": "on"}});
    let message = r#"aHVudGVyMg== is hunter2, "two\nlines" is dHdvCmxpbmVz, and on is only a word"#;
    let secrecy = Secrecy::default();
    let scrubbed = mask("Secret", &secrecy, &[]).scrub(message, &[&secret]);
    assert_eq!(scrubbed.replace(MASKED, "_"), r#"_ is _, "_" is _, and _ is only a word"#);
}
