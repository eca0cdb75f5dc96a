//! Making, reading, approving and discarding plans.

use std::str::FromStr;

use super::{Body, Reservation, Service};
use crate::{
    auth::Caller,
    cluster::Session,
    cpu,
    model::{AuditAction, Code, Id, Labels, PlanBody, PlanState, PlanStatus, Result, Role, Stack},
    object::{ClusterName, InvalidName, StackName, is_dns_label, string_form},
    plan::{Request, Source},
    store::{PlanFilter, StoredPlan, Window},
    view::{Page, PlanView},
};

const MAX_LABELS: usize = 32;

/// What the stack should be.
pub enum Manifests {
    Body(Body),
    /// As in a revision: all objects, or those that `targets` name as `Kind/namespace/name`.
    Revision {
        revision: RevisionChoice,
        targets: Vec<String>,
    },
    Destroy,
}

#[derive(Clone, Copy, Debug)]
pub enum RevisionChoice {
    Current,
    Number(u32),
}

impl RevisionChoice {
    pub fn of(self, stack: &Stack) -> u32 {
        match self {
            Self::Current => stack.revision,
            Self::Number(number) => number,
        }
    }
}

impl FromStr for RevisionChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "current" {
            Ok(Self::Current)
        } else {
            text.parse().map(Self::Number).map_err(|_| "a revision is a number, or `current`")
        }
    }
}

impl std::fmt::Display for RevisionChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Current => f.write_str("current"),
            Self::Number(number) => number.fmt(f),
        }
    }
}

string_form!(RevisionChoice, "current", pattern = "^(current|[0-9]{1,9})$");

#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    pub cluster: Option<ClusterName>,
    pub namespace: Option<String>,
    pub refresh: bool,
    pub revert: bool,
    pub labels: Labels,
}

#[derive(Default)]
pub struct PlanSearch {
    pub stack: Option<StackName>,
    pub status: Option<PlanStatus>,
    /// As `name=value`.
    pub labels: Vec<String>,
}

pub(super) struct Prepared {
    pub stack: Stack,
    pub session: Session,
    pub request: Request,
    pub reservation: Reservation,
}

impl PlanOptions {
    fn check(&self) -> Result<()> {
        let is_fit = |(name, value): (&String, &String)| {
            (1..=128).contains(&name.len()) && value.len() <= 512 && !name.contains('=')
        };
        if self.labels.len() > MAX_LABELS || !self.labels.iter().all(is_fit) {
            return Err(Code::BadRequest.because(format!(
                "A plan takes up to {MAX_LABELS} labels, with names of 1 to 128 bytes and values of up to 512."
            )));
        }
        check_namespace(self.namespace.as_deref())
    }
}

pub(super) fn check_namespace(namespace: Option<&str>) -> Result<()> {
    match namespace.is_none_or(is_dns_label) {
        true => Ok(()),
        false => Err(Code::BadRequest.because(format!("{}.", InvalidName("namespace")))),
    }
}

impl Service {
    /// Checks and reads what a plan is asked for, which needs no turn on the stack.
    pub(super) async fn plan_request(
        &self,
        caller: &Caller,
        role: Role,
        name: &StackName,
        manifests: Manifests,
        options: PlanOptions,
    ) -> Result<Prepared> {
        options.check()?;
        let stack = match manifests {
            Manifests::Body(_) => self.stack_or_new(caller, role, name).await?.0,
            _ => self.existing_stack(caller, role, name).await?,
        };
        let PlanOptions { cluster, namespace, refresh, revert, labels } = options;
        let session = self.session(caller, &stack, cluster)?;
        let (source, reservation) = match manifests {
            Manifests::Body(body) => self
                .capacity
                .read(body)
                .await
                .map(|(submission, reservation)| (Source::Submission(submission), reservation))?,
            Manifests::Revision { revision, targets } => {
                let number = if let RevisionChoice::Number(number) = revision { Some(number) } else { None };
                (Source::Revision { number, targets }, self.capacity.reserve()?)
            }
            Manifests::Destroy => (Source::Destroy, self.capacity.reserve()?),
        };
        let request = Request { source, namespace, refresh, revert, labels, author: caller.actor.clone() };
        Ok(Prepared { stack, session, request, reservation })
    }

    /// A speculative plan can never be applied, and makes no stack.
    pub async fn plan(
        &self,
        caller: &Caller,
        name: &StackName,
        manifests: Manifests,
        options: PlanOptions,
        speculative: bool,
    ) -> Result<PlanView> {
        let Prepared { session, request, reservation: _reservation, .. } =
            self.plan_request(caller, Role::Plan, name, manifests, options).await?;
        let turn = self.applier.turn_to_plan(name, &session).await?;
        let (stack, _) = self.stack_or_new(caller, Role::Plan, name).await?;
        let (plan, body) = self.planner.plan(&session, &stack, request, &|other| caller.reaches_name(other)).await?;
        let (state, status) = if speculative {
            (PlanState::Speculative, PlanStatus::Speculative)
        } else {
            (PlanState::Open, PlanStatus::Pending)
        };
        let inserted = self.store.insert_plan(&plan, &body, state);
        let ((), approvals) = tokio::try_join!(inserted, self.store.approvals(&plan))?;
        drop(turn);
        Ok(PlanView { approvals, ..self.plan_view(StoredPlan { plan, status, apply: None }, body, &stack).await? })
    }

    /// Without its approvals.
    async fn plan_view(&self, stored: StoredPlan, body: PlanBody, stack: &Stack) -> Result<PlanView> {
        let required_approvals = Some(body.approvals_needed(&stack.settings)).filter(|count| *count > 0);
        let mut sensitive = stack.settings.sensitive.clone();
        // What another stack hides stays hidden on its way here.
        for other in
            body.steps.iter().filter_map(|step| step.moved_from.as_ref()).collect::<std::collections::BTreeSet<_>>()
        {
            sensitive.extend(self.store.stack(other).await?.into_iter().flat_map(|other| other.settings.sensitive));
        }
        let view = cpu::for_objects(body.steps.len(), || PlanView::whole(stored, body, &sensitive));
        Ok(PlanView { required_approvals, ..view })
    }

    /// A plan that the caller may not see is not found.
    pub(super) async fn stored_plan(&self, caller: &Caller, role: Role, id: Id) -> Result<(StoredPlan, Stack)> {
        caller.require(role)?;
        let stored =
            self.store.plan(id).await?.filter(|stored| {
                caller.reaches_name(&stored.plan.stack) && caller.reaches_cluster(&stored.plan.cluster)
            });
        let stored = stored.ok_or_else(|| Code::NotFound.because(format!("There is no plan {id}.")))?;
        let stack =
            self.store.stack(&stored.plan.stack).await?.unwrap_or_else(|| Stack::new(stored.plan.stack.clone()));
        Ok((stored, stack))
    }

    pub async fn get_plan(&self, caller: &Caller, id: Id) -> Result<PlanView> {
        let (stored, stack) = self.stored_plan(caller, Role::Read, id).await?;
        let (body, approvals) = tokio::try_join!(self.store.plan_body(id), self.store.approvals(&stored.plan))?;
        Ok(PlanView { approvals, ..self.plan_view(stored, body, &stack).await? })
    }

    pub async fn list_plans(
        &self,
        caller: &Caller,
        PlanSearch { stack, status, labels }: PlanSearch,
        window: &Window,
    ) -> Result<Page<PlanView>> {
        if let Some(stack) = &stack {
            self.stack_or_new(caller, Role::Read, stack).await?;
        }
        let filter = PlanFilter {
            stack,
            status,
            labels,
            stack_patterns: caller.rights.stacks.clone(),
            clusters: caller.rights.clusters.clone(),
        };
        Ok(Page::of(self.store.plans(&filter, &window.peeking()).await?, window, |stored| stored.plan.id.to_string())
            .map(PlanView::brief))
    }

    pub async fn approve_plan(&self, caller: &Caller, id: Id) -> Result<PlanView> {
        let (StoredPlan { plan, status, .. }, _) = self.stored_plan(caller, Role::Apply, id).await?;
        if caller.actor.is_behind(&plan.author) {
            return Err(Code::Forbidden.because("A plan cannot be approved by its author. Ask someone else."));
        }
        if !matches!(status, PlanStatus::Pending | PlanStatus::Speculative) {
            return Err(Code::Conflict.because(format!("The plan is {status}, so there is nothing to approve.")));
        }
        self.store.approve_plan(&plan, &caller.actor).await?;
        self.get_plan(caller, id).await
    }

    pub async fn discard_plan(&self, caller: &Caller, id: Id) -> Result<()> {
        let (stored, _) = self.stored_plan(caller, Role::Plan, id).await?;
        match self
            .store
            .discard_plan(id, AuditAction::PlanDiscarded.by(&caller.actor, Some(&stored.plan.stack), id))
            .await?
        {
            true => Ok(()),
            false => Err(Code::Conflict.because("The plan has been applied. To undo it, plan an earlier revision.")),
        }
    }

    /// Where a person can review a plan, if the service knows its own address.
    pub fn link_to_plan(&self, id: Id) -> Option<String> {
        self.config.public_url.as_ref().map(|base| format!("{}/ui/plans/{id}", base.trim_end_matches('/')))
    }
}
