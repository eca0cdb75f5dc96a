//! Checks an applied plan against the cluster: did what it showed come true?

use serde_json::Value;

use super::{Cluster, items, label, text, value_at};

#[track_caller]
pub fn assert_came_true(cluster: &Cluster, plan: &Value) {
    for change in items(&plan["changes"]) {
        let (name, live) = (label(change), cluster.get(&change["object"]));
        if change["action"] == "delete" {
            assert!(live.is_none_or(|live| live["metadata"]["deletionTimestamp"].is_string()), "{name} is not deleted");
            continue;
        }
        let Some(live) = live else { panic!("{name} does not exist") };
        // Only a dry run of the object itself forecasts values.
        if change["action"] == "create" && change["verified"] == "server" {
            assert_within(&name, &change["after"], &live);
        }
        for field in items(&change["fields"]) {
            assert_field(change, field, &live);
        }
    }
}

#[track_caller]
fn assert_field(change: &Value, field: &Value, live: &Value) {
    let (name, path) = (label(change), text(&field["path"]));
    let found = value_at(live, path);
    match text(&field["op"]) {
        "reorder" => {}
        // A controller may have put it on the new object already.
        "remove" if change["action"] == "replace" && field["cause"] == "server" => {}
        // The next item moves into the place of one that is removed.
        "remove" if ends_in_index(path) => {}
        "remove" => assert_eq!(found, None, "{name} still has {path}"),
        _ if field["sensitive"] == true || field["knownAfterApply"] == true => {}
        _ => {
            assert!(field.get("after").is_some(), "{name} {path} shows no new value");
            assert_eq!(found, field.get("after"), "{name} {path} is not as planned");
        }
    }
}

fn ends_in_index(path: &str) -> bool {
    path.strip_suffix(']').and_then(|path| path.rsplit_once('[')).is_some_and(|(_, last)| last.parse::<usize>().is_ok())
}

/// All that is `shown` is in `live`, to which controllers may have added.
#[track_caller]
pub fn assert_within(place: &str, shown: &Value, live: &Value) {
    match (shown, live) {
        (Value::Null, _) => {}
        (Value::String(masked), _) if masked == "(sensitive)" => {}
        (Value::Object(shown), Value::Object(_)) => {
            for (key, shown) in shown {
                assert_within(&format!("{place}.{key}"), shown, &live[key]);
            }
        }
        (Value::Array(shown), Value::Array(live)) if shown.len() <= live.len() => {
            for (index, (shown, live)) in shown.iter().zip(live).enumerate() {
                assert_within(&format!("{place}[{index}]"), shown, live);
            }
        }
        _ => assert_eq!(live, shown, "{place} is not as shown"),
    }
}
