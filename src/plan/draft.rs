//! A plan, or part of one, in the making. No I/O.

use std::collections::BTreeSet;

use super::{Item, some_of};
use crate::{
    drift::Verdict,
    manifest::Finding,
    model::{Code, Consent, PlanBody, PlanStep, Requirement, Result, Warning, WarningCode},
    object::{ObjectRef, kinds},
};

#[derive(Default)]
pub(super) struct Draft {
    pub steps: Vec<PlanStep>,
    pub requires: Vec<Requirement>,
    pub warnings: Vec<Warning>,
    pub findings: Vec<Finding>,
    pub terminating: Vec<ObjectRef>,
}

impl Draft {
    pub fn absorb(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.requires.extend(other.requires);
        self.warnings.extend(other.warnings);
        self.findings.extend(other.findings);
        self.terminating.extend(other.terminating);
    }

    pub fn require(&mut self, consent: Consent, object: &ObjectRef, message: impl Into<String>) {
        self.requires.push(Requirement { consent, object: Some(object.clone()), message: message.into() });
    }

    /// What there is to say about an object that the plan leaves alone.
    pub fn remark(&mut self, object: &ObjectRef, verdict: &Verdict) {
        if verdict.expired {
            let message = format!(
                "{object} has finished and its TTL has removed it. It runs again only when its manifest changes."
            );
            self.warnings.push(WarningCode::JobFinished.about(object, message));
        }
        if verdict.scaled {
            self.warn_of_scaling(object);
        }
        self.warn_of_additions(object, verdict.fields().iter().filter_map(|field| field.manager.as_deref()));
    }

    pub fn warn_of_scaling(&mut self, object: &ObjectRef) {
        let message = format!(
            "{object} keeps its live replica count, which an autoscaler set. Take the count out of the manifest."
        );
        self.warnings.push(WarningCode::ReplicasKept.about(object, message));
    }

    /// The paths are left to the drift report, which masks them by the rules of the day.
    pub fn warn_of_additions<'m>(&mut self, object: &ObjectRef, managers: impl Iterator<Item = &'m str>) {
        let managers: BTreeSet<&str> = managers.collect();
        if !managers.is_empty() {
            let message = format!(
                "{object} has fields that were added by hand ({}). They stay, and count as drift: declare them, \
                 ignore them, or plan with revert=true.",
                some_of(managers)
            );
            self.warnings.push(WarningCode::AddedByHand.about(object, message));
        }
    }

    pub fn warn_of_skipped_files(&mut self, files: &[String]) {
        if !files.is_empty() {
            let message = format!("These files hold no manifests, and were passed over: {}.", some_of(files));
            self.warnings.push(Warning { code: WarningCode::FileSkipped, object: None, message });
        }
    }

    pub fn refuse_if_flawed(&mut self) -> Result<()> {
        if !self.terminating.is_empty() {
            let names = some_of(&self.terminating);
            return Err(Code::Terminating.because(format!(
                "Being deleted: {names}. Plan again when that has finished; a finalizer may be holding it up."
            )));
        }
        match self.findings.is_empty() {
            true => Ok(()),
            false => Err(Finding::report(std::mem::take(&mut self.findings))),
        }
    }

    /// Puts everything in its lasting order.
    pub fn finish(self, items: &[Item]) -> PlanBody {
        let Self { mut steps, mut requires, mut warnings, .. } = self;
        steps.sort_by_cached_key(|step| step.object.key());
        requires.sort_by_cached_key(|needed| (needed.consent, needed.object.as_ref().map(ObjectRef::key)));
        warnings.sort_by_cached_key(|warning| (warning.object.as_ref().map(ObjectRef::key), warning.message.clone()));
        warnings.dedup_by(|a, b| a.message == b.message);

        let place =
            |steps: &[PlanStep], item: &Item| steps.binary_search_by_key(&item.key, |step| step.object.key()).ok();
        let waves = |steps: &[PlanStep]| -> BTreeSet<_> {
            steps.iter().filter(|step| step.write.request().is_some()).map(|step| step.wave).collect()
        };
        // Whatever is in an early wave needs its Namespace and its CRD by then.
        let first_wave = waves(&steps).pop_first().unwrap_or_default();
        for item in items.iter().filter(|item| item.object().is_any(kinds::CONTAINERS) && item.document.wave.is_none())
        {
            if let Some(step) = place(&steps, item).and_then(|place| steps.get_mut(place)) {
                step.wave = step.wave.min(first_wave);
            }
        }
        let last_wave = waves(&steps).pop_last();
        let earlier = (items.iter().map(|item| (item, item.document.wave.unwrap_or_default())))
            .filter(|(item, wave)| Some(*wave) < last_wave && place(&steps, item).is_none())
            .map(|(item, wave)| (item.object().clone(), wave))
            .collect();
        PlanBody { steps, requires, warnings, earlier }
    }
}
