//! Hooks: a signed request becomes a stored delivery, and later a plan or an apply.
//!
//! `accept` verifies and stores, and `run` works the deliveries off, one at a time for each hook. A
//! push says only that the branch moved: what is fetched, and from where, comes from the hook.

mod accept;
mod checkout;
mod git;
mod kustomize;
mod program;
mod render;
mod work;

use std::path::PathBuf;

pub use accept::{Receipt, accept};
pub use work::run;

use crate::model::{Code, Error};

/// A fault in what the repository holds, which trying again will not mend.
fn invalid(detail: impl Into<String>) -> Error {
    Code::InvalidManifest.because(detail)
}

/// A fault of the disk on which repositories are checked out.
fn disk(error: std::io::Error) -> Error {
    tracing::error!(%error, "a checkout cannot be read or written");
    Code::StorageUnavailable.because(format!("The checkout in kubeplan's data directory failed: {}.", error.kind()))
}

/// Where checkouts are made. Each is removed when it has been rendered, and all of them at start-up.
fn checkouts(config: &crate::config::Config) -> PathBuf {
    config.data_dir.join("checkouts")
}
