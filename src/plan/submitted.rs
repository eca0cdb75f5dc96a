//! Planning the submitted objects that could not be skipped, concurrently.

use std::collections::{HashMap, HashSet};

use futures::{FutureExt, StreamExt, stream};

use super::{
    Context, Draft,
    forecast::Forecaster,
    kinds::Kinds,
    look::Seen,
    work::{Stop, Work},
};
use crate::{
    cluster::{Backoff, CONCURRENCY, Refusal},
    manifest::{Crd, Flaw, quirks},
    model::{Action, Code, PlanStep, Result},
    object::{GroupKind, ObjectRef, Secrecy, kinds},
    store::Holding,
};

/// Kinds whose absence makes a dry run fail, each with the words that the refusal uses for it.
const PREREQUISITES: [(GroupKind, &str); 8] = [
    (kinds::SERVICE_ACCOUNT, "service"),
    (kinds::PRIORITY_CLASS, "PriorityClass"),
    (kinds::RUNTIME_CLASS, "RuntimeClass"),
    (kinds::ROLE, "role"),
    (kinds::CLUSTER_ROLE, "role"),
    (kinds::QUOTA, "quota"),
    (kinds::STORAGE_CLASS, "storageclass"),
    (kinds::SERVICE, "failed calling webhook"),
];

/// What the objects of one submission need to know about each other.
pub(super) struct Round<'r> {
    pub context: &'r Context<'r>,
    pub kinds: Kinds,
    pub holders: &'r Holding,
    pub new_namespaces: &'r HashSet<String>,
    /// Objects that are new or whose manifest changed.
    changing: &'r [ObjectRef],
    dry_runs: usize,
}

impl Context<'_> {
    /// CRDs go first, since whether one changes decides how its objects are checked.
    pub(super) async fn plan_submitted(&self, seen: Vec<Seen<'_>>, draft: &mut Draft) -> Result<()> {
        let unheld: Vec<_> = seen.iter().filter(|seen| seen.item.held.is_none()).map(|seen| &seen.item.key).collect();
        let holders = &self.store.holders(&self.session.cluster.name, &unheld).await?;
        let is_new_namespace = |seen: &&Seen<'_>| seen.item.object().is(kinds::NAMESPACE) && seen.live.is_none();
        let new_namespaces =
            &seen.iter().filter(is_new_namespace).map(|seen| seen.item.object().name.clone()).collect();
        let changing = seen.iter().filter(|seen| seen.live.is_none() || !seen.item.has_same_manifest());
        let changing = &changing.map(|seen| seen.item.object().clone()).collect::<Vec<_>>();
        find_clashes(&seen, draft);

        let (crds, mut rest): (Vec<_>, Vec<_>) = seen.into_iter().partition(|seen| seen.item.object().is(kinds::CRD));
        let manifests: HashMap<_, _> =
            crds.iter().map(|seen| (seen.item.object().name.as_str(), &seen.item.document.manifest)).collect();
        let mut round = Round {
            context: self,
            kinds: Kinds::default(),
            holders,
            new_namespaces,
            changing,
            dry_runs: crds.len() + rest.len(),
        };
        let absent: HashSet<_> =
            crds.iter().filter(|seen| seen.live.is_none()).map(|seen| seen.item.object().name.as_str()).collect();
        round.plan_all(crds, draft).await?;

        let step_of =
            |name: &str| draft.steps.iter().find(|step| step.object.is(kinds::CRD) && step.object.name == name);
        let alters_spec = |step: &PlanStep| {
            step.fields.iter().any(|field| field.change.path.0.first().is_some_and(|first| first.is_field("spec")))
        };
        // A CRD with an error of its own has no step, and the server cannot speak for it either.
        let submitted = |name: &str| {
            manifests
                .get(name)
                .filter(|_| absent.contains(name) || step_of(name).is_some_and(alters_spec))
                .map(|crd| Crd(crd.unpack()))
        };
        for seen in &mut rest {
            if seen
                .item
                .resource
                .crd_name()
                .and_then(|name| step_of(&name))
                .is_some_and(|step| step.action == Action::Replace)
            {
                seen.live = None;
            }
        }
        round.kinds =
            Kinds::load(self.session, rest.iter().map(|seen| &seen.item.resource).collect(), submitted).await?;
        round.plan_all(rest, draft).await
    }
}

fn find_clashes(seen: &[Seen<'_>], draft: &mut Draft) {
    let mut claimed: HashMap<String, &ObjectRef> = HashMap::new();
    for item in seen.iter().map(|seen| seen.item).filter(|item| item.object().is(kinds::SERVICE)) {
        for (path, claim) in quirks::exclusive_claims(item.object(), &item.document.manifest.unpack()) {
            let first = *claimed.entry(claim.clone()).or_insert(item.object());
            if first != item.object() {
                draft
                    .findings
                    .extend(item.document.findings([Flaw::at(&path, format!("{first} asks for {claim} too."))]));
            }
        }
    }
}

impl Round<'_> {
    async fn plan_all(&self, seen: Vec<Seen<'_>>, draft: &mut Draft) -> Result<()> {
        let work: Vec<_> = seen.into_iter().map(|seen| self.plan_one(seen).boxed()).collect();
        let mut parts = stream::iter(work).buffer_unordered(CONCURRENCY);
        while let Some(part) = parts.next().await {
            draft.absorb(part?);
        }
        Ok(())
    }

    async fn plan_one(&self, mut seen: Seen<'_>) -> Result<Draft> {
        let (context, item) = (self.context, seen.item);
        let mut backoff = Backoff::new(context.session.patience);
        loop {
            let manifest = item.document.manifest.unpack();
            let rehearsal = seen.rehearsal.as_ref();
            let forecaster = Forecaster { context, kinds: &self.kinds, item, rehearsal, dry_runs: self.dry_runs };
            let secrecy = Secrecy::of(item.object(), &manifest);
            let mut work = Work { round: self, forecaster, seen: &seen, secrecy, manifest, draft: Draft::default() };
            match work.plan().await {
                Ok(()) => return Ok(work.draft),
                Err(Stop::Flawed(flaws)) => {
                    return Ok(Draft { findings: item.document.findings(flaws), ..Draft::default() });
                }
                Err(Stop::Fatal(error)) => return Err(error),
                Err(Stop::Moved) if backoff.wait().await => {}
                Err(Stop::Moved) => {
                    return Err(Code::ClusterUnavailable
                        .because(format!("{} changes faster than it can be planned.", item.object())));
                }
            }
            (seen.live, seen.rehearsal) = (context.session.get(&item.resource, item.object()).await?, None);
            context.recall(std::slice::from_mut(&mut seen)).await?;
        }
    }

    /// The object in this submission that a refusal is most likely for want of.
    pub fn prerequisite(&self, object: &ObjectRef, refusal: &Refusal) -> Option<&ObjectRef> {
        let words: HashSet<&str> =
            refusal.message.split([' ', '"', '/', ',']).map(|word| word.trim_end_matches(':')).collect();
        let is_named = |other: &ObjectRef| {
            words.contains(other.name.as_str())
                || other
                    .namespace
                    .as_ref()
                    .is_some_and(|namespace| refusal.mentions(&format!("//{}.{namespace}.svc", other.name)))
        };
        let is_needed = |other: &&ObjectRef| {
            let is_beside =
                other.namespace.is_none() || other.namespace == object.namespace || refusal.is_webhook_failure();
            PREREQUISITES
                .iter()
                .any(|(kind, phrase)| other.is(*kind) && is_beside && refusal.mentions(phrase) && is_named(other))
                || other.is(kinds::NAMESPACE)
                    && refusal.mentions("PodSecurity")
                    && object.namespace.as_ref() == Some(&other.name)
                || other.is(kinds::LIMIT_RANGE)
                    && is_beside
                    && (refusal.mentions("usage per") || refusal.mentions("must specify"))
        };
        let may_depend =
            matches!(refusal.code, 403 | 404) && !refusal.is_unauthorized() || refusal.is_webhook_failure();
        self.changing.iter().filter(|other| may_depend && *other != object).find(is_needed)
    }
}
