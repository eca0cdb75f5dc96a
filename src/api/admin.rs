//! Tokens, clusters and the audit log.

use axum::{Json, extract::State};
use http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    drift::moment,
    extract::{JsonBody, Paging, Path, Query},
};
use crate::{
    auth::Caller,
    model::{AuditAction, AuditEntry, Name, Result, Token},
    object::StackName,
    service::TokenRequest,
    store::{AuditFilter, Window},
    view::{ClusterView, Identity, NewToken, Page},
};

/// Make a token
#[utoipa::path(
    post, path = "/v1/tokens", tag = "administration", request_body = TokenRequest,
    responses((status = 201, description = "The token, with its secret", body = NewToken), (status = 409, description = "`conflict`: the name is taken")),
)]
pub async fn create_token(
    State(service): State<App>,
    caller: Caller,
    JsonBody(request): JsonBody<TokenRequest>,
) -> Result<(StatusCode, Json<NewToken>)> {
    Ok((StatusCode::CREATED, Json(service.create_token(&caller, request).await?)))
}

/// List tokens
#[utoipa::path(get, path = "/v1/tokens", tag = "administration", params(Paging), responses((status = 200, description = "Tokens, by name", body = Page<Token>)))]
pub async fn list_tokens(State(service): State<App>, caller: Caller, window: Window) -> Result<Json<Page<Token>>> {
    service.list_tokens(&caller, &window).await.map(Json)
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "administration", params(("name" = Name, Path)), responses((status = 204, description = "It no longer works")))]
pub async fn revoke_token(State(service): State<App>, caller: Caller, Path(name): Path<Name>) -> Result<StatusCode> {
    service.revoke_token(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Get the caller's own name and rights
#[utoipa::path(get, path = "/v1/whoami", tag = "administration", responses((status = 200, description = "The caller", body = Identity)))]
pub async fn get_identity(Caller { actor, rights, .. }: Caller) -> Json<Identity> {
    Json(Identity { name: actor.name, via: actor.via, rights })
}

/// List the configured clusters
#[utoipa::path(
    get, path = "/v1/clusters", tag = "administration", params(Paging),
    responses((status = 200, description = "Those that the token may reach, and whether they answer", body = Page<ClusterView>)),
)]
pub async fn list_clusters(State(service): State<App>, caller: Caller, window: Window) -> Json<Page<ClusterView>> {
    Json(service.list_clusters(&caller, &window).await)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    stack: Option<StackName>,
    actor: Option<String>,
    action: Option<AuditAction>,
    /// A time, or how long ago, such as `2h`.
    since: Option<String>,
}

/// Query the audit log
#[utoipa::path(
    get, path = "/v1/audit", tag = "administration", params(AuditQuery, Paging),
    responses((status = 200, description = "Entries, newest first", body = Page<AuditEntry>)),
)]
pub async fn list_audit_log(
    State(service): State<App>,
    caller: Caller,
    Query(query): Query<AuditQuery>,
    window: Window,
) -> Result<Json<Page<AuditEntry>>> {
    let AuditQuery { stack, actor, action, since } = query;
    let filter = AuditFilter { stack, actor, action, since: since.as_deref().map(moment).transpose()? };
    service.audit_log(&caller, filter, &window).await.map(Json)
}
