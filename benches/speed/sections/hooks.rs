//! From a hook's delivery to its answer, and to the notification that its apply has ended.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use axum::{Json, Router, extract::State};
use kubeplan::{
    auth::signing::SigningKey,
    model::Time,
    sandbox::{Process, free_port},
};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::{net::TcpListener, process::Command, sync::mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    lab::{Lab, PATIENCE, until},
    report::Timings,
    service::{Answer, Service},
    subject::Subject,
    tools,
    workload::Workload,
};

#[derive(Clone, Copy, Debug)]
enum Source {
    Generic,
    Folder,
    Kustomization,
    Chart,
}

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let service = Service::start(lab, "service").await?;
    let subjects = Subject::small_and_large(lab, &service).await?;
    let (repository, (mut messages, _receiver)) = (Repository::start(lab).await?, subscribe(&service).await?);
    service
        .post("/v1/tokens", json!({"name": "hooks", "role": "apply", "unrestricted": true}))
        .await?
        .member("token")?;
    let mut timings = Timings::default();
    for Subject { mut workload, .. } in subjects {
        for source in [Source::Generic, Source::Folder, Source::Kustomization, Source::Chart] {
            let hook = Hook::make(&service, &workload, source, &repository).await?;
            for _ in 0..lab.options.runs {
                repository.commit(workload.advance()).await?;
                let (delivery, start) = (hook.delivery(&service, &workload)?, Instant::now());
                let answered = Answer::to(delivery).await?.with(StatusCode::ACCEPTED)?;
                let message = tokio::time::timeout(PATIENCE / 5, messages.recv()).await?.context("no receiver")?;
                let told = start.elapsed();
                ensure!(message["data"]["apply"]["status"] == "succeeded", "the delivery was not applied: {message}");
                lab.confirm(&workload).await?;
                timings.add(&format!("{source:?}: the answer"), workload.objects(), answered);
                timings.add(&format!("{source:?}: applied, and announced"), workload.objects(), told);
                time_records(&service, &hook, &message, workload.objects(), &mut timings).await?;
                tokio::time::timeout(PATIENCE / 5, messages.recv()).await.context("the rerun was not announced")?;
            }
        }
    }
    timings.print(&format!("Hooks: the median of {} deliveries", lab.options.runs), None);
    Ok(())
}

/// The routes for what a delivery leaves behind. The last runs it again.
async fn time_records(
    service: &Service,
    hook: &Hook,
    message: &Value,
    objects: usize,
    timings: &mut Timings,
) -> Result<()> {
    let id = |pointer: &str| message.pointer(pointer).and_then(Value::as_str).context("a message without its ids");
    let delivery = format!("{}/{}", hook.path, id("/data/labels/delivery")?);
    until("the delivery has ended", async || Ok(service.get(&delivery).await?.member("status")? == "applied")).await?;
    for (job, method, path, status) in [
        ("List deliveries", Method::GET, hook.path.clone(), StatusCode::OK),
        ("Get a delivery", Method::GET, delivery.clone(), StatusCode::OK),
        ("List messages", Method::GET, "/v1/subscriptions/bench/messages".to_owned(), StatusCode::OK),
        (
            "Cancel its ended apply",
            Method::POST,
            format!("/v1/applies/{}/cancel", id("/data/apply/id")?),
            StatusCode::OK,
        ),
        ("Queue it again", Method::POST, format!("{delivery}/rerun"), StatusCode::ACCEPTED),
    ] {
        timings.add(job, objects, Answer::to(service.request(method, &path)).await?.with(status)?);
    }
    Ok(())
}

/// The messages about applies and failed deliveries, and the server that receives them.
async fn subscribe(service: &Service) -> Result<(mpsc::UnboundedReceiver<Value>, impl Sized + use<>)> {
    let (listener, (sender, messages)) = (TcpListener::bind("127.0.0.1:0").await?, mpsc::unbounded_channel());
    let url = format!("http://{}", listener.local_addr()?);
    let receive = async |State(sender): State<mpsc::UnboundedSender<Value>>, Json(message)| drop(sender.send(message));
    let server = tokio::spawn(axum::serve(listener, Router::new().fallback(receive).with_state(sender)).into_future());
    let subscription = json!({"name": "bench", "url": url, "events": ["apply.ended", "delivery.failed"]});
    service.post("/v1/subscriptions", subscription).await?.with(StatusCode::CREATED)?;
    Ok((messages, AbortOnDropHandle::new(server)))
}

struct Hook {
    source: Source,
    path: String,
    secret: String,
}

impl Hook {
    async fn make(service: &Service, workload: &Workload, source: Source, repository: &Repository<'_>) -> Result<Self> {
        let (folder, stack) = (format!("{source:?}").to_lowercase(), &workload.name);
        let mut hook = json!({"name": format!("{stack}-{folder}"), "kind": "generic", "stack": stack, "mode": "apply", "token": "hooks"});
        if !matches!(source, Source::Generic) {
            (hook["kind"], hook["repository"]) = (json!("gitlab"), json!({"url": repository.url, "path": folder}));
        }
        let made = service.post("/v1/hooks", hook).await?;
        Ok(Self { source, path: made.member("path")?, secret: made.member("secret")? })
    }

    fn delivery(&self, service: &Service, workload: &Workload) -> Result<RequestBuilder> {
        let request = service.anonymous(Method::POST, &self.path).header("webhook-id", workload.tag());
        if !matches!(self.source, Source::Generic) {
            let request = request.header("x-gitlab-token", &self.secret).header("x-gitlab-event", "Push Hook");
            return Ok(request.json(&json!({"ref": "refs/heads/main"})));
        }
        let (body, now) = (workload.yaml(), Time::now().millis() / 1000);
        let signature =
            SigningKey::parse(&self.secret).context("no secret")?.sign(&workload.tag(), now, body.as_bytes());
        Ok(request.header("webhook-timestamp", now).header("webhook-signature", signature).body(body))
    }
}

/// Served on loopback by `git daemon`, with the workload as a folder, a Kustomization and a chart.
struct Repository<'l> {
    lab: &'l Lab<'l>,
    url: String,
    _daemon: Process,
}

impl<'l> Repository<'l> {
    async fn start(lab: &'l Lab<'l>) -> Result<Self> {
        lab.write("git/apps/kustomization/kustomization.yaml", "resources: [apps.yaml]\n")?;
        lab.write("git/apps/chart/Chart.yaml", "apiVersion: v2\nname: apps\nversion: 1.0.0\n")?;
        // `git daemon` would start this as a child, which would outlive it.
        let programs = tools::run(Command::new("git").arg("--exec-path"), &[0]).await?.text;
        let port = free_port()?;
        let daemon = Process::spawn(format!("{}/git-daemon", programs.trim()), &lab.path("git.log"), |daemon| {
            daemon.args(["--export-all", "--listen=127.0.0.1", &format!("--port={port}")]);
            daemon.arg(format!("--base-path={}", lab.path("git").display()));
        })?;
        let repository = Self { lab, url: format!("git://127.0.0.1:{port}/apps"), _daemon: daemon };
        repository.git(&["init", "--initial-branch=main"]).await.map(|()| repository)
    }

    async fn git(&self, arguments: &[&str]) -> Result<()> {
        let mut git = tools::command(self.lab, "git".as_ref(), self.lab.sandbox.kubeconfig());
        git.current_dir(self.lab.path("git/apps")).args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]);
        tools::run(git.args(arguments), &[0]).await.map(drop)
    }

    async fn commit(&self, workload: &Workload) -> Result<()> {
        for folder in ["folder", "kustomization", "chart/templates"] {
            self.lab.write(&format!("git/apps/{folder}/apps.yaml"), workload.yaml())?;
        }
        self.git(&["add", "--all"]).await?;
        self.git(&["commit", "--message", &workload.tag()]).await
    }
}
