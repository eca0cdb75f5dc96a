//! How the lists of an object are keyed, inferred from `managedFields` so that no schema is needed.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::{FieldSet, Literal, Managers, Path, Step};

#[derive(Debug)]
pub struct Shape {
    fields: BTreeMap<String, Shape>,
    /// What any item shows holds for its siblings too, even those that nobody owns.
    item: Option<Box<Shape>>,
    keys: BTreeSet<String>,
    is_set: bool,
    owned: bool,
}

static UNKNOWN: Shape = Shape::unknown();

impl Shape {
    pub const fn unknown() -> Self {
        Self { fields: BTreeMap::new(), item: None, keys: BTreeSet::new(), is_set: false, owned: false }
    }

    pub fn of(managers: &[&Managers]) -> Self {
        let mut shape = Self::unknown();
        managers.iter().flat_map(|managers| &managers.0).for_each(|manager| shape.learn(&manager.fields));
        shape
    }

    fn learn(&mut self, set: &FieldSet) {
        self.owned |= set.member;
        for (step, child) in &set.children {
            match step {
                Step::Field(name) => self.fields.entry(name.clone()).or_insert_with(Self::unknown).learn(child),
                Step::Keys(keys) => {
                    self.keys.extend(keys.iter().map(|(name, _)| name.clone()));
                    self.item.get_or_insert_with(|| Box::new(Self::unknown())).learn(child);
                }
                Step::Value(_) => self.is_set = true,
                Step::Index(_) | Step::Any => {}
            }
        }
    }

    pub fn field(&self, name: &str) -> &Self {
        self.fields.get(name).unwrap_or(&UNKNOWN)
    }

    pub fn item(&self) -> &Self {
        self.item.as_deref().unwrap_or(&UNKNOWN)
    }

    /// Whether a map here is owned as one value.
    pub fn is_atomic(&self) -> bool {
        self.owned && self.fields.is_empty()
    }

    /// The step that names each item, if the list is keyed and its keys are distinct.
    pub fn steps(&self, items: &[Value]) -> Option<Vec<Step>> {
        if self.keys.is_empty() && !self.is_set {
            return None;
        }
        let steps: Vec<Step> = items.iter().map(|item| self.step(item)).collect::<Option<_>>()?;
        (steps.iter().collect::<HashSet<_>>().len() == steps.len()).then_some(steps)
    }

    fn step(&self, item: &Value) -> Option<Step> {
        if self.is_set {
            return Some(Step::Value(Literal::of(item)));
        }
        let keys: Vec<_> =
            self.keys.iter().filter_map(|name| Some((name.clone(), Literal::of(item.get(name)?)))).collect();
        (!keys.is_empty()).then_some(Step::Keys(keys))
    }

    /// `path`, with the items of keyed lists in `root` named by their keys.
    pub fn keyed(&self, path: &Path, root: &Value) -> Path {
        let (mut shape, mut value) = (self, Some(root));
        let mut rename = |step: &Step| {
            let items = value.and_then(Value::as_array);
            let named = items.and_then(|items| shape.steps(items)?.into_iter().nth(step.position(items)?));
            shape = if let Step::Field(name) = step { shape.field(name) } else { shape.item() };
            value = value.and_then(|value| step.get(value));
            named.unwrap_or_else(|| step.clone())
        };
        Path(path.0.iter().map(&mut rename).collect())
    }

    /// An item cut down to what identifies it.
    pub fn key_of(&self, item: &Value) -> Value {
        match item.as_object().filter(|_| !self.is_set) {
            Some(map) => {
                map.iter().filter(|(name, _)| self.keys.contains(*name)).map(|(k, v)| (k, v.clone())).collect()
            }
            None => item.clone(),
        }
    }
}
