//! What the tests share: a real control plane, the real binary, and ways to get between the two.
//!
//! Everything here blocks, so a test is a plain `#[test]` that reads from top to bottom:
//!
//! ```ignore
//! let app = TestApp::start();
//! let stack = app.stack("shop"); // with a namespace of its own
//! stack.deploy(json!([config_map("settings", "1")]));
//! stack.kubectl("delete configmap settings");
//! assert_eq!(drifted(&stack.drift()), ["deleted ConfigMap/settings"]);
//! ```

mod app;
mod cluster;
mod identity;
mod lists;
mod manifests;
mod proxy;
mod request;
mod secrets;
mod stack;
mod truth;
mod views;
mod webhook;

use std::{
    fmt::Display,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

pub use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub use self::{
    app::*, cluster::*, identity::*, lists::*, manifests::*, proxy::*, request::*, secrets::*, stack::*, truth::*,
    views::*,
};

/// How long anything may take. It is generous because only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs the clients, and the servers that tests set up.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    &RUNTIME
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    runtime().block_on(future)
}

/// Tries `probe` until it gives a value, and fails with its last error if it never does.
#[track_caller]
pub fn eventually_ok<T, E: Display>(mut probe: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(error) => assert!(start.elapsed() < PATIENCE, "gave up waiting: {error}"),
        }
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(500)));
    }
}

/// Waits until `holds` is true. `what` completes "gave up waiting: …".
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_ok(|| holds().then_some(()).ok_or(what));
}

/// Waits until `read` gives `wanted`, and fails with what it gave last.
#[track_caller]
pub fn eventually_eq<T, W>(mut read: impl FnMut() -> T, wanted: W)
where
    T: PartialEq<W> + std::fmt::Debug,
    W: std::fmt::Debug,
{
    eventually_ok(|| match read() {
        got if got == wanted => Ok(()),
        got => Err(format!("wanted {wanted:?}, got {got:?}")),
    });
}

#[track_caller]
pub fn assert_contains(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// A name that no other test has, for whatever the shared cluster holds.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A number from the environment, for seeds and rounds.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// An empty folder that is removed when it is dropped or, failing that, when the test run ends.
pub fn scratch() -> TempDir {
    // A static is never dropped, so a shell waits for this process to close its pipe.
    static ROOT: LazyLock<(TempDir, Child)> = LazyLock::new(|| {
        let root = TempDir::with_prefix("kubeplan-tests-").unwrap();
        let mut sweeper = Command::new("sh");
        sweeper.args(["-c", r#"trap '' INT; read -r _; sleep 1; rm -rf "$0""#]).arg(root.path());
        let sweeper = sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        (root, sweeper)
    });
    TempDir::new_in(ROOT.0.path()).unwrap()
}
