//! Applies that meet: repeats of one request, several for one stack, and stacks side by side.

use std::sync::{Arc, RwLock};

use super::*;

#[test]
fn an_idempotency_key_gives_the_first_apply_again() {
    let app = TestApp::start();
    let stack = app.stack("keyed");
    let request = stack.applying(gate(&stack)).query("wait", true).header("idempotency-key", "build-7");
    let path = detach(request.clone());
    assert_eq!(detach(request.clone()), path);
    open_gate(&stack);
    let first = request.clone().send().expect(200);
    assert_eq!(first, await_end(&app, &path, "succeeded"));

    stack.deploy(config_map("gate", "2"));
    app.restart();
    assert_eq!(request.clone().send().expect(200), first);
    request.body(config_map("gate", "3")).send().problem(422, "idempotency-mismatch");
    assert_eq!(stack.live("ConfigMap/gate")["data"]["value"], "2");

    let other = app.stack("keyed");
    let own = other.applying(config_map("gate", "1")).header("idempotency-key", "build-7").send().expect(200);
    assert_eq!(own["stack"], *other.name);
}

#[test]
fn a_request_that_was_refused_does_not_use_up_its_key() {
    let app = TestApp::start();
    let stack = app.stack("retried");
    stack.kubectl("create configmap settings");
    let request = stack.applying(config_map("settings", "1")).header("idempotency-key", "build-8");
    request.clone().send().problem(409, "consent-required");
    await_end(&app, &detach(request.clone()), "failed");
    assert_eq!(request.allow("adopt").send().expect(200)["revision"], 1);
}

#[test]
fn applies_of_one_stack_run_in_order_and_other_stacks_go_on() {
    let app = TestApp::start();
    let (stack, other) = (app.stack("queued"), app.stack("beside"));
    let first = detach(stack.applying(gate(&stack)).query("wait", true));
    let queued: Vec<_> = (2..=6).map(|n| detach(stack.applying(config_map("counter", &n.to_string())))).collect();
    other.deploy(config_map("settings", "1"));
    assert_eq!(column(&stack.read("/applies"), "status"), ["running"; 6]);
    assert_eq!(stack.live("ConfigMap/counter"), Value::Null);

    open_gate(&stack);
    let revisions =
        [first].into_iter().chain(queued).map(|path| await_end(&app, &path, "succeeded")["revision"].clone());
    assert_eq!(revisions.collect::<Vec<_>>(), [1, 2, 3, 4, 5, 6]);
    assert_eq!(stack.live("ConfigMap/counter")["data"]["value"], "6");
}

#[test]
fn a_huge_stack_whose_writes_hang_does_not_starve_a_small_one() {
    let proxy = Proxy::to(&Cluster::shared());
    let app = TestApp::setup().through(&proxy).start();
    let (huge, small) = (app.stack("huge"), app.stack("small"));
    let plan = huge.plan(json!((0..140).map(|n| config_map(&format!("bulk-{n}"), "1")).collect::<Vec<_>>()));
    let barrier = Arc::new(RwLock::new(()));
    let (closed, waited_at) = (barrier.write().unwrap(), barrier.clone());
    proxy.rule(move |call| {
        if call.is_write() && call.target().contains("bulk-") {
            drop(waited_at.read());
        }
        Fault::None
    });
    let path = detach(app.apply(&plan));
    eventually("its writes hang", || proxy.writes().len() >= 64);

    small.deploy(config_map("settings", "1"));
    assert!(outcomes(&app.get(&path).send().expect(200)).iter().all(|line| line.starts_with("pending")));
    drop(closed);
    await_end(&app, &path, "succeeded");
}
