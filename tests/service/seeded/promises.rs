//! Random manifest changes and outside edits. After each round: drift missed nothing, the plan was
//! true, and all is quiet. `KUBEPLAN_PROMISE_ROUNDS` sets the rounds.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use kubeplan::object::Path;

use crate::support::*;

const BY_HAND: &str = "kubectl-edit";
const CONTROLLER: &str = "some-operator";

/// A field that manifests and outsiders both change.
struct Knob {
    path: String,
    /// Which number it holds in the manifest, if it is declared.
    declared: Option<u8>,
    optional: bool,
    spell: fn(u8) -> Value,
}

struct Subject {
    base: Value,
    knobs: Vec<Knob>,
    submitted: bool,
}

/// What outsiders have done to one object since the last apply.
#[derive(Debug, Default)]
struct Damage {
    deleted: bool,
    added_by_hand: bool,
    /// A removal has no manager.
    managers_by_path: BTreeMap<String, Option<&'static str>>,
}

fn subjects(group: &str, namespace: &str) -> Vec<Subject> {
    let knob = |path: &str, spell| Knob { path: path.to_owned(), declared: Some(0), optional: false, spell };
    let optional = |path: &str, spell| Knob { declared: None, optional: true, ..knob(path, spell) };
    let word: fn(u8) -> Value = |n| json!(format!("v{n}"));
    let number: fn(u8) -> Value = |n| json!(n + 1);
    let lines: fn(u8) -> Value = |n| json!(format!("first\nsecond {n}\nthird\n"));
    let hidden: fn(u8) -> Value = |n| json!(BASE64_STANDARD.encode(format!("CANARY-{n}")));
    let list: fn(u8) -> Value = |n| json!([&["a", "b"][..], &["b", "a"], &["c", "a", "b"], &["a"]][usize::from(n)]);
    let container = |rest: &str| format!(r#".spec.template.spec.containers[name="app"]{rest}"#);
    let subject = |base: Value, mut knobs: Vec<Knob>| {
        knobs.extend([optional(".metadata.labels.tier", word), optional(r#".metadata.annotations["a.b/c"]"#, word)]);
        Subject { base: base.in_namespace(namespace), knobs, submitted: true }
    };
    let port = json!({"spec": {"ports": [{"name": "http", "port": 80, "protocol": "TCP"}]}});
    let mut web = deployment("web", "");
    parse(&container(".env")).set(&mut web, json!([{"name": "FIXED", "value": "1"}]));
    vec![
        subject(config_map("settings", ""), vec![knob(".data.value", word), optional(r#".data["app.conf"]"#, lines)]),
        subject(manifest("v1", "Secret", "login"), vec![knob(".data.user", hidden), optional(".data.key", hidden)]),
        subject(
            service("web", 80).with(port),
            vec![knob(r#".spec.ports[port=80,protocol="TCP"].targetPort"#, number), knob(".spec.selector.app", word)],
        ),
        subject(
            web,
            vec![
                knob(IMAGE, word),
                knob(".spec.replicas", |n| json!(n)),
                optional(".spec.minReadySeconds", number),
                optional(&container(".args"), list),
                optional(&container(r#".env[name="A"]"#), |n| json!({"name": "A", "value": n.to_string()})),
                optional(&container(r#".env[name="B"]"#), |n| json!({"name": "B", "value": n.to_string()})),
                optional(&container(".resources.requests.cpu"), |n| json!(format!("{}00m", n + 1))),
            ],
        ),
        subject(
            widget(group, "one", json!({})),
            vec![knob(".spec.size", number), optional(".spec.tags", list), optional(".spec.deep.down.here", word)],
        ),
    ]
}

fn parse(path: &str) -> Path {
    path.parse().unwrap()
}

/// Whether one path is the other, or lies inside it.
fn overlap(a: &str, b: &str) -> bool {
    let inside =
        |a: &str, b: &str| a.strip_prefix(b).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
    inside(a, b) || inside(b, a)
}

impl Subject {
    fn label(&self) -> String {
        format!("{}/{}", text(&self.base["kind"]), text(&self.base["metadata"]["name"]))
    }

    fn manifest(&self) -> Value {
        let mut manifest = self.base.clone();
        for knob in &self.knobs {
            if let Some(n) = knob.declared {
                parse(&knob.path).set(&mut manifest, (knob.spell)(n));
            }
        }
        manifest
    }

    fn change_manifest(&mut self, rng: &mut Rng) {
        if !self.submitted || rng.u8(..12) == 0 {
            self.submitted = !self.submitted;
            return println!("  {} is submitted: {}", self.label(), self.submitted);
        }
        let (label, knob) = (self.label(), rng.choice(&mut self.knobs).unwrap());
        knob.declared = (!knob.optional || rng.u8(..3) > 0).then(|| rng.u8(..4));
        println!("  {label} declares {} as {:?}", knob.path, knob.declared);
    }

    fn edit_outside(&self, cluster: &Cluster, rng: &mut Rng, damage: &mut Damage) {
        let path = cluster.path_of(&self.base).unwrap();
        let knob = rng.choice(&self.knobs).unwrap();
        if damage.deleted || damage.managers_by_path.contains_key(&knob.path) {
            return;
        }
        if rng.u8(..15) == 0 {
            println!("  {} is deleted", self.label());
            cluster.request("DELETE", &path).send().expect(200);
            damage.deleted = true;
            return;
        }
        if rng.u8(..5) == 0 {
            cluster.patch(
                &self.base,
                "",
                CONTROLLER,
                json!({"metadata": {"annotations": {"seen": rng.u32(..).to_string()}}}),
            );
            return println!("  {} gains a controller's annotation", self.label());
        }
        let (manager, value) = match knob.declared {
            None => (BY_HAND, Some(rng.u8(..4))),
            Some(_) if knob.optional && rng.bool() => (BY_HAND, None),
            Some(n) => (if rng.bool() { BY_HAND } else { CONTROLLER }, Some((n + rng.u8(1..4)) % 4)),
        };
        println!("  {manager} sets {} {} to {value:?}", self.label(), knob.path);
        eventually_ok(|| {
            let mut live = cluster.read(&path).unwrap();
            match value {
                Some(n) => parse(&knob.path).set(&mut live, (knob.spell)(n)),
                None => drop(parse(&knob.path).remove(&mut live)),
            }
            let reply = cluster.request("PUT", &path).query("fieldManager", manager).json(live).send();
            if reply.status == 409 { Err(reply.text) } else { Ok(reply.expect(200)) }
        });
        damage.added_by_hand |= knob.declared.is_none();
        damage.managers_by_path.insert(knob.path.clone(), value.map(|_| manager));
    }

    /// The live object has what the manifest says, and no knob besides.
    fn assert_is(&self, live: &Value) {
        assert_eq!(live.is_object(), self.submitted, "whether {} exists", self.label());
        for knob in self.knobs.iter().filter(|_| self.submitted) {
            let wanted = knob.declared.map(knob.spell);
            assert_eq!(value_at(live, &knob.path), wanted.as_ref(), "{} {}", self.label(), knob.path);
        }
    }
}

#[test]
fn plans_are_true_and_quiet_and_drift_misses_nothing() {
    let (app, mut rng) = (TestApp::start(), super::seeded());
    let stack = app.stack("promises");
    let group = format!("{}.example", stack.name);
    let mut subjects = subjects(&group, &stack.namespace);
    let submission = |subjects: &[Subject]| {
        let submitted = subjects.iter().filter(|subject| subject.submitted).map(Subject::manifest);
        Value::from_iter(submitted.chain([widget_crd(&group)]))
    };
    stack.deploy(submission(&subjects));

    for round in 1..=setting("KUBEPLAN_PROMISE_ROUNDS", 40) {
        println!("round {round}");
        let mut damages: BTreeMap<String, Damage> = BTreeMap::new();
        for _ in 0..rng.u8(..4) {
            if let Some(subject) = rng.choice(&subjects).filter(|subject| subject.submitted) {
                subject.edit_outside(&app.cluster, &mut rng, damages.entry(subject.label()).or_default());
            }
        }
        damages.retain(|_, damage| damage.deleted || !damage.managers_by_path.is_empty());
        assert_drift_is(&stack.drift(), &damages);

        for _ in 0..rng.u8(..4) {
            let index = rng.usize(..subjects.len());
            subjects[index].change_manifest(&mut rng);
        }
        let (manifests, revert) = (submission(&subjects), damages.values().any(|damage| damage.added_by_hand));
        let request = stack.planning(&manifests).query("revert", revert);
        let plan = request.clone().send().expect(201);
        let full = request.query("refresh", "full").send().expect(201);
        let updates = |plan: &Value| Vec::from_iter(items(&plan["changes"]).iter().map(|it| (label(it), paths(it))));
        assert_eq!(updates(&plan), updates(&full), "the fast path hides nothing");
        for requirement in items(&plan["requires"]) {
            assert!(requirement["consent"] == "overwrite" && damages.contains_key(&label(requirement)), "{plan:#}");
        }

        let read = |subject: &Subject| app.cluster.get(&subject.base).unwrap_or_default();
        let before = Vec::from_iter(subjects.iter().map(read));
        stack.apply(&plan, "overwrite");
        assert_came_true(&app.cluster, &plan);
        for (subject, before) in subjects.iter().zip(before) {
            let after = read(subject);
            subject.assert_is(&after);
            let change = items(&plan["changes"]).iter().find(|change| label(change) == subject.label());
            assert_nothing_else_changed(change.unwrap_or(&Value::Null), before, after);
        }
        stack.assert_quiet(&manifests);
    }
}

fn assert_drift_is(drift: &Value, damages: &BTreeMap<String, Damage>) {
    let state = |(label, damage): (&String, &Damage)| {
        format!("{} {label}", if damage.deleted { "deleted" } else { "modified" })
    };
    assert_eq!(drifted(drift), sorted(damages.iter().map(state)), "{drift:#}");
    for (label, damage) in damages.iter().filter(|(_, damage)| !damage.deleted) {
        let fields = items(&about(&drift["objects"], label)["fields"]);
        for (path, manager) in &damage.managers_by_path {
            let tells =
                |field: &Value| overlap(text(&field["path"]), path) && manager.is_none_or(|it| field["manager"] == it);
            assert!(fields.iter().any(tells), "{label} {path} by {manager:?} is missed in {drift:#}");
        }
        for field in fields {
            let happened = damage.managers_by_path.keys().any(|path| overlap(text(&field["path"]), path));
            assert!(happened, "nobody did this to {label}: {field:#}");
        }
    }
}

/// Less the planned fields, the object is as it was. `change` is null if the plan has none.
fn assert_nothing_else_changed(change: &Value, mut before: Value, mut after: Value) {
    if change["action"] == "create" || change["action"] == "delete" {
        return;
    }
    for field in items(&change["fields"]).iter().filter(|field| field["op"] != "reorder") {
        if let Some(shown) = field.get("before") {
            assert_eq!(value_at(&before, text(&field["path"])), Some(shown), "the old value in {field:#}");
        }
    }
    let servers = [
        ".status",
        ".metadata.managedFields",
        ".metadata.resourceVersion",
        ".metadata.generation",
        r#".metadata.annotations["deployment.kubernetes.io/revision"]"#,
    ];
    for path in paths(change).iter().map(String::as_str).chain(servers) {
        for object in [&mut before, &mut after] {
            parse(path).stable_prefix().remove(object);
        }
    }
    assert_eq!(without_blanks(after), without_blanks(before), "more changed than {change:#}");
}

/// Taking out a map's last key leaves a blank where the other side has nothing.
fn without_blanks(value: Value) -> Value {
    match value {
        Value::Object(map) => {
            let members = map.into_iter().map(|(name, value)| (name, without_blanks(value)));
            members.filter(|(_, value)| *value != json!({}) && *value != json!([])).collect()
        }
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        scalar => scalar,
    }
}
