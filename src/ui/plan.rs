//! A plan's page: what it does, what it needs, what to do about it, and then its changes.

use std::collections::BTreeSet;

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    changes::{self, Selection},
    guard::Visitor,
    layout,
    parts::{actor, count, form, labels, plan_badge, remarks, time},
};
use crate::{
    api::{
        App,
        extract::{Path, Query},
    },
    model::{Actor, Consent, Id, PlanStatus, Result, Role},
    view::{PlanView, Problem},
};

#[derive(Deserialize)]
pub struct Arrival {
    /// The visitor has just placed a hold, and this plan shows its effect.
    #[serde(default)]
    held: bool,
}

pub async fn show_plan(
    State(service): State<App>,
    visitor: Visitor,
    Path(id): Path<Id>,
    Query(selection): Query<Selection>,
    Query(Arrival { held }): Query<Arrival>,
) -> Result<Markup> {
    let notice = html! {
        @if held { p.notice.good role="status" { "The hold is in place. This preview shows what restoring the stack would do now." } }
    };
    page(&service, &visitor, id, selection, notice).await
}

/// The page again, under the reason why what the visitor asked for was not done.
pub async fn refused(service: &App, visitor: &Visitor, id: Id, problem: &Problem) -> Result<Markup> {
    page(service, visitor, id, Selection::default(), layout::refusal(problem)).await
}

async fn page(service: &App, visitor: &Visitor, id: Id, selection: Selection, notice: Markup) -> Result<Markup> {
    let plan = service.get_plan(&visitor.caller, id).await?;
    let standing = match plan.status == PlanStatus::Pending && !plan.requires().is_empty() {
        true => service.get_stack(&visitor.caller, &plan.stack).await?.settings.allow,
        false => Vec::new(),
    };
    let visitor = visitor.clone();
    // Laying out thousands of diffs would hold up other requests.
    let render = move || {
        let content = html! {
            (notice)
            (head(&plan))
            (changes::totals(&plan, &selection))
            @if !plan.warnings().is_empty() {
                section.notice.warn {
                    h2 { (count(plan.warnings().len(), "warning")) }
                    (remarks(plan.warnings().iter().map(|warning| &warning.message)))
                }
            }
            (review(&visitor, &plan, &standing))
            (changes::list(&plan, &selection))
            p.muted.small.footnote { "Plan " code { (plan.id) } " · digest " code { (plan.digest) } }
        };
        layout::page(Some(&visitor), &format!("Plan for {}", plan.stack), content)
    };
    Ok(tokio::task::spawn_blocking(render).await?)
}

fn head(plan: &PlanView) -> Markup {
    // The stack of a speculative plan need not exist.
    let has_stack = plan.status != PlanStatus::Speculative || plan.base_revision > 0;
    html! {
        .head {
            h1 { "Plan for " @if has_stack { a href={ "/ui/stacks/" (plan.stack) } { (plan.stack) } } @else { (plan.stack) } }
            (plan_badge(plan.status))
        }
        p.muted.facts {
            "By " (actor(&plan.created_by, plan.via.as_deref())) " " (time(plan.created_at))
            " · cluster " (plan.cluster)
            @if plan.base_revision > 0 { " · against revision " (plan.base_revision) }
            @if plan.status == PlanStatus::Pending { " · expires " (time(plan.expires_at)) }
            (labels(&plan.labels))
        }
    }
}

fn review(visitor: &Visitor, plan: &PlanView, standing: &[Consent]) -> Markup {
    let can_apply = plan.status == PlanStatus::Pending && visitor.may(Role::Apply);
    let is_open = matches!(plan.status, PlanStatus::Pending | PlanStatus::Speculative);
    let me = &visitor.caller.actor.name;
    let can_approve = is_open
        && visitor.may(Role::Apply)
        && !visitor.caller.actor.is_behind(&Actor { name: plan.created_by.clone(), via: plan.via.clone() })
        && !plan.approvals.iter().any(|approval| approval.by == *me);
    let lacks_approvals = plan.missing_approvals() > 0;
    let to = |action: &str| format!("/ui/plans/{}/{action}", plan.id);
    let content = html! {
        (consents(plan, standing, can_apply))
        (approvals(plan))
        .actions {
            @if can_apply {
                button.primary #apply disabled[lacks_approvals] { "Apply" }
                label.check { input type="checkbox" name="wait" value="true"; "Wait until ready" }
            } @else {
                span.muted { (state(plan)) }
            }
            span.grow {}
            @if can_approve { button #approve formaction=(to("approve")) formnovalidate { "Approve" } }
            @if plan.status == PlanStatus::Pending && visitor.may(Role::Plan) {
                button.danger #discard formaction=(to("discard")) formnovalidate { "Discard" }
            }
            @if let Some(apply) = plan.apply { a.button href={ "/ui/applies/" (apply) } { "See its apply" } }
        }
    };
    html! { section.card.review aria-label="Review" { (form(visitor, &to("apply"), content)) } }
}

fn state(plan: &PlanView) -> &'static str {
    match plan.status {
        PlanStatus::Pending => "Applying or approving it needs a token with the role apply.",
        PlanStatus::Applied => "An apply of this plan has been started, so it cannot be applied again.",
        PlanStatus::Superseded => "The stack has moved on since this plan was made. Plan again.",
        PlanStatus::Discarded => "This plan was discarded.",
        PlanStatus::Expired => "This plan has expired. Plan again.",
        PlanStatus::Speculative => "This plan is a preview, and can never be applied.",
    }
}

fn meaning(consent: Consent) -> &'static str {
    match consent {
        Consent::Adopt => "Take over objects that exist already",
        Consent::Overwrite => "Overwrite what someone else has set",
        Consent::Replace => "Delete objects and create them again",
        Consent::Move => "Take objects from another stack",
        Consent::DeleteData => "Delete stored data",
        Consent::MassDelete => "Delete most of the stack",
    }
}

/// One box for each kind of consent, above the objects that need it.
fn consents(plan: &PlanView, standing: &[Consent], can_give: bool) -> Markup {
    let kinds: BTreeSet<_> = plan.requires().iter().map(|requirement| requirement.consent).collect();
    html! {
        @if !kinds.is_empty() {
            fieldset {
                legend { @if can_give { "Needs your consent" } @else { "Consents" } }
                @for consent in kinds {
                    @let is_given = standing.contains(&consent);
                    .consent {
                        label.check {
                            @if can_give {
                                input type="checkbox" name="allow" value=(consent) required checked[is_given] disabled[is_given];
                            }
                            span {
                                b { (meaning(consent)) } " " span.label { (consent) }
                                @if is_given { span.muted { " given by the stack's settings" } }
                            }
                        }
                        (remarks(plan.requires().iter().filter(|need| need.consent == consent).map(|need| &need.message)))
                    }
                }
            }
        }
    }
}

fn approvals(plan: &PlanView) -> Markup {
    html! {
        @if plan.required_approvals.is_some() || !plan.approvals.is_empty() {
            p.approvals {
                @if let Some(wanted) = plan.required_approvals {
                    b { (plan.approvals.len()) " of " (count(wanted.into(), "approval")) ". " }
                    @if plan.missing_approvals() > 0 { "Someone other than its author must approve it. " }
                }
                @for approval in &plan.approvals {
                    "Approved by " (actor(&approval.by, approval.via.as_deref())) " " (time(approval.at)) ". "
                }
            }
        }
    }
}
