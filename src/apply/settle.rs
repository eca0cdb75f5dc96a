//! Bringing the inventory up to date after an apply that crashed, or lost an answer.

use std::collections::{BTreeSet, HashSet};

use super::{Applier, conclude::unfinished, ledger::Ledger, recover};
use crate::{
    cluster::Session,
    model::{Apply, ApplyStatus, AuditEntry, Id, Outcome, Period, Progress, Result, RevisionOutcome, Time},
    object::StackName,
    store::Extent,
};

/// An API server gives up on a request after a minute, so nothing lands later than this.
const LAST_LANDING: Period = Period::seconds(120);

impl Applier {
    /// At start-up: marks what was running as interrupted, and returns the stacks to settle.
    pub async fn mark_interrupted(&self) -> Result<BTreeSet<StackName>> {
        let mut unsettled = BTreeSet::new();
        for (mut apply, in_doubt) in self.store().unfinished_applies().await? {
            unsettled.extend(in_doubt.then(|| apply.stack.clone()));
            if apply.status == ApplyStatus::Running {
                let (entry, progress) = (interrupt(&mut apply), self.progress_of(apply.id).await?);
                self.store().commit_apply(&mut apply, &progress, in_doubt, None, Some(entry)).await?;
            }
        }
        Ok(unsettled)
    }

    /// What is stored of an apply's progress or, if it never got to store any, its plan's steps.
    pub(super) async fn progress_of(&self, id: Id) -> Result<Progress> {
        if let Some(progress) = self.store().apply_progress(id).await? {
            return Ok(progress);
        }
        match self.store().apply(id).await?.and_then(|apply| apply.plan) {
            Some(plan) if self.store().plan(plan).await?.is_some_and(|stored| stored.apply == Some(id)) => {
                Ok(Progress::pending(&self.store().plan_body(plan).await?))
            }
            _ => Ok(Progress::default()),
        }
    }

    /// The caller holds the stack's lock for writing.
    pub(super) async fn settle(&self, name: &StackName, session: &Session) -> Result<()> {
        let (store, session) = (self.store(), &session.as_service());
        // A write does not say which apply made it, so it is put down to the latest that may have.
        let mut claimed = HashSet::new();
        for mut apply in store.applies_in_doubt(name).await?.into_iter().rev() {
            let (Some(id), Some(stack)) = (apply.plan, store.stack(name).await?) else { continue };
            let Some(stored) = store.plan(id).await? else { continue };
            session.confirm_cluster(stored.plan.cluster_uid.as_deref()).await?;
            let (body, inventory, mut progress) =
                tokio::try_join!(store.plan_body(id), store.inventory(&stack), self.progress_of(apply.id))?;
            let entry = (apply.status == ApplyStatus::Running).then(|| interrupt(&mut apply));
            let may_still_land = apply.finished_at.is_some_and(|ended| Time::now() < ended.plus(LAST_LANDING));
            let was_open = progress.results.iter().any(|result| result.outcome == Outcome::Pending);

            let open = body
                .steps
                .iter()
                .enumerate()
                .zip(&progress.results)
                .filter(|(_, result)| result.outcome != Outcome::Done);
            let (open, mut ledger): (Vec<_>, _) = (
                open.map(|(step, _)| step).filter(|(_, step)| claimed.insert(step.object.key())).collect(),
                Ledger::default(),
            );
            let is_whole =
                recover::inspect(session, store, name, &inventory, &open, &mut ledger, &mut progress).await?;
            // What cannot be read is given up once a later apply has left the stack complete.
            let is_superseded = store
                .revision(name, stack.revision)
                .await?
                .is_some_and(|latest| latest.apply > apply.id && latest.outcome == RevisionOutcome::Complete);
            let in_doubt = may_still_land || !is_whole && !is_superseded;
            if ledger.is_empty() && in_doubt && !was_open {
                continue;
            }
            progress.skip_the_rest();
            let losers = store
                .commit_apply(
                    &mut apply,
                    &progress,
                    in_doubt,
                    Some(ledger.commit(&stored.plan, Extent::Partial)),
                    entry,
                )
                .await?;
            self.planner.monitor.pause(&stored.plan.cluster, name).resume(&losers, ledger.written).await?;
        }
        Ok(())
    }
}

fn interrupt(apply: &mut Apply) -> AuditEntry {
    let error = unfinished("kubeplan stopped during this apply.");
    (apply.status, apply.finished_at, apply.error) = (ApplyStatus::Interrupted, Some(Time::now()), Some(error));
    apply.end_entry()
}
