//! Who owns which fields of an object, and which of them a stack declares.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{FieldSet, Path, Step, is_blank};

/// One entry of `managedFields`.
#[derive(Debug)]
pub struct Manager {
    pub name: String,
    /// Whether it wrote with server-side apply.
    pub applies: bool,
    pub api_version: String,
    pub subresource: Option<String>,
    pub time: Option<jiff::Timestamp>,
    pub fields: FieldSet,
}

impl Manager {
    /// An applier of `stringData` is recorded as owning that, and the keys are stored under `data`.
    fn own_stored_keys(&mut self) {
        if let Some(keys) = self.fields.children.remove(&Step::field("stringData")).filter(|keys| !keys.is_leaf()) {
            self.fields.children.entry(Step::field("data")).or_default().children.extend(keys.children);
        }
    }

    pub fn scales(&self) -> bool {
        self.subresource.as_deref() == Some("scale")
    }
}

#[derive(Debug, Default)]
pub struct Managers(pub Vec<Manager>);

impl Managers {
    pub fn of(object: &Value) -> Self {
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let read = |entry: &Value| Manager {
            name: entry["manager"].as_str().unwrap_or_default().to_owned(),
            applies: entry["operation"] == "Apply",
            api_version: entry["apiVersion"].as_str().unwrap_or_default().to_owned(),
            subresource: entry["subresource"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
            time: entry["time"].as_str().and_then(|time| time.parse().ok()),
            fields: FieldSet::parse(&entry["fieldsV1"]),
        };
        let mut managers = Self(entries.map(read).collect());
        if object["kind"] == "Secret" && object["apiVersion"] == "v1" {
            managers.0.iter_mut().for_each(Manager::own_stored_keys);
        }
        managers
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|manager| manager.name == name)
    }

    /// The fields of the managers that pass the test.
    pub fn fields(&self, test: impl Fn(&Manager) -> bool) -> FieldSet {
        FieldSet::union(self.0.iter().filter(|manager| test(manager)).map(|manager| &manager.fields))
    }

    pub fn others<'m>(&'m self, us: &'m str) -> impl Iterator<Item = &'m Manager> {
        self.0.iter().filter(move |manager| manager.name != us)
    }

    /// The manager, other than `us`, that last wrote at, inside or around `path`.
    pub fn writer_of<'m>(&'m self, path: &Path, us: &'m str) -> Option<&'m Manager> {
        let candidates = self.others(us).filter(|manager| manager.fields.touches(path));
        candidates.max_by_key(|manager| (manager.fields.node(path).is_some(), manager.time))
    }

    /// The counts that an autoscaler has set through the `scale` subresource.
    pub fn scaled(&self, by_hand: &ManagerList) -> Vec<Path> {
        self.fields(|manager| manager.scales() && !by_hand.contains(&manager.name)).leaves(&Path::default())
    }

    /// Whether a controller writes `path` along with the status, as with a Deployment's revision count.
    pub fn is_status(&self, path: &Path) -> bool {
        self.0
            .iter()
            .any(|manager| manager.subresource.as_deref() == Some("status") && manager.fields.node(path).is_some())
    }

    /// Whether any manager owns something inside `path`, which shows that it is not one atomic value.
    pub fn divide(&self, path: &Path) -> bool {
        self.0.iter().any(|manager| manager.fields.node(path).is_some_and(|node| !node.is_leaf()))
    }
}

/// The fields that a stack answers for in one object.
pub struct Declared<'m> {
    pub fields: FieldSet,
    manifest: &'m Value,
    us: &'m str,
}

impl<'m> Declared<'m> {
    pub fn new(managers: &Managers, us: &'m str, manifest: &'m Value) -> Self {
        Self { fields: managers.fields(|manager| manager.name == us), manifest, us }
    }

    /// Whether a change at `path` is a change to something declared. `now` are the managers after it.
    pub fn covers(&self, path: &Path, now: &Managers) -> bool {
        let Some(leaf) = self.fields.leaf_over(path) else { return self.fields.node(path).is_some() };
        if !leaf.get(self.manifest).is_some_and(is_blank) {
            return true;
        }
        // An empty value declares nothing inside it, until someone takes it over as a whole.
        let taken = now.others(self.us).any(|manager| manager.fields.node(&leaf).is_some_and(FieldSet::is_leaf));
        !now.divide(&leaf)
            && (taken || !now.0.iter().any(|manager| manager.fields.node(&leaf).is_some()) && leaf == *path)
    }
}

/// Field managers by name. `*` stands for anything, and a leading `!` makes an exception.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ManagerList(Vec<String>);

impl ManagerList {
    /// The tools that people edit objects with.
    pub fn by_hand() -> Self {
        Self::of(&["kubectl*", "!kubectl-create", "k9s", "node-fetch", "Mozilla"])
    }

    /// The tools whose fields a stack takes over when it adopts an object.
    pub fn deployers() -> Self {
        Self::of(&[
            "kubectl-client-side-apply",
            "kubectl-last-applied",
            "kubectl-create",
            "kubectl",
            "before-first-apply",
            "helm",
            "Terraform",
            "HashiCorp",
            "terraform-provider-*",
            "kustomize-controller",
            "helm-controller",
            "argocd-controller",
            "argocd-application-controller",
            "kubeplan/*",
        ])
    }

    fn of(patterns: &[&str]) -> Self {
        Self(patterns.iter().map(|pattern| (*pattern).to_owned()).collect())
    }

    pub fn contains(&self, manager: &str) -> bool {
        let fits = |pattern: &str| WildMatch::new(pattern).matches(manager);
        self.0.iter().any(|pattern| fits(pattern)) && !self.0.iter().filter_map(|p| p.strip_prefix('!')).any(fits)
    }
}
