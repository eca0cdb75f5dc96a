//! A receiver on loopback, which checks signatures with the reference implementation of Standard Webhooks.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;

use crate::support::*;

/// It is in the URL, which makes the URL a secret that no reply, log or database file may show.
const PATH: &str = "/services/CANARY";

#[derive(Clone, Copy, Default)]
pub enum Mood {
    #[default]
    Up,
    Answers(u16),
    Redirects,
    Hangs,
}

#[derive(Default)]
struct Inbox {
    mood: Mood,
    paths: Vec<String>,
    accepted: Vec<(HeaderMap, Bytes)>,
}

pub struct Receiver<'a> {
    app: &'a TestApp,
    pub name: String,
    secret: String,
    inbox: Arc<Mutex<Inbox>>,
}

impl<'a> Receiver<'a> {
    /// Starts one, and subscribes it with `patch`.
    pub fn of(app: &'a TestApp, patch: Value) -> Self {
        let (inbox, name) = (Arc::<Mutex<Inbox>>::default(), unique("receiver"));
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}{PATH}", listener.local_addr().unwrap());
        runtime().spawn(axum::serve(listener, Router::new().fallback(receive).with_state(inbox.clone())).into_future());
        let made = app.post("/v1/subscriptions").json(json!({"name": name, "url": url}).with(patch)).send().expect(201);
        Self { app, name, secret: text(&made["secret"]).to_owned(), inbox }
    }

    pub fn set(&self, mood: Mood) {
        self.inbox.lock().mood = mood;
    }

    /// How many requests have come, whatever was answered. All were for the subscribed URL.
    pub fn tries(&self) -> usize {
        let paths = &self.inbox.lock().paths;
        assert!(paths.iter().all(|path| path == PATH), "{paths:?}");
        paths.len()
    }

    /// Waits until `count` messages are accepted, and returns all of them, each once.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Value> {
        let verifier = standardwebhooks::Webhook::new(&self.secret).unwrap();
        eventually_ok(|| {
            let mut accepted = self.inbox.lock().accepted.clone();
            accepted.dedup_by_key(|(headers, _)| headers["webhook-id"].clone());
            let messages = accepted.iter().map(|(headers, body)| {
                verifier.verify(body, headers).unwrap();
                assert_eq!(find_secret(body), None);
                serde_json::from_slice::<Value>(body).unwrap()
            });
            let messages: Vec<_> = messages.collect();
            if messages.len() >= count { Ok(messages) } else { Err(format!("only {messages:#?}")) }
        })
    }

    /// Its messages as the service lists them, oldest first.
    pub fn outbox(&self) -> Vec<Value> {
        let page = self.app.get(&format!("/v1/subscriptions/{}/messages", self.name)).send().expect(200);
        items(&page["items"]).iter().rev().cloned().collect()
    }
}

async fn receive(State(inbox): State<Arc<Mutex<Inbox>>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    inbox.lock().paths.push(uri.path().to_owned());
    let mood = inbox.lock().mood;
    match mood {
        Mood::Up => inbox.lock().accepted.push((headers, body)),
        Mood::Answers(status) => return StatusCode::from_u16(status).unwrap().into_response(),
        Mood::Redirects => return axum::response::Redirect::temporary("/elsewhere").into_response(),
        Mood::Hangs => std::future::pending().await,
    }
    StatusCode::NO_CONTENT.into_response()
}
