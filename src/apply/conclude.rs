//! The end of an apply that began to write: its record, its revision, and the monitor going on.

use super::{
    execute::{Execution, Halt},
    recover,
};
use crate::{
    cluster::Session,
    metrics::METRICS,
    model::{ApplyStatus, Code, Error, Result, RevisionOutcome, Time},
    store::Extent,
};

/// The error of an apply that stopped part of the way.
pub(super) fn unfinished(cause: &str) -> Error {
    Code::ApplyFailed.because(format!("{cause} What was written is recorded, and the next plan shows what remains."))
}

pub(super) fn cancelled() -> Error {
    unfinished("The apply was cancelled, or kubeplan was stopped.")
}

impl Execution<'_> {
    /// `reader` looks at the writes that are in doubt. `before` is how the stack's latest revision ended.
    pub async fn conclude(self, halt: Option<Halt>, reader: &Session, before: Option<RevisionOutcome>) -> Result<()> {
        let Self { store, stack, inventory, plan, body, pause, run, .. } = self;
        let (mut ledger, in_doubt) = (self.ledger.into_inner(), self.in_doubt.into_inner());
        let (mut apply, mut progress) = run.read(|apply, progress| (apply.clone(), progress.clone()));
        let doubtful: Vec<_> = in_doubt.iter().filter_map(|index| Some((*index, body.steps.get(*index)?))).collect();
        // If the cluster cannot say now, the next plan asks again.
        let _ = recover::inspect(reader, store, &stack.name, inventory, &doubtful, &mut ledger, &mut progress).await;
        progress.skip_the_rest();

        let extent = match halt {
            Some(_) => Extent::Partial,
            None if plan.whole && before == Some(RevisionOutcome::Partial) => Extent::Mended,
            None => Extent::Complete,
        };
        (apply.status, apply.error) = match halt {
            None => (ApplyStatus::Succeeded, None),
            Some(Halt::Cancelled) => (ApplyStatus::Interrupted, Some(cancelled())),
            Some(Halt::Failed(cause)) => (ApplyStatus::Failed, Some(unfinished(&cause))),
        };
        (apply.finished_at, apply.revision) = (Some(Time::now()), Some(stack.revision));

        let (commit, entry) = (Some(ledger.commit(plan, extent)), Some(apply.end_entry()));
        let committed = store.commit_apply(&mut apply, &progress, !doubtful.is_empty(), commit, entry).await;
        let resumed = match &committed {
            Ok(losers) => pause.resume(losers, ledger.written).await,
            Err(_) => pause.resume(&[], Vec::new()).await,
        };
        if let Err(error) = resumed {
            tracing::warn!(%error, "drift could not be brought up to date after an apply");
        }
        committed?;

        let labels = [("cluster", plan.cluster.to_string()), ("status", apply.status.to_string())];
        METRICS.applies.get_or_create(&labels).inc();
        let changes = plan.summary.changes();
        tracing::info!(apply = %apply.id, stack = %apply.stack, status = %apply.status, changes, "apply ended");
        run.update(|stored, stored_progress| (*stored, *stored_progress) = (apply, progress));
        Ok(())
    }
}
