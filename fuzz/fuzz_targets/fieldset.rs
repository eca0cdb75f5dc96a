//! Any JSON reads as FieldsV1, and each of its leaves is in the set and can be stored as a path.

#![no_main]

use kubeplan_fuzz::object::{FieldSet, Path};

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(fields) = serde_json::from_slice(json) else { return };
    let set = FieldSet::parse(&fields);
    assert_eq!(FieldSet::union([&set, &set]), set);
    for leaf in set.leaves(&Path::default()) {
        assert_eq!(set.leaf_over(&leaf).as_ref(), Some(&leaf));
        assert_eq!(leaf.to_string().parse::<Path>().ok(), Some(leaf));
    }
});
