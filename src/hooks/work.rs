//! Working deliveries off: in order for each hook, and side by side across hooks.
//!
//! The queue is the store. A delivery that a crash left running is taken up again, and its apply's
//! idempotency key keeps it from being applied twice.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, task::JoinSet};

use super::{checkouts, git, render::render};
use crate::{
    auth::Caller,
    model::{
        Actor, ApplyStatus, AuditAction, Code, Delivery, DeliveryStatus, Error, Hook, HookMode, HookSecrets, Id,
        Labels, Name, Period, PlanStatus, Result, Time,
    },
    service::{ApplyOptions, Manifests, PlanOptions, PlanSearch, Service},
    store::Window,
};

/// How often retries are looked for. A new delivery is seen at once.
const TICK: Duration = Duration::from_secs(1);
const CONCURRENT_CHECKOUTS: usize = 4;
const LONGEST_BACKOFF_SECONDS: u64 = 300;

pub async fn run(service: Arc<Service>) {
    // What a crash left behind holds manifests in the clear. Usually there is nothing.
    let _ = tokio::fs::remove_dir_all(checkouts(&service.config)).await;
    let (mut changes, slots) = (service.store.changes(), Arc::new(Semaphore::new(CONCURRENT_CHECKOUTS)));
    let (mut tasks, mut busy) = (JoinSet::new(), HashMap::<tokio::task::Id, Name>::new());
    loop {
        let due = service.store.due_deliveries().await;
        for (hook, id) in
            due.inspect_err(|error| tracing::warn!(%error, "deliveries cannot be read")).unwrap_or_default()
        {
            if !busy.values().any(|other| *other == hook) {
                let (service, slots) = (service.clone(), slots.clone());
                let task = tasks.spawn(async move {
                    if let Err(error) = work_off(&service, &slots, id).await {
                        tracing::warn!(delivery = %id, %error, "a delivery's outcome cannot be stored");
                        tokio::time::sleep(5 * TICK).await;
                    }
                });
                busy.insert(task.id(), hook);
            }
        }
        tokio::select! {
            _ = changes.changed() => {}
            () = tokio::time::sleep(TICK) => {}
            Some(ended) = tasks.join_next_with_id() => {
                busy.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
            }
        }
    }
}

/// How many tries a delivery gets that fails in this way.
fn tries_for(code: Code) -> u32 {
    match code {
        Code::ClusterUnavailable | Code::Overloaded | Code::StorageUnavailable | Code::Terminating => 12,
        Code::FetchFailed | Code::RequestTimeout | Code::StalePlan => 3,
        _ => 1,
    }
}

async fn work_off(service: &Service, slots: &Semaphore, id: Id) -> Result<()> {
    let Some(mut delivery) = service.store.claim_delivery(id).await? else { return Ok(()) };
    let Some((hook, secrets)) = service.store.hook(&delivery.hook).await? else { return Ok(()) };
    (delivery.commit, delivery.plan, delivery.apply) = Default::default();
    let attempt = std::panic::AssertUnwindSafe(attempt(service, slots, (&hook, &secrets), &mut delivery));
    let outcome = futures::FutureExt::catch_unwind(attempt).await;
    let outcome = outcome.unwrap_or_else(|_| Err(Error::internal("a delivery panicked")));
    delivery.attempts += 1;
    delivery.status = match (&outcome, hook.mode) {
        (Ok(()), HookMode::Plan) => DeliveryStatus::Planned,
        (Ok(()), HookMode::Apply) => DeliveryStatus::Applied,
        (Err(error), _) => match error.code() {
            Code::ConsentRequired | Code::ApprovalRequired | Code::Held if delivery.plan.is_some() => {
                DeliveryStatus::Pending
            }
            code if delivery.attempts < tries_for(code) => DeliveryStatus::Queued,
            _ => DeliveryStatus::Failed,
        },
    };
    let now = Time::now();
    (delivery.error, delivery.finished_at) =
        (outcome.err(), (delivery.status != DeliveryStatus::Queued).then_some(now));
    let backoff = Period::seconds(2_u64.saturating_pow(delivery.attempts - 1).min(LONGEST_BACKOFF_SECONDS));
    // An apply that failed is on record already.
    let entry = (delivery.status == DeliveryStatus::Failed && delivery.apply.is_none()).then(|| {
        let actor = Actor { name: hook.token.to_string(), via: Some(hook.via()) };
        let code = delivery.error.as_ref().map(|error| error.code().to_string());
        AuditAction::DeliveryFailed.by(&actor, Some(&hook.stack), id).saying(code.unwrap_or_default())
    });
    tracing::info!(hook = %hook.name, delivery = %id, status = %delivery.status, "a delivery was tried");
    service.store.update_delivery(&delivery, now.plus(backoff), entry).await
}

/// One try. It notes the commit, plan and apply in `delivery` as it comes to them.
async fn attempt(
    service: &Service,
    slots: &Semaphore,
    (hook, secrets): (&Hook, &HookSecrets),
    delivery: &mut Delivery,
) -> Result<()> {
    let caller = service.hook_caller(hook).await?;
    let mut labels =
        Labels::from([("hook".into(), hook.name.to_string()), ("delivery".into(), delivery.id.to_string())]);
    let manifests = match &hook.repository {
        Some(repository) => {
            let _slot = slots.acquire().await.map_err(Error::internal)?;
            let checkout = git::fetch(&service.config, repository, secrets.credentials.as_ref()).await?;
            labels.extend([("commit".into(), checkout.commit.clone()), ("branch".into(), repository.branch.clone())]);
            delivery.commit = Some(checkout.commit.clone());
            render(service, &caller, (hook, repository), checkout).await?
        }
        None => service.store.delivery_body(delivery.id).await?.unwrap_or_default(),
    };
    // A fetch can take minutes, in which the hook may have been deleted or its token revoked.
    service.hook_with_secrets(&hook.name).await?;
    let caller = service.hook_caller(hook).await?;
    let mut body = service.capacity.body(None)?;
    body.push(&manifests)?;
    let key = format!("delivery {} {} {}", delivery.id, delivery.attempts, service.store.digest(&manifests));
    drop(manifests);
    let options =
        PlanOptions { cluster: hook.cluster.clone(), namespace: hook.namespace.clone(), labels, ..Default::default() };
    let outcome = match hook.mode {
        HookMode::Plan => {
            delivery.plan = Some(service.plan(&caller, &hook.stack, Manifests::Body(body), options, false).await?.id);
            Ok(())
        }
        HookMode::Apply => apply(service, &caller, hook, (Manifests::Body(body), options), &key, delivery).await,
    };
    if let Some(plan) = delivery.plan
        && let Err(error) = discard_older_plans(service, &caller, hook, plan).await
    {
        tracing::warn!(hook = %hook.name, %error, "a hook's older plans could not be discarded");
    }
    outcome
}

/// It gives no consent, so only the stack's standing ones count.
async fn apply(
    service: &Service,
    caller: &Caller,
    hook: &Hook,
    request: (Manifests, PlanOptions),
    key: &str,
    delivery: &mut Delivery,
) -> Result<()> {
    let options = ApplyOptions { wait: hook.wait, timeout: hook.timeout.duration(), ..ApplyOptions::default() };
    let began = Time::now();
    let apply = service.plan_and_apply(caller, &hook.stack, request, options, (None, Some(key))).await?.ended().await;
    // One that was refused before its first write is not stored.
    (delivery.plan, delivery.apply) = (apply.plan, service.store.apply(apply.id).await?.map(|apply| apply.id));
    if apply.status == ApplyStatus::Interrupted && apply.started_at < began {
        return Err(Code::Overloaded.because("kubeplan stopped during the apply. What remains is applied next."));
    }
    apply.error.map_or(Ok(()), |failure| Err(Error(failure.into())))
}

/// Keeps a reviewer from applying what the branch has moved on from. A plan with the same changes
/// stays, since its approvals count for the new one.
async fn discard_older_plans(service: &Service, caller: &Caller, hook: &Hook, newest: Id) -> Result<()> {
    let Some(newest) = service.store.plan(newest).await?.map(|stored| stored.plan) else { return Ok(()) };
    let search = PlanSearch {
        stack: Some(hook.stack.clone()),
        status: Some(PlanStatus::Pending),
        labels: vec![format!("hook={}", hook.name)],
    };
    let older = Window { cursor: Some(newest.id.to_string()), limit: 100 };
    for plan in service.list_plans(caller, search, &older).await?.items {
        if plan.via == caller.actor.via && plan.digest != newest.digest {
            service.discard_plan(caller, plan.id).await?;
        }
    }
    Ok(())
}
