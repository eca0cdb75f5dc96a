//! Drift: one comparison, fed by watches and by fresh reads alike.

mod compare;
mod monitor;
mod state;
mod tracker;
mod watcher;

pub use compare::{Baseline, Verdict};
pub use monitor::{Monitor, Pause};
pub use state::{Known, Sight};
