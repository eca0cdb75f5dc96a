//! Running the service: start-up, background tasks, and an orderly end.

mod connections;
mod tls;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use connections::Connections;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{
    api,
    auth::generate_secret,
    cluster::Source,
    config::Config,
    files::{read_text, write_private},
    heal, hooks, notify,
    object::ClusterName,
    sandbox::{Options, Sandbox},
    service::Service,
    store::{KeySource, Store},
    ui,
};

const ADMIN_TOKEN_FILE: &str = "admin-token";
const GUESSABLE_TOKEN_BYTES: usize = 16;
/// How long open requests get to be answered, once no apply is running.
const LAST_ANSWERS: Duration = Duration::from_secs(3);

/// Serves until SIGTERM or Ctrl-C. Without `admin_token`, one is kept in the data directory.
pub async fn serve(
    mut config: Config,
    key: &KeySource,
    admin_token: Option<String>,
    in_sandbox: bool,
) -> anyhow::Result<()> {
    let store = Store::open(&config.data_dir, key).await?;
    let listener =
        TcpListener::bind(config.listen).await.with_context(|| format!("cannot listen on {}", config.listen))?;
    let tls = config.tls.as_ref().map(tls::acceptor).transpose()?;
    let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
    let token_file = admin_token.is_none().then(|| config.data_dir.join(ADMIN_TOKEN_FILE));
    let admin_token = token_file.as_deref().map_or(Ok(admin_token.unwrap_or_default()), stored_token)?;
    anyhow::ensure!(!admin_token.trim().is_empty(), "the admin token is empty");

    if admin_token.trim().len() < GUESSABLE_TOKEN_BYTES {
        tracing::warn!("the admin token is short enough to guess; make one with `openssl rand -hex 32`");
    }
    if config.public_url.as_ref().is_some_and(|url| !url.contains("://")) {
        tracing::warn!("public_url does not start with https:// or http://, so links to the pages will not work");
    }

    let sandbox = if in_sandbox {
        Some(Sandbox::start(&config.data_dir.join("sandbox"), Options::default()).await?)
    } else {
        None
    };
    if let Some(sandbox) = &sandbox {
        config.clusters =
            [(ClusterName::default(), Source { kubeconfig: Some(sandbox.kubeconfig().to_owned()), context: None })]
                .into();
    }
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let service = Service::start(config, store, admin_token.trim()).await?;
    let router = api::router(&service, ui::router(&service))?;
    let mut background = JoinSet::new();
    background.spawn(heal::run(service.clone()));
    background.spawn(hooks::run(service.clone()));
    background.spawn(notify::run(service.clone()));
    background.spawn(prune(service.clone()));

    let stopping = CancellationToken::new();
    let idle_timeout = service.config.limits.idle_timeout.duration();
    let server = tokio::spawn(Connections { router, tls, idle_timeout, stopping: stopping.clone() }.serve(listener));
    tracing::info!(url, data_dir = %service.config.data_dir.display(), version = env!("CARGO_PKG_VERSION"), "listening");
    if let Some(sandbox) = &sandbox {
        greet(sandbox, &url, token_file.as_deref());
    }

    tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    tracing::info!("stopping; running applies may finish");
    background.shutdown().await;
    stopping.cancel();
    service.drain().await;
    // A client that is still reading does not keep the process alive.
    let _ = tokio::time::timeout(LAST_ANSWERS, server).await;
    service.close().await;
    Ok(())
}

fn stored_token(file: &Path) -> anyhow::Result<String> {
    if !file.exists() {
        write_private(file, (generate_secret("kp_")? + "\n").as_bytes())?;
        tracing::info!(file = %file.display(), "made the admin token");
    }
    read_text(file)
}

async fn prune(service: Arc<Service>) {
    let retention = &service.config.retention;
    loop {
        // Not at start-up, which has enough to do, and yet soon enough for a service that restarts often.
        let pause = retention.interval.duration().max(Duration::from_secs(1));
        tokio::time::sleep(pause.min(Duration::from_secs(60))).await;
        if let Err(error) = service.store.prune(retention).await {
            tracing::warn!(%error, "old history could not be removed");
        }
        tokio::time::sleep(pause.saturating_sub(Duration::from_secs(60))).await;
    }
}

fn greet(sandbox: &Sandbox, url: &str, token_file: Option<&Path>) {
    let quoted = |path: &Path| {
        format!("'{}'", std::path::absolute(path).unwrap_or_default().display().to_string().replace('\'', r"'\''"))
    };
    let token = token_file.map_or("$KUBEPLAN_ADMIN_TOKEN".to_owned(), |file| format!("$(cat {})", quoted(file)));
    let (kubeconfig, programs) =
        (quoted(sandbox.kubeconfig()), quoted(sandbox.kubectl().parent().unwrap_or(Path::new("."))));
    println!(
        "\nThe sandbox is up: a real API server with no nodes, so pods never run. In another terminal:\n\n  \
         export KUBECONFIG={kubeconfig} PATH={programs}:$PATH\n  \
         export KUBEPLAN_URL={url} KUBEPLAN_TOKEN={token}\n  \
         curl -H \"Authorization: Bearer $KUBEPLAN_TOKEN\" -H 'Accept: text/plain' \\\n    \
         --data-binary @examples/shop.yaml $KUBEPLAN_URL/v1/stacks/shop/plans\n\n\
         The API is described at {url}/docs.\n"
    );
}
