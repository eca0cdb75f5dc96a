//! Drift queries, answered from the store.

use std::collections::HashMap;

use super::Service;
use crate::{
    auth::Caller,
    drift::Sight,
    model::{Hold, Result, Role, Stack, Time},
    object::{ClusterName, StackName},
    store::{DriftFilter, OpenDrift, Window},
    view::{DriftEventView, DriftFieldView, DriftStatus, DriftView, DriftedObject, Page},
};

#[derive(Default)]
pub struct DriftSearch {
    pub stack: Option<StackName>,
    pub cluster: Option<ClusterName>,
    pub namespace: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub manager: Option<String>,
    pub since: Option<Time>,
}

impl Service {
    /// With `fresh`, the cluster is read first.
    pub async fn stack_drift(&self, caller: &Caller, name: &StackName, fresh: bool) -> Result<DriftView> {
        let stack = self.existing_stack(caller, Role::Read, name).await?;
        let sight = if fresh { self.monitor.refresh(&stack).await } else { self.monitor.settled_sight(&stack).await };
        let checked_at = if let Sight::Blind { since, .. } = sight { since } else { Time::now() };
        let open = self.store.open_drift(&DriftFilter::stack(name), None).await?;
        let holds = if open.is_empty() { Vec::new() } else { self.store.holds(Some(name)).await? };
        let (status, reason) = DriftStatus::of(sight, !open.is_empty());
        let objects = open.into_iter().map(|open| self.drifted_object(open, &stack, &holds)).collect();
        Ok(DriftView { stack: stack.name, revision: stack.revision, status, reason, checked_at, objects })
    }

    fn drifted_object(
        &self,
        OpenDrift { since, drift, .. }: OpenDrift,
        stack: &Stack,
        holds: &[Hold],
    ) -> DriftedObject {
        let hold = holds.iter().rfind(|hold| hold.stack == stack.name && hold.covers(&drift.object)).cloned();
        DriftedObject {
            stack: stack.name.clone(),
            cluster: stack.cluster.clone(),
            fields: DriftFieldView::all(&drift, &stack.settings.sensitive),
            self_heal: self.heal_notes.lock().get(&(stack.name.clone(), drift.object.key())).cloned(),
            object: drift.object,
            state: drift.state,
            since,
            held: hold.is_some(),
            hold,
        }
    }

    /// The search, narrowed to the stacks that the caller may see, and those stacks.
    async fn drift_filter(
        &self,
        caller: &Caller,
        search: DriftSearch,
    ) -> Result<(DriftFilter, HashMap<StackName, Stack>)> {
        let DriftSearch { stack, cluster, namespace, kind, name, manager, since } = search;

        let is_narrowed = stack.is_some() || cluster.is_some() || !caller.sees_everything();
        let mut stacks = match stack {
            Some(name) => vec![self.existing_stack(caller, Role::Read, &name).await?],
            None => self.visible_stacks(caller).await?,
        };
        stacks.retain(|stack| cluster.is_none() || stack.cluster == cluster);
        let filter = DriftFilter {
            stacks: is_narrowed.then(|| stacks.iter().map(|stack| stack.name.clone()).collect()),
            kind,
            namespace,
            name,
            manager,
            since,
        };
        Ok((filter, stacks.into_iter().map(|stack| (stack.name.clone(), stack)).collect()))
    }

    /// Drifted objects across stacks, and the stacks whose drift cannot be known now.
    pub async fn search_drift(
        &self,
        caller: &Caller,
        search: DriftSearch,
        window: &Window,
    ) -> Result<(Page<DriftedObject>, Vec<StackName>)> {
        let (filter, stacks) = self.drift_filter(caller, search).await?;
        let Page { items, next } =
            Page::of(self.store.open_drift(&filter, Some(&window.peeking())).await?, window, OpenDrift::cursor);
        let holds = self.store.holds(None).await?;
        let items = items
            .into_iter()
            .filter_map(|open| stacks.get(&open.stack).map(|stack| self.drifted_object(open, stack, &holds)))
            .collect();
        let mut unknown: Vec<_> = stacks
            .into_values()
            .filter(|stack| self.monitor.sight(stack) != Sight::Clear)
            .map(|stack| stack.name)
            .collect();
        unknown.sort();
        Ok((Page { items, next }, unknown))
    }

    /// When drift began, changed and ended, newest first.
    pub async fn drift_events(
        &self,
        caller: &Caller,
        search: DriftSearch,
        window: &Window,
    ) -> Result<Page<DriftEventView>> {
        let (filter, stacks) = self.drift_filter(caller, search).await?;
        let Page { items, next } =
            Page::of(self.store.drift_events(&filter, &window.peeking()).await?, window, |event| event.id.to_string());
        let items = items.into_iter().filter_map(|event| {
            stacks.get(&event.stack).map(|stack| DriftEventView::of(event, &stack.settings.sensitive))
        });
        Ok(Page { items: items.collect(), next })
    }
}
