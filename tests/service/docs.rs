//! The manual's `bash` blocks are run as a reader would run them, and its configuration is parsed.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use kubeplan::config::Config;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn blocks(page: &str, language: &str) -> String {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let opening = format!("\n```{language}\n");
    let found: String = text.split(&opening).skip(1).map(|rest| rest.split("```\n").next().unwrap()).collect();
    assert!(!found.is_empty(), "{page} has no {language} block");
    found
}

/// `serve --sandbox`, and the lines that it tells its user to paste.
struct Newcomer {
    service: Child,
    exports: String,
    folder: tempfile::TempDir,
}

impl Newcomer {
    fn start() -> Self {
        let folder = scratch();
        let mut command = Command::new(BINARY);
        command.args(["serve", "--sandbox", "--listen", "127.0.0.1:0"]).current_dir(folder.path());
        command.env("KUBECONFIG", "/nonexistent").env_remove("KUBEPLAN_ADMIN_TOKEN");
        let mut service = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let greeting = BufReader::new(service.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let exports: Vec<_> = greeting.filter(|line| line.trim().starts_with("export ")).take(2).collect();
        assert_eq!(exports.len(), 2, "the service ended before it said how to reach it");
        Self { service, exports: exports.join("\n"), folder }
    }

    fn follow(&self, page: &str) -> String {
        let script = format!("{}\n{}", self.exports, blocks(page, "bash"));
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", &script]).current_dir(ROOT).env("TMPDIR", self.folder.path());
        output(shell.env("NO_PROXY", "127.0.0.1")).unwrap_or_else(|error| panic!("{page}: {error}"))
    }
}

impl Drop for Newcomer {
    fn drop(&mut self) {
        let _ = self.service.kill();
        let _ = self.service.wait();
    }
}

#[test]
fn a_newcomer_follows_the_readme_and_then_the_on_call_page() {
    let newcomer = Newcomer::start();
    let shown = newcomer.follow("README.md");
    for part in [
        "Plan: 4 to create",
        "succeeded",
        "drifted",
        "by kubectl-set at",
        "password: (sensitive)",
        &blocks("README.md", "text"),
    ] {
        assert_contains(&shown, part);
    }
    assert!(!shown.contains("not-a-real-password"));

    let shown = newcomer.follow("docs/drift.md");
    for part in [
        "Deployment/shop/web in the stack shop: modified",
        "DEBUG",
        "drift began",
        "undoes kubectl-set",
        "revision 2: in-sync",
    ] {
        assert_contains(&shown, part);
    }
}

#[test]
fn a_merge_applies_what_its_pull_request_showed() {
    let shown = Newcomer::start().follow("docs/pull-requests.md");
    for part in ["**4 to create, 0 unchanged**", "```diff", "create Deployment/shop/web: done", "is at revision 1"] {
        assert_contains(&shown, part);
    }
}

#[test]
fn the_documented_configuration_is_the_default() {
    let documented: Config = toml::from_str(&blocks("docs/operations.md", "toml")).unwrap();
    assert_eq!(format!("{documented:?}"), format!("{:?}", Config::default()));
    let with_oidc: Config = toml::from_str(&blocks("docs/security.md", "toml")).unwrap();
    assert_eq!(with_oidc.oidc[0].grants.len(), 1);
}
