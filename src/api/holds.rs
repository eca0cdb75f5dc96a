//! Holds.

use axum::{Json, extract::State};
use http::StatusCode;

use super::{
    App,
    extract::{JsonBody, Paging, Path},
};
use crate::{
    auth::Caller,
    model::{Hold, Id, Result},
    object::StackName,
    service::HoldRequest,
    store::Window,
    view::Page,
};

/// Hold an object, or freeze a stack
///
/// Until the hold expires or is lifted, plans and self-heal leave the object as it is.
#[utoipa::path(
    post, path = "/v1/stacks/{stack}/holds", tag = "drift", params(("stack" = StackName, Path)), request_body = HoldRequest,
    responses((status = 201, description = "The hold", body = Hold)),
)]
pub async fn place_hold(
    State(service): State<App>,
    caller: Caller,
    Path(stack): Path<StackName>,
    JsonBody(request): JsonBody<HoldRequest>,
) -> Result<(StatusCode, Json<Hold>)> {
    Ok((StatusCode::CREATED, Json(service.place_hold(&caller, &stack, request).await?)))
}

/// List the holds in force
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/holds", tag = "drift", params(("stack" = StackName, Path), Paging),
    responses((status = 200, description = "Holds, oldest first", body = Page<Hold>)),
)]
pub async fn list_holds(
    State(service): State<App>,
    caller: Caller,
    Path(stack): Path<StackName>,
    window: Window,
) -> Result<Json<Page<Hold>>> {
    service.list_holds(&caller, &stack, &window).await.map(Json)
}

/// Lift a hold
#[utoipa::path(
    delete, path = "/v1/stacks/{stack}/holds/{id}", tag = "drift", params(("stack" = StackName, Path), ("id" = Id, Path)),
    responses((status = 204, description = "It is lifted")),
)]
pub async fn lift_hold(
    State(service): State<App>,
    caller: Caller,
    Path((stack, id)): Path<(StackName, Id)>,
) -> Result<StatusCode> {
    service.lift_hold(&caller, &stack, id).await.map(|()| StatusCode::NO_CONTENT)
}
