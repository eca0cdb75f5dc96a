//! One stack as its user sees it, and its namespace as someone with kubectl does.
//!
//! Methods that return a [`Request`] leave the sending and the judging to the test. The others
//! assert success.

use serde_json::{Value, json};

use super::{Body, Request, TestApp, changes, drifted};

pub struct Stack<'a> {
    pub app: &'a TestApp,
    pub name: String,
    pub namespace: String,
}

impl Stack<'_> {
    /// `/v1/stacks/{stack}` followed by `rest`.
    pub fn path(&self, rest: &str) -> String {
        format!("/v1/stacks/{}{rest}", self.name)
    }

    /// Reads `/v1/stacks/{stack}` followed by `rest`.
    #[track_caller]
    pub fn read(&self, rest: &str) -> Value {
        self.app.get(&self.path(rest)).send().expect(200)
    }

    /// The request that plans these manifests.
    pub fn planning(&self, manifests: impl Body) -> Request {
        self.app.post(&self.path("/plans")).query("namespace", &self.namespace).body(manifests)
    }

    /// The request that plans and applies these manifests in one call.
    pub fn applying(&self, manifests: impl Body) -> Request {
        self.app.post(&self.path("/applies")).query("namespace", &self.namespace).body(manifests)
    }

    #[track_caller]
    pub fn plan(&self, manifests: impl Body) -> Value {
        self.planning(manifests).send().expect(201)
    }

    /// Applies a stored plan with these consents, and returns the Apply.
    #[track_caller]
    pub fn apply(&self, plan: &Value, consents: &str) -> Value {
        let apply = self.app.apply(plan).allow(consents).send().expect(200);
        assert_eq!(apply["status"], "succeeded", "{apply:#}");
        apply
    }

    /// Plans and applies with no consent, and returns the Apply.
    #[track_caller]
    pub fn deploy(&self, manifests: impl Body) -> Value {
        self.apply(&self.plan(manifests), "")
    }

    /// The request that merges this patch into the settings.
    pub fn configuring(&self, patch: Value) -> Request {
        self.app.request("PATCH", &self.path("")).body(patch).header("content-type", "application/merge-patch+json")
    }

    #[track_caller]
    pub fn configure(&self, patch: Value) -> Value {
        let reply = self.configuring(patch).send();
        reply.expect(if reply.status == 201 { 201 } else { 200 })
    }

    /// The drift, read from the cluster now.
    #[track_caller]
    pub fn drift(&self) -> Value {
        self.read("/drift?fresh=true")
    }

    /// The drift as the watches have seen it so far.
    #[track_caller]
    pub fn watched_drift(&self) -> Value {
        self.read("/drift")
    }

    /// Every page of the inventory.
    #[track_caller]
    pub fn inventory(&self) -> Vec<Value> {
        let (mut objects, first) = (Vec::new(), self.app.get(&self.path("/objects")));
        let mut page = first.clone().send().expect(200);
        loop {
            objects.extend_from_slice(super::items(&page["items"]));
            let Some(cursor) = page["next"].as_str() else { return objects };
            page = first.clone().query("cursor", cursor).send().expect(200);
        }
    }

    /// Asserts that these manifests plan no change, with and without the fast path, and that
    /// nothing has drifted.
    #[track_caller]
    pub fn assert_quiet(&self, manifests: impl Body) {
        let request = self.planning(manifests);
        for request in [request.clone(), request.query("refresh", "full")] {
            let plan = request.send().expect(201);
            assert!(changes(&plan).is_empty(), "the plan is not empty: {plan:#}");
        }
        let drift = self.drift();
        assert!(drift["status"] == "in-sync" && drifted(&drift).is_empty(), "there is drift: {drift:#}");
    }

    /// Runs kubectl in the stack's namespace.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.kubectl_with(arguments, "")
    }

    #[track_caller]
    pub fn kubectl_with(&self, arguments: &str, input: impl Body) -> String {
        self.app.cluster.kubectl_with(&format!("--namespace {} {arguments}", self.namespace), input)
    }

    /// `Kind/name` of a common built-in kind in the stack's namespace, as kubeplan's `object`.
    pub fn object(&self, label: &str) -> Value {
        let (kind, name) = label.split_once('/').expect("Kind/name");
        let version = match kind {
            "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => "apps/v1",
            "Job" | "CronJob" => "batch/v1",
            "Role" | "RoleBinding" => "rbac.authorization.k8s.io/v1",
            "NetworkPolicy" | "Ingress" => "networking.k8s.io/v1",
            _ => "v1",
        };
        json!({"apiVersion": version, "kind": kind, "namespace": self.namespace, "name": name})
    }

    /// The live `Kind/name`, or null if there is none.
    pub fn live(&self, label: &str) -> Value {
        self.app.cluster.get(&self.object(label)).unwrap_or_default()
    }

    /// Merges a patch into the live `Kind/name`, as the given field manager.
    #[track_caller]
    pub fn edit(&self, label: &str, manager: &str, patch: Value) -> Value {
        self.app.cluster.patch(&self.object(label), "", manager, patch)
    }

    /// Writes the status of the live `Kind/name`, as a kubelet or a controller would.
    #[track_caller]
    pub fn set_status(&self, label: &str, status: Value) -> Value {
        self.app.cluster.patch(&self.object(label), "/status", "some-controller", json!({"status": status}))
    }
}
