//! Applies, and their progress.

use axum::{
    Json,
    extract::{Request, State},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{Stream, StreamExt, stream};
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    extract::{Paging, Path, Query},
    plans::{PlanQuery, Submission},
    respond::Format,
};
use crate::{
    auth::Caller,
    model::{Code, Digest, Id, Period, Result, Role},
    object::StackName,
    service::{ApplyOptions, Following, News},
    store::Window,
    view::{ApplyEventView, ApplyView, Page, render},
};

const LONGEST_WAIT: Period = Period::seconds(6 * 3600);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ApplyQuery {
    /// Consents, for all objects or for one: `adopt,replace:Job/migrate`.
    #[serde(default)]
    #[param(required = false)]
    allow: Vec<String>,
    /// Wait until the objects are ready, and delete only then.
    wait: Option<bool>,
    /// For all waiting together, 5m by default.
    timeout: Option<Period>,
}

impl ApplyQuery {
    fn options(self, headers: &HeaderMap) -> Result<ApplyOptions> {
        let allow = self.allow.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|grant| !grant.is_empty());
        let preferences = headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
        let detached = preferences
            .flat_map(|list| list.split([',', ';']))
            .any(|preference| preference.trim().eq_ignore_ascii_case("respond-async"));
        if self.timeout > Some(LONGEST_WAIT) {
            return Err(Code::BadRequest
                .because(format!("timeout is at most {LONGEST_WAIT}, since the stack is locked meanwhile.")));
        }
        let (allow, defaults) = (allow.map(str::parse).collect::<Result<_>>()?, ApplyOptions::default());
        Ok(ApplyOptions {
            allow,
            wait: self.wait.unwrap_or(false),
            timeout: self.timeout.unwrap_or(defaults.timeout),
            detached,
            ..defaults
        })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Expectation {
    /// Apply only if the changes are exactly those of the plan with this digest.
    expect: Option<Digest>,
}

async fn answer(following: Following, is_detached: bool, format: Format) -> Response {
    if is_detached {
        let apply = following.view();
        let headers =
            [("location", format!("/v1/applies/{}", apply.id)), ("preference-applied", "respond-async".to_owned())];
        return (StatusCode::ACCEPTED, headers, format.render(&apply, render::apply)).into_response();
    }
    following
        .ended()
        .await
        .into_answer()
        .map_or_else(|problem| problem.into_response(), |apply| format.render(&apply, render::apply))
}

/// Apply a plan
///
/// A repeat returns the same apply. A client that hangs up does not stop it.
#[utoipa::path(
    post, path = "/v1/plans/{id}/apply", tag = "applies",
    params(("id" = Id, Path), ApplyQuery, ("Prefer" = Option<String>, Header, description = "`respond-async` answers 202 at once.")),
    responses(
        (status = 200, description = "It succeeded", content((ApplyView = "application/json"), (String = "text/plain"))),
        (status = 202, description = "It has been queued", body = ApplyView, headers(("Location" = String))),
        (status = 409, description = "Nothing was written: `consent-required`, `stale-plan`, `approval-required`, `held`, `cluster-changed` or `conflict`"),
        (status = 422, description = "`apply-failed`, with the `apply`"),
    ),
)]
pub async fn apply_plan(
    State(service): State<App>,
    caller: Caller,
    Path(id): Path<Id>,
    Query(query): Query<ApplyQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let options = query.options(&headers)?;
    let is_detached = options.detached;
    Ok(answer(service.apply_plan(&caller, id, options).await?, is_detached, Format::of(&headers)).await)
}

/// Plan and apply in one call
///
/// A plan that is refused is stored, and the error names it.
#[utoipa::path(
    post, path = "/v1/stacks/{stack}/applies", tag = "applies",
    params(
        ("stack" = StackName, Path), PlanQuery, ApplyQuery, Expectation,
        ("Prefer" = Option<String>, Header, description = "`respond-async` answers 202 at once."),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat with the same key returns the first apply."),
    ),
    request_body(content = Option<Submission>, content_type = "application/octet-stream"),
    responses(
        (status = 200, description = "It succeeded", content((ApplyView = "application/json"), (String = "text/plain"))),
        (status = 202, description = "It has been queued", body = ApplyView, headers(("Location" = String))),
        (status = 409, description = "Nothing was written: `consent-required`, `stale-plan`, `approval-required`, `held`, `terminating` or `cluster-changed`"),
        (status = 422, description = "`invalid-manifest`, `idempotency-mismatch`, or `apply-failed` with the `apply`"),
    ),
)]
pub async fn plan_and_apply(
    State(service): State<App>,
    caller: Caller,
    Path(stack): Path<StackName>,
    Query(plan): Query<PlanQuery>,
    Query(apply): Query<ApplyQuery>,
    Query(expectation): Query<Expectation>,
    request: Request,
) -> Result<Response> {
    let headers = request.headers().clone();
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    let idempotency_key = key.map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    let options = ApplyOptions { expect: expectation.expect, idempotency_key, ..apply.options(&headers)? };
    let (manifests, planning) = plan.with_body(&service, &caller, Role::Apply, request).await?;
    let is_detached = options.detached;
    let following = service.plan_and_apply(&caller, &stack, manifests, planning, options).await?;
    Ok(answer(following, is_detached, Format::of(&headers)).await)
}

/// Get an apply
///
/// While it runs, this is its progress so far.
#[utoipa::path(
    get, path = "/v1/applies/{id}", tag = "applies", params(("id" = Id, Path)),
    responses((status = 200, description = "The apply", content((ApplyView = "application/json"), (String = "text/plain")))),
)]
pub async fn get_apply(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Path(id): Path<Id>,
) -> Result<Response> {
    Ok(format.render(&service.follow_apply(&caller, id).await?.view(), render::apply))
}

/// Follow an apply
///
/// Server-sent events: a `result` for each object as it moves on, then one `end` with the apply.
/// With `Accept: application/json`, the events so far, whose `next` is there until the apply has ended.
#[utoipa::path(
    get, path = "/v1/applies/{id}/events", tag = "applies",
    params(("id" = Id, Path), Paging, ("Last-Event-ID" = Option<u32>, Header, description = "Resume after this event.")),
    responses((status = 200, description = "The events", content((Page<ApplyEventView> = "application/json"), (String = "text/event-stream")))),
)]
pub async fn follow_apply(
    State(service): State<App>,
    caller: Caller,
    Path(id): Path<Id>,
    window: Window,
    headers: HeaderMap,
) -> Result<Response> {
    let following = service.follow_apply(&caller, id).await?;
    let last = headers
        .get("last-event-id")
        .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned())
        .or(window.cursor.clone());
    let seen =
        last.map_or(Ok(0), |id| id.parse()).map_err(|_| Code::BadRequest.because("An event's id is a number."))?;
    if !headers.get(header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"application/json")) {
        return Ok(Sse::new(events(following, seen)).keep_alive(KeepAlive::default()).into_response());
    }
    let News { events, total, has_ended } = following.news(seen);
    let page = Page::of(events, &window, |event| event.id.to_string());
    Ok(Json(Page { next: page.next.or((!has_ended).then(|| total.to_string())), ..page }).into_response())
}

fn events(following: Following, seen: usize) -> impl Stream<Item = Result<Event, axum::Error>> {
    let batches = stream::unfold(Some((following, seen)), async |state| {
        let (following, seen) = state?;
        following.progressed(seen).await;
        let News { events, total, has_ended } = following.news(seen);
        let results =
            events.iter().map(|event| Event::default().event("result").id(event.id.to_string()).json_data(event));
        let end =
            has_ended.then(|| Event::default().event("end").id((total + 1).to_string()).json_data(following.view()));
        Some((results.chain(end).collect::<Vec<_>>(), (!has_ended).then_some((following, total))))
    });
    batches.flat_map(stream::iter)
}

/// Cancel an apply
///
/// No further write begins, and the apply ends as `interrupted`. Nothing is undone.
#[utoipa::path(post, path = "/v1/applies/{id}/cancel", tag = "applies", params(("id" = Id, Path)), responses((status = 200, description = "The apply, ended", body = ApplyView)))]
pub async fn cancel_apply(State(service): State<App>, caller: Caller, Path(id): Path<Id>) -> Result<Json<ApplyView>> {
    service.cancel_apply(&caller, id).await.map(Json)
}

/// List a stack's applies
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/applies", tag = "applies", params(("stack" = StackName, Path), Paging),
    responses((status = 200, description = "Applies, newest first, without their results", body = Page<ApplyView>)),
)]
pub async fn list_applies(
    State(service): State<App>,
    caller: Caller,
    Path(stack): Path<StackName>,
    window: Window,
) -> Result<Json<Page<ApplyView>>> {
    service.list_applies(&caller, &stack, &window).await.map(Json)
}
