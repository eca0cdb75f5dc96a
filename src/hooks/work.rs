//! Working deliveries off: in order for each hook, and side by side across hooks.
//!
//! The queue is the store. A delivery that a crash left running is taken up again, and its apply's
//! idempotency key keeps it from being applied twice.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{checkouts, git, render::render};
use crate::{
    auth::Caller,
    model::{
        Actor, ApplyStatus, AuditAction, Code, Delivery, DeliveryStatus, Error, Hook, HookMode, HookSecrets, Id,
        Labels, Name, PlanStatus, Result, Time,
    },
    service::{ApplyOptions, Manifests, PlanOptions, PlanSearch, Service, backoff},
    store::Window,
};

const CONCURRENT_CHECKOUTS: usize = 4;

pub async fn run(service: Arc<Service>) {
    // What a crash left behind holds manifests in the clear. Usually there is nothing.
    let _ = tokio::fs::remove_dir_all(checkouts(&service.config)).await;
    let slots = Arc::new(Semaphore::new(CONCURRENT_CHECKOUTS));
    let work = |hook| work_off(service.clone(), slots.clone(), hook);
    service.dispatch("deliveries", || service.store.hooks_with_due_deliveries(), work).await;
}

/// How many tries a delivery gets that fails in this way.
fn tries_for(code: Code) -> u32 {
    match code {
        Code::ClusterUnavailable | Code::Overloaded | Code::StorageUnavailable | Code::Terminating => 12,
        Code::FetchFailed | Code::RequestTimeout | Code::StalePlan => 3,
        _ => 1,
    }
}

async fn work_off(service: Arc<Service>, slots: Arc<Semaphore>, hook: Name) -> Result<()> {
    let Some(mut delivery) = service.store.claim_delivery(&hook).await? else { return Ok(()) };
    let id = delivery.id;
    let Some((hook, secrets)) = service.store.hook(&hook).await? else { return Ok(()) };
    (delivery.commit, delivery.plan, delivery.apply) = Default::default();
    let attempt = std::panic::AssertUnwindSafe(attempt(&service, &slots, &hook, &secrets, &mut delivery));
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

    // An apply that failed is on record already.
    let entry = (delivery.status == DeliveryStatus::Failed && delivery.apply.is_none()).then(|| {
        let actor = Actor { name: hook.token.to_string(), via: Some(hook.via()) };
        let code = delivery.error.as_ref().map(|error| error.code().to_string());
        AuditAction::DeliveryFailed.by(&actor, Some(&hook.stack), id).saying(code.unwrap_or_default())
    });
    tracing::info!(hook = %hook.name, delivery = %id, status = %delivery.status, "a delivery was tried");
    service.store.update_delivery(&delivery, now.plus(backoff(delivery.attempts)), entry).await
}

/// One try. It notes the commit, plan and apply in `delivery` as it comes to them.
async fn attempt(
    service: &Service,
    slots: &Semaphore,
    hook: &Hook,
    secrets: &HookSecrets,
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
            render(service, &caller, hook, repository, checkout).await?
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
        HookMode::Apply => apply(service, &caller, hook, Manifests::Body(body), options, key, delivery).await,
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
    manifests: Manifests,
    planning: PlanOptions,
    key: String,
    delivery: &mut Delivery,
) -> Result<()> {
    let options =
        ApplyOptions { wait: hook.wait, timeout: hook.timeout, idempotency_key: Some(key), ..ApplyOptions::default() };
    let began = Time::now();
    let apply = service.plan_and_apply(caller, &hook.stack, manifests, planning, options).await?.ended().await;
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
