//! The manifests that are measured: a Namespace, and five objects for each app.

const APP: &str = include_str!("app.yaml");

#[derive(Clone)]
pub struct Workload {
    /// Of the stack, and of its namespace.
    pub name: String,
    pub apps: usize,
    /// How many apps get a new image in each version, which changes one object of each.
    pub changing: usize,
    pub version: usize,
}

impl Workload {
    pub fn new(name: impl Into<String>, apps: usize, changing: usize) -> Self {
        Self { name: name.into(), apps, changing: changing.min(apps), version: 0 }
    }

    pub fn objects(&self) -> usize {
        1 + 5 * self.apps
    }

    /// Moves on to a version that was never sent, so that no figure comes from a repeated body.
    pub fn advance(&mut self) -> &Self {
        self.version += 1;
        self
    }

    pub fn tag(&self) -> String {
        format!("1.{}.0", self.version)
    }

    pub fn app_name(app: usize) -> String {
        format!("app-{app:05}")
    }

    pub fn namespace(&self) -> String {
        format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {}}}\n", self.name)
    }

    /// Everything but the Namespace.
    pub fn contents(&self) -> String {
        let app = |app: usize| {
            let tag = if app < self.changing { self.tag() } else { "1.0.0".to_owned() };
            APP.replace("$APP", &Self::app_name(app)).replace("$NAMESPACE", &self.name).replace("$TAG", &tag)
        };
        (0..self.apps).map(app).collect()
    }

    pub fn yaml(&self) -> String {
        self.namespace() + &self.contents()
    }
}
