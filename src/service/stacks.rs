//! Stacks and their settings.

use serde_json::Value;

use super::Service;
use crate::{
    auth::Caller,
    drift::Sight,
    model::{AuditAction, Code, Error, Result, Role, SelfHeal, Settings, Stack},
    object::{ClusterName, StackName},
    store::Window,
    view::{DriftStatus, Page, StackView},
};

#[derive(Default)]
pub struct StackSearch {
    /// Part of the name.
    pub search: Option<String>,
    pub cluster: Option<ClusterName>,
    pub drift: Option<DriftStatus>,
}

impl Service {
    async fn stack_view(&self, stack: Stack, sight: Sight, drifted_objects: u32) -> Result<StackView> {
        let objects = self.store.inventory(&stack).await?.objects.len();
        let (drift, drift_reason) = DriftStatus::of(sight, drifted_objects > 0);
        let Stack { name, cluster, namespace, revision, settings, settings_version, created_at, .. } = stack;
        Ok(StackView {
            name,
            cluster,
            namespace,
            revision,
            objects,
            drift,
            drift_reason,
            drifted_objects,
            settings,
            settings_version,
            created_at,
        })
    }

    pub async fn get_stack(&self, caller: &Caller, name: &StackName) -> Result<StackView> {
        let stack = self.existing_stack(caller, Role::Read, name).await?;
        let sight = self.monitor.settled_sight(&stack).await;
        self.stack_view(stack, sight, self.store.drift_counts().await?.remove(name).unwrap_or(0)).await
    }

    pub async fn list_stacks(&self, caller: &Caller, search: StackSearch, window: &Window) -> Result<Page<StackView>> {
        let (stacks, counts) = tokio::try_join!(self.visible_stacks(caller), self.store.drift_counts())?;
        let is_named = |stack: &Stack| {
            search.search.as_ref().is_none_or(|part| stack.name.as_str().contains(&part.to_lowercase()))
        };
        let found = stacks
            .into_iter()
            .filter(|stack| is_named(stack) && (search.cluster.is_none() || search.cluster == stack.cluster));
        let found =
            found.map(|stack| (self.monitor.sight(&stack), counts.get(&stack.name).copied().unwrap_or(0), stack));
        let found = found.filter(|(sight, count, _)| {
            search.drift.is_none_or(|wanted| DriftStatus::of(sight.clone(), *count > 0).0 == wanted)
        });
        let Page { items, next } = Page::cut(found, window, |(_, _, stack)| stack.name.to_string());
        let mut views = Vec::new();
        for (sight, count, stack) in items {
            views.push(self.stack_view(stack, sight, count).await?);
        }
        Ok(Page { items: views, next })
    }

    /// Applies a JSON merge patch, if `is_expected` accepts the present version of the settings.
    pub async fn patch_settings(
        &self,
        caller: &Caller,
        name: &StackName,
        patch: &Value,
        is_expected: impl Fn(Option<u32>) -> bool,
    ) -> Result<StackView> {
        loop {
            let (stack, exists) = self.stack_or_new(caller, Role::Admin, name).await?;
            if !is_expected(exists.then_some(stack.settings_version)) {
                return Err(Code::PreconditionFailed.because(
                    "The settings have changed since you read them. GET the stack, and try again with its ETag.",
                ));
            }
            let mut merged = serde_json::to_value(&stack.settings).map_err(Error::internal)?;
            json_patch::merge(&mut merged, patch);
            let invalid = |cause: String| Code::BadRequest.because(format!("The settings are not valid: {cause}."));
            let settings = Some(&merged)
                .filter(|merged| merged.is_object())
                .ok_or_else(|| invalid("they are a JSON object".to_owned()))?;
            let settings: Settings =
                serde_path_to_error::deserialize(settings).map_err(|error| invalid(error.to_string()))?;
            settings.check()?;
            if settings.self_heal != stack.settings.self_heal {
                self.check_self_heal(caller, &stack, &settings).await?;
            }
            let changed: Vec<_> =
                patch.as_object().into_iter().flat_map(|members| members.keys().map(String::as_str)).collect();
            let entry = AuditAction::SettingsChanged.by(&caller.actor, Some(name), name).saying(changed.join(", "));
            if self.store.save_settings(&stack, &settings, entry).await? {
                self.follow(stack).await?;
                return self.get_stack(caller, name).await;
            }
        }
    }

    /// In a task of its own, so that a client that hangs up does not leave the monitor behind.
    async fn follow(&self, stack: Stack) -> Result<()> {
        let monitor = self.monitor.clone();
        tokio::spawn(async move { monitor.follow(&stack).await }).await?
    }

    async fn check_self_heal(&self, caller: &Caller, stack: &Stack, settings: &Settings) -> Result<()> {
        let Some(heal) = &settings.self_heal else { return Ok(()) };
        let unfit = |error: Error| {
            Code::BadRequest.because(format!("Self-heal cannot run as the token {}. {error}", heal.token))
        };
        let healer = self.auth.named(&heal.token, SelfHeal::VIA).await.map_err(unfit)?;
        healer.require_on(Role::Apply, stack).map_err(unfit)?;
        match caller.rights.act_as.is_none() || caller.rights.act_as == healer.rights.act_as {
            true => Ok(()),
            false => Err(Code::Forbidden.because("That token acts as another Kubernetes identity than yours.")),
        }
    }

    /// Removes the stack and its history. No object is touched.
    pub async fn forget_stack(&self, caller: &Caller, name: &StackName) -> Result<()> {
        self.existing_stack(caller, Role::Admin, name).await?;
        let _turn = self.applier.lock_of(name).write_owned().await;
        let stack = self.existing_stack(caller, Role::Admin, name).await?;
        self.store.forget_stack(name, AuditAction::StackForgotten.by(&caller.actor, Some(name), name)).await?;
        self.follow(stack).await
    }
}
