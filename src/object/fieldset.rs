//! Sets of fields, as `managedFields` records them in the FieldsV1 format.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Literal, Path, Step};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSet {
    /// Whether this node is in the set itself, and is not only on the way to others.
    pub member: bool,
    pub children: BTreeMap<Step, FieldSet>,
}

impl FieldSet {
    /// Reads FieldsV1. Elements of a form that this version does not know are passed over.
    pub fn parse(fields: &Value) -> Self {
        Self { member: false, ..Self::parse_node(fields) }
    }

    fn parse_node(fields: &Value) -> Self {
        let entries = fields.as_object().into_iter().flatten();
        let children: BTreeMap<_, _> =
            entries.filter_map(|(element, inner)| Some((parse_step(element)?, Self::parse_node(inner)))).collect();
        Self { member: children.is_empty() || fields.get(".").is_some(), children }
    }

    pub fn union<'s>(sets: impl IntoIterator<Item = &'s Self>) -> Self {
        let mut all = Self::default();
        sets.into_iter().for_each(|set| all.add(set));
        all
    }

    fn add(&mut self, other: &Self) {
        self.member |= other.member;
        for (step, child) in &other.children {
            self.children.entry(step.clone()).or_default().add(child);
        }
    }

    /// The members that `other` does not have.
    pub fn without(&self, other: &Self) -> Self {
        let rest = |(step, child): (&Step, &Self)| {
            let child = other.children.get(step).map_or_else(|| child.clone(), |theirs| child.without(theirs));
            (child.member || !child.children.is_empty()).then(|| (step.clone(), child))
        };
        Self { member: self.member && !other.member, children: self.children.iter().filter_map(rest).collect() }
    }

    pub fn is_leaf(&self) -> bool {
        self.member && self.children.is_empty()
    }

    pub fn node(&self, path: &Path) -> Option<&Self> {
        path.0.iter().try_fold(self, |node, step| node.children.get(step))
    }

    /// The leaf of this set that `path` is, or lies inside.
    pub fn leaf_over(&self, path: &Path) -> Option<Path> {
        let mut node = self;
        for (depth, step) in path.0.iter().enumerate() {
            node = node.children.get(step)?;
            if node.is_leaf() {
                return Some(path.prefix(depth + 1));
            }
        }
        None
    }

    /// Whether the set has anything at, inside or around `path`.
    pub fn touches(&self, path: &Path) -> bool {
        self.node(path).is_some() || self.leaf_over(path).is_some()
    }

    /// The leaves of this node, which is at `path`.
    pub fn leaves(&self, path: &Path) -> Vec<Path> {
        if self.is_leaf() {
            return vec![path.clone()];
        }
        self.children.iter().flat_map(|(step, child)| child.leaves(&path.join(step.clone()))).collect()
    }
}

fn parse_step(element: &str) -> Option<Step> {
    match element.split_once(':')? {
        ("f", name) => Some(Step::field(name)),
        ("i", index) => index.parse().ok().map(Step::Index),
        ("v", json) => Literal::storable(&serde_json::from_str(json).ok()?).map(Step::Value),
        ("k", json) => {
            let keys: BTreeMap<String, Value> = serde_json::from_str(json).ok()?;
            let keys: Vec<_> =
                keys.into_iter().map(|(name, key)| Some((name, Literal::storable(&key)?))).collect::<Option<_>>()?;
            (!keys.is_empty()).then_some(Step::Keys(keys))
        }
        _ => None,
    }
}
