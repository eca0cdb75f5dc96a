//! A git host on loopback: a real repository behind `git http-backend`, and each provider's deliveries.

use std::{
    fs,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use axum::{Router, body::Bytes, extract::State, response::Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::request::Parts;
use parking_lot::Mutex;
use ring::hmac;
use tempfile::TempDir;

use super::Hook;
use crate::support::*;

const PASSWORD: &str = "git-CANARY-token";

pub struct Forge {
    pub origin: String,
    host: Arc<Host>,
}

struct Host {
    folder: TempDir,
    asked: Mutex<Vec<String>>,
    is_stalled: Mutex<bool>,
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1").current_dir(folder);
    git.args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "init.defaultBranch=main"]);
    git
}

impl Forge {
    pub fn start() -> Self {
        let host = Arc::new(Host { folder: scratch(), asked: Mutex::default(), is_stalled: Mutex::default() });
        output(git(host.folder.path()).args(["init", "--bare", "shop.git"])).unwrap();
        output(git(host.folder.path()).args(["init", "work"])).unwrap();
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        runtime().spawn(axum::serve(listener, Router::new().fallback(serve).with_state(host.clone())).into_future());
        Self { origin, host }
    }

    /// What makes a hook one of `kind` for the folder `deploy` here.
    pub fn hook(&self, kind: &str) -> Value {
        let repository = json!({"url": format!("{}/shop.git", self.origin), "path": "deploy"});
        json!({"kind": kind, "repository": repository, "credentials": {"username": "robot", "password": PASSWORD}})
    }

    pub fn work(&self) -> PathBuf {
        self.host.folder.path().join("work")
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        output(git(&self.work()).args(arguments)).unwrap().trim().to_owned()
    }

    /// Writes these files, commits the work tree, and pushes it to `main`. Returns the commit.
    pub fn push(&self, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            let file = self.work().join(name);
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, content)).unwrap();
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message", "Change"]);
        self.git(&["push", "../shop.git", "main"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn push_value(&self, value: &str) -> String {
        self.push(&[("deploy/settings.json", &config_map("settings", value).to_string())])
    }

    /// While it is set, requests get no answer.
    pub fn stall(&self, is_stalled: bool) {
        *self.host.is_stalled.lock() = is_stalled;
    }

    /// The path of every request so far.
    pub fn asked(&self) -> Vec<String> {
        self.host.asked.lock().clone()
    }

    #[track_caller]
    pub fn assert_only_the_repository_was_asked_for(&self) {
        assert!(self.asked().iter().all(|path| path.starts_with("/shop.git/")), "{:?}", self.asked());
    }
}

async fn serve(State(host): State<Arc<Host>>, request: Parts, body: Bytes) -> Response<axum::body::Body> {
    host.asked.lock().push(request.uri.path().to_owned());
    while *host.is_stalled.lock() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let header = |name: &str| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let answer = Response::builder();
    if request.uri.path().starts_with("/moved.git/") {
        let location = request.uri.to_string().replace("moved.git", "shop.git");
        return answer.status(302).header("location", location).body("".into()).unwrap();
    }
    if header("authorization") != format!("Basic {}", BASE64_STANDARD.encode(format!("robot:{PASSWORD}"))) {
        return answer.status(401).header("www-authenticate", "Basic").body("".into()).unwrap();
    }
    if let Some(file) = request.uri.path().strip_prefix("/static.git/") {
        let content = fs::read(host.folder.path().join("shop.git").join(file));
        return answer
            .status(if content.is_ok() { 200 } else { 404 })
            .body(content.unwrap_or_default().into())
            .unwrap();
    }
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(&body).and_then(|()| input.rewind()).unwrap();
    let mut backend = git(host.folder.path());
    backend.arg("http-backend").stdin(input).env("GIT_PROJECT_ROOT", host.folder.path()).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("GIT_PROTOCOL", header("git-protocol")),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", request.uri.path()),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
    ]);
    let printed = tokio::task::spawn_blocking(move || backend.output().unwrap().stdout).await.unwrap();
    let (head, content) = printed.split_at(printed.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    let fields = str::from_utf8(head).unwrap().lines().filter_map(|line| line.split_once(": "));
    let answer = fields.fold(answer, |answer, (name, value)| match name {
        "Status" => answer.status(&value[..3]),
        _ => answer.header(name, value),
    });
    answer.body(content.to_vec().into()).unwrap()
}

pub fn push_payload(commit: &str) -> Value {
    json!({"ref": "refs/heads/main", "before": "1".repeat(40), "after": commit, "commits": [{"id": commit}]})
}

impl Hook<'_> {
    /// As the hook's provider would send it. `event` is GitHub's name for it.
    pub(super) fn event(&self, event: &str, body: &str) -> Request {
        let (request, id) = (self.posting(body).header("content-type", "application/json"), unique("guid"));
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes());
        let signature = hex::encode(hmac::sign(&key, body.as_bytes()));
        match self.kind.as_str() {
            "github" => (request.header("x-github-event", event).header("x-github-delivery", &id))
                .header("x-hub-signature-256", &format!("sha256={signature}")),
            "gitea" => (request.header("x-gitea-event", event).header("x-gitea-delivery", &id))
                .header("x-gitea-signature", &signature),
            _ => (request.header("x-gitlab-token", &self.secret).header("idempotency-key", &id))
                .header("x-gitlab-event", if event == "push" { "Push Hook" } else { "Note Hook" }),
        }
    }

    pub(super) fn pushing(&self, commit: &str) -> Request {
        self.event("push", &push_payload(commit).to_string())
    }

    /// Announces a push, and returns the delivery once it has ended.
    #[track_caller]
    pub(super) fn push(&self, commit: &str) -> Value {
        self.outcome(self.pushing(commit))
    }
}
