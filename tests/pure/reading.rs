//! The forms in which people send manifests all read as kubectl reads them.

use kubeplan::manifest::Limits;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{accepted, config_map, config_map_json, manifests, names, read_within};

#[derive(Deserialize)]
struct Case {
    name: String,
    yaml: String,
    kubectl: Verdict,
}

/// The `spec` that kubectl 1.33 read, or its error.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok(Value),
    Err(String),
}

#[test]
fn yaml_edge_cases_read_as_in_kubectl() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../yaml-cases.json")).unwrap();
    for Case { name, yaml, kubectl } in cases {
        let spec = read_within(yaml, Limits::default()).map(|read| read.documents[0].manifest.unpack()["spec"].take());
        match (kubectl, spec) {
            // Go prints a float of this size without an exponent.
            (Verdict::Ok(wanted), Ok(spec)) if wanted["v"].is_u64() && !wanted["v"].is_i64() => {
                assert_eq!(spec["v"].as_f64(), wanted["v"].as_f64(), "{name}");
            }
            (Verdict::Ok(wanted), spec) => assert_eq!(spec.ok(), Some(wanted), "{name}"),
            (Verdict::Err(error), spec) => assert!(spec.is_err(), "{name}: kubectl says {error}"),
        }
    }
}

fn two_documents() -> String {
    format!("{}data:\n  text: |\n    größe\n    二\n---\n{}", config_map("a"), config_map("b"))
}

#[test]
fn line_endings_and_encodings_change_nothing() {
    let plain = two_documents();
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let forms: [Vec<u8>; 6] = [
        plain.replace('\n', "\r\n").into(),
        plain.replace('\n', "\r").into(),
        plain.trim_end().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ];
    assert_eq!(manifests(&plain)[0]["data"]["text"], "größe\n二\n");
    for form in forms {
        assert_eq!(manifests(form), manifests(&plain));
    }
}

#[test]
fn files_joined_with_their_byte_order_marks_are_read() {
    assert_eq!(names(format!("\u{feff}{}\u{feff}---\n{}", config_map("a"), config_map("b"))), ["a", "b"]);
}

#[test]
fn empty_documents_are_passed_over() {
    let body = format!("---\n---\n# only a comment\n--- # here too\n{}...\n---\nnull\n---\n{{}}\n---", config_map("a"));
    assert_eq!(names(body), ["a"]);
}

#[test]
fn a_directive_stays_with_its_document() {
    assert_eq!(names(format!("{}...\n%YAML 1.1\n---\n{}", config_map("a"), config_map("b"))), ["a", "b"]);
}

#[test]
fn a_marker_inside_a_block_splits_nothing() {
    let body = format!("{}data:\n  nested: |\n    a: 1\n    ---\n    b: 2\n", config_map("a"));
    assert_eq!(manifests(body)[0]["data"]["nested"], "a: 1\n---\nb: 2\n");
}

#[test]
fn json_comes_as_a_stream_an_array_or_yaml_documents() {
    let (a, b) = (config_map_json("a"), config_map_json("b"));
    for body in [
        format!("{a}{b}"),
        format!("\n{a:#}\n{b:#}\n").replace("  ", "\t"),
        format!("[{a} ,\n{b}]"),
        format!("[[{a}], [], null] [{b}]"),
        format!("{a}\n---\n{b}"),
    ] {
        assert_eq!(manifests(&body), [a.clone(), b.clone()], "{body}");
    }
}

#[test]
fn flow_style_that_starts_like_json_is_yaml() {
    assert_eq!(names("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"), ["a"]);
}

#[test]
fn whole_numbers_in_json_are_integers() {
    let body = r#"{"apiVersion": "v1", "kind": "T", "metadata": {"name": "a"}, "spec": [2.0, 1e3, 0.5]}"#;
    assert_eq!(manifests(body)[0]["spec"], json!([2, 1000, 0.5]));
}

/// The same value as JSON and as YAML, which the reader takes by different routes.
fn in_both_syntaxes(value: &Value) -> [String; 2] {
    [format!("{value:#}"), format!("---\n{value:#}")]
}

#[test]
fn lists_are_unwrapped_however_they_nest() {
    let list = |items: Value| json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {}});
    let nested = list(json!([config_map_json("a"), list(json!([config_map_json("b")])), list(json!(null))]));
    for body in in_both_syntaxes(&nested) {
        assert_eq!(names(body), ["a", "b"]);
    }
}

#[test]
fn the_items_of_a_typed_list_take_its_type() {
    let list = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a"}}]});
    for body in in_both_syntaxes(&list).into_iter().chain([format!("[{list}]")]) {
        assert_eq!(manifests(body), [config_map_json("a")]);
    }
}

#[test]
fn a_named_object_keeps_its_items() {
    for kind in ["AllowList", "Basket"] {
        let object =
            json!({"apiVersion": "a.b/v1", "kind": kind, "metadata": {"name": "a"}, "items": [1, {"b": "],"}]});
        for body in in_both_syntaxes(&object) {
            assert_eq!(manifests(body), std::slice::from_ref(&object));
        }
    }
}

#[test]
fn the_items_of_a_list_share_anchors() {
    for anchor in ["", "&all"] {
        let body = format!(
            "kind: List\nitems: {anchor}\n- &first {{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}}}\n\
             - {{<<: *first, metadata: {{name: b}}}}\n"
        );
        assert_eq!(manifests(body), [config_map_json("a"), config_map_json("b")]);
    }
}

#[test]
fn an_export_loses_what_only_the_cluster_sets() {
    let body = "apiVersion: v1\nkind: ConfigMap\nstatus: {}\n\
                metadata: {name: a, namespace: shop, uid: u, resourceVersion: '7', managedFields: []}\n";
    assert_eq!(manifests(body), [config_map_json("a")]);
    assert_eq!(accepted(body).documents[0].object.namespace.as_deref(), Some("shop"));
}

#[test]
fn each_object_knows_its_line() {
    let (b, c) = (config_map_json("b"), config_map_json("c"));
    let body = format!("# note\n{}---\nkind: List\nitems:\n- {b}\n\n- {c}\n", config_map("a"));
    let places: Vec<_> = accepted(body).documents.iter().filter_map(|document| document.place()).collect();
    assert_eq!(places, ["line 2", "line 8", "line 10"]);
}
