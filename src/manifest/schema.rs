//! Checks against an OpenAPI schema, for objects that the API server cannot be asked about yet.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::Flaw;
use crate::object::{Path, Step};

const METADATA_FIELDS: [&str; 7] =
    ["annotations", "finalizers", "generateName", "labels", "name", "namespace", "ownerReferences"];

/// The known word that `word` is most likely a slip for.
pub fn nearest<'k>(word: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    // The cost grows with the length, and so long a word is no slip.
    let word = Some(word).filter(|word| word.len() <= 100)?.to_lowercase();
    let scored = known.into_iter().map(|known| (strsim::damerau_levenshtein(&word, &known.to_lowercase()), known));
    scored.min().filter(|(distance, _)| *distance <= (word.len() / 3).max(1)).map(|(_, known)| known)
}

/// A CustomResourceDefinition.
pub struct Crd(pub Value);

impl Crd {
    fn text(&self, fields: &[&str]) -> &str {
        Path::fields(fields).get(&self.0).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.text(&["spec", "group"])
    }

    pub fn kind(&self) -> &str {
        self.text(&["spec", "names", "kind"])
    }

    pub fn plural(&self) -> &str {
        self.text(&["spec", "names", "plural"])
    }

    pub fn is_namespaced(&self) -> bool {
        self.text(&["spec", "scope"]) == "Namespaced"
    }

    fn versions(&self) -> impl Iterator<Item = (&str, &Value)> {
        let versions = self.0["spec"]["versions"].as_array().into_iter().flatten();
        versions.filter_map(|version| Some((version["name"].as_str()?, version)))
    }

    pub fn served_versions(&self) -> impl Iterator<Item = &str> {
        self.versions().filter(|(_, version)| version["served"] == true).map(|(name, _)| name)
    }

    pub fn schema(&self, version: &str) -> Option<Schema<'_>> {
        let (_, version) = self.versions().find(|(name, _)| *name == version)?;
        Some(Schema { node: &version["schema"]["openAPIV3Schema"], definitions: &Value::Null })
    }

    pub fn storage_version(&self) -> Option<&str> {
        self.versions().find(|(_, version)| version["storage"] == true).map(|(name, _)| name)
    }

    pub fn converts_by_webhook(&self) -> bool {
        self.text(&["spec", "conversion", "strategy"]) == "Webhook"
    }

    /// The field that the `scale` subresource writes.
    pub fn replicas(&self, version: &str) -> Option<Path> {
        let (_, version) = self.versions().find(|(name, _)| *name == version)?;
        version["subresources"]["scale"]["specReplicasPath"].as_str()?.parse().ok()
    }
}

#[derive(Clone, Copy)]
pub struct Schema<'s> {
    node: &'s Value,
    definitions: &'s Value,
}

/// What a schema says about one member of a map.
enum Member<'s> {
    Typed(Schema<'s>),
    Free,
    Unknown,
}

impl<'s> Schema<'s> {
    /// A kind's schema in the document that the API server publishes for its group and version.
    pub fn published(document: &'s Value, kind: &str) -> Option<Self> {
        let definitions = &document["components"]["schemas"];
        let names_kind = |node: &&Value| {
            node["x-kubernetes-group-version-kind"]
                .as_array()
                .is_some_and(|all| all.iter().any(|one| one["kind"] == kind))
        };
        definitions.as_object()?.values().find(names_kind).map(|node| Self { node, definitions })
    }

    fn enter(self, node: &'s Value) -> Self {
        let reference = node["$ref"].as_str().or_else(|| node["allOf"][0]["$ref"].as_str());
        let target = reference.and_then(|reference| self.definitions.get(reference.rsplit('/').next()?));
        Self { node: target.unwrap_or(node), ..self }
    }

    fn flag(self, name: &str) -> bool {
        self.node[name] == true
    }

    fn properties(self) -> impl Iterator<Item = (&'s String, &'s Value)> {
        self.node["properties"].as_object().into_iter().flatten()
    }

    fn items(self) -> Option<Self> {
        self.node.get("items").map(|items| self.enter(items))
    }

    fn member(self, name: &str, is_root: bool) -> Member<'s> {
        let is_resource = is_root || self.flag("x-kubernetes-embedded-resource");
        // Built-in kinds publish raw JSON as an object that says nothing more.
        let is_raw = !self.definitions.is_null() && self.node.get("properties").is_none();
        match (self.node["properties"].get(name), &self.node["additionalProperties"]) {
            _ if is_resource && matches!(name, "apiVersion" | "kind" | "metadata") => Member::Free,
            (Some(node), _) | (None, node @ Value::Object(_)) => Member::Typed(self.enter(node)),
            (None, Value::Bool(true)) => Member::Free,
            _ if self.flag("x-kubernetes-preserve-unknown-fields") || is_raw => Member::Free,
            _ => Member::Unknown,
        }
    }

    /// Calls `visit` for each map that the schema describes, outermost first.
    fn each_map(
        self,
        value: &mut Value,
        path: &mut Path,
        visit: &mut impl FnMut(Self, &mut Map<String, Value>, &Path),
    ) {
        match value {
            Value::Object(map) => {
                visit(self, map, path);
                for (name, inner) in map {
                    if let Member::Typed(schema) = self.member(name, path.0.is_empty()) {
                        path.within(Step::field(name), |path| schema.each_map(inner, path, visit));
                    }
                }
            }
            Value::Array(items) => {
                let Some(schema) = self.items() else { return };
                for (index, item) in items.iter_mut().enumerate() {
                    path.within(Step::Index(index), |path| schema.each_map(item, path, visit));
                }
            }
            _ => {}
        }
    }

    fn takes_null(self) -> bool {
        self.flag("nullable") || self.node.get("type").is_none() && !self.flag("x-kubernetes-int-or-string")
    }

    /// Server-side apply refuses `null` in a typed field, where a create would drop it. [empty-values]
    pub fn drop_nulls(self, object: &mut Value) {
        self.each_map(object, &mut Path::default(), &mut |schema, map, path| {
            let refused = |name: &str| matches!(schema.member(name, path.0.is_empty()), Member::Typed(field) if !field.takes_null());
            map.retain(|name, value| !(value.is_null() && refused(name)));
        });
    }

    pub fn fill_defaults(self, object: &mut Value) {
        self.each_map(object, &mut Path::default(), &mut |schema, map, _| {
            for (name, default) in schema.properties().filter_map(|(name, node)| Some((name, node.get("default")?))) {
                map.entry(name).or_insert_with(|| default.clone());
            }
        });
    }

    /// Removes the fields that the schema does not know, as the server would, and says which.
    pub fn prune(self, object: &mut Value) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        self.each_map(object, &mut Path::default(), &mut |schema, map, path| {
            map.retain(|name, _| {
                let unknown = matches!(schema.member(name, path.0.is_empty()), Member::Unknown);
                flaws.extend(
                    unknown.then(|| unknown_field(path, name, schema.properties().map(|(known, _)| known.as_str()))),
                );
                !unknown
            });
        });
        flaws
    }

    pub fn unknown_fields(self, manifest: &Value) -> Vec<Flaw> {
        let names = manifest["metadata"].as_object().into_iter().flat_map(Map::keys);
        let misspelt = names.filter(|name| !METADATA_FIELDS.contains(&name.as_str()));
        let mut flaws: Vec<_> =
            misspelt.map(|name| unknown_field(&Path::fields(&["metadata"]), name, METADATA_FIELDS)).collect();
        flaws.extend(self.prune(&mut manifest.clone()));
        flaws
    }

    /// Types, bounds, choices, list keys, and required and unknown fields. No message repeats a value.
    pub fn check(self, manifest: &Value) -> Vec<Flaw> {
        let mut flaws = self.unknown_fields(manifest);
        let mut defaulted = manifest.clone();
        self.fill_defaults(&mut defaulted);
        self.check_value(&defaulted, &mut Path::default(), &mut flaws);
        flaws
    }

    fn check_value(self, value: &Value, path: &mut Path, flaws: &mut Vec<Flaw>) {
        if let Some(message) = self.objection(value) {
            return flaws.push(Flaw::at(path, message));
        }
        if let Value::Object(map) = value {
            let required = self.node["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            for name in required.filter(|name| !map.contains_key(*name)) {
                flaws.push(Flaw::at(
                    &path.join(Step::field(name)),
                    format!("{name} is required by the CRD, and is missing."),
                ));
            }
            for (name, inner) in map {
                if let Member::Typed(schema) = self.member(name, path.0.is_empty()) {
                    path.within(Step::field(name), |path| schema.check_value(inner, path, flaws));
                }
            }
        }
        if let (Value::Array(items), Some(schema)) = (value, self.items()) {
            for (index, item) in items.iter().enumerate() {
                path.within(Step::Index(index), |path| schema.check_value(item, path, flaws));
            }
        }
    }

    fn objection(self, value: &Value) -> Option<String> {
        let wanted = if self.flag("x-kubernetes-int-or-string") {
            Some("integer or string")
        } else {
            self.node["type"].as_str()
        };
        let found = match value {
            Value::Null if self.takes_null() => return None,
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() || wanted == Some("number") => "number",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        if let Some(wanted) = wanted.filter(|wanted| !wanted.split(" or ").any(|one| one == found)) {
            return Some(format!("The CRD wants a value of type {wanted} here, not {found}."));
        }
        if self.node["enum"].as_array().is_some_and(|choices| !choices.contains(value)) {
            return Some(format!("The CRD allows only {}.", self.node["enum"]));
        }
        let (size, bounds) = match value {
            Value::Number(number) => (number.as_f64()?, ["minimum", "maximum"]),
            Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"]),
            Value::Array(items) if self.has_duplicates(items) => {
                return Some("Two items of this list have the same key.".to_owned());
            }
            Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"]),
            _ => return None,
        };
        let [low, high] = bounds.map(|bound| self.node[bound].as_f64());
        let broken = [low.is_some_and(|low| size < low), high.is_some_and(|high| size > high)];
        bounds
            .iter()
            .zip(broken)
            .find(|(_, broken)| *broken)
            .map(|(bound, _)| format!("The CRD sets {bound} {} here.", self.node[bound]))
    }

    fn has_duplicates(self, items: &[Value]) -> bool {
        let keys = self.node["x-kubernetes-list-map-keys"].as_array();
        let identities: HashSet<Vec<&Value>> = match (self.node["x-kubernetes-list-type"].as_str(), keys) {
            (Some("set"), _) => items.iter().map(|item| vec![item]).collect(),
            (Some("map"), Some(keys)) => {
                items.iter().map(|item| keys.iter().filter_map(|key| item.get(key.as_str()?)).collect()).collect()
            }
            _ => return false,
        };
        identities.len() < items.len()
    }
}

fn unknown_field<'k>(parent: &Path, name: &str, known: impl IntoIterator<Item = &'k str>) -> Flaw {
    let hint = nearest(name, known).map(|known| format!(" Did you mean `{known}`?")).unwrap_or_default();
    Flaw::at(&parent.join(Step::field(name)), format!("There is no field `{name}` here.{hint}"))
}
