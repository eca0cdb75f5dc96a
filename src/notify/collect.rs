//! Fills the outbox from the audit log, the drift history and the holds.

use std::time::Duration;

use super::burst::{self, Stage};
use crate::{
    model::{AuditAction, AuditEntry, Burst, DriftEvent, Event, EventType, Id, PlanStatus, Result, Subscription, Time},
    service::Service,
    store::{Cursors, Store, StoredPlan},
};

/// How often time alone is a reason to look: for the end of a burst, or of a hold.
const TICK: Duration = Duration::from_millis(500);
/// The least time between two rounds, however busy the store is.
const REST: Duration = Duration::from_millis(20);
const AUDIT_BATCH: u32 = 500;
const DRIFT_BATCH: u32 = 5000;
/// Drift that never goes quiet is announced after this many times `drift_quiet`.
const LONGEST_BURST: u32 = 10;
/// How many objects, or consents, one message lists.
const LISTED: usize = 50;

pub async fn run(service: &Service) {
    let mut changes = service.store.changes();
    loop {
        let subscriptions = service.store.subscriptions().await;
        let is_idle = subscriptions.as_ref().is_ok_and(Vec::is_empty);
        for (subscription, cursors) in subscriptions.unwrap_or_default() {
            if let Err(error) = collect(service, &subscription, cursors).await {
                tracing::warn!(subscription = %subscription.name, %error, "events cannot be queued yet");
            }
        }
        tokio::time::sleep(REST).await;
        tokio::select! {
            _ = changes.changed() => {}
            () = tokio::time::sleep(TICK), if !is_idle => {}
        }
    }
}

async fn collect(service: &Service, subscription: &Subscription, from: Cursors) -> Result<()> {
    let (store, config, now) = (&service.store, &service.config.notifications, Time::now());
    let (mut to, mut events) = (from, Vec::new());
    let causes = [
        (EventType::PlanPending, AuditAction::PlanCreated),
        (EventType::ApplyEnded, AuditAction::ApplyEnded),
        (EventType::DeliveryFailed, AuditAction::DeliveryFailed),
    ];
    for entry in store.audit_after(from.audit, AUDIT_BATCH).await? {
        to.audit = entry.id;
        let cause = causes.iter().find(|(_, action)| *action == entry.action).zip(entry.stack.as_ref());
        if cause.is_some_and(|((event, _), stack)| subscription.wants(*event, stack)) {
            events.extend(event_of(store, &entry).await?.map(|event| (entry.at, event)));
        }
    }

    if [EventType::DriftBegan, EventType::DriftEnded].iter().any(|event| subscription.events.contains(event))
        && let Some((first, last)) = store.drift_span_after(from.drift).await?
    {
        let quiet = config.drift_quiet.duration();
        if now.since(last) >= quiet || now.since(first) >= quiet.saturating_mul(LONGEST_BURST) {
            let drift = store.drift_events_after(from.drift, DRIFT_BATCH).await?;
            to.drift = drift.last().map_or(from.drift, |event| event.id);
            events.extend(bursts(store, drift).await?);
        }
    }

    if subscription.events.contains(&EventType::HoldExpiring) {
        for hold in store.unannounced_holds(&subscription.name).await? {
            // A short hold is not announced the moment that it is placed.
            let warning = config.hold_warning.duration().min(hold.expires_at.since(hold.created_at) / 2);
            if hold.expires_at.since(now) <= warning {
                events.push((now, Event::HoldExpiring(hold)));
            }
        }
    }

    events.retain(|(_, event)| subscription.wants(event.about().0, event.about().1));
    if to == from && events.is_empty() {
        return Ok(());
    }
    store.enqueue(&subscription.name, from, to, &events).await
}

/// Nothing if its subject is gone, or is a plan that no longer needs anyone.
async fn event_of(store: &Store, entry: &AuditEntry) -> Result<Option<Event>> {
    let (Ok(id), Some(stack)) = (entry.subject.parse::<Id>(), &entry.stack) else { return Ok(None) };
    match entry.action {
        AuditAction::PlanCreated => {
            let stored = store.plan(id).await?.filter(|stored| stored.status == PlanStatus::Pending);
            let Some((StoredPlan { plan, .. }, stack)) = stored.zip(store.stack(stack).await?) else { return Ok(None) };
            let body = store.plan_body(id).await?;
            let approvals = body.approvals_needed(&stack.settings);
            let requires = body.requires.into_iter().filter(|needed| !stack.settings.allow.contains(&needed.consent));
            let requires = requires.take(LISTED).collect();
            Ok((plan.summary.changes() > 0 || approvals > 0).then_some(Event::PlanPending {
                plan,
                requires,
                approvals,
            }))
        }
        AuditAction::ApplyEnded => {
            let Some(apply) = store.apply(id).await? else { return Ok(None) };
            let plan = match apply.plan {
                Some(plan) => store.plan(plan).await?.map(|stored| stored.plan),
                None => None,
            };
            Ok(Some(Event::ApplyEnded { apply, plan }))
        }
        AuditAction::DeliveryFailed => {
            Ok(store.delivery(id).await?.map(|delivery| Event::DeliveryFailed { stack: stack.clone(), delivery }))
        }
        _ => Ok(None),
    }
}

async fn bursts(store: &Store, drift: Vec<DriftEvent>) -> Result<Vec<(Time, Event)>> {
    let mut events = Vec::new();
    for ((name, stage), mut group) in burst::group(drift) {
        let Some(stack) = store.stack(&name).await? else { continue };
        let count = group.drifts.len();
        group.drifts.truncate(LISTED);
        let burst = Burst { stack: name, count, drifts: group.drifts, sensitive: stack.settings.sensitive };
        events
            .push((group.at, if stage == Stage::Began { Event::DriftBegan(burst) } else { Event::DriftEnded(burst) }));
    }
    Ok(events)
}
