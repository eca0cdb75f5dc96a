//! Whether an object is ready, by the rules of kstatus. A Job must also have finished. No I/O.

use serde_json::Value;

use crate::{
    cluster::Resource,
    model::WaitRule,
    object::{Meta, ObjectRef, kinds::*},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    Waiting(String),
    /// It will not become ready by waiting.
    Failed(String),
}

use Readiness::{Failed, Ready, Waiting};

/// Whether an object of this kind can be anything but ready.
pub fn takes_time(object: &ObjectRef, plural: &str, rules: &[WaitRule]) -> bool {
    object.is_any(WORKLOADS)
        || object.is_any(&[POD, JOB, CLAIM, SERVICE, CRD])
        || Resource::of(object, plural).crd_name().is_some()
        || rules.iter().any(|rule| rule.selects(object))
}

pub fn assess(object: &ObjectRef, live: &Value, rules: &[WaitRule]) -> Readiness {
    let (spec, status) = (&live["spec"], &live["status"]);
    let generation = live["metadata"]["generation"].as_i64();
    let is_behind =
        |observer: &Value| observer["observedGeneration"].as_i64().is_some_and(|observed| Some(observed) < generation);
    let is_workload = object.is_any(WORKLOADS);
    if live.is_terminating() && !object.is(JOB) {
        return Waiting("it is being deleted".to_owned());
    }
    if is_behind(status) || is_workload && status["observedGeneration"].is_null() {
        return Waiting("its controller has not seen this version yet".to_owned());
    }
    let mut rules = rules.iter().filter(|rule| rule.selects(object)).peekable();
    if rules.peek().is_some() {
        return rules.find(|rule| !holds(rule, live)).map_or(Ready, |rule| match &rule.equals {
            Some(wanted) => Waiting(format!("{} is not {wanted}", rule.path)),
            None => Waiting(format!("{} has no value", rule.path)),
        });
    }
    let wanted = spec["replicas"].as_i64().unwrap_or(1);
    match () {
        () if object.is(DEPLOYMENT) => {
            match condition(status, "Progressing").filter(|found| found["reason"] == "ProgressDeadlineExceeded") {
                Some(stalled) => Failed(says(stalled)),
                None => counted(status, wanted, &["updatedReplicas", "readyReplicas", "availableReplicas"])
                    .unwrap_or_else(|| surplus(status, wanted)),
            }
        }
        () if object.is(STATEFUL_SET) => stateful_set(spec, status, wanted),
        () if object.is(DAEMON_SET) => {
            let updated = (spec["updateStrategy"]["type"] != "OnDelete").then_some("updatedNumberScheduled");
            let counts: Vec<_> = updated.into_iter().chain(["numberReady", "numberAvailable"]).collect();
            counted(status, status["desiredNumberScheduled"].as_i64().unwrap_or(0), &counts).unwrap_or(Ready)
        }
        () if is_workload => {
            counted(status, wanted, &["readyReplicas", "availableReplicas"]).unwrap_or_else(|| surplus(status, wanted))
        }
        () if object.is(POD) => pod(status),
        () if object.is(JOB) => match is(status, "Failed", "True") {
            Some(failed) => Failed(says(failed)),
            None => {
                ready_if(spec["suspend"] == true || is(status, "Complete", "True").is_some(), "it has not finished")
            }
        },
        () if object.is(CLAIM) => ready_if(status["phase"] == "Bound", "it is not bound to a volume"),
        () if object.is(SERVICE) => {
            ready_if(spec["type"] != "LoadBalancer" || spec["clusterIP"].is_string(), "it has no address")
        }
        () if object.is(CRD) => match is(status, "NamesAccepted", "False") {
            Some(refused) => Failed(says(refused)),
            None => ready_if(is(status, "Established", "True").is_some(), "it is not established"),
        },
        () => match (is(status, "Stalled", "True"), is(status, "Reconciling", "True"), condition(status, "Ready")) {
            (_, _, Some(ready)) if is_behind(ready) => {
                Waiting("its controller has not seen this version yet".to_owned())
            }
            (Some(stalled), ..) => Failed(says(stalled)),
            (_, Some(reconciling), _) => Waiting(says(reconciling)),
            (_, _, Some(ready)) if ready["status"] != "True" => Waiting(says(ready)),
            _ => Ready,
        },
    }
}

fn holds(rule: &WaitRule, live: &Value) -> bool {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let is_wanted =
        |value: &Value| !value.is_null() && rule.equals.as_ref().is_none_or(|wanted| text(wanted) == text(value));
    let paths = rule.path.expand(live);
    !paths.is_empty() && paths.iter().filter_map(|path| path.get(live)).all(is_wanted)
}

fn ready_if(is_ready: bool, otherwise: &str) -> Readiness {
    if is_ready { Ready } else { Waiting(otherwise.to_owned()) }
}

fn condition<'s>(status: &'s Value, name: &str) -> Option<&'s Value> {
    status["conditions"].as_array()?.iter().find(|condition| condition["type"] == name)
}

fn is<'s>(status: &'s Value, name: &str, value: &str) -> Option<&'s Value> {
    condition(status, name).filter(|condition| condition["status"] == value)
}

/// The reason and the message of a condition, an event or a container's state.
pub fn says(report: &Value) -> String {
    let parts: Vec<_> = ["reason", "message"]
        .iter()
        .filter_map(|field| report[field].as_str())
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() {
        format!("{} is {}", report["type"], report["status"]).replace('"', "")
    } else {
        parts.join(": ")
    }
}

fn counted(status: &Value, wanted: i64, counts: &[&str]) -> Option<Readiness> {
    let short =
        counts.iter().map(|name| (name, status[name].as_i64().unwrap_or(0))).find(|(_, count)| *count < wanted)?;
    Some(Waiting(format!("{} is {} of {wanted}", short.0, short.1)))
}

fn surplus(status: &Value, wanted: i64) -> Readiness {
    ready_if(status["replicas"].as_i64().unwrap_or(0) <= wanted, "old pods are still running")
}

fn stateful_set(spec: &Value, status: &Value, wanted: i64) -> Readiness {
    let strategy = &spec["updateStrategy"];
    let to_update = if strategy["type"] == "OnDelete" {
        0
    } else {
        wanted - strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0)
    };
    counted(status, wanted, &["readyReplicas"])
        .or_else(|| counted(status, to_update, &["updatedReplicas"]))
        .unwrap_or_else(|| surplus(status, wanted))
}

fn pod(status: &Value) -> Readiness {
    let trouble = pod_trouble(status);
    match status["phase"].as_str() {
        Some("Succeeded") => Ready,
        Some("Failed") => Failed(trouble.unwrap_or_else(|| "the pod has failed".to_owned())),
        _ if is(status, "Ready", "True").is_some() => Ready,
        _ if trouble.as_ref().is_some_and(|trouble| trouble.starts_with("CrashLoopBackOff")) => {
            Failed(trouble.unwrap_or_default())
        }
        _ => Waiting(trouble.unwrap_or_else(|| "its containers are not ready".to_owned())),
    }
}

/// What keeps a pod from running, if its status says.
pub fn pod_trouble(status: &Value) -> Option<String> {
    let containers = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .filter_map(|field| status[field].as_array())
        .flatten();
    let waiting =
        containers.map(|container| &container["state"]["waiting"]).find(|waiting| waiting["reason"].is_string());
    waiting.or_else(|| is(status, "PodScheduled", "False")).map(says)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(api_version: &str, kind: &str, spec: Value, status: Value) -> Readiness {
        let object =
            ObjectRef { api_version: api_version.into(), kind: kind.into(), namespace: None, name: "a".into() };
        assess(&object, &json!({"metadata": {"generation": 2}, "spec": spec, "status": status}), &[])
    }

    #[test]
    fn a_deployment_is_ready_only_when_its_rollout_is_over() {
        let deployment = |status| of("apps/v1", "Deployment", json!({"replicas": 2}), status);
        let counts = |seen, all| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
        assert_eq!(deployment(counts(2, 2)), Ready);
        assert!(matches!(deployment(counts(1, 2)), Waiting(_)));
        assert!(matches!(deployment(counts(2, 3)), Waiting(_)));
        assert!(matches!(deployment(json!({})), Waiting(_)));
        let stalled = json!({"observedGeneration": 2, "conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]});
        assert!(matches!(deployment(stalled), Failed(_)));
    }

    #[test]
    fn a_partitioned_stateful_set_waits_for_its_share() {
        let spec = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let status =
            |updated| json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": updated});
        assert_eq!(of("apps/v1", "StatefulSet", spec.clone(), status(1)), Ready);
        assert_eq!(of("apps/v1", "StatefulSet", spec, status(0)), Waiting("updatedReplicas is 0 of 1".into()));
    }

    #[test]
    fn a_ready_condition_about_an_older_generation_does_not_count() {
        let widget = |seen| {
            of(
                "example.com/v1",
                "Widget",
                json!({}),
                json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": seen}]}),
            )
        };
        assert!(matches!(widget(1), Waiting(_)));
        assert_eq!(widget(2), Ready);
    }
}
