//! Random values for the property tests. The seed is fixed, so that a failure repeats.

use kubeplan::object::Shape;
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{select, subsequence},
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use crate::support::shape;

/// `PROPTEST_CASES` asks for a longer run.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Values from so few scalars and keys that two of them often have parts in common.
pub fn value() -> impl Strategy<Value = Value> + Clone {
    let scalar = select(vec![json!(null), json!(true), json!(0), json!(1.5), json!("a"), json!("b")]);
    scalar.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Value::from),
            btree_map(select(vec!["a", "b", "c.d"]), inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn some_of(choices: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(choices, 0..=choices.len()).prop_shuffle()
}

/// An object with a keyed list, a set, a list without keys and a map, all of which hold `leaf`s.
pub fn object(leaf: impl Strategy<Value = Value> + Clone) -> impl Strategy<Value = Value> {
    let keyed = (some_of(&["a", "b", "c", "d"]), vec(leaf.clone(), 4)).prop_map(|(names, values)| -> Value {
        names.iter().zip(values).map(|(name, value)| json!({"name": name, "value": value})).collect()
    });
    let map = btree_map(select(vec!["a", "b", "c.d"]), leaf.clone(), 0..3);
    (keyed, some_of(&["w", "x", "y", "z"]), vec(leaf, 0..6), map).prop_map(
        |(keyed, set, keyless, map)| json!({"spec": {"keyed": keyed, "set": set, "keyless": keyless, "map": map}}),
    )
}

/// How the lists of an [`object`] are keyed.
pub fn object_shape() -> Shape {
    shape(json!({"f:spec": {"f:keyed": {r#"k:{"name":"a"}"#: {"f:name": {}}}, "f:set": {r#"v:"w""#: {}}}}))
}
