//! Groups drift events into few messages, in an order that leaves each object's last word true.

use std::collections::BTreeMap;

use crate::{
    model::{Drift, DriftEvent, Time, Transition},
    object::StackName,
};

/// The messages that one burst can make for a stack, in the order in which they are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Drift from before the burst ended, and the object then drifted again.
    EndedBefore,
    Began,
    Ended,
}

pub struct Group {
    pub at: Time,
    pub drifts: Vec<Drift>,
}

/// `events` are oldest first. However often an object went back and forth, it is named at most twice.
pub fn group(events: Vec<DriftEvent>) -> BTreeMap<(StackName, Stage), Group> {
    let mut by_object = BTreeMap::<_, Vec<DriftEvent>>::new();
    for event in events {
        let history = by_object.entry((event.stack.clone(), event.drift.object.key())).or_default();
        match (event.transition, history.last_mut()) {
            (Transition::Changed, Some(last)) => last.drift = event.drift,
            (Transition::Changed, None) => {}
            _ => history.push(event),
        }
    }
    let mut groups = BTreeMap::new();
    for mut history in by_object.into_values() {
        let Some(last) = history.pop() else { continue };
        let first = history.into_iter().next().filter(|first| first.transition != last.transition);
        let stage =
            |event: &DriftEvent, ended| if event.transition == Transition::Began { Stage::Began } else { ended };
        let first = first.map(|first| (stage(&first, Stage::EndedBefore), first));
        for (stage, event) in first.into_iter().chain([(stage(&last, Stage::Ended), last)]) {
            let group = groups.entry((event.stack, stage)).or_insert(Group { at: event.at, drifts: Vec::new() });
            group.at = group.at.min(event.at);
            group.drifts.push(event.drift);
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{
        DriftState,
        Transition::{Began, Changed, Ended},
    };

    #[test]
    fn an_object_that_goes_back_and_forth_ends_on_its_last_state() {
        let history = [
            ("healed", vec![Began, Changed, Ended, Began, Ended]),
            ("relapsed", vec![Ended, Began]),
            ("stays", vec![Began, Ended, Began]),
            ("old-news", vec![Changed]),
        ];
        let event = |name: &str, transition| {
            let object =
                serde_json::from_value(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name})).unwrap();
            let drift = Drift { object, state: DriftState::Deleted, fields: Vec::new(), secrecy: Default::default() };
            DriftEvent { id: 0, stack: "shop".parse().unwrap(), at: Time::now(), transition, drift }
        };
        let events = history.iter().flat_map(|(name, steps)| steps.iter().map(|step| event(name, *step)));
        let told = group(events.collect()).into_iter().map(|((_, stage), group)| {
            let names: Vec<_> = group.drifts.into_iter().map(|drift| drift.object.name).collect();
            format!("{stage:?}: {}", names.join(" "))
        });
        assert_eq!(
            told.collect::<Vec<_>>(),
            ["EndedBefore: relapsed", "Began: healed relapsed stays", "Ended: healed"]
        );
    }
}
