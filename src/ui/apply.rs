//! An apply's page. While the apply runs, the script fetches the page again and again with `seen`,
//! and each answer waits for news. Every round so checks the session anew.

use std::time::Duration;

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    changes::folded,
    guard::Visitor,
    layout,
    parts::{Colour, Leaf, actor, count, empty, form, link, parameter, text, time},
};
use crate::{
    api::{
        App,
        extract::{Path, Query},
    },
    model::{ApplyStatus, Error, Id, Outcome, Result, Role},
    view::{ApplyView, ResultView, render},
};

/// How long an answer waits for news: less than a proxy's patience.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Place {
    /// How many events the visitor's page shows already.
    seen: Option<usize>,
    page: Option<usize>,
}

pub async fn show_apply(
    State(service): State<App>,
    visitor: Visitor,
    Path(id): Path<Id>,
    Query(Place { seen, page }): Query<Place>,
) -> Result<Markup> {
    let following = service.follow_apply(&visitor.caller, id).await?;
    if let Some(seen) = seen {
        // With no news, the page is sent as it is.
        let _ = tokio::time::timeout(LONGEST_WAIT, following.progressed(seen)).await;
    }
    let seen = following.news(usize::MAX).total;
    let (apply, path) = (following.view(), format!("/ui/applies/{id}"));
    let is_running = apply.status == ApplyStatus::Running;
    let next = link(&path, &[("seen", &seen.to_string()), ("page", &parameter(page))]);
    let mut results: Vec<_> = apply.results().iter().collect();
    results.sort_by_key(|result| urgency(result));
    let leaf = Leaf::of(&results, page);
    let content = html! {
        p.unseen #announcement role="status" {}
        #live data-next=[is_running.then_some(next)] data-announce={ "Apply " (apply.status) } {
            (head(&apply))
            @if let Some(failure) = &apply.error { (layout::refusal(&Error(failure.clone().into()).into())) }
            (progress(&visitor, &apply))
            @if !results.is_empty() {
                ul.card.rows.results { @for result in leaf.items { (row(result)) } }
                (leaf.pager(|page| link(&path, &[("page", page)])))
            } @else if apply.status == ApplyStatus::Succeeded {
                (empty("Nothing had to change", html! { p { "Every object was as the plan wanted it." } }))
            }
        }
    };
    Ok(layout::page(Some(&visitor), &format!("Apply to {}", apply.stack), content))
}

fn head(apply: &ApplyView) -> Markup {
    let colour = match apply.status {
        ApplyStatus::Running => Colour::Info,
        ApplyStatus::Succeeded => Colour::Good,
        ApplyStatus::Failed | ApplyStatus::Interrupted => Colour::Bad,
    };
    html! {
        .head { h1 { "Apply to " a href={ "/ui/stacks/" (apply.stack) } { (apply.stack) } } (colour.badge(apply.status)) }
        p.muted.facts {
            "By " (actor(&apply.applied_by, apply.via.as_deref())) " " (time(apply.started_at))
            @if let Some(end) = apply.finished_at { " · took " (format!("{:.1} s", end.since(apply.started_at).as_secs_f64())) }
            @if let Some(plan) = apply.plan { " · " a href={ "/ui/plans/" (plan) } { "its plan" } }
        }
    }
}

fn progress(visitor: &Visitor, apply: &ApplyView) -> Markup {
    let total = apply.results().len();
    let done = apply.results().iter().filter(|result| result.outcome == Outcome::Done).count();
    let is_running = apply.status == ApplyStatus::Running;
    html! {
        .card.padded.progress {
            @if total > 0 { progress max=(total) value=(done) aria-label="Objects done" {} }
            .actions {
                span.grow {
                    @if total > 0 { b { (done) " of " (count(total, "object")) " done." } }
                    @if is_running && total == 0 { "Waiting for its turn, and checking that the plan still holds." }
                    @if is_running && total > 0 && done == total { " Waiting for readiness." }
                    @if let Some(revision) = apply.revision { " It left the stack at revision " (revision) "." }
                    @if !is_running && total == 0 && apply.revision.is_none() { "No object is recorded as written." }
                    @if is_running { noscript { " Reload the page to see more." } }
                }
                @if !is_running {
                    a.button #onward href={ "/ui/stacks/" (apply.stack) } { "Go to the stack" }
                } @else if visitor.may(Role::Apply) {
                    (form(visitor, &format!("/ui/applies/{}/cancel", apply.id), html! { button.danger #cancel { "Stop" } }))
                }
            }
        }
    }
}

/// What went wrong comes first, so that it is on the first page.
fn urgency(result: &ResultView) -> u8 {
    match result.outcome {
        Outcome::Failed => 0,
        _ if result.ready == Some(false) => 1,
        _ if result.message.is_some() || !result.deviations.is_empty() => 2,
        _ => 3,
    }
}

fn row(result: &ResultView) -> Markup {
    let colour = match result.outcome {
        Outcome::Done => Colour::Good,
        Outcome::Failed => Colour::Bad,
        Outcome::Pending | Outcome::Skipped => Colour::Neutral,
    };
    let deviations = result.deviations.iter().flat_map(|change| render::field(change, None, "not as forecast", 0));
    html! {
        li {
            .grow {
                code.object { (text(&result.object)) } " " span.muted { (result.action) }
                @if let Some(message) = &result.message { .small { (text(message)) } }
                (folded(&deviations.collect::<Vec<_>>()))
            }
            @match result.ready {
                Some(true) => { (Colour::Good.badge("ready")) }
                Some(false) => { (Colour::Warn.badge("not ready")) }
                None => {}
            }
            (colour.badge(result.outcome))
        }
    }
}
