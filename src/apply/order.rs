//! The order in which kinds are written. Deletion goes the other way.

use crate::{cluster::Resource, model::PlanStep, object::kinds::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Containers,
    Prerequisites,
    Bindings,
    Rest,
    /// Only when deleting: custom resources go while the operator that finalizes them still runs.
    CustomResources,
    /// Last, so that nothing in the same apply has to pass through a webhook that is still starting.
    Interceptors,
}

pub fn for_writing(step: &PlanStep) -> Tier {
    let prerequisites = [
        SERVICE_ACCOUNT,
        ROLE,
        CLUSTER_ROLE,
        PRIORITY_CLASS,
        STORAGE_CLASS,
        INGRESS_CLASS,
        RUNTIME_CLASS,
        CONFIG_MAP,
        SECRET,
        QUOTA,
        LIMIT_RANGE,
    ];
    let is = |kinds: &[_]| step.object.is_any(kinds);
    match () {
        () if is(CONTAINERS) => Tier::Containers,
        // The token controller deletes such a Secret if its account does not exist yet.
        () if is(&[SECRET]) && step.manifest.text().contains("kubernetes.io/service-account-token") => Tier::Bindings,
        () if is(&prerequisites) => Tier::Prerequisites,
        () if is(&[ROLE_BINDING, CLUSTER_ROLE_BINDING]) => Tier::Bindings,
        () if is(&[
            MUTATING_WEBHOOKS,
            VALIDATING_WEBHOOKS,
            MUTATING_POLICY_BINDING,
            VALIDATING_POLICY_BINDING,
            API_SERVICE,
        ]) =>
        {
            Tier::Interceptors
        }
        () => Tier::Rest,
    }
}

pub fn for_deleting(step: &PlanStep) -> Tier {
    if Resource::from(step).crd_name().is_some() { Tier::CustomResources } else { for_writing(step) }
}
