//! Everything that kubeplan can be asked to do. Each operation takes its caller, checks their
//! rights, and returns masked views, so the API, the pages and hooks cannot differ on either.

mod admin;
mod applies;
mod capacity;
mod dispatch;
mod drift;
mod history;
mod holds;
mod hooks;
mod plans;
mod stacks;
mod subscriptions;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use admin::TokenRequest;
pub use applies::{ApplyOptions, Following, News};
pub use capacity::{Body, Capacity, Reservation};
pub use dispatch::backoff;
pub use drift::DriftSearch;
pub use holds::{HoldRequest, ObjectSelector};
pub use hooks::{ChartTarget, HookRequest, NewHook};
use parking_lot::Mutex;
pub use plans::{Manifests, PlanOptions, PlanSearch, RevisionChoice};
pub use stacks::StackSearch;
pub use subscriptions::{NewSubscription, SubscriptionRequest};

use crate::{
    apply::Applier,
    auth::{Authenticator, Caller},
    cluster::{Clusters, Session, Source},
    config::Config,
    drift::Monitor,
    model::{Code, Result, Role, Stack},
    object::{ClusterName, ObjectKey, StackName},
    plan::{Planner, Policy},
    store::Store,
};

/// How long a plan keeps trying a cluster that throttles or does not answer.
const PLAN_PATIENCE: Duration = Duration::from_secs(8);

pub struct Service {
    pub config: Config,
    pub store: Arc<Store>,
    pub auth: Authenticator,
    pub capacity: Capacity,
    /// For deliveries, which anyone can start to send, and which must not use up `capacity`.
    pub inbox: Capacity,
    pub monitor: Arc<Monitor>,
    /// Why self-heal is leaving an object as it is.
    pub heal_notes: Mutex<HashMap<(StackName, ObjectKey), String>>,
    clusters: Clusters,
    planner: Arc<Planner>,
    applier: Arc<Applier>,
}

impl Service {
    /// Touches no cluster, so one that is down does not hold up the start.
    pub async fn start(config: Config, store: Store, admin_token: &str) -> anyhow::Result<Arc<Self>> {
        let store = Arc::new(store);
        let usual = config.clusters.is_empty().then(|| (ClusterName::default(), Source::default()));
        let clusters = Clusters::new(config.clusters.clone().into_iter().chain(usual));
        for cluster in clusters.iter() {
            if let Err(error) = cluster.check_source().await {
                tracing::warn!(%error, "a cluster cannot be reached");
            }
        }
        let monitor = Arc::new(Monitor::new(&store, &clusters, &config.plan.by_hand));
        let crate::config::Planning { stand_in_namespace, lifetime, by_hand, deployers } = config.plan.clone();
        let planner = Arc::new(Planner {
            store: store.clone(),
            monitor: monitor.clone(),
            policy: Policy { stand_in_namespace, by_hand, deployers, lifetime },
        });
        let applier = Arc::new(Applier::new(planner.clone()));
        let unsettled = applier.mark_interrupted().await?;
        let (auth, capacity) =
            (Authenticator::new(store.clone(), admin_token, &config.oidc)?, Capacity::new(&config.limits));
        let service = Arc::new(Self {
            inbox: Capacity::new(&config.hooks.inbox(&config.limits)),
            config,
            store,
            auth,
            capacity,
            monitor,
            heal_notes: Mutex::default(),
            clusters,
            planner,
            applier,
        });

        let (unsettled, settled): (Vec<_>, Vec<_>) =
            service.store.stacks().await?.into_iter().partition(|stack| unsettled.contains(&stack.name));
        let starting = service.clone();
        tokio::spawn(async move {
            for stack in starting.monitor.start(&settled).await {
                tokio::spawn(starting.clone().recover(stack));
            }
        });
        for stack in unsettled {
            tokio::spawn(service.clone().recover(stack));
        }
        Ok(service)
    }

    /// A stack is watched only once it is settled, or its own writes would show as drift.
    async fn recover(self: Arc<Self>, stack: Stack) {
        let Some(cluster) = stack.cluster.as_ref().and_then(|name| self.clusters.get(name).ok()) else { return };
        let session = cluster.session(None, PLAN_PATIENCE);
        let settle = || async {
            let _turn = self.applier.turn_to_plan(&stack.name, &session).await?;
            self.monitor.follow(&stack).await
        };
        while let Err(error) = settle().await {
            tracing::warn!(stack = %stack.name, %error, "a stack cannot be settled and watched yet");
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    /// Lets running applies end, within the configured limit.
    pub async fn drain(&self) {
        self.applier.shut_down(self.config.limits.shutdown_grace.duration()).await;
    }

    pub async fn close(&self) {
        self.monitor.stop();
        self.store.close().await;
    }

    /// The stack, or what it would be if it were made now, for a caller who has `role` on it.
    async fn stack_or_new(&self, caller: &Caller, role: Role, name: &StackName) -> Result<(Stack, bool)> {
        let stored = self.store.stack(name).await?;
        let (exists, stack) = (stored.is_some(), stored.unwrap_or_else(|| Stack::new(name.clone())));
        caller.require_on(role, &stack).map(|()| (stack, exists))
    }

    pub async fn existing_stack(&self, caller: &Caller, role: Role, name: &StackName) -> Result<Stack> {
        match self.stack_or_new(caller, role, name).await? {
            (stack, true) => Ok(stack),
            _ => Err(Code::NotFound.because(format!("There is no stack {name}. Its first plan makes it."))),
        }
    }

    /// The stacks that the caller may read, by name.
    async fn visible_stacks(&self, caller: &Caller) -> Result<Vec<Stack>> {
        Ok(self.store.stacks().await?.into_iter().filter(|stack| caller.sees(stack)).collect())
    }

    /// The stack's cluster, as the caller's Kubernetes identity.
    fn session(&self, caller: &Caller, stack: &Stack, asked: Option<ClusterName>) -> Result<Session> {
        if let Some((fixed, asked)) = stack.cluster.as_ref().zip(asked.as_ref()).filter(|(fixed, asked)| fixed != asked)
        {
            return Err(Code::BadRequest
                .because(format!("The stack {} is on the cluster {fixed}, and cannot move to {asked}.", stack.name)));
        }
        if caller.rights.act_as.is_none() && !caller.rights.unrestricted {
            return Err(Code::Forbidden
                .because("Your token has no identity in the cluster. Use one with `actAs` or `unrestricted`."));
        }
        let cluster = stack.cluster.clone().or(asked).unwrap_or_default();
        if !caller.reaches_cluster(&cluster) {
            return Err(Code::Forbidden.because(format!("Your token has no rights to the cluster {cluster}.")));
        }
        Ok(self.clusters.get(&cluster)?.session(caller.rights.act_as.as_ref(), PLAN_PATIENCE))
    }
}
