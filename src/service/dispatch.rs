//! Working off the queues in the store: in order within each queue, and side by side across them.

use std::{collections::HashMap, time::Duration};

use tokio::task::JoinSet;

use super::Service;
use crate::model::{Name, Period, Result};

/// How often retries are looked for. What is newly queued is seen at once.
const TICK: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF_SECONDS: u64 = 300;

/// How long something that is queued waits, once it has failed this often.
pub fn backoff(attempts: u32) -> Period {
    Period::seconds(2_u64.saturating_pow(attempts.saturating_sub(1)).min(LONGEST_BACKOFF_SECONDS))
}

impl Service {
    /// Keeps one task at `work` for each queue that `due` names. `what` is for the log.
    pub async fn dispatch<D, W>(&self, what: &'static str, due: impl Fn() -> D, work: impl Fn(Name) -> W)
    where
        D: Future<Output = Result<Vec<Name>>>,
        W: Future<Output = Result<()>> + Send + 'static,
    {
        let (mut queued, mut tasks, mut busy) = (self.store.queued(), JoinSet::new(), HashMap::new());
        loop {
            let due = due().await.inspect_err(|error| tracing::warn!(%error, "{what} cannot be read"));
            for queue in due.unwrap_or_default() {
                if busy.values().any(|other| *other == queue) {
                    continue;
                }
                let (name, work) = (queue.clone(), work(queue.clone()));
                let task = tasks.spawn(async move {
                    if let Err(error) = work.await {
                        tracing::warn!(%name, %error, "{what} cannot be worked off yet");
                        tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                    }
                });
                busy.insert(task.id(), queue);
            }
            tokio::select! {
                _ = queued.changed() => {}
                () = tokio::time::sleep(TICK) => {}
                Some(ended) = tasks.join_next_with_id() => {
                    busy.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
                }
            }
        }
    }
}
