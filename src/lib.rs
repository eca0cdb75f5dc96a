//! kubeplan plans Kubernetes manifests, applies them, and reports drift.
//!
//! The product is the binary and its HTTP API; these modules are public for its tests and may
//! change in any release. `docs/architecture.md` gives the layers.

pub mod api;
pub mod apply;
pub mod auth;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod cpu;
pub mod crypto;
pub mod drift;
pub mod files;
pub mod heal;
pub mod hooks;
pub mod manifest;
pub mod metrics;
pub mod model;
pub mod notify;
pub mod object;
pub mod plan;
pub mod sandbox;
pub mod server;
pub mod service;
pub mod store;
pub mod ui;
pub mod view;
