//! Whether a plan may be applied at all, by what is stored. The cluster is asked afterwards.

use std::{str::FromStr, sync::Arc};

use strum::VariantNames;

use crate::{
    model::{Action, Code, Consent, Error, Name, Plan, PlanBody, PlanStatus, PlanStep, Requirement, Result, Stack},
    object::StackName,
    plan::Planner,
    store::Store,
};

/// A consent that a request gives: for all objects, or for one.
#[derive(Clone, Debug)]
pub struct Grant {
    consent: Consent,
    object: Option<String>,
}

impl From<Consent> for Grant {
    fn from(consent: Consent) -> Self {
        Self { consent, object: None }
    }
}

impl FromStr for Grant {
    type Err = Error;

    /// `replace`, `replace:Job/migrate` or `replace:Job/shop/migrate`.
    fn from_str(text: &str) -> Result<Self> {
        let (consent, object) = text.split_once(':').map_or((text, None), |(consent, object)| (consent, Some(object)));
        let grant = consent.parse().ok().filter(|_| object.is_none_or(|object| object.contains('/')));
        grant.map(|consent| Self { consent, object: object.map(str::to_owned) }).ok_or_else(|| {
            let known = Consent::VARIANTS.join(", ");
            Code::BadRequest
                .because(format!("`{text}` is not a consent. Give one of {known}, alone or as replace:Kind/name."))
        })
    }
}

impl Grant {
    fn meets(&self, requirement: &Requirement) -> bool {
        let names = |text: &String| requirement.object.as_ref().is_some_and(|object| object.is_named(text));
        self.consent == requirement.consent && self.object.as_ref().is_none_or(names)
    }
}

/// What the caller of an apply has allowed, and may reach.
#[derive(Clone)]
pub struct Mandate {
    pub grants: Vec<Grant>,
    /// The stored token that it came with, which must still stand when its turn comes.
    pub token: Option<Name>,
    /// It only restores the current revision: that needs no approval, and may only create and update.
    pub heals: bool,
    /// The other stacks that objects may be taken from.
    pub reachable: Arc<dyn Fn(&StackName) -> bool + Send + Sync>,
}

/// The stack as it is when the apply's turn has come, unless it or the token went meanwhile.
pub(super) async fn still_allowed(store: &Store, admitted: Stack, mandate: &Mandate) -> Result<Stack> {
    if let Some(name) = &mandate.token
        && !store.token(name).await?.is_some_and(|token| token.is_valid())
    {
        return Err(
            Code::Unauthenticated.because(format!("The token {name} was revoked, or expired, while the apply waited."))
        );
    }
    let existed = admitted.cluster.is_some() || admitted.settings_version > 0;
    match store.stack(&admitted.name).await? {
        Some(stack) if !existed || stack.created_at == admitted.created_at => Ok(stack),
        None if !existed => Ok(admitted),
        _ => Err(Code::StalePlan.because("The stack was forgotten while the apply waited.")),
    }
}

pub(super) fn check_status(plan: &Plan, status: PlanStatus) -> Result<()> {
    let (code, detail) = match status {
        PlanStatus::Pending => return Ok(()),
        PlanStatus::Speculative => (
            Code::Conflict,
            format!(
                "A speculative plan can never be applied. Send the manifests to /applies with expect={}.",
                plan.digest
            ),
        ),
        PlanStatus::Superseded => (
            Code::StalePlan,
            format!(
                "The stack has moved on from revision {}, which was planned against. Plan again.",
                plan.base_revision
            ),
        ),
        PlanStatus::Expired => (Code::StalePlan, format!("The plan expired at {}. Plan again.", plan.expires_at)),
        PlanStatus::Discarded | PlanStatus::Applied => (Code::StalePlan, format!("The plan was {status}. Plan again.")),
    };
    Err(code.because(detail))
}

pub(super) async fn check(
    planner: &Planner,
    stack: &Stack,
    plan: &Plan,
    body: &PlanBody,
    mandate: &Mandate,
) -> Result<()> {
    if plan.rules != planner.rules_digest(&stack.settings) {
        return Err(
            Code::StalePlan.because("The stack's ignore rules have changed since the plan was made. Plan again.")
        );
    }
    let moved_from: std::collections::BTreeSet<_> =
        body.steps.iter().filter_map(|step| step.moved_from.as_ref()).collect();
    if !moved_from.iter().all(|other| (mandate.reachable)(other)) {
        return Err(Code::Forbidden.because("The plan takes objects from a stack that your token has no rights to."));
    }
    for holder in moved_from.into_iter().chain([&stack.name]) {
        for hold in planner.store.holds(Some(holder)).await? {
            let leaves_holder = |step: &&PlanStep| *holder == stack.name || step.moved_from.as_ref() == Some(holder);
            if let Some(step) = body.steps.iter().filter(leaves_holder).find(|step| hold.covers(&step.object)) {
                let what = hold.object.as_ref().map_or(format!("The stack {holder}"), |_| step.object.to_string());
                return Err(Code::Held.because(format!(
                    "{what} is {} Lift the hold, or wait until it expires.",
                    hold.describe().trim_end_matches('.').to_owned() + "."
                )));
            }
        }
    }
    if mandate.heals {
        let oversteps = |step: &&PlanStep| {
            step.adopted || !matches!(step.action, Action::Create | Action::Update | Action::Unchanged)
        };
        if let Some(step) = body.steps.iter().find(oversteps) {
            return Err(Code::ConsentRequired.because(format!(
                "Restoring {} would replace, delete or adopt it, which is for a person to decide.",
                step.object
            )));
        }
    }
    check_consents(stack, body, mandate)?;
    let wanted = usize::from(body.approvals_needed(&stack.settings));
    if wanted > 0 && !mandate.heals {
        let given = planner.store.approvals(plan).await?.len();
        if given < wanted {
            let detail = format!(
                "The plan has {given} of {wanted} approvals. Someone other than its author must POST /v1/plans/{}/approvals.",
                plan.id
            );
            return Err(Code::ApprovalRequired.because(detail));
        }
    }
    Ok(())
}

fn check_consents(stack: &Stack, body: &PlanBody, mandate: &Mandate) -> Result<()> {
    let is_given = |requirement: &Requirement| {
        stack.settings.allow.contains(&requirement.consent)
            || mandate.grants.iter().any(|grant| grant.meets(requirement))
    };
    let missing: Vec<_> = body.requires.iter().filter(|requirement| !is_given(requirement)).cloned().collect();

    match missing.is_empty() {
        true => Ok(()),
        false => Err(Code::ConsentRequired
            .because(format!(
                "Nothing was changed, because the plan needs consent. If it is what you want, apply with allow={}.",
                Requirement::allow(&missing)
            ))
            .with(|failure| failure.requires = missing)),
    }
}
