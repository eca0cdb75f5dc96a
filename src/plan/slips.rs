//! Warnings about guards that guard nothing: a misspelt annotation, or a rule for a kind that does not exist. No I/O.

use super::{Context, Draft, Item};
use crate::{
    manifest::nearest,
    model::{Warning, WarningCode},
    object::ObjectRef,
};

impl Context<'_> {
    pub(super) fn warn_of_slips(&self, items: &[Item], draft: &mut Draft) {
        for item in items {
            let warning = |slip| WarningCode::NoEffect.about(item.object(), format!("{}: {slip}", item.object()));
            draft.warnings.extend(item.document.slips.iter().map(warning));
        }
        let settings = &self.stack.settings;
        let rules = [("ignore", &settings.ignore), ("sensitive", &settings.sensitive)];
        let rules = (rules.into_iter())
            .flat_map(|(setting, rules)| rules.iter().map(move |rule| (setting, &rule.group, &rule.kind)))
            .chain(settings.wait_for.iter().map(|rule| ("waitFor", &rule.group, &rule.kind)));
        for (setting, group, kind) in rules {
            let fits = |object: &ObjectRef| object.fits([group, kind, &None, &None]);
            if items.iter().map(Item::object).any(fits)
                || self.discovery.kinds().any(|known| fits(&known.object(None, "")))
            {
                continue;
            }
            let (group, kind) = (group.as_deref().unwrap_or("*"), kind.as_deref().unwrap_or("*"));
            let known = || self.discovery.kinds();
            let near = nearest(kind, known().map(|known| &*known.kind));
            let hint = known().find(|known| Some(&*known.kind) == near);
            let hint = hint.map(|known| format!(" Did you mean {} in the group \"{}\"?", known.kind, known.group()));
            let message = format!(
                "A rule under `{setting}` has no effect: the cluster has no kind {kind} in the group \"{group}\".{}",
                hint.unwrap_or_default()
            );
            draft.warnings.push(Warning { code: WarningCode::NoEffect, object: None, message });
        }
    }
}
