//! A stack's revisions and drift on one line of time, and the page of one revision.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    changes::card,
    guard::Visitor,
    layout,
    parts::{Colour, Leaf, actor, count, empty, form, labels, lines, link, parameter, tally, text, time},
    stack::writers,
};
use crate::{
    api::{
        App,
        extract::{Path, Query},
    },
    model::{Result, RevisionOutcome, Role, Transition},
    object::StackName,
    service::{DriftSearch, RevisionChoice},
    store::Window,
    view::{DriftEventView, RevisionView, StackView, render},
};

const ENTRIES: u32 = 30;

/// The last revision and the last drift event that earlier pages showed.
#[derive(Clone, Copy, Deserialize)]
pub struct Position {
    revision: Option<u32>,
    event: Option<i64>,
}

enum Entry {
    Revision(RevisionView),
    Drift(DriftEventView),
}

pub async fn draw(service: &App, visitor: &Visitor, stack: &StackView, mut position: Position) -> Result<Markup> {
    // One more than is shown of each, so that what is left over tells whether a page follows.
    let window = |cursor: Option<String>| Window { cursor, limit: ENTRIES + 1 };
    let (search, caller) = (DriftSearch { stack: Some(stack.name.clone()), ..DriftSearch::default() }, &visitor.caller);
    let revisions =
        service.list_revisions(caller, &stack.name, &window(position.revision.map(|at| at.to_string()))).await?;
    let events = service.drift_events(caller, search, &window(position.event.map(|at| at.to_string()))).await?;
    let (mut revisions, mut events) = (revisions.items.into_iter().peekable(), events.items.into_iter().peekable());
    let mut entries = Vec::new();
    for _ in 0..ENTRIES {
        let next_event = events.peek().map(|event| event.at);
        if let Some(revision) = revisions.next_if(|revision| next_event.is_none_or(|at| at < revision.created_at)) {
            position.revision = Some(revision.revision);
            entries.push(Entry::Revision(revision));
        } else if let Some(event) = events.next() {
            position.event = Some(event.id);
            entries.push(Entry::Drift(event));
        }
    }
    if entries.is_empty() {
        return Ok(empty("No history yet", html! { p { "Each apply and each drift appears here." } }));
    }
    let older = [("revision", &*parameter(position.revision)), ("event", &*parameter(position.event))];
    Ok(html! {
        ol.timeline {
            @for entry in &entries {
                @match entry {
                    Entry::Revision(revision) => { (revision_entry(visitor, stack, revision)) }
                    Entry::Drift(event) => { (drift_entry(event)) }
                }
            }
        }
        @if revisions.peek().is_some() || events.peek().is_some() {
            nav.pager { a.button rel="next" href={ (link(&format!("/ui/stacks/{}", stack.name), &older)) "#timeline" } { "Older" } }
        }
    })
}

fn badges(stack: &StackView, revision: &RevisionView) -> Markup {
    html! {
        @if revision.revision == stack.revision { " " (Colour::Info.badge("current")) }
        @if revision.outcome == RevisionOutcome::Partial { " " (Colour::Bad.badge("partial")) }
    }
}

fn roll_back(visitor: &Visitor, stack: &StackView, revision: &RevisionView) -> Markup {
    let number = revision.revision;
    html! {
        @if visitor.may(Role::Plan) && number != stack.revision && revision.outcome == RevisionOutcome::Complete {
            (form(visitor, &format!("/ui/stacks/{}/roll-back", stack.name), html! {
                button name="revision" value=(number) { "Roll back to " (number) "…" }
            }))
        }
    }
}

fn revision_entry(visitor: &Visitor, stack: &StackView, revision: &RevisionView) -> Markup {
    html! {
        li.revision {
            .grow {
                a.title href={ "/ui/stacks/" (stack.name) "/revisions/" (revision.revision) } { "Revision " (revision.revision) }
                (badges(stack, revision)) " " (tally(&revision.summary)) (labels(&revision.labels))
                .muted.small { (actor(&revision.applied_by, revision.via.as_deref())) " · " (time(revision.created_at)) }
            }
            (roll_back(visitor, stack, revision))
        }
    }
}

fn drift_entry(event: &DriftEventView) -> Markup {
    let has_ended = event.r#type == Transition::Ended;
    html! {
        li.drift.ended[has_ended] {
            .grow {
                "Drift " (event.r#type) " in " code.object { (text(&event.object)) }
                .muted.small { @if !has_ended { (event.state) (writers(&event.fields)) " · " } (time(event.at)) }
                @if !has_ended && !event.fields.is_empty() {
                    details.more {
                        summary { (count(event.fields.len(), "field")) }
                        (lines(&render::drift_fields(&event.fields).collect::<Vec<_>>()))
                    }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Place {
    page: Option<usize>,
}

pub async fn show_revision(
    State(service): State<App>,
    visitor: Visitor,
    Path((name, revision)): Path<(StackName, RevisionChoice)>,
    Query(Place { page }): Query<Place>,
) -> Result<Markup> {
    let stack = service.get_stack(&visitor.caller, &name).await?;
    let revision = service.get_revision(&visitor.caller, &name, revision).await?;
    let number = revision.revision;
    // The revision before may no longer be kept, and this one can still be rolled back to.
    let diff = service.diff_revisions(&visitor.caller, &name, None, RevisionChoice::Number(number)).await;
    let content = html! {
        .head {
            h1 { "Revision " (number) " of " a href={ "/ui/stacks/" (name) } { (name) } }
            (badges(&stack, &revision))
            span.grow {}
            (roll_back(&visitor, &stack, &revision))
        }
        p.muted.facts {
            "By " (actor(&revision.applied_by, revision.via.as_deref())) " " (time(revision.created_at))
            " · " a href={ "/ui/plans/" (revision.plan) } { "its plan" }
            " · " a href={ "/ui/applies/" (revision.apply) } { "its apply" }
            (labels(&revision.labels))
        }
        h2 { "What it changed" }
        @match &diff {
            Err(error) => { (empty("Nothing to compare it with", html! { p { (text(error)) } })) }
            Ok(diff) if diff.changes.is_empty() => { (empty("No changes", html! { p { (render::SAME_SNAPSHOTS) } })) }
            Ok(diff) => {
                @let leaf = Leaf::of(&diff.changes, page);
                @for change in leaf.items {
                    @let (head, body) = render::object_change(change);
                    (card(&head, &body))
                }
                (leaf.pager(|page| link(&format!("/ui/stacks/{name}/revisions/{number}"), &[("page", page)])))
            }
        }
    };
    Ok(layout::page(Some(&visitor), &format!("Revision {number} of {name}"), content))
}
