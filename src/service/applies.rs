//! Starting, following and cancelling applies.

use std::sync::Arc;

use futures::future::try_join_all;

use super::{Manifests, PlanOptions, Service, plans::Prepared};
use crate::{
    apply::{Grant, Mandate, Order, Run, Subject},
    auth::Caller,
    cluster::Session,
    model::{ApplyStatus, AuditAction, Code, Digest, Id, Period, PlanStep, Result, Role, Stack},
    object::{Rule, StackName},
    store::{Idempotency, Window},
    view::{ApplyEventView, ApplyView, Page},
};

#[derive(Clone, Debug)]
pub struct ApplyOptions {
    pub allow: Vec<Grant>,
    pub wait: bool,
    pub timeout: Period,
    /// The caller does not wait for the end, so even a refusal is recorded as an apply.
    pub detached: bool,
    /// Only for self-heal: see [`Mandate::heals`].
    pub heals: bool,
    /// When planning too: apply only a plan that has this digest.
    pub expect: Option<Digest>,
    /// When planning too: a repeat with the same key follows the first apply.
    pub idempotency_key: Option<String>,
}

impl Default for ApplyOptions {
    fn default() -> Self {
        Self {
            allow: Vec::new(),
            wait: false,
            timeout: Period::seconds(300),
            detached: false,
            heals: false,
            expect: None,
            idempotency_key: None,
        }
    }
}

/// An apply that a caller may see. Dropping this does not stop it.
pub struct Following {
    run: Arc<Run>,
    sensitive: Vec<Rule>,
    steps: Vec<PlanStep>,
}

pub struct News {
    pub events: Vec<ApplyEventView>,
    /// How many events there are, those seen before included.
    pub total: usize,
    pub has_ended: bool,
}

impl Following {
    pub fn view(&self) -> ApplyView {
        self.run.read(|apply, progress| ApplyView::whole(apply, progress, &self.steps, &self.sensitive))
    }

    pub async fn ended(&self) -> ApplyView {
        self.run.ended().await;
        self.view()
    }

    /// What has happened after the first `seen` events.
    pub fn news(&self, seen: usize) -> News {
        self.run.read(|apply, progress| News {
            events: ApplyEventView::after(seen, progress, &self.steps, &self.sensitive),
            total: progress.events.len(),
            has_ended: apply.status != ApplyStatus::Running,
        })
    }

    /// Returns once there are more than `seen` events, or the apply has ended.
    pub async fn progressed(&self, seen: usize) {
        self.run.progressed(seen).await;
    }
}

impl Service {
    pub async fn apply_plan(&self, caller: &Caller, id: Id, options: ApplyOptions) -> Result<Following> {
        let (stored, stack) = self.stored_plan(caller, Role::Apply, id).await?;
        let session = self.session(caller, &stack, Some(stored.plan.cluster))?;
        let order = order(caller, &stack, session, Subject::Stored(id), options, Box::new(self.capacity.reserve()?));
        self.following(self.applier.submit(order).await?, stack).await
    }

    pub async fn plan_and_apply(
        &self,
        caller: &Caller,
        name: &StackName,
        manifests: Manifests,
        planning: PlanOptions,
        options: ApplyOptions,
    ) -> Result<Following> {
        let expect = options.expect;
        let idempotency = options.idempotency_key.as_ref().map(|key| {
            let what = match &manifests {
                Manifests::Body(body) => self.store.digest(body.bytes()).to_string(),
                Manifests::Revision { revision, targets } => format!("{revision} {targets:?}"),
                Manifests::Destroy => "destroy".to_owned(),
            };
            let PlanOptions { cluster, namespace, revert, .. } = &planning;
            let request = serde_json::json!([what, cluster, namespace, revert, expect]).to_string();
            Idempotency { key: self.store.digest(key.as_bytes()), request: self.store.digest(request.as_bytes()) }
        });
        let Prepared { stack, session, request, reservation } =
            self.plan_request(caller, Role::Apply, name, manifests, planning).await?;
        let order = order(
            caller,
            &stack,
            session,
            Subject::Fresh { request: request.into(), expect },
            options,
            Box::new(reservation),
        );
        self.following(self.applier.submit(Order { idempotency, ..order }).await?, stack).await
    }

    async fn following(&self, run: Arc<Run>, stack: Stack) -> Result<Following> {
        let sensitive = stack.settings.sensitive;
        let has_messages = run.read(|_, progress| progress.results.iter().any(|result| result.message.is_some()));
        let steps = match run.apply().plan.filter(|_| has_messages && !sensitive.is_empty()) {
            Some(plan) => self.store.plan_body(plan).await?.steps,
            None => Vec::new(),
        };
        Ok(Following { run, sensitive, steps })
    }

    pub async fn follow_apply(&self, caller: &Caller, id: Id) -> Result<Following> {
        let missing = || Code::NotFound.because(format!("There is no apply {id}."));
        let run = self.applier.find(id).await?.ok_or_else(missing)?;
        let (stack, _) = self.stack_or_new(caller, Role::Read, &run.apply().stack).await.map_err(|_| missing())?;
        self.following(run, stack).await
    }

    /// Stops an apply before its next write, and returns it once it has ended.
    pub async fn cancel_apply(&self, caller: &Caller, id: Id) -> Result<ApplyView> {
        caller.require(Role::Apply)?;
        let following = self.follow_apply(caller, id).await?;
        let apply = following.run.apply();
        if apply.status == ApplyStatus::Running {
            following.run.cancel();
            self.store.record(AuditAction::ApplyCancelled.by(&caller.actor, Some(&apply.stack), id)).await?;
        }
        Ok(following.ended().await)
    }

    pub async fn list_applies(&self, caller: &Caller, name: &StackName, window: &Window) -> Result<Page<ApplyView>> {
        self.existing_stack(caller, Role::Read, name).await?;
        let Page { items, next } =
            Page::of(self.store.applies(name, &window.peeking()).await?, window, |apply| apply.id.to_string());
        let items = try_join_all(items.into_iter().map(|apply| self.applier.as_it_stands(apply))).await?;
        Ok(Page { items, next }.map(ApplyView::brief))
    }
}

fn order(
    caller: &Caller,
    stack: &Stack,
    session: Session,
    subject: Subject,
    options: ApplyOptions,
    resources: Box<dyn Send + Sync>,
) -> Order {
    let ApplyOptions { allow, wait, timeout, detached, heals, .. } = options;
    let (actor, caller) = (caller.actor.clone(), caller.clone());
    let mandate = Mandate {
        grants: allow,
        token: caller.token.clone(),
        heals,
        reachable: Arc::new(move |other| caller.reaches_name(other)),
    };
    Order {
        stack: stack.clone(),
        session,
        actor,
        subject,
        mandate,
        wait,
        timeout: timeout.duration(),
        idempotency: None,
        is_detached: detached,
        resources,
    }
}
