//! Applying plans: one at a time for each stack, in order, and so that a crash loses nothing.

mod applier;
mod conclude;
mod conduct;
mod execute;
mod gate;
mod ledger;
mod order;
mod preflight;
mod readiness;
mod recover;
mod run;
mod settle;
mod stale;
mod wait;
mod write;

pub use applier::{Applier, Order, Subject};
pub use gate::{Grant, Mandate};
pub use run::Run;
