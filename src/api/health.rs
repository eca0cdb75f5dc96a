//! Health and metrics.

use axum::{extract::State, response::IntoResponse};
use http::header;

use super::App;
use crate::{auth::Caller, model::Result};

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", tag = "operations", security(()), responses((status = 200, description = "It does", body = String)))]
pub async fn check_liveness() -> &'static str {
    "ok\n"
}

/// Whether the service can take requests
///
/// A cluster that is down does not count: the others, and all that is stored, can still be used.
#[utoipa::path(get, path = "/readyz", tag = "operations", security(()), responses((status = 200, description = "It can", body = String)))]
pub async fn check_readiness(State(service): State<App>) -> Result<&'static str> {
    service.store.ping().await.map(|()| "ok\n")
}

/// Prometheus metrics
///
/// Needs a token that may read every stack.
#[utoipa::path(
    get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text")),
)]
pub async fn get_metrics(State(service): State<App>, caller: Caller) -> Result<impl IntoResponse> {
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        service.metrics(&caller).await?,
    ))
}
