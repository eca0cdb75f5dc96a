//! Inventories and revisions.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    extract::{Paging, Path, Query},
    respond::Format,
};
use crate::{
    auth::Caller,
    cpu,
    model::Result,
    object::StackName,
    service::RevisionChoice,
    store::Window,
    view::{ObjectChange, ObjectView, Page, RevisionDiff, RevisionView, render},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct InventoryQuery {
    /// The current one by default.
    revision: Option<RevisionChoice>,
    /// Only this one, as `Kind/namespace/name` or `Kind/name`.
    object: Option<String>,
}

/// List a stack's objects
///
/// As YAML, it is a stream of all the snapshots, without pages.
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/objects", tag = "stacks", params(("stack" = StackName, Path), InventoryQuery, Paging),
    responses((status = 200, description = "The inventory", content((Page<ObjectView> = "application/json"), (String = "application/yaml")))),
)]
pub async fn list_objects(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Path(stack): Path<StackName>,
    Query(query): Query<InventoryQuery>,
    mut window: Window,
) -> Result<Response> {
    let revision = query.revision.unwrap_or(RevisionChoice::Current);
    if format != Format::Yaml {
        return Ok(Json(service.list_objects(&caller, &stack, revision, query.object.as_deref(), &window).await?)
            .into_response());
    }
    window.limit = u32::MAX;
    let page = service.list_objects(&caller, &stack, revision, query.object.as_deref(), &window).await?;
    let documents = page.items.iter().map(|item| format!("---\n{}", render::yaml(&item.snapshot)));
    Ok(format.text(cpu::for_objects(page.items.len(), || documents.collect())))
}

/// List a stack's revisions
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/revisions", tag = "stacks", params(("stack" = StackName, Path), Paging),
    responses((status = 200, description = "Revisions, newest first", content((Page<RevisionView> = "application/json"), (String = "text/plain")))),
)]
pub async fn list_revisions(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Path(stack): Path<StackName>,
    window: Window,
) -> Result<Response> {
    Ok(format.render_page(&service.list_revisions(&caller, &stack, &window).await?, render::revisions))
}

/// Get a revision
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/revisions/{revision}", tag = "stacks", params(("stack" = StackName, Path), ("revision" = RevisionChoice, Path)),
    responses((status = 200, description = "The revision", body = RevisionView)),
)]
pub async fn get_revision(
    State(service): State<App>,
    caller: Caller,
    Path((stack, revision)): Path<(StackName, RevisionChoice)>,
) -> Result<Json<RevisionView>> {
    service.get_revision(&caller, &stack, revision).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// The revision before by default.
    from: Option<RevisionChoice>,
}

/// Compare the snapshots of two revisions
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/revisions/{revision}/diff", tag = "stacks",
    params(("stack" = StackName, Path), ("revision" = RevisionChoice, Path), DiffQuery),
    responses((status = 200, description = "What changed", content((RevisionDiff = "application/json"), (String = "text/plain")))),
)]
pub async fn diff_revisions(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Path((stack, revision)): Path<(StackName, RevisionChoice)>,
    Query(query): Query<DiffQuery>,
) -> Result<Response> {
    Ok(format.render(&service.diff_revisions(&caller, &stack, query.from, revision).await?, render::revision_diff))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// As `Kind/namespace/name` or `Kind/name`.
    object: String,
}

/// Get one object's history
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/history", tag = "stacks", params(("stack" = StackName, Path), HistoryQuery, Paging),
    responses((status = 200, description = "Its changes, newest first", content((Page<ObjectChange> = "application/json"), (String = "text/plain")))),
)]
pub async fn get_object_history(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Path(stack): Path<StackName>,
    Query(query): Query<HistoryQuery>,
    window: Window,
) -> Result<Response> {
    Ok(format
        .render_page(&service.object_history(&caller, &stack, &query.object, &window).await?, render::object_changes))
}
