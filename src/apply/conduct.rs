//! One apply, from its turn to its first write, and what is left of one that never gets that far.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Applier, Mandate, Order, Run, Subject,
    conclude::cancelled,
    execute::{Execution, Halt},
    gate, preflight,
};
use crate::{
    cluster::Session,
    model::{Apply, ApplyStatus, Code, Digest, Error, Id, Plan, PlanBody, PlanState, Progress, Result, Stack, Time},
    plan::Request,
};

/// How long an apply keeps trying a cluster that throttles, fails or is not ready.
const PATIENCE: Duration = Duration::from_secs(45);
/// A plan made this quickly is as fresh as a second look at the cluster would be.
const JUST_PLANNED: Duration = Duration::from_millis(500);

impl Applier {
    pub(super) async fn checked_plan(&self, id: Id, stack: &Stack, mandate: &Mandate) -> Result<(Plan, PlanBody)> {
        let stored =
            self.store().plan(id).await?.ok_or_else(|| Code::NotFound.because("The plan is no longer stored."))?;
        let checked = async {
            gate::check_status(&stored.plan, stored.status)?;
            let body = self.store().plan_body(id).await?;
            gate::check(&self.planner, stack, &stored.plan, &body, mandate).await.map(|()| body)
        };
        let body = checked.await.map_err(|error| error.with(|failure| failure.plan = Some(id)))?;
        Ok((stored.plan, body))
    }

    /// A plan that is refused stays pending, for a person to look at.
    async fn checked_fresh_plan(
        &self,
        request: Request,
        expect: Option<Digest>,
        stack: &Stack,
        session: &Session,
        mandate: &Mandate,
        run: &Run,
    ) -> Result<(Plan, PlanBody)> {
        let planning = self.planner.plan(session, stack, request, &*mandate.reachable);
        let (plan, body) = run.cancelled.run_until_cancelled(planning).await.ok_or_else(cancelled)??;
        let unexpected =
            "The changes are not those of the plan that was reviewed, so nothing was written. Review the new plan.";
        let allowed = match expect.is_some_and(|digest| digest != plan.digest) {
            true => Err(Code::StalePlan.because(unexpected)),
            false => gate::check(&self.planner, stack, &plan, &body, mandate).await,
        };
        match allowed {
            Ok(()) => Ok((plan, body)),
            // Self-heal tries again and again, and its refusal shows on the drift.
            Err(error) if mandate.heals => Err(error),
            Err(error) => {
                self.store().insert_plan(&plan, &body, PlanState::Open).await?;
                run.update(|apply, _| apply.plan = Some(plan.id));
                Err(error.with(|failure| failure.plan = Some(plan.id)))
            }
        }
    }

    pub(super) async fn conduct(&self, order: Order, run: &Run, has_turn: bool) {
        let is_detached = order.is_detached;
        let attempt = async { if has_turn { self.attempt(order, run).await } else { Err(cancelled()) } };
        let attempt = AssertUnwindSafe(attempt).catch_unwind().await;
        if let Err(error) = attempt.unwrap_or_else(|_| Err(panicked())) {
            let status = if run.cancelled.is_cancelled() { ApplyStatus::Interrupted } else { ApplyStatus::Failed };
            let mut apply = Apply { status, finished_at: Some(Time::now()), error: Some(error), ..run.apply() };
            // With results, it began to write, and stays on record as in doubt.
            if is_detached && run.read(|_, progress| progress.results.is_empty()) {
                let entry = apply.end_entry();
                // A store that fails has logged why, and the apply then reads as interrupted.
                let _ = self.store().commit_apply(&mut apply, &Progress::default(), false, None, Some(entry)).await;
            }
            run.update(|stored, _| *stored = apply);
        }
    }

    async fn attempt(&self, order: Order, run: &Run) -> Result<()> {
        let Order { stack, session, subject, mandate, wait, timeout, idempotency, resources: _resources, .. } = order;
        let store = self.store();
        self.settle(&stack.name, &session).await?;
        let stack = &gate::still_allowed(store, stack, &mandate).await?;
        let (began, is_fresh) = (Instant::now(), matches!(subject, Subject::Fresh { .. }));
        let (plan, body) = &match subject {
            Subject::Stored(id) => self.checked_plan(id, stack, &mandate).await?,
            Subject::Fresh { request, expect } => {
                self.checked_fresh_plan(*request, expect, stack, &session, &mandate, run).await?
            }
        };
        let lives = &match is_fresh && began.elapsed() < JUST_PLANNED {
            true => preflight::as_planned(&body.steps),
            false => preflight::check(&session, store, stack, plan, body).await?,
        };
        let (inventory, holds, latest) = tokio::try_join!(
            store.inventory(stack),
            store.holds(Some(&stack.name)),
            store.revision(&stack.name, stack.revision)
        )?;
        let apply = Apply { plan: Some(plan.id), ..run.apply() };
        store.start_apply(&apply, plan, is_fresh.then_some(body), idempotency).await?;
        run.update(|stored, progress| (*stored, *progress) = (apply, Progress::pending(body)));

        let execution = Execution {
            store,
            session: &session.with_patience(PATIENCE),
            stack,
            inventory: &inventory,
            holds: &holds,
            plan,
            body,
            lives,
            pause: self.planner.monitor.pause(&plan.cluster, &stack.name),
            run,
            wait,
            deadline: Instant::now() + timeout,
            ledger: Mutex::default(),
            in_doubt: Mutex::default(),
        };
        // Even after a panic, what was written is recorded and the monitor goes on.
        let ended = AssertUnwindSafe(execution.run()).catch_unwind().await;
        let halt = ended.unwrap_or_else(|_| Err(Halt::Failed(panicked().to_string()))).err();
        execution.conclude(halt, &session.as_service(), latest.map(|revision| revision.outcome)).await
    }
}

fn panicked() -> Error {
    Error::internal("an apply panicked")
}
