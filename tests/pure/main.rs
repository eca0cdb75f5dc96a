//! Tests of the layers that do no I/O. They need no cluster.

mod archives;
mod diffs;
mod generate;
mod layers;
mod limits;
mod masking;
mod paths;
mod reading;
mod refusals;
mod rendering;
mod schema;
mod support;
mod update;
