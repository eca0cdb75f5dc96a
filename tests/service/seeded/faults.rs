//! Applies through a proxy that delays, refuses and drops, while the service is killed at random
//! points. After each round the next apply converges, the inventory equals the cluster, and no
//! write happened that was not in a plan. `KUBEPLAN_FAULT_ROUNDS` sets the rounds.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::support::*;

const CONSENTS: &str = "replace,mass-delete";

/// The kinds in a [`submission`]: where they are listed, and by which plural.
const KINDS: [(&str, &str, &str); 5] = [
    ("ConfigMap", "/api/v1", "configmaps"),
    ("Secret", "/api/v1", "secrets"),
    ("Service", "/api/v1", "services"),
    ("Deployment", "/apis/apps/v1", "deployments"),
    ("Job", "/apis/batch/v1", "jobs"),
];

/// Between two of these there are creates, updates, deletes, replacements and updates by PUT.
fn submission(rng: &mut Rng) -> Value {
    let mut version = || format!("v{}", rng.u8(..2));
    let mut objects = Vec::from_iter((0..6).map(|n| config_map(&format!("c{n}"), &version())));
    objects.push(config_map("frozen", &version()).with(json!({"immutable": true})));
    objects.push(secret("login", &format!("CANARY-{}", version())));
    objects.push(job("migrate", &version()).with(json!({"spec": {"suspend": true}})));
    let web = deployment("web", &version()).with(json!({"spec": {"replicas": 0}}));
    let strategy = if rng.bool() { "Recreate" } else { "RollingUpdate" };
    objects.push(web.with(json!({"spec": {"strategy": {"type": strategy}}})));
    objects.push(service("web", rng.u16(80..82)));
    objects.retain(|_| rng.u8(..5) > 0);
    objects.push(config_map("always", &rng.u32(..).to_string()));
    objects.into()
}

fn random_fault(rng: &mut Rng) -> Fault {
    match rng.u8(..40) {
        0..4 => Fault::Delay(Duration::from_millis(rng.u64(..150))),
        4..7 => Fault::Refuse(rng.choice([429, 500, 502, 503, 504]).unwrap()),
        7..10 => Fault::DropRequest,
        10..14 => Fault::DropReply,
        _ => Fault::None,
    }
}

/// When the service dies in a round.
#[derive(Clone, Copy, Debug)]
enum Death {
    Never,
    /// After this many writes, with the next on its way. That one may still arrive.
    AtWrite {
        after: usize,
        arrives: bool,
    },
    /// This long after the first write, which also reaches the moments between requests.
    After(Duration),
}

impl Death {
    fn random(rng: &mut Rng, writes: usize) -> Self {
        match rng.u8(..4) {
            0 => Self::Never,
            1 => Self::After(Duration::from_millis(rng.u64(..250))),
            _ => Self::AtWrite { after: rng.usize(..writes), arrives: rng.bool() },
        }
    }
}

/// Applies the plan under faults, and brings the service back. Says whether it died.
fn apply_in_a_storm(proxy: &Proxy, app: &TestApp, plan: &Value, rng: &mut Rng) -> bool {
    let death = Death::random(rng, changes(plan).len());
    println!("  {:?}, death: {death:?}", changes(plan));
    let (died, kill) = (Arc::new(AtomicBool::new(matches!(death, Death::After(_)))), app.killer());
    let (state, dies) = (Mutex::new((rng.fork(), 0)), died.clone());
    proxy.rule(move |call| {
        let (rng, writes) = &mut *state.lock();
        *writes += usize::from(call.is_write());
        match death {
            Death::AtWrite { after, arrives } if *writes > after && !dies.swap(true, Ordering::SeqCst) => {
                kill();
                if arrives { Fault::None } else { Fault::DropRequest }
            }
            _ => random_fault(rng),
        }
    });
    let answer = std::thread::scope(|scope| {
        if let Death::After(delay) = death {
            scope.spawn(move || {
                eventually("the apply writes", || !proxy.writes().is_empty());
                std::thread::sleep(delay);
                app.kill();
            });
        }
        app.apply(plan).allow(CONSENTS).try_send()
    });
    proxy.settle();
    let died = died.load(Ordering::SeqCst);
    match answer {
        Ok(reply) => assert!([200, 422, 503].contains(&reply.status), "{}: {}", reply.status, reply.text),
        Err(error) => assert!(died, "a living service did not answer: {error}"),
    }
    if died {
        // The storm goes on, so recovery meets it too.
        app.restart();
    }
    died
}

#[test]
fn every_apply_converges_whatever_befell_the_one_before() {
    let (proxy, mut rng) = (Proxy::to(&Cluster::shared()), super::seeded());
    let app = TestApp::setup().through(&proxy).start();
    let stack = app.stack("faults");
    let mut tally: BTreeMap<String, usize> = BTreeMap::new();

    for round in 1..=setting("KUBEPLAN_FAULT_ROUNDS", 12) {
        println!("round {round}");
        let mut manifests = submission(&mut rng);
        proxy.clear();
        let faults = Mutex::new(rng.fork());
        proxy.rule(move |_| random_fault(&mut faults.lock()));
        let first = stack.plan(&manifests);
        assert_writes_were_planned(&proxy, &[]);

        let died = apply_in_a_storm(&proxy, &app, &first, &mut rng);
        let apply = eventually_ok(|| match last_apply_of(&stack, &first) {
            running if running["status"] == "running" => Err(running),
            ended => Ok(ended),
        });
        proxy.mend();
        assert_writes_were_planned(&proxy, &[&first]);
        let status = apply["status"].as_str().unwrap_or("not begun");
        assert!(died || status != "interrupted", "{apply:#}");
        *tally.entry(format!("{status}{}", if died { ", killed" } else { "" })).or_default() += 1;

        // Moving on to other manifests shows whether anything half-made is forgotten.
        let moves_on = rng.u8(..3) == 0;
        if moves_on {
            manifests = submission(&mut rng);
        }
        let second = stack.plan(&manifests);
        // By now the service has read what became of each write.
        let apply = last_apply_of(&stack, &first);
        println!("  {status}: {:?}\n  then {:?}", outcomes(&apply), changes(&second));
        assert!(items(&apply["results"]).iter().all(|result| result["outcome"] != "pending"), "{apply:#}");
        assert!(items(&second["requires"]).iter().all(|it| CONSENTS.contains(text(&it["consent"]))), "{second:#}");
        if !moves_on {
            assert_only_the_rest_remains(&first, &apply, &second);
        }
        stack.apply(&second, CONSENTS);
        assert_came_true(&app.cluster, &second);
        assert_writes_were_planned(&proxy, &[&first, &second]);
        assert_inventory_equals_cluster(&stack, &manifests);
        stack.assert_quiet(&manifests);
    }
    println!("applies under faults: {tally:?}");
}

/// Null if the service died before it began one.
fn last_apply_of(stack: &Stack, plan: &Value) -> Value {
    let applies = stack.read("/applies?limit=5");
    let listed = items(&applies["items"]).iter().find(|apply| apply["plan"] == plan["id"]);
    let read = |apply: &Value| stack.app.get(&format!("/v1/applies/{}", text(&apply["id"]))).send().expect(200);
    listed.map(read).unwrap_or_default()
}

fn assert_only_the_rest_remains(first: &Value, apply: &Value, second: &Value) {
    assert!(apply["status"] != "succeeded" || changes(second).is_empty(), "{second:#}");
    for change in items(&second["changes"]) {
        about(&first["changes"], &label(change));
        assert!(!outcomes(apply).contains(&format!("done {}", label(change))), "it is planned again: {change:#}");
    }
}

fn assert_writes_were_planned(proxy: &Proxy, plans: &[&Value]) {
    for call in proxy.calls().iter().filter(|call| call.is_write()) {
        let allows = |change: &Value| {
            let (_, _, plural) = KINDS.iter().find(|(kind, ..)| change["object"]["kind"] == *kind).unwrap();
            let fits = change["action"] == "replace" || (change["action"] == "delete") == (call.method == "DELETE");
            fits && call.target() == format!("{plural}/{}", text(&change["object"]["name"]))
        };
        let planned = plans.iter().flat_map(|plan| items(&plan["changes"])).any(allows);
        assert!(planned, "no plan has {} {}", call.method, call.target());
    }
}

fn assert_inventory_equals_cluster(stack: &Stack, manifests: &Value) {
    let mut live = BTreeMap::new();
    for (kind, root, plural) in KINDS {
        let list = stack.app.cluster.read(&format!("{root}/namespaces/{}/{plural}", stack.namespace)).unwrap();
        for object in items(&list["items"]).iter().filter(|object| object["metadata"]["name"] != "kube-root-ca.crt") {
            live.insert(format!("{kind}/{}", text(&object["metadata"]["name"])), object.clone());
        }
    }
    let held = stack.inventory().into_iter().map(|item| (label(&item), item["snapshot"]["metadata"]["uid"].clone()));
    let uids = live.iter().map(|(label, object)| (label.clone(), object["metadata"]["uid"].clone()));
    assert_eq!(BTreeMap::from_iter(held), BTreeMap::from_iter(uids));

    assert_eq!(live.len(), items(manifests).len(), "{:?}", live.keys());
    for manifest in items(manifests) {
        let label = format!("{}/{}", text(&manifest["kind"]), text(&manifest["metadata"]["name"]));
        let wanted = manifest.clone().with(json!({"apiVersion": null, "kind": null, "stringData": null}));
        assert_within(&label, &wanted, &live[&label]);
    }
}
