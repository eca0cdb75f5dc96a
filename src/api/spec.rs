//! What the OpenAPI document says beyond the handlers: the token, and the errors that any route has.

use utoipa::{
    OpenApi as _,
    openapi::{
        Content, OpenApi, Ref, RefOr, Response,
        path::{Operation, PathItem},
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::respond::PROBLEM_JSON;
use crate::view::Problem;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "kubeplan", description = "Plans Kubernetes manifests, applies them, and reports drift."),
    security(("token" = [])),
    components(schemas(
        Problem, super::plans::Refresh, crate::service::RevisionChoice, crate::model::Period, crate::view::DriftStatus,
    ))
)]
struct Base;

pub fn base() -> OpenApi {
    let mut spec = Base::openapi();
    spec.info.license = None;
    spec.components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    spec
}

pub fn operations(item: &mut PathItem) -> impl Iterator<Item = (http::Method, &mut Operation)> {
    use http::Method;
    let all = [
        (Method::GET, &mut item.get),
        (Method::POST, &mut item.post),
        (Method::PATCH, &mut item.patch),
        (Method::DELETE, &mut item.delete),
    ];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// An operation that sets its own security sets none.
pub fn is_public(operation: &Operation) -> bool {
    operation.security.is_some()
}

pub fn add_errors(spec: &mut OpenApi) {
    for (path, item) in &mut spec.paths.paths {
        for (_, operation) in operations(item) {
            let (is_guarded, has_body) = (!is_public(operation), operation.request_body.is_some());
            let shared = [
                (true, "400", "`bad-request`: a parameter or the body is unknown or malformed."),
                (is_guarded, "401", "`unauthenticated`: the token is missing, unknown or expired."),
                (is_guarded, "403", "`forbidden`: the token's role, stacks or clusters do not allow it."),
                (path.contains('{'), "404", "`not-found`"),
                (has_body, "413", "`too-large`, with the `limit`."),
                (is_guarded, "503", "`overloaded` or `cluster-unavailable`, with `Retry-After`."),
                (true, "default", "Any other error, such as `storage-unavailable` (507)."),
            ];
            let responses = &mut operation.responses.responses;
            for (_, status, description) in shared.into_iter().filter(|(applies, ..)| *applies) {
                responses.entry(status.to_owned()).or_insert_with(|| Response::new(description).into());
            }
            for (_, response) in responses.iter_mut().filter(|(status, _)| !status.starts_with('2')) {
                if let RefOr::T(response) = response {
                    response
                        .content
                        .insert(PROBLEM_JSON.to_owned(), Content::new(Some(Ref::from_schema_name("Problem"))).into());
                }
            }
        }
    }
}
