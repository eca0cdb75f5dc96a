//! Hooks and their deliveries.

use axum::{Json, body::Body, extract::State};
use http::{HeaderMap, StatusCode};

use super::{
    App,
    extract::{JsonBody, Paging, Path, receive},
};
use crate::{
    auth::Caller,
    hooks::{self, Receipt},
    model::{Delivery, Hook, Id, Name, Result},
    service::{HookRequest, NewHook},
    store::Window,
    view::Page,
};

/// Make a hook
#[utoipa::path(
    post, path = "/v1/hooks", tag = "hooks", request_body = HookRequest,
    responses((status = 201, description = "The hook, with its secret", body = NewHook), (status = 409, description = "`conflict`: the name is taken")),
)]
pub async fn create_hook(
    State(service): State<App>,
    caller: Caller,
    JsonBody(request): JsonBody<HookRequest>,
) -> Result<(StatusCode, Json<NewHook>)> {
    Ok((StatusCode::CREATED, Json(service.create_hook(&caller, request).await?)))
}

/// List hooks
#[utoipa::path(get, path = "/v1/hooks", tag = "hooks", params(Paging), responses((status = 200, description = "Hooks, by name", body = Page<Hook>)))]
pub async fn list_hooks(State(service): State<App>, caller: Caller, window: Window) -> Result<Json<Page<Hook>>> {
    service.list_hooks(&caller, &window).await.map(Json)
}

/// Get a hook
#[utoipa::path(get, path = "/v1/hooks/{name}", tag = "hooks", params(("name" = Name, Path)), responses((status = 200, description = "The hook", body = Hook)))]
pub async fn get_hook(State(service): State<App>, caller: Caller, Path(name): Path<Name>) -> Result<Json<Hook>> {
    service.get_hook(&caller, &name).await.map(Json)
}

/// Delete a hook
#[utoipa::path(delete, path = "/v1/hooks/{name}", tag = "hooks", params(("name" = Name, Path)), responses((status = 204, description = "It is gone, with its deliveries")))]
pub async fn delete_hook(State(service): State<App>, caller: Caller, Path(name): Path<Name>) -> Result<StatusCode> {
    service.delete_hook(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Deliver to a hook
///
/// It takes no token. The sender proves itself with the hook's secret, in the headers that the hook's kind uses.
#[utoipa::path(
    post, path = "/v1/hooks/{name}/deliveries", tag = "hooks", security(()), params(("name" = Name, Path)),
    request_body(description = "Manifests for a `generic` hook, or else the git host's payload", content((String = "application/yaml"), (Object = "application/json"))),
    responses(
        (status = 202, description = "It is stored, or it repeats one that is", body = Receipt),
        (status = 401, description = "`unauthenticated`: the signature is missing, wrong or too old"),
        (status = 503, description = "`overloaded`, with `Retry-After`"),
    ),
)]
pub async fn deliver(
    State(service): State<App>,
    Path(name): Path<Name>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Receipt>)> {
    let receipt = hooks::accept(&service, &name, &headers, receive(&service.inbox, body)).await?;
    Ok((StatusCode::ACCEPTED, Json(receipt)))
}

/// List a hook's deliveries
#[utoipa::path(
    get, path = "/v1/hooks/{name}/deliveries", tag = "hooks", params(("name" = Name, Path), Paging),
    responses((status = 200, description = "Deliveries with their outcomes, newest first", body = Page<Delivery>)),
)]
pub async fn list_deliveries(
    State(service): State<App>,
    caller: Caller,
    Path(name): Path<Name>,
    window: Window,
) -> Result<Json<Page<Delivery>>> {
    service.list_deliveries(&caller, &name, &window).await.map(Json)
}

/// Get a delivery
#[utoipa::path(
    get, path = "/v1/hooks/{name}/deliveries/{id}", tag = "hooks", params(("name" = Name, Path), ("id" = Id, Path)),
    responses((status = 200, description = "The delivery", body = Delivery)),
)]
pub async fn get_delivery(
    State(service): State<App>,
    caller: Caller,
    Path((name, id)): Path<(Name, Id)>,
) -> Result<Json<Delivery>> {
    service.get_delivery(&caller, &name, id).await.map(Json)
}

/// Run a delivery again
#[utoipa::path(
    post, path = "/v1/hooks/{name}/deliveries/{id}/rerun", tag = "hooks", params(("name" = Name, Path), ("id" = Id, Path)),
    responses((status = 202, description = "The new delivery", body = Delivery), (status = 409, description = "`conflict`: it was ignored, or has not ended")),
)]
pub async fn rerun_delivery(
    State(service): State<App>,
    caller: Caller,
    Path((name, id)): Path<(Name, Id)>,
) -> Result<(StatusCode, Json<Delivery>)> {
    Ok((StatusCode::ACCEPTED, Json(service.rerun_delivery(&caller, &name, id).await?)))
}
