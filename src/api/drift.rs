//! Drift and its history.

use axum::{extract::State, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    App,
    extract::{Paging, Path, Query},
    respond::Format,
};
use crate::{
    auth::Caller,
    model::{Code, Period, Result, Time},
    object::{ClusterName, StackName},
    service::DriftSearch,
    store::Window,
    view::{
        DriftEventView, DriftView, DriftedObject, Page,
        render::{self, Tone},
    },
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Freshness {
    /// Read the cluster first.
    fresh: Option<bool>,
}

/// Get a stack's drift
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/drift", tag = "drift", params(("stack" = StackName, Path), Freshness),
    responses((status = 200, description = "The drift", content((DriftView = "application/json"), (String = "text/plain")))),
)]
pub async fn get_drift(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Path(stack): Path<StackName>,
    Query(query): Query<Freshness>,
) -> Result<Response> {
    Ok(format.render(&service.stack_drift(&caller, &stack, query.fresh.unwrap_or(false)).await?, render::drift))
}

#[derive(Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DriftQuery {
    cluster: Option<ClusterName>,
    namespace: Option<String>,
    /// In any case, singular or plural.
    kind: Option<String>,
    name: Option<String>,
    /// A field manager, such as `kubectl-edit`.
    manager: Option<String>,
    /// A time, or how long ago, such as `2h`.
    since: Option<String>,
}

impl DriftQuery {
    fn search(self, stack: Option<StackName>) -> Result<DriftSearch> {
        let Self { cluster, namespace, kind, name, manager, since } = self;
        Ok(DriftSearch {
            stack,
            cluster,
            namespace,
            kind,
            name,
            manager,
            since: since.as_deref().map(moment).transpose()?,
        })
    }
}

pub fn moment(text: &str) -> Result<Time> {
    let ago = || text.parse::<Period>().map(|period| Time::now().minus(period));
    text.parse().or_else(|_| ago()).map_err(|_| {
        Code::BadRequest.because("since is a time, such as 2027-01-31T09:30:00Z, or a duration, such as 2h.")
    })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DriftList {
    items: Vec<DriftedObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
    /// Stacks that cannot be watched now. They may have more drift than is listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    unknown_stacks: Vec<StackName>,
}

/// Find drifted objects across stacks
#[utoipa::path(
    get, path = "/v1/drift", tag = "drift", params(DriftQuery, Paging),
    responses((status = 200, description = "Drifted objects", content((DriftList = "application/json"), (String = "text/plain")))),
)]
pub async fn search_drift(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Query(query): Query<DriftQuery>,
    window: Window,
) -> Result<Response> {
    let is_filtered = query != DriftQuery::default();
    let (Page { items, next }, unknown_stacks) = service.search_drift(&caller, query.search(None)?, &window).await?;
    Ok(format.render(&DriftList { items, next, unknown_stacks }, |list| {
        let unknown = list
            .unknown_stacks
            .iter()
            .map(|stack| Tone::Warning.at(0, format!("The drift of the stack {stack} is unknown.")));
        let caveat = "That is for these filters, which must match exactly. Leave them out to see all drift.";
        let caveat = (is_filtered && list.items.is_empty()).then(|| Tone::Note.at(0, caveat));
        render::drifted(&list.items).into_iter().chain(caveat).chain(unknown).chain(render::more(&list.next)).collect()
    }))
}

async fn events(service: App, caller: Caller, format: Format, search: DriftSearch, window: Window) -> Result<Response> {
    Ok(format.render_page(&service.drift_events(&caller, search, &window).await?, render::drift_events))
}

/// List drift history across stacks
#[utoipa::path(
    get, path = "/v1/drift/events", tag = "drift", params(DriftQuery, Paging),
    responses((status = 200, description = "Events, newest first", content((Page<DriftEventView> = "application/json"), (String = "text/plain")))),
)]
pub async fn list_drift_events(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Query(query): Query<DriftQuery>,
    window: Window,
) -> Result<Response> {
    events(service, caller, format, query.search(None)?, window).await
}

/// List a stack's drift history
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/drift/events", tag = "drift", params(("stack" = StackName, Path), DriftQuery, Paging),
    responses((status = 200, description = "Events, newest first", content((Page<DriftEventView> = "application/json"), (String = "text/plain")))),
)]
pub async fn list_stack_drift_events(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Path(stack): Path<StackName>,
    Query(query): Query<DriftQuery>,
    window: Window,
) -> Result<Response> {
    events(service, caller, format, query.search(Some(stack))?, window).await
}
