//! Runs the folders in `tests/cases`, whose README describes the steps.
//!
//! They share one service, as stacks do in real use. `KUBEPLAN_CASES=a,b` runs only those folders.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::support::*;

/// Cases spend most of their time waiting for kubectl and controllers.
const AT_ONCE: usize = 4;

/// Keyed by `Kind/name`.
type ByObject<T> = BTreeMap<String, T>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    submit: Option<String>,
    run: Option<String>,
    check: Option<String>,
    drift: Option<ByObject<Drifted>>,
    query: BTreeMap<String, Value>,
    changes: Option<ByObject<String>>,
    fields: ByObject<Vec<String>>,
    shows: ByObject<Vec<String>>,
    unknown: ByObject<Vec<String>>,
    verified: ByObject<String>,
    requires: BTreeSet<String>,
    says: Vec<String>,
    rejected: Option<Vec<String>>,
    refused: Option<String>,
    apply: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Drifted {
    state: Option<String>,
    paths: Option<Vec<String>>,
    managers: Option<BTreeSet<String>>,
}

#[test]
fn every_case_folder_passes() {
    let (app, waiting, failures) = (TestApp::start(), Mutex::new(folders()), Mutex::new(Vec::new()));
    let next = || waiting.lock().pop();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(folder) = next() {
                    let name = folder.file_name().unwrap().to_str().unwrap();
                    let failure = Case { app: &app, name, folder: &folder }.run().err();
                    failures.lock().extend(failure);
                }
            });
        }
    });
    let failures = sorted(failures.into_inner());
    assert!(failures.is_empty(), "{} cases failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

fn folders() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let folders = match std::env::var("KUBEPLAN_CASES") {
        Ok(names) => names.split(',').map(|name| root.join(name)).collect(),
        Err(_) => sorted(fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())),
    };
    assert!(!folders.is_empty());
    folders
}

struct Case<'a> {
    app: &'a TestApp,
    /// Of the folder, and of its stack.
    name: &'a str,
    folder: &'a Path,
}

impl Case<'_> {
    fn run(&self) -> Result<(), String> {
        let steps = fs::read_to_string(self.folder.join("steps.yaml")).map_err(|error| error.to_string());
        let steps = steps.and_then(|steps| serde_saphyr::from_str(&steps).map_err(|error| error.to_string()));
        let steps: Vec<Step> = steps.map_err(|error| format!("{}/steps.yaml: {error}", self.name))?;
        for (step, number) in steps.iter().zip(1..) {
            catch_unwind(AssertUnwindSafe(|| self.take(step))).map_err(|panic| {
                let message = panic.downcast_ref::<String>().map(String::as_str);
                let message = message.or(panic.downcast_ref().copied()).unwrap_or_default();
                format!("{}, step {number}: {message}", self.name)
            })?;
        }
        Ok(())
    }

    fn take(&self, step: &Step) {
        match (&step.submit, &step.run, &step.check, &step.drift) {
            (Some(file), None, None, _) => self.submit(file, step),
            (None, Some(script), None, None) => self.shell(script).unwrap_or_else(|error| panic!("{error}")),
            (None, None, Some(script), None) => eventually_ok(|| self.shell(script)),
            (None, None, None, Some(wanted)) => {
                self.compare_drift("?fresh=true", wanted).unwrap_or_else(|error| panic!("{error}"));
                eventually_ok(|| self.compare_drift("", wanted));
            }
            _ => panic!("a step is one of submit, run, check and drift"),
        }
    }

    fn path(&self, rest: &str) -> String {
        format!("/v1/stacks/{}{rest}", self.name)
    }

    fn shell(&self, script: &str) -> Result<(), String> {
        let done = output(self.app.cluster.shell(script).current_dir(self.folder));
        done.map(drop).map_err(|error| format!("`{}`: {error}", script.trim()))
    }

    fn submit(&self, file: &str, step: &Step) {
        let body = fs::read(self.folder.join(file)).unwrap();
        let plan_with = |query: &BTreeMap<String, Value>| {
            let request = self.app.post(&self.path("/plans")).header("content-type", "application/yaml");
            let add = |request: Request, (name, value): (&String, &Value)| match value {
                Value::String(text) => request.query(name, text),
                other => request.query(name, other),
            };
            query.iter().fold(request, add).body(body.as_slice()).send()
        };

        let reply = plan_with(&step.query);
        if let Some(texts) = &step.rejected {
            reply.problem(422, "invalid-manifest");
            return texts.iter().for_each(|part| assert_contains(&reply.text, part));
        }
        if let Some(code) = &step.refused {
            reply.problem(409, code);
            return;
        }
        let plan = reply.expect(201);
        check_plan(&plan, step);
        for form in ["text/plain", "text/markdown"] {
            assert_contains(self.app.show(&plan).accept(form).send().expect_text(200), self.name);
        }
        let apply_without = |withheld: Option<&String>| {
            let given = step.requires.iter().filter(|consent| Some(*consent) != withheld);
            self.app.apply(&plan).allow(&Vec::from_iter(given.cloned()).join(",")).send()
        };
        for withheld in &step.requires {
            apply_without(Some(withheld)).problem(409, "consent-required");
        }
        if step.apply == Some(false) {
            return;
        }

        assert_eq!(apply_without(None).expect(200)["status"], "succeeded");
        assert_came_true(&self.app.cluster, &plan);
        let (mut fast, mut full) = (step.query.clone(), step.query.clone());
        fast.remove("refresh");
        full.insert("refresh".to_owned(), "full".into());
        for query in [fast, full] {
            assert_eq!(plan_with(&query).expect(201)["changes"], json!([]), "a second plan with {query:?}");
        }
        let remaining = self.compare_drift("?fresh=true", step.drift.as_ref().unwrap_or(&ByObject::new()));
        remaining.unwrap_or_else(|error| panic!("after the apply: {error}"));
        self.app.get(&self.path("/objects")).send().expect(200);
    }

    fn compare_drift(&self, query: &str, wanted: &ByObject<Drifted>) -> Result<(), String> {
        let drift = self.app.get(&self.path(&format!("/drift{query}"))).send().expect(200);
        let check = |what: &str, holds: bool| holds.then_some(()).ok_or_else(|| format!("wrong {what} in {drift}"));
        let state =
            |(name, object): (&String, &Drifted)| format!("{} {name}", object.state.as_deref().unwrap_or("modified"));
        check("objects", drifted(&drift) == sorted(wanted.iter().map(state)))?;
        check("status", drift["status"] == if wanted.is_empty() { "in-sync" } else { "drifted" })?;
        for (name, wanted) in wanted {
            let object = about(&drift["objects"], name);
            let managers = items(&object["fields"]).iter().filter_map(|field| field["manager"].as_str());
            let managers: BTreeSet<_> = managers.map(str::to_owned).collect();
            check("paths", wanted.paths.clone().is_none_or(|wanted| sorted(wanted) == paths(object)))?;
            check("managers", wanted.managers.as_ref().is_none_or(|wanted| *wanted == managers))?;
        }
        Ok(())
    }
}

fn check_plan(plan: &Value, step: &Step) {
    let change = |name: &str| about(&plan["changes"], name);
    let paths_where = |name: &str, keep: fn(&Value) -> bool| {
        let changes = items(&plan["changes"]).iter().filter(|change| label(change) == name);
        let fields = changes.flat_map(|change| items(&change["fields"])).filter(|field| keep(field));
        sorted(fields.map(|field| text(&field["path"]).to_owned()))
    };
    if let Some(wanted) = &step.changes {
        assert_eq!(changes(plan), sorted(wanted.iter().map(|(name, action)| format!("{action} {name}"))));
    }
    for (name, wanted) in &step.fields {
        assert_eq!(paths_where(name, |field| field["cause"] != "server"), sorted(wanted.clone()), "fields of {name}");
    }
    for (name, wanted) in &step.shows {
        let shown = paths(change(name));
        assert!(wanted.iter().all(|path| shown.contains(path)), "{name} should show {wanted:?}, and shows {shown:?}");
    }
    for (name, wanted) in &step.unknown {
        let mut unknown = paths_where(name, |field| field["knownAfterApply"] == true);
        unknown.extend(items(&change(name)["unknown"]).iter().map(|path| text(path).to_owned()));
        assert!(wanted.iter().all(|path| unknown.contains(path)), "{name}: {wanted:?} are not all in {unknown:?}");
    }
    for (name, how) in &step.verified {
        assert_eq!(change(name)["verified"], *how, "how {name} was verified");
    }
    let consents = items(&plan["requires"]).iter().map(|requirement| text(&requirement["consent"]).to_owned());
    assert_eq!(consents.collect::<BTreeSet<_>>(), step.requires, "the consents, of {}", plan["requires"]);
    for part in &step.says {
        assert_contains(json!([plan["warnings"], plan["requires"]]), part);
    }
}
