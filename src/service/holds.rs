//! Holds, which keep plans and self-heal off a hot-fix.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Service;
use crate::{
    auth::Caller,
    model::{AuditAction, Code, Hold, Id, Period, Result, Role, Time},
    object::{StackName, split_api_version},
    plan::only_match,
    store::Window,
    view::Page,
};

const DEFAULT_TTL: Period = Period::days(1);
const LONGEST_TTL: Period = Period::days(90);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldRequest {
    /// Without one, the whole stack is frozen.
    pub object: Option<ObjectSelector>,
    #[schema(min_length = 1, max_length = 1000)]
    pub reason: String,
    /// A day by default, and at most 90.
    pub ttl: Option<Period>,
}

/// One of a stack's objects. What is left out must not be needed to tell it from the others.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = r#"an object like {"kind": "Deployment", "name": "web"}"#
)]
pub struct ObjectSelector {
    pub api_version: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl std::fmt::Display for ObjectSelector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let group =
            self.api_version.as_ref().map(|version| format!(".{}", split_api_version(version).0)).unwrap_or_default();
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{}{group}/{namespace}{}", self.kind, self.name)
    }
}

impl Service {
    pub async fn place_hold(
        &self,
        caller: &Caller,
        name: &StackName,
        HoldRequest { object, reason, ttl }: HoldRequest,
    ) -> Result<Hold> {
        let stack = self.existing_stack(caller, Role::Apply, name).await?;
        let ttl = ttl.unwrap_or(DEFAULT_TTL);
        if reason.trim().is_empty() || reason.chars().count() > 1000 || ttl.duration().is_zero() || ttl > LONGEST_TTL {
            return Err(Code::BadRequest.because(format!(
                "A hold needs a reason of up to 1000 characters, and a ttl of up to {LONGEST_TTL}."
            )));
        }
        let inventory = self.store.inventory(&stack).await?;
        let object = object
            .map(|object| only_match(&object.to_string(), inventory.objects.values().map(|held| &held.object)).cloned())
            .transpose()?;
        let (created_at, created_by) = (Time::now(), caller.actor.name.clone());
        let hold = Hold {
            id: Id::generate(),
            stack: stack.name,
            object,
            reason,
            created_at,
            created_by,
            expires_at: created_at.plus(ttl),
        };
        let what = hold.object.as_ref().map_or("the whole stack".to_owned(), ToString::to_string);
        self.store
            .insert_hold(
                &hold,
                AuditAction::HoldPlaced
                    .by(&caller.actor, Some(name), hold.id)
                    .saying(format!("{what}, for {ttl}: {}", hold.reason)),
            )
            .await?;
        Ok(hold)
    }

    pub async fn list_holds(&self, caller: &Caller, name: &StackName, window: &Window) -> Result<Page<Hold>> {
        self.existing_stack(caller, Role::Read, name).await?;
        Ok(Page::cut(self.store.holds(Some(name)).await?, window, |hold| hold.id.to_string()))
    }

    pub async fn lift_hold(&self, caller: &Caller, name: &StackName, id: Id) -> Result<()> {
        self.existing_stack(caller, Role::Apply, name).await?;
        match self.store.lift_hold(name, id, AuditAction::HoldLifted.by(&caller.actor, Some(name), id)).await? {
            true => Ok(()),
            false => Err(Code::NotFound.because(format!("The stack {name} has no hold {id}."))),
        }
    }
}
