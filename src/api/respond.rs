//! Answers in the format that `Accept` asks for, errors included.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json,
    extract::FromRequestParts,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts};
use serde::Serialize;

use crate::{
    model::Error,
    view::{
        Page, Problem,
        render::{self, Line},
    },
};

pub const PROBLEM_JSON: &str = "application/problem+json";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Text,
    Markdown,
    Yaml,
}

impl Format {
    /// The most wanted of those that kubeplan has, and JSON if there is none.
    pub fn of(headers: &HeaderMap) -> Self {
        let ranges = headers
            .get_all(header::ACCEPT)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(','));
        let weighed = ranges.filter_map(|range| {
            let mut parts = range.split(';').map(str::trim);
            let format = match parts.next()?.to_ascii_lowercase().as_str() {
                "application/json" | PROBLEM_JSON => Self::Json,
                "text/plain" => Self::Text,
                "text/markdown" => Self::Markdown,
                "application/yaml" | "application/x-yaml" | "text/yaml" => Self::Yaml,
                _ => return None,
            };
            Some((format, parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0)))
        });
        weighed.fold((Self::Json, 0.0), |best, next| if next.1 > best.1 { next } else { best }).0
    }

    pub fn text(self, text: String) -> Response {
        let content_type = match self {
            Self::Markdown => "text/markdown; charset=utf-8",
            Self::Yaml => "application/yaml",
            Self::Text | Self::Json => "text/plain; charset=utf-8",
        };
        ([(header::CONTENT_TYPE, content_type)], text).into_response()
    }

    pub fn render_page<T: Serialize>(self, page: &Page<T>, lines: impl FnOnce(&[T]) -> Vec<Line>) -> Response {
        self.render(page, |page| lines(&page.items).into_iter().chain(render::more(&page.next)).collect())
    }

    pub fn render<T: Serialize>(self, view: &T, lines: impl FnOnce(&T) -> Vec<Line>) -> Response {
        match self {
            Self::Text => self.text(render::plain(&lines(view))),
            Self::Markdown => self.text(render::fenced(&lines(view))),
            Self::Json | Self::Yaml => Json(view).into_response(),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Format {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.headers))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(header::CONTENT_TYPE, PROBLEM_JSON)], Json(&self)).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "2")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(Arc::new(self));
        response
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        Problem::from(self).into_response()
    }
}

/// Renders an error again as text, if that is what was asked for.
pub(super) fn reformat(mut response: Response, format: Format) -> Response {
    let problem = response
        .extensions_mut()
        .remove::<Arc<Problem>>()
        .filter(|_| matches!(format, Format::Text | Format::Markdown));
    let Some(problem) = problem else { return response };
    let (text, body) = format.render(&*problem, render::problem).into_parts();
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.headers_mut().extend(text.headers);
    response.map(|_| body)
}
