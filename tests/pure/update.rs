//! Merging a manifest onto a live object, and the PUT that is built from that.

use kubeplan::{
    manifest::{abandoned, keep_live, put_body, undeclared, wanted},
    model::{Edit, Handover},
    object::{FieldSet, merge},
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    generate::{object, object_shape, seeded, value},
    support::{path, printed, shape},
};

fn merged(mut live: Value, manifest: &Value) -> Value {
    merge(&mut live, manifest, &object_shape());
    live
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn merging_twice_is_merging_once(live in object(value()), manifest in object(value())) {
        let once = merged(live, &manifest);
        prop_assert_eq!(merged(once.clone(), &manifest), once);
    }
}

#[test]
fn keyed_lists_and_sets_merge_and_other_lists_are_replaced() {
    let live = json!({"spec": {"keyed": [{"name": "a", "old": 1}], "set": ["x"], "keyless": [1, 2], "other": 1}});
    let manifest = json!({"spec": {"keyed": [{"name": "a", "new": 2}], "set": ["y"], "keyless": [3]}});
    let spec = json!({"keyed": [{"name": "a", "old": 1, "new": 2}], "set": ["x", "y"], "keyless": [3], "other": 1});
    assert_eq!(merged(live, &manifest)["spec"], spec);
}

#[test]
fn declared_items_take_the_manifests_order_around_the_others() {
    let (live, manifest) = (json!({"spec": {"set": ["a", "theirs", "b"]}}), json!({"spec": {"set": ["b", "a"]}}));
    assert_eq!(merged(live, &manifest)["spec"]["set"], json!(["b", "theirs", "a"]));
}

#[test]
fn an_atomic_map_is_replaced_and_null_leaves_a_shared_one() {
    let mut live = json!({"selector": {"a": 1}, "labels": {"a": 1}});
    let shape = shape(json!({"f:selector": {}, "f:labels": {"f:a": {}}}));
    merge(&mut live, &json!({"selector": {"b": 2}, "labels": null}), &shape);
    assert_eq!(live, json!({"selector": {"b": 2}, "labels": {"a": 1}}));
}

#[test]
fn a_port_that_leaves_out_its_protocol_merges_with_the_tcp_one() {
    let mut live = json!([{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]);
    merge(
        &mut live,
        &json!([{"port": 53, "name": "a"}]),
        &shape(json!({r#"k:{"port":53,"protocol":"TCP"}"#: {"f:port": {}}})),
    );
    assert_eq!(live, json!([{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP", "name": "a"}]));
}

#[test]
fn a_kept_field_is_sent_as_it_is_live_or_not_at_all() {
    let mut request = json!({"replicas": 2, "paused": true, "image": "new"});
    keep_live(&mut request, &[path(".replicas"), path(".paused")], &json!({"replicas": 5, "image": "old"}));
    assert_eq!(request, json!({"replicas": 5, "image": "new"}));
}

#[test]
fn the_wanted_object_has_the_edits_under_the_request() {
    let live = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}, "a": 1, "b": 1});
    let edits = [(".strategy.rollingUpdate", None), (".a", Some(json!(2))), (".b", Some(json!(2)))];
    let edits = edits.map(|(at, value)| Edit { path: path(at), value }).into();
    let request = json!({"strategy": {"type": "Recreate"}, "b": 3});
    assert_eq!(
        wanted(&live, &request, &Handover { edits, ..Handover::default() }),
        json!({"strategy": {"type": "Recreate"}, "a": 2, "b": 3})
    );
}

#[test]
fn a_put_drops_earlier_deployers_and_leaves_the_stack_its_label() {
    let entries = json!([
        {"manager": "kubeplan/shop", "apiVersion": "a/v1", "fieldsV1": {"f:spec": {}}},
        {"manager": "helm", "apiVersion": "a/v1"},
        {"manager": "helm", "apiVersion": "a/v2", "subresource": "status"},
        {"manager": "operator", "apiVersion": "a/v1"},
    ]);
    let handover = Handover { edits: Vec::new(), managers: vec!["helm".into()], retired: vec!["a/v1".into()] };
    let live = json!({"metadata": {"managedFields": entries}});
    let body = put_body(&live, &json!({"apiVersion": "a/v2"}), &handover, "kubeplan/shop");
    let label = json!({"f:metadata": {"f:labels": {"f:kubeplan/stack": {}}}});
    let wanted = json!([
        {"manager": "helm", "apiVersion": "a/v2", "subresource": "status"},
        {"manager": "operator", "apiVersion": "a/v2"},
        {"manager": "kubeplan/shop", "apiVersion": "a/v2", "operation": "Apply", "fieldsType": "FieldsV1", "fieldsV1": label},
    ]);
    assert_eq!(body["metadata"]["managedFields"], wanted);
}

#[test]
fn a_field_is_abandoned_unless_it_is_declared_or_shared() {
    let item = json!({".": {}, "f:name": {}, "f:value": {}});
    let owned = FieldSet::parse(&json!({
        "f:metadata": {"f:labels": {".": {}, "f:old": {}}},
        "f:env": {r#"k:{"name":"A"}"#: item, r#"k:{"name":"B"}"#: item},
        "f:shared": {}, "f:gone": {},
    }));
    let stay = FieldSet::parse(&json!({"f:shared": {}, "f:env": {r#"k:{"name":"B"}"#: {"f:value": {}}}}));
    let env = json!([{"name": "A", "value": "a"}, {"name": "B", "value": "b"}]);
    let live = json!({"metadata": {"labels": {"old": "1", "theirs": "2"}}, "env": env, "shared": 1});
    let found = abandoned(&owned, &stay, &json!({"metadata": {}, "env": [{"name": "A"}]}), &live);
    assert_eq!(printed(&found), [r#".env[name="A"].value"#, r#".env[name="B"]"#, ".metadata.labels.old"]);
}

#[test]
fn undeclared_fields_are_found_only_at_the_refused_path() {
    let live = json!({"spec": {"keyed": [{"name": "a", "value": 1}, {"name": "b"}], "other": 1}});
    let request = json!({"spec": {"keyed": [{"name": "a"}]}});
    let found = undeclared(&path(".spec.keyed"), &request, &live, &object_shape());
    assert_eq!(printed(&found), [r#".spec.keyed[name="a"].value"#, r#".spec.keyed[name="b"]"#]);
}
