//! Masking. Values leave the service only as [`Shown`] or through [`Mask::object`].

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{FieldChange, LAST_APPLIED, ObjectRef, Op, Path, Rule, Step, diff::present, kinds, walk};

/// What stands for a masked value inside a larger one.
pub const MASKED: &str = "(sensitive)";

/// What a manifest says about masking. It is stored beside whatever is shown without the manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secrecy {
    /// The annotations that a Secret's manifest declares. Any other may be a copy of its values.
    open_annotations: Vec<String>,
}

impl Secrecy {
    pub fn of(object: &ObjectRef, manifest: &Value) -> Self {
        let annotations = manifest["metadata"]["annotations"].as_object().filter(|_| object.is(kinds::SECRET));
        Self { open_annotations: annotations.into_iter().flat_map(|map| map.keys().cloned()).collect() }
    }
}

/// One difference between two versions of an object, masked.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = FieldChange)]
#[non_exhaustive]
pub struct Shown {
    pub path: Path,
    pub op: Op,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[schema(value_type = Value, required = false)]
    pub before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[schema(value_type = Value, required = false)]
    pub after: Option<Value>,
    /// Where an item that is added to a keyed list comes to stand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// The values are masked, and `before` and `after` are left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
}

/// Hides what is secret in one object.
pub struct Mask<'s> {
    paths: Vec<Path>,
    /// For a Secret, the annotations that may be shown.
    open_annotations: Option<&'s [String]>,
}

impl<'s> Mask<'s> {
    pub fn new(object: &ObjectRef, secrecy: &'s Secrecy, sensitive: &[Rule]) -> Self {
        let mut paths = Rule::paths(sensitive, object);
        paths.push(Path::fields(&["metadata", "annotations", LAST_APPLIED]));
        let is_secret = object.is(kinds::SECRET);
        if is_secret {
            paths.extend(["data", "stringData"].map(|field| Path::fields(&[field])));
        }
        Self { paths, open_annotations: is_secret.then_some(&secrecy.open_annotations) }
    }

    /// Whether a rule may mean `path`, as far as both go. When in doubt, it does: an item that is
    /// now at another position may have been at the rule's before.
    fn may_overlap(rule: &Path, path: &Path) -> bool {
        let may_mean = |(rule, step): (&Step, &Step)| {
            matches!((rule, step), (Step::Index(_), Step::Index(_))) || rule.means(step).unwrap_or(true)
        };
        rule.0.iter().zip(&path.0).all(may_mean)
    }

    fn hides_annotation(&self, path: &Path) -> bool {
        matches!((self.open_annotations, path.0.as_slice()), (Some(open), [metadata, annotations, Step::Field(name), ..])
            if metadata.is_field("metadata") && annotations.is_field("annotations") && !open.contains(name))
    }

    /// How many steps of `path` it takes to reach something hidden.
    fn hidden_from(&self, path: &Path) -> Option<usize> {
        let rules = self.paths.iter().filter(|rule| rule.0.len() <= path.0.len() && Self::may_overlap(rule, path));
        rules.map(|rule| rule.0.len()).chain(self.hides_annotation(path).then_some(3)).min()
    }

    /// Whether a rule may mean just `path`.
    fn names(&self, path: &Path) -> bool {
        self.paths.iter().any(|rule| rule.0.len() == path.0.len() && Self::may_overlap(rule, path))
    }

    /// Whether anything at, inside or around `path` is hidden.
    pub fn touches(&self, path: &Path) -> bool {
        self.hides_annotation(path) || self.paths.iter().any(|rule| Self::may_overlap(rule, path))
    }

    /// The path, cut where it would name a hidden list item by its content.
    pub fn path(&self, path: &Path) -> Path {
        let tells = |(depth, step): &(usize, &Step)| {
            let item = path.prefix(depth + 1);
            let hidden_from = |path: &Path| self.hidden_from(path).unwrap_or(usize::MAX);
            match step {
                Step::Value(_) => hidden_from(&item) <= depth + 1,
                // The keys of a hidden item show, as those of a map do, unless a rule names one.
                Step::Keys(keys) => {
                    let is_named = |name: &str| self.names(&item.join(Step::field(name)));
                    hidden_from(&item) <= *depth || keys.iter().any(|(name, _)| is_named(name))
                }
                _ => false,
            }
        };
        path.prefix(path.0.iter().enumerate().find(tells).map_or(path.0.len(), |(depth, _)| depth))
    }

    pub fn change(&self, change: &FieldChange) -> Shown {
        let path = self.path(&change.path);
        let sensitive = self.hidden_from(&change.path).is_some() || path != change.path;
        let show = |value: &Option<Value>| {
            let mut value = value.clone().filter(|_| !sensitive)?;
            self.hide(&change.path, &mut value);
            Some(value)
        };
        let (before, after) = (show(&change.before), show(&change.after));
        Shown { path, op: change.op, before, after, index: change.index, sensitive }
    }

    /// The whole object, with key names kept and hidden values replaced.
    pub fn object(&self, mut object: Value) -> Value {
        for path in self.hidden_in(&Path::default(), &object) {
            // `managedFields` names list items by their content.
            if path.get(&object).is_some_and(holds_list) || path.0.iter().any(|step| matches!(step, Step::Index(_))) {
                Path::fields(&["metadata", "managedFields"]).remove(&mut object);
            }
        }
        self.hide(&Path::default(), &mut object);
        object
    }

    /// The hidden places in `value`, which is at `at`, relative to it.
    fn hidden_in(&self, at: &Path, value: &Value) -> Vec<Path> {
        let inner = self.paths.iter().filter(|rule| rule.0.len() > at.0.len() && Self::may_overlap(rule, at));
        let mut hidden: Vec<Path> = inner.flat_map(|rule| every_match(&rule.0[at.0.len()..], value)).collect();
        let annotations = [Step::field("metadata"), Step::field("annotations"), Step::Any];
        if let Some(rest) = annotations.strip_prefix(at.0.as_slice()).filter(|_| self.open_annotations.is_some()) {
            let is_hidden = |path: &Path| self.hides_annotation(&Path([at.0.as_slice(), &path.0].concat()));
            hidden.extend(every_match(rest, value).into_iter().filter(is_hidden));
        }
        hidden
    }

    fn hide(&self, at: &Path, value: &mut Value) {
        for path in self.hidden_in(at, value) {
            path.get_mut(value).map(blot);
        }
    }

    /// A message from the cluster, less any hidden value of `bodies` that it repeats.
    pub fn scrub(&self, message: &str, bodies: &[&Value]) -> String {
        let mut secrets = Vec::new();
        for body in bodies {
            for hidden in self.hidden_in(&Path::default(), body).iter().filter_map(|path| path.get(body)) {
                walk(hidden, &mut Path::default(), &mut |_, value| secrets.extend(spellings(value)));
            }
        }
        // Longest first, so that no part of a secret survives because another was inside it.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.iter().fold(message.to_owned(), |message, secret| replace_secret(&message, secret))
    }
}

/// Like [`Path::expand`], but a key that several items share means all of them.
fn every_match(steps: &[Step], value: &Value) -> Vec<Path> {
    let widened =
        steps.iter().map(|step| if matches!(step, Step::Keys(_) | Step::Value(_)) { Step::Any } else { step.clone() });
    let fits = |path: &Path| {
        steps.iter().enumerate().filter(|(_, step)| matches!(step, Step::Keys(_) | Step::Value(_))).all(
            |(depth, step)| {
                path.prefix(depth + 1)
                    .get(value)
                    .is_some_and(|item| step.position(std::slice::from_ref(item)).is_some())
            },
        )
    };
    Path(widened.collect()).expand(value).into_iter().filter(fits).collect()
}

fn holds_list(value: &Value) -> bool {
    value.is_array() || value.as_object().is_some_and(|map| map.values().any(holds_list))
}

fn blot(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(blot),
        _ => *value = MASKED.into(),
    }
}

/// The forms in which a message may quote a value.
fn spellings(value: &Value) -> Vec<String> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return Vec::new(),
    };
    let decoded = BASE64_STANDARD.decode(&text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let mut forms = vec![BASE64_STANDARD.encode(&text)];
    for form in decoded.into_iter().chain([text]) {
        forms.extend([Value::from(form.as_str()).to_string().trim_matches('"').to_owned(), form.trim().to_owned()]);
    }
    forms.retain(|form| !form.is_empty());
    forms
}

/// A short value is replaced only as a whole word: blanking every `a` would tell what it is.
fn replace_secret(message: &str, secret: &str) -> String {
    if secret.len() >= 6 {
        return message.replace(secret, MASKED);
    }
    let mut scrubbed = String::new();
    let mut copied = 0;
    for (start, _) in message.match_indices(secret) {
        let end = start + secret.len();
        if !message[..start].ends_with(char::is_alphanumeric) && !message[end..].starts_with(char::is_alphanumeric) {
            scrubbed.extend([&message[copied..start], MASKED]);
            copied = end;
        }
    }
    scrubbed + &message[copied..]
}
