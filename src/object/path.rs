//! Field paths: one syntax for diffs, drift, conflicts and rules.

use std::{fmt, str::FromStr};

use serde_json::{Map, Value};

use super::string_form;

/// A JSON value that identifies a list item, in a form that can be ordered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Literal {
    Text(String),
    Integer(i64),
    /// Any other value, as compact JSON.
    Json(String),
}

impl Literal {
    pub fn of(value: &Value) -> Self {
        match (value, value.as_i64()) {
            (Value::String(text), _) => Self::Text(text.clone()),
            (_, Some(number)) => Self::Integer(number),
            _ => Self::Json(value.to_string()),
        }
    }

    /// The literal, unless its printed form would not read back: paths are stored as text, and
    /// serde_json gives a map whose first key is one of its private markers another meaning.
    pub(super) fn storable(value: &Value) -> Option<Self> {
        match Self::of(value) {
            Self::Json(json) if serde_json::from_str::<Value>(&json).ok().as_ref() != Some(value) => None,
            literal => Some(literal),
        }
    }

    fn is(&self, value: &Value) -> bool {
        match self {
            Self::Text(text) => value.as_str() == Some(text),
            Self::Integer(number) => value.as_i64() == Some(*number),
            Self::Json(_) => *self == Self::of(value),
        }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => Value::from(text.as_str()).fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Json(json) => json.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// `.name` or `["any.name"]`
    Field(String),
    /// `[port=80,protocol="TCP"]`, in alphabetical order
    Keys(Vec<(String, Literal)>),
    /// `[="value"]`
    Value(Literal),
    /// `[0]`
    Index(usize),
    /// `[*]`, in rules only
    Any,
}

impl Step {
    pub fn field(name: &str) -> Self {
        Self::Field(name.to_owned())
    }

    pub fn is_field(&self, name: &str) -> bool {
        matches!(self, Self::Field(field) if field == name)
    }

    /// Where in a list the item that this step names is.
    pub fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Index(index) => (*index < items.len()).then_some(*index),
            Self::Value(literal) => items.iter().position(|item| literal.is(item)),
            Self::Keys(keys) => {
                let exact = |item: &Value| keys.iter().all(|(name, key)| item.get(name).is_some_and(|v| key.is(v)));
                items.iter().position(exact).or_else(|| items.iter().position(|item| fits_by_default(keys, item)))
            }
            Self::Field(_) | Self::Any => None,
        }
    }

    pub fn get<'v>(&self, value: &'v Value) -> Option<&'v Value> {
        match (self, value) {
            (Self::Field(name), Value::Object(map)) => map.get(name),
            (_, Value::Array(items)) => items.get(self.position(items)?),
            _ => None,
        }
    }

    fn get_mut<'v>(&self, value: &'v mut Value) -> Option<&'v mut Value> {
        match (self, value) {
            (Self::Field(name), Value::Object(map)) => map.get_mut(name),
            (_, Value::Array(items)) => self.position(items).and_then(|index| items.get_mut(index)),
            _ => None,
        }
    }
}

/// A manifest may leave out a key that the server defaults, as ports do with `protocol`.
fn fits_by_default(keys: &[(String, Literal)], item: &Value) -> bool {
    let given = |name: &str| item.get(name).filter(|value| !value.is_null());
    keys.iter().any(|(name, _)| given(name).is_some())
        && keys.iter().all(|(name, key)| match given(name) {
            Some(value) => key.is(value),
            None => name != "protocol" || matches!(key, Literal::Text(protocol) if protocol == "TCP"),
        })
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub Vec<Step>);

impl Path {
    pub fn fields(names: &[&str]) -> Self {
        Self(names.iter().map(|name| Step::field(name)).collect())
    }

    pub fn join(&self, step: Step) -> Self {
        let mut path = self.clone();
        path.0.push(step);
        path
    }

    pub fn prefix(&self, steps: usize) -> Self {
        Self(self.0.iter().take(steps).cloned().collect())
    }

    pub fn parent(&self) -> Self {
        self.prefix(self.0.len().saturating_sub(1))
    }

    /// Runs `visit` with one more step on this path.
    pub fn within<T>(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.0.push(step);
        let result = visit(self);
        self.0.pop();
        result
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// Whether one of the two lies inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.starts_with(other) || other.starts_with(self)
    }

    /// The path up to its first list without keys. Positions shift, so such a list is one value.
    pub fn stable_prefix(&self) -> Self {
        Self(self.0.iter().take_while(|step| !matches!(step, Step::Index(_))).cloned().collect())
    }

    /// Whether this is the `labels` or the `annotations` of some `metadata`.
    pub fn is_label_map(&self) -> bool {
        matches!(self.0.as_slice(), [.., parent, last]
            if parent.is_field("metadata") && (last.is_field("labels") || last.is_field("annotations")))
    }

    /// Whether this is a list item, and `field` is one of its keys.
    pub fn is_keyed_by(&self, field: &Step) -> bool {
        matches!(self.0.last(), Some(Step::Keys(keys)) if keys.iter().any(|(name, _)| field.is_field(name)))
    }

    pub fn get<'v>(&self, root: &'v Value) -> Option<&'v Value> {
        self.0.iter().try_fold(root, |value, step| step.get(value))
    }

    pub fn get_mut<'v>(&self, root: &'v mut Value) -> Option<&'v mut Value> {
        self.0.iter().try_fold(root, |value, step| step.get_mut(value))
    }

    pub fn remove(&self, root: &mut Value) -> Option<Value> {
        match (self.0.last()?, self.parent().get_mut(root)?) {
            (Step::Field(name), Value::Object(map)) => map.remove(name),
            (step, Value::Array(items)) => step.position(items).map(|index| items.remove(index)),
            _ => None,
        }
    }

    /// Sets the value, making the maps on the way. Does nothing if a list item on the way is missing.
    pub fn set(&self, root: &mut Value, value: Value) {
        if let Some(slot) = self.get_mut(root) {
            *slot = value;
            return;
        }
        let (Some(last), parent) = (self.0.last(), self.parent()) else { return };
        match (last, parent.get_mut(root)) {
            (Step::Field(name), Some(Value::Object(map))) => drop(map.insert(name.clone(), value)),
            (Step::Field(name), None | Some(Value::Null))
                if !matches!(parent.0.last(), Some(Step::Keys(_) | Step::Index(_))) =>
            {
                parent.set(root, Value::Object(Map::from_iter([(name.clone(), value)])));
            }
            (Step::Keys(_) | Step::Value(_), Some(Value::Array(items))) => items.push(value),
            _ => {}
        }
    }

    /// The paths in `root` that this one means, with each `[*]` filled in.
    pub fn expand(&self, root: &Value) -> Vec<Self> {
        let mut found = vec![(Self::default(), root)];
        for step in &self.0 {
            let mut next = Vec::new();
            for (path, value) in found {
                match (step, value) {
                    (Step::Any, Value::Array(items)) => {
                        next.extend(
                            items.iter().enumerate().map(|(index, item)| (path.join(Step::Index(index)), item)),
                        );
                    }
                    (Step::Any, Value::Object(map)) => {
                        next.extend(map.iter().map(|(name, item)| (path.join(Step::field(name)), item)));
                    }
                    _ => next.extend(step.get(value).map(|item| (path.join(step.clone()), item))),
                }
            }
            found = next;
        }
        found.into_iter().map(|(path, _)| path).collect()
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_plain)
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) if is_plain_name(name) => write!(f, ".{name}"),
            Self::Field(name) => write!(f, "[{}]", Value::from(name.as_str())),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Value(literal) => write!(f, "[={literal}]"),
            Self::Any => f.write_str("[*]"),
            Self::Keys(keys) => {
                for (position, (name, key)) in keys.iter().enumerate() {
                    f.write_str(if position == 0 { "[" } else { "," })?;
                    match is_plain_name(name) {
                        true => write!(f, "{name}={key}")?,
                        false => write!(f, "{}={key}", Value::from(name.as_str()))?,
                    }
                }
                f.write_str("]")
            }
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| step.fmt(f))
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "not a field path at character {0}; a path looks like .spec.containers[name=\"app\"].image or \
     .metadata.annotations[\"example.com/owner\"]"
)]
pub struct PathError(usize);

/// Paths are followed recursively, and no object is deeper than this.
const MAX_STEPS: usize = 128;

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let (mut rest, mut steps) = (Cursor(text), Vec::new());
        while !rest.0.is_empty() || steps.is_empty() {
            let step = rest.step().filter(|_| steps.len() < MAX_STEPS);
            steps.push(step.ok_or(PathError(text.len() - rest.0.len() + 1))?);
        }
        Ok(Self(steps))
    }
}

string_form!(Path, ".spec.template.spec.containers[name=\"app\"].image");

struct Cursor<'t>(&'t str);

impl Cursor<'_> {
    fn eat(&mut self, token: char) -> bool {
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn word(&mut self) -> Option<String> {
        let (word, rest) = self.0.split_at(self.0.find(|c| !is_plain(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        (!word.is_empty()).then(|| word.to_owned())
    }

    fn json<T: serde::de::DeserializeOwned>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        let value = values.next()?.ok()?;
        self.0 = self.0.get(values.byte_offset()..)?;
        Some(value)
    }

    fn name(&mut self) -> Option<String> {
        if self.0.starts_with('"') { self.json() } else { self.word() }
    }

    fn step(&mut self) -> Option<Step> {
        if self.eat('.') {
            return self.word().map(Step::Field);
        }
        self.eat('[').then_some(())?;
        let step = self.selector()?;
        self.eat(']').then_some(step)
    }

    fn selector(&mut self) -> Option<Step> {
        if self.eat('*') {
            return Some(Step::Any);
        }
        if self.eat('=') {
            return Some(Step::Value(Literal::storable(&self.json()?)?));
        }
        let quoted = self.0.starts_with('"');
        let mut name = self.name()?;
        if !self.eat('=') {
            return if quoted { Some(Step::Field(name)) } else { name.parse().ok().map(Step::Index) };
        }
        let mut keys = Vec::new();
        loop {
            keys.push((name, Literal::storable(&self.json()?)?));
            if !self.eat(',') {
                keys.sort();
                return Some(Step::Keys(keys));
            }
            name = self.name()?;
            self.eat('=').then_some(())?;
        }
    }
}
