//! A plan's changes: counted, searched, cut into pages and folded, so that a page stays small
//! however large the plan is.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    guard::Visitor,
    layout,
    parts::{Colour, Leaf, count, empty, heading, lines, link, parameter},
};
use crate::{
    api::{App, extract::Path},
    model::{Action, Code, Id, Result},
    view::{
        PlanView,
        render::{self, Line},
    },
};

/// A longer diff starts folded. A whole object, created or deleted, says less in each line.
const UNFOLDED_LINES: usize = 40;
const UNFOLDED_LINES_OF_WHOLE: usize = 12;
/// The rest of a longer diff is on a page of its own.
const MAX_LINES: usize = 300;

#[derive(Default, Deserialize)]
pub struct Selection {
    #[serde(default)]
    search: String,
    action: Option<Action>,
    page: Option<usize>,
}

impl Selection {
    fn link(&self, plan: Id, action: Option<Action>, page: &str) -> String {
        let parameters = [("search", self.search.as_str()), ("action", &parameter(action)), ("page", page)];
        link(&format!("/ui/plans/{plan}"), &parameters) + "#changes"
    }
}

/// The summary. Each count narrows the list to its action.
pub fn totals(plan: &PlanView, selection: &Selection) -> Markup {
    html! {
        nav.totals aria-label="Summary" {
            @for (action, number) in plan.summary.counts() {
                @let is_chosen = selection.action == Some(action);
                a class=(Colour::of(action)) href=(selection.link(plan.id, (!is_chosen).then_some(action), ""))
                    aria-current=[is_chosen.then_some("true")] { b { (number) } " to " (action) }
            }
            span.neutral { b { (plan.summary.unchanged) } " unchanged" }
        }
    }
}

pub fn list(plan: &PlanView, selection: &Selection) -> Markup {
    if plan.changes().is_empty() {
        return empty("No changes", html! { p { "Applying this plan would leave every object as it is." } });
    }
    let (path, search) = (format!("/ui/plans/{}", plan.id), selection.search.trim().to_lowercase());
    let found: Vec<_> = (render::blocks(plan).into_iter().zip(1..))
        .filter(|(block, _)| {
            selection.action.is_none_or(|action| {
                action == block.change.action || action == Action::Delete && block.renames.is_some()
            })
        })
        .filter(|(block, _): &(_, usize)| block.heading.text.to_lowercase().contains(&search))
        .collect();
    let leaf = Leaf::of(&found, selection.page);
    html! {
        .toolbar #changes {
            h2 { "Changes" }
            @if selection.action.is_some() || !search.is_empty() {
                span.muted { (found.len()) " found · " a href={ (path) "#changes" } { "show all" } }
            }
            span.grow {}
            button.quiet type="button" data-unfold hidden { "Unfold all" }
            form.search role="search" action={ (path) "#changes" } {
                @if let Some(action) = selection.action { input type="hidden" name="action" value=(action); }
                input type="search" name="search" value=(selection.search) placeholder="Kind or name" aria-label="Kind or name of an object";
                button { "Search" }
            }
        }
        @if found.is_empty() { (empty("No change matches", html! { p { "Search for part of an object's kind, namespace or name." } })) }
        @for (block, number) in leaf.items {
            @let is_whole = block.change.fields.is_none() && block.renames.is_none();
            @let body = block.body();
            @let is_open = body.len() <= if is_whole { UNFOLDED_LINES_OF_WHOLE } else { UNFOLDED_LINES };
            @let (shown, rest) = body.split_at(body.len().min(MAX_LINES));
            (fold(&block.heading, body.len(), is_open, html! {
                (lines(shown))
                @if !rest.is_empty() {
                    p.padded { a href={ (path) "/changes/" (number) } { "Show the whole diff, with " (count(rest.len(), "more line")) } }
                }
            }))
        }
        (leaf.pager(|page| selection.link(plan.id, selection.action, page)))
    }
}

fn fold(head: &Line, length: usize, is_open: bool, body: Markup) -> Markup {
    html! {
        @if length == 0 {
            .card.change { .summary { (heading(head)) } }
        } @else {
            details.card.change open[is_open] {
                summary { (heading(head)) span.muted.small.length { (count(length, "line")) } }
                (body)
            }
        }
    }
}

/// One object's diff in full, folded if it is long.
pub fn card(head: &Line, body: &[Line]) -> Markup {
    fold(head, body.len(), body.len() <= UNFOLDED_LINES, lines(body))
}

/// Lines that no card heads, folded if they are many.
pub fn folded(body: &[Line]) -> Markup {
    html! {
        @if body.len() > UNFOLDED_LINES {
            details.more.padded { summary { (count(body.len(), "line")) } (lines(body)) }
        } @else if !body.is_empty() {
            (lines(body))
        }
    }
}

/// `number` counts the plan's changes from 1, as they are listed.
pub async fn show_change(
    State(service): State<App>,
    visitor: Visitor,
    Path((id, number)): Path<(Id, usize)>,
) -> Result<Markup> {
    let plan = service.get_plan(&visitor.caller, id).await?;
    let render = move || {
        let block = number.checked_sub(1).and_then(|index| render::blocks(&plan).into_iter().nth(index));
        let block = block.ok_or_else(|| Code::NotFound.because(format!("The plan has no change {number}.")))?;
        let body = block.body();
        let content = html! {
            h1 { "One change in the " a href={ "/ui/plans/" (id) } { "plan for " (plan.stack) } }
            (fold(&block.heading, body.len(), true, lines(&body)))
        };
        Ok(layout::page(Some(&visitor), &block.change.object.to_string(), content))
    };
    tokio::task::spawn_blocking(render).await?
}
