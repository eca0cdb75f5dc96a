//! Stacks and their settings.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::{
    App,
    extract::{JsonBody, Paging, Path, Query},
};
use crate::{
    auth::Caller,
    model::{Result, Settings},
    object::{ClusterName, StackName},
    service::StackSearch,
    store::Window,
    view::{DriftStatus, Page, StackView},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StackQuery {
    /// Part of the name.
    search: Option<String>,
    cluster: Option<ClusterName>,
    drift: Option<DriftStatus>,
}

/// List stacks
#[utoipa::path(get, path = "/v1/stacks", tag = "stacks", params(StackQuery, Paging), responses((status = 200, description = "Stacks, by name", body = Page<StackView>)))]
pub async fn list_stacks(
    State(service): State<App>,
    caller: Caller,
    Query(query): Query<StackQuery>,
    window: Window,
) -> Result<Json<Page<StackView>>> {
    let StackQuery { search, cluster, drift } = query;
    service.list_stacks(&caller, StackSearch { search, cluster, drift }, &window).await.map(Json)
}

fn etag(version: u32) -> String {
    format!("\"{version}\"")
}

fn tagged(stack: StackView) -> Response {
    ([(header::ETAG, etag(stack.settings_version))], Json(stack)).into_response()
}

/// Get a stack
#[utoipa::path(
    get, path = "/v1/stacks/{stack}", tag = "stacks", params(("stack" = StackName, Path)),
    responses((status = 200, description = "The stack", body = StackView, headers(("ETag" = String)))),
)]
pub async fn get_stack(State(service): State<App>, caller: Caller, Path(stack): Path<StackName>) -> Result<Response> {
    service.get_stack(&caller, &stack).await.map(tagged)
}

/// Change a stack's settings
///
/// The body is a JSON merge patch, in which `null` removes a setting. The stack is made if need be.
#[utoipa::path(
    patch, path = "/v1/stacks/{stack}", tag = "stacks",
    params(("stack" = StackName, Path), ("If-Match" = Option<String>, Header, description = "The `ETag` that the stack must still have.")),
    request_body = Settings,
    responses((status = 200, description = "The stack", body = StackView, headers(("ETag" = String))), (status = 412, description = "`precondition-failed`")),
)]
pub async fn patch_settings(
    State(service): State<App>,
    caller: Caller,
    Path(stack): Path<StackName>,
    headers: HeaderMap,
    JsonBody(patch): JsonBody<Value>,
) -> Result<Response> {
    let wanted = headers.get(header::IF_MATCH).map(|tags| String::from_utf8_lossy(tags.as_bytes()));
    let is_expected = |version: Option<u32>| {
        let matches = |tag: &str| version.is_some_and(|version| tag == "*" || tag == etag(version));
        wanted.as_ref().is_none_or(|tags| tags.split(',').map(str::trim).any(matches))
    };
    service.patch_settings(&caller, &stack, &patch, is_expected).await.map(tagged)
}

/// Forget a stack
///
/// Its history goes, and no object is touched. To delete those, plan with `destroy=true` first.
#[utoipa::path(delete, path = "/v1/stacks/{stack}", tag = "stacks", params(("stack" = StackName, Path)), responses((status = 204, description = "It is forgotten")))]
pub async fn forget_stack(
    State(service): State<App>,
    caller: Caller,
    Path(stack): Path<StackName>,
) -> Result<StatusCode> {
    service.forget_stack(&caller, &stack).await.map(|()| StatusCode::NO_CONTENT)
}
