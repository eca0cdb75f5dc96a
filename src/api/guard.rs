//! What comes before every handler: the token, unknown parameters, and the deadline. It works from
//! the OpenAPI document, so a new route is guarded without anyone remembering to.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use http::{HeaderMap, Method, header};
use utoipa::openapi::{OpenApi, RefOr, path::ParameterIn};

use super::{App, spec};
use crate::{
    auth::Caller,
    manifest::nearest,
    model::{Code, Error, Result},
};

const ACTOR: &str = "kubeplan-actor";

pub struct Guard {
    service: App,
    routes: HashMap<(Method, String), Route>,
}

struct Route {
    is_public: bool,
    parameters: Vec<String>,
}

impl Guard {
    pub fn new(service: App, spec: &OpenApi) -> Self {
        let mut routes = HashMap::new();
        for (path, mut item) in spec.paths.paths.clone() {
            for (method, operation) in spec::operations(&mut item) {
                let in_query = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
                    RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => Some(parameter.name.clone()),
                    _ => None,
                });
                routes.insert(
                    (method, path.clone()),
                    Route { parameters: in_query.collect(), is_public: spec::is_public(operation) },
                );
            }
        }
        Self { service, routes }
    }

    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller> {
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let token =
            token.ok_or_else(|| Code::Unauthenticated.because("Send a token, as `Authorization: Bearer TOKEN`."))?;
        let actor = headers.get(ACTOR).map(|value| String::from_utf8_lossy(value.as_bytes()));
        self.service.auth.authenticate(token, actor.as_deref()).await
    }
}

pub async fn guard(
    State(guard): State<Arc<Guard>>,
    path: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let method = if request.method() == Method::HEAD { Method::GET } else { request.method().clone() };
    // Only the answer that the method is not allowed is left.
    let Some(route) = guard.routes.get(&(method, path.as_str().to_owned())) else { return Ok(next.run(request).await) };
    if !route.is_public {
        let caller = guard.authenticate(request.headers()).await?;
        tracing::Span::current().record("actor", caller.actor.name.as_str());
        request.extensions_mut().insert(caller);
    }
    let mut given = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    if let Some((name, _)) = given.find(|(name, _)| !route.parameters.iter().any(|known| known == name)) {
        return Err(unknown_parameter(&name, &route.parameters));
    }
    if route.parameters.iter().any(|name| name == "timeout") {
        return Ok(next.run(request).await);
    }
    let limit = guard.service.config.limits.request_timeout;
    let late = |_| Code::Overloaded.because(format!("The request was not finished within {limit}. Try again."));
    tokio::time::timeout(limit.duration(), next.run(request)).await.map_err(late)
}

fn unknown_parameter(name: &str, known: &[String]) -> Error {
    let hint = match nearest(name, known.iter().map(String::as_str)) {
        Some(near) => format!("Did you mean `{near}`?"),
        None if known.is_empty() => "This route takes none.".to_owned(),
        None => format!("This route takes: {}.", known.join(", ")),
    };
    Code::BadRequest.because(format!("There is no query parameter `{name}`. {hint}"))
}
