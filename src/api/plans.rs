//! Plans.

use axum::{
    Json,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{
    App,
    extract::{Paging, Path, Query, receive},
    respond::Format,
};
use crate::{
    auth::Caller,
    cpu,
    model::{Code, Id, PlanStatus, Result, Role},
    object::{ClusterName, StackName},
    service::{Manifests, PlanOptions, PlanSearch, RevisionChoice, Service},
    store::Window,
    view::{Page, PlanView, render},
};

/// YAML or JSON manifests, or a tar or tar.gz of a folder of them. The content type is not looked at.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct Submission(#[expect(dead_code, reason = "it only describes the body")] Vec<u8>);

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Refresh {
    Full,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PlanQuery {
    /// For objects that name none. The stack remembers it.
    namespace: Option<String>,
    /// Fixed by the stack's first plan.
    cluster: Option<ClusterName>,
    /// Dry-run every object, even those that have not changed.
    refresh: Option<Refresh>,
    /// Also remove the fields that were added by hand.
    revert: Option<bool>,
    /// As `name=value`.
    #[serde(default)]
    #[param(required = false)]
    label: Vec<String>,
    /// With no body: plan the manifests of this revision again.
    revision: Option<RevisionChoice>,
    /// With `revision`: only these objects, as `Kind/namespace/name`.
    #[serde(default)]
    #[param(required = false)]
    target: Vec<String>,
    /// With no body: plan deleting everything.
    destroy: Option<bool>,
}

impl PlanQuery {
    /// The body is received only from a caller who may plan.
    pub async fn with_body(
        self,
        service: &Service,
        caller: &Caller,
        role: Role,
        request: Request,
    ) -> Result<(Manifests, PlanOptions)> {
        caller.require(role)?;
        let refuse = |detail: &str| Err(Code::BadRequest.because(detail));
        if request.headers().get(header::CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"multipart/"))
        {
            return refuse("Send the manifests as the body itself, with curl's --data-binary @FILE and not -F.");
        }
        let labels = self
            .label
            .iter()
            .map(|label| label.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())));
        let Some(labels) = labels.collect() else { return refuse("A label is written as label=name=value.") };
        let body = receive(&service.capacity, request.into_body()).await?;
        let manifests = match (self.revision, self.destroy.unwrap_or(false), body.bytes().is_empty()) {
            (None, true, _) if !self.target.is_empty() => {
                return refuse(
                    "destroy=true is for the whole stack. To delete one object, leave it out of the manifests.",
                );
            }
            (None, ..) if !self.target.is_empty() => {
                return refuse("target needs a revision to take the object from, such as revision=current.");
            }
            (None, false, _) => Manifests::Body(body),
            (Some(revision), false, true) => Manifests::Revision { revision, targets: self.target },
            (None, true, true) => Manifests::Destroy,
            _ => return refuse("Give one of a body, revision and destroy=true, not several."),
        };
        let (refresh, revert) = (self.refresh.is_some(), self.revert.unwrap_or(false));
        Ok((
            manifests,
            PlanOptions {
                cluster: self.cluster,
                namespace: self.namespace.filter(|namespace| !namespace.is_empty()),
                refresh,
                revert,
                labels,
            },
        ))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Speculation {
    /// For pull requests: the plan can never be applied, and makes no stack.
    speculative: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(rename_all = "camelCase")]
pub struct Rendering {
    /// The most characters that Markdown may take: 65,536 by default, and at least 2,000.
    max_length: Option<u32>,
}

impl Rendering {
    fn render(&self, service: &Service, format: Format, plan: &PlanView) -> Response {
        let limit = self.max_length.map_or(render::DEFAULT_LIMIT, |limit| limit.max(2000) as usize);
        cpu::for_objects(plan.changes().len(), || match format {
            Format::Markdown => {
                format.text(render::plan_markdown(plan, limit, service.link_to_plan(plan.id).as_deref()))
            }
            _ => format.render(plan, render::plan),
        })
    }
}

/// Plan manifests
///
/// Nothing is written to the cluster.
#[utoipa::path(
    post, path = "/v1/stacks/{stack}/plans", tag = "plans",
    params(("stack" = StackName, Path), PlanQuery, Speculation, Rendering),
    request_body(content = Option<Submission>, content_type = "application/octet-stream"),
    responses(
        (status = 201, description = "The plan", headers(("Location" = String), ("Kubeplan-Digest" = String)),
            content((PlanView = "application/json"), (String = "text/plain"), (String = "text/markdown"))),
        (status = 409, description = "`terminating` or `cluster-changed`"),
        (status = 422, description = "`invalid-manifest`, with all `errors`"),
    ),
)]
pub async fn create_plan(
    State(service): State<App>,
    caller: Caller,
    Path(stack): Path<StackName>,
    Query(query): Query<PlanQuery>,
    Query(speculation): Query<Speculation>,
    Query(rendering): Query<Rendering>,
    request: Request,
) -> Result<Response> {
    let format = Format::of(request.headers());
    let (manifests, options) = query.with_body(&service, &caller, Role::Plan, request).await?;
    let plan = service.plan(&caller, &stack, manifests, options, speculation.speculative.unwrap_or(false)).await?;
    let headers = [("location", format!("/v1/plans/{}", plan.id)), ("kubeplan-digest", plan.digest.to_string())];
    Ok((StatusCode::CREATED, headers, rendering.render(&service, format, &plan)).into_response())
}

/// Get a plan
#[utoipa::path(
    get, path = "/v1/plans/{id}", tag = "plans", params(("id" = Id, Path), Rendering),
    responses((status = 200, description = "The plan", content((PlanView = "application/json"), (String = "text/plain"), (String = "text/markdown")))),
)]
pub async fn get_plan(
    State(service): State<App>,
    caller: Caller,
    format: Format,
    Path(id): Path<Id>,
    Query(rendering): Query<Rendering>,
) -> Result<Response> {
    Ok(rendering.render(&service, format, &service.get_plan(&caller, id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PlanFilter {
    status: Option<PlanStatus>,
    /// As `name=value`. A plan must have them all.
    #[serde(default)]
    #[param(required = false)]
    label: Vec<String>,
}

/// List plans across stacks
///
/// With `status=pending`, this is the review inbox. Newest first.
#[utoipa::path(get, path = "/v1/plans", tag = "plans", params(PlanFilter, Paging), responses((status = 200, description = "Plans, without their changes", body = Page<PlanView>)))]
pub async fn list_plans(
    State(service): State<App>,
    caller: Caller,
    Query(filter): Query<PlanFilter>,
    window: Window,
) -> Result<Json<Page<PlanView>>> {
    service
        .list_plans(&caller, PlanSearch { stack: None, status: filter.status, labels: filter.label }, &window)
        .await
        .map(Json)
}

/// List a stack's plans
#[utoipa::path(
    get, path = "/v1/stacks/{stack}/plans", tag = "plans", params(("stack" = StackName, Path), PlanFilter, Paging),
    responses((status = 200, description = "Plans, without their changes", body = Page<PlanView>)),
)]
pub async fn list_stack_plans(
    State(service): State<App>,
    caller: Caller,
    Path(stack): Path<StackName>,
    Query(filter): Query<PlanFilter>,
    window: Window,
) -> Result<Json<Page<PlanView>>> {
    service
        .list_plans(&caller, PlanSearch { stack: Some(stack), status: filter.status, labels: filter.label }, &window)
        .await
        .map(Json)
}

/// Approve a plan
///
/// Its author cannot. The approval also counts for another plan with the same digest and base revision.
#[utoipa::path(
    post, path = "/v1/plans/{id}/approvals", tag = "plans", params(("id" = Id, Path)),
    responses((status = 201, description = "The plan, with its approvals", body = PlanView), (status = 409, description = "`conflict`: it is no longer pending")),
)]
pub async fn approve_plan(
    State(service): State<App>,
    caller: Caller,
    Path(id): Path<Id>,
) -> Result<(StatusCode, Json<PlanView>)> {
    Ok((StatusCode::CREATED, Json(service.approve_plan(&caller, id).await?)))
}

/// Discard a plan
#[utoipa::path(
    delete, path = "/v1/plans/{id}", tag = "plans", params(("id" = Id, Path)),
    responses((status = 204, description = "It can no longer be applied"), (status = 409, description = "`conflict`: it has been applied")),
)]
pub async fn discard_plan(State(service): State<App>, caller: Caller, Path(id): Path<Id>) -> Result<StatusCode> {
    service.discard_plan(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}
