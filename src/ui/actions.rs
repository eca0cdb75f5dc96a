//! What the forms do. Each calls the service, and sends the visitor on to the result.

use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use http::StatusCode;
use serde::Deserialize;

use super::{
    guard::{Form, Visitor},
    plan,
};
use crate::{
    api::{App, extract::Path},
    model::{Code, Consent, Id, Period, Result},
    object::{ObjectRef, StackName},
    service::{ApplyOptions, HoldRequest, Manifests, ObjectSelector, PlanOptions, RevisionChoice},
    view::Problem,
};

fn to_plan(id: Id) -> Redirect {
    Redirect::to(&format!("/ui/plans/{id}"))
}

fn to_apply(id: Id) -> Redirect {
    Redirect::to(&format!("/ui/applies/{id}"))
}

fn to_stack(name: &StackName) -> Redirect {
    Redirect::to(&format!("/ui/stacks/{name}"))
}

/// A refusal is shown on the plan's own page, where its remedy is.
async fn or_plan_page(service: &App, visitor: &Visitor, id: Id, outcome: Result<Redirect>) -> Result<Response> {
    let problem = match outcome {
        Ok(onward) => return Ok(onward.into_response()),
        Err(error) => Problem::from(error),
    };
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::CONFLICT);
    Ok((status, plan::refused(service, visitor, id, &problem).await?).into_response())
}

pub async fn approve_plan(State(service): State<App>, visitor: Visitor, Path(id): Path<Id>) -> Result<Response> {
    let outcome = service.approve_plan(&visitor.caller, id).await;
    or_plan_page(&service, &visitor, id, outcome.map(|_| to_plan(id))).await
}

pub async fn discard_plan(State(service): State<App>, visitor: Visitor, Path(id): Path<Id>) -> Result<Response> {
    let outcome = service.discard_plan(&visitor.caller, id).await;
    or_plan_page(&service, &visitor, id, outcome.map(|()| to_plan(id))).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApplyForm {
    allow: Vec<Consent>,
    wait: bool,
}

pub async fn apply_plan(
    State(service): State<App>,
    visitor: Visitor,
    Path(id): Path<Id>,
    Form(ApplyForm { allow, wait }): Form<ApplyForm>,
) -> Result<Response> {
    let allow = allow.into_iter().map(Into::into).collect();
    let options = ApplyOptions { allow, wait, detached: true, ..ApplyOptions::default() };
    let outcome = service.apply_plan(&visitor.caller, id, options).await.map(|apply| to_apply(apply.view().id));
    or_plan_page(&service, &visitor, id, outcome).await
}

pub async fn cancel_apply(State(service): State<App>, visitor: Visitor, Path(id): Path<Id>) -> Result<Redirect> {
    service.cancel_apply(&visitor.caller, id).await.map(|_| to_apply(id))
}

/// One object as a form names it, or none for the whole stack.
#[derive(Deserialize)]
pub struct Subject {
    #[serde(default)]
    object: String,
}

impl Subject {
    /// The form's value for an object, which [`Self::selector`] reads.
    pub fn value(object: &ObjectRef) -> String {
        serde_json::json!(object).to_string()
    }

    fn selector(&self) -> Result<Option<ObjectSelector>> {
        let selector = (!self.object.is_empty()).then(|| serde_json::from_str(&self.object)).transpose();
        selector.map_err(|_| Code::BadRequest.because("The form names no object. Reload its page and try again."))
    }
}

fn restoring(targets: Vec<String>) -> (Manifests, PlanOptions) {
    let manifests = Manifests::Revision { revision: RevisionChoice::Current, targets };
    (manifests, PlanOptions { revert: true, ..PlanOptions::default() })
}

pub async fn revert(
    State(service): State<App>,
    visitor: Visitor,
    Path(stack): Path<StackName>,
    Form(subject): Form<Subject>,
) -> Result<Redirect> {
    let (manifests, options) = restoring(subject.selector()?.iter().map(ToString::to_string).collect());
    Ok(to_plan(service.plan(&visitor.caller, &stack, manifests, options, false).await?.id))
}

#[derive(Deserialize)]
pub struct RollBackForm {
    revision: RevisionChoice,
}

pub async fn roll_back(
    State(service): State<App>,
    visitor: Visitor,
    Path(stack): Path<StackName>,
    Form(RollBackForm { revision }): Form<RollBackForm>,
) -> Result<Redirect> {
    let manifests = Manifests::Revision { revision, targets: Vec::new() };
    Ok(to_plan(service.plan(&visitor.caller, &stack, manifests, PlanOptions::default(), false).await?.id))
}

#[derive(Deserialize)]
pub struct HoldForm {
    #[serde(default)]
    object: String,
    reason: String,
    ttl: Period,
}

/// Leads to a speculative plan, which shows the hold at work and asks nobody for a review.
pub async fn place_hold(
    State(service): State<App>,
    visitor: Visitor,
    Path(stack): Path<StackName>,
    Form(HoldForm { object, reason, ttl }): Form<HoldForm>,
) -> Result<Redirect> {
    let request = HoldRequest { object: Subject { object }.selector()?, reason, ttl: Some(ttl) };
    service.place_hold(&visitor.caller, &stack, request).await?;
    let (manifests, options) = restoring(Vec::new());
    // The hold stands even if nothing can be planned now, and the stack's page lists it.
    Ok(match service.plan(&visitor.caller, &stack, manifests, options, true).await {
        Ok(plan) => Redirect::to(&format!("/ui/plans/{}?held=true", plan.id)),
        Err(_) => to_stack(&stack),
    })
}

#[derive(Deserialize)]
pub struct LiftForm {
    hold: Id,
}

pub async fn lift_hold(
    State(service): State<App>,
    visitor: Visitor,
    Path(stack): Path<StackName>,
    Form(LiftForm { hold }): Form<LiftForm>,
) -> Result<Redirect> {
    service.lift_hold(&visitor.caller, &stack, hold).await.map(|()| to_stack(&stack))
}
