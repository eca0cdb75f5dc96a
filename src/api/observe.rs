//! What comes around every request: its id, its log line, its metrics, and errors in the format asked for.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request},
    middleware::Next,
    response::Response,
};
use http::{HeaderValue, header};
use tracing::{Instrument, field::Empty};

use super::respond::{self, Format};
use crate::{metrics::METRICS, model::Id};

pub const REQUEST_ID: &str = "x-request-id";

pub async fn observe(route: Option<MatchedPath>, request: Request, next: Next) -> Response {
    let is_plain = |id: &&str| {
        (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
    };
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()).filter(is_plain);
    let id = given.map_or_else(|| Id::generate().to_string(), str::to_owned);
    let (began, format, path) = (Instant::now(), Format::of(request.headers()), request.uri().path().to_owned());
    let method = Some(request.method().as_str())
        .filter(|method| ["GET", "HEAD", "POST", "PATCH", "DELETE"].contains(method))
        .unwrap_or("other")
        .to_owned();
    let span = tracing::info_span!("request", request_id = id, actor = Empty);
    let mut response = respond::reformat(next.run(request).instrument(span.clone()).await, format);

    let (status, seconds) = (response.status().as_u16(), began.elapsed().as_secs_f64());
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    if !matches!(route, "/healthz" | "/readyz" | "/metrics") || status >= 400 {
        span.in_scope(|| {
            tracing::info!(method, path, status, milliseconds = (seconds * 1e4).round() / 10.0, "request")
        });
    }
    METRICS.request_seconds.get_or_create(&[("method", method.clone()), ("route", route.to_owned())]).observe(seconds);
    METRICS
        .requests
        .get_or_create(&[("method", method), ("route", route.to_owned()), ("status", status.to_string())])
        .inc();
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(&id).ok().map(|id| (header::HeaderName::from_static(REQUEST_ID), id)));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
