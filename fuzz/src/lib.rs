//! The layers of kubeplan that do no I/O, compiled on their own so that a fuzz build needs neither
//! the HTTP server nor the Kubernetes client nor SQLite.

// What only the upper layers call is unused here.
#![allow(dead_code, unused_imports)]

#[path = "../../src/manifest/mod.rs"]
pub mod manifest;
#[path = "../../src/model/mod.rs"]
pub mod model;
#[path = "../../src/object/mod.rs"]
pub mod object;
