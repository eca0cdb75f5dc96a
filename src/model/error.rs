//! Why a request was refused or failed. Nothing in an error needs masking.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Requirement};
use crate::object::{ObjectRef, Path};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    BadRequest,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    Conflict,
    ConsentRequired,
    StalePlan,
    ApprovalRequired,
    Held,
    Terminating,
    ClusterChanged,
    PreconditionFailed,
    TooLarge,
    InvalidManifest,
    IdempotencyMismatch,
    ApplyFailed,
    Internal,
    FetchFailed,
    ClusterUnavailable,
    Overloaded,
    StorageUnavailable,
}

impl Code {
    pub fn because(self, detail: impl Into<String>) -> Error {
        let (requires, changed, errors) = Default::default();
        Error(Box::new(Failure {
            code: self,
            detail: detail.into(),
            plan: None,
            requires,
            changed,
            errors,
            limit: None,
        }))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub code: Code,
    /// What went wrong, and what to do about it.
    pub detail: String,
    /// The stored plan that was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Id>,
    /// The consents that were not given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Requirement>,
    /// What has changed since the plan was made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<Staleness>,
    /// What is wrong with the manifests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Issue>,
    /// The limit that was passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
}

/// One fault in a submission.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ManifestError)]
pub struct Issue {
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<Path>,
}

/// How one object has moved on since it was planned.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Staleness {
    pub object: ObjectRef,
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<Path>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(pub Box<Failure>);

impl Error {
    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn with(mut self, fill: impl FnOnce(&mut Failure)) -> Self {
        fill(&mut self.0);
        self
    }

    pub fn too_large(what: &str, limit: usize, unit: &str) -> Self {
        let detail = format!("{what} is over the limit of {limit} {unit}.");
        Code::TooLarge.because(detail).with(|failure| failure.limit = Some(limit))
    }

    /// A fault of kubeplan's own. The cause goes to the log and not to the caller.
    pub fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        Code::Internal.because("kubeplan met an internal error. Its log has the cause, under this request's id.")
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.detail)
    }
}

impl std::error::Error for Error {}
