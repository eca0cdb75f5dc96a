//! The frame around every page, and errors as pages.

use maud::{DOCTYPE, Markup, html};

use super::{
    HOME,
    assets::{ICON, SCRIPT, STYLE},
    guard::Visitor,
    parts::{form, lines, text},
};
use crate::view::{Problem, render};

pub fn page(visitor: Option<&Visitor>, title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (text(title)) " · kubeplan" }
                link rel="icon" href=(ICON.url());
                link rel="stylesheet" href=(STYLE.url());
                script src=(SCRIPT.url()) defer {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header.bar {
                    a.brand href=(HOME) { img src=(ICON.url()) alt="" width="24" height="24"; "kubeplan" }
                    @if let Some(visitor) = visitor {
                        nav aria-label="Main" {
                            a href=(HOME) { "Stacks" }
                            a href="/ui/plans" { "Plans" }
                            a.wide href="/docs" { "API" }
                        }
                        span.who.wide { (text(&visitor.caller.actor.name)) " · " (visitor.caller.rights.role) }
                        (form(visitor, "/ui/sign-out", html! { button.quiet { "Sign out" } }))
                    }
                }
                main #content { (content) }
            }
        }
    }
}

/// Why something was refused, with the objects and fields that it is about.
pub fn refusal(problem: &Problem) -> Markup {
    let details = render::problem_details(&problem.failure);
    html! {
        .notice.bad role="alert" {
            strong { (problem.title) }
            p { (text(&problem.failure.detail)) }
            @if !details.is_empty() { (lines(&details)) }
        }
    }
}

pub fn error_page(visitor: Option<&Visitor>, problem: &Problem, back: &str) -> Markup {
    let details = render::problem_details(&problem.failure);
    let content = html! {
        .card.empty role="alert" {
            h1 { (problem.title) }
            p { (text(&problem.failure.detail)) }
            @if !details.is_empty() { (lines(&details)) }
            a.button href=(back) { @if back == HOME { "Go to the stacks" } @else { "Go back" } }
        }
    };
    page(visitor, &problem.title, content)
}
