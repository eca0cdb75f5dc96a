//! Tokens, clusters, the audit log and metrics.

use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;
use utoipa::ToSchema;

use super::Service;
use crate::{
    auth::{ADMIN, Caller, RightsSpec, generate_secret},
    metrics::METRICS,
    model::{ActAs, ApplyStatus, AuditAction, AuditEntry, Code, Error, Name, Period, Result, Role, Time, Token},
    object::ClusterName,
    store::{AuditFilter, Window},
    view::{ClusterView, NewToken, Page},
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TokenRequest {
    name: Name,
    role: Role,
    /// Stack names, in which `*` stands for anything. All by default.
    stacks: Option<Vec<String>>,
    /// All by default.
    clusters: Option<Vec<ClusterName>>,
    /// A `plan` or `apply` token needs this or `unrestricted`.
    act_as: Option<ActAs>,
    /// Act with the service's own rights in the cluster.
    #[serde(default)]
    unrestricted: bool,
    /// It may name the person that it acts for, in `Kubeplan-Actor`.
    #[serde(default)]
    delegate: bool,
    /// How long it is valid. Without this or `expiresAt`, until it is revoked.
    ttl: Option<Period>,
    expires_at: Option<Time>,
}

impl Service {
    pub async fn create_token(&self, caller: &Caller, request: TokenRequest) -> Result<NewToken> {
        caller.require_everywhere(Role::Admin)?;
        let TokenRequest { name, role, stacks, clusters, act_as, unrestricted, delegate, ttl, expires_at } = request;
        clusters.iter().flatten().try_for_each(|cluster| self.clusters.get(cluster).map(drop))?;
        let rights = RightsSpec { role, stacks, clusters, act_as, unrestricted, delegate }.try_into()?;
        let created_at = Time::now();
        let expires_at = expires_at.into_iter().chain(ttl.map(|ttl| created_at.plus(ttl))).min();
        if expires_at.is_some_and(|expiry| expiry <= created_at) {
            return Err(Code::BadRequest.because("The token would have expired already."));
        }
        let (details, token) = (
            Token { name, rights, created_at, created_by: caller.actor.name.clone(), expires_at },
            generate_secret("kp_")?,
        );
        let entry =
            AuditAction::TokenCreated.by(&caller.actor, None, &details.name).saying(serde_json::json!(details.rights));
        match details.name.as_str() != ADMIN && self.store.insert_token(&details, &token, entry).await? {
            true => Ok(NewToken { details, token }),
            false => Err(Code::Conflict.because(format!(
                "There is a token named {} already. Revoke it, or choose another name.",
                details.name
            ))),
        }
    }

    pub async fn list_tokens(&self, caller: &Caller, window: &Window) -> Result<Page<Token>> {
        caller.require_everywhere(Role::Admin)?;
        Ok(Page::of(self.store.tokens(&window.peeking()).await?, window, |token| token.name.to_string()))
    }

    pub async fn revoke_token(&self, caller: &Caller, name: &Name) -> Result<()> {
        caller.require_everywhere(Role::Admin)?;
        match self.store.revoke_token(name, AuditAction::TokenRevoked.by(&caller.actor, None, name)).await? {
            true => Ok(()),
            false => Err(Code::NotFound.because(format!("There is no token named {name}."))),
        }
    }

    pub async fn list_clusters(&self, caller: &Caller, window: &Window) -> Page<ClusterView> {
        let visible = self.clusters.iter().filter(|cluster| caller.reaches_cluster(&cluster.name));
        let Page { items, next } = Page::cut(visible.cloned(), window, |cluster| cluster.name.to_string());
        let probes = items.into_iter().map(|cluster| async move {
            let version =
                cluster.session(None, PROBE_TIMEOUT / 4).server_version().await.map_err(|error| error.to_string());
            ClusterView {
                name: cluster.name.clone(),
                reachable: version.is_ok(),
                reason: version.clone().err(),
                version: version.ok(),
            }
        });
        Page { items: join_all(probes).await, next }
    }

    /// An admin of some stacks sees the entries of one of them at a time.
    pub async fn audit_log(&self, caller: &Caller, filter: AuditFilter, window: &Window) -> Result<Page<AuditEntry>> {
        match &filter.stack {
            Some(stack) if !caller.sees_everything() => drop(self.existing_stack(caller, Role::Admin, stack).await?),
            _ => caller.require(Role::Admin).and(caller.require_everywhere(Role::Read))?,
        }
        Ok(Page::of(self.store.audit_log(&filter, &window.peeking()).await?, window, |entry| entry.id.to_string()))
    }

    pub async fn metrics(&self, caller: &Caller) -> Result<String> {
        caller.require_everywhere(Role::Read)?;
        let (stacks, counts) = tokio::try_join!(self.store.stacks(), self.store.drift_counts())?;
        METRICS.drifted_objects.clear();
        for stack in stacks {
            let labels =
                [("cluster", stack.cluster.unwrap_or_default().to_string()), ("stack", stack.name.to_string())];
            METRICS.drifted_objects.get_or_create(&labels).set(counts.get(&stack.name).copied().unwrap_or(0).into());
        }
        // A counter that first appears at 1 shows no increase, so the first failure would raise no alert.
        for cluster in self.clusters.iter() {
            for status in [ApplyStatus::Succeeded, ApplyStatus::Failed, ApplyStatus::Interrupted] {
                let labels = [("cluster", cluster.name.to_string()), ("status", status.to_string())];
                METRICS.applies.get_or_create(&labels).inc_by(0);
            }
        }
        self.monitor.update_metrics();
        METRICS.render().map_err(Error::internal)
    }
}
