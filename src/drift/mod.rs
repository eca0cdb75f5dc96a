//! Drift: one comparison, fed by watches and by fresh reads alike.

mod compare;
mod monitor;
mod pause;
mod state;
mod tracker;
mod watcher;

pub use compare::{Baseline, Verdict};
pub use monitor::Monitor;
pub use pause::{Pause, Written};
pub use state::{Known, Sight};
