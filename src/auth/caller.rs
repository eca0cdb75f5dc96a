//! The rules of access. Every operation and every list asks here.

use crate::{
    model::{ActAs, Actor, Code, Name, Result, Rights, Role, Stack, stack_patterns},
    object::{ClusterName, StackName},
};

#[derive(Clone, Debug)]
pub struct Caller {
    pub actor: Actor,
    pub rights: Rights,
    /// Its stored token; the admin token and OIDC have none.
    pub token: Option<Name>,
}

fn is_printable(text: &str) -> bool {
    (1..=256).contains(&text.len()) && text.trim() == text && !text.contains(char::is_control)
}

impl Caller {
    pub(super) fn admin() -> Self {
        let rights = Rights {
            role: Role::Admin,
            stacks: vec!["*".to_owned()],
            clusters: None,
            act_as: None,
            unrestricted: true,
            delegate: false,
        };
        Self { actor: Actor { name: super::ADMIN.to_owned(), via: None }, rights, token: None }
    }

    pub(super) fn acting_for(self, person: &str) -> Result<Self> {
        if !self.rights.delegate {
            return Err(Code::Forbidden.because("Only a token made with \"delegate\": true may send Kubeplan-Actor."));
        }
        if !is_printable(person) {
            return Err(Code::BadRequest.because("Kubeplan-Actor is a name of 1 to 256 printable characters."));
        }
        Ok(Self { actor: Actor { name: person.to_owned(), via: Some(self.actor.name) }, ..self })
    }

    pub fn require(&self, role: Role) -> Result<()> {
        match self.rights.role >= role {
            true => Ok(()),
            false => Err(Code::Forbidden
                .because(format!("This needs the role `{role}`, and your token has `{}`.", self.rights.role))),
        }
    }

    /// For what spans all stacks. With `admin` it also needs the service's own rights in the
    /// cluster, since it could otherwise make itself a token that has them.
    pub fn require_everywhere(&self, role: Role) -> Result<()> {
        self.require(role)?;
        match self.sees_everything() && (role < Role::Admin || self.rights.act_as.is_none()) {
            true => Ok(()),
            false => Err(Code::Forbidden
                .because("This needs a token that is not limited to some stacks, clusters or Kubernetes identity.")),
        }
    }

    pub fn sees_everything(&self) -> bool {
        self.rights.span_everything()
    }

    pub fn reaches_name(&self, stack: &StackName) -> bool {
        stack.fits(&self.rights.stacks)
    }

    pub fn reaches_cluster(&self, cluster: &ClusterName) -> bool {
        self.rights.clusters.as_ref().is_none_or(|clusters| clusters.contains(cluster))
    }

    pub fn sees(&self, stack: &Stack) -> bool {
        self.reaches_name(&stack.name) && stack.cluster.as_ref().is_none_or(|cluster| self.reaches_cluster(cluster))
    }

    pub fn require_on(&self, role: Role, stack: &Stack) -> Result<()> {
        self.require(role)?;
        match self.sees(stack) {
            true => Ok(()),
            false => Err(Code::Forbidden
                .because(format!("Your token has no rights to the stack {}, or to its cluster.", stack.name))),
        }
    }
}

/// Rights as someone asks for them.
#[derive(Clone, Debug)]
pub struct RightsSpec {
    pub role: Role,
    pub stacks: Option<Vec<String>>,
    pub clusters: Option<Vec<ClusterName>>,
    pub act_as: Option<ActAs>,
    pub unrestricted: bool,
    pub delegate: bool,
}

impl TryFrom<RightsSpec> for Rights {
    type Error = crate::model::Error;

    fn try_from(RightsSpec { role, stacks, clusters, act_as, unrestricted, delegate }: RightsSpec) -> Result<Self> {
        let stacks = stack_patterns(stacks)?;
        let fault = match &act_as {
            Some(_) if unrestricted => "Give either `actAs` or `unrestricted`, not both.",
            Some(ActAs { user, groups }) if !groups.iter().chain([user]).all(|name| is_printable(name)) => {
                "`actAs` needs a user, and names of printable characters."
            }
            None if matches!(role, Role::Plan | Role::Apply) && !unrestricted => {
                "Say whose rights it has in the cluster: `actAs` with a user, or `unrestricted` for the service's own."
            }
            _ => {
                // An admin of everything could make itself such a token anyway.
                let rights = Self { role, stacks, clusters, act_as, unrestricted, delegate };
                let is_unlimited = role == Role::Admin && rights.span_everything();
                let unrestricted = rights.act_as.is_none() && (is_unlimited || unrestricted && role > Role::Read);
                return Ok(Self { unrestricted, ..rights });
            }
        };
        Err(Code::BadRequest.because(fault))
    }
}
