//! Rules in a stack's settings: which objects, and which field in them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

use super::{ObjectRef, Path, Step};

/// A field of some objects. A member that is left out matches every object; `*` stands for anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub path: Path,
}

impl ObjectRef {
    /// Whether it matches patterns for its group, kind, namespace and name. An absent one matches anything.
    pub fn fits(&self, [group, kind, namespace, name]: [&Option<String>; 4]) -> bool {
        let fits = |pattern: &Option<String>, part: &str| {
            pattern.as_ref().is_none_or(|pattern| WildMatch::new_case_insensitive(pattern).matches(part))
        };
        fits(name, &self.name)
            && fits(namespace, self.namespace.as_deref().unwrap_or(""))
            && fits(group, self.group())
            && (fits(kind, &self.kind) || kind.as_ref().is_some_and(|word| self.is_meant_by(word)))
    }
}

impl Rule {
    pub fn selects(&self, object: &ObjectRef) -> bool {
        object.fits([&self.group, &self.kind, &self.namespace, &self.name])
    }

    /// The paths that `rules` name in one object.
    pub fn paths(rules: &[Self], object: &ObjectRef) -> Vec<Path> {
        rules.iter().filter(|rule| rule.selects(object)).map(|rule| rule.path.clone()).collect()
    }
}

impl Step {
    /// Whether this step of a rule means `step`: `None` if that depends on the list's content.
    pub(super) fn means(&self, step: &Self) -> Option<bool> {
        match (self, step) {
            (Self::Any, _) => Some(true),
            (Self::Field(_), _)
            | (_, Self::Field(_))
            | (Self::Index(_), Self::Index(_))
            | (Self::Value(_), Self::Value(_)) => Some(self == step),
            (Self::Keys(wanted), Self::Keys(keys))
                if wanted.iter().all(|(name, _)| keys.iter().any(|key| key.0 == *name)) =>
            {
                Some(wanted.iter().all(|key| keys.contains(key)))
            }
            _ => None,
        }
    }
}

impl Path {
    /// Whether `path` is, or lies inside, a field that this rule's path means in one of `objects`.
    pub fn governs(&self, path: &Self, objects: &[&serde_json::Value]) -> bool {
        let same_item = |depth: usize, step: &Step| {
            objects.iter().any(|object| {
                let list = path.prefix(depth).get(object).and_then(|list| list.as_array());
                let at = |step: &Step| list.and_then(|items| step.position(items));
                at(step).is_some() && at(step) == path.0.get(depth).and_then(at)
            })
        };
        self.0.len() <= path.0.len()
            && (self.0.iter().zip(&path.0).enumerate())
                .all(|(depth, (rule, step))| rule.means(step).unwrap_or_else(|| same_item(depth, rule)))
    }
}
