//! What an API server's answers mean.

use serde::Deserialize;

use crate::model::{Code, Error};

#[derive(Clone, Debug)]
pub enum ClusterError {
    /// The server understood the request, and said no.
    Refused(Box<Refusal>),
    /// The kind is not served at this version. That is not the same as a missing object.
    NotServed,
    /// No usable answer came in time, and nothing was written.
    Unavailable(String),
    /// A write was sent and its answer is lost. Only a read can tell what happened.
    Uncertain(String),
}

/// A `Status`. Its texts may repeat values from the request, so they are scrubbed before they are shown.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub details: Details,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub name: String,
    /// The plural of a resource, or a kind.
    pub kind: String,
    pub causes: Vec<RefusalCause>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RefusalCause {
    pub message: String,
    pub field: String,
}

impl Refusal {
    pub fn mentions(&self, text: &str) -> bool {
        self.message.contains(text)
    }

    pub fn is_webhook_failure(&self) -> bool {
        self.code == 500 && self.mentions("failed calling webhook")
    }

    /// Whether a 500 is about what was sent: an unknown field, a wrong type, a duplicate key.
    pub(super) fn blames_request(&self) -> bool {
        let infrastructure = ["etcdserver", "rpc error", "context deadline", "context canceled", "conversion webhook"];
        self.mentions("failed to create typed patch object")
            || self.mentions("denied the request")
            || self.mentions("is too large")
            || self.mentions("larger than max")
            || self.reason.is_empty()
                && !self.message.is_empty()
                && !infrastructure.iter().any(|text| self.mentions(text))
    }

    /// Whether RBAC, and not admission, said no.
    pub fn is_unauthorized(&self) -> bool {
        self.code == 403 && self.mentions("\" cannot ")
    }
}

impl ClusterError {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn is(&self, code: u16) -> bool {
        self.refusal().is_some_and(|refusal| refusal.code == code)
    }
}

impl std::fmt::Display for ClusterError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Refused(refusal) => f.write_str(&refusal.message),
            Self::NotServed => f.write_str("the cluster does not serve this kind at this version"),
            Self::Unavailable(cause) | Self::Uncertain(cause) => f.write_str(cause),
        }
    }
}

/// For reads, whose errors cannot repeat a manifest.
impl From<ClusterError> for Error {
    fn from(error: ClusterError) -> Self {
        match error.is(403) {
            true => Code::Forbidden.because(format!("The cluster refused: {error}")),
            false => Code::ClusterUnavailable.because(format!("The cluster is not available: {error}")),
        }
    }
}
