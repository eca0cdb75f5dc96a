//! Objects checked against a CRD that the API server does not have yet.

use kubeplan::manifest::{Crd, Flaw, Schema, nearest};
use serde_json::{Value, json};

fn crd() -> Crd {
    let port = json!({"type": "object", "properties": {"name": {"type": "string"}, "port": {"type": "integer"}}});
    let spec = json!({"type": "object", "required": ["size", "tier"], "properties": {
        "size": {"type": "integer", "minimum": 1, "maximum": 9},
        "tier": {"type": "string", "enum": ["basic", "fast"], "default": "basic"},
        "ratio": {"type": "number"},
        "code": {"type": "string", "maxLength": 2},
        "note": {"type": "string", "nullable": true},
        "target": {"x-kubernetes-int-or-string": true},
        "limits": {"type": "object", "additionalProperties": {"type": "string"}},
        "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "ports": {
            "type": "array", "items": port, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
        },
    }});
    let root = json!({"type": "object", "properties": {"spec": spec}});
    Crd(json!({"spec": {"versions": [{"name": "v1", "served": true, "schema": {"openAPIV3Schema": root}}]}}))
}

fn widget(spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": spec})
}

fn lines(flaws: Vec<Flaw>) -> Vec<String> {
    flaws.iter().map(|flaw| format!("{}: {}", flaw.path, flaw.message)).collect()
}

fn check(spec: Value) -> Vec<String> {
    lines(crd().schema("v1").unwrap().check(&widget(spec)))
}

#[test]
fn a_valid_object_has_no_flaws() {
    for target in [json!(80), json!("http")] {
        let spec = json!({"size": 9, "ratio": 1, "code": "äö", "note": null, "target": target, "values": {"any": [1]}});
        assert_eq!(check(spec), [""; 0]);
    }
}

#[test]
fn a_required_field_may_be_left_to_its_default() {
    assert_eq!(check(json!({})), [".spec.size: size is required by the CRD, and is missing."]);
}

#[test]
fn every_flaw_is_named_without_its_value() {
    let spec = json!({
        "size": 10, "tier": "hunter2", "code": "hunter2", "target": 1.5, "limits": {"cpu": 2},
        "ports": [{"port": "hunter2"}],
    });
    let wanted = [
        ".spec.code: The CRD sets maxLength 2 here.",
        ".spec.limits.cpu: The CRD wants a value of type string here, not integer.",
        ".spec.ports[0].port: The CRD wants a value of type integer here, not string.",
        ".spec.size: The CRD sets maximum 9 here.",
        ".spec.target: The CRD wants a value of type integer or string here, not number.",
        r#".spec.tier: The CRD allows only ["basic","fast"]."#,
    ];
    assert_eq!(check(spec), wanted);
}

#[test]
fn two_items_cannot_share_a_key() {
    let spec = json!({"size": 1, "ports": [{"name": "a", "port": 1}, {"name": "a", "port": 2}]});
    assert_eq!(check(spec), [".spec.ports: Two items of this list have the same key."]);
}

#[test]
fn an_unknown_field_suggests_the_nearest_one() {
    let mut manifest = widget(json!({"size": 1, "colour": 1, "ports": [{"nmae": "a"}]}));
    manifest["metadata"]["lables"] = json!({});
    let wanted = [
        ".metadata.lables: There is no field `lables` here. Did you mean `labels`?",
        ".spec.colour: There is no field `colour` here.",
        ".spec.ports[0].nmae: There is no field `nmae` here. Did you mean `name`?",
    ];
    assert_eq!(lines(crd().schema("v1").unwrap().check(&manifest)), wanted);
}

#[test]
fn only_a_near_word_is_suggested() {
    let kinds = ["Deployment", "DaemonSet", "Pod"];
    assert_eq!(nearest("deploymnet", kinds), Some("Deployment"));
    assert_eq!(nearest("Job", kinds), None);
}

#[test]
fn null_is_dropped_only_where_the_server_would_refuse_it() {
    let mut manifest = widget(json!({
        "size": null, "target": null, "ports": [{"port": null}], "limits": {"cpu": null},
        "note": null, "values": {"a": null}, "unknown": null,
    }));
    crd().schema("v1").unwrap().drop_nulls(&mut manifest);
    let kept = json!({"ports": [{}], "limits": {}, "note": null, "values": {"a": null}, "unknown": null});
    assert_eq!(manifest, widget(kept));
}

#[test]
fn a_published_schema_is_followed_through_its_references() {
    let spec = json!({"allOf": [{"$ref": "#/components/schemas/Spec"}]});
    let document = json!({"components": {"schemas": {
        "Widget": {"x-kubernetes-group-version-kind": [{"kind": "Widget"}], "properties": {"spec": spec}},
        "Spec": {"properties": {"replicas": {"type": "integer"}, "raw": {"$ref": "#/components/schemas/Raw"}}},
        "Raw": {"type": "object"},
    }}});
    let schema = Schema::published(&document, "Widget").unwrap();
    assert_eq!(
        lines(schema.unknown_fields(&widget(json!({"replica": 1, "raw": {"any": 1}})))),
        [".spec.replica: There is no field `replica` here. Did you mean `replicas`?"]
    );
}
