//! From a forecast to field changes, their causes, and the consents that they need. No I/O.

use serde_json::Value;

use super::{Draft, forecast::Forecast, prepare::Existing, some_of};
use crate::{
    manifest::quirks,
    model::{Action, Cause, Consent, PlanStep, PlannedField, WarningCode},
    object::{FieldChange, Managers, Op, Path, Shape, diff, kinds},
};

/// The changes from the live object to the forecast. None, if all that differs is unknown.
pub(super) fn fields(existing: &Existing<'_>, forecast: &Forecast, action: Action) -> Vec<PlannedField> {
    let shape = Shape::of(&[&existing.managers, &Managers::of(&forecast.object)]);
    let mut changes = diff(existing.live, &forecast.object, &shape);
    changes.retain(|change| !(existing.is_adopted() && change.path == quirks::stack_label()));
    let unknown: Vec<Path> = forecast.unknown.iter().map(|path| shape.keyed(path, &forecast.object)).collect();
    if action == Action::Replace {
        // A new object gets these anew, even where the forecast happens to repeat the old value.
        let unlisted = unknown.iter().filter(|path| !changes.iter().any(|change| change.path.overlaps(path)));
        let unlisted: Vec<_> =
            unlisted.map(|path| FieldChange::between(path, path.get(existing.live), Some(&Value::Null))).collect();
        changes.extend(unlisted);
    }
    let fields: Vec<_> = changes.into_iter().map(|change| planned(existing, change, &unknown, action)).collect();
    let is_only_unknown = fields.iter().all(|field| field.known_after_apply && field.change.after.is_none());
    if is_only_unknown && action != Action::Replace { Vec::new() } else { fields }
}

fn planned(existing: &Existing<'_>, mut change: FieldChange, unknown: &[Path], action: Action) -> PlannedField {
    let mut known_after_apply = false;
    for path in
        unknown.iter().filter(|path| path.overlaps(&change.path) && !matches!(change.op, Op::Remove | Op::Reorder))
    {
        known_after_apply = true;
        match (path.0.strip_prefix(change.path.0.as_slice()), &mut change.after) {
            (Some(inside @ [_, ..]), Some(after)) => drop(Path(inside.to_vec()).remove(after)),
            _ => change.after = None,
        }
    }
    let drift = existing.drift_at(&change.path);
    // In a replacement, controllers will write their own fields again.
    let writer = (existing.managers.writer_of(&change.path, existing.us))
        .filter(|writer| action != Action::Replace && !matches!(change.op, Op::Add | Op::Reorder) && !writer.scales())
        .filter(|writer| existing.is_adopted() || writer.fields.leaf_over(&change.path).is_some());
    let cause = match () {
        () if existing.manifest_changed_at(&change.path) => Cause::Manifest,
        () if known_after_apply && drift.is_none() => Cause::Server,
        () if drift.is_some() || writer.is_some() => Cause::Drift,
        () => Cause::Server,
    };
    let overridden = writer
        .filter(|_| cause == Cause::Drift || cause == Cause::Manifest && !existing.owned_then.touches(&change.path));
    let manager =
        drift.and_then(|drift| drift.manager.clone()).or_else(|| overridden.map(|writer| writer.name.clone()));
    PlannedField { change, cause, manager, known_after_apply }
}

impl Draft {
    /// The consents for taking an object, and for changing what is someone else's in it.
    pub(super) fn require_for_change(&mut self, existing: &Existing<'_>, step: &PlanStep, earlier_tools: &[String]) {
        let object = &step.object;
        if existing.is_adopted() && step.moved_from.is_none() {
            self.require(Consent::Adopt, object, format!("{object} exists, and no stack holds it."));
            if !earlier_tools.is_empty() {
                let message = format!(
                    "{object} is taken over from {}, which can still change or delete it. Remove it from that tool's state.",
                    some_of(earlier_tools)
                );
                self.warnings.push(WarningCode::Adopted.about(object, message));
            }
        }
        if step.action != Action::Update {
            return;
        }
        if existing.is_adopted() {
            let rotates = |field: &PlannedField| {
                field.change.op != Op::Add && field.change.path.starts_with(&Path::fields(&["data"]))
            };
            if object.is(kinds::SECRET) && step.fields.iter().any(rotates) {
                self.require(
                    Consent::Overwrite,
                    object,
                    format!("Adopting {object} changes or removes values that may be in use."),
                );
            }
            return;
        }
        let overrides = |field: &&PlannedField| {
            field.cause == Cause::Drift || field.manager.is_some() || existing.drift_at(&field.change.path).is_some()
        };
        let overridden: Vec<_> = step.fields.iter().filter(overrides).collect();
        if !overridden.is_empty() {
            let managers: std::collections::BTreeSet<_> =
                overridden.iter().filter_map(|field| field.manager.as_deref()).collect();
            let who = if managers.is_empty() { "someone else".to_owned() } else { some_of(managers) };
            self.require(Consent::Overwrite, object, format!("This undoes or overrides what {who} did to {object}."));
        }
    }
}
