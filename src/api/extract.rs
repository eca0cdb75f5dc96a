//! Extractors whose refusals are kubeplan's own errors.

use std::time::Duration;

use axum::{
    body::{Body as HttpBody, HttpBody as _},
    extract::{FromRequest, FromRequestParts, Request},
};
use http::request::Parts;
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use crate::{
    auth::Caller,
    model::{Code, Error, Result},
    service::{Body, Capacity},
    store::Window,
};

const MAX_JSON_BYTES: usize = 1 << 20;
/// How long a body may stall before its share of memory is given to someone else.
const STALL: Duration = Duration::from_secs(30);

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.remove().ok_or_else(|| Error::internal("a route that needs a caller is marked as public"))
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        // An id that is no id names nothing, like any other that is not stored.
        let refuse = |text: String| {
            if text.contains("an id is") { Code::NotFound } else { Code::BadRequest }.because(text + ".")
        };
        path.map(|path| Self(path.0)).map_err(|rejection| refuse(rejection.body_text()))
    }
}

/// Some of the query's parameters. Unknown ones were refused before.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = serde_html_form::Deserializer::from_bytes(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(query)
            .map(Self)
            .map_err(|error| Code::BadRequest.because(format!("The query is not valid: {error}.")))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items a page has, 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Window {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Query(Paging { limit, cursor }) = Query::from_request_parts(parts, state).await?;
        match limit.unwrap_or(100) {
            limit @ 1..=1000 => Ok(Self { cursor: cursor.filter(|cursor| !cursor.is_empty()), limit }),
            _ => Err(Code::BadRequest.because("limit is from 1 to 1000.")),
        }
    }
}

/// A small JSON body, under whatever content type it came.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = axum::body::to_bytes(request.into_body(), MAX_JSON_BYTES).await;
        let bytes = bytes.map_err(|_| Error::too_large("The request body", MAX_JSON_BYTES, "bytes"))?;
        let invalid = |cause: String| Code::BadRequest.because(format!("The body is not valid: {cause}."));
        let object: serde_json::Map<_, _> =
            serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| invalid(error.to_string()))?;
        serde_path_to_error::deserialize(serde_json::Value::Object(object))
            .map(Self)
            .map_err(|error| invalid(error.to_string()))
    }
}

/// Receives a submission, within the service's bounds.
pub async fn receive(capacity: &Capacity, mut stream: HttpBody) -> Result<Body> {
    let mut body = capacity.body(stream.size_hint().exact())?;
    let stalled = |_| Code::RequestTimeout.because("The body stopped arriving. Send it again.");
    while let Some(frame) = tokio::time::timeout(STALL, stream.frame()).await.map_err(stalled)? {
        let frame = frame.map_err(|_| Code::BadRequest.because("The body was cut short. Send it again."))?;
        frame.data_ref().map_or(Ok(()), |chunk| body.push(chunk))?;
    }
    Ok(body)
}
