//! Carrying out one step. Every write carries a uid and a version; after a conflict or a lost
//! answer the object is read again, and the write is repeated only if the plan still holds.

use std::time::Duration;

use serde_json::Value;

use super::stale::Check;
use crate::{
    cluster::{Backoff, ClusterError, Live, Mode, Propagation, Resource, Session, Target},
    manifest::{keep_live, put_body, quirks},
    model::{Handover, PlanStep, Staleness, Verified, Write},
    object::{Managers, Mask, Meta, Packed, Rule},
    plan::describe_refusal,
};

/// How long a refusal may be due to something that this apply has only just made or changed.
const SETTLING: Duration = Duration::from_secs(15);

pub struct Writer<'w> {
    pub session: &'w Session,
    pub us: &'w str,
    pub sensitive: &'w [Rule],
    pub step: &'w PlanStep,
    pub is_in_new_namespace: bool,
    /// How long the old object of a replacement may take to go.
    pub timeout: Duration,
}

pub struct Failure {
    pub message: String,
    /// Some write may have reached the cluster.
    pub in_doubt: bool,
    /// The cluster is not answering, so other steps need not try.
    pub is_outage: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The PUT of the update path, or the deletion of a replacement.
    Clear,
    Write,
    /// Dropping the PUT's entry from `managedFields`.
    Tidy,
}

struct State {
    stage: Stage,
    /// The object as planned, or as last written; and as last seen.
    known: Option<Packed>,
    live: Option<Live>,
    has_written: bool,
    may_have_written: bool,
}

enum Setback {
    Cluster(ClusterError),
    Stale(Box<Staleness>),
    NotGone,
}

impl From<ClusterError> for Setback {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error)
    }
}

impl Writer<'_> {
    /// The object as it was stored, or nothing if it was deleted.
    pub async fn write(&self, live: Option<Live>) -> Result<Option<Live>, Failure> {
        let stage = if matches!(self.step.write, Write::Update { .. } | Write::Replace { .. }) {
            Stage::Clear
        } else {
            Stage::Write
        };
        let mut state =
            State { stage, known: self.step.live.clone(), live, has_written: false, may_have_written: false };
        let (mut retries, mut settling) = (Backoff::new(self.session.patience), Backoff::new(SETTLING));
        let mut must_read = state.live.as_ref().is_some_and(|live| {
            !live.body.text().contains(&Value::from(self.step.object.api_version.as_str()).to_string())
        });
        loop {
            let attempt = async {
                if must_read {
                    self.read_again(&mut state).await?;
                }
                self.attempt(&mut state).await
            };
            let setback = match attempt.await {
                Ok(()) => return Ok(state.live),
                Err(setback) => setback,
            };
            state.may_have_written |= matches!(setback, Setback::Cluster(ClusterError::Uncertain(_)));
            let goes_on = match &setback {
                Setback::Cluster(ClusterError::Uncertain(_)) => retries.wait().await,
                Setback::Cluster(error) if error.is(409) || error.is(404) && state.live.is_some() => {
                    retries.wait().await
                }
                Setback::Cluster(error) if self.may_pass(error) => settling.wait().await,
                _ => false,
            };
            if !goes_on {
                return Err(self.failure(setback, &state));
            }
            must_read = true;
        }
    }

    /// A CRD takes a moment to be served or to change, and a new Namespace to get its account.
    fn may_pass(&self, error: &ClusterError) -> bool {
        match (error, self.step.verified) {
            (ClusterError::NotServed, _) => true,
            // A CRD that is new has no earlier schema for the server to go by.
            (ClusterError::Refused(_), Verified::Schema) if self.step.basis.schema.is_none() => false,
            (ClusterError::Refused(refusal), Verified::Schema) => {
                matches!(refusal.code, 400 | 405 | 422 | 500) && !refusal.is_webhook_failure()
            }
            (ClusterError::Refused(refusal), Verified::None | Verified::StandIn) => {
                refusal.code == 404
                    || refusal.code == 403
                        && (refusal.mentions("not found")
                            || refusal.mentions("was found")
                            || refusal.mentions("status unknown"))
            }
            _ => false,
        }
    }

    fn failure(&self, setback: Setback, state: &State) -> Failure {
        let is_outage = matches!(setback, Setback::Cluster(ClusterError::Unavailable(_) | ClusterError::Uncertain(_)));
        let message = match setback {
            Setback::Cluster(ClusterError::Refused(refusal)) => {
                let sent = self.step.write.request().unwrap_or(&self.step.manifest).unpack();
                let live = state.live.as_ref().map(|live| live.body.unpack());
                describe_refusal(
                    &refusal,
                    &sent,
                    &Mask::new(&self.step.object, &self.step.secrecy, self.sensitive),
                    live.as_ref(),
                )
            }
            Setback::Cluster(ClusterError::NotServed) => ClusterError::NotServed.to_string(),
            Setback::Cluster(error) => format!("The cluster is not available: {error}"),
            Setback::Stale(staleness) => describe_staleness(&staleness),
            Setback::NotGone => {
                "The old object was deleted and has not gone. A finalizer may hold it, or a pod may still use it."
                    .to_owned()
            }
        };
        Failure { message, in_doubt: state.has_written || state.may_have_written, is_outage }
    }

    fn target(&self) -> Target<'_> {
        self.session.target(&self.step.object, &self.step.plural, self.us, Mode::Real)
    }

    async fn get(&self) -> Result<Option<Live>, ClusterError> {
        match self.session.get(&Resource::from(self.step), &self.step.object).await {
            // Its CRD went first, and took it along.
            Err(ClusterError::NotServed) if matches!(self.step.write, Write::Delete) => Ok(None),
            found => found,
        }
    }

    async fn read_again(&self, state: &mut State) -> Result<(), Setback> {
        state.live = self.get().await?;
        let (known, live) =
            (state.known.as_ref().map(Packed::unpack), state.live.as_ref().map(|live| live.body.unpack()));
        let is_deleting = matches!(self.step.write, Write::Delete)
            || matches!(self.step.write, Write::Replace { .. }) && state.stage == Stage::Clear;
        let is_expected = match (&known, &live) {
            (Some(known), live) if is_deleting => {
                live.as_ref().is_none_or(|live| live.uid() == known.uid() && live.is_terminating())
            }
            (None, Some(live)) => {
                let is_own = state.may_have_written && Managers::of(live).has(self.us);
                is_own
                    || quirks::comes_with_namespace(&self.step.object)
                        && (self.is_in_new_namespace || state.has_written)
            }
            _ => false,
        };
        let check =
            Check { step: self.step, us: self.us, sensitive: self.sensitive, may_have_written: state.may_have_written };
        match check.between(known.as_ref(), live.as_ref()) {
            Some(staleness) if !is_expected => Err(Setback::Stale(Box::new(staleness))),
            _ => Ok(()),
        }
    }

    async fn attempt(&self, state: &mut State) -> Result<(), Setback> {
        let Some(request) = self.step.write.request() else {
            self.delete(state, Propagation::Background).await?;
            state.live = None;
            return Ok(());
        };
        let request = |state: &State| {
            let mut request = request.unpack();
            if let Some(live) = state.live.as_ref().filter(|_| !self.step.write.kept().is_empty()) {
                keep_live(&mut request, self.step.write.kept(), &live.body.unpack());
            }
            request
        };
        match (&self.step.write, &state.live) {
            _ if state.stage != Stage::Clear => {}
            (Write::Update { handover, .. }, Some(live)) => {
                let written =
                    self.target().update(&put_body(&live.body.unpack(), &request(state), handover, self.us)).await?;
                state.advance(Stage::Write, Some(written.object));
            }
            (Write::Replace { orphan, .. }, _) => {
                self.delete(state, if *orphan { Propagation::Orphan } else { Propagation::Background }).await?;
                self.wait_until_gone(state).await?;
                state.advance(Stage::Write, None);
            }
            _ => {}
        }
        if state.stage != Stage::Tidy {
            let written = self.target().apply(request(state), state.live.as_ref().map(|live| &live.head)).await?;
            state.advance(Stage::Tidy, Some(written.object));
        }
        if let (Write::Update { handover, .. }, Some(live)) = (&self.step.write, &state.live)
            && let Some(entries) = self.tidied(live, handover)
        {
            state.live = Some(self.target().set_managed_fields(entries, live).await?.object);
        }
        Ok(())
    }

    async fn delete(&self, state: &mut State, propagation: Propagation) -> Result<(), ClusterError> {
        if let Some(live) = state.live.as_ref().filter(|live| !live.body.unpack().is_terminating()) {
            self.target().delete(live, propagation).await?;
            state.has_written = true;
        }
        Ok(())
    }

    async fn wait_until_gone(&self, state: &State) -> Result<(), Setback> {
        let (Some(old), mut backoff) = (&state.live, Backoff::new(self.timeout)) else { return Ok(()) };
        while self.get().await?.is_some_and(|live| live.head.uid == old.head.uid) {
            if !backoff.wait().await {
                return Err(Setback::NotGone);
            }
        }
        Ok(())
    }

    /// `managedFields` without the entries of the PUT and of earlier deployers, if it has any.
    fn tidied(&self, live: &Live, handover: &Handover) -> Option<Vec<Value>> {
        let entries = live.body.unpack()["metadata"]["managedFields"].as_array()?.clone();
        let is_leftover = |entry: &Value| match entry["manager"] == self.us {
            true => entry["operation"] == "Update" && !entry["subresource"].is_string(),
            false => handover.drops(entry),
        };
        entries.iter().any(is_leftover).then(|| entries.into_iter().filter(|entry| !is_leftover(entry)).collect())
    }
}

impl State {
    fn advance(&mut self, stage: Stage, written: Option<Live>) {
        *self = Self {
            stage,
            known: written.as_ref().map(|live| live.body.clone()),
            live: written,
            has_written: true,
            ..*self
        };
    }
}

pub fn describe_staleness(staleness: &Staleness) -> String {
    let paths: Vec<_> = staleness.paths.iter().map(ToString::to_string).collect();
    let places = if paths.is_empty() { String::new() } else { format!(" at {}", paths.join(", ")) };
    format!("Since the plan was made it {}{places}, so it was left as it is.", staleness.message)
}
