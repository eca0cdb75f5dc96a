//! Field paths, and the FieldsV1 sets that they index.

use kubeplan::object::{FieldSet, Literal, Path, Step};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
};
use serde_json::{Value, json};

use crate::{
    generate::{seeded, value},
    support::{path, printed},
};

fn name() -> impl Strategy<Value = String> {
    prop_oneof!["[a-z0-9_-]{1,4}", r#"[]\[.*=,"\\ a0]{0,4}"#, any::<String>()]
}

fn literal() -> impl Strategy<Value = Literal> {
    let numbers = prop_oneof![any::<i64>().prop_map(Value::from), any::<f64>().prop_map(Value::from)];
    prop_oneof![name().prop_map(Value::from), numbers, value()].prop_map(|value| Literal::of(&value))
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        name().prop_map(Step::Field),
        btree_map(name(), literal(), 1..4).prop_map(|keys| Step::Keys(keys.into_iter().collect())),
        literal().prop_map(Step::Value),
        any::<usize>().prop_map(Step::Index),
        Just(Step::Any),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_path_survives_printing_and_parsing(path in vec(step(), 1..6).prop_map(Path)) {
        prop_assert_eq!(path.to_string().parse::<Path>().ok(), Some(path));
    }
}

#[test]
fn a_path_prints_in_one_way() {
    let written = r#"["spec"].ports[protocol="TCP",port=80]["a.b"]"#;
    assert_eq!(path(written).to_string(), r#".spec.ports[port=80,protocol="TCP"]["a.b"]"#);
}

#[test]
fn what_is_no_path_is_refused_with_an_example() {
    let too_long = ".a".repeat(200);
    for text in ["", ".", "spec", ".a..b", ".a[", ".a[]", ".a[-1]", ".a[name=app]", ".a[b=1,]", ".a/b", &too_long] {
        let error = text.parse::<Path>().expect_err(text).to_string();
        assert!(error.contains("a path looks like"), "{error}");
    }
}

#[test]
fn a_port_without_a_protocol_is_the_tcp_one() {
    let ports = json!([{"port": 53, "protocol": "UDP"}, {"port": 53}, {"port": 80}]);
    assert_eq!(path(r#"[port=53,protocol="TCP"]"#).get(&ports), Some(&ports[1]));
    assert_eq!(path(r#"[port=80,protocol="UDP"]"#).get(&ports), None);
}

#[test]
fn setting_makes_maps_on_the_way_and_never_list_items() {
    let mut object = json!({"a": null, "list": [{"name": "x"}]});
    path(".a.b.c").set(&mut object, json!(1));
    path(r#".list[name="absent"].b.c"#).set(&mut object, json!(2));
    path(r#".list[name="y"]"#).set(&mut object, json!({"name": "y"}));
    assert_eq!(object, json!({"a": {"b": {"c": 1}}, "list": [{"name": "x"}, {"name": "y"}]}));
}

#[test]
fn a_wildcard_expands_over_lists_and_maps() {
    let object = json!({"a": [{"b": {"x": 1, "y": 2}}, {}, {"b": [3]}]});
    assert_eq!(printed(&path(".a[*].b[*]").expand(&object)), [".a[0].b.x", ".a[0].b.y", ".a[2].b[0]"]);
}

#[test]
fn fields_v1_reads_as_paths_and_passes_over_what_it_does_not_know() {
    let set = FieldSet::parse(&json!({
        "f:ports": {r#"k:{"protocol":"TCP","port":80}"#: {".": {}, "f:name": {}}, "k:{": {}, "k:{}": {}},
        "f:set": {r#"v:"a:b""#: {}, "i:2": {}, "z:new": {}},
    }));
    let port = r#".ports[port=80,protocol="TCP"]"#;
    assert_eq!(printed(&set.leaves(&Path::default())), [&format!("{port}.name"), r#".set[="a:b"]"#, ".set[2]"]);
    assert!(set.node(&path(port)).unwrap().member);
    assert!(!set.node(&path(".ports")).unwrap().member);
}

#[test]
fn no_path_is_read_that_could_not_be_read_back_once_stored() {
    // Printing sorts the keys, which puts the one that serde_json reserves first.
    for reserved in ["1", r#""2""#] {
        let value = format!(r#"{{"a":0,"$serde_json::private::RawValue":{reserved}}}"#);
        assert!(format!(".set[={value}]").parse::<Path>().is_err());
        assert!(format!(".list[key=[{value}]]").parse::<Path>().is_err());
        let elements = json!({format!("v:{value}"): {}, format!(r#"k:{{"key":{value}}}"#): {}, r#"v:{"a":0.5}"#: {}});
        let set = FieldSet::parse(&json!({"f:set": elements}));
        assert_eq!(printed(&set.leaves(&Path::default())), [r#".set[={"a":0.5}]"#]);
    }
}

#[test]
fn a_leaf_covers_what_is_inside_it() {
    let set = FieldSet::parse(&json!({"f:spec": {"f:selector": {}}}));
    assert_eq!(set.leaf_over(&path(".spec.selector.app")), Some(path(".spec.selector")));
    assert!(set.touches(&path(".spec")) && !set.touches(&path(".spec.replicas")));
}
