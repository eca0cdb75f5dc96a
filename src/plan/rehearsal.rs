//! Dry runs that are sent before their objects have been read, which saves a round trip.
//!
//! The request for an object that nobody has disturbed is almost always its manifest alone, and the
//! monitor knows its version. The answer is used only if both guesses turn out to be right.

use std::collections::HashMap;

use futures::future::join_all;
use serde_json::Value;

use super::{Context, Item};
use crate::{
    cluster::{CONCURRENCY, ClusterError, Head, Mode, Written},
    drift::Known,
    manifest::quirks,
    object::ObjectKey,
};

pub(super) struct Rehearsal {
    request: Value,
    over: Head,
    answer: Result<Written, ClusterError>,
}

impl Rehearsal {
    /// What the server said, if it was asked just this.
    pub fn answer_to(&self, request: &Value, over: &Head) -> Option<Result<Written, ClusterError>> {
        let is_same_version = self.over.uid == over.uid && self.over.resource_version == over.resource_version;
        (is_same_version && self.request == *request).then(|| self.answer.clone())
    }
}

impl Context<'_> {
    /// With more objects than go in one round, one round trip less is not worth the memory.
    pub(super) async fn rehearse(&self, items: &[(&Item, Known)]) -> HashMap<ObjectKey, Rehearsal> {
        let few = if items.len() <= CONCURRENCY { items } else { &[] };
        let rehearsals: Vec<_> = few.iter().map(|(item, known)| self.rehearse_one(item, known)).collect();
        join_all(rehearsals).await.into_iter().flatten().collect()
    }

    async fn rehearse_one(&self, item: &Item, known: &Known) -> Option<(ObjectKey, Rehearsal)> {
        let (object, over) = (item.object(), Head::of_version(&item.held.as_ref()?.uid, &known.version));
        let declared = quirks::declare(object, item.document.manifest.unpack(), None).ok()?;
        let request = quirks::request(object, &declared, &self.stack.name);
        let target = self.session.target(object, &item.resource.plural, &self.us, Mode::DryRun);
        let answer = target.apply(request.clone(), Some(&over)).await;
        Some((item.key.clone(), Rehearsal { request, over, answer }))
    }
}
