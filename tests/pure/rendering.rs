//! YAML that kubeplan prints means what was stored.

use kubeplan::view::render::yaml;
use proptest::{prelude::*, sample::select};
use serde_json::json;

use crate::{
    generate::{object, seeded, value},
    support::{config_map_json, manifests},
};

const TEXTS: &[&str] =
    &["", "no", "0644", "a: b", "- a", "one\ntwo", "one\n\n  two\n", " one\ntwo", "one\n\n", "a\r\nb"];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn printed_yaml_reads_back_the_same(
        spec in object(prop_oneof![value(), select(TEXTS).prop_map(|text| json!([text, [text], {text: text}]))])
    ) {
        let mut manifest = config_map_json("a");
        manifest["spec"] = spec;
        prop_assert_eq!(manifests(yaml(&manifest)), [manifest]);
    }
}
