//! Following an apply by events and by polling, cancelling it, and walking away from it.

use std::{io::Write, net::TcpStream};

use super::*;

/// The id, name and data of each server-sent event.
fn parse(stream: &str) -> Vec<(String, String, Value)> {
    let event = |block: &str| {
        let field = |name| block.lines().find_map(|line| line.strip_prefix(name)).map(|rest| rest.trim().to_owned());
        Some((field("id:")?, field("event:")?, serde_json::from_str(&field("data:")?).ok()?))
    };
    stream.split("\n\n").filter_map(event).collect()
}

#[test]
fn events_stream_resume_and_equal_those_that_are_polled() {
    let app = TestApp::start();
    let stack = app.stack("followed");
    let plan = stack.plan(json!([gate(&stack), config_map("after", "1").annotated("kubeplan/wave", "1")]));
    let path = detach(app.apply(&plan));
    let events = app.get(&format!("{path}/events"));
    let first = parse(&events.clone().open().read_until("}\n\n"));
    assert_eq!((&*first[0].0, label(&first[0].2)), ("1", "ConfigMap/gate".to_owned()));
    let polled = events.clone().accept("application/json").send().expect(200);
    assert_eq!((&polled["items"], &polled["next"]), (&json!([first[0].2]), &json!("1")));

    let mut resumed = events.clone().header("last-event-id", "1").open();
    open_gate(&stack);
    resumed.read_until("event: end");
    let apply = await_end(&app, &path, "succeeded");

    app.restart();
    let replay = events.clone().send();
    assert_eq!(replay.header("content-type"), "text/event-stream");
    let all = parse(&replay.text);
    assert_eq!(all.iter().map(|event| &event.1).collect::<Vec<_>>(), ["result", "result", "result", "end"]);
    assert_eq!((&all[1].2["ready"], &all[3].2), (&json!(true), &apply));
    assert_eq!(parse(&resumed.read_until("event: end"))[..2], all[1..3]);
    assert_eq!(parse(&events.clone().header("last-event-id", "2").send().text), all[2..]);
    let polled = page_by_page(events.clone().accept("application/json"));
    assert_eq!(polled, all[..3].iter().map(|event| event.2.clone()).collect::<Vec<_>>());
    events.header("last-event-id", "soon").send().problem(400, "bad-request");
}

#[test]
fn a_cancelled_apply_keeps_what_it_wrote_and_a_queued_one_writes_nothing() {
    let app = TestApp::start();
    let stack = app.stack("cancelled");
    let manifests = json!([gate(&stack), config_map("after", "1").annotated("kubeplan/wave", "1")]);
    let running = detach(stack.applying(&manifests));
    await_outcomes(&app, &running, &["done ConfigMap/gate", "pending ConfigMap/after"]);
    let queued = detach(stack.applying(config_map("never", "1")));

    let cancel = |path: &str| app.post(&format!("{path}/cancel")).send().expect(200);
    assert_eq!(cancel(&queued)["status"], "interrupted");
    let cancelled = cancel(&running);
    assert_eq!(cancelled["status"], "interrupted");
    assert_eq!(outcomes(&cancelled), ["done ConfigMap/gate", "skipped ConfigMap/after"]);
    assert_eq!(cancel(&running), cancelled);
    assert_eq!(stack.live("ConfigMap/never"), Value::Null);
    let rest = stack.plan(manifests);
    assert_eq!((changes(&rest), requires(&rest)), (vec!["create ConfigMap/after".to_owned()], vec![]));
}

#[test]
fn a_client_that_hangs_up_changes_nothing() {
    let app = TestApp::start();
    let stack = app.stack("abandoned");
    let plan = stack.plan(json!([gate(&stack), config_map("after", "1").annotated("kubeplan/wave", "1")]));
    let mut client = TcpStream::connect(app.url().trim_start_matches("http://")).unwrap();
    let head = format!("Host: kubeplan\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\nContent-Length: 0");
    write!(client, "POST /v1/plans/{}/apply HTTP/1.1\r\n{head}\r\n\r\n", text(&plan["id"])).unwrap();
    await_live(&stack, "ConfigMap/gate");
    drop(client);

    let path = format!("/v1/applies/{}", text(&app.show(&plan).send().expect(200)["apply"]));
    await_outcomes(&app, &path, &["done ConfigMap/gate", "pending ConfigMap/after"]);
    open_gate(&stack);
    assert_eq!(outcomes(&await_end(&app, &path, "succeeded")), ["done ConfigMap/after", "done ConfigMap/gate"]);
}

#[test]
fn a_refusal_that_nobody_waited_for_is_on_record() {
    let app = TestApp::start();
    let stack = app.stack("refused");
    let path = detach(stack.applying(config_map("settings", "1").with(json!({"datta": {}}))));
    assert_eq!(await_end(&app, &path, "failed")["error"]["code"], "invalid-manifest");
    app.restart();
    assert_contains(&await_end(&app, &path, "failed")["error"]["errors"], "datta");
}
