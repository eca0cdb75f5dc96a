//! Waiting for objects to become ready, by watching them.

use std::{collections::HashMap, time::Duration};

use futures::{FutureExt, StreamExt, future::try_join_all};
use parking_lot::Mutex;
use serde_json::Value;

use super::readiness::{Readiness, assess, pod_trouble, says};
use crate::{
    cluster::{ClusterError, Live, Lookup, Resource, Selector, Session, WatchEvent},
    model::Stack,
    object::{Mask, ObjectKey, ObjectRef, Secrecy, kinds},
};

/// For an identity that may not watch, and while a watch cannot be had.
const POLL: Duration = Duration::from_millis(500);
/// How many objects that are not ready get their events and pods looked up.
const EXPLAINED: usize = 10;

pub struct Awaited<'a> {
    pub object: &'a ObjectRef,
    pub plural: &'a str,
    /// Its place among the apply's results, if the apply wrote it.
    pub result: Option<usize>,
}

struct Pending<'a> {
    awaited: &'a Awaited<'a>,
    readiness: Readiness,
    live: Option<Live>,
}

pub struct Waiter<'w> {
    session: &'w Session,
    stack: &'w Stack,
    pending: Mutex<HashMap<ObjectKey, Pending<'w>>>,
    on_ready: &'w (dyn Fn(&Awaited<'_>) + Sync),
}

/// Some object will never be ready.
struct GiveUp;

impl<'w> Waiter<'w> {
    pub fn new(
        session: &'w Session,
        stack: &'w Stack,
        awaited: &'w [Awaited<'w>],
        on_ready: &'w (dyn Fn(&Awaited<'_>) + Sync),
    ) -> Self {
        let unread = |awaited: &'w Awaited<'w>| {
            (
                awaited.object.key(),
                Pending { awaited, readiness: Readiness::Waiting("it could not be read".to_owned()), live: None },
            )
        };
        Self { session, stack, pending: Mutex::new(awaited.iter().map(unread).collect()), on_ready }
    }

    /// Returns when all are ready, or one has failed for good. The caller sets the time limit.
    pub async fn wait(&self) {
        let mut groups: HashMap<(Resource, Option<&str>), Vec<&Awaited<'_>>> = HashMap::new();
        for Pending { awaited, .. } in self.pending.lock().values() {
            groups
                .entry((Resource::of(awaited.object, awaited.plural), awaited.object.namespace.as_deref()))
                .or_default()
                .push(awaited);
        }
        let waits: Vec<_> = groups
            .iter()
            .map(|((resource, namespace), group)| self.wait_for_group(resource, *namespace, group).boxed())
            .collect();
        // Either way, `pending` tells the outcome.
        let _ = try_join_all(waits).await;
    }

    async fn wait_for_group(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        group: &[&Awaited<'_>],
    ) -> Result<(), GiveUp> {
        let (selector, keys) = (
            Selector::within(namespace).of_stack(&self.stack.name),
            group.iter().map(|awaited| awaited.object.key()).collect::<Vec<_>>(),
        );
        let mut unready = keys.iter().peekable();
        let mut is_done = || {
            let pending = self.pending.lock();
            while unready.next_if(|key| !pending.contains_key(*key)).is_some() {}
            unready.peek().is_none()
        };
        let key_of = |live: &Live| resource.object(namespace, &live.head.name).key();
        loop {
            // The watch begins before the read, so nothing falls between them.
            let watch = async {
                self.session
                    .watch(
                        resource,
                        &selector,
                        &self.session.list::<crate::cluster::Head>(resource, &selector).await?.1,
                    )
                    .await
            };
            let watch: Result<_, ClusterError> = watch.await;
            let lookups: Vec<_> = group
                .iter()
                .map(|awaited| Lookup { object: awaited.object, plural: awaited.plural, stack: Some(&self.stack.name) })
                .collect();
            for (key, found) in keys.iter().zip(self.session.read::<Live>(&lookups, 0).await.unwrap_or_default()) {
                found.ok().map(|live| self.observe(key, live)).transpose()?;
            }
            if let Ok(mut events) = watch {
                while !is_done() {
                    match events.next().await {
                        Some(Ok(WatchEvent::Changed(live))) => self.observe(&key_of(&live), Some(live))?,
                        Some(Ok(WatchEvent::Bookmark(_))) => {}
                        _ => break,
                    }
                }
            }
            if is_done() {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn observe(&self, key: &ObjectKey, live: Option<Live>) -> Result<(), GiveUp> {
        let mut all = self.pending.lock();
        let Some(pending) = all.get_mut(key) else { return Ok(()) };
        let object = pending.awaited.object;
        pending.readiness = match &live {
            Some(live) => assess(object, &live.body.unpack(), &self.stack.settings.wait_for),
            // Its TTL removes a Job only once it has finished.
            None if object.is(kinds::JOB) && pending.awaited.result.is_none() => Readiness::Ready,
            None if object.is(kinds::JOB) && pending.live.is_none() => Readiness::Ready,
            None => Readiness::Failed("it was deleted".to_owned()),
        };
        pending.live = live;
        match pending.readiness {
            Readiness::Ready => {
                (self.on_ready)(pending.awaited);
                all.remove(key);
                Ok(())
            }
            Readiness::Waiting(_) => Ok(()),
            Readiness::Failed(_) => Err(GiveUp),
        }
    }

    /// The objects that are not ready and why, those that failed first.
    pub async fn unready(self) -> Vec<(&'w Awaited<'w>, String)> {
        let mut pending: Vec<_> = std::mem::take(&mut *self.pending.lock()).into_iter().collect();
        pending.sort_by_cached_key(|(key, pending)| (!matches!(pending.readiness, Readiness::Failed(_)), key.clone()));
        let mut unready = Vec::new();
        for (_, Pending { awaited, readiness, live }) in pending {
            let live = live.map(|live| live.body.unpack()).unwrap_or_default();
            let mut message = match readiness {
                Readiness::Failed(reason) => format!("It has failed: {reason}."),
                Readiness::Waiting(reason) => format!("It is not ready: {reason}."),
                Readiness::Ready => continue,
            };
            if unready.len() < EXPLAINED {
                message += &self.explain(awaited.object, &live).await;
            }
            unready.push((
                awaited,
                Mask::new(awaited.object, &Secrecy::default(), &self.stack.settings.sensitive)
                    .scrub(&message, &[&live]),
            ));
        }
        unready
    }

    /// What its pods and its recent events say, as far as the caller may read them.
    async fn explain(&self, object: &ObjectRef, live: &Value) -> String {
        let session = self.session.with_patience(Duration::from_secs(1));
        let list = async |resource: Resource, selector: Selector| -> Vec<Value> {
            session
                .list::<Live>(&resource, &selector)
                .await
                .map(|(items, _)| items.iter().map(|item| item.body.unpack()).collect())
                .unwrap_or_default()
        };
        let here = Selector::within(object.namespace.as_deref());
        let mut text = String::new();
        if let Some(labels) = live["spec"]["selector"]["matchLabels"].as_object().filter(|labels| !labels.is_empty()) {
            let labels: Vec<_> =
                labels.iter().map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default())).collect();
            let pods = list(Resource::pods(), here.clone().labels(labels.join(","))).await;
            let troubled =
                pods.iter().find_map(|pod| Some((pod["metadata"]["name"].as_str()?, pod_trouble(&pod["status"])?)));
            text.extend(troubled.map(|(name, trouble)| format!(" Pod {name}: {trouble}.")));
        }
        let mut events =
            list(Resource::events(), here.field("involvedObject.uid", crate::object::Meta::uid(live))).await;
        events.sort_by_key(|event| event["lastTimestamp"].as_str().or(event["eventTime"].as_str()).map(str::to_owned));
        let recent: Vec<_> = events.iter().rev().take(3).map(says).collect();
        text.extend((!recent.is_empty()).then(|| format!(" Recent events: {}.", recent.join("; "))));
        text
    }
}
