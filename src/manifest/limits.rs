//! What one submission may cost.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::model::Error;

/// Deep enough for any CRD, and shallow enough for every JSON parser on the way.
pub const MAX_DEPTH: usize = 100;

/// Keys count too. No more fit in the 1.5 MiB that a cluster stores of one object.
const MAX_VALUES_IN_OBJECT: usize = 1_000_000;
const MAX_ALIASED_VALUES: usize = 1_000_000;
const MAX_ALIASED_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For a request body, and for an archive once it is unpacked.
    pub bytes: usize,
    pub objects: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 128 << 20, objects: 50_000 }
    }
}

impl Limits {
    /// The most documents in a file, or items in a list. Empty ones are no objects, and still cost memory.
    pub(super) fn parts(self) -> usize {
        self.objects.saturating_mul(10)
    }

    pub(super) fn too_many_objects(self) -> Error {
        Error::too_large("The submission", self.objects, "objects")
    }
}

/// Why a document could not be read.
pub enum Unreadable {
    /// With the line in the document.
    Syntax(usize, String),
    Limit(Error),
}

fn within(used: usize, limit: usize, what: &str, unit: &str) -> Result<(), Unreadable> {
    if used > limit { Err(Unreadable::Limit(Error::too_large(what, limit, unit))) } else { Ok(()) }
}

pub fn check_depth(depth: usize) -> Result<(), Unreadable> {
    within(depth, MAX_DEPTH, "The nesting of a manifest", "levels")
}

pub fn check_values(values: usize) -> Result<(), Unreadable> {
    within(values, MAX_VALUES_IN_OBJECT, "One object", "values")
}

/// serde_json reads a map with this key as the JSON text in its value, which no limit has seen.
pub const RESERVED_KEY: &str = "$serde_json::private::RawValue";
pub const RESERVED_KEY_MESSAGE: &str = "a key has a name that kubeplan's JSON parser reserves; rename it";

/// What the aliases of a submission have expanded to so far.
#[derive(Default)]
pub struct AliasBudget {
    values: AtomicUsize,
    bytes: AtomicUsize,
}

impl AliasBudget {
    pub fn spend(&self, values: usize, bytes: usize) -> Result<(), Unreadable> {
        let what = "What the YAML aliases expand to";
        within(self.values.fetch_add(values, Ordering::Relaxed) + values, MAX_ALIASED_VALUES, what, "values")?;
        within(self.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes, MAX_ALIASED_BYTES, what, "bytes")
    }
}
