//! Hooks, from a delivery to the objects in the API server.

mod forge;
mod generic;
mod pushes;
mod rendering;

use crate::support::*;

/// A hook, as the admin who made it and its sender know it.
pub struct Hook<'a> {
    app: &'a TestApp,
    kind: String,
    path: String,
    secret: String,
}

impl<'a> Hook<'a> {
    /// A generic hook that applies, with a token of its own, after `patch`. Both have the stack's name.
    #[track_caller]
    pub fn on(stack: &Stack<'a>, patch: Value) -> Self {
        let (app, name) = (stack.app, &stack.name);
        let token = json!({"name": name, "role": "apply", "stacks": [name], "unrestricted": true});
        app.post("/v1/tokens").json(token).send().expect(201);
        let hook = json!({
            "name": name, "kind": "generic", "stack": name, "mode": "apply", "token": name, "namespace": stack.namespace,
        });
        let made = app.post("/v1/hooks").json(hook.with(patch)).send().expect(201);
        let [kind, path, secret] = ["kind", "path", "secret"].map(|member| text(&made[member]).to_owned());
        Self { app, kind, path, secret }
    }

    fn posting(&self, body: &str) -> Request {
        self.app.post(&self.path).anonymous().body(body)
    }

    /// Signed by the reference implementation of Standard Webhooks, `age` seconds ago.
    fn signed(&self, id: &str, age: i64, body: &str) -> Request {
        let timestamp = jiff::Timestamp::now().as_second() - age;
        let signer = standardwebhooks::Webhook::new(&self.secret).unwrap();
        let request = self.posting(body).header("webhook-id", id).header("webhook-timestamp", &timestamp.to_string());
        request.header("webhook-signature", &signer.sign(id, timestamp, body.as_bytes()).unwrap())
    }

    /// Sends manifests to a generic hook, and returns the delivery once it has ended.
    #[track_caller]
    pub fn submit(&self, manifests: Value) -> Value {
        self.outcome(self.signed(&unique("msg"), 0, &manifests.to_string()))
    }

    #[track_caller]
    fn outcome(&self, request: Request) -> Value {
        self.ended(&request.send().expect(202))
    }

    #[track_caller]
    fn ended(&self, receipt: &Value) -> Value {
        eventually_ok(|| {
            let delivery = self.app.get(&format!("{}/{}", self.path, text(&receipt["id"]))).send().expect(200);
            if matches!(text(&delivery["status"]), "queued" | "running") { Err(delivery) } else { Ok(delivery) }
        })
    }

    fn rerunning(&self, delivery: &Value) -> Request {
        self.app.post(&format!("{}/{}/rerun", self.path, text(&delivery["id"])))
    }

    /// Of every delivery, oldest first.
    fn statuses(&self) -> Vec<String> {
        let page = self.app.get(&self.path).send().expect(200);
        items(&page["items"]).iter().rev().map(|delivery| text(&delivery["status"]).to_owned()).collect()
    }
}

#[track_caller]
fn assert_status(delivery: &Value, status: &str) {
    assert_eq!(delivery["status"], status, "{delivery:#}");
}

fn value_of(stack: &Stack, config_map: &str) -> Value {
    stack.live(&format!("ConfigMap/{config_map}"))["data"]["value"].clone()
}

fn plan_of(app: &TestApp, delivery: &Value) -> Value {
    app.show(&json!({"id": delivery["plan"]})).send().expect(200)
}
