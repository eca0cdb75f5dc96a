//! Subscriptions and their messages.

use axum::{Json, extract::State};
use http::StatusCode;

use super::{
    App,
    extract::{JsonBody, Paging, Path},
};
use crate::{
    auth::Caller,
    model::{Message, Name, Result, Subscription},
    service::{NewSubscription, SubscriptionRequest},
    store::Window,
    view::Page,
};

/// Make a subscription
#[utoipa::path(
    post, path = "/v1/subscriptions", tag = "subscriptions", request_body = SubscriptionRequest,
    responses((status = 201, description = "The subscription, with its secret", body = NewSubscription), (status = 409, description = "`conflict`: the name is taken")),
)]
pub async fn create_subscription(
    State(service): State<App>,
    caller: Caller,
    JsonBody(request): JsonBody<SubscriptionRequest>,
) -> Result<(StatusCode, Json<NewSubscription>)> {
    Ok((StatusCode::CREATED, Json(service.create_subscription(&caller, request).await?)))
}

/// List subscriptions
#[utoipa::path(
    get, path = "/v1/subscriptions", tag = "subscriptions", params(Paging),
    responses((status = 200, description = "Subscriptions, by name", body = Page<Subscription>)),
)]
pub async fn list_subscriptions(
    State(service): State<App>,
    caller: Caller,
    window: Window,
) -> Result<Json<Page<Subscription>>> {
    service.list_subscriptions(&caller, &window).await.map(Json)
}

/// Get a subscription
#[utoipa::path(
    get, path = "/v1/subscriptions/{name}", tag = "subscriptions", params(("name" = Name, Path)),
    responses((status = 200, description = "The subscription", body = Subscription)),
)]
pub async fn get_subscription(
    State(service): State<App>,
    caller: Caller,
    Path(name): Path<Name>,
) -> Result<Json<Subscription>> {
    service.get_subscription(&caller, &name).await.map(Json)
}

/// Delete a subscription
#[utoipa::path(
    delete, path = "/v1/subscriptions/{name}", tag = "subscriptions", params(("name" = Name, Path)),
    responses((status = 204, description = "It is gone, with the messages that were not sent yet")),
)]
pub async fn delete_subscription(
    State(service): State<App>,
    caller: Caller,
    Path(name): Path<Name>,
) -> Result<StatusCode> {
    service.delete_subscription(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// List a subscription's messages
#[utoipa::path(
    get, path = "/v1/subscriptions/{name}/messages", tag = "subscriptions", params(("name" = Name, Path), Paging),
    responses((status = 200, description = "Messages and whether they were sent, newest first", body = Page<Message>)),
)]
pub async fn list_messages(
    State(service): State<App>,
    caller: Caller,
    Path(name): Path<Name>,
    window: Window,
) -> Result<Json<Page<Message>>> {
    service.list_messages(&caller, &name, &window).await.map(Json)
}
