//! Identities other than the two admins: kubeplan's own tokens, and ServiceAccounts in the cluster.

use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Cluster, Manifest, TestApp, manifest, scratch, text};

/// Makes a token, and returns its secret.
#[track_caller]
pub fn issue_token(app: &TestApp, request: Value) -> String {
    text(&app.post("/v1/tokens").json(request).send().expect(201)["token"]).to_owned()
}

/// A token with this role on every stack, and the service's own rights in the cluster.
#[track_caller]
pub fn token_with_role(app: &TestApp, name: &str, role: &str) -> String {
    issue_token(app, json!({"name": name, "role": role, "unrestricted": role != "read"}))
}

/// Lets `user` do `verbs` to everything in one namespace, and waits until that has effect.
pub fn grant_in_namespace(cluster: &Cluster, namespace: &str, user: &str, verbs: &[&str]) {
    let (api, name) = ("rbac.authorization.k8s.io", super::unique("grant"));
    let role = manifest(&format!("{api}/v1"), "Role", &name)
        .with(json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]}));
    let binding = manifest(&format!("{api}/v1"), "RoleBinding", &name).with(json!({
        "roleRef": {"apiGroup": api, "kind": "Role", "name": name},
        "subjects": [{"apiGroup": api, "kind": "User", "name": user}],
    }));
    for (plural, object) in [("roles", role), ("rolebindings", binding)] {
        let path = format!("/apis/{api}/v1/namespaces/{namespace}/{plural}");
        cluster.request("POST", &path).json(object).send().expect(201);
    }
    let attributes = json!({"namespace": namespace, "verb": verbs[0], "resource": "configmaps"});
    let review = cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews");
    let review = review.json(json!({"spec": {"user": user, "resourceAttributes": attributes}}));
    super::eventually("the grant has effect", || review.clone().send().expect(201)["status"]["allowed"] == true);
}

/// A ServiceAccount, which is made if it does not exist.
pub struct Account {
    cluster: Cluster,
    path: String,
    pub user: String,
}

impl Account {
    pub fn new(cluster: &Cluster, namespace: &str, name: &str) -> Self {
        let all = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        let made = cluster.request("POST", &all).json(manifest("v1", "ServiceAccount", name)).send();
        assert!(matches!(made.status, 201 | 409), "{}", made.text);
        let user = format!("system:serviceaccount:{namespace}:{name}");
        Self { cluster: cluster.clone(), path: format!("{all}/{name}"), user }
    }

    /// A new token, signed by the API server. With no audiences, it is for the API server.
    pub fn token(&self, audiences: &[&str]) -> String {
        let request = self.cluster.request("POST", &format!("{}/token", self.path));
        text(&request.json(json!({"spec": {"audiences": audiences}})).send().expect(201)["status"]["token"]).to_owned()
    }

    pub fn kubeconfig(&self) -> Kubeconfig {
        Kubeconfig::new(&self.cluster, &self.cluster.sandbox().server(), json!({"token": self.token(&[])}))
    }
}

/// A kubeconfig file, for as long as this lives.
pub struct Kubeconfig {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Kubeconfig {
    /// `server` is the cluster's own address or a proxy's, and `user` holds the credentials.
    pub fn new(cluster: &Cluster, server: &str, user: Value) -> Self {
        let authority = BASE64_STANDARD.encode(cluster.sandbox().certificate_authority());
        let content = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "only",
            "clusters": [{"name": "only", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "only", "user": user}],
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        });
        let folder = scratch();
        let path = folder.path().join("kubeconfig");
        std::fs::write(&path, content.to_string()).unwrap();
        Self { path, _folder: folder }
    }
}
