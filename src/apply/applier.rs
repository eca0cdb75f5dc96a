//! The queue of applies. Each runs in a task of its own, whatever its client does.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::{Mandate, Run};
use crate::{
    cluster::Session,
    model::{Actor, Apply, ApplyStatus, Code, Digest, Id, Progress, Result, Stack, Time},
    object::StackName,
    plan::{self, Planner},
    store::{Idempotency, Store},
};

/// How long a plan waits for the applies ahead of it.
const TURN_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_QUEUED_PER_STACK: usize = 64;

pub struct Applier {
    pub(super) planner: Arc<Planner>,
    /// Applies take a stack's lock for writing and plans for reading, in the order of their arrival.
    turns: PerStack<RwLock<()>>,
    pub(super) runs: Mutex<HashMap<Id, Arc<Run>>>,
    /// Held while a request is checked for being a repeat, and entered if it is not.
    admission: PerStack<tokio::sync::Mutex<()>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

/// A lock for each stack, which exists only while someone has it or waits for it.
#[derive(Default)]
struct PerStack<L>(Mutex<HashMap<StackName, Weak<L>>>);

impl<L: Default> PerStack<L> {
    fn of(&self, stack: &StackName) -> Arc<L> {
        let mut locks = self.0.lock();
        locks.get(stack).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.retain(|_, lock| lock.strong_count() > 0);
            locks.insert(stack.clone(), Arc::downgrade(&lock));
            lock
        })
    }
}

pub enum Subject {
    Stored(Id),
    /// Planned when its turn comes, and applied only if it then has the `expect`ed digest.
    Fresh {
        request: Box<plan::Request>,
        expect: Option<Digest>,
    },
}

pub struct Order {
    pub stack: Stack,
    pub session: Session,
    pub actor: Actor,
    pub subject: Subject,
    pub mandate: Mandate,
    pub wait: bool,
    pub timeout: Duration,
    pub idempotency: Option<Idempotency>,
    /// Nobody waits for the answer, so even a refusal must be recorded.
    pub is_detached: bool,
    /// Dropped when the apply has ended.
    pub resources: Box<dyn Send + Sync>,
}

impl Applier {
    pub fn new(planner: Arc<Planner>) -> Self {
        let (turns, runs, admission, tasks, stopping) = Default::default();
        Self { planner, turns, runs, admission, tasks, stopping }
    }

    pub(super) fn store(&self) -> &Store {
        &self.planner.store
    }

    pub fn lock_of(&self, stack: &StackName) -> Arc<RwLock<()>> {
        self.turns.of(stack)
    }

    /// Waits until the stack's inventory is all that has been written, and keeps it so.
    pub async fn turn_to_plan(
        self: &Arc<Self>,
        stack: &StackName,
        session: &Session,
    ) -> Result<OwnedRwLockReadGuard<()>> {
        let busy = |_| {
            Code::Overloaded.because(format!(
                "An apply of {stack} is still running, and a plan now would not hold. Try again when it has ended."
            ))
        };
        let turn = tokio::time::timeout(TURN_TIMEOUT, self.lock_of(stack).read_owned()).await.map_err(busy)?;
        if self.store().applies_in_doubt(stack).await?.is_empty() {
            return Ok(turn);
        }
        drop(turn);
        let turn = tokio::time::timeout(TURN_TIMEOUT, self.lock_of(stack).write_owned()).await.map_err(busy)?;
        let (applier, stack, session) = (self.clone(), stack.clone(), session.clone());
        self.tasks.spawn(async move { applier.settle(&stack, &session).await.map(|()| turn.downgrade()) }).await?
    }

    pub async fn find(&self, id: Id) -> Result<Option<Arc<Run>>> {
        if let Some(run) = self.runs.lock().get(&id) {
            return Ok(Some(run.clone()));
        }
        let Some(apply) = self.store().apply(id).await? else { return Ok(None) };
        Ok(Some(Run::new(self.as_it_stands(apply).await?, self.progress_of(id).await?, CancellationToken::new(), None)))
    }

    /// An apply that is stored as running and is not, could not store its end.
    pub async fn as_it_stands(&self, apply: Apply) -> Result<Apply> {
        if apply.status != ApplyStatus::Running {
            return Ok(apply);
        }
        if let Some(run) = self.runs.lock().get(&apply.id) {
            return Ok(run.apply());
        }
        // It may have ended since its row was read.
        let ended = self.store().apply(apply.id).await?.filter(|stored| stored.status != ApplyStatus::Running);
        Ok(ended.unwrap_or(Apply { status: ApplyStatus::Interrupted, ..apply }))
    }

    /// Starts the apply, or returns the one that this order repeats.
    pub async fn submit(self: &Arc<Self>, order: Order) -> Result<Arc<Run>> {
        let applier = self.clone();
        tokio::spawn(async move { applier.admit(order).await }.in_current_span()).await?
    }

    async fn admit(self: Arc<Self>, order: Order) -> Result<Arc<Run>> {
        let _admission = self.admission.of(&order.stack.name).lock_owned().await;
        if let Some(run) = self.repeated(&order).await? {
            return Ok(run);
        }
        let queued =
            self.runs.lock().values().filter(|run| run.read(|apply, _| apply.stack == order.stack.name)).count();
        if self.tasks.is_closed() || queued >= MAX_QUEUED_PER_STACK {
            return Err(Code::Overloaded
                .because("kubeplan is shutting down, or too many applies of this stack are waiting. Try again."));
        }
        let plan = if let Subject::Stored(id) = order.subject { Some(id) } else { None };
        if let Some(id) = plan.filter(|_| order.is_detached) {
            self.checked_plan(id, &order.stack, &order.mandate).await?;
        }
        let (revision, finished_at, error) = Default::default();
        let (stack, actor) = (order.stack.name.clone(), order.actor.clone());
        let apply = Apply {
            id: Id::generate(),
            stack,
            plan,
            status: ApplyStatus::Running,
            revision,
            actor,
            started_at: Time::now(),
            finished_at,
            error,
        };
        let run = Run::new(apply.clone(), Progress::default(), self.stopping.child_token(), order.idempotency);
        self.runs.lock().insert(apply.id, run.clone());
        if order.is_detached {
            let stack = Stack { cluster: Some(order.session.cluster.name.clone()), ..order.stack.clone() };
            self.store()
                .queue_apply(&apply, &stack, order.idempotency)
                .await
                .inspect_err(|_| drop(self.runs.lock().remove(&apply.id)))?;
        }
        // Asking for the lock here, and not in the task, is what keeps the order of arrival.
        let mut turn = Box::pin(tokio::task::unconstrained(self.lock_of(&apply.stack).write_owned()));
        let granted = (&mut turn).now_or_never();
        let (applier, own_run) = (self.clone(), run.clone());
        let task = async move {
            let turn = match granted {
                Some(turn) => Some(turn),
                None => own_run.cancelled.run_until_cancelled(turn).await,
            };
            applier.conduct(order, &own_run, turn.is_some()).await;
            applier.runs.lock().remove(&apply.id);
        };
        self.tasks.spawn(task.in_current_span());
        Ok(run)
    }

    async fn repeated(&self, order: &Order) -> Result<Option<Arc<Run>>> {
        let running = |test: &dyn Fn(&Run) -> bool| {
            // One that was refused is only on its way out.
            let is_live = |run: &Run| {
                run.read(|apply, _| apply.stack == order.stack.name && apply.status == ApplyStatus::Running)
            };
            self.runs.lock().values().find(|run| is_live(run) && test(run)).map(|run| (run.apply().id, run.idempotency))
        };
        let earlier = match (&order.subject, order.idempotency) {
            (Subject::Stored(plan), _) => match running(&|run| run.apply().plan == Some(*plan)) {
                Some((id, _)) => Some(id),
                None => self.store().plan(*plan).await?.and_then(|stored| stored.apply),
            },
            (_, Some(Idempotency { key, request })) => {
                let earlier = match running(&|run| run.idempotency.is_some_and(|earlier| earlier.key == key)) {
                    Some((id, earlier)) => earlier.map(|earlier| (id, earlier.request)),
                    None => self.store().apply_by_key(&order.stack.name, key).await?,
                };
                if earlier.is_some_and(|(_, earlier)| earlier != request) {
                    return Err(Code::IdempotencyMismatch
                        .because("This Idempotency-Key was used for another request. Use a new key."));
                }
                earlier.map(|(id, _)| id)
            }
            _ => None,
        };
        match earlier {
            Some(id) => self.find(id).await,
            None => Ok(None),
        }
    }

    /// Takes no more applies, gives the running ones `grace` to end, and then interrupts them.
    pub async fn shut_down(&self, grace: Duration) {
        self.tasks.close();
        if tokio::time::timeout(grace, self.tasks.wait()).await.is_err() {
            self.stopping.cancel();
            // What cannot even record its end is recovered at the next start.
            let _ = tokio::time::timeout(Duration::from_secs(5), self.tasks.wait()).await;
        }
    }
}
