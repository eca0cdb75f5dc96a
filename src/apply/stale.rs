//! Whether an object has changed in a way that makes its step untrue. No I/O.

use serde_json::Value;

use crate::{
    manifest::is_protected,
    model::{PlanStep, Staleness, Write},
    object::{Declared, FieldChange, Managers, Mask, Meta, Packed, Rule, Shape, diff, is_blank},
};

pub struct Check<'c> {
    pub step: &'c PlanStep,
    pub us: &'c str,
    pub sensitive: &'c [Rule],
    /// A write of this step may have landed, so what it would have done is no surprise.
    pub may_have_written: bool,
}

impl Check<'_> {
    fn stale(&self, message: &str) -> Option<Staleness> {
        Some(Staleness { object: self.step.object.clone(), message: message.to_owned(), paths: Vec::new() })
    }

    /// `known` is the object as it was planned, or as this apply last wrote it.
    pub fn between(&self, known: Option<&Value>, live: Option<&Value>) -> Option<Staleness> {
        let (known, live) = match (known, live) {
            (None, None) => return None,
            (None, Some(_)) => return self.stale("has appeared"),
            (Some(_), None) => return self.stale("is gone"),
            (Some(known), Some(live)) if known.uid() != live.uid() => return self.stale("was deleted and made again"),
            (Some(known), Some(live)) => (known, live),
        };
        if matches!(self.step.write, Write::Delete) {
            if is_protected(|name| live.annotation(name).map(str::to_owned)) {
                return self.stale("is now protected");
            }
        } else if live.is_terminating() {
            return self.stale("is being deleted");
        }
        // Fields cannot be compared across versions, and the generation tells of any change to the spec.
        if known["apiVersion"] != live["apiVersion"] {
            return (known["metadata"]["generation"] != live["metadata"]["generation"])
                .then(|| self.stale("has changed"))?;
        }
        let mask = Mask::new(&self.step.object, &self.step.secrecy, self.sensitive);
        let paths: Vec<_> = self.relevant_changes(known, live).iter().map(|change| mask.path(&change.path)).collect();
        self.stale("has changed").filter(|_| !paths.is_empty()).map(|staleness| Staleness { paths, ..staleness })
    }

    fn relevant_changes(&self, known: &Value, live: &Value) -> Vec<FieldChange> {
        let step = self.step;
        let (then, now) = (Managers::of(known), Managers::of(live));
        let request = step.write.request().unwrap_or(&step.manifest).unpack();
        let forecast = step.forecast.as_ref().map(Packed::unpack).unwrap_or_default();
        let declared = [&then, &Managers::of(&forecast)].map(|managers| Declared::new(managers, self.us, &request));
        let mut changes = diff(known, live, &Shape::of(&[&then, &now]));
        changes.retain(|change| {
            let (path, stable) = (&change.path, change.path.stable_prefix());
            let is_own = self.may_have_written
                && (stable.get(live) == stable.get(&forecast)
                    || step.unknown.iter().any(|unknown| unknown.overlaps(path)));
            let matters = declared.iter().any(|declared| declared.covers(path, &now))
                || stable.get(&request).is_some_and(|value| !is_blank(value))
                || step
                    .fields
                    .iter()
                    .any(|field| !field.known_after_apply && field.change.path.stable_prefix().overlaps(&stable));
            matters && !is_own && !step.write.kept().iter().any(|kept| path.starts_with(kept))
        });
        changes
    }
}
