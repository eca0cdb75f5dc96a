//! What callers see: the public form of each record, masked, and its rendering as text.

mod apply;
mod drift;
mod plan;
pub mod render;
mod stack;

pub use apply::{ApplyEventView, ApplyView, Problem, ResultView};
pub use drift::{DriftEventView, DriftFieldView, DriftStatus, DriftView, DriftedObject};
pub use plan::{Change, PlanField, PlanView};
use serde::{Deserialize, Serialize};
pub use stack::{ClusterView, Identity, NewToken, ObjectChange, ObjectView, RevisionDiff, RevisionView, StackView};
use utoipa::ToSchema;

use crate::store::Window;

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `items` were fetched with [`Window::peeking`].
    pub fn of(mut items: Vec<T>, window: &Window, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > window.limit as usize;
        items.truncate(window.limit as usize);
        Self { next: items.last().filter(|_| has_more).map(cursor), items }
    }

    /// One page of a whole list that is in the order of its cursors.
    pub fn cut(all: impl IntoIterator<Item = T>, window: &Window, cursor: impl Fn(&T) -> String) -> Self {
        let rest = all.into_iter().filter(|item| window.cursor.as_ref().is_none_or(|after| cursor(item) > *after));
        Self::of(rest.take(window.peeking().limit as usize).collect(), window, &cursor)
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(change).collect(), next: self.next }
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
