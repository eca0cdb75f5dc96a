//! The lists: stacks with their drift, and plans.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    HOME,
    guard::Visitor,
    layout,
    parts::{count, drift_badge, empty, link, parameter, plan_rows, text},
};
use crate::{
    api::{App, extract::Query},
    model::{PlanStatus, Result},
    object::StackName,
    service::{PlanSearch, StackSearch},
    store::Window,
    view::{DriftStatus, PlanView, StackView},
};

const PAGE: u32 = 50;
/// How many waiting plans stand above the stacks, or above one stack's drift.
const INBOX: usize = 5;

#[derive(Deserialize)]
pub struct StackQuery {
    #[serde(default)]
    search: String,
    drift: Option<DriftStatus>,
    cursor: Option<String>,
}

/// The newest pending plans that would change something, if there are any.
pub async fn inbox(service: &App, visitor: &Visitor, stack: Option<&StackName>) -> Result<Option<Markup>> {
    let search = PlanSearch { stack: stack.cloned(), status: Some(PlanStatus::Pending), ..PlanSearch::default() };
    let pending = service.list_plans(&visitor.caller, search, &Window { cursor: None, limit: 1000 }).await?;
    let waiting: Vec<&PlanView> = pending.items.iter().filter(|plan| plan.summary.changes() > 0).collect();
    Ok((!waiting.is_empty()).then(|| {
        html! {
            (plan_rows(waiting.iter().copied().take(INBOX)))
            @if waiting.len() > INBOX || pending.next.is_some() {
                p { a href=(link("/ui/plans", &[("status", "pending"), ("stack", &parameter(stack))])) { "All pending plans" } }
            }
        }
    }))
}

pub async fn list_stacks(
    State(service): State<App>,
    visitor: Visitor,
    Query(StackQuery { search, drift, cursor }): Query<StackQuery>,
) -> Result<Markup> {
    let is_narrowed = !search.is_empty() || drift.is_some() || cursor.is_some();
    let wanted = StackSearch { search: Some(search.trim().to_owned()), drift, ..StackSearch::default() };
    let stacks = service.list_stacks(&visitor.caller, wanted, &Window { cursor, limit: PAGE }).await?;
    let inbox = if is_narrowed { None } else { inbox(&service, &visitor, None).await? };
    let to = |drift: Option<DriftStatus>, cursor: &str| {
        link(HOME, &[("search", &search), ("drift", &parameter(drift)), ("cursor", cursor)])
    };
    let tabs = [
        ("All", None),
        ("Drifted", Some(DriftStatus::Drifted)),
        ("In sync", Some(DriftStatus::InSync)),
        ("Unknown", Some(DriftStatus::Unknown)),
    ];
    let content = html! {
        h1 { "Stacks" }
        @if stacks.items.is_empty() && !is_narrowed {
            (empty("No stacks yet", html! {
                p { "A stack is a named set of objects, and its first plan makes it. Those that your token may see appear here." }
                pre { "kubeplan plan shop -f manifests/" }
            }))
        } @else {
            @if !is_narrowed {
                h2 { "Awaiting review" }
                @if let Some(inbox) = inbox { (inbox) } @else { p.card.padded.muted { "No plan awaits review." } }
                h2 { "All stacks" }
            }
            .toolbar {
                nav.tabs aria-label="Drift" {
                    @for (label, status) in tabs { a href=(to(status, "")) aria-current=[(status == drift).then_some("true")] { (label) } }
                }
                form.search role="search" action=(HOME) {
                    @if let Some(drift) = drift { input type="hidden" name="drift" value=(drift); }
                    input type="search" name="search" value=(search) placeholder="Name of a stack" aria-label="Name of a stack";
                    button { "Search" }
                }
            }
            @if stacks.items.is_empty() {
                (empty("No stack matches", html! { p { a href=(HOME) { "Show all stacks" } } }))
            } @else {
                ul.card.rows.listing { @for stack in &stacks.items { (stack_row(stack)) } }
            }
            @if let Some(next) = &stacks.next { nav.pager { a.button rel="next" href=(to(drift, next)) { "Next" } } }
        }
    };
    Ok(layout::page(Some(&visitor), "Stacks", content))
}

pub fn stack_facts(stack: &StackView) -> Markup {
    html! {
        @if let Some(cluster) = &stack.cluster { "Cluster " (cluster) " · " }
        @if stack.revision == 0 { "not applied yet" } @else { "revision " (stack.revision) " · " (count(stack.objects, "object")) }
    }
}

fn stack_row(stack: &StackView) -> Markup {
    html! {
        li {
            .grow {
                a.title href={ "/ui/stacks/" (stack.name) } { (stack.name) }
                .muted.small { (stack_facts(stack)) }
                @if let Some(reason) = &stack.drift_reason { .muted.small { (text(reason)) } }
            }
            .end {
                @if stack.drifted_objects > 0 { span.muted.small { (count(stack.drifted_objects as usize, "object")) } }
                (drift_badge(stack.drift))
            }
        }
    }
}

#[derive(Deserialize)]
pub struct PlanQuery {
    status: Option<PlanStatus>,
    stack: Option<StackName>,
    cursor: Option<String>,
}

pub async fn list_plans(
    State(service): State<App>,
    visitor: Visitor,
    Query(PlanQuery { status, stack, cursor }): Query<PlanQuery>,
) -> Result<Markup> {
    let search = PlanSearch { stack: stack.clone(), status, ..PlanSearch::default() };
    let plans = service.list_plans(&visitor.caller, search, &Window { cursor, limit: PAGE }).await?;
    let to = |status: Option<PlanStatus>, cursor: &str| {
        link("/ui/plans", &[("stack", &parameter(stack.as_ref())), ("status", &parameter(status)), ("cursor", cursor)])
    };
    let tabs = [
        ("All", None),
        ("Pending", Some(PlanStatus::Pending)),
        ("Applied", Some(PlanStatus::Applied)),
        ("Speculative", Some(PlanStatus::Speculative)),
    ];
    let content = html! {
        h1 { "Plans" @if let Some(stack) = &stack { " for " a href={ "/ui/stacks/" (stack) } { (stack) } } }
        .toolbar {
            nav.tabs aria-label="Status" {
                @for (label, tab) in tabs { a href=(to(tab, "")) aria-current=[(tab == status).then_some("true")] { (label) } }
            }
        }
        @if plans.items.is_empty() {
            (empty("No plans here", html! {
                p { "Plans come from CI, from webhooks and from the command line." }
                pre { "kubeplan plan shop -f manifests/" }
            }))
        } @else {
            (plan_rows(&plans.items))
        }
        @if let Some(next) = &plans.next { nav.pager { a.button rel="next" href=(to(status, next)) { "Older" } } }
    };
    Ok(layout::page(Some(&visitor), "Plans", content))
}
