//! The questions, the colours and the progress bar, on a pseudo-terminal that `script` provides.

use std::process::{Child, Stdio};

use super::*;

struct Terminal {
    child: Child,
    screen: tempfile::NamedTempFile,
}

impl Terminal {
    /// Runs a line of shell, in which `$KUBEPLAN` is the binary.
    fn open(shell: &Shell<'_>, line: &str) -> Self {
        let line = format!("stty cols 160 rows 40; {}", shell.expand(line));
        let mut script = Command::new("script");
        script.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LLVM_PROFILE_FILE"));
        match cfg!(target_os = "linux") {
            true => script.args(["-qefc", &line, "/dev/null"]),
            false => script.args(["-qF", "/dev/null", "sh", "-c", &line]),
        };
        let (mut script, screen) = (shell.prepare(script), tempfile::NamedTempFile::new().unwrap());
        script.env("KUBEPLAN", BINARY).env("TERM", "xterm").stdin(Stdio::piped()).stdout(screen.reopen().unwrap());
        Self { child: script.spawn().expect("the program `script`"), screen }
    }

    /// Returns all that has been printed, once that includes `words`.
    #[track_caller]
    fn shows(&self, words: &str) -> String {
        eventually_ok(|| {
            let screen = String::from_utf8_lossy(&fs::read(self.screen.path()).unwrap()).into_owned();
            if screen.contains(words) { Ok(screen) } else { Err(format!("{words:?} is not in:\n{screen}")) }
        })
    }

    #[track_caller]
    fn answer(&mut self, question: &str, keys: &str) -> &mut Self {
        self.shows(question);
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    fn exits(&mut self, code: i32) {
        assert_eq!(eventually_ok(|| self.child.try_wait().unwrap().ok_or("it still runs")).code(), Some(code));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn apply_asks_and_then_asks_for_consent() {
    let app = TestApp::start();
    let stack = app.stack("asking");
    let shell = Shell::of(&stack);
    stack.kubectl("create configmap settings --from-literal value=1");
    shell.write("app.json", config_map("settings", "2"));
    let apply = r#"cat app.json | "$KUBEPLAN" apply STACK -n STACK -f -"#;

    Terminal::open(&shell, apply).answer("Type yes", "no\n").exits(1);
    Terminal::open(&shell, apply).answer("Type yes", "yes\n").answer("consent to: adopt", "\n").exits(1);
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "1");
    assert_eq!(items(&stack.read("/plans?status=discarded")["items"]).len(), 2);

    let mut terminal = Terminal::open(&shell, apply);
    terminal.answer("Type yes", "yes\n").answer("consent to: adopt", "yes\n").exits(0);
    assert_contains(terminal.shows("succeeded"), "\u{1b}[31m\"1\"");
    assert_eq!(stack.live("ConfigMap/settings")["data"]["value"], "2");

    let destroy = r#"NO_COLOR=1 "$KUBEPLAN" destroy STACK"#;
    let mut terminal = Terminal::open(&shell, destroy);
    terminal.answer("to go on", "yes\n").exits(1);
    assert!(!terminal.shows("nothing was applied").contains('\u{1b}'));
    Terminal::open(&shell, destroy).answer("to go on", &shell.expand("STACK\n")).exits(0);
    assert_eq!(stack.live("ConfigMap/settings"), Value::Null);
}

#[test]
fn a_long_apply_shows_a_bar_and_outlives_ctrl_c() {
    let app = TestApp::start();
    let stack = app.stack("bar");
    let (shell, group) = (Shell::of(&stack), format!("{}.example", stack.name));
    stack.configure(json!({"waitFor": [{"kind": "Widget", "path": ".status.ready"}]}));
    let widget = widget(&group, "slow", json!({"size": 1}));
    let plan = stack.plan(json!([widget_crd(&group), widget]));
    let apply = format!("apply --plan {} --yes --wait", text(&plan["id"]));

    let mut terminal = Terminal::open(&shell, &format!(r#"exec "$KUBEPLAN" {apply}"#));
    terminal.answer("2/2", "\u{3}").exits(1);
    terminal.shows("The apply is not cancelled");
    app.cluster.patch(
        &widget.in_namespace(&stack.namespace),
        "/status",
        "operator",
        json!({"status": {"ready": true}}),
    );
    assert_contains(shell.run(&apply).exits(0).stdout, "succeeded");
}
