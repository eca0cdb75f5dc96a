//! Text and Markdown. Everything is first laid out as [`Line`]s, which any front end can colour.

mod history;
mod lines;
mod markdown;
mod plan;
mod problem;

pub use history::{
    SAME_SNAPSHOTS, apply, drift, drift_events, drift_fields, drifted, more, object_change, object_changes,
    revision_diff, revisions,
};
pub use lines::{Line, Tone, field, plain, yaml};
pub use markdown::{DEFAULT_LIMIT, fenced, plan as plan_markdown};
pub use plan::{Block, blocks, plan, plan_for_review, summary};
pub use problem::{problem, problem_details};
