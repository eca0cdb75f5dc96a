//! A stack's page: what has drifted, its holds, its waiting plans and its timeline.

use std::collections::BTreeSet;

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    actions::Subject,
    changes::folded,
    guard::Visitor,
    home::{inbox, stack_facts},
    layout,
    parts::{Colour, Leaf, actor, drift_badge, empty, form, link, text, time},
    timeline::{self, Position},
};
use crate::{
    api::{
        App,
        extract::{Path, Query},
    },
    model::{DriftState, Hold, Result, Role},
    object::{ObjectRef, StackName},
    store::Window,
    view::{DriftFieldView, DriftStatus, DriftView, DriftedObject, render},
};

const HOLD_LENGTHS: [(&str, &str); 4] = [("1h", "1 hour"), ("1d", "1 day"), ("7d", "7 days"), ("30d", "30 days")];

#[derive(Deserialize)]
pub struct DriftQuery {
    /// Read the cluster first.
    #[serde(default)]
    fresh: bool,
    page: Option<usize>,
}

pub async fn show_stack(
    State(service): State<App>,
    visitor: Visitor,
    Path(name): Path<StackName>,
    Query(query): Query<DriftQuery>,
    Query(position): Query<Position>,
) -> Result<Markup> {
    let (caller, path) = (&visitor.caller, format!("/ui/stacks/{name}"));
    let drift = service.stack_drift(caller, &name, query.fresh).await?;
    let stack = service.get_stack(caller, &name).await?;
    let holds = service.list_holds(caller, &name, &Window { cursor: None, limit: 1000 }).await?.items;
    let inbox = inbox(&service, &visitor, Some(&name)).await?;
    let timeline = timeline::draw(&service, &visitor, &stack, position).await?;
    let content = html! {
        .head { h1 { (name) } (drift_badge(drift.status)) }
        p.muted.facts {
            (stack_facts(&stack))
            @if let Some(namespace) = &stack.namespace { " · namespace " (text(namespace)) }
            @if let Some(heal) = &stack.settings.self_heal { " · heals itself after " (heal.after) }
            " · " a href=(link("/ui/plans", &[("stack", name.as_str())])) { "all plans" }
        }
        @if let Some(inbox) = inbox { h2 { "Awaiting review" } (inbox) }
        @if !holds.is_empty() {
            h2 { "Holds" }
            ul.card.rows { @for hold in &holds { (hold_row(&visitor, &path, hold)) } }
        }
        .toolbar #drift {
            h2.grow { "Drift" }
            a.button.quiet href={ (path) "?fresh=true" } { "Check now" }
            .end {
                @if visitor.may(Role::Apply) && holds.iter().all(|hold| hold.object.is_some()) {
                    (hold_form(&visitor, &path, None))
                }
                @if visitor.may(Role::Plan) && drift.objects.iter().any(|object| !object.held) {
                    (form(&visitor, &format!("{path}/revert"), html! { button.primary { "Revert all…" } }))
                }
            }
        }
        (drift_list(&visitor, &path, &drift, query.page))
        h2 #timeline { "Timeline" }
        (timeline)
    };
    Ok(layout::page(Some(&visitor), name.as_str(), content))
}

fn drift_list(visitor: &Visitor, path: &str, drift: &DriftView, page: Option<usize>) -> Markup {
    let leaf = Leaf::of(&drift.objects, page);
    html! {
        @if drift.status == DriftStatus::Unknown {
            .notice.warn {
                strong { "Drift cannot be known now" }
                p { @if let Some(reason) = &drift.reason { (text(reason)) } }
                @if !drift.objects.is_empty() { p { "This is what was seen last, " (time(drift.checked_at)) "." } }
            }
        } @else if drift.revision == 0 {
            (empty("Nothing to watch yet", html! { p { "Drift is tracked from the stack's first apply." } }))
        } @else if drift.objects.is_empty() {
            (empty("Nothing has drifted", html! { p { "Every object is as revision " (drift.revision) " left it." } }))
        }
        @for object in leaf.items { (drifted_object(visitor, path, object)) }
        (leaf.pager(|page| link(path, &[("page", page)]) + "#drift"))
    }
}

/// The field managers behind some drift, as ` by a, b`.
pub fn writers(fields: &[DriftFieldView]) -> Markup {
    let managers: BTreeSet<_> = fields.iter().filter_map(|field| field.manager.as_deref()).collect();
    html! { @if !managers.is_empty() { " by " b { (text(Vec::from_iter(managers).join(", "))) } } }
}

fn drifted_object(visitor: &Visitor, path: &str, drifted: &DriftedObject) -> Markup {
    let colour = if drifted.state == DriftState::Modified { Colour::Warn } else { Colour::Bad };
    html! {
        article.card.change {
            .summary.wrapping {
                .grow {
                    code.object { (text(&drifted.object)) } " " (colour.badge(drifted.state))
                    @if drifted.held { " " (Colour::Info.badge("held")) }
                    .muted.small { "Began " (time(drifted.since)) (writers(&drifted.fields)) }
                    @if let Some(note) = &drifted.self_heal { .muted.small { (text(note)) } }
                }
                @if !drifted.held && visitor.may(Role::Apply) { (hold_form(visitor, path, Some(&drifted.object))) }
                @if !drifted.held && visitor.may(Role::Plan) {
                    (form(visitor, &format!("{path}/revert"), html! {
                        button name="object" value=(Subject::value(&drifted.object)) aria-label={ "Revert " (text(&drifted.object)) } { "Revert…" }
                    }))
                }
            }
            (folded(&render::drift_fields(&drifted.fields).collect::<Vec<_>>()))
        }
    }
}

/// Holds one object or, with none, freezes the stack.
fn hold_form(visitor: &Visitor, path: &str, object: Option<&ObjectRef>) -> Markup {
    let (verb, effect) = match object {
        Some(_) => ("Hold", "Plans and self-heal leave this object as it is."),
        None => ("Freeze", "Nothing is applied to this stack, and it does not heal itself."),
    };
    let fields = html! {
        p.muted.small { (effect) }
        @if let Some(object) = object { input type="hidden" name="object" value=(Subject::value(object)); }
        label.field { "Reason" input name="reason" required maxlength="1000"; }
        label.field {
            "For"
            select name="ttl" { @for (value, label) in HOLD_LENGTHS { option value=(value) selected[value == "1d"] { (label) } } }
        }
        button.primary { (verb) }
    };
    html! { details.popup name="popup" { summary.button { (verb) "…" } (form(visitor, &format!("{path}/hold"), fields)) } }
}

fn hold_row(visitor: &Visitor, path: &str, hold: &Hold) -> Markup {
    html! {
        li {
            .grow {
                @if let Some(object) = &hold.object { code.object { (text(object)) } } @else { b { "The whole stack is frozen" } }
                div { (text(&hold.reason)) }
                .muted.small { (actor(&hold.created_by, None)) " · " (time(hold.created_at)) " · ends " (time(hold.expires_at)) }
            }
            @if visitor.may(Role::Apply) {
                (form(visitor, &format!("{path}/lift"), html! { button name="hold" value=(hold.id) { "Lift" } }))
            }
        }
    }
}
