//! Small pieces that several pages share. maud escapes all that is spliced into them.

use std::fmt::Display;

use maud::{Markup, html};

use super::guard::Visitor;
use crate::{
    model::{Action, Labels, PlanStatus, Summary, Time},
    view::{
        DriftStatus, PlanView,
        render::{Line, Tone},
    },
};

/// A list of remarks shows this many, and folds the rest.
const UNFOLDED_REMARKS: usize = 4;

/// Users' text, with the characters that would reorder or hide other text spelled out.
pub fn text(text: impl Display) -> String {
    Tone::Plain.at(0, text.to_string()).text
}

/// A path with those of the parameters that have a value.
pub fn link(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// A value as a parameter of a [`link`].
pub fn parameter(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The only way in which a signed-in page makes a form that changes something.
pub fn form(visitor: &Visitor, action: &str, content: Markup) -> Markup {
    html! { form method="post" action=(action) { input type="hidden" name="csrf" value=(visitor.csrf); (content) } }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// How long ago or ahead, and exactly when on hovering.
pub fn time(at: Time) -> Markup {
    html! { time datetime=(at) title=(at) { (distance(at, Time::now())) } }
}

fn distance(at: Time, now: Time) -> String {
    let seconds = (at.millis().abs_diff(now.millis()) / 1000) as usize;
    let (size, unit) = match seconds {
        0..60 if at <= now => return "just now".to_owned(),
        0..60 => return "in under a minute".to_owned(),
        60..3570 => (60, "minute"),
        3570..129_600 => (3600, "hour"),
        _ => (86_400, "day"),
    };
    let length = count((seconds + size / 2) / size, unit);
    if at <= now { format!("{length} ago") } else { format!("in {length}") }
}

pub fn actor(name: &str, via: Option<&str>) -> Markup {
    html! { b { (text(name)) } @if let Some(via) = via { " via " (text(via)) } }
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Colour {
    Good,
    Warn,
    Bad,
    Info,
    Neutral,
}

impl Colour {
    pub fn of(action: Action) -> Self {
        match action {
            Action::Create => Self::Good,
            Action::Update => Self::Warn,
            Action::Replace | Action::Delete => Self::Bad,
            Action::Release | Action::Unchanged => Self::Neutral,
        }
    }

    pub fn badge(self, label: impl Display) -> Markup {
        html! { span class={ "badge " (self) } { (label) } }
    }
}

pub fn drift_badge(status: DriftStatus) -> Markup {
    match status {
        DriftStatus::InSync => Colour::Good.badge("in sync"),
        DriftStatus::Drifted => Colour::Warn.badge("drifted"),
        DriftStatus::Unknown => Colour::Neutral.badge("drift unknown"),
    }
}

pub fn plan_badge(status: PlanStatus) -> Markup {
    let colour = match status {
        PlanStatus::Pending => Colour::Info,
        PlanStatus::Applied => Colour::Good,
        PlanStatus::Superseded | PlanStatus::Discarded | PlanStatus::Expired | PlanStatus::Speculative => {
            Colour::Neutral
        }
    };
    colour.badge(status)
}

pub fn labels(labels: &Labels) -> Markup {
    html! { @for (name, value) in labels { " " span.label { (text(name)) "=" (text(value)) } } }
}

/// The counts that are not zero, such as `2 create  1 delete`.
pub fn tally(summary: &Summary) -> Markup {
    html! {
        span.tally {
            @for (action, number) in summary.counts() { span class=(Colour::of(action)) { (number) " " (action) } " " }
            @if summary.changes() == 0 { span.neutral { "no changes" } }
        }
    }
}

pub fn plan_rows<'p>(plans: impl IntoIterator<Item = &'p PlanView>) -> Markup {
    html! {
        ul.card.rows.listing {
            @for plan in plans {
                li {
                    .grow {
                        a.title href={ "/ui/plans/" (plan.id) } { "Plan for " (plan.stack) }
                        (labels(&plan.labels))
                        .muted.small { (actor(&plan.created_by, plan.via.as_deref())) " · " (time(plan.created_at)) }
                    }
                    .end { (tally(&plan.summary)) (plan_badge(plan.status)) }
                }
            }
        }
    }
}

pub fn remarks<'m>(messages: impl Iterator<Item = &'m String>) -> Markup {
    let messages: Vec<_> = messages.collect();
    let (first, rest) = messages.split_at(messages.len().min(UNFOLDED_REMARKS));
    let list = |messages: &[&String]| html! { ul.remarks { @for message in messages { li { (text(message)) } } } };
    html! { (list(first)) @if !rest.is_empty() { details.more { summary { (rest.len()) " more" } (list(rest)) } } }
}

pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { .card.empty { strong { (title) } (advice) } }
}

fn class_of(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "same",
        Tone::Heading => "heading",
        Tone::Added => "added",
        Tone::Removed => "removed",
        Tone::Changed => "changed",
        Tone::Note => "note",
        Tone::Warning => "warning",
    }
}

/// A diff. Each line has its sign, so that colour is never the only clue.
pub fn lines(lines: &[Line]) -> Markup {
    let least = lines.iter().map(|line| line.depth).min().unwrap_or(0);
    html! {
        .diff {
            @for line in lines {
                div class={ (class_of(line.tone)) @if line.depth > least { " inner" } } {
                    i { (line.tone.sign().unwrap_or(' ')) }
                    span { (words(line)) }
                }
            }
        }
    }
}

fn words(line: &Line) -> Markup {
    match line.old_and_new() {
        Some([head, old, arrow, new, tail]) => html! { (head) del { (old) } (arrow) ins { (new) } em { (tail) } },
        None => html! { (line.text) },
    }
}

/// The line that heads one object's diff.
pub fn heading(line: &Line) -> Markup {
    let (object, rest) = line.text.split_once(' ').unwrap_or((&line.text, ""));
    html! {
        i class={ "sign " (class_of(line.tone)) } aria-hidden="true" { (line.tone.sign().unwrap_or(' ')) }
        span.grow { code.object { (object) } " " span.muted { (rest) } }
    }
}

/// One page of a list that is whole in memory.
pub struct Leaf<'i, T> {
    pub items: &'i [T],
    number: usize,
    pages: usize,
}

impl<'i, T> Leaf<'i, T> {
    const SIZE: usize = 100;

    /// Pages count from 1. A number past either end means that end.
    pub fn of(all: &'i [T], number: Option<usize>) -> Self {
        let pages = all.len().div_ceil(Self::SIZE).max(1);
        let number = number.unwrap_or(1).clamp(1, pages);
        Self { items: all.chunks(Self::SIZE).nth(number - 1).unwrap_or_default(), number, pages }
    }

    /// `to` gives the address of a page, from its number.
    pub fn pager(&self, to: impl Fn(&str) -> String) -> Markup {
        html! {
            @if self.pages > 1 {
                nav.pager aria-label="Pages" {
                    @if self.number > 1 { a.button rel="prev" href=(to(&(self.number - 1).to_string())) { "Previous" } }
                    span.muted { "Page " (self.number) " of " (self.pages) }
                    @if self.number < self.pages { a.button rel="next" href=(to(&(self.number + 1).to_string())) { "Next" } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distance_is_rounded_to_one_unit() {
        let at = |seconds: i64| distance(Time::from_millis(seconds * 1000), Time::from_millis(0));
        assert_eq!(
            [-5, -60, -3599, -200_000, 86_399].map(at),
            ["just now", "1 minute ago", "1 hour ago", "2 days ago", "in 24 hours"]
        );
    }
}
