//! One apply as its followers see it, while it runs and afterwards.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    model::{Apply, ApplyEvent, ApplyStatus, ObjectResult, Outcome, PlanBody, PlanStep, Progress, Time, WarningCode},
    store::Idempotency,
};

pub struct Run {
    state: watch::Sender<(Apply, Progress)>,
    pub(super) cancelled: CancellationToken,
    pub(super) idempotency: Option<Idempotency>,
}

impl Run {
    pub(super) fn new(
        apply: Apply,
        progress: Progress,
        cancelled: CancellationToken,
        idempotency: Option<Idempotency>,
    ) -> Arc<Self> {
        Arc::new(Self { state: watch::Sender::new((apply, progress)), cancelled, idempotency })
    }

    pub fn apply(&self) -> Apply {
        self.read(|apply, _| apply.clone())
    }

    pub fn read<T>(&self, read: impl FnOnce(&Apply, &Progress) -> T) -> T {
        let (apply, progress) = &*self.state.borrow();
        read(apply, progress)
    }

    /// Returns once there are more than `seen` events, or the apply has ended.
    pub async fn progressed(&self, seen: usize) {
        // The sender is `self`, so it cannot be gone.
        let _ = self
            .state
            .subscribe()
            .wait_for(|(apply, progress)| apply.status != ApplyStatus::Running || progress.events.len() > seen)
            .await;
    }

    pub async fn ended(&self) {
        self.progressed(usize::MAX).await;
    }

    /// No further write begins. Those in flight finish, and are recorded.
    pub fn cancel(&self) {
        self.cancelled.cancel();
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Apply, &mut Progress)) {
        self.state.send_modify(|(apply, progress)| change(apply, progress));
    }

    pub(super) fn report(&self, index: usize, change: impl FnOnce(&mut ObjectResult)) {
        self.update(|_, progress| progress.report(index, change));
    }
}

impl Progress {
    pub(super) fn pending(PlanBody { steps, warnings, .. }: &PlanBody) -> Self {
        let warnings = warnings
            .iter()
            .filter(|warning| !matches!(warning.code, WarningCode::Server | WarningCode::NotVerified))
            .cloned()
            .collect();
        let pending = |step: &PlanStep| ObjectResult {
            object: step.object.clone(),
            action: step.action,
            outcome: Outcome::Pending,
            ready: None,
            message: None,
            deviations: Vec::new(),
            secrecy: step.secrecy.clone(),
        };
        Self { results: steps.iter().map(pending).collect(), events: Vec::new(), warnings }
    }

    pub(super) fn report(&mut self, index: usize, change: impl FnOnce(&mut ObjectResult)) {
        if let Some(result) = self.results.get_mut(index) {
            change(result);
            self.events.push(ApplyEvent {
                at: Time::now(),
                result: index,
                outcome: result.outcome,
                ready: result.ready,
                message: result.message.clone(),
            });
        }
    }

    pub(super) fn skip_the_rest(&mut self) {
        self.results
            .iter_mut()
            .filter(|result| result.outcome == Outcome::Pending)
            .for_each(|result| result.outcome = Outcome::Skipped);
    }
}
